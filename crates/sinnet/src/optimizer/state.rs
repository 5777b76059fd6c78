//! Saving an optimizer's memory. Ids last for one process, so layers are named by their position.

use std::collections::HashMap;
use std::io::{Read, Write};

use sinnet_ops::table::{Layout, LazyTable, SavedTable};

use super::{Memory, Optimizer, Statistic};
use crate::format::{Fields, msgpack, optional, to_map};
use crate::{Attr, Error, Node, Order, ParamKey, Result, Tensor};

impl Optimizer {
    /// The moments and averages of `model`'s params, and the step and scores of the schedules. The
    /// optimizer's settings are not part of it.
    pub fn state_to_bytes(&self, model: &Node) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write_state(model, &mut bytes)?;
        Ok(bytes)
    }

    /// Writes [`state_to_bytes`](Self::state_to_bytes) piece by piece, without a copy in memory.
    #[doc(hidden)]
    pub fn write_state(&self, model: &Node, output: &mut dyn Write) -> Result<()> {
        let mut positions = HashMap::new();
        for (position, node) in model.walk(Order::BreadthFirst).iter().enumerate() {
            positions.insert(node.id(), position);
        }
        let mut entries = Vec::new();
        for (key, memory) in &self.memory {
            // The same optimizer may also have trained other models.
            let Some(&layer) = positions.get(&key.id) else { continue };
            entries.push(Entry { layer, name: key.name.clone(), memory: memory.clone() });
        }
        // A hash map's order would make equal runs write different bytes.
        entries.sort_by_key(|entry| (entry.layer, entry.name.clone()));

        let scores = self.scores.iter().map(|&score| Attr::from(score)).collect();
        let params = entries.into_iter().map(Entry::into_attr).collect::<Result<_>>()?;
        let file = to_map(&[
            ("step", Attr::from(self.step)),
            ("scores", Attr::List(scores)),
            ("params", Attr::List(params)),
        ]);
        msgpack::encode_to(output, &file)
    }

    /// Replaces this optimizer's memory with what was saved for a model that is built like `model`.
    /// On any error the optimizer is unchanged.
    pub fn load_state(&mut self, model: &Node, mut bytes: &[u8]) -> Result<()> {
        let len = bytes.len();
        self.read_state(model, &mut bytes, len)
    }

    /// [`load_state`](Self::load_state) for the next `len` bytes of `input`, which must have so many.
    #[doc(hidden)]
    pub fn read_state(&mut self, model: &Node, input: &mut dyn Read, len: usize) -> Result<()> {
        let mut file = Fields::new(msgpack::decode_from(input, len)?)?;
        let mut scores = Vec::new();
        for score in file.take("scores", Vec::<Attr>::try_from)? {
            scores.push(f64::try_from(score)?);
        }
        let nodes = model.walk(Order::BreadthFirst);
        let mut memory = HashMap::new();
        for saved in file.take("params", Vec::<Attr>::try_from)? {
            let entry = Entry::read(saved, &nodes)?;
            let key = ParamKey::new(nodes[entry.layer].id(), entry.name);
            memory.insert(key, entry.memory);
        }
        let step = file.take("step", step_count)?;

        self.step = step;
        self.scores = scores;
        self.memory = memory;
        Ok(())
    }
}

/// What is saved for one param.
struct Entry {
    /// The layer's position in a breadth-first walk of the model.
    layer: usize,
    name: String,
    memory: Memory,
}

impl Entry {
    fn into_attr(self) -> Result<Attr> {
        let mut fields = vec![("layer", Attr::from(self.layer)), ("name", self.name.into())];
        fields.extend(self.memory.to_fields()?);
        Ok(to_map(&fields))
    }

    /// Reads an entry, and checks it against the model whose layers are `nodes`.
    fn read(saved: Attr, nodes: &[Node]) -> Result<Self> {
        let mut fields = Fields::new(saved)?;
        let layer: usize = fields.take("layer", Attr::try_into)?;
        let name: String = fields.take("name", Attr::try_into)?;
        let Some(node) = nodes.get(layer) else {
            return Err(Error::mismatch(format!("a layer below {}", nodes.len()), layer));
        };
        let memory = Memory::from_fields(&mut fields)?;
        for tensor in Statistic::ALL.into_iter().filter_map(|statistic| memory.tensor(statistic)) {
            node.read().check_declared_shape(&name, tensor)?;
        }
        if let Some(table) = &memory.table
            && let Some(declared) = node.read().declared_shape(&name)
            && declared != table.layout().shape()
        {
            let expected = format!("param {name:?} of shape {declared:?}");
            return Err(Error::mismatch(expected, format!("{:?}", table.layout().shape())));
        }
        Ok(Self { layer, name, memory })
    }
}

impl Memory {
    /// All of this memory, for [`from_bytes`](Self::from_bytes).
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        msgpack::encode(&to_map(&self.to_fields()?))
    }

    /// Reads and checks what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_fields(&mut Fields::new(msgpack::decode(bytes)?)?)
    }

    /// A lazy table is saved with its rows behind, since catching up rounds differently from going on.
    /// The statistics in it have no keys of their own, so a reader that knows no tables fails.
    fn to_fields(&self) -> Result<Vec<(&'static str, Attr)>> {
        let table = self.unchanged_table()?;
        let mut fields = vec![("steps", self.steps.into())];
        for statistic in Statistic::ALL {
            if !table.is_some_and(|table| table.has(statistic.part())) {
                fields.push((key_of(statistic), self.get(statistic)?.into()));
            }
        }
        if let Some(table) = table {
            fields.push(("table", table_to_attr(table)?));
        }
        Ok(fields)
    }

    fn from_fields(fields: &mut Fields) -> Result<Self> {
        let mut memory = Self::default();
        if fields.contains("table") {
            memory.table = Some(fields.take("table", table_from_attr)?);
        }
        for statistic in Statistic::ALL {
            if !memory.has(statistic) {
                *memory.slot(statistic) = fields.take(key_of(statistic), optional)?;
            }
        }
        memory.steps = fields.take("steps", step_count)?;
        Ok(memory)
    }
}

fn key_of(statistic: Statistic) -> &'static str {
    match statistic {
        Statistic::FirstMoment => "first_moment",
        Statistic::SecondMoment => "second_moment",
        Statistic::Average => "average",
    }
}

fn table_to_attr(table: &LazyTable) -> Result<Attr> {
    let SavedTable { layout, eps, has_average, records, row_steps, history } = table.save()?;
    Ok(to_map(&[
        ("rows", Attr::from(layout.rows)),
        ("width", layout.width.into()),
        ("is_by_column", layout.is_by_column.into()),
        ("eps", eps.into()),
        ("has_average", has_average.into()),
        ("records", Attr::List(records.into_iter().map(Attr::from).collect())),
        ("row_steps", row_steps.into()),
        ("history", history.into()),
    ]))
}

fn table_from_attr(saved: Attr) -> Result<LazyTable> {
    let mut fields = Fields::new(saved)?;
    let layout = Layout {
        rows: fields.take("rows", Attr::try_into)?,
        width: fields.take("width", Attr::try_into)?,
        is_by_column: fields.take("is_by_column", Attr::try_into)?,
    };
    let tensors = |list| Vec::<Attr>::try_from(list)?.into_iter().map(Tensor::try_from).collect();
    Ok(LazyTable::load(SavedTable {
        layout,
        eps: fields.take("eps", optional)?,
        has_average: fields.take("has_average", Attr::try_into)?,
        records: fields.take("records", tensors)?,
        row_steps: fields.take("row_steps", Attr::try_into)?,
        history: fields.take("history", Attr::try_into)?,
    })?)
}

/// Reads a number of steps. It must fit an `i64`, so that counting on cannot overflow.
fn step_count(attr: Attr) -> Result<u64> {
    let count = i64::try_from(attr)?;
    count.try_into().map_err(|_| Error::mismatch("a count of 0 or more", count))
}

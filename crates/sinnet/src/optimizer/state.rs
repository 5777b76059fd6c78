//! Saving an optimizer's memory. Ids last for one process, so layers are named by their position.

use std::collections::HashMap;
use std::io::{Read, Write};

use sinnet_ops::backend::StepState;

use super::Optimizer;
use crate::format::{Fields, msgpack, optional, to_map};
use crate::{Attr, Error, Node, Order, ParamKey, Result};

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
        for (key, (steps, state)) in &self.memory {
            // The same optimizer may also have trained other models.
            let Some(&layer) = positions.get(&key.id) else { continue };
            entries.push(Entry {
                layer,
                name: key.name.clone(),
                steps: *steps,
                state: state.clone(),
            });
        }
        // A hash map's order would make equal runs write different bytes.
        entries.sort_by_key(|entry| (entry.layer, entry.name.clone()));

        let scores = self.scores.iter().map(|&score| Attr::from(score)).collect();
        let params = entries.into_iter().map(Entry::into_attr).collect();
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
            memory.insert(key, (entry.steps, entry.state));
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
    steps: u64,
    state: StepState,
}

impl Entry {
    fn into_attr(self) -> Attr {
        to_map(&[
            ("layer", Attr::from(self.layer)),
            ("name", self.name.into()),
            ("steps", self.steps.into()),
            ("first_moment", self.state.first_moment.into()),
            ("second_moment", self.state.second_moment.into()),
            ("average", self.state.average.into()),
        ])
    }

    /// Reads an entry, and checks it against the model whose layers are `nodes`.
    fn read(saved: Attr, nodes: &[Node]) -> Result<Self> {
        let mut fields = Fields::new(saved)?;
        let layer: usize = fields.take("layer", Attr::try_into)?;
        let name: String = fields.take("name", Attr::try_into)?;
        let Some(node) = nodes.get(layer) else {
            return Err(Error::mismatch(format!("a layer below {}", nodes.len()), layer));
        };
        let state = StepState {
            first_moment: fields.take("first_moment", optional)?,
            second_moment: fields.take("second_moment", optional)?,
            average: fields.take("average", optional)?,
        };
        let tensors = [&state.first_moment, &state.second_moment, &state.average];
        for tensor in tensors.into_iter().flatten() {
            node.read().check_declared_shape(&name, tensor)?;
        }
        let steps = fields.take("steps", step_count)?;
        Ok(Self { layer, name, steps, state })
    }
}

/// Reads a number of steps. It must fit an `i64`, so that counting on cannot overflow.
fn step_count(attr: Attr) -> Result<u64> {
    let count = i64::try_from(attr)?;
    count.try_into().map_err(|_| Error::mismatch("a count of 0 or more", count))
}

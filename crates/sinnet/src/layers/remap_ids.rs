//! Layers that look words or ids up in a fixed table. They work in main memory, and have no gradient.

use std::sync::Arc;

use indexmap::IndexMap;
use sinnet_ops::Element;

use super::Forward;
use crate::config::checked::{Entries, required};
use crate::config::{Arguments, Json, Registry, Signature};
use crate::format::msgpack;
use crate::index::{Index, column_index, select};
use crate::lower::{Op, Traced, Type};
use crate::{
    Attr, Backprop, CustomAttr, DType, Data, Error, Lowering, Mode, Model, Node, Result, Tensor,
    Value,
};

/// Looks up each word of a list, or each id of a tensor or of one `column` of it: `i32` `(n, 1)`.
/// What `table` lacks gives `default`. Its keys are text or whole numbers.
pub fn remap_ids<In: Data>(
    table: impl IntoIterator<Item = (impl Into<Attr>, i64)>,
    default: i64,
    column: impl Into<Option<usize>>,
) -> Model<In, Tensor> {
    remap("remap_ids", table, Saving::Saved)
        .with_attr("default", default)
        .with_attr("column", column.into())
}

/// Thinc's first version of [`remap_ids`], with a `dtype` such as `"i"` or `"uint64"`, and no column.
pub fn remap_ids_v1<In: Data>(
    table: impl IntoIterator<Item = (impl Into<Attr>, i64)>,
    default: i64,
    dtype: &str,
) -> Model<In, Tensor> {
    remap("remap_ids", table, Saving::Saved).with_attr("dtype", dtype).with_attr("default", default)
}

/// [`remap_ids`] for ids alone.
pub fn premap_ids(
    table: impl IntoIterator<Item = (i64, i64)>,
    default: i64,
    column: impl Into<Option<usize>>,
) -> Model<Tensor, Tensor> {
    remap("premap_ids", table, Saving::Saved)
        .with_attr("default", default)
        .with_attr("column", column.into())
}

/// Thinc's form of [`premap_ids`], whose file lacks the table. Its config has that.
fn premap_ids_v1(
    table: impl IntoIterator<Item = (i64, i64)>,
    default: i64,
    column: Option<usize>,
) -> Model<Tensor, Tensor> {
    remap("premap_ids", table, Saving::LeftOut)
        .with_attr("default", default)
        .with_attr("column", column)
}

fn remap<In: Data>(
    name: &str,
    table: impl IntoIterator<Item = (impl Into<Attr>, i64)>,
    saving: Saving,
) -> Model<In, Tensor> {
    let entries = Attr::Map(table.into_iter().map(|(key, id)| (key.into(), id.into())).collect());
    let table = match Table::new(entries.clone(), saving) {
        Ok(table) => Attr::custom(table),
        // Keys of other types stay in a plain attr, and are reported when the layer runs.
        Err(_) => entries,
    };
    Model::new(name, forward).with_lowering(lower).with_attr("mapping_table", table).typed()
}

fn forward(node: &Node, x: Value, _: Mode) -> Forward<Value, Tensor> {
    let keys = keys_of(node, &x)?;
    let default = node.get_attr::<i64>("default")?.into();
    let ids = match node.get_attr("mapping_table")? {
        Attr::Custom(table) => table.look_up(&keys, default)?,
        plain => Table::new(plain, Saving::Saved)?.look_up(&keys, default)?,
    };
    let y = id_column(ids, output_type(node)?)?;
    Ok((node.ops().upload(&y)?, Backprop::new(move |_| x.zero_gradient())))
}

/// The input, with a tensor cut down to one id in each row.
fn keys_of(node: &Node, x: &Value) -> Result<Value> {
    let Value::Tensor(ids) = x else { return Ok(x.clone()) };
    let ids = match key_column(node)? {
        Some(column) => select(&ids.ops(), ids, &column)?,
        None => ids.clone(),
    };
    if ids.len() != ids.rows() {
        let shape = format!("shape {:?}", ids.shape());
        return Err(Error::mismatch("one id in each row, or a column to read", shape));
    }
    Ok(ids.reshape([ids.len()])?.into())
}

/// The index of the column with the keys, if the layer has one.
fn key_column(node: &Node) -> Result<Option<Vec<Index>>> {
    match node.maybe_get_attr("column") {
        None | Some(Attr::Nil) => Ok(None),
        Some(_) => Ok(Some(column_index(node.get_attr("column")?))),
    }
}

fn output_type(node: &Node) -> Result<DType> {
    let Some(name) = node.maybe_get_attr("dtype") else { return Ok(DType::I32) };
    // The single letters are numpy's codes.
    match String::try_from(name)?.as_str() {
        "i" | "int32" => Ok(DType::I32),
        "I" | "uint32" => Ok(DType::U32),
        "l" | "q" | "int" | "int64" => Ok(DType::I64),
        "L" | "Q" | "uint64" => Ok(DType::U64),
        "f" | "float32" => Ok(DType::F32),
        other => {
            Err(Error::unknown("dtype", other, ["int32", "uint32", "int64", "uint64", "float32"]))
        }
    }
}

/// `(n, 1)`, in a type that [`output_type`] gave.
pub(crate) fn id_column(ids: Vec<i128>, dtype: DType) -> Result<Tensor> {
    match dtype {
        DType::I32 => column_of::<i32>(ids),
        DType::U32 => column_of::<u32>(ids),
        DType::U64 => column_of::<u64>(ids),
        DType::F32 => Ok(column_of::<i64>(ids)?.to_float(DType::F32)?),
        _ => column_of::<i64>(ids),
    }
}

fn column_of<T: TryFrom<i128> + Element>(ids: Vec<i128>) -> Result<Tensor> {
    let narrow = |id| {
        T::try_from(id).map_err(|_| Error::mismatch(format!("ids that fit in {}", T::DTYPE), id))
    };
    let column: Vec<T> = ids.into_iter().map(narrow).collect::<Result<_>>()?;
    Ok(Tensor::new([column.len(), 1], column)?)
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let graph = &mut *lowering.graph;
    let mut keys = x.tensor()?;
    if let Some(column) = key_column(node)? {
        keys = graph.select(keys, column)?;
    }
    let keys = graph.id_vector(keys)?;

    let attr: Attr = node.get_attr("mapping_table")?;
    let entries = match attr.downcast_ref::<Table>() {
        Some(table) => table.sorted_entries()?,
        None => Table::new(attr, Saving::Saved)?.sorted_entries()?,
    };
    let default = node.get_attr::<i64>("default")?.into();
    let dtype = output_type(node)?;
    // The forward function checks that each value fits when it meets it. A graph must know now.
    let all_values = entries.iter().map(|&(_, value)| value).chain([default]);
    id_column(all_values.collect(), dtype)?;

    let output = Type::new(dtype, [graph.type_of(keys).dims[0], Some(1)]);
    Ok(Traced::Tensor(graph.push(Op::Remap { entries: entries.into(), default }, [keys], output)))
}

pub(super) fn register(registry: &mut Registry) {
    let signature = Signature::new()
        .optional("mapping_table", Json::Object(Default::default()))
        .optional("default", 0)
        .optional("dtype", "i");
    registry.register_layer("remap_ids.v1", signature, |args| {
        let Entries(table) = args.get("mapping_table")?;
        Ok(remap_ids_v1::<Value>(table, args.get("default")?, &args.get::<String>("dtype")?))
    });

    let signature =
        Signature::new().nullable(&["mapping_table"]).optional("default", 0).nullable(&["column"]);
    registry.register_layer("remap_ids.v2", signature, |args| {
        let table: Option<Entries<i64>> = args.get("mapping_table")?;
        let default = args.get("default")?;
        let column: Option<usize> = args.get("column")?;
        let Some(Entries(table)) = table else {
            // The table is to be loaded or set later.
            let layer = remap_ids::<Value>(Vec::<(String, i64)>::new(), default, column);
            return Ok(layer.with_attr("mapping_table", Attr::Nil));
        };
        Ok(remap_ids(table, default, column))
    });

    let signature = required(&["mapping_table"]).optional("default", 0).nullable(&["column"]);
    registry.register_layer("premap_ids.v1", signature.clone(), |args| {
        Ok(premap_ids_v1(id_table(args)?, args.get("default")?, args.get("column")?))
    });
    registry.register_layer("premap_ids.v2", signature, |args| {
        Ok(premap_ids(id_table(args)?, args.get("default")?, args.get::<Option<usize>>("column")?))
    });
}

/// The argument `mapping_table`, from ids to ids. The keys of a map in a config can only be text.
fn id_table(args: &Arguments<'_>) -> Result<Vec<(i64, i64)>> {
    let parse = |(key, id): (String, i64)| match key.parse() {
        Ok(number) => Ok((number, id)),
        Err(_) => Err(Error::mismatch("whole numbers as keys", format!("{key:?}"))),
    };
    args.get_with("mapping_table", |Entries(table)| table.into_iter().map(parse).collect())
}

/// The attr `mapping_table`, in a form that a call need neither copy nor search.
#[derive(Debug)]
struct Table {
    ids: IndexMap<Key, i128>,
    saving: Saving,
}

/// Whether a table is part of the model's file.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Saving {
    Saved,
    LeftOut,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Key {
    Id(i128),
    Word(Arc<str>),
}

impl Key {
    fn kind(&self) -> &'static str {
        match self {
            Self::Id(_) => "whole numbers",
            Self::Word(_) => "text",
        }
    }

    /// The keys in a tensor of ids or a list of words.
    fn all_in(value: &Value) -> Result<Vec<Self>> {
        if let Value::Tensor(ids) = value {
            return Ok(ids.to_integers()?.into_iter().map(Self::Id).collect());
        }
        let word = |item| match item {
            Value::String(word) => Ok(Self::Word(word)),
            other => Err(Error::mismatch("a list of words", format!("{} in it", other.describe()))),
        };
        value.clone().into_items()?.into_iter().map(word).collect()
    }
}

impl Table {
    fn new(attr: Attr, saving: Saving) -> Result<Self> {
        let Attr::Map(entries) = attr else {
            return Err(attr.is_not("a mapping_table that is a map"));
        };
        let mut ids = IndexMap::with_capacity(entries.len());
        for (key, value) in entries {
            let Attr::Int(id) = value else {
                return Err(value.is_not("whole numbers as the values of mapping_table"));
            };
            let key = match key {
                Attr::Int(number) => Key::Id(number),
                Attr::String(word) => Key::Word(word.into()),
                _ => return Err(key.is_not("text or whole numbers as the keys of mapping_table")),
            };
            ids.insert(key, id);
        }
        Ok(Self { ids, saving })
    }

    /// The entries of a table whose keys are whole numbers, sorted by key.
    fn sorted_entries(&self) -> Result<Vec<(i128, i128)>> {
        let mut entries = Vec::with_capacity(self.ids.len());
        for (key, &id) in &self.ids {
            let Key::Id(key) = key else {
                return Err(Error::invalid("its keys are text, not numbers"));
            };
            entries.push((*key, id));
        }
        entries.sort_unstable();
        Ok(entries)
    }
}

impl CustomAttr for Table {
    fn to_bytes(&self) -> Result<Option<Vec<u8>>> {
        if self.saving == Saving::LeftOut {
            return Ok(None);
        }
        let entry = |(key, &id): (&Key, &i128)| match key {
            Key::Id(key) => (Attr::Int(*key), Attr::Int(id)),
            Key::Word(word) => (Attr::from(&**word), Attr::Int(id)),
        };
        Ok(Some(msgpack::encode(&Attr::Map(self.ids.iter().map(entry).collect()))?))
    }

    fn load(&self, bytes: &[u8]) -> Result<Attr> {
        Self::new(msgpack::decode(bytes)?, Saving::Saved).map(Attr::custom)
    }

    /// Fails if no key is even of the right type, since every answer would be the default.
    fn look_up(&self, keys: &Value, default: i128) -> Result<Vec<i128>> {
        let keys = Key::all_in(keys)?;
        if let Some(given) = keys.first()
            && let Some(own) = self.ids.keys().next()
            && !self.ids.keys().any(|key| key.kind() == given.kind())
        {
            let expected = format!("{}, like the keys of mapping_table", own.kind());
            return Err(Error::mismatch(expected, given.kind()));
        }
        Ok(keys.iter().map(|key| self.ids.get(key).copied().unwrap_or(default)).collect())
    }
}

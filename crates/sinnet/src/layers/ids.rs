//! Layers that turn words or ids into other ids. They work in main memory, and have no gradient.

use std::sync::Arc;

use indexmap::IndexMap;
use sinnet_ops::hash::murmur3_32;

use super::Forward;
use super::getitem::{Index, select};
use crate::format::msgpack;
use crate::layers::Kind;
use crate::{
    Attr, Backprop, CustomAttr, DType, Data, Error, Mode, Model, Node, Result, Sequences, Tensor,
    Value,
};

/// Hashes each word of each sentence: a list of `u64` `(words, 1)`.
pub fn strings2arrays() -> Model<Vec<Vec<String>>, Sequences> {
    Model::new("strings2arrays", |node, x: Vec<Vec<String>>, _| {
        // Thinc's hash is signed, and its sign fills the upper half.
        let ids: Vec<u64> =
            x.iter().flatten().map(|word| murmur3_32(word.as_bytes(), 0) as i32 as u64).collect();
        let ids = node.ops().upload(&Tensor::new([ids.len(), 1], ids)?)?;
        let y = Sequences::new(ids, &x.iter().map(Vec::len).collect::<Vec<_>>())?;
        Ok((y, Backprop::new(move |_| Ok(x.clone()))))
    })
}

/// Looks up each word of a list, or each id of a tensor or of one `column` of it: `i32` `(n, 1)`.
/// What `table` lacks gives `default`. Its keys are text or whole numbers.
pub fn remap_ids<In: Data>(
    table: impl IntoIterator<Item = (impl Into<Attr>, i64)>,
    default: i64,
    column: impl Into<Option<usize>>,
) -> Model<In, Tensor> {
    remap("remap_ids", table, true).with_attr("default", default).with_attr("column", column.into())
}

/// Thinc's first version of [`remap_ids`], with a `dtype` such as `"i"` or `"uint64"`, and no column.
pub fn remap_ids_v1<In: Data>(
    table: impl IntoIterator<Item = (impl Into<Attr>, i64)>,
    default: i64,
    dtype: &str,
) -> Model<In, Tensor> {
    remap("remap_ids", table, true).with_attr("dtype", dtype).with_attr("default", default)
}

/// [`remap_ids`] for ids alone.
pub fn premap_ids(
    table: impl IntoIterator<Item = (i64, i64)>,
    default: i64,
    column: impl Into<Option<usize>>,
) -> Model<Tensor, Tensor> {
    remap("premap_ids", table, true)
        .with_attr("default", default)
        .with_attr("column", column.into())
}

/// Thinc's form of [`premap_ids`], whose file lacks the table. Its config has that.
pub(crate) fn premap_ids_v1(
    table: impl IntoIterator<Item = (i64, i64)>,
    default: i64,
    column: Option<usize>,
) -> Model<Tensor, Tensor> {
    remap("premap_ids", table, false).with_attr("default", default).with_attr("column", column)
}

fn remap<In: Data>(
    name: &str,
    table: impl IntoIterator<Item = (impl Into<Attr>, i64)>,
    is_saved: bool,
) -> Model<In, Tensor> {
    let entries = Attr::Map(table.into_iter().map(|(key, id)| (key.into(), id.into())).collect());
    // Keys of other types stay in a plain attr, and are reported when the layer runs.
    let table = Table::new(entries.clone(), is_saved).map_or(entries, Attr::custom);
    Model::new(name, forward).of_kind(Kind::Remap).with_attr("mapping_table", table).typed()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Key {
    Id(i128),
    Word(Arc<str>),
}

/// The attr `mapping_table`, in a form that a call need neither copy nor search.
#[derive(Debug)]
struct Table {
    ids: IndexMap<Key, i128>,
    is_saved: bool,
}

impl Table {
    fn new(attr: Attr, is_saved: bool) -> Result<Self> {
        let Attr::Map(entries) = attr else {
            return Err(attr.is_not("a mapping_table that is a map"));
        };
        let entries = entries.into_iter().map(|entry| match entry {
            (Attr::Int(key), Attr::Int(id)) => Ok((Key::Id(key), id)),
            (Attr::String(key), Attr::Int(id)) => Ok((Key::Word(key.into()), id)),
            (key, Attr::Int(_)) => {
                Err(key.is_not("text or whole numbers as the keys of mapping_table"))
            }
            (_, id) => Err(id.is_not("whole numbers as the values of mapping_table")),
        });
        Ok(Self { ids: entries.collect::<Result<_>>()?, is_saved })
    }
}

impl CustomAttr for Table {
    fn to_bytes(&self) -> Result<Option<Vec<u8>>> {
        let entry = |(key, &id): (&Key, &i128)| match key {
            Key::Id(key) => (Attr::Int(*key), Attr::Int(id)),
            Key::Word(word) => (Attr::from(&**word), Attr::Int(id)),
        };
        self.is_saved
            .then(|| msgpack::encode(&Attr::Map(self.ids.iter().map(entry).collect())))
            .transpose()
    }

    fn load(&self, bytes: &[u8]) -> Result<Attr> {
        Self::new(msgpack::decode(bytes)?, true).map(Attr::custom)
    }

    /// Fails if no key is even of the right type, since every answer would be the default.
    fn look_up(&self, keys: &Value, default: i128) -> Result<Vec<i128>> {
        let word = |item| match item {
            Value::String(word) => Ok(Key::Word(word)),
            other => Err(Error::mismatch("a list of words", format!("{} in it", other.describe()))),
        };
        let keys: Vec<Key> = match keys {
            Value::Tensor(ids) => ids.to_integers()?.into_iter().map(Key::Id).collect(),
            list => list.clone().into_items()?.into_iter().map(word).collect::<Result<_>>()?,
        };
        let is_word = |key: &Key| matches!(key, Key::Word(_));
        if let (Some(key), Some(own)) = (keys.first(), self.ids.keys().next())
            && !self.ids.keys().any(|other| is_word(other) == is_word(key))
        {
            let kind = |key| if is_word(key) { "text" } else { "whole numbers" };
            return Err(Error::mismatch(
                format!("{}, like the keys of mapping_table", kind(own)),
                kind(key),
            ));
        }
        Ok(keys.iter().map(|key| self.ids.get(key).copied().unwrap_or(default)).collect())
    }
}

/// The input, with a tensor cut down to one id in each row.
fn keys(node: &Node, x: &Value) -> Result<Value> {
    let ids = match (x, node.maybe_get_attr("column")) {
        (Value::Tensor(ids), None | Some(Attr::Nil)) => ids.clone(),
        (Value::Tensor(ids), _) => {
            select(&ids.ops(), ids, &[(..).into(), Index::At(node.get_attr("column")?)])?
        }
        (other, _) => return Ok(other.clone()),
    };
    if ids.len() != ids.rows() {
        return Err(Error::mismatch(
            "one id in each row, or a column to read",
            format!("shape {:?}", ids.shape()),
        ));
    }
    Ok(ids.reshape([ids.len()])?.into())
}

fn column_of<T: TryFrom<i128> + sinnet_ops::Element>(ids: Vec<i128>) -> Result<Tensor> {
    let narrow = |id| {
        T::try_from(id).map_err(|_| Error::mismatch(format!("ids that fit in {}", T::DTYPE), id))
    };
    Ok(Tensor::new([ids.len(), 1], ids.into_iter().map(narrow).collect::<Result<Vec<T>>>()?)?)
}

fn forward(node: &Node, x: Value, _: Mode) -> Forward<Value, Tensor> {
    let (keys, default) = (keys(node, &x)?, node.get_attr::<i64>("default")?.into());
    let ids = match node.get_attr("mapping_table")? {
        Attr::Custom(table) => table.look_up(&keys, default)?,
        plain => Table::new(plain, true)?.look_up(&keys, default)?,
    };
    let y = id_column(ids, output_type(node)?)?;
    Ok((node.ops().upload(&y)?, Backprop::new(move |_| x.zero_gradient())))
}

pub(crate) fn output_type(node: &Node) -> Result<DType> {
    let name = node.maybe_get_attr("dtype").map_or(Ok("i".to_owned()), String::try_from)?;
    Ok(match name.as_str() {
        "i" | "int32" => DType::I32,
        "I" | "uint32" => DType::U32,
        "l" | "q" | "int" | "int64" => DType::I64,
        "L" | "Q" | "uint64" => DType::U64,
        "f" | "float32" => DType::F32,
        other => {
            return Err(Error::unknown(
                "dtype",
                other,
                ["int32", "uint32", "int64", "uint64", "float32"],
            ));
        }
    })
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

/// The entries of a table whose keys are whole numbers, in their order.
pub(crate) fn sorted_entries(node: &Node) -> Result<Vec<(i128, i128)>> {
    let number = |(key, &id): (&Key, &i128)| match key {
        Key::Id(key) => Ok((*key, id)),
        Key::Word(_) => Err(Error::invalid("its keys are text, not numbers")),
    };
    let attr: Attr = node.get_attr("mapping_table")?;
    let mut entries: Vec<_> = match attr.downcast_ref::<Table>() {
        Some(table) => table.ids.iter().map(number).collect::<Result<_>>()?,
        None => Table::new(attr, true)?.ids.iter().map(number).collect::<Result<_>>()?,
    };
    entries.sort_unstable();
    Ok(entries)
}

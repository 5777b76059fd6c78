//! From protobuf to structs. The numbers are those of the fields in ONNX's schema.

use bytes::Bytes;
use sinnet_base::{Error, Result};

use super::external::DataFiles;
use super::wire::{Field, Unread, fields};
use crate::graph::{
    Attribute, AttributeValue, DataType, Dim, Function, Graph, MAX_NESTING, MAX_RANK, Model, Node,
    Opset, SparseTensor, Storage, Tensor, Training, Type, ValueInfo,
};

/// The most fields in one file, where a packed list counts once. Each costs more memory than bytes.
const MAX_FIELDS: usize = 50_000_000;

/// The fields of a tensor that hold its elements by their type.
pub(super) const TYPED_DATA: [u32; 6] = [4, 5, 6, 7, 10, 11];

#[derive(Default)]
pub(super) struct Reader {
    pub(super) data_files: DataFiles,
    field_count: usize,
    depth: usize,
}

impl Reader {
    pub(super) fn new(data_files: DataFiles) -> Self {
        Self { data_files, ..Self::default() }
    }

    fn split(&mut self, message: Bytes) -> Result<Unread> {
        let allowed = MAX_FIELDS - self.field_count;
        let found: Vec<Field> = fields(message).take(allowed + 1).collect::<Result<_>>()?;
        if found.len() > allowed {
            return Err(Error::invalid(format!(
                "the file is over the limit of {MAX_FIELDS} fields"
            )));
        }
        self.field_count += found.len();
        Ok(Unread::new(found))
    }

    /// Takes the messages in one field of `parent`.
    fn list<T>(
        &mut self,
        parent: &mut Unread,
        number: u32,
        read: impl Fn(&mut Self, Unread) -> Result<T>,
    ) -> Result<Vec<T>> {
        parent.take_all(number, |field| {
            self.split(field.bytes()?).and_then(|fields| read(self, fields))
        })
    }

    fn single<T>(
        &mut self,
        parent: &mut Unread,
        number: u32,
        read: impl Fn(&mut Self, Unread) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut found = self.list(parent, number, read)?;
        match found.len() {
            0 | 1 => Ok(found.pop()),
            _ => Err(Error::invalid(
                "a part of the model is there twice, as in two files that were joined",
            )),
        }
    }

    fn nested<T>(&mut self, what: &str, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth > MAX_NESTING {
            return Err(Error::invalid(format!(
                "{what} are nested past the limit of {MAX_NESTING}"
            )));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    pub(super) fn model(&mut self, bytes: Bytes) -> Result<Model> {
        let mut unread = self.split(bytes)?;
        let lacks = |what| {
            Error::invalid(format!("not an ONNX model, or one that is cut off: it has no {what}"))
        };
        let ir_version = Some(unread.take_int(1)?).filter(|&version| version > 0);
        Ok(Model {
            ir_version: ir_version.ok_or_else(|| lacks("IR version"))?,
            graph: self.single(&mut unread, 7, Self::graph)?.ok_or_else(|| lacks("graph"))?,
            opsets: Some(self.list(&mut unread, 8, Self::opset)?)
                .filter(|opsets| !opsets.is_empty())
                .ok_or_else(|| lacks("opsets"))?,
            training: self.list(&mut unread, 20, Self::training)?,
            functions: self.list(&mut unread, 25, Self::function)?,
            origin: Vec::new(),
            unread,
        })
    }

    fn opset(&mut self, mut unread: Unread) -> Result<Opset> {
        Ok(Opset { domain: unread.take_text(1)?, version: unread.take_int(2)?, unread })
    }

    fn training(&mut self, mut unread: Unread) -> Result<Training> {
        let mut graphs = Vec::new();
        for number in [1, 2] {
            graphs.extend(
                self.single(&mut unread, number, Self::graph)?.map(|graph| (number, graph)),
            );
        }
        Ok(Training { graphs, unread })
    }

    fn function(&mut self, mut unread: Unread) -> Result<Function> {
        let name = |field: Field| Ok(ValueInfo::new(field.text()?, None));
        Ok(Function {
            name: unread.take_text(1)?,
            body: Graph {
                inputs: unread.take_all(4, name)?,
                outputs: unread.take_all(5, name)?,
                nodes: self
                    .nested("subgraphs", |reader| reader.list(&mut unread, 7, Self::node))?,
                value_info: self.list(&mut unread, 12, Self::value_info)?,
                ..Graph::default()
            },
            opsets: self.list(&mut unread, 9, Self::opset)?,
            domain: unread.take_text(10)?,
            defaults: unread.take_all(11, |field| self.attribute(field.bytes()?))?,
            overload: unread.take_text(13)?,
            unread,
        })
    }

    fn graph(&mut self, mut unread: Unread) -> Result<Graph> {
        Ok(Graph {
            nodes: self.nested("subgraphs", |reader| reader.list(&mut unread, 1, Self::node))?,
            name: unread.take_text(2)?,
            initializers: self.list(&mut unread, 5, Self::tensor)?,
            inputs: self.list(&mut unread, 11, Self::value_info)?,
            outputs: self.list(&mut unread, 12, Self::value_info)?,
            value_info: self.list(&mut unread, 13, Self::value_info)?,
            sparse_initializers: self.list(&mut unread, 15, Self::sparse_tensor)?,
            unread,
        })
    }

    fn node(&mut self, mut unread: Unread) -> Result<Node> {
        let mut node = Node {
            inputs: unread.take_all(1, |field| field.text())?,
            outputs: unread.take_all(2, |field| field.text())?,
            name: unread.take_text(3)?,
            op_type: unread.take_text(4)?,
            domain: unread.take_text(7)?,
            overload: unread.take_text(8)?,
            ..Node::default()
        };
        let attributes = unread.take_all(5, |field| self.attribute(field.bytes()?));
        // The outermost node is place enough, and keeps the message for deep nesting short.
        node.attributes =
            attributes.map_err(|error| if self.depth > 1 { error } else { error.at(&node) })?;
        Ok(Node { unread, ..node })
    }

    pub(super) fn attribute(&mut self, message: Bytes) -> Result<Attribute> {
        let mut unread = self.split(message.clone())?;
        let (name, reference) = (unread.take_text(1)?, unread.take_text(21)?);
        // Early files have no type, so the field that is there tells it.
        let by_field =
            [2, 3, 4, 5, 6, 7, 8, 9, 10, 11].into_iter().find(|&n| unread.all(n).next().is_some());
        let declared = unread.all(20).last().map(Field::int).transpose()?.filter(|&kind| kind != 0);
        let rest = &mut unread;
        let floats = |rest: &mut Unread, number| -> Result<Vec<f32>> {
            let bytes = rest.take_all(number, |field| field.float_bytes(4).cloned())?.concat();
            Ok(bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect())
        };
        let texts =
            |rest: &mut Unread, number| rest.take_all(number, |field| Ok(field.bytes()?.to_vec()));
        let value = match declared.or(by_field.map(|number| i64::from(number) - 1)) {
            _ if !reference.is_empty() => Some(AttributeValue::Reference(reference)),
            Some(1) => Some(AttributeValue::Float(floats(rest, 2)?.pop().unwrap_or(0.0))),
            Some(2) => Some(AttributeValue::Int(ints(rest, 3)?.pop().unwrap_or(0))),
            Some(3) => Some(AttributeValue::String(texts(rest, 4)?.pop().unwrap_or_default())),
            Some(4) => self.single(rest, 5, Self::tensor)?.map(Into::into),
            Some(5) => self.single(rest, 6, Self::graph)?.map(Into::into),
            Some(6) => Some(AttributeValue::Floats(floats(rest, 7)?)),
            Some(7) => Some(AttributeValue::Ints(ints(rest, 8)?)),
            Some(8) => Some(AttributeValue::Strings(texts(rest, 9)?)),
            Some(9) => Some(AttributeValue::Tensors(self.list(rest, 10, Self::tensor)?)),
            Some(10) => Some(AttributeValue::Graphs(self.list(rest, 11, Self::graph)?)),
            Some(11) => self
                .single(rest, 22, Self::sparse_tensor)?
                .map(Box::new)
                .map(AttributeValue::SparseTensor),
            Some(12) => {
                Some(AttributeValue::SparseTensors(self.list(rest, 23, Self::sparse_tensor)?))
            }
            _ => None,
        };
        let value = value.unwrap_or(AttributeValue::Other);
        let is_plain = {
            use AttributeValue::*;
            matches!(value, Float(_) | Int(_) | String(_) | Floats(_) | Ints(_) | Strings(_))
        };
        Ok(Attribute { name, value, unread, source: is_plain.then_some(message) })
    }

    fn sparse_tensor(&mut self, mut unread: Unread) -> Result<SparseTensor> {
        let values = self.single(&mut unread, 1, Self::tensor)?;
        Ok(SparseTensor {
            values: values.ok_or_else(|| Error::invalid("a sparse tensor has no values"))?,
            indices: self.single(&mut unread, 2, Self::tensor)?,
            unread,
        })
    }

    fn tensor(&mut self, mut unread: Unread) -> Result<Tensor> {
        let name = unread.take_text(8)?;
        let mut tensor =
            self.elements(&mut unread).map_err(|error| error.at(format!("tensor {name:?}")))?;
        (tensor.name, tensor.unread) = (name, unread);
        Ok(tensor)
    }

    fn elements(&mut self, unread: &mut Unread) -> Result<Tensor> {
        let size = |size: i64| {
            usize::try_from(size)
                .map_err(|_| Error::invalid(format!("an axis has the size {size}")))
        };
        let shape: Vec<usize> = ints(unread, 1)?.into_iter().map(size).collect::<Result<_>>()?;
        let data_type = DataType(unread.take_int(2)? as i32);
        let (storage, data) = if unread.take_int(14)? == 1 {
            let entries = unread.take_all(13, |field| entry(&field))?;
            (Storage::External, self.data_files.slice(&entries, data_type, &shape)?)
        } else if data_type != DataType::STRING
            && (unread.all(9).any(|raw| raw.bytes().is_ok_and(|raw| !raw.is_empty())))
        {
            (Storage::Raw, unread.take_all(9, |field| field.bytes())?.pop().unwrap_or_default())
        } else {
            (Storage::Typed, typed_data(data_type, unread)?)
        };
        let strings = unread.all(6).map(Field::bytes).collect::<Result<_>>()?;
        let mut tensor = Tensor::checked(data_type, shape, data, strings)?;
        tensor.storage = storage;
        Ok(tensor)
    }

    fn value_info(&mut self, mut unread: Unread) -> Result<ValueInfo> {
        let name = unread.take_text(1)?;
        let value_type = Self::default().declared_type(&unread);
        Ok(ValueInfo {
            value_type: value_type.map_err(|error| error.at(format!("{name:?}")))?,
            name,
            unread,
        })
    }

    /// The type among a value's unread fields. It stays there, as it holds more than a [`Type`].
    pub(super) fn declared_type(&mut self, unread: &Unread) -> Result<Option<Type>> {
        self.single(&mut unread.clone(), 2, Self::value_type)
    }

    fn value_type(&mut self, mut unread: Unread) -> Result<Type> {
        let item = |reader: &mut Self, unread: &mut Unread, number| {
            let found =
                reader.nested("types", |reader| reader.single(unread, number, Self::value_type))?;
            Ok(Box::new(found.unwrap_or(Type::Other)))
        };
        let tensor = self.single(&mut unread, 1, |reader, mut unread| {
            let shape = reader.single(&mut unread, 2, |reader, mut shape| {
                reader.list(&mut shape, 1, Self::dim)
            })?;
            if shape.as_ref().is_some_and(|shape| shape.len() > MAX_RANK) {
                return Err(Error::invalid(format!("its axes are over the limit of {MAX_RANK}")));
            }
            Ok(Type::Tensor(DataType(unread.take_int(1)? as i32), shape))
        })?;
        let sequence =
            self.single(&mut unread, 4, |reader, mut unread| item(reader, &mut unread, 1))?;
        let optional =
            self.single(&mut unread, 9, |reader, mut unread| item(reader, &mut unread, 1))?;
        let map = self.single(&mut unread, 5, |reader, mut unread| {
            Ok(Type::Map(DataType(unread.take_int(1)? as i32), item(reader, &mut unread, 2)?))
        })?;
        Ok(tensor
            .or(sequence.map(Type::Sequence))
            .or(optional.map(Type::Optional))
            .or(map)
            .unwrap_or(Type::Other))
    }

    fn dim(&mut self, mut unread: Unread) -> Result<Dim> {
        let name = unread.take_all(2, |field| field.text())?.pop();
        // Some exporters write -1 for "any size".
        let size = ints(&mut unread, 1)?.pop().and_then(|size| size.try_into().ok());
        Ok(size.map(Dim::Fixed).or(name.map(Dim::Named)).unwrap_or(Dim::Unknown))
    }
}

fn ints(unread: &mut Unread, number: u32) -> Result<Vec<i64>> {
    let mut values = Vec::new();
    unread.take_all(number, |field| field.append_ints(&mut values))?;
    Ok(values)
}

/// A key and its value.
pub(super) fn entry(field: &Field) -> Result<(String, String)> {
    let mut unread = Reader::default().split(field.bytes()?)?;
    Ok((unread.take_text(1)?, unread.take_text(2)?))
}

/// The elements in the field for their type, as raw bytes.
fn typed_data(data_type: DataType, unread: &Unread) -> Result<Bytes> {
    let floats = |number, size| -> Result<Bytes> {
        let parts: Vec<Bytes> = unread
            .all(number)
            .map(|field| field.float_bytes(size).cloned())
            .collect::<Result<_>>()?;
        Ok(if let [only] = &parts[..] { only.clone() } else { parts.concat().into() })
    };
    let number = match data_type {
        DataType::F32 | DataType::COMPLEX64 => return floats(4, 4),
        DataType::F64 | DataType::COMPLEX128 => return floats(10, 8),
        DataType::I64 => 7,
        DataType::U32 | DataType::U64 => 11,
        _ => 5,
    };
    let mut values = Vec::new();
    unread.all(number).try_for_each(|field| field.append_ints(&mut values))?;
    let item_type = match data_type.bits() {
        None => return Ok(Bytes::new()),
        // Each item is a byte that holds several elements.
        Some(2 | 4) => DataType::U8,
        Some(_) => data_type,
    };
    Ok(Tensor::from_patterns(item_type, Vec::new(), values.into_iter().map(|value| value as u64))
        .data)
}

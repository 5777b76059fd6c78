//! From protobuf messages to structs.
//!
//! Each method of [`Reader`] that is named after a message gets all of that message's fields, takes
//! out those that it understands, and leaves the rest in the struct as `unread`.

use bytes::Bytes;
use sinnet_base::{Error, Result};

use super::entry::Entry;
use super::external::DataFiles;
use super::schema::{
    attribute, attribute_type, container_type, data_location, dimension, function, graph, map_type,
    model, node, opset, shape, sparse_tensor, tensor, tensor_type, training, value_info,
    value_type,
};
use crate::graph::{
    Attribute, AttributeValue, DataType, Dim, Function, Graph, MAX_NESTING, MAX_RANK, Model, Node,
    Opset, SparseTensor, Storage, Tensor, Training, Type, ValueInfo, element_count,
};
use crate::protobuf::{Field, Unread, fields};

/// The most fields in one file, where a packed list counts once. A field can take two bytes in the
/// file and far more in memory.
const MAX_FIELDS: usize = 50_000_000;

/// The field that holds each type of attribute, for early files that do not state the type.
const ATTRIBUTE_TYPE_BY_FIELD: [(u32, i64); 10] = [
    (attribute::FLOAT, attribute_type::FLOAT),
    (attribute::INT, attribute_type::INT),
    (attribute::STRING, attribute_type::STRING),
    (attribute::TENSOR, attribute_type::TENSOR),
    (attribute::GRAPH, attribute_type::GRAPH),
    (attribute::FLOATS, attribute_type::FLOATS),
    (attribute::INTS, attribute_type::INTS),
    (attribute::STRINGS, attribute_type::STRINGS),
    (attribute::TENSORS, attribute_type::TENSORS),
    (attribute::GRAPHS, attribute_type::GRAPHS),
];

/// Reads one file, within the limits on its fields and their nesting.
#[derive(Default)]
pub(super) struct Reader {
    pub(super) data_files: DataFiles,
    field_count: usize,
    /// How many graphs or types enclose what is being read.
    depth: usize,
}

impl Reader {
    pub(super) fn new(data_files: DataFiles) -> Self {
        Self { data_files, ..Self::default() }
    }

    /// Splits a message into its fields.
    fn split(&mut self, message: Bytes) -> Result<Unread> {
        let mut found = Vec::new();
        for field in fields(message) {
            found.push(field?);
            self.field_count += 1;
            if self.field_count > MAX_FIELDS {
                return Err(Error::invalid(format!(
                    "the file is over the limit of {MAX_FIELDS} fields"
                )));
            }
        }
        Ok(Unread::new(found))
    }

    /// Takes all messages in the field `number` of `parent`, and converts each with `read`.
    fn repeated<T>(
        &mut self,
        parent: &mut Unread,
        number: u32,
        read: fn(&mut Self, Unread) -> Result<T>,
    ) -> Result<Vec<T>> {
        parent.take_all(number, |field| {
            let fields = self.split(field.bytes()?)?;
            read(self, fields)
        })
    }

    /// Like [`repeated`](Self::repeated), for a field that may be there at most once.
    fn optional<T>(
        &mut self,
        parent: &mut Unread,
        number: u32,
        read: fn(&mut Self, Unread) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut found = self.repeated(parent, number, read)?;
        if found.len() > 1 {
            return Err(Error::invalid(
                "a part of the model is there twice, as in two files that were joined",
            ));
        }
        Ok(found.pop())
    }

    /// Runs `read` one level deeper. The limit keeps a file from overflowing the stack.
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

    pub(super) fn model(&mut self, message: Bytes) -> Result<Model> {
        let missing = |what| {
            Error::invalid(format!("not an ONNX model, or one that is cut off: it has no {what}"))
        };
        let mut unread = self.split(message)?;
        let ir_version = unread.take_int(model::IR_VERSION)?;
        if ir_version <= 0 {
            return Err(missing("IR version"));
        }
        let Some(graph) = self.optional(&mut unread, model::GRAPH, Self::graph)? else {
            return Err(missing("graph"));
        };
        let opsets = self.repeated(&mut unread, model::OPSET_IMPORT, Self::opset)?;
        if opsets.is_empty() {
            return Err(missing("opsets"));
        }
        Ok(Model {
            ir_version,
            graph,
            opsets,
            training: self.repeated(&mut unread, model::TRAINING_INFO, Self::training)?,
            functions: self.repeated(&mut unread, model::FUNCTIONS, Self::function)?,
            source_files: None,
            unread,
        })
    }

    fn opset(&mut self, mut unread: Unread) -> Result<Opset> {
        Ok(Opset {
            domain: unread.take_text(opset::DOMAIN)?,
            version: unread.take_int(opset::VERSION)?,
            unread,
        })
    }

    fn training(&mut self, mut unread: Unread) -> Result<Training> {
        Ok(Training {
            initialization: self.optional(&mut unread, training::INITIALIZATION, Self::graph)?,
            algorithm: self.optional(&mut unread, training::ALGORITHM, Self::graph)?,
            unread,
        })
    }

    fn function(&mut self, mut unread: Unread) -> Result<Function> {
        let untyped_value = |field: &Field| Ok(ValueInfo::new(field.text()?, None));
        Ok(Function {
            name: unread.take_text(function::NAME)?,
            body: Graph {
                inputs: unread.take_all(function::INPUT, untyped_value)?,
                outputs: unread.take_all(function::OUTPUT, untyped_value)?,
                nodes: self.nodes(&mut unread, function::NODE)?,
                value_info: self.repeated(&mut unread, function::VALUE_INFO, Self::value_info)?,
                ..Graph::default()
            },
            opsets: self.repeated(&mut unread, function::OPSET_IMPORT, Self::opset)?,
            domain: unread.take_text(function::DOMAIN)?,
            defaults: self.attributes(&mut unread, function::ATTRIBUTE_PROTO)?,
            overload: unread.take_text(function::OVERLOAD)?,
            unread,
        })
    }

    fn graph(&mut self, mut unread: Unread) -> Result<Graph> {
        Ok(Graph {
            nodes: self.nodes(&mut unread, graph::NODE)?,
            name: unread.take_text(graph::NAME)?,
            initializers: self.repeated(&mut unread, graph::INITIALIZER, Self::tensor)?,
            inputs: self.repeated(&mut unread, graph::INPUT, Self::value_info)?,
            outputs: self.repeated(&mut unread, graph::OUTPUT, Self::value_info)?,
            value_info: self.repeated(&mut unread, graph::VALUE_INFO, Self::value_info)?,
            sparse_initializers: self.repeated(
                &mut unread,
                graph::SPARSE_INITIALIZER,
                Self::sparse_tensor,
            )?,
            unread,
        })
    }

    fn nodes(&mut self, parent: &mut Unread, number: u32) -> Result<Vec<Node>> {
        self.nested("subgraphs", |reader| reader.repeated(parent, number, Self::node))
    }

    fn node(&mut self, mut unread: Unread) -> Result<Node> {
        let mut node = Node {
            inputs: unread.take_all(node::INPUT, Field::text)?,
            outputs: unread.take_all(node::OUTPUT, Field::text)?,
            name: unread.take_text(node::NAME)?,
            op_type: unread.take_text(node::OP_TYPE)?,
            domain: unread.take_text(node::DOMAIN)?,
            overload: unread.take_text(node::OVERLOAD)?,
            ..Node::default()
        };
        node.attributes = match self.attributes(&mut unread, node::ATTRIBUTE) {
            Ok(attributes) => attributes,
            // An error names only the outermost node, which keeps it short when nesting is deep.
            Err(error) if self.depth > 1 => return Err(error),
            Err(error) => return Err(error.at(&node)),
        };
        node.unread = unread;
        Ok(node)
    }

    fn attributes(&mut self, parent: &mut Unread, number: u32) -> Result<Vec<Attribute>> {
        parent.take_all(number, |field| self.attribute(field.bytes()?))
    }

    pub(super) fn attribute(&mut self, message: Bytes) -> Result<Attribute> {
        use AttributeValue::{Float, Floats, Int, Ints, String, Strings};

        let mut unread = self.split(message.clone())?;
        let name = unread.take_text(attribute::NAME)?;
        let reference = unread.take_text(attribute::REF_ATTR_NAME)?;
        let value_type = type_of_attribute(&unread)?;
        let value = if reference.is_empty() {
            self.attribute_value(value_type, &mut unread)?
        } else {
            AttributeValue::Reference(reference)
        };
        let keeps_source =
            matches!(value, Float(_) | Int(_) | String(_) | Floats(_) | Ints(_) | Strings(_));
        let source = if keeps_source { Some(message) } else { None };
        Ok(Attribute { name, value, unread, source })
    }

    fn attribute_value(&mut self, value_type: i64, unread: &mut Unread) -> Result<AttributeValue> {
        use AttributeValue as Value;

        // A single number or string is 0 or empty if it is missing, and of several the last counts.
        Ok(match value_type {
            attribute_type::FLOAT => {
                Value::Float(unread.take_floats(attribute::FLOAT)?.pop().unwrap_or_default())
            }
            attribute_type::INT => {
                Value::Int(unread.take_ints(attribute::INT)?.pop().unwrap_or_default())
            }
            attribute_type::STRING => Value::String(
                unread.take_byte_strings(attribute::STRING)?.pop().unwrap_or_default(),
            ),
            attribute_type::TENSOR => {
                let tensor = self.optional(unread, attribute::TENSOR, Self::tensor)?;
                tensor.map_or(Value::Other, Value::from)
            }
            attribute_type::GRAPH => {
                let graph = self.optional(unread, attribute::GRAPH, Self::graph)?;
                graph.map_or(Value::Other, Value::from)
            }
            attribute_type::SPARSE_TENSOR => {
                let sparse =
                    self.optional(unread, attribute::SPARSE_TENSOR, Self::sparse_tensor)?;
                sparse.map_or(Value::Other, |sparse| Value::SparseTensor(Box::new(sparse)))
            }
            attribute_type::FLOATS => Value::Floats(unread.take_floats(attribute::FLOATS)?),
            attribute_type::INTS => Value::Ints(unread.take_ints(attribute::INTS)?),
            attribute_type::STRINGS => {
                Value::Strings(unread.take_byte_strings(attribute::STRINGS)?)
            }
            attribute_type::TENSORS => {
                Value::Tensors(self.repeated(unread, attribute::TENSORS, Self::tensor)?)
            }
            attribute_type::GRAPHS => {
                Value::Graphs(self.repeated(unread, attribute::GRAPHS, Self::graph)?)
            }
            attribute_type::SPARSE_TENSORS => Value::SparseTensors(self.repeated(
                unread,
                attribute::SPARSE_TENSORS,
                Self::sparse_tensor,
            )?),
            _ => Value::Other,
        })
    }

    fn sparse_tensor(&mut self, mut unread: Unread) -> Result<SparseTensor> {
        let Some(values) = self.optional(&mut unread, sparse_tensor::VALUES, Self::tensor)? else {
            return Err(Error::invalid("a sparse tensor has no values"));
        };
        let indices = self.optional(&mut unread, sparse_tensor::INDICES, Self::tensor)?;
        Ok(SparseTensor { values, indices, unread })
    }

    fn tensor(&mut self, mut unread: Unread) -> Result<Tensor> {
        let name = unread.take_text(tensor::NAME)?;
        let mut tensor = self
            .tensor_contents(&mut unread)
            .map_err(|error| error.at(format!("tensor {name:?}")))?;
        tensor.name = name;
        tensor.unread = unread;
        Ok(tensor)
    }

    /// A tensor's type, shape and elements.
    fn tensor_contents(&mut self, unread: &mut Unread) -> Result<Tensor> {
        let mut shape = Vec::new();
        for size in unread.take_ints(tensor::DIMS)? {
            match usize::try_from(size) {
                Ok(size) => shape.push(size),
                Err(_) => return Err(Error::invalid(format!("an axis has the size {size}"))),
            }
        }
        let data_type = DataType(unread.take_int(tensor::DATA_TYPE)? as i32);

        let storage = take_storage(data_type, unread)?;
        let mut is_on_disk = false;
        let data = match storage {
            Storage::External => {
                let entries = unread.take_all(tensor::EXTERNAL_DATA, Entry::read)?;
                let length = element_count(&shape).and_then(|count| data_type.byte_count(count));
                let data = self.data_files.tensor_data(&entries, length)?;
                is_on_disk = data.is_on_disk;
                data.bytes
            }
            Storage::Raw => {
                unread.take_all(tensor::RAW_DATA, Field::bytes)?.pop().unwrap_or_default()
            }
            Storage::Typed | Storage::New => typed_data(data_type, unread)?,
        };
        let strings = unread.all(tensor::STRING_DATA).map(Field::bytes).collect::<Result<_>>()?;
        let mut tensor = Tensor::checked(data_type, shape, data, strings)?;
        tensor.storage = storage;
        tensor.is_on_disk = is_on_disk;
        Ok(tensor)
    }

    fn value_info(&mut self, mut unread: Unread) -> Result<ValueInfo> {
        let name = unread.take_text(value_info::NAME)?;
        let value_type = declared_type(&unread).map_err(|error| error.at(format!("{name:?}")))?;
        Ok(ValueInfo { name, value_type, unread })
    }

    fn value_type(&mut self, mut unread: Unread) -> Result<Type> {
        let tensor = self.optional(&mut unread, value_type::TENSOR_TYPE, Self::tensor_type)?;
        let sequence = self.optional(&mut unread, value_type::SEQUENCE_TYPE, Self::item_type)?;
        let optional = self.optional(&mut unread, value_type::OPTIONAL_TYPE, Self::item_type)?;
        let map = self.optional(&mut unread, value_type::MAP_TYPE, Self::map_type)?;
        Ok(tensor
            .or(sequence.map(Type::Sequence))
            .or(optional.map(Type::Optional))
            .or(map)
            .unwrap_or(Type::Other))
    }

    fn tensor_type(&mut self, mut unread: Unread) -> Result<Type> {
        let dims = self.optional(&mut unread, tensor_type::SHAPE, Self::shape)?;
        if dims.as_ref().is_some_and(|dims| dims.len() > MAX_RANK) {
            return Err(Error::invalid(format!("its axes are over the limit of {MAX_RANK}")));
        }
        let data_type = DataType(unread.take_int(tensor_type::ELEM_TYPE)? as i32);
        Ok(Type::Tensor(data_type, dims))
    }

    /// The type of what a sequence or an optional value holds.
    fn item_type(&mut self, mut unread: Unread) -> Result<Box<Type>> {
        self.inner_type(&mut unread, container_type::ELEM_TYPE)
    }

    fn map_type(&mut self, mut unread: Unread) -> Result<Type> {
        let key_type = DataType(unread.take_int(map_type::KEY_TYPE)? as i32);
        Ok(Type::Map(key_type, self.inner_type(&mut unread, map_type::VALUE_TYPE)?))
    }

    /// A type within another type.
    fn inner_type(&mut self, parent: &mut Unread, number: u32) -> Result<Box<Type>> {
        let inner =
            self.nested("types", |reader| reader.optional(parent, number, Self::value_type))?;
        Ok(Box::new(inner.unwrap_or(Type::Other)))
    }

    fn shape(&mut self, mut unread: Unread) -> Result<Vec<Dim>> {
        self.repeated(&mut unread, shape::DIM, Self::dimension)
    }

    fn dimension(&mut self, mut unread: Unread) -> Result<Dim> {
        let name = unread.take_all(dimension::DIM_PARAM, Field::text)?.pop();
        let size = unread.take_ints(dimension::DIM_VALUE)?.pop();
        // Some exporters write -1 for "any size".
        if let Some(size) = size
            && let Ok(size) = usize::try_from(size)
        {
            return Ok(Dim::Fixed(size));
        }
        Ok(name.map_or(Dim::Unknown, Dim::Named))
    }
}

/// The type among the unread fields of a [`ValueInfo`]. The field stays there, since it can hold more
/// than a [`Type`] does.
pub(super) fn declared_type(unread: &Unread) -> Result<Option<Type>> {
    // With a reader of its own, the nesting of types counts from 0, however deep the graph lies.
    Reader::default().optional(&mut unread.clone(), value_info::TYPE, Reader::value_type)
}

/// The type that an attribute states, or failing that, the type of the field that it has.
fn type_of_attribute(unread: &Unread) -> Result<i64> {
    let stated = unread.int(attribute::TYPE)?;
    if stated != attribute_type::UNDEFINED {
        return Ok(stated);
    }
    for (field, value_type) in ATTRIBUTE_TYPE_BY_FIELD {
        if unread.has(field) {
            return Ok(value_type);
        }
    }
    Ok(attribute_type::UNDEFINED)
}

/// Where a tensor has its elements.
fn take_storage(data_type: DataType, unread: &mut Unread) -> Result<Storage> {
    if unread.take_int(tensor::DATA_LOCATION)? == data_location::EXTERNAL {
        return Ok(Storage::External);
    }
    let has_raw_data =
        unread.all(tensor::RAW_DATA).any(|field| field.bytes().is_ok_and(|raw| !raw.is_empty()));
    if has_raw_data && data_type != DataType::STRING {
        return Ok(Storage::Raw);
    }
    Ok(Storage::Typed)
}

/// The elements in the field for their type, as raw bytes.
fn typed_data(data_type: DataType, unread: &Unread) -> Result<Bytes> {
    match data_type {
        DataType::F32 | DataType::COMPLEX64 => float_data(unread, tensor::FLOAT_DATA, 4),
        DataType::F64 | DataType::COMPLEX128 => float_data(unread, tensor::DOUBLE_DATA, 8),
        DataType::I64 => integer_data(unread, tensor::INT64_DATA, data_type),
        DataType::U32 | DataType::U64 => integer_data(unread, tensor::UINT64_DATA, data_type),
        // This also holds the bit patterns of the floats with fewer than 32 bits.
        _ => integer_data(unread, tensor::INT32_DATA, data_type),
    }
}

fn float_data(unread: &Unread, number: u32, bytes_per_float: usize) -> Result<Bytes> {
    let parts: Vec<Bytes> = unread
        .all(number)
        .map(|field| field.float_bytes(bytes_per_float))
        .collect::<Result<_>>()?;
    Ok(match parts.as_slice() {
        // One packed list already has the right layout, and need not be copied.
        [packed] => packed.clone(),
        _ => parts.concat().into(),
    })
}

fn integer_data(unread: &Unread, number: u32, data_type: DataType) -> Result<Bytes> {
    let mut items = Vec::new();
    for field in unread.all(number) {
        field.append_ints(&mut items)?;
    }
    let item_type = match data_type.bits() {
        // Strings and unknown types have no raw bytes.
        None => return Ok(Bytes::new()),
        // Each item is a byte that holds several elements.
        Some(2 | 4) => DataType::U8,
        Some(_) => data_type,
    };
    let shape = vec![items.len()];
    let patterns = items.into_iter().map(|item| item as u64);
    Ok(Tensor::from_patterns(item_type, shape, patterns).data)
}

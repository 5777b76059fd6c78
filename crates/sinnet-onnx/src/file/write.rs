//! From structs to protobuf messages.
//!
//! A [`Writer`] needs its fields in the order of their numbers, which is the order in `schema`.

use super::read::{Reader, declared_type};
use super::schema::{
    attribute, attribute_type, container_type, data_location, dimension, function, graph, map_type,
    model, node, opset, shape, sparse_tensor, tensor, tensor_type, training, value_info,
    value_type,
};
use crate::graph::{
    Attribute, AttributeValue, DataType, Dim, Function, Graph, Model, Node, Opset, SparseTensor,
    Storage, Tensor, Training, Type, ValueInfo,
};
use crate::protobuf::{Encoded, Writer};

/// Every field in which a tensor can hold its own elements.
const ELEMENT_FIELDS: [u32; 7] = [
    tensor::FLOAT_DATA,
    tensor::INT32_DATA,
    tensor::STRING_DATA,
    tensor::INT64_DATA,
    tensor::RAW_DATA,
    tensor::DOUBLE_DATA,
    tensor::UINT64_DATA,
];

pub(super) fn encode_model(model: &Model) -> Encoded {
    Writer::new(&model.unread)
        .int(model::IR_VERSION, model.ir_version)
        .message(model::GRAPH, encode_graph(&model.graph))
        .messages(model::OPSET_IMPORT, model.opsets.iter().map(encode_opset))
        .messages(model::TRAINING_INFO, model.training.iter().map(encode_training))
        .messages(model::FUNCTIONS, model.functions.iter().map(encode_function))
        .finish()
}

fn encode_opset(opset: &Opset) -> Encoded {
    Writer::new(&opset.unread)
        .text(opset::DOMAIN, &opset.domain)
        .int(opset::VERSION, opset.version)
        .finish()
}

fn encode_training(training: &Training) -> Encoded {
    Writer::new(&training.unread)
        .messages(training::INITIALIZATION, training.initialization.iter().map(encode_graph))
        .messages(training::ALGORITHM, training.algorithm.iter().map(encode_graph))
        .finish()
}

fn encode_function(function: &Function) -> Encoded {
    let body = &function.body;
    Writer::new(&function.unread)
        .text(function::NAME, &function.name)
        .texts(function::INPUT, body.inputs.iter().map(|input| &input.name))
        .texts(function::OUTPUT, body.outputs.iter().map(|output| &output.name))
        .messages(function::NODE, body.nodes.iter().map(encode_node))
        .messages(function::OPSET_IMPORT, function.opsets.iter().map(encode_opset))
        .text(function::DOMAIN, &function.domain)
        .messages(function::ATTRIBUTE_PROTO, function.defaults.iter().map(encode_attribute))
        .messages(function::VALUE_INFO, body.value_info.iter().map(encode_value_info))
        .text(function::OVERLOAD, &function.overload)
        .finish()
}

fn encode_graph(graph: &Graph) -> Encoded {
    Writer::new(&graph.unread)
        .messages(graph::NODE, graph.nodes.iter().map(encode_node))
        .text(graph::NAME, &graph.name)
        .messages(graph::INITIALIZER, graph.initializers.iter().map(encode_tensor))
        .messages(graph::INPUT, graph.inputs.iter().map(encode_value_info))
        .messages(graph::OUTPUT, graph.outputs.iter().map(encode_value_info))
        .messages(graph::VALUE_INFO, graph.value_info.iter().map(encode_value_info))
        .messages(graph::SPARSE_INITIALIZER, graph.sparse_initializers.iter().map(encode_sparse))
        .finish()
}

fn encode_node(node: &Node) -> Encoded {
    Writer::new(&node.unread)
        .texts(node::INPUT, &node.inputs)
        .texts(node::OUTPUT, &node.outputs)
        .text(node::NAME, &node.name)
        .text(node::OP_TYPE, &node.op_type)
        .messages(node::ATTRIBUTE, node.attributes.iter().map(encode_attribute))
        .text(node::DOMAIN, &node.domain)
        .text(node::OVERLOAD, &node.overload)
        .finish()
}

fn encode_attribute(attribute: &Attribute) -> Encoded {
    // An attribute's fields are public, so only reading its source again shows whether it was edited.
    if let Some(source) = &attribute.source
        && Reader::default().attribute(source.clone()).is_ok_and(|read| read == *attribute)
    {
        let mut unchanged = Encoded::default();
        unchanged.append(source);
        return unchanged;
    }
    let writer = Writer::new(&attribute.unread).text(attribute::NAME, &attribute.name);
    write_attribute_value(writer, &attribute.value).finish()
}

/// Writes the field that holds `value`, and the field that states its type.
fn write_attribute_value<'a>(writer: Writer<'a>, value: &AttributeValue) -> Writer<'a> {
    use attribute::TYPE;

    match value {
        AttributeValue::Float(value) => {
            writer.floats(attribute::FLOAT, &[*value]).int(TYPE, attribute_type::FLOAT)
        }
        AttributeValue::Int(value) => {
            writer.ints(attribute::INT, [*value]).int(TYPE, attribute_type::INT)
        }
        AttributeValue::String(text) => {
            writer.texts(attribute::STRING, [text]).int(TYPE, attribute_type::STRING)
        }
        AttributeValue::Tensor(tensor) => writer
            .message(attribute::TENSOR, encode_tensor(tensor))
            .int(TYPE, attribute_type::TENSOR),
        AttributeValue::Graph(graph) => {
            writer.message(attribute::GRAPH, encode_graph(graph)).int(TYPE, attribute_type::GRAPH)
        }
        AttributeValue::Floats(values) => {
            writer.floats(attribute::FLOATS, values).int(TYPE, attribute_type::FLOATS)
        }
        AttributeValue::Ints(values) => {
            writer.ints(attribute::INTS, values.iter().copied()).int(TYPE, attribute_type::INTS)
        }
        AttributeValue::Strings(texts) => {
            writer.texts(attribute::STRINGS, texts).int(TYPE, attribute_type::STRINGS)
        }
        AttributeValue::Tensors(tensors) => writer
            .messages(attribute::TENSORS, tensors.iter().map(encode_tensor))
            .int(TYPE, attribute_type::TENSORS),
        AttributeValue::Graphs(graphs) => writer
            .messages(attribute::GRAPHS, graphs.iter().map(encode_graph))
            .int(TYPE, attribute_type::GRAPHS),
        // The fields for sparse tensors have higher numbers than the type's, and so come after it.
        AttributeValue::SparseTensor(sparse) => writer
            .int(TYPE, attribute_type::SPARSE_TENSOR)
            .message(attribute::SPARSE_TENSOR, encode_sparse(sparse)),
        AttributeValue::SparseTensors(tensors) => writer
            .int(TYPE, attribute_type::SPARSE_TENSORS)
            .messages(attribute::SPARSE_TENSORS, tensors.iter().map(encode_sparse)),
        AttributeValue::Reference(name) => writer.text(attribute::REF_ATTR_NAME, name),
        AttributeValue::Other => writer,
    }
}

fn encode_sparse(sparse: &SparseTensor) -> Encoded {
    Writer::new(&sparse.unread)
        .message(sparse_tensor::VALUES, encode_tensor(&sparse.values))
        .messages(sparse_tensor::INDICES, sparse.indices.iter().map(encode_tensor))
        .finish()
}

fn encode_tensor(tensor: &Tensor) -> Encoded {
    let unread = match tensor.storage {
        Storage::Typed | Storage::Raw => &tensor.unread,
        // Elements that the file had in the message must not stay there as a second copy.
        Storage::New | Storage::External => &tensor.unread.without(&ELEMENT_FIELDS),
    };
    let writer = Writer::new(unread)
        .ints(tensor::DIMS, tensor.shape().iter().map(|&size| size as i64))
        .int(tensor::DATA_TYPE, tensor.data_type().0.into());
    let writer = match tensor.storage {
        // The elements are among the unread fields.
        Storage::Typed => writer.text(tensor::NAME, &tensor.name),
        // Saving has put the place of the elements among the unread fields.
        Storage::External => writer
            .text(tensor::NAME, &tensor.name)
            .int(tensor::DATA_LOCATION, data_location::EXTERNAL),
        Storage::New | Storage::Raw if tensor.data_type() == DataType::STRING => {
            writer.texts(tensor::STRING_DATA, tensor.strings()).text(tensor::NAME, &tensor.name)
        }
        Storage::New | Storage::Raw => {
            writer.text(tensor::NAME, &tensor.name).bytes(tensor::RAW_DATA, &tensor.data)
        }
    };
    writer.finish()
}

fn encode_value_info(info: &ValueInfo) -> Encoded {
    // Unless the type was edited, the file's own field is kept, with all that a `Type` cannot hold.
    let is_type_unchanged = declared_type(&info.unread).is_ok_and(|read| read == info.value_type);
    if is_type_unchanged {
        return Writer::new(&info.unread).text(value_info::NAME, &info.name).finish();
    }
    Writer::new(&info.unread.without(&[value_info::TYPE]))
        .text(value_info::NAME, &info.name)
        .messages(value_info::TYPE, info.value_type.iter().map(encode_type))
        .finish()
}

fn encode_type(declared: &Type) -> Encoded {
    let container = |item| Writer::empty().message(container_type::ELEM_TYPE, encode_type(item));
    let writer = Writer::empty();
    let writer = match declared {
        Type::Tensor(data_type, dims) => {
            let tensor = Writer::empty()
                .int(tensor_type::ELEM_TYPE, data_type.0.into())
                .messages(tensor_type::SHAPE, dims.as_deref().map(encode_shape));
            writer.message(value_type::TENSOR_TYPE, tensor.finish())
        }
        Type::Map(key, value) => {
            let map = Writer::empty()
                .int(map_type::KEY_TYPE, key.0.into())
                .message(map_type::VALUE_TYPE, encode_type(value));
            writer.message(value_type::MAP_TYPE, map.finish())
        }
        Type::Sequence(item) => writer.message(value_type::SEQUENCE_TYPE, container(item).finish()),
        Type::Optional(item) => writer.message(value_type::OPTIONAL_TYPE, container(item).finish()),
        Type::Other => writer,
    };
    writer.finish()
}

fn encode_shape(dims: &[Dim]) -> Encoded {
    Writer::empty().messages(shape::DIM, dims.iter().map(encode_dim)).finish()
}

fn encode_dim(dim: &Dim) -> Encoded {
    match dim {
        Dim::Fixed(size) => Writer::empty().ints(dimension::DIM_VALUE, [*size as i64]).finish(),
        Dim::Named(name) => Writer::empty().texts(dimension::DIM_PARAM, [name]).finish(),
        Dim::Unknown => Encoded::default(),
    }
}

//! From structs to protobuf. The numbers are those of the fields in ONNX's schema.

use super::read::{Reader, TYPED_DATA};
use super::wire::{Encoded, Writer};
use crate::graph::{
    Attribute, AttributeValue, DataType, Dim, Function, Graph, Model, Node, Opset, SparseTensor,
    Storage, Tensor, Training, Type, ValueInfo,
};

pub(super) fn model(model: &Model) -> Encoded {
    Writer::new(&model.unread)
        .int(1, model.ir_version)
        .messages(7, [graph(&model.graph)])
        .messages(8, model.opsets.iter().map(opset))
        .messages(20, model.training.iter().map(training))
        .messages(25, model.functions.iter().map(function))
        .finish()
}

pub(super) fn entry(key: &str, value: &str) -> Encoded {
    Writer::empty().texts(1, [key]).texts(2, [value]).finish()
}

fn opset(opset: &Opset) -> Encoded {
    Writer::new(&opset.unread).text(1, &opset.domain).int(2, opset.version).finish()
}

fn training(step: &Training) -> Encoded {
    let add =
        |writer, (number, inner): &(u32, Graph)| Writer::messages(writer, *number, [graph(inner)]);
    step.graphs.iter().fold(Writer::new(&step.unread), add).finish()
}

fn function(function: &Function) -> Encoded {
    Writer::new(&function.unread)
        .text(1, &function.name)
        .texts(4, function.body.inputs.iter().map(|input| &input.name))
        .texts(5, function.body.outputs.iter().map(|output| &output.name))
        .messages(7, function.body.nodes.iter().map(node))
        .messages(9, function.opsets.iter().map(opset))
        .text(10, &function.domain)
        .messages(11, function.defaults.iter().map(attribute))
        .messages(12, function.body.value_info.iter().map(value_info))
        .text(13, &function.overload)
        .finish()
}

fn graph(graph: &Graph) -> Encoded {
    Writer::new(&graph.unread)
        .messages(1, graph.nodes.iter().map(node))
        .text(2, &graph.name)
        .messages(5, graph.initializers.iter().map(tensor))
        .messages(11, graph.inputs.iter().map(value_info))
        .messages(12, graph.outputs.iter().map(value_info))
        .messages(13, graph.value_info.iter().map(value_info))
        .messages(15, graph.sparse_initializers.iter().map(sparse_tensor))
        .finish()
}

fn node(node: &Node) -> Encoded {
    Writer::new(&node.unread)
        .texts(1, &node.inputs)
        .texts(2, &node.outputs)
        .text(3, &node.name)
        .text(4, &node.op_type)
        .messages(5, node.attributes.iter().map(attribute))
        .text(7, &node.domain)
        .text(8, &node.overload)
        .finish()
}

fn attribute(attribute: &Attribute) -> Encoded {
    if let Some(source) = &attribute.source
        && Reader::default().attribute(source.clone()).is_ok_and(|read| read == *attribute)
    {
        let mut unchanged = Encoded::default();
        unchanged.append(source);
        return unchanged;
    }
    let writer = Writer::new(&attribute.unread).text(1, &attribute.name);
    match &attribute.value {
        AttributeValue::Float(value) => writer.floats(2, &[*value]).int(20, 1),
        AttributeValue::Int(value) => writer.ints(3, [*value]).int(20, 2),
        AttributeValue::String(text) => writer.texts(4, [text]).int(20, 3),
        AttributeValue::Tensor(value) => writer.messages(5, [tensor(value)]).int(20, 4),
        AttributeValue::Graph(value) => writer.messages(6, [graph(value)]).int(20, 5),
        AttributeValue::Floats(values) => writer.floats(7, values).int(20, 6),
        AttributeValue::Ints(values) => writer.ints(8, values.iter().copied()).int(20, 7),
        AttributeValue::Strings(texts) => writer.texts(9, texts).int(20, 8),
        AttributeValue::Tensors(all) => writer.messages(10, all.iter().map(tensor)).int(20, 9),
        AttributeValue::Graphs(all) => writer.messages(11, all.iter().map(graph)).int(20, 10),
        AttributeValue::SparseTensor(one) => writer.int(20, 11).messages(22, [sparse_tensor(one)]),
        AttributeValue::SparseTensors(all) => {
            writer.int(20, 12).messages(23, all.iter().map(sparse_tensor))
        }
        AttributeValue::Reference(name) => writer.text(21, name),
        AttributeValue::Other => writer,
    }
    .finish()
}

fn sparse_tensor(sparse: &SparseTensor) -> Encoded {
    Writer::new(&sparse.unread)
        .messages(1, [tensor(&sparse.values)])
        .messages(2, sparse.indices.iter().map(tensor))
        .finish()
}

fn tensor(tensor: &Tensor) -> Encoded {
    let stripped;
    let unread = match tensor.storage {
        Storage::Typed | Storage::Raw => &tensor.unread,
        Storage::New | Storage::External => {
            stripped = tensor.unread.without(&TYPED_DATA).without(&[9]);
            &stripped
        }
    };
    let head = Writer::new(unread)
        .ints(1, tensor.shape().iter().map(|&size| size as i64))
        .int(2, tensor.data_type().0.into());
    match tensor.storage {
        Storage::Typed => head.text(8, &tensor.name),
        // Saving has put the place of its elements among the unread fields.
        Storage::External => head.text(8, &tensor.name).int(14, 1),
        _ if tensor.data_type() == DataType::STRING => {
            head.texts(6, tensor.strings()).text(8, &tensor.name)
        }
        _ => head.text(8, &tensor.name).shared(9, &tensor.data),
    }
    .finish()
}

fn value_info(info: &ValueInfo) -> Encoded {
    if Reader::default().declared_type(&info.unread).is_ok_and(|read| read == info.value_type) {
        return Writer::new(&info.unread).text(1, &info.name).finish();
    }
    Writer::new(&info.unread.without(&[2]))
        .text(1, &info.name)
        .messages(2, info.value_type.iter().map(value_type))
        .finish()
}

fn value_type(declared: &Type) -> Encoded {
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => Writer::empty().ints(1, [*size as i64]).finish(),
        Dim::Named(name) => Writer::empty().texts(2, [name]).finish(),
        Dim::Unknown => Encoded::default(),
    };
    let (number, inner) = match declared {
        Type::Tensor(data_type, shape) => {
            let shape =
                shape.iter().map(|dims| Writer::empty().messages(1, dims.iter().map(dim)).finish());
            (1, Writer::empty().int(1, data_type.0.into()).messages(2, shape))
        }
        Type::Sequence(item) => (4, Writer::empty().messages(1, [value_type(item)])),
        Type::Map(key, item) => {
            (5, Writer::empty().int(1, key.0.into()).messages(2, [value_type(item)]))
        }
        Type::Optional(item) => (9, Writer::empty().messages(1, [value_type(item)])),
        Type::Other => return Encoded::default(),
    };
    Writer::empty().messages(number, [inner.finish()]).finish()
}

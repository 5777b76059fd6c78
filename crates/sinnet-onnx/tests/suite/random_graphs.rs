//! Seeded graphs of nonsense: any operator, on any values, with any attributes.

use sinnet_onnx::{
    DataType, Dim, Model, Node, Tensor, ValueInfo, generate_random_inputs, optimize,
};
use sinnet_ops::RandomStream;

use crate::{model, unverified};

const OPERATORS: &str = "\
    Add ArgMax AveragePool BatchNormalization Cast CastLike Clip Concat ConstantOfShape Conv \
    ConvTranspose Div Dropout Equal Expand Flatten Gather GatherND Gemm Identity LayerNormalization \
    MatMul Max MaxPool Min Mod Mul Neg OneHot Pad Pow Range ReduceMean ReduceProd ReduceSum Relu \
    Reshape ScatterND SequenceAt SequenceConstruct Shape Size Slice Split Squeeze Sub Tile TopK \
    Transpose Trilu Unsqueeze Where";
const WEIGHT_COUNT: usize = 6;
const NODE_COUNT: usize = 8;

// In these lists, and in others that are picked from, an item is repeated to make it likelier.
const INTEGERS: [i64; 14] = [0, 0, 1, 1, 1, -1, -1, 2, 2, 3, 4, 1 << 31, i64::MAX, i64::MIN];
const LIST_ATTRIBUTES: [&str; 8] =
    ["axes", "perm", "pads", "strides", "kernel_shape", "split", "starts", "ends"];
const INTEGER_ATTRIBUTES: [&str; 8] =
    ["axis", "axis", "axis", "keepdims", "group", "transB", "start", "batch_dims"];

fn pick<T: Clone>(random: &mut RandomStream, items: &[T]) -> T {
    items[random.below(items.len())].clone()
}

fn pick_many<T: Clone>(random: &mut RandomStream, items: &[T], count: usize) -> Vec<T> {
    (0..count).map(|_| pick(random, items)).collect()
}

fn random_weight(random: &mut RandomStream) -> Tensor {
    let rank = pick(random, &[0, 1, 1, 1, 2, 2, 4]);
    let shape: Vec<usize> = pick_many(random, &[0, 1, 1, 2, 2, 4], rank);
    let values = pick_many(random, &INTEGERS, shape.iter().product());
    let tensor = match random.below(5) {
        0 => Tensor::new(shape, &values.iter().map(|&n| n > 0).collect::<Vec<_>>()),
        1 | 2 => Tensor::new(shape, &values.iter().map(|&n| n as f32).collect::<Vec<_>>()),
        _ => Tensor::new(shape, &values),
    };
    tensor.unwrap()
}

/// The node at `index` of a graph, which reads some of `names`.
fn random_node(random: &mut RandomStream, index: usize, names: &[String]) -> Node {
    let input_count = pick(random, &[0, 1, 1, 2, 2, 2, 3, 3, 5]);
    let mut inputs = pick_many(random, names, input_count);
    // Half of the nodes read the latest value, which makes chains for rules to match.
    if random.below(2) == 0 && !inputs.is_empty() {
        inputs[0] = names[names.len() - 1].clone();
    }
    let output_count = pick(random, &[0, 1, 1, 1, 1, 1, 1, 2]);
    let outputs = (0..output_count).map(|output| format!("v{index}_{output}"));

    let operators: Vec<&str> = OPERATORS.split(' ').collect();
    let mut node = Node::new(pick(random, &operators), inputs, outputs);
    for _ in 0..random.below(3) {
        let list_length = random.below(5);
        node = match random.below(3) {
            0 => {
                node.with(pick(random, &LIST_ATTRIBUTES), pick_many(random, &INTEGERS, list_length))
            }
            1 => node.with("to", 1 + random.below(28) as i64),
            _ => node.with(pick(random, &INTEGER_ATTRIBUTES), pick(random, &INTEGERS)),
        };
    }
    node
}

fn random_input(random: &mut RandomStream) -> ValueInfo {
    let rank = random.below(5);
    let dims: [Dim; 4] = ["n".into(), 1.into(), 4.into(), (1 << 62).into()];
    let shape = pick_many(random, &dims, rank);
    ValueInfo::tensor("x", pick(random, &[DataType::F32, DataType::I64]), shape)
}

fn random_model(random: &mut RandomStream) -> Model {
    // The empty name leaves an input out.
    let mut names = vec!["x".to_owned(), String::new()];
    let mut weights = Vec::new();
    for index in 0..WEIGHT_COUNT {
        let weight = random_weight(random).named(format!("w{index}"));
        names.push(weight.name.clone());
        weights.push(weight);
    }

    let first_computed = names.len();
    let mut nodes = Vec::new();
    for index in 0..NODE_COUNT {
        let node = random_node(random, index, &names);
        names.extend_from_slice(&node.outputs);
        nodes.push(node);
    }

    let mut result = model(nodes, weights);
    let every_other_value = names[first_computed..].iter().rev().step_by(2);
    result.graph.outputs = every_other_value.map(|name| ValueInfo::new(name, None)).collect();
    if random.below(2) == 0 {
        result.graph.inputs[0] = random_input(random);
    }
    result.opsets[0].version = pick(random, &[6, 9, 11, 18, 23]);
    result
}

#[test]
fn nothing_panics_and_every_output_remains() {
    let options = unverified();
    let count = std::env::var("SINNET_TEST_GRAPHS").map_or(3000, |count| count.parse().unwrap());
    for seed in 0..count {
        let given = random_model(&mut RandomStream::new(seed));
        let outcome = optimize(&given, &options).unwrap_or_else(|error| panic!("{seed}: {error}"));
        assert_eq!(outcome.model().unwrap().graph.outputs, given.graph.outputs, "{seed}");
        if seed % 8 == 0 {
            // An error is fine here, but a panic is not.
            let _ = generate_random_inputs(&given);
        }
    }
}

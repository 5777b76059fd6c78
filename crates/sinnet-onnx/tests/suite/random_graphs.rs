//! Seeded graphs of nonsense: any operator, on any values, with any attributes.

use sinnet_onnx::{
    DataType, Model, Node, OptimizeOptions, Tensor, ValueInfo, generate_random_inputs, optimize,
};
use sinnet_ops::RandomStream;

use crate::model;

const OPERATORS: &str = "Add ArgMax AveragePool BatchNormalization Cast CastLike Clip Concat ConstantOfShape Conv ConvTranspose Div \
    Dropout Equal Expand Flatten Gather GatherND Gemm Identity LayerNormalization MatMul Max MaxPool Min Mod Mul Neg OneHot Pad Pow Range \
    ReduceMean ReduceProd ReduceSum Relu Reshape ScatterND SequenceAt SequenceConstruct Shape Size Slice Split Squeeze Sub Tile TopK \
    Transpose Trilu Unsqueeze Where";
const INTEGERS: [i64; 14] = [0, 0, 1, 1, 1, -1, -1, 2, 2, 3, 4, 1 << 31, i64::MAX, i64::MIN];

fn pick<T: Clone>(random: &mut RandomStream, items: &[T]) -> T {
    items[random.below(items.len())].clone()
}

fn nonsense(random: &mut RandomStream) -> Model {
    let integers = |random: &mut RandomStream, count| {
        (0..count).map(|_| pick(random, &INTEGERS)).collect::<Vec<_>>()
    };
    let (mut names, mut weights, mut nodes) =
        (vec!["x".to_owned(), String::new()], Vec::new(), Vec::new());
    for at in 0..6 {
        let shape: Vec<usize> = (0..pick(random, &[0, 1, 1, 1, 2, 2, 4]))
            .map(|_| pick(random, &[0, 1, 1, 2, 2, 4]))
            .collect();
        let values = integers(random, shape.iter().product());
        let tensor = match random.below(5) {
            0 => Tensor::new(shape, &values.iter().map(|&n| n > 0).collect::<Vec<_>>()),
            1 | 2 => Tensor::new(shape, &values.iter().map(|&n| n as f32).collect::<Vec<_>>()),
            _ => Tensor::new(shape, &values),
        };
        weights.push(tensor.unwrap().named(format!("w{at}")));
        names.push(format!("w{at}"));
    }
    let operators: Vec<&str> = OPERATORS.split(' ').collect();
    for at in 0..8 {
        let mut inputs: Vec<String> =
            (0..pick(random, &[0, 1, 1, 2, 2, 2, 3, 3, 5])).map(|_| pick(random, &names)).collect();
        if random.below(2) == 0 && !inputs.is_empty() {
            inputs[0] = names[names.len() - 1].clone();
        }
        let outputs: Vec<String> = (0..pick(random, &[0, 1, 1, 1, 1, 1, 1, 2]))
            .map(|index| format!("v{at}_{index}"))
            .collect();
        let mut node = Node::new(pick(random, &operators), inputs, outputs.clone());
        for _ in 0..random.below(3) {
            let count = random.below(5);
            node = match random.below(3) {
                0 => node.with(
                    pick(
                        random,
                        &[
                            "axes",
                            "perm",
                            "pads",
                            "strides",
                            "kernel_shape",
                            "split",
                            "starts",
                            "ends",
                        ],
                    ),
                    integers(random, count),
                ),
                1 => node.with("to", 1 + random.below(28) as i64),
                _ => node.with(
                    pick(
                        random,
                        &[
                            "axis",
                            "axis",
                            "axis",
                            "keepdims",
                            "group",
                            "transB",
                            "start",
                            "batch_dims",
                        ],
                    ),
                    pick(random, &INTEGERS),
                ),
            };
        }
        nodes.push(node);
        names.extend(outputs);
    }
    let mut result = model(nodes, weights);
    result.graph.outputs =
        names[8..].iter().rev().step_by(2).map(|name| ValueInfo::new(name, None)).collect();
    if random.below(2) == 0 {
        let sizes: Vec<_> = (0..random.below(5))
            .map(|_| pick(random, &["n".into(), 1.into(), 4.into(), (1 << 62).into()]))
            .collect();
        result.graph.inputs[0] =
            ValueInfo::tensor("x", pick(random, &[DataType::F32, DataType::I64]), sizes);
    }
    result.opsets[0].version = pick(random, &[6, 9, 11, 18, 23]);
    result
}

#[test]
fn nothing_panics_and_every_output_remains() {
    let mut options = OptimizeOptions::default();
    options.verify = None;
    let count = std::env::var("SINNET_TEST_GRAPHS").map_or(3000, |count| count.parse().unwrap());
    for seed in 0..count {
        let given = nonsense(&mut RandomStream::new(seed));
        let outcome = optimize(&given, &options).unwrap_or_else(|error| panic!("{seed}: {error}"));
        assert_eq!(outcome.model().unwrap().graph.outputs, given.graph.outputs, "{seed}");
        if seed % 8 == 0 {
            let _ = generate_random_inputs(&given);
        }
    }
}

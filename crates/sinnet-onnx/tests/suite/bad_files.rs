//! Files that are cut off, damaged or malformed.

use sinnet_onnx::{
    Function, Graph, Model, Node, OptimizeOptions, Tensor, ValueInfo, generate_random_inputs,
    load_npz, optimize, save_npz,
};
use sinnet_ops::RandomStream;

use crate::{model, unary, unverified};

fn branch(nodes: Vec<Node>, output: &str) -> Graph {
    let mut graph = Graph::new("branch");
    graph.nodes = nodes;
    graph.outputs = vec![ValueInfo::new(output, None)];
    graph
}

/// The file of a small model with subgraphs and weights.
fn sample() -> Vec<u8> {
    let inner = branch(vec![Node::new("Gather", ["x", "i"], ["t"]).with("axis", 1)], "t");
    let choice =
        Node::new("If", ["c"], ["y"]).with("then_branch", inner.clone()).with("else_branch", inner);
    let weights = [Tensor::scalar(true).named("c"), Tensor::vector(&[3i64, 2, 1, 0]).named("i")];
    model([choice], weights).to_bytes().unwrap()
}

#[test]
fn every_cut_is_an_error() {
    let bytes = sample();
    for length in 0..bytes.len() {
        let error = Model::from_bytes(&bytes[..length]).unwrap_err().to_string();
        assert!(error.contains("cut off"), "{length}: {error}");
    }
}

#[test]
fn damage_is_an_error_or_gives_a_model_that_can_be_worked_on() {
    let mut random = RandomStream::new(0);
    let mut readable_count = 0;
    for _ in 0..5000 {
        let mut bytes = sample();
        let at = random.below(bytes.len());
        bytes[at] = random.next_u64() as u8;
        if let Ok(damaged) = Model::from_bytes(bytes) {
            Model::from_bytes(damaged.to_bytes().unwrap()).unwrap();
            // These may fail, but must not panic.
            let _ = optimize(&damaged, &unverified());
            let _ = generate_random_inputs(&damaged);
            readable_count += 1;
        }
    }
    assert!((500..4500).contains(&readable_count), "{readable_count}");
}

#[test]
fn a_damaged_npz_is_never_misread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let inputs = generate_random_inputs(unary("Relu")).unwrap();
    let (_, saved) = &inputs[0];
    save_npz(file.path(), &inputs).unwrap();
    let bytes = std::fs::read(file.path()).unwrap();
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x10;
        std::fs::write(file.path(), damaged).unwrap();
        if let Ok(arrays) = load_npz(file.path()) {
            assert!(arrays.iter().all(|(_, array)| array == saved), "{at}");
        }
    }
}

#[test]
fn malformed_graphs_are_refused_with_the_place() {
    let neg = |from, to| Node::new("Neg", [from], [to]);
    let nested = |depth| {
        let mut node = neg("x", "y");
        for _ in 0..depth {
            node = Node::new("If", ["x"], ["y"]).with("then_branch", branch(vec![node], "y"));
        }
        node
    };
    let reads_itself =
        Node::new("If", ["x"], ["y"]).with("then_branch", branch(vec![neg("y", "t")], "t"));
    let cases = [
        (
            vec![neg("a", "y"), neg("b", "a"), neg("a", "b")],
            r#"a cycle through the Neg node that makes "a""#,
        ),
        (vec![reads_itself], "a cycle through the If node"),
        (vec![neg("ghost", "y")], r#"reads "ghost", which nothing defines"#),
        (vec![neg("x", "z")], r#"nothing defines the output "y""#),
        (vec![neg("x", "y"), neg("x", "y")], r#""y" is defined twice"#),
        (vec![nested(33)], "nested past the limit of 32"),
    ];
    for (nodes, message) in cases {
        let error = model(nodes, []).check().unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    Model::from_bytes(model([nested(32)], []).to_bytes().unwrap()).unwrap();
}

#[test]
fn nesting_is_refused_before_it_fills_the_stack() {
    // The protobuf keys of the fields that nest.
    const GRAPH_OF_ATTRIBUTE: u8 = 0x32;
    const ATTRIBUTE_OF_NODE: u8 = 0x2a;
    const NODE_OF_GRAPH: u8 = 0x0a;
    const GRAPH_OF_MODEL: u8 = 0x3a;
    const IR_VERSION_8: [u8; 2] = [0x08, 8];

    let mut keys_from_inside =
        [GRAPH_OF_ATTRIBUTE, ATTRIBUTE_OF_NODE, NODE_OF_GRAPH].repeat(100_000);
    keys_from_inside.push(GRAPH_OF_MODEL);
    // Each field starts with the length of all that it holds, so the file is built backwards.
    let mut reversed = Vec::new();
    for key in keys_from_inside {
        let length = reversed.len();
        let reversed_varint = [
            (length >> 21) as u8,
            (length >> 14) as u8 | 0x80,
            (length >> 7) as u8 | 0x80,
            length as u8 | 0x80,
        ];
        reversed.extend(reversed_varint);
        reversed.push(key);
    }
    let bytes: Vec<u8> = IR_VERSION_8.into_iter().chain(reversed.into_iter().rev()).collect();
    assert!(Model::from_bytes(bytes).unwrap_err().to_string().contains("nested past the limit"));
}

/// A model with a chain of functions `F0`, `F1` and so on. Each calls the next twice, and the last
/// calls `last_callee`.
fn chain_of_functions(length: usize, last_callee: &str) -> Model {
    let mut result = unary("F0");
    for level in 0..length {
        let is_last = level + 1 == length;
        let callee = if is_last { last_callee.into() } else { format!("F{}", level + 1) };
        let calls = vec![Node::new(&callee, ["x"], ["a"]), Node::new(&callee, ["a"], ["y"])];
        let mut function = Function::default();
        function.name = format!("F{level}");
        function.body = branch(calls, "y");
        function.body.inputs.push(ValueInfo::new("x", None));
        result.functions.push(function);
    }
    result
}

#[test]
fn functions_that_recur_or_explode_are_refused() {
    let error_of = |model| optimize(&model, &OptimizeOptions::default()).unwrap_err().to_string();
    assert!(error_of(chain_of_functions(2, "F0")).contains("in a cycle"));
    assert!(error_of(chain_of_functions(30, "Neg")).contains("would pass the limit"));
}

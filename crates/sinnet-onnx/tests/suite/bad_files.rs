//! Files that are cut off, damaged or malformed.

use sinnet_onnx::{
    Function, Graph, Model, Node, OptimizeOptions, Tensor, ValueInfo, generate_random_inputs,
    load_npz, optimize, save_npz,
};
use sinnet_ops::RandomStream;

use crate::{model, unary};

fn branch(nodes: Vec<Node>, output: &str) -> Graph {
    let mut graph = Graph::new("branch");
    (graph.nodes, graph.outputs) = (nodes, vec![ValueInfo::new(output, None)]);
    graph
}

fn sample() -> Vec<u8> {
    let inner = branch(vec![Node::new("Gather", ["x", "i"], ["t"]).with("axis", 1)], "t");
    let choice =
        Node::new("If", ["c"], ["y"]).with("then_branch", inner.clone()).with("else_branch", inner);
    model([choice], [Tensor::scalar(true).named("c"), Tensor::vector(&[3i64, 2, 1, 0]).named("i")])
        .to_bytes()
        .unwrap()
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
    let (mut random, mut options, mut read) = (RandomStream::new(0), OptimizeOptions::default(), 0);
    options.verify = None;
    for _ in 0..5000 {
        let mut bytes = sample();
        let at = random.below(bytes.len());
        bytes[at] = random.next_u64() as u8;
        if let Ok(damaged) = Model::from_bytes(bytes) {
            Model::from_bytes(damaged.to_bytes().unwrap()).unwrap();
            let _ = (optimize(&damaged, &options), generate_random_inputs(&damaged));
            read += 1;
        }
    }
    assert!((500..4500).contains(&read), "{read}");
}

#[test]
fn a_damaged_npz_is_never_misread() {
    let (file, inputs) =
        (tempfile::NamedTempFile::new().unwrap(), generate_random_inputs(unary("Relu")).unwrap());
    save_npz(file.path(), &inputs).unwrap();
    let bytes = std::fs::read(file.path()).unwrap();
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x10;
        std::fs::write(file.path(), damaged).unwrap();
        assert!(
            load_npz(file.path())
                .ok()
                .is_none_or(|read| read.iter().all(|array| array.1 == inputs[0].1)),
            "{at}"
        );
    }
}

#[test]
fn malformed_graphs_are_refused_with_the_place() {
    let neg = |from, to| Node::new("Neg", [from], [to]);
    let nested = |depth| {
        (0..depth).fold(neg("x", "y"), |node, _| {
            Node::new("If", ["x"], ["y"]).with("then_branch", branch(vec![node], "y"))
        })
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
    // A graph's node's attribute's graph, 100,000 times, written from the inside out.
    let mut reversed = Vec::new();
    for key in [0x32, 0x2a, 0x0a].into_iter().cycle().take(300_000).chain([0x3a]) {
        let length = reversed.len();
        reversed.extend([
            (length >> 21) as u8,
            (length >> 14) as u8 | 0x80,
            (length >> 7) as u8 | 0x80,
            length as u8 | 0x80,
            key,
        ]);
    }
    let bytes: Vec<u8> = [8, 8].into_iter().chain(reversed.into_iter().rev()).collect();
    assert!(Model::from_bytes(bytes).unwrap_err().to_string().contains("nested past the limit"));
}

#[test]
fn functions_that_recur_or_explode_are_refused() {
    let calling = |levels: usize, last: &str| {
        let mut result = unary("F0");
        for level in 0..levels {
            let callee = if level + 1 < levels { format!("F{}", level + 1) } else { last.into() };
            let mut function = Function::default();
            function.name = format!("F{level}");
            function.body = branch(
                vec![Node::new(&callee, ["x"], ["a"]), Node::new(&callee, ["a"], ["y"])],
                "y",
            );
            function.body.inputs.push(ValueInfo::new("x", None));
            result.functions.push(function);
        }
        optimize(&result, &OptimizeOptions::default()).unwrap_err().to_string()
    };
    assert!(calling(2, "F0").contains("in a cycle"));
    assert!(calling(30, "Neg").contains("would pass the limit"));
}

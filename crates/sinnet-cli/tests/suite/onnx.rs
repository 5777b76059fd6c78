//! `export`, `compare`, `optimize`, and `inspect` of an ONNX file. ONNX Runtime runs them if it is found.

use serde_json::Value as Json;
use sinnet_onnx::{DataType, Graph, Model, Node, Tensor, ValueInfo};

use crate::Workspace;

/// The bytes of a model that applies the operator `last` to `(x @ w) * scale + 0`.
pub(crate) fn small_model(last: &str) -> Vec<u8> {
    let mut graph = Graph::new("small");
    let declare = |name| vec![ValueInfo::tensor(name, DataType::F32, ["batch".into(), 2.into()])];
    graph.inputs = declare("x");
    graph.outputs = declare("y");
    let weights = Tensor::new([2, 2], &[0.1f32, 0.7, -0.3, 1.9]).unwrap();
    graph.initializers = vec![
        weights.named("w"),
        Tensor::scalar(0f32).named("zero"),
        Tensor::scalar(0.3f32).named("scale"),
    ];
    graph.nodes = vec![
        Node::new("Gemm", ["x", "w"], ["g"]),
        Node::new("Mul", ["g", "scale"], ["m"]),
        Node::new("Add", ["m", "zero"], ["a"]),
        Node::new(last, ["a"], ["y"]),
    ];
    let mut model = Model::new(graph, 18);
    model.set_metadata("note", "red \x1b[31m");
    model.to_bytes().unwrap()
}

/// A workspace with three small models. No evaluator knows the operator `Mystery`.
fn workspace() -> Workspace {
    let workspace = Workspace::new();
    for operator in ["Relu", "Abs", "Mystery"] {
        workspace.write(&format!("{operator}.onnx"), small_model(operator));
    }
    workspace
}

/// The exit code of a command, and all that it prints.
fn outcome(workspace: &Workspace, arguments: &str) -> (i32, String) {
    let output = workspace.command(arguments).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

fn exit_code(workspace: &Workspace, arguments: &str) -> i32 {
    let (code, _) = outcome(workspace, arguments);
    code
}

#[test]
fn compare_exits_with_its_verdict() {
    let workspace = workspace();
    for (second, code, verdict) in
        [("Relu", 0, "equal"), ("Abs", 1, "different"), ("Mystery", 3, "inconclusive")]
    {
        let (exit, text) = outcome(
            &workspace,
            &format!("compare Relu.onnx {second}.onnx --json --evaluator embedded"),
        );
        let report: Json = serde_json::from_str(&text).unwrap();
        assert_eq!(exit, code);
        assert_eq!(report["verdict"], verdict);
        assert_eq!(report["evaluator"], "tract");
    }
    let (_, found) =
        outcome(&workspace, "compare Relu.onnx Abs.onnx --seed 5 --save-inputs in.npz");
    assert!(
        found.contains("largest error") && found.contains(r#"first value that departs: "y""#),
        "{found}"
    );
    assert_eq!(outcome(&workspace, "compare Relu.onnx Abs.onnx --inputs in.npz"), (1, found));
    assert_eq!(exit_code(&workspace, "compare Relu.onnx Abs.onnx --range x=0:0 --shape x=3,2"), 0);
}

#[test]
fn a_closed_pipe_does_not_change_the_verdict() {
    let workspace = workspace();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = workspace.command("compare Relu.onnx Abs.onnx");
    assert_eq!(command.stdout(writer).status().unwrap().code(), Some(1));
}

#[test]
fn optimize_writes_only_what_it_has_checked() {
    let workspace = workspace();
    let (code, text) = outcome(&workspace, "optimize Relu.onnx --output a.onnx");
    assert!(
        code == 0 && text.contains("remove_add_zero") && text.contains("nodes: 4 -> 2"),
        "{text}"
    );
    outcome(&workspace, "optimize Relu.onnx --output b.onnx --no-verify");
    assert_eq!(workspace.read("a.onnx"), workspace.read("b.onnx"));

    // Scaling the weights rounds differently.
    let (code, text) = outcome(&workspace, "optimize Relu.onnx --output c.onnx --rtol 0 --atol 0");
    assert!(code == 1 && text.contains("rule fold_channel_scale is at fault"), "{text}");
    let (code, text) = outcome(&workspace, "optimize Mystery.onnx --output c.onnx");
    assert!(code == 3 && text.contains("inconclusive") && text.contains("--no-verify"), "{text}");
    assert!(!workspace.path("c.onnx").exists());
    assert_eq!(exit_code(&workspace, "optimize Mystery.onnx --output c.onnx --no-verify"), 0);
    let without_scaling = "optimize Relu.onnx -o c.onnx --rtol 0 --atol 0 --skip fold_channel_scale,fold_channel_shift";
    assert_eq!(exit_code(&workspace, without_scaling), 0);
}

#[test]
fn inspect_summarizes() {
    let (_, text) = outcome(&workspace(), "inspect Relu.onnx");
    for part in [
        "opset 18",
        "x  float32[batch, 2]",
        "Gemm  1",
        "4 nodes, 6 parameters in 24 bytes",
        r"red \u{1b}[31m",
    ] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn bad_input_exits_with_2() {
    let workspace = workspace();
    workspace.write("cut.onnx", &small_model("Relu")[..60]);
    workspace.write("pointer.onnx", "version https://git-lfs.github.com/spec/v1\n");
    for (arguments, message) in [
        (
            "compare Relu.onnx cut.onnx",
            "cut.onnx: not an ONNX model, or a damaged one: it is cut off",
        ),
        ("optimize digits.csv -o out.onnx", "digits.csv: not an ONNX model"),
        ("inspect pointer.onnx", "Git LFS"),
        ("compare Relu.onnx gone.onnx", "gone.onnx: No such file"),
        ("compare Relu.onnx Abs.onnx --inputs digits.csv", "not an .npz file"),
        ("compare Relu.onnx Abs.onnx --shape x=3", "expected the shape [batch, 2], got [3]"),
        ("compare Relu.onnx Abs.onnx --range x", "expected something like x=-1:1"),
        (
            "compare Relu.onnx Abs.onnx --ort-library digits.csv",
            "cannot load it as ONNX Runtime's library",
        ),
        ("optimize Relu.onnx -o out.onnx --skip fuse", "unknown rule"),
        ("optimize Relu.onnx -o out.onnx --no-verify --rtol 1", "cannot be used with"),
    ] {
        let (code, text) = outcome(&workspace, arguments);
        assert!(code == 2 && text.contains(message), "{arguments}: {text}");
    }
}

#[test]
fn each_stored_model_exports_with_its_labels_and_recipe_and_shows_its_plan() {
    let workspace = Workspace::with_models();
    for name in ["tagger", "table", "text", "ngrams", "regressor"] {
        let (code, text) = outcome(
            &workspace,
            &format!("export {name} --output {name}.onnx --evaluator embedded"),
        );
        assert!(code == 0 && text.contains("checked with tract"), "{name}: {text}");
        let exported = Model::load(workspace.path(&format!("{name}.onnx"))).unwrap();
        let stored: Json = workspace.text(&format!("{name}/meta.json")).parse().unwrap();
        let metadata: Vec<Json> =
            exported.metadata().iter().map(|(_, value)| value.parse().unwrap()).collect();
        assert_eq!(metadata[0].as_array(), stored["labels"].as_array().or(Some(&Vec::new())));
        assert_eq!(metadata[1]["features"], stored["features"]);
        assert_eq!(exported.graph.inputs[0].name, "X");
        assert_eq!(exported.graph.outputs[0].name, "Y");

        let (_, plan) = outcome(&workspace, &format!("inspect {name} --plan"));
        assert!(plan.contains("\nreturn %"), "{plan}");
    }
}

#[test]
fn an_onnx_file_is_a_frozen_layer_in_a_config() {
    let workspace = Workspace::new();
    let config = workspace.text("digits.cfg");
    let settings = &config[..config.find("[model]").unwrap()];
    let layers = r#"[model]
@layers = "chain.v1"
[model.*.frozen]
@layers = "sinnet.ONNXWrapper.v1"
path = "first.onnx"
[model.*.output]
@layers = "Softmax.v1"
"#;
    workspace.write("frozen.cfg", format!("{settings}{layers}"));

    let mut graph = Graph::new("squash");
    let declare = |name| vec![ValueInfo::tensor(name, DataType::F32, ["n".into(), 64.into()])];
    graph.inputs = declare("x");
    graph.outputs = declare("y");
    graph.nodes.push(Node::new("Tanh", ["x"], ["y"]));
    workspace.write("first.onnx", Model::new(graph, 18).to_bytes().unwrap());
    let (code, text) =
        outcome(&workspace, "train frozen.cfg --output frozen --training.max_epochs 8");
    assert!(
        code == 0 && workspace.metrics("frozen")[7]["dev_accuracy"].as_f64() > Some(0.8),
        "{text}"
    );
    assert_eq!(exit_code(&workspace, "export frozen --output frozen.onnx"), 0);
}

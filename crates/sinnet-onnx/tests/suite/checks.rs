//! Comparing, rewriting and optimizing from Rust.

use sinnet_onnx::rewrite::{Rule, constant, op, var};
use sinnet_onnx::{
    Error, Model, Node, OnProgress, OptimizeOptions, Tensor, Value, Verdict,
    assert_numerically_equal, compare, generate_random_inputs, load_npz, optimize, save_npz,
};

use crate::{embedded, model, unary, unverified};

/// The model `y = then(op(x, number))`.
fn with_number(op: &str, number: f32, then: &str) -> Model {
    model(
        [Node::new(op, ["x", "c"], ["a"]), Node::new(then, ["a"], ["y"])],
        [Tensor::scalar(number).named("c")],
    )
}

#[test]
fn verdicts() {
    let verdict = |a: &Model, b: &Model| compare(a, b, &embedded()).unwrap().verdict;
    assert_eq!(verdict(&unary("Relu"), &with_number("Max", 0.0, "Abs")), Verdict::Equal);
    assert_eq!(verdict(&unary("Relu"), &unary("Neg")), Verdict::Different);
    assert_eq!(
        verdict(&unary("Identity"), &with_number("Mul", 1000.0, "Identity")),
        Verdict::Different
    );
    assert_eq!(
        verdict(&with_number("Sub", 100.0, "Sqrt"), &with_number("Sub", 100.0, "Log")),
        Verdict::Inconclusive
    );
    assert_eq!(verdict(&unary("Relu"), &unary("Mystery")), Verdict::Inconclusive);
}

#[test]
fn the_node_with_the_error_is_ranked_first() {
    let mut options = embedded();
    options.min_cosine = Some(0.99);
    let report =
        compare(&with_number("Mul", 1.0, "Tanh"), &with_number("Mul", 1.1, "Tanh"), &options)
            .unwrap();
    assert_eq!(report.verdict, Verdict::Equal);
    let worst = report.ranking()[0];
    assert_eq!((worst.name.as_str(), worst.op_type.as_str()), ("a", "Mul"));
    assert!((worst.own_error.unwrap().snr_db - 20.0).abs() < 1e-3);
    assert!(report.to_html().contains("Mul that makes \"a\""));
}

#[test]
fn an_error_from_the_progress_function_ends_a_comparison() {
    let mut options = embedded();
    options.on_progress = Some(OnProgress::new(|progress| match progress.done {
        0..3 => Ok(()),
        done => Err(Error::invalid(format!("stopped after {done} {}", progress.stage))),
    }));
    let error = compare(&unary("Relu"), &unary("Relu"), &options).unwrap_err();
    assert_eq!(error.to_string(), "stopped after 3 trials");
}

#[test]
fn the_assertion_takes_paths_bytes_and_both_forms_of_arguments() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("relu.onnx");
    let abs = unary("Abs").to_bytes().unwrap();
    unary("Relu").save(&path).unwrap();
    let positive = Value::from(Tensor::new([1, 4], &[1f32, 2.0, 3.0, 4.0]).unwrap());
    assert_numerically_equal(&path, &abs, vec![positive.clone()], None, 0.0, 0.0, true).unwrap();
    assert_numerically_equal(&path, &abs, vec![("x".to_owned(), positive)], None, None, None, true)
        .unwrap();
    let error = assert_numerically_equal(&path, &abs, (), None, None, None, true).unwrap_err();
    assert!(error.to_string().starts_with("different: "), "{error}");
    let error =
        assert_numerically_equal(&path, unary("Mystery"), (), None, None, None, true).unwrap_err();
    assert!(error.to_string().starts_with("inconclusive: "), "{error}");
}

#[test]
fn generated_inputs_are_seeded_and_survive_a_file() {
    let inputs = generate_random_inputs(unary("Relu")).unwrap();
    let Value::Tensor(x) = &inputs[0].1 else { panic!("{inputs:?}") };
    let values = x.to_vec::<f32>().unwrap();
    assert!(x.shape()[0] > 1 && values.iter().any(|&v| v < 0.0) && values.iter().any(|&v| v > 0.0));

    let file = tempfile::NamedTempFile::new().unwrap();
    save_npz(file.path(), &inputs).unwrap();
    assert_eq!(load_npz(file.path()).unwrap(), generate_random_inputs(unary("Abs")).unwrap());
}

#[test]
fn a_wrong_rule_is_named_and_its_result_withheld() {
    let mut options = OptimizeOptions::default();
    options.verify = Some(embedded());
    options.rules = vec![Rule::new("drop_offset", var("x") + constant("c"), var("x"))];
    let outcome = optimize(&with_number("Add", 1e-8, "Log"), &options).unwrap();
    assert_eq!(outcome.fault.as_ref().unwrap().rule, "drop_offset");
    assert!(outcome.model().unwrap_err().to_string().contains("drop_offset is at fault"));
}

#[test]
fn a_rule_that_fails_leaves_the_model_as_it_was() {
    let mut changed = with_number("Add", 1.0, "Log");
    let rules = [
        Rule::new("first", var("x") + 1.0, var("x")),
        Rule::new("second", op("Log", [var("x")]), var("typo")),
    ];
    let error = changed.rewrite(&rules).unwrap_err().to_string();
    assert_eq!(
        error,
        r#"rule second: Log node that makes "y": the replacement uses typo, which the match did not bind"#
    );
    assert_eq!(changed.graph, with_number("Add", 1.0, "Log").graph);
}

#[test]
fn an_edited_attribute_or_type_is_written() {
    let bytes = model([Node::new("Elu", ["x"], ["y"]).with("alpha", 2.0)], []).to_bytes().unwrap();
    let mut edited = Model::from_bytes(bytes).unwrap();
    edited.graph.nodes[0].attributes[0].value = 0.0.into();
    edited.graph.outputs[0].value_type = None;
    let read = Model::from_bytes(edited.to_bytes().unwrap()).unwrap();
    assert_eq!(read.graph.nodes[0].attribute("alpha"), Some(&0.0.into()));
    assert_eq!(read.graph.outputs[0].value_type, None);
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    const LENGTH: usize = 30_000;
    let name = |at: usize| if at == 0 { "x".into() } else { format!("v{at}") };
    let mut nodes = Vec::new();
    // They are listed last first, so that they have to be sorted too.
    for at in (0..LENGTH).rev() {
        let op = ["Neg", "Relu", "Identity"][at % 3];
        nodes.push(Node::new(op, [name(at)], [name(at + 1)]));
    }
    nodes.push(Node::new("Shape", [name(LENGTH)], ["s"]));
    nodes.push(Node::new("Expand", ["x", "s"], ["y"]));
    assert_eq!(optimize(&model(nodes, []), &unverified()).unwrap().nodes_after, 1);
}

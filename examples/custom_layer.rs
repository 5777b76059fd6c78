//! A layer of your own, which trains, can be named in a config, compiles and exports.
//!
//! Run it with `cargo run --example custom_layer`.

use sinnet::config::{Config, Registry, Signature};
use sinnet::initializers::{constant_init, glorot_uniform_init};
use sinnet::loss::CategoricalCrossentropy;
use sinnet::lower::Traced;
use sinnet::ops::Activation;
use sinnet::{Backprop, Lowering, Mode, Model, Node, Optimizer, Result, Tensor, Value};
use sinnet_export::{ExportOptions, to_onnx};

/// `x * sigmoid(x Wᵀ + b)`: each value passes a gate that looks at the whole row.
/// It maps `(rows, nI)` to `(rows, nI)`.
fn gate(initial_bias: f32) -> Model<Tensor, Tensor> {
    Model::new("gate", forward)
        .with_init(init)
        .with_lowering(lower)
        .with_dim("nI", None)
        .with_param("W", &["nI", "nI"], glorot_uniform_init())
        .with_param("b", &["nI"], constant_init(initial_bias))
}

/// Takes the width from a sample input, and draws the first weights.
fn init(node: &Node, x: Option<&Value>, _y: Option<&Value>) -> Result<()> {
    node.infer_dim("nI", x)?;
    node.allocate_params()
}

/// The output, and a callback from its gradient to the input's.
fn forward(node: &Node, x: Tensor, _: Mode) -> Result<(Tensor, Backprop<Tensor, Tensor>)> {
    // Computing through the layer's `Ops` makes it work on every device.
    let ops = node.ops();
    let weights = node.get_param("W")?;
    let scores = ops.affine(&x, &weights, &node.get_param("b")?)?;
    let gates = ops.activate(Activation::Sigmoid, &scores)?;
    let y = ops.multiply(&x, &gates)?;

    let node = node.clone();
    let backprop = move |dy: Tensor| {
        let d_gates = ops.multiply(&dy, &x)?;
        let d_scores = ops.backprop_activate(Activation::Sigmoid, &d_gates, &scores)?;
        let gradients = ops.backprop_affine(&d_scores, &x, &weights)?;
        node.inc_grad("W", &gradients.weights)?;
        node.inc_grad("b", &gradients.bias)?;
        // The input affects the output directly, and through the gates.
        let dx_direct = ops.multiply(&dy, &gates)?;
        Ok(ops.add(&dx_direct, &gradients.input)?)
    };
    Ok((y, Backprop::new(backprop)))
}

/// The same prediction as steps of a graph, which plans run and the exporter writes.
fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let x = x.tensor()?;
    let weights = lowering.param(node, "W")?;
    let bias = lowering.param(node, "b")?;
    let scores = lowering.graph.affine(x, &weights, &bias)?;
    let gates = lowering.graph.activate(Activation::Sigmoid, scores)?;
    Ok(Traced::Tensor(lowering.graph.multiply(x, gates)?))
}

/// Lets a config name the layer.
fn register(registry: &mut Registry) {
    let signature = Signature::new().optional("initial_bias", 1.0);
    registry.register_layer("Gate.v1", signature, |args| {
        Ok(gate(args.get::<f64>("initial_bias")? as f32))
    });
}

const CONFIG: &str = r#"
[model]
@layers = "chain.v1"

[model.*.hidden]
@layers = "Relu.v1"
nO = 16

[model.*.gate]
@layers = "Gate.v1"

[model.*.output]
@layers = "Softmax.v1"
nO = 2
"#;

/// The four inputs of exclusive or.
fn inputs() -> Result<Tensor> {
    Ok(Tensor::new([4, 2], vec![0.0f32, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0])?)
}

/// A model that has learnt exclusive or.
fn train() -> Result<Model<Tensor, Tensor>> {
    let mut registry = Registry::new();
    register(&mut registry);
    let model: Model<Tensor, Tensor> = registry.resolve(&Config::parse(CONFIG)?, "model")?;

    let x = inputs()?;
    let classes = vec![0, 1, 1, 0];
    model.seed_random(0);
    model.initialize(&x, None)?;

    let loss = CategoricalCrossentropy::new();
    let mut adam = Optimizer::adam(0.02);
    for _ in 0..200 {
        let (guess, backprop) = model.begin_update(&x)?;
        backprop.call(loss.gradient(&guess, &classes)?)?;
        model.finish_update(&mut adam)?;
    }
    Ok(model)
}

fn main() -> Result<()> {
    let model = train()?;
    let x = inputs()?;

    let plan = model.compile()?;
    println!("{}\n", plan.describe(&x)?);
    for probabilities in plan.predict(&x)?.as_slice::<f32>()?.chunks(2) {
        println!("{probabilities:.3?}");
    }

    // This also runs the ONNX model, and fails unless it agrees with the forward functions.
    let exported = to_onnx(&model, &x, &ExportOptions::default())?;
    println!("\nAs ONNX it has {} nodes.", exported.graph.nodes.len());
    Ok(())
}

#[test]
fn it_learns_compiles_and_exports() -> Result<()> {
    let model = train()?;
    let x = inputs()?;
    let expected = model.predict(&x)?.to_f64_vec()?;
    let rounded: Vec<f64> = expected.iter().map(|probability| probability.round()).collect();
    assert_eq!(rounded, [1.0, 0.0, 0.0, 1.0, 0.0, 1.0, 1.0, 0.0]);
    let biases = model.child(1)?.get_param("b")?.to_f64_vec()?;
    assert!(biases.iter().any(|&bias| bias != 1.0), "the gate did not learn");

    let plan = model.compile()?;
    let steps = plan.describe(&x)?;
    assert!(steps.contains("affine 16 to 16 + sigmoid") && !steps.contains("ordinary"), "{steps}");
    for (compiled, expected) in plan.predict(&x)?.to_f64_vec()?.iter().zip(expected) {
        assert!((compiled - expected).abs() < 1e-6);
    }

    // The export compares itself with the model, so it must refuse steps that leave the gate out.
    to_onnx(&model, &x, &ExportOptions::default())?;
    model.child(1)?.typed::<Tensor, Tensor>().with_lowering(|_, _, x| Ok(x));
    let refusal = to_onnx(&model, &x, &ExportOptions::default()).unwrap_err();
    assert!(refusal.to_string().contains("the export differs from the model"), "{refusal}");
    Ok(())
}

//! Wrapped models inside a Rust program. The Python package's tests cover the wrappers themselves.

use std::process::Command;
use std::{env, fs};

use sinnet::config::{Config, Registry, Signature};
use sinnet::layers::{linear, relu};
use sinnet::{AnyModel, Model, Optimizer, Result, Sequences, Tensor};
use sinnet_shims::{
    PythonObject, mxnet, mxnet_symbol, pytorch, pytorch_export, register_object, register_wrappers,
    wrapper,
};

type Dense = Model<Tensor, Tensor>;

const WITH_MXNET: &str =
    "from sinnet.api import enable_mxnet; enable_mxnet(); import mxnet as mx\n";

fn python(source: &str) -> PythonObject {
    PythonObject::evaluate(source).unwrap()
}

fn input() -> Tensor {
    Tensor::from_fn([4, 3], |at| (at as f32).sin()).unwrap()
}

fn assert_close(actual: &Tensor, expected: &Tensor) {
    assert_eq!(actual.shape(), expected.shape());
    let actual_values = actual.to_f64_vec().unwrap();
    let expected_values = expected.to_f64_vec().unwrap();
    for (actual, expected) in actual_values.into_iter().zip(expected_values) {
        assert!((actual - expected).abs() < 1e-5, "{actual} is not {expected}");
    }
}

/// A linear layer whose weights are all 0.5.
fn native_linear() -> Result<Dense> {
    let layer = linear(2).with_dim("nI", 3);
    layer.set_param("W", Tensor::new([2, 3], vec![0.5f32; 6])?)?;
    layer.set_param("b", Tensor::new([2], vec![0.0f32; 2])?)?;
    Ok(layer)
}

/// The same layer as `native_linear`, through each of the wrappers.
fn wrapped_linears() -> Result<Vec<Dense>> {
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name);
    let module = python(&format!(
        "import torch
module = torch.nn.Linear(3, 2)
module.weight.data.fill_(0.5)
module.bias.data.zero_()
torch.export.save(torch.export.export(module, (torch.ones(4, 3),)), {:?})
module",
        path("module.pt2")
    ));
    let block = python(&format!(
        "{WITH_MXNET}block = mx.gluon.nn.Dense(2, in_units=3)
block.initialize(mx.init.Constant(0.5))
block.hybridize()
block(mx.nd.ones((1, 3)))
block.export({:?})
block",
        path("block")
    ));
    let symbol = mxnet_symbol(path("block-symbol.json"), path("block-0000.params"), &["data"])?;
    Ok(vec![pytorch(&module)?, pytorch_export(path("module.pt2"))?, mxnet(&block)?, symbol])
}

/// Trains, averages, copies and loads a model around `middle`, and returns what each step gave.
fn exercise(middle: Dense) -> Result<Vec<Tensor>> {
    let model = relu(3) >> middle.clone() >> linear(2);
    let x = input();
    // Initializing gives a native layer new weights, so put its own back.
    let saved = middle.to_bytes()?;
    model.seed_random(0);
    model.initialize(&x, None)?;
    middle.from_bytes(&saved)?;
    let copy = model.copy()?;

    let mut adam = Optimizer::adam(0.1).grad_clip(0.0);
    let mut results = Vec::new();
    for _ in 0..3 {
        let (y, backprop) = model.begin_update(&x)?;
        results.push(backprop.call(y)?);
        model.finish_update(&mut adam)?;
    }
    results.push(model.use_params(&adam.averages(), || model.predict(&x))?);
    results.push(model.predict(&x)?);
    results.push(copy.predict(&x)?);

    copy.from_bytes(&model.to_bytes()?)?;
    let on_another_thread = std::thread::spawn(move || copy.predict(&x));
    results.push(on_another_thread.join().unwrap()?);
    Ok(results)
}

#[test]
fn a_wrapped_layer_trains_averages_copies_and_loads_like_a_native_one() -> Result<()> {
    let expected = exercise(native_linear()?)?;
    for layer in wrapped_linears()? {
        for (actual, expected) in exercise(layer)?.iter().zip(&expected) {
            assert_close(actual, expected);
        }
    }
    Ok(())
}

#[test]
fn tuples_pass_both_ways_and_ids_get_zeros() -> Result<()> {
    let model: Model<(Tensor, Tensor), (Tensor, Tensor)> = wrapper(&python(
        "import torch
from sinnet.api import PyTorchWrapper_v2
class Pick(torch.nn.Module):
    def forward(self, x, rows):
        return x[rows], 2 * x
PyTorchWrapper_v2(Pick(), device='cpu')",
    ))?;
    let x = Tensor::new([2, 1], vec![1.0f32, 5.0])?;
    let rows = Tensor::new([2], vec![1i64, 1])?;
    let (y, backprop) = model.begin_update(&(x, rows))?;
    let (dx, d_rows) = backprop.call(y)?;
    assert_eq!(dx.as_slice::<f32>()?, [4.0, 30.0]);
    assert_eq!(d_rows.as_slice::<i64>()?, [0, 0]);
    Ok(())
}

#[test]
fn a_config_builds_wrappers_by_name() -> Result<()> {
    let mut registry = Registry::new();
    register_wrappers(&mut registry)?;
    let signature = Signature::new().required("width");
    register_object(&mut registry, "modules", "linear.v1", signature, |arguments| {
        let width: usize = arguments.get("width")?;
        PythonObject::evaluate(&format!("import torch; torch.nn.Linear(6, {width})"))
    });
    let config = Config::parse(
        r#"[model]
@layers = "chain.v1"
[model.*.lstm]
@layers = "PyTorchLSTM.v1"
nO = 6
nI = 3
[model.*.top]
@layers = "with_array.v1"
layer = {"@layers": "PyTorchWrapper.v3", "pytorch_model": {"@modules": "linear.v1", "width": 5}}"#,
    )?;
    let model: Model<Sequences, Sequences> =
        registry.resolve::<AnyModel>(&config, "model")?.typed();
    assert_eq!(model.name(), "with_padded(pytorch)>>with_array(pytorch)");
    let x = Sequences::new(input(), &[1, 3])?;
    let (y, backprop) = model.begin_update(&x)?;
    assert_eq!(y.data().shape(), [4, 5]);
    assert_eq!(backprop.call(y.clone())?.lengths(), [1, 3]);
    model.finish_update(&mut Optimizer::sgd(0.1))?;
    assert_ne!(model.predict(&x)?, y);
    Ok(())
}

#[test]
fn errors_keep_their_message_and_gain_the_path() -> Result<()> {
    let build = |width: usize| -> Result<Dense> {
        let module = python(&format!("import torch; torch.nn.Linear({width}, 2)"));
        Ok(relu(3) >> pytorch(&module)?)
    };
    let wrong = build(7)?;
    let right = build(3)?;
    let message = wrong.initialize(&input(), None).unwrap_err().to_string();
    assert!(message.starts_with("chain[1] > pytorch: RuntimeError: "), "{message}");
    assert!(message.contains("shapes cannot be multiplied (4x3 and 7x2)"), "{message}");

    right.initialize(&input(), None)?;
    let before = wrong.to_bytes()?;
    let message = wrong.from_bytes(&right.to_bytes()?).unwrap_err().to_string();
    assert!(message.contains("another architecture"), "{message}");
    assert_eq!(wrong.to_bytes()?, before);

    let message = pytorch::<Tensor, Tensor>(&python("3")).unwrap_err().to_string();
    assert!(message.contains("expected a torch.nn.Module"), "{message}");
    let message = PythonObject::evaluate("x = 1").unwrap_err().to_string();
    assert!(message.contains("must end with an expression"), "{message}");
    Ok(())
}

/// Other tests draw from PyTorch's one generator, so this needs a process of its own.
#[test]
#[ignore = "the next test runs it"]
fn a_seed_fixes_a_modules_weights_and_dropout() -> Result<()> {
    let run = |weights_seed, dropout_seed| -> Result<(Tensor, Tensor)> {
        sinnet::fix_random_seed(weights_seed);
        let source = "from torch import nn; nn.Sequential(nn.Linear(3, 20), nn.Dropout())";
        let model: Dense = pytorch(&PythonObject::evaluate(source)?)?;
        model.seed_random(dropout_seed);
        Ok((model.predict(&input())?, model.begin_update(&input())?.0))
    };
    let (predicted, trained) = run(1, 1)?;
    assert_eq!(run(1, 1)?, (predicted.clone(), trained.clone()));
    assert_ne!(run(2, 1)?.0, predicted);
    assert_ne!(run(1, 2)?.1, trained);
    Ok(())
}

#[test]
fn a_seeded_program_runs_and_takes_nothing_from_its_working_folder() -> Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("json.py"), "open('marker', 'w').close()")?;
    fs::write(folder.path().join("python3"), "")?;
    let mut program = Command::new(env::current_exe()?);
    program.args(["--ignored", "a_seed_fixes"]).current_dir(folder.path());

    let printed = String::from_utf8_lossy(&program.output()?.stdout).into_owned();
    assert!(!folder.path().join("marker").exists());
    assert!(printed.contains("ok. 1 passed"), "{printed}");

    let refused = program.env("PATH", ".").output()?;
    let printed = String::from_utf8_lossy(&[refused.stdout, refused.stderr].concat()).into_owned();
    assert!(printed.contains("depends on the working folder"), "{printed}");
    Ok(())
}

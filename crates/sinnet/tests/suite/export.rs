//! Exported models against the live ones, and ONNX models as layers.

use sinnet::layers::{activation, linear, reduce_max, relu, softmax, with_array};
use sinnet::ops::Activation;
use sinnet::{
    AnyModel, Backprop, DType, Error, Model, Ops, Optimizer, Result, Sequences, Tensor, Value,
    chain,
};
use sinnet_export::{ExportOptions, onnx_wrapper, to_onnx};
use sinnet_onnx::{Evaluator, OptimizationLevel};

use crate::data::{Input, floats, tensors};
use crate::table::{self, LENGTHS, OTHER_BATCHES, Row};
use crate::taggers::{tagger, words};
use crate::{assert_fails, check_all, compare, random};

fn checked_by(evaluator: &Evaluator) -> ExportOptions {
    let mut options = ExportOptions::default();
    options.evaluator = Some(evaluator.clone());
    options
}

/// The tensors that an exported file gives for the output `y`. Sequences become their joined rows.
fn file_outputs(y: &Value) -> Result<Vec<Tensor>> {
    match y {
        Value::Padded(padded) => Ok(vec![Ops::cpu().to_ragged(padded)?.data().clone()]),
        _ => Ok(tensors(y)),
    }
}

/// The tensors that an exported file takes for `x`, which is an input of the kind `input`. The
/// lengths of sequences come last, as `int64`.
fn file_inputs(x: &Value, input: Input) -> Result<Vec<Tensor>> {
    let mut inputs = file_outputs(x)?;
    let lengths: Vec<usize> = match x {
        Value::Padded(padded) => Ops::cpu().to_ragged(padded)?.lengths().to_vec(),
        Value::Sequences(list) => list.lengths().to_vec(),
        Value::Ragged(ragged) => ragged.lengths().to_vec(),
        _ if matches!(input, Input::Sparse | Input::RaggedTuple) => {
            let lengths = inputs.pop().unwrap().to_integers()?;
            lengths.iter().map(|&length| length as usize).collect()
        }
        _ => return Ok(inputs),
    };
    inputs.push(Tensor::from_fn([lengths.len()], |at| lengths[at] as i64)?);
    Ok(inputs)
}

#[test]
fn every_layer_on_numbers_gives_the_same_in_onnx_runtime() -> Result<()> {
    let runtime = Evaluator::onnx_runtime(None, OptimizationLevel::All)?;
    check_all(table::rows(), |row| check_export(&row, &runtime));
    Ok(())
}

fn check_export(row: &Row, runtime: &Evaluator) -> Result<()> {
    let model = row.model(DType::F32)?;
    let sample = row.input.make(&LENGTHS);
    let exported = to_onnx(&model, &sample, &checked_by(runtime));
    if !row.input.can_be_lowered() {
        return match exported {
            Ok(_) => Err(Error::invalid("text or nested lists were exported")),
            Err(_) => Ok(()),
        };
    }
    let exported = exported?;
    assert_eq!(exported.opset(), 18);
    assert!(exported.graph.nodes.iter().all(|node| node.domain.is_empty()));

    let file = onnx_wrapper::<Value, Value>(&exported, runtime.clone())?;
    to_onnx(&file, &sample, &checked_by(runtime))
        .map_err(|error| error.at("exporting it again"))?;
    for lengths in OTHER_BATCHES {
        let x = row.input.make(lengths);
        check_batch(row, &model, &file, &x).map_err(|error| error.at(format!("{lengths:?}")))?;
    }
    Ok(())
}

/// Compares `model` with `file`, which is its export as a layer, on one input.
fn check_batch(row: &Row, model: &AnyModel, file: &AnyModel, x: &Value) -> Result<()> {
    let y = model.predict(x)?;
    // An empty list does not say how wide its items would be.
    if matches!(&y, Value::List(items) if items.is_empty()) {
        return Ok(());
    }
    let expected = file_outputs(&y)?;
    let inputs = file_inputs(x, row.input)?.into_iter().map(Value::Tensor).collect();
    let actual = tensors(&file.predict(&Value::Tuple(inputs))?);
    // As a layer, the file also takes what its model took.
    assert_eq!(file_outputs(&file.predict(x)?)?, actual, "{}", row.call);

    assert_eq!(expected.len(), actual.len());
    for (expected, actual) in expected.iter().zip(actual) {
        if expected.shape() != actual.shape() {
            let expected = format!("the shape {:?}", expected.shape());
            return Err(Error::mismatch(expected, format!("{:?}", actual.shape())));
        }
        compare("the output", &expected.to_f64_vec()?, &actual.to_f64_vec()?, 1e-4)?;
    }
    Ok(())
}

#[test]
fn every_activation_gives_the_same_in_onnx_runtime() -> Result<()> {
    use Activation::*;
    let options = checked_by(&Evaluator::onnx_runtime(None, OptimizationLevel::Off)?);
    for function in [
        GeluApprox,
        Mish { threshold: 0.5 },
        Tanh,
        SechSquared,
        Erf,
        Exp,
        Log,
        Sqrt,
        Reciprocal,
        Activation::linear(2.0, 1.0),
    ] {
        to_onnx(&activation(function), &Ops::cpu().scale(&random(&[9, 4], 0), 3.0)?, &options)?;
    }
    Ok(())
}

#[test]
fn an_empty_sequence_has_no_maximum_in_onnx_runtime_either() -> Result<()> {
    let runtime = Evaluator::onnx_runtime(None, OptimizationLevel::All)?;
    let sample = Input::FullRagged.make(&LENGTHS);
    let exported = to_onnx(&reduce_max().erase(), &sample, &checked_by(&runtime))?;
    let file = onnx_wrapper::<Value, Value>(&exported, runtime)?;
    assert_fails(file.predict(&Input::Ragged.make(&LENGTHS)), "out of data bounds");
    Ok(())
}

#[test]
fn the_embedded_evaluator_can_check_nearly_every_export() {
    let options = checked_by(&Evaluator::embedded());
    check_all(table::rows(), |row| {
        let model = row.model(DType::F32)?;
        let Err(error) = to_onnx(&model, &row.input.make(&LENGTHS), &options) else {
            return Ok(());
        };
        // tract has no `Unique`.
        let needs_unique =
            row.name() == "uniqued.v1" && error.to_string().contains("cannot be checked");
        if needs_unique || !row.input.can_be_lowered() { Ok(()) } else { Err(error) }
    });
}

#[test]
fn a_layer_that_cannot_be_exported_is_named_by_its_path() -> Result<()> {
    let own = Model::new("own", |_, x: Tensor, _| Ok((x, Backprop::new(Ok))));
    let model = with_array(chain![relu(2), own], 0);
    let x = Sequences::new(random(&[3, 2], 0), &[3])?;
    model.initialize(&x, None)?;
    assert_fails(
        to_onnx(&model, &x, &ExportOptions::default()),
        "with_array > chain[1] > own: this layer cannot be exported",
    );
    Ok(())
}

#[test]
fn an_export_that_differs_is_refused() -> Result<()> {
    let model = linear(2);
    let x = random(&[3, 2], 0);
    let embedded = Evaluator::embedded();
    model.initialize(&x, None)?;
    let faulty = Evaluator::custom("a faulty evaluator", move |given| {
        let mut changed = given.clone();
        let weights = &mut changed.graph.initializers[0];
        let scaled: Vec<f32> = weights.to_vec()?.iter().map(|weight: &f32| weight * 1.01).collect();
        *weights = sinnet_onnx::Tensor::new(weights.shape(), &scaled)?.named(&weights.name);
        embedded.load(&changed)
    });
    assert_fails(to_onnx(&model, &x, &checked_by(&faulty)), "the export differs from the model");
    Ok(())
}

#[test]
fn a_frozen_layer_runs_in_a_chain_is_saved_and_is_exported_again() -> Result<()> {
    let options = checked_by(&Evaluator::embedded());
    let x = words(&[4, 0, 2], 0);
    let freeze_and_add_softmax = |encoder: &Model<Sequences, Sequences>| -> Result<_> {
        let exported = to_onnx(encoder, &x, &options)?;
        let frozen = onnx_wrapper::<Sequences, Sequences>(&exported, Evaluator::embedded())?;
        Ok(frozen >> with_array(softmax(3), 0))
    };

    let encoder = tagger(8, &[1], 1, 0.0)?;
    let model = freeze_and_add_softmax(&encoder)?;
    model.initialize(&x, None)?;
    let (y, backprop) = model.begin_update(&x)?;
    backprop.call(Sequences::new(random(&[6, 3], 0), x.lengths())?)?;
    model.finish_update(&mut Optimizer::adam(0.1))?;
    assert_ne!(model.predict(&x)?, y);

    let expected = encoder.predict(&x)?.into();
    let actual = model.child(0)?.typed::<Sequences, Value>().predict(&x)?;
    compare("the frozen layer's output", &floats(&expected), &floats(&actual), 1e-5)?;

    // Loading replaces the frozen model too.
    let loaded = freeze_and_add_softmax(&tagger(4, &[], 0, 0.0)?)?;
    loaded.from_bytes(&model.to_bytes()?)?;
    assert_eq!(loaded.predict(&x)?, model.predict(&x)?);

    to_onnx(&model, &x, &options)?;
    Ok(())
}

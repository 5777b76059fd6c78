//! Exported models against the live ones, and ONNX models as layers.

use sinnet::layers::{activation, linear, relu, softmax, with_array};
use sinnet::ops::Activation;
use sinnet::{
    Backprop, DType, Error, Model, Ops, Optimizer, Result, Sequences, Tensor, Value, chain,
};
use sinnet_export::{ExportOptions, onnx_wrapper, to_onnx};
use sinnet_onnx::{Evaluator, OptimizationLevel};

use crate::data::{Input, tensors};
use crate::table::{self, LENGTHS, OTHER_BATCHES};
use crate::taggers::{tagger, words};
use crate::{assert_fails, check_all, compare, random};

fn checked_by(evaluator: &Evaluator) -> ExportOptions {
    let mut options = ExportOptions::default();
    options.evaluator = Some(evaluator.clone());
    options
}

/// The tensors that a file takes or gives for a value. Lengths come last, as `int64`.
fn flat(value: &Value, input: Option<Input>) -> Result<Vec<Tensor>> {
    let lengths = |lengths: &[usize]| Tensor::from_fn([lengths.len()], |at| lengths[at] as i64);
    let ragged = match value {
        Value::Padded(padded) => Ops::cpu().to_ragged(padded)?,
        Value::Sequences(list) => list.clone().into(),
        Value::Ragged(ragged) => ragged.clone(),
        _ => {
            let mut all = tensors(value);
            if matches!(input, Some(Input::Sparse | Input::RaggedTuple)) {
                let last = all.pop().unwrap().to_integers()?;
                all.push(lengths(&last.iter().map(|&length| length as usize).collect::<Vec<_>>())?);
            }
            return Ok(all);
        }
    };
    Ok([ragged.data().clone()]
        .into_iter()
        .chain(input.map(|_| lengths(ragged.lengths())).transpose()?)
        .collect())
}

#[test]
fn every_layer_on_numbers_gives_the_same_in_onnx_runtime() -> Result<()> {
    let runtime = Evaluator::onnx_runtime(None, OptimizationLevel::All)?;
    check_all(table::rows(), |row| {
        let model = row.model(DType::F32)?;
        let exported = to_onnx(&model, &row.input.make(&LENGTHS), &checked_by(&runtime));
        if [Input::PaddedTuple, Input::NestedList, Input::Words, Input::Sentences]
            .contains(&row.input)
        {
            return exported
                .err()
                .map(drop)
                .ok_or(Error::invalid("text or nested lists were exported"));
        }
        let exported = exported?;
        assert!(
            exported.opset() == 18
                && exported.graph.nodes.iter().all(|node| node.domain.is_empty())
        );
        let file = onnx_wrapper::<Value, Value>(&exported, runtime.clone())?;
        to_onnx(&file, &row.input.make(&LENGTHS), &checked_by(&runtime))
            .map_err(|error| error.at("exporting it again"))?;
        for lengths in OTHER_BATCHES {
            let x = row.input.make(lengths);
            let expected = match model.predict(&x)? {
                // An empty list does not say how wide its items would be.
                Value::List(items) if items.is_empty() => continue,
                expected => expected,
            };
            let inputs = flat(&x, Some(row.input))?.into_iter().map(Value::Tensor).collect();
            let run = |x: &Value| file.predict(x).map_err(|error| error.at(format!("{lengths:?}")));
            let (expected, actual) =
                (flat(&expected, None)?, tensors(&run(&Value::Tuple(inputs))?));
            // As a layer, the file also takes what its model took.
            assert_eq!(flat(&run(&x)?, None)?, actual, "{}", row.call);
            assert_eq!(expected.len(), actual.len());
            for (expected, actual) in expected.iter().zip(actual) {
                if expected.shape() != actual.shape() {
                    return Err(Error::mismatch(
                        format!("{:?} for {lengths:?}", expected.shape()),
                        format!("{:?}", actual.shape()),
                    ));
                }
                compare(
                    &format!("{lengths:?}"),
                    &expected.to_f64_vec()?,
                    &actual.to_f64_vec()?,
                    1e-4,
                )?;
            }
        }
        Ok(())
    });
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
    let exported = to_onnx(
        &sinnet::layers::reduce_max().erase(),
        &Input::FullRagged.make(&LENGTHS),
        &checked_by(&runtime),
    )?;
    assert_fails(
        onnx_wrapper::<Value, Value>(&exported, runtime)?.predict(&Input::Ragged.make(&LENGTHS)),
        "out of data bounds",
    );
    Ok(())
}

#[test]
fn the_embedded_evaluator_can_check_nearly_every_export() {
    check_all(table::rows(), |row| {
        match to_onnx(
            &row.model(DType::F32)?,
            &row.input.make(&LENGTHS),
            &checked_by(&Evaluator::embedded()),
        ) {
            Err(_)
                if [Input::PaddedTuple, Input::NestedList, Input::Words, Input::Sentences]
                    .contains(&row.input) =>
            {
                Ok(())
            }
            // tract has no `Unique`.
            Err(error)
                if row.name() == "uniqued.v1"
                    && error.to_string().contains("cannot be checked") =>
            {
                Ok(())
            }
            result => result.map(drop),
        }
    });
}

#[test]
fn a_layer_that_cannot_be_exported_is_named_by_its_path() -> Result<()> {
    let own = Model::new("own", |_, x: Tensor, _| Ok((x, Backprop::new(Ok))));
    let (model, x) =
        (with_array(chain![relu(2), own], 0), Sequences::new(random(&[3, 2], 0), &[3])?);
    model.initialize(&x, None)?;
    assert_fails(
        to_onnx(&model, &x, &ExportOptions::default()),
        "with_array > chain[1] > own: this layer cannot be exported",
    );
    Ok(())
}

#[test]
fn an_export_that_differs_is_refused() -> Result<()> {
    let (model, x, embedded) = (linear(2), random(&[3, 2], 0), Evaluator::embedded());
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
    let (options, x) = (checked_by(&Evaluator::embedded()), words(&[4, 0, 2], 0));
    let encoders = [tagger(8, &[1], 1, 0.0)?, tagger(4, &[], 0, 0.0)?];
    let [model, twin] = encoders.each_ref().map(|encoder| {
        let frozen = onnx_wrapper::<Sequences, Sequences>(
            &to_onnx(encoder, &x, &options).unwrap(),
            Evaluator::embedded(),
        )
        .unwrap();
        frozen >> with_array(softmax(3), 0)
    });
    model.initialize(&x, None)?;
    let (y, backprop) = model.begin_update(&x)?;
    backprop.call(Sequences::new(random(&[6, 3], 0), x.lengths())?)?;
    model.finish_update(&mut Optimizer::adam(0.1))?;
    assert_ne!(model.predict(&x)?, y);
    let numbers = |y: Value| y.rows().unwrap().to_f64_vec().unwrap();
    let frozen = model.child(0)?.typed::<Sequences, Value>().predict(&x)?;
    compare(
        "the frozen layer's output",
        &numbers(encoders[0].predict(&x)?.into()),
        &numbers(frozen),
        1e-5,
    )?;
    twin.from_bytes(&model.to_bytes()?)?;
    assert_eq!(twin.predict(&x)?, model.predict(&x)?);
    to_onnx(&model, &x, &options).map(drop)
}

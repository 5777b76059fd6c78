use serde_json::{from_value, json};
use sinnet::config::Json;
use sinnet::layers::noop;
use sinnet::{AnyModel, Attr, DType, Error, Mode, Ops, Result, Tensor, Value};

use super::replies;
use crate::data::{Input, close, encode, floats, gradient_for};
use crate::table::{Fault, LENGTHS, Row, params, rows};
use crate::{build, check_all, config_text, oracle};

fn same_file(what: &str, expected: &Json, actual: &[u8]) -> Result<()> {
    let expected: Vec<u8> = from_value(expected.clone()).unwrap();
    if expected == actual {
        return Ok(());
    }
    let show = |bytes| format!("{:?}", sinnet::ModelDict::from_bytes(bytes));
    Err(Error::mismatch(format!("{what} {}", show(&expected)), show(actual)))
}

/// Compares the gradients, and finds those of Thinc wrong exactly where the row says so.
fn check_gradients(row: &Row, model: &AnyModel, thinc: &Json) -> Result<()> {
    let x = row.input.make(&LENGTHS);
    let (y, backprop) = model.call(&x, Mode::Evaluate)?;
    let (input, weights) = match backprop.call(gradient_for(&y)) {
        Ok(dx) => {
            let grads = params(model)
                .into_iter()
                .map(|(node, name)| Ok(encode(&node.get_grad(&name)?.into())));
            let input = if floats(&x).is_empty() {
                Ok(())
            } else {
                close("dx", &thinc["dx"], &encode(&dx))
            };
            (input, close("grads", &thinc["grads"], &grads.collect::<Result<_>>()?))
        }
        Err(error) => (Ok(()), Err(error)),
    };
    match (row.fault, input, weights) {
        (Fault::None, input, weights) => input.and(weights),
        (Fault::InputGradient, Err(_), weights) => weights,
        (Fault::AllGradients, _, Err(_)) => Ok(()),
        (fault, ..) => Err(Error::invalid(format!("Thinc does not have the fault {fault:?}"))),
    }
}

/// The streams differ, so initial values can only be compared by their size over many draws.
fn check_initial_values(row: &Row, thinc: &Json) -> Result<()> {
    const DRAWS: u64 = 40;
    let (model, x): (AnyModel, _) = (build(&row.call), row.input.make(&LENGTHS));
    let mut squares = vec![0.0; params(&model).len()];
    for seed in 0..DRAWS {
        model.seed_random(seed);
        model.initialize(&x, None)?;
        for (total, (node, name)) in squares.iter_mut().zip(params(&model)) {
            let param = node.get_param(&name)?;
            *total += Ops::cpu().sum_squares(&param)? / (param.len() as u64 * DRAWS) as f64;
        }
    }
    let expected: Vec<f64> = from_value(thinc["squares"].clone()).unwrap();
    match expected
        .iter()
        .zip(&squares)
        .all(|(expected, ours)| (ours - expected).abs() <= 0.35 * expected)
    {
        true => Ok(()),
        false => Err(Error::mismatch(
            format!("initial mean squares {expected:?}"),
            format!("{squares:?}"),
        )),
    }
}

#[test]
fn layers_agree_in_outputs_gradients_and_files() {
    let request = |row: &Row| {
        let (model, x) = (row.model(DType::F32).unwrap(), row.input.make(&LENGTHS));
        let dy = encode(&gradient_for(&model.predict(&x).unwrap()));
        json!({"config": config_text(&row.call), "file": model.to_bytes().unwrap(), "x": encode(&x), "dy": dy})
    };
    // Sums of large terms round differently. The test of `Ops` compares activations over that range.
    let mut rows = rows();
    rows.retain(|(_, row)| row.input != Input::LargeFloats && row.is_in_thinc());
    check_all(replies("layer", rows, request), |(row, thinc)| {
        let (model, x) = (row.model(DType::F32)?, row.input.make(&LENGTHS));
        same_file("Thinc's copy of our file", &thinc["resaved"], &model.to_bytes()?)?;
        same_file("the file of Thinc's twin", &thinc["twin_file"], &model.to_bytes()?)?;
        close("y", &thinc["y"], &encode(&model.predict(&x)?))?;
        check_gradients(&row, &model, &thinc)?;

        let fresh: AnyModel = build(&row.call);
        fresh.from_bytes(&from_value::<Vec<u8>>(thinc["own_file"].clone()).unwrap())?;
        same_file("our copy of Thinc's file", &thinc["own_file"], &fresh.to_bytes()?)?;
        close("y from Thinc's weights", &thinc["own_y"], &encode(&fresh.predict(&x)?))?;
        check_initial_values(&row, &thinc)
    });
}

#[test]
fn every_kind_of_attr_survives_byte_for_byte() -> Result<()> {
    let file: Vec<u8> = from_value(oracle::ask("attrs", &json!([null]))[0].clone()).unwrap();
    let child = noop::<Value>().with_dim("n", None);
    let model = noop::<Value>().with_child(&child)?;
    model.from_bytes(&file)?;
    assert!(model.to_bytes()? == file);
    assert_eq!(model.get_ref("child")?, *child);
    assert_eq!(model.get_attr::<Tensor>("int32")?, Tensor::new([2, 3], vec![0i32, 1, 2, 3, 4, 5])?);
    assert_eq!(
        model.get_attr::<Vec<Attr>>("integers")?[7..10],
        [u64::MAX.into(), (-1).into(), (-32).into()]
    );
    Ok(())
}

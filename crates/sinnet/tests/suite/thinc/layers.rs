//! The table of layers against Thinc's: outputs, gradients, initial values and files.

use serde_json::{from_value, json};
use sinnet::config::Json;
use sinnet::layers::noop;
use sinnet::{AnyModel, Attr, DType, Error, Mode, Ops, Result, Tensor, Value};

use super::replies;
use crate::data::{Input, close, encode, encode_tensor, floats, gradient_for};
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

/// Compares the gradients. Thinc's must be wrong exactly where the row says so.
fn check_gradients(row: &Row, model: &AnyModel, thinc: &Json) -> Result<()> {
    let x = row.input.make(&LENGTHS);
    let (y, backprop) = model.call(&x, Mode::Evaluate)?;
    let dx = match backprop.call(gradient_for(&y)) {
        Ok(dx) => dx,
        // Where Thinc has no right gradient, ours may be refused outside training.
        Err(_) if row.fault == Fault::AllGradients => return Ok(()),
        Err(error) => return Err(error),
    };
    let mut grads = Vec::new();
    for (node, name) in params(model) {
        grads.push(encode_tensor(&node.get_grad(&name)?));
    }

    let has_input_gradient = !floats(&x).is_empty();
    let input_agrees =
        if has_input_gradient { close("dx", &thinc["dx"], &encode(&dx)) } else { Ok(()) };
    let params_agree = close("grads", &thinc["grads"], &Json::Array(grads));
    match row.fault {
        Fault::None => input_agrees.and(params_agree),
        Fault::InputGradient if input_agrees.is_err() => params_agree,
        Fault::AllGradients if params_agree.is_err() => Ok(()),
        fault => Err(Error::invalid(format!("Thinc does not have the fault {fault:?}"))),
    }
}

/// The streams differ, so initial values can only be compared by their size over many draws.
fn check_initial_values(row: &Row, thinc: &Json) -> Result<()> {
    const DRAWS: u64 = 40;
    let model: AnyModel = build(&row.call);
    let x = row.input.make(&LENGTHS);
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
    let is_near = |(expected, ours): (&f64, &f64)| (ours - expected).abs() <= 0.35 * expected;
    if !expected.iter().zip(&squares).all(is_near) {
        let expected = format!("initial mean squares {expected:?}");
        return Err(Error::mismatch(expected, format!("{squares:?}")));
    }
    Ok(())
}

/// Asks Thinc to load our weights, and run the layer forwards and backwards.
fn layer_request(row: &Row) -> Json {
    let model = row.model(DType::F32).unwrap();
    let x = row.input.make(&LENGTHS);
    let dy = gradient_for(&model.predict(&x).unwrap());
    json!({
        "config": config_text(&row.call),
        "file": model.to_bytes().unwrap(),
        "x": encode(&x),
        "dy": encode(&dy),
    })
}

#[test]
fn layers_agree_in_outputs_gradients_and_files() {
    // Sums of large terms round differently. The test of `Ops` compares activations over that range.
    let mut rows = rows();
    rows.retain(|(_, row)| row.input != Input::LargeFloats && row.is_in_thinc());
    check_all(replies("layer", rows, layer_request), |(row, thinc)| {
        let model = row.model(DType::F32)?;
        let x = row.input.make(&LENGTHS);
        same_file("Thinc's copy of our file", &thinc["resaved"], &model.to_bytes()?)?;
        same_file(
            "the file of Thinc's own layer with our weights",
            &thinc["twin_file"],
            &model.to_bytes()?,
        )?;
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

//! The computations of `Ops` that no layer's row reaches, or not over their whole range.

use serde_json::json;
use sinnet::config::Json;
use sinnet::ops::{Activation, Reduction};
use sinnet::{Data, Ops, Ragged, Result, Sequences, Tensor, Value};

use super::replies;
use crate::data::{close, encode};
use crate::{check_all, random};

/// A Python expression over the arguments `a`, `b` and `c`, those arguments, and our result.
type Case = (String, Vec<Value>, Value);

fn case(expression: &str, arguments: &[&Tensor], result: impl Data) -> Case {
    (
        expression.into(),
        arguments.iter().map(|&tensor| tensor.clone().into()).collect(),
        result.into_value(),
    )
}

fn activations(ops: &Ops) -> Result<Vec<Case>> {
    use Activation::*;
    let (x, dy) =
        (Tensor::from_fn([201, 1], |at| (at as f32 / 30.0 - 3.33).powi(3))?, random(&[201, 1], 0));
    let with_gradient = [
        ("relu", Relu),
        ("relu_k", Activation::clip(0.0, 6.0)),
        ("hard_sigmoid", Activation::HARD_SIGMOID),
        ("hard_tanh", Activation::HARD_TANH),
        ("hard_swish", HardSwish),
        ("hard_swish_mobilenet", HardSwishMobilenet),
        ("dish", Dish),
        ("gelu", Gelu),
        ("gelu_approx", GeluApprox),
        ("mish", Activation::MISH),
    ];
    let mut cases = Vec::new();
    for (name, function) in with_gradient.into_iter().chain([
        ("sigmoid", Sigmoid),
        ("swish", Swish),
        ("erf", Erf),
        ("sechsq", SechSquared),
    ]) {
        cases.push(case(&format!("ops.{name}(a)"), &[&x], ops.activate(function, &x)?));
    }
    let gradients =
        with_gradient.map(|(name, function)| (format!("ops.backprop_{name}(b, a)"), function));
    let others = [
        ("ops.backprop_sigmoid(b, ops.sigmoid(a))".into(), Sigmoid),
        ("ops.backprop_swish(b, a, ops.swish(a))".into(), Swish),
    ];
    for (expression, function) in gradients.into_iter().chain(others) {
        cases.push(case(&expression, &[&x, &dy], ops.backprop_activate(function, &dy, &x)?));
    }
    cases.extend([
        case("ops.dsigmoid(a)", &[&dy], ops.dsigmoid(&dy)?),
        case("ops.dtanh(a)", &[&dy], ops.dtanh(&dy)?),
    ]);
    Ok(cases)
}

fn others(ops: &Ops) -> Result<Vec<Case>> {
    let (x, dy, cube) = (random(&[6, 4], 0), random(&[6, 4], 1), random(&[6, 4, 3], 2));
    let (ragged, lengths) =
        (Ragged::new(ops.scale(&x, 30.0)?, [2, 0, 4])?, Tensor::new([3], vec![2, 0, 4])?);
    let (ids, indices) =
        (Tensor::new([4], vec![1, u64::MAX, 7, 1])?, Tensor::new([3, 2], vec![0, 5, 2, 2, 5, 1])?);
    let (probabilities, small) = (ops.softmax(&x, 2.0)?, ragged.with_data(x.clone())?);
    let (pooled, reduced) = ops.max_of_pieces(&cube)?;
    let d_pieces =
        ops.backprop_reduce(&dy.reshape([24, 1])?, &reduced)?.data().reshape(cube.shape())?;
    let peaks = ops.reduce(Reduction::Max, &Ragged::new(x.clone(), [2, 4])?)?;
    let (mut table, mut average) = (x.clone(), x.clone());
    ops.scatter_add(&mut table, &indices.reshape([6])?, &dy)?;
    ops.update_averages(&mut average, &dy, 3, 0.9999)?;
    let mut adam = [x.clone(), dy.clone(), probabilities.clone(), probabilities.clone()];
    let [weights, gradient, first, second] = adam.each_mut();
    ops.adam(weights, gradient, [first, second], [0.8, 0.9], 0.01, 0.1)?;
    let padded = ops.pad(&small, 6)?;
    Ok(vec![
        case(
            "ops.softmax_sequences(a, b)",
            &[ragged.data(), &lengths],
            ops.softmax_sequences(&ragged)?.data().clone(),
        ),
        case(
            "ops.backprop_softmax_sequences(b, ops.softmax_sequences(a, c), c)",
            &[&x, &dy, &lengths],
            ops.backprop_softmax_sequences(&dy, &x, &ops.softmax_sequences(&small)?)?
                .data()
                .clone(),
        ),
        case(
            "ops.backprop_softmax(a, b, temperature=2.0)",
            &[&probabilities, &dy],
            ops.backprop_softmax(&dy, &probabilities, 2.0)?,
        ),
        case("ops.maxout(a)", &[&cube], (pooled, reduced.winners().unwrap().reshape([6, 4])?)),
        case("ops.backprop_maxout(b, ops.maxout(a)[1], 3)", &[&cube, &dy], d_pieces),
        case(
            "ops.reduce_max(a, ops.asarray1i([2, 4]))",
            &[&x],
            (peaks.0, peaks.1.winners().unwrap().clone()),
        ),
        case("ops.gather_add(a, b)", &[&x, &indices], ops.gather_add(&x, &indices)?),
        case("[ops.scatter_add(a, b.ravel(), c), a][1]", &[&x, &indices, &dy], table),
        case("ops.hash(a, 5)", &[&ids], ops.hash(&ids, 5)?),
        case(
            "[ops.ngrams(n, a) for n in [0, 1, 3, 5]]",
            &[&ids],
            [0, 1, 3, 5].map(|n| ops.ngrams(n, &ids).unwrap()).to_vec(),
        ),
        case("ops.position_encode(9, 6)", &[], ops.position_encode(9, 6, 10_000.0)?),
        case("ops.position_encode(4, 5, 30)", &[], ops.position_encode(4, 5, 30.0)?),
        case("ops.tile(a, 3)", &[&x], ops.tile(&x, 3)?),
        case("ops.pad(ops.unflatten(a, b), round_to=3)", &[&x, &lengths], padded.clone()),
        case("ops.insert_into((3, 6, 4), ops.unflatten(a, b))", &[&x, &lengths], padded.clone()),
        case(
            "ops.unpad(a, [2, 1, 4])",
            &[&padded],
            Sequences::from(ops.unpad(&padded, &[2, 1, 4])?),
        ),
        case(
            "ops.logloss(b, a)",
            &[&probabilities, &ops.softmax(&dy, 1.0)?],
            ops.logloss(&ops.softmax(&dy, 1.0)?, &probabilities)?,
        ),
        case("ops.clip_gradient(a, 0.5)", &[&x], ops.clip_gradient(&x, 0.5)?),
        case("ops.clip_gradient(a, 50.0)", &[&x], ops.clip_gradient(&x, 50.0)?),
        case("[ops.update_averages(a, b, 3), a][1]", &[&x, &dy], average),
        case(
            "[*ops.adam(a.ravel(), b.ravel(), c.flatten(), c.flatten(), 0.8, 0.9, 0.01, 0.1)]",
            &[&x, &dy, &probabilities],
            adam.map(|tensor| tensor.reshape([24]).unwrap()).to_vec(),
        ),
    ])
}

#[test]
fn computations_agree() -> Result<()> {
    let ops = Ops::cpu();
    let cases =
        [activations(&ops)?, others(&ops)?].concat().into_iter().map(|case| (case.0.clone(), case));
    let request = |(expression, arguments, _): &Case| json!({"expression": expression, "arguments": arguments.iter().map(encode).collect::<Json>()});
    check_all(replies("compute", cases.collect(), request), |((.., ours), thinc)| {
        close("result", &thinc, &encode(&ours))
    });
    Ok(())
}

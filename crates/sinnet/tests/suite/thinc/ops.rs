//! The computations of `Ops` that the table of layers does not test, or not over their whole range.

use serde_json::json;
use sinnet::config::Json;
use sinnet::ops::{Activation, Reduction};
use sinnet::{Data, Ops, Ragged, Result, Sequences, Tensor, Value};

use super::replies;
use crate::data::{close, encode, encode_tensor};
use crate::{check_all, random};

/// A computation in Thinc, and what ours gave.
struct Case {
    /// Python code over the arguments `a`, `b` and `c`.
    expression: String,
    arguments: Vec<Tensor>,
    ours: Value,
}

#[derive(Default)]
struct Cases(Vec<Case>);

impl Cases {
    fn add(&mut self, expression: &str, arguments: &[&Tensor], ours: impl Data) {
        self.0.push(Case {
            expression: expression.into(),
            arguments: arguments.iter().map(|&tensor| tensor.clone()).collect(),
            ours: ours.into_value(),
        });
    }
}

fn activations(ops: &Ops, cases: &mut Cases) -> Result<()> {
    use Activation::*;
    // From about -37 to 37, and closer together near zero.
    let x = Tensor::from_fn([201, 1], |at| (at as f32 / 30.0 - 3.33).powi(3))?;
    let dy = random(&[201, 1], 0);
    let with_usual_backprop = [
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
    for (name, function) in with_usual_backprop {
        cases.add(&format!("ops.{name}(a)"), &[&x], ops.activate(function, &x)?);
        let dx = ops.backprop_activate(function, &dy, &x)?;
        cases.add(&format!("ops.backprop_{name}(b, a)"), &[&x, &dy], dx);
    }

    for (name, function) in
        [("sigmoid", Sigmoid), ("swish", Swish), ("erf", Erf), ("sechsq", SechSquared)]
    {
        cases.add(&format!("ops.{name}(a)"), &[&x], ops.activate(function, &x)?);
    }
    let dx = ops.backprop_activate(Sigmoid, &dy, &x)?;
    cases.add("ops.backprop_sigmoid(b, ops.sigmoid(a))", &[&x, &dy], dx);
    let dx = ops.backprop_activate(Swish, &dy, &x)?;
    cases.add("ops.backprop_swish(b, a, ops.swish(a))", &[&x, &dy], dx);
    cases.add("ops.dsigmoid(a)", &[&dy], ops.dsigmoid(&dy)?);
    cases.add("ops.dtanh(a)", &[&dy], ops.dtanh(&dy)?);
    Ok(())
}

fn softmaxes(ops: &Ops, cases: &mut Cases) -> Result<()> {
    let x = random(&[6, 4], 0);
    let dy = random(&[6, 4], 1);
    let lengths = Tensor::new([3], vec![2, 0, 4])?;

    let large = ops.scale(&x, 30.0)?;
    let y = ops.softmax_sequences(&Ragged::new(large.clone(), [2, 0, 4])?)?;
    cases.add("ops.softmax_sequences(a, b)", &[&large, &lengths], y.data().clone());

    let y = ops.softmax_sequences(&Ragged::new(x.clone(), [2, 0, 4])?)?;
    let dx = ops.backprop_softmax_sequences(&dy, &x, &y)?;
    let expression = "ops.backprop_softmax_sequences(b, ops.softmax_sequences(a, c), c)";
    cases.add(expression, &[&x, &dy, &lengths], dx.data().clone());

    let y = ops.softmax(&x, 2.0)?;
    let dx = ops.backprop_softmax(&dy, &y, 2.0)?;
    cases.add("ops.backprop_softmax(a, b, temperature=2.0)", &[&y, &dy], dx);

    let truths = ops.softmax(&dy, 1.0)?;
    cases.add("ops.logloss(b, a)", &[&y, &truths], ops.logloss(&truths, &y)?);
    Ok(())
}

fn maxima(ops: &Ops, cases: &mut Cases) -> Result<()> {
    let pieces = random(&[6, 4, 3], 2);
    let (y, reduced) = ops.max_of_pieces(&pieces)?;
    let winners = reduced.winners().unwrap().reshape([6, 4])?;
    cases.add("ops.maxout(a)", &[&pieces], (y, winners));

    let dy = random(&[6, 4], 1);
    let d_pieces = ops.backprop_reduce(&dy.reshape([24, 1])?, &reduced)?;
    let d_pieces = d_pieces.data().reshape(pieces.shape())?;
    cases.add("ops.backprop_maxout(b, ops.maxout(a)[1], 3)", &[&pieces, &dy], d_pieces);

    let x = random(&[6, 4], 0);
    let (y, reduced) = ops.reduce(Reduction::Max, &Ragged::new(x.clone(), [2, 4])?)?;
    let winners = reduced.winners().unwrap().clone();
    cases.add("ops.reduce_max(a, ops.asarray1i([2, 4]))", &[&x], (y, winners));
    Ok(())
}

fn ids_and_positions(ops: &Ops, cases: &mut Cases) -> Result<()> {
    let table = random(&[6, 4], 0);
    let indices = Tensor::new([3, 2], vec![0, 5, 2, 2, 5, 1])?;
    cases.add("ops.gather_add(a, b)", &[&table, &indices], ops.gather_add(&table, &indices)?);

    let rows = random(&[6, 4], 1);
    let mut sums = table.clone();
    ops.scatter_add(&mut sums, &indices.reshape([6])?, &rows)?;
    cases.add("[ops.scatter_add(a, b.ravel(), c), a][1]", &[&table, &indices, &rows], sums);

    let ids = Tensor::new([4], vec![1, u64::MAX, 7, 1])?;
    cases.add("ops.hash(a, 5)", &[&ids], ops.hash(&ids, 5)?);
    let ngrams = [0, 1, 3, 5].map(|n| ops.ngrams(n, &ids).unwrap());
    cases.add("[ops.ngrams(n, a) for n in [0, 1, 3, 5]]", &[&ids], ngrams.to_vec());

    cases.add("ops.position_encode(9, 6)", &[], ops.position_encode(9, 6, 10_000.0)?);
    cases.add("ops.position_encode(4, 5, 30)", &[], ops.position_encode(4, 5, 30.0)?);
    Ok(())
}

fn rearrangements(ops: &Ops, cases: &mut Cases) -> Result<()> {
    let x = random(&[6, 4], 0);
    cases.add("ops.tile(a, 3)", &[&x], ops.tile(&x, 3)?);

    let lengths = Tensor::new([3], vec![2, 0, 4])?;
    let padded = ops.pad(&Ragged::new(x.clone(), [2, 0, 4])?, 6)?;
    cases.add("ops.pad(ops.unflatten(a, b), round_to=3)", &[&x, &lengths], padded.clone());
    cases.add("ops.insert_into((3, 6, 4), ops.unflatten(a, b))", &[&x, &lengths], padded.clone());
    let unpadded = Sequences::from(ops.unpad(&padded, &[2, 1, 4])?);
    cases.add("ops.unpad(a, [2, 1, 4])", &[&padded], unpadded);
    Ok(())
}

fn updates(ops: &Ops, cases: &mut Cases) -> Result<()> {
    let x = random(&[6, 4], 0);
    let y = random(&[6, 4], 1);
    cases.add("ops.clip_gradient(a, 0.5)", &[&x], ops.clip_gradient(&x, 0.5)?);
    cases.add("ops.clip_gradient(a, 50.0)", &[&x], ops.clip_gradient(&x, 50.0)?);

    let mut average = x.clone();
    ops.update_averages(&mut average, &y, 3, 0.9999)?;
    cases.add("[ops.update_averages(a, b, 3), a][1]", &[&x, &y], average);

    // Any positive numbers will do for the two moments.
    let moment = ops.softmax(&x, 2.0)?;
    let mut state = [x.clone(), y.clone(), moment.clone(), moment.clone()];
    let [weights, gradient, first, second] = state.each_mut();
    ops.adam(weights, gradient, [first, second], [0.8, 0.9], 0.01, 0.1)?;
    cases.add(
        "[*ops.adam(a.ravel(), b.ravel(), c.flatten(), c.flatten(), 0.8, 0.9, 0.01, 0.1)]",
        &[&x, &y, &moment],
        state.map(|tensor| tensor.reshape([24]).unwrap()).to_vec(),
    );
    Ok(())
}

#[test]
fn computations_agree() -> Result<()> {
    let mut cases = Cases::default();
    for add_cases in [activations, softmaxes, maxima, ids_and_positions, rearrangements, updates] {
        add_cases(&Ops::cpu(), &mut cases)?;
    }
    let rows = cases.0.into_iter().map(|case| (case.expression.clone(), case)).collect();
    let request = |case: &Case| {
        let arguments: Json = case.arguments.iter().map(encode_tensor).collect();
        json!({"expression": case.expression, "arguments": arguments})
    };
    check_all(replies("compute", rows, request), |(case, thinc)| {
        close("result", &thinc, &encode(&case.ours))
    });
    Ok(())
}

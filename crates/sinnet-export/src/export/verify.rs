//! Comparing an exported file with the live model.

use sinnet::{Error, Mode, Node, Ops, RandomStream, Result, Value};

use super::batches::{Variation, flatten};
use super::tensors::{LENGTHS, to_onnx};
use sinnet_onnx::Evaluator;
use sinnet_onnx::{DataType, Model};
use sinnet_onnx::{OutputReport, Tolerance};

/// The sequences of the batches besides the example. A model on plain arrays gets as many rows.
const BATCHES: [&[usize]; 4] = [&[1], &[2, 7, 1, 4], &[3, 0, 5, 0], &[6, 6]];

pub(super) fn verify(
    live: &Node,
    exported: &Model,
    example: &Value,
    evaluator: &Evaluator,
) -> Result<()> {
    let unchecked = |error: Error| {
        Error::invalid(format!(
            "the export cannot be checked, since {} fails on it: {error}",
            evaluator.name()
        ))
    };
    let mut session = evaluator.load(exported).map_err(unchecked)?;
    let are_lengths: Vec<bool> =
        exported.graph.inputs.iter().map(|input| input.name.starts_with(LENGTHS)).collect();
    let predict = |x: Value| -> Result<_> {
        let (y, _) = live.call(x.to_ops(&live.ops())?, Mode::Predict)?;
        Ok((x, flatten(&y.to_ops(&Ops::cpu())?, false)?))
    };
    let vary = |(seed, lengths): (u64, &[usize])| {
        let variation = |changes_values| Variation {
            lengths,
            changes_values,
            are_lengths: are_lengths.iter(),
            random: RandomStream::new(seed),
        };
        [true, false]
            .into_iter()
            .find_map(|changes| variation(changes).of(example).and_then(predict).ok())
    };
    let mut tallies = vec![OutputReport::default(); exported.graph.outputs.len()];
    for (x, expected) in
        std::iter::once(predict(example.clone())?).chain((0..).zip(BATCHES).filter_map(vary))
    {
        let mut inputs = Vec::new();
        for ((tensor, input), &is_lengths) in
            flatten(&x, true)?.iter().zip(&exported.graph.inputs).zip(&are_lengths)
        {
            let tensor = to_onnx(tensor)?;
            inputs.push((
                input.name.clone(),
                is_lengths
                    .then(|| sinnet_onnx::cast(&tensor, DataType::I64))
                    .flatten()
                    .unwrap_or(tensor)
                    .into(),
            ));
        }
        for ((expected, actual), tally) in
            expected.iter().zip(session(&inputs).map_err(unchecked)?).zip(&mut tallies)
        {
            let expected = if let sinnet_onnx::Value::Tensor(actual) = &actual
                && actual.data_type() == DataType::I64
            {
                let tensor = to_onnx(expected)?;
                sinnet_onnx::cast(&tensor, DataType::I64).unwrap_or(tensor)
            } else {
                to_onnx(expected)?
            };
            // Two runtimes round differently throughout, so the error grows with the largest output.
            let largest = expected
                .floats()
                .into_iter()
                .flatten()
                .filter(|y| y.is_finite())
                .fold(1.0, |largest, y| y.abs().max(largest));
            let form = Tolerance { rtol: 0.0, atol: 1e-4 * largest }.judge(
                &expected.into(),
                &actual,
                tally,
            );
            let error = tally
                .largest_error
                .as_ref()
                .filter(|_| tally.differing > 0)
                .map(|error| format!("the largest error is {error}"));
            if let Some(cause) = form.err().or(error) {
                return Err(Error::invalid(format!(
                    "the export differs from the model in {}: {cause}",
                    evaluator.name()
                )));
            }
        }
    }
    match !tallies.is_empty() && tallies.iter().all(|tally| tally.compared > 0) {
        true => Ok(()),
        false => Err(Error::invalid(
            "the export cannot be checked, since an output is never finite: give another example",
        )),
    }
}

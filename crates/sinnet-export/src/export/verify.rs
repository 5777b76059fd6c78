//! Comparing an exported file with the live model, on the example and on batches of other sizes.

use sinnet::ops::difference::largest_finite_magnitude;
use sinnet::{
    DType, Error, Mode, Node, Ops, Ragged, RandomStream, Result, Sequences, Tensor, Value,
};
use sinnet_onnx::{DataType, Evaluator, Model, OutputReport, Tolerance, ValueInfo};

use super::batches::{Batch, input_tensors, lengths_tensor, row_tensors};
use crate::signature::is_lengths;
use crate::tensors::to_onnx_tensor;

/// The sequence lengths of the batches besides the example. A model on plain arrays gets as many rows.
const OTHER_BATCHES: [&[usize]; 4] = [&[1], &[2, 7, 1, 4], &[3, 0, 5, 0], &[6, 6]];
/// The error that is allowed, as a share of the largest output or of 1, whichever is more.
const RELATIVE_TOLERANCE: f64 = 1e-4;

/// An input, and the live model's outputs for it.
struct TestCase {
    input: Value,
    expected: Vec<Tensor>,
}

impl TestCase {
    fn new(live: &Node, input: Value) -> Result<Self> {
        let (output, _) = live.call(input.to_ops(&live.ops())?, Mode::Predict)?;
        Ok(Self { input, expected: row_tensors(&output.to_ops(&Ops::cpu())?)? })
    }
}

/// Fails unless `exported` gives the outputs of `live`, with some finite number in each to show it.
pub(super) fn verify(
    live: &Node,
    exported: &Model,
    example: &Value,
    evaluator: &Evaluator,
) -> Result<()> {
    let name = evaluator.name();
    let cannot_run = |error: Error| {
        Error::invalid(format!("the export cannot be checked, since {name} fails on it: {error}"))
    };
    let mut run = evaluator.load(exported).map_err(cannot_run)?;

    let declared_inputs = &exported.graph.inputs;
    let mut reports = vec![OutputReport::default(); exported.graph.outputs.len()];
    for case in test_cases(live, example, declared_inputs)? {
        let outputs = run(&named_inputs(&case.input, declared_inputs)?).map_err(cannot_run)?;
        for ((expected, actual), report) in case.expected.iter().zip(&outputs).zip(&mut reports) {
            if let Some(difference) = find_difference(expected, actual, report)? {
                return Err(Error::invalid(format!(
                    "the export differs from the model in {name}: {difference}"
                )));
            }
        }
    }
    if reports.is_empty() || reports.iter().any(|report| report.compared == 0) {
        return Err(Error::invalid(
            "the export cannot be checked, since an output is never finite: give another example",
        ));
    }
    Ok(())
}

/// The example, and each of the other batches that the live model accepts.
fn test_cases(live: &Node, example: &Value, declared: &[ValueInfo]) -> Result<Vec<TestCase>> {
    let mut cases = vec![TestCase::new(live, example.clone())?];
    for (seed, lengths) in (0..).zip(OTHER_BATCHES) {
        // A model may refuse new values, such as ids outside its table, and it may refuse the lengths,
        // such as an empty sequence. Neither says anything about the export.
        for values in [Values::Perturbed, Values::FromExample] {
            let random = RandomStream::new(seed);
            let mut sampler = Sampler { lengths, values, inputs: declared.iter(), random };
            if let Ok(input) = sampler.sample_like(example)
                && let Ok(case) = TestCase::new(live, input)
            {
                cases.push(case);
                break;
            }
        }
    }
    Ok(cases)
}

/// `x` as the inputs of the file.
fn named_inputs(x: &Value, declared: &[ValueInfo]) -> Result<Vec<(String, sinnet_onnx::Value)>> {
    let mut inputs = Vec::new();
    for (tensor, info) in input_tensors(x)?.iter().zip(declared) {
        let mut tensor = to_onnx_tensor(tensor)?;
        if is_lengths(info) {
            tensor = as_int64(tensor);
        }
        inputs.push((info.name.clone(), tensor.into()));
    }
    Ok(inputs)
}

/// A file has lengths as `int64`, where the model may have any integer type.
fn as_int64(tensor: sinnet_onnx::Tensor) -> sinnet_onnx::Tensor {
    sinnet_onnx::cast(&tensor, DataType::I64).unwrap_or(tensor)
}

/// Adds one output to its `report`, and says how it differs from `expected` if it does.
fn find_difference(
    expected: &Tensor,
    actual: &sinnet_onnx::Value,
    report: &mut OutputReport,
) -> Result<Option<String>> {
    let mut expected = to_onnx_tensor(expected)?;
    if let sinnet_onnx::Value::Tensor(actual) = actual
        && actual.data_type() == DataType::I64
    {
        expected = as_int64(expected);
    }
    // Two runtimes round differently throughout, so the error grows with the largest output.
    let largest = largest_finite_magnitude(&expected.floats().unwrap_or_default()).max(1.0);
    let tolerance = Tolerance { rtol: 0.0, atol: RELATIVE_TOLERANCE * largest };

    if let Err(other_type_or_shape) = tolerance.compare(&expected.into(), actual, report) {
        return Ok(Some(other_type_or_shape));
    }
    if report.differing > 0
        && let Some(error) = &report.largest_error
    {
        return Ok(Some(format!("the largest error is {error}")));
    }
    Ok(None)
}

/// What a sampled batch holds.
#[derive(Clone, Copy, PartialEq)]
enum Values {
    /// Rows of the example.
    FromExample,
    /// Rows of the example, with noise added to `f32` and with `u64` ids drawn anew.
    Perturbed,
}

/// Makes an input like the example, with sequences of other lengths.
struct Sampler<'a> {
    lengths: &'a [usize],
    values: Values,
    /// The file's inputs that are still to be made, which tell what each tensor of the example is for.
    inputs: std::slice::Iter<'a, ValueInfo>,
    random: RandomStream,
}

impl Sampler<'_> {
    fn sample_like(&mut self, example: &Value) -> Result<Value> {
        if let Value::Tuple(items) = example {
            let items: Result<_> = items.iter().map(|item| self.sample_like(item)).collect();
            return Ok(Value::Tuple(items?));
        }
        if self.inputs.next().is_some_and(is_lengths) {
            return Ok(lengths_tensor(self.lengths)?.into());
        }
        let batch = Batch::of(example)?;
        if batch.lengths.is_some() {
            // Sequences stand for two inputs: their rows and their lengths.
            self.inputs.next();
        }
        let rows = self.sample_rows(&batch.rows)?;
        Ok(match example {
            Value::Tensor(_) => rows.into(),
            Value::Sequences(_) => Sequences::new(rows, self.lengths)?.into(),
            Value::Padded(_) => Ops::cpu().to_padded(&Ragged::new(rows, self.lengths)?)?.into(),
            _ => Ragged::new(rows, self.lengths)?.into(),
        })
    }

    fn sample_rows(&mut self, example: &Tensor) -> Result<Tensor> {
        let row_count = self.lengths.iter().sum();
        let picks: Vec<usize> = (0..row_count).map(|_| self.random.below(example.rows())).collect();
        let mut rows = Ops::cpu().take_rows(example, &picks)?;
        if self.values == Values::FromExample {
            return Ok(rows);
        }
        match rows.dtype() {
            DType::F32 => {
                for value in rows.as_mut_slice::<f32>()? {
                    *value += self.random.normal() as f32;
                }
            }
            DType::U64 => rows.as_mut_slice()?.fill_with(|| self.random.next_u64()),
            _ => {}
        }
        Ok(rows)
    }
}

//! One suite that checks any backend against the plain reference, run in `f64`.

use std::fmt::Debug;

use crate::backend::{Adam, Step, StepState};
use crate::{Activation, DType, DropoutMask, Gradients, Ops, Ragged, RandomStream, Result, Tensor};

/// What [`check`] found.
#[derive(Debug, Default)]
pub struct Report {
    /// The number of cases that ran.
    pub cases: usize,
    /// A line for each case that failed.
    pub failures: Vec<String>,
}

/// Runs every operation on `ops` in the float type `dtype`, at sizes on both sides of each tile,
/// block and chunk boundary, and with empty inputs.
pub fn check(ops: &Ops, dtype: DType) -> Report {
    let mut suite = Suite { ops, dtype, report: Report::default() };
    products(&mut suite);
    blocks(&mut suite);
    rows(&mut suite);
    sequences(&mut suite);
    embeddings(&mut suite);
    optimizer_steps(&mut suite);
    suite.report
}

struct Suite<'a> {
    ops: &'a Ops,
    dtype: DType,
    report: Report,
}

impl Suite<'_> {
    fn case(
        &mut self,
        name: &str,
        size: impl Debug,
        run: impl Fn(&Ops, &mut Inputs) -> Result<Vec<Tensor>>,
    ) {
        self.report.cases += 1;
        let random = RandomStream::new(self.report.cases as u64);
        let outputs = |ops: &Ops, dtype| {
            run(ops, &mut Inputs { ops: ops.clone(), dtype, random: random.clone() })
        };
        let tolerance = if self.dtype == DType::F32 { 2e-5 } else { 1e-12 };
        let outcome = outputs(&Ops::reference(), DType::F64).and_then(|expected| {
            let actual = outputs(self.ops, self.dtype)?;
            let mut pairs = expected.iter().zip(&actual).enumerate();
            pairs.try_fold(None, |first, (index, (expected, actual))| {
                let found = difference(expected, actual, tolerance)?;
                Ok(first.or(found.map(|found| format!("output {index}: {found}"))))
            })
        });
        if let Some(failure) = outcome.unwrap_or_else(|error| Some(error.to_string())) {
            self.report.failures.push(format!("{name} {size:?}: {failure}"));
        }
    }
}

/// Floats may differ by `tolerance` times the largest expected value, and NaNs must coincide.
fn difference(expected: &Tensor, actual: &Tensor, tolerance: f64) -> Result<Option<String>> {
    if expected.shape() != actual.shape() || !expected.dtype().is_float() {
        return Ok((expected != actual).then(|| format!("expected {expected:?}, got {actual:?}")));
    }
    let (expected, actual) = (expected.to_f64_vec()?, actual.to_f64_vec()?);
    let bound = tolerance * expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let agree = |a: f64, b: f64| (a - b).abs() <= bound || (a.is_nan() && b.is_nan());
    let position = expected.iter().zip(&actual).position(|(&a, &b)| !agree(a, b));
    Ok(position.map(|at| format!("expected {} at {at}, got {}", expected[at], actual[at])))
}

/// Makes the same inputs for both sides.
struct Inputs {
    ops: Ops,
    dtype: DType,
    random: RandomStream,
}

impl Inputs {
    fn draw(
        &mut self,
        shape: &[usize],
        value: impl Fn(&mut RandomStream) -> f64,
    ) -> Result<Tensor> {
        let values = Tensor::from_fn(shape, |_| value(&mut self.random) as f32)?;
        self.ops.upload(&values.to_float(self.dtype)?)
    }

    fn floats(&mut self, shape: &[usize]) -> Result<Tensor> {
        self.draw(shape, |random| random.uniform(-2.0, 2.0))
    }

    /// Quarters, whose sums of products are exact: both sides pick the same winners, and ties occur.
    fn quarters(&mut self, shape: &[usize]) -> Result<Tensor> {
        self.draw(shape, |random| random.below(9) as f64 / 4.0 - 1.0)
    }

    fn with_nans(&mut self, shape: &[usize]) -> Result<Tensor> {
        self.draw(shape, |random| [f64::NAN, -1.0, 0.0, 0.5, 1.0, 2.0][random.below(6)])
    }

    /// Ids of one integer type, with repeats, and negative where the type allows.
    fn ids(&mut self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let mut bytes = Vec::new();
        for _ in 0..shape.iter().product() {
            let id = RandomStream::new(self.random.below(40) as u64).next_u64();
            bytes.extend_from_slice(&id.to_le_bytes()[..dtype.size()]);
        }
        self.ops.upload(&Tensor::from_le_bytes(shape, dtype, &bytes)?)
    }

    fn ragged(&mut self, lengths: &[usize], width: usize) -> Result<Ragged> {
        Ragged::new(self.floats(&[lengths.iter().sum(), width])?, lengths)
    }
}

fn with_gradients(y: Tensor, gradients: Gradients) -> Vec<Tensor> {
    vec![y, gradients.input, gradients.weights, gradients.bias]
}

fn products(suite: &mut Suite<'_>) {
    let sizes = [
        (0, 3, 2),
        (1, 1, 1),
        (2, 5, 17),
        (9, 31, 16),
        (10, 48, 7),
        (53, 70, 33),
        (151, 100, 50),
        (14, 801, 21),
    ];
    for size @ (rows, n_in, n_out) in sizes {
        for flags @ (transpose_a, transpose_b) in
            [(false, false), (false, true), (true, false), (true, true)]
        {
            suite.case("gemm", (size, flags), |ops, inputs| {
                let a = inputs.floats(&if transpose_a { [n_in, rows] } else { [rows, n_in] })?;
                let b = inputs.floats(&if transpose_b { [n_out, n_in] } else { [n_in, n_out] })?;
                Ok(vec![ops.gemm(&a, &b, transpose_a, transpose_b)?])
            });
        }
        suite.case("affine", size, |ops, inputs| {
            let (x, w) = (inputs.floats(&[rows, n_in])?, inputs.floats(&[n_out, n_in])?);
            let y = ops.affine(&x, &w, &inputs.floats(&[n_out])?)?;
            Ok(with_gradients(y, ops.backprop_affine(&inputs.floats(&[rows, n_out])?, &x, &w)?))
        });
        for pieces in [1, 2, 3, if rows < 10 { 256 } else { 5 }] {
            suite.case("maxout", (size, pieces), |ops, inputs| {
                let (x, w) =
                    (inputs.quarters(&[rows, n_in])?, inputs.quarters(&[n_out, pieces, n_in])?);
                let (y, winners) = ops.maxout(&x, &w, &inputs.quarters(&[n_out, pieces])?)?;
                let dy = inputs.floats(&[rows, n_out])?;
                Ok(with_gradients(y, ops.backprop_maxout(&dy, &winners, &x, &w)?))
            });
        }
    }
    suite.case("NaN is not hidden", (), |ops, inputs| {
        let (x, w) = (inputs.quarters(&[3, 2])?, inputs.quarters(&[40, 3, 2])?);
        let b = inputs.with_nans(&[40, 3])?;
        Ok(vec![
            ops.maxout(&x, &w, &b)?.0,
            ops.activate(Activation::Relu, &b)?,
            ops.softmax(&b, 1.0)?,
        ])
    });
}

/// A backend may fuse operations that follow each other, so they are checked in every order.
fn blocks(suite: &mut Suite<'_>) {
    const STAGES: [&str; 6] = ["norm", "drop", "add", "add a row", "norm backward", "overwrite"];
    let orders =
        (0..STAGES.len().pow(3)).map(|number| [1, 6, 36].map(|unit| STAGES[number / unit % 6]));
    for order in orders {
        suite.case("maxout, then", order, |ops, inputs| {
            let (mut x, w, b) = (
                inputs.quarters(&[3, 34])?,
                inputs.quarters(&[34, 2, 34])?,
                inputs.quarters(&[34, 2])?,
            );
            let (gain, bias) = (inputs.floats(&[34])?, inputs.floats(&[34])?);
            let mut outputs = vec![ops.maxout(&x, &w, &b)?.0];
            for stage in order {
                let last = &outputs[outputs.len() - 1];
                outputs.push(match stage {
                    "norm" => ops.layer_norm(last, &gain, &bias)?,
                    "drop" => ops.dropout(last, &DropoutMask::new(0.3, &mut inputs.random)?)?,
                    "add" => ops.add(&x, last)?,
                    "add a row" => ops.add(last, &bias)?,
                    "norm backward" => ops.backprop_layer_norm(last, &x, &gain)?.input,
                    _ => ops.accumulate(&mut x, last).map(|()| x.clone())?,
                });
            }
            Ok(outputs)
        });
    }
}

fn rows(suite: &mut Suite<'_>) {
    // More rows and values than the largest grid of a GPU has warps and threads.
    suite.case("tall", (), |ops, inputs| {
        let (x, ids) = (inputs.quarters(&[17_000, 33])?, inputs.ids(&[17_000], DType::U64)?);
        let sums = [ops.sum_rows(&x)?, Tensor::new([1], vec![ops.sum_squares(&x)?])?];
        Ok([sums, [ops.scale(&x, 2.0)?, ops.hash_embed(&x, &ids, 0)?]].concat())
    });
    for shape @ [rows, width] in [[0, 3], [1, 5], [7, 17], [3, 300], [401, 96]] {
        suite.case("arithmetic", shape, |ops, inputs| {
            let (a, b, row) =
                (inputs.floats(&shape)?, inputs.floats(&shape)?, inputs.floats(&[width])?);
            let mut total = a.clone();
            ops.accumulate(&mut total, &b)?;
            Ok(vec![
                ops.add(&a, &b)?,
                ops.subtract(&a, &b)?,
                ops.multiply(&a, &b)?,
                ops.subtract(&a, &row)?,
                ops.scale(&a, -0.3)?,
                ops.sum_rows(&a)?,
                Tensor::new([1], vec![ops.sum_squares(&a)?])?,
                ops.zeros_like(&a)?,
                total,
                a,
            ])
        });
        suite.case("relu", shape, |ops, inputs| {
            let (x, dy) = (inputs.quarters(&shape)?, inputs.floats(&shape)?);
            Ok(vec![
                ops.activate(Activation::Relu, &x)?,
                ops.backprop_activate(Activation::Relu, &dy, &x)?,
            ])
        });
        suite.case("layer_norm", shape, |ops, inputs| {
            let (x, gain) = (inputs.floats(&shape)?, inputs.floats(&[width])?);
            let y = ops.layer_norm(&x, &gain, &inputs.floats(&[width])?)?;
            Ok(with_gradients(y, ops.backprop_layer_norm(&inputs.floats(&shape)?, &x, &gain)?))
        });
        suite.case("softmax", shape, |ops, inputs| {
            let x = inputs.floats(&shape)?;
            Ok(vec![
                ops.softmax(&x, 1.0)?,
                ops.softmax(&x, 2.5)?,
                ops.softmax(&ops.scale(&x, 64.0)?, 1.0)?,
            ])
        });
        suite.case("cross_entropy", shape, |ops, inputs| {
            let guesses = inputs.draw(&shape, |random| random.uniform(0.0, 1.0))?;
            let (targets, mask) = (inputs.floats(&shape)?, inputs.quarters(&shape)?);
            let (gradient, loss) = ops.cross_entropy(&guesses, &targets, &mask, 0.25)?;
            let refuses_logits = ops.cross_entropy(&targets, &targets, &mask, 1.0).is_err();
            Ok(vec![
                gradient,
                Tensor::new([1], vec![loss])?,
                Tensor::new([1], vec![refuses_logits])?,
            ])
        });
        for rate in [0.0, 0.3, 1.0] {
            suite.case("dropout", (shape, rate), |ops, inputs| {
                let (x, mask) =
                    (inputs.floats(&shape)?, DropoutMask::new(rate, &mut inputs.random)?);
                Ok(vec![ops.dropout(&x, &mask)?, ops.dropout(&x, &mask.whole_columns())?])
            });
        }
        for dtype in [None, Some(DType::U8), Some(DType::I32), Some(DType::U64)] {
            suite.case("joining and slicing", (shape, dtype), |ops, inputs| {
                let mut part = |shape: &[usize]| match dtype {
                    Some(dtype) => inputs.ids(shape, dtype),
                    None => inputs.floats(shape),
                };
                let (a, beside, below) = (part(&shape)?, part(&[rows, 2])?, part(&[2, width])?);
                Ok(vec![
                    ops.concat_columns(&[&beside, &a, &beside])?,
                    ops.concat_rows(&[&below, &a, &below])?,
                    ops.slice_columns(&a, 1..width - 1)?,
                    ops.slice_rows(&a, rows / 3..rows)?,
                ])
            });
        }
    }
}

fn sequences(suite: &mut Suite<'_>) {
    let batches: [(&[usize], usize); 5] =
        [(&[], 2), (&[0, 0], 2), (&[1], 1), (&[2, 0, 1, 5, 2, 0], 3), (&[150, 3, 260], 96)];
    for batch @ (lengths, width) in batches {
        for reach in [0, 1, 3] {
            suite.case("seq2col", (batch, reach), |ops, inputs| {
                let y = ops.seq2col(&inputs.ragged(lengths, width)?, reach)?;
                let dx = ops.backprop_seq2col(&inputs.ragged(lengths, y.data().width())?, reach)?;
                Ok(vec![y.data().clone(), dx.data().clone()])
            });
        }
        suite.case("padding", batch, |ops, inputs| {
            let x = inputs.ragged(lengths, width)?;
            let (flat, padded) = (ops.flatten(&x, 2)?, ops.to_padded(&x)?);
            let restored = [ops.unflatten(&flat, lengths, 2)?, ops.to_ragged(&padded)?];
            Ok(vec![
                flat,
                padded.data().clone(),
                restored[0].data().clone(),
                restored[1].data().clone(),
            ])
        });
    }
}

fn embeddings(suite: &mut Suite<'_>) {
    for size @ (count, rows, width) in [(0, 4, 3), (5, 1, 1), (9, 7, 17), (300, 1000, 96)] {
        for dtype in [DType::U64, DType::I64, DType::U32, DType::I32, DType::U8] {
            suite.case("hash_embed", (size, dtype), |ops, inputs| {
                let (table, ids) = (inputs.floats(&[rows, width])?, inputs.ids(&[count], dtype)?);
                let (mut d_table, seed) =
                    (inputs.floats(&[rows, width])?, inputs.random.next_u64() as u32);
                ops.backprop_hash_embed(
                    &mut d_table,
                    &inputs.floats(&[count, width])?,
                    &ids,
                    seed,
                )?;
                Ok(vec![ops.hash_embed(&table, &ids, seed)?, d_table])
            });
        }
    }
}

fn optimizer_steps(suite: &mut Suite<'_>) {
    let sgd =
        Step { l2: 0.0, clip: 0.0, adam: None, learn_rate: 0.1, decay: 0.0, average_rate: None };
    let adam = Some(Adam { beta1: 0.875, beta2: 0.984375, eps: 1e-3 });
    let steps = [
        sgd,
        Step { l2: 0.1, clip: 1.0, average_rate: Some(0.3), ..sgd },
        Step { adam, clip: 1e6, decay: 0.01, ..sgd },
        Step { adam, l2: 0.1, clip: 1.0, average_rate: Some(0.3), ..sgd },
    ];
    for (len, step) in [0, 1, 37, 40_001].into_iter().flat_map(|len| steps.map(|step| (len, step)))
    {
        suite.case("step", (len, step), |ops, inputs| {
            let (mut weights, mut state) = (inputs.floats(&[len])?, StepState::default());
            let mut outputs = Vec::new();
            for _ in 0..3 {
                let mut gradient = inputs.floats(&[len])?;
                ops.step(&step, &mut weights, &mut gradient, &mut state)?;
                outputs.extend([weights.clone(), gradient]);
            }
            outputs.extend(
                [state.first_moment, state.second_moment, state.average].into_iter().flatten(),
            );
            Ok(outputs)
        });
    }
}

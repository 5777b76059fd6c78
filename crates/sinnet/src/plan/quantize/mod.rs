//! Quantized plans, whose dense layers multiply integers.
//!
//! 1. The full model predicts the sample, which gives the [`Reference`].
//! 2. The plan predicts it in `f32`, and records the range of each dense layer's input columns.
//! 3. The [`Search`] runs it with narrower precisions, and keeps those that stay near the reference.

mod compare;
mod report;
mod search;
mod ties;

use std::sync::Arc;

use compare::{Agreement, Expected, Reference};
pub use report::{Quantization, QuantizedLayer};
use search::{Candidate, MIN_ROWS_FOR_8_BITS, Outcome, Search};
use sinnet_ops::fused::Precision;

use super::precisions::{MatmulKey, Precisions, Recorder};
use super::{Passes, Plan};
use crate::{Data, Device, Error, Model, Node, Order, Result, Value};

/// Each input of a layer is turned into an integer, and each sum back into a float. With fewer
/// multiplications than this for each of those, that costs more than integer products save.
const MIN_PRODUCTS_PER_CONVERSION: usize = 20;

/// How [`compile_quantized_with`](Model::compile_quantized_with) makes a plan.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct QuantizeOptions {
    /// The smallest cosine that an output row may have with the full model's: 0.995 by default.
    pub min_cosine: f64,
    /// The plan's passes.
    pub passes: Passes,
}

impl Default for QuantizeOptions {
    fn default() -> Self {
        Self { min_cosine: 0.995, passes: Passes::default() }
    }
}

impl QuantizeOptions {
    /// Fails unless `min_cosine` is above 0 and at most 1.
    pub fn check(&self) -> Result<()> {
        if self.min_cosine > 0.0 && self.min_cosine <= 1.0 {
            return Ok(());
        }
        let expected = "a smallest cosine above 0 and at most 1, such as 0.995";
        Err(Error::mismatch(expected, self.min_cosine))
    }
}

impl<In: Data, Out: Data> Model<In, Out> {
    /// A [`Plan`] whose dense layers multiply 8-bit or 16-bit integers, which is faster and less exact.
    ///
    /// `sample` is a typical input. Each layer gets the narrowest precision with which every output
    /// row for the sample keeps a cosine of 0.995 with the full model's, with a margin to spare.
    /// [`Plan::quantization`] reports the choice. The model must be on the CPU.
    ///
    /// ```
    /// use sinnet::layers::{linear, relu};
    /// use sinnet::{Precision, RandomStream, Tensor};
    ///
    /// let mut random = RandomStream::new(0);
    /// let sample = Tensor::from_fn([100, 64], |_| random.normal() as f32)?;
    /// let model = relu(64) >> linear(16);
    /// model.initialize(&sample, None)?;
    ///
    /// let plan = model.compile_quantized(&sample)?;
    /// let report = plan.quantization().unwrap();
    /// assert!(report.cosine >= 0.995);
    /// assert_eq!(report.layers[0].precision, Precision::I8);
    /// # Ok::<(), sinnet::Error>(())
    /// ```
    pub fn compile_quantized(&self, sample: &In) -> Result<Plan<In, Out>> {
        self.compile_quantized_with(std::slice::from_ref(sample), QuantizeOptions::default())
    }

    /// The same, with a sample of any number of batches, and with another tolerance or other passes.
    pub fn compile_quantized_with(
        &self,
        batches: &[In],
        options: QuantizeOptions,
    ) -> Result<Plan<In, Out>> {
        Plan::take_and_quantize(self.copy()?, batches, options)
    }
}

impl<In: Data, Out: Data> Plan<In, Out> {
    /// The precision of each layer and the error on the sample, if this plan is
    /// [quantized](Model::compile_quantized).
    pub fn quantization(&self) -> Option<&Quantization> {
        self.quantization.as_deref()
    }

    /// A quantized plan that changes `model`, which nobody else may use.
    #[doc(hidden)]
    pub fn take_and_quantize(
        model: Model<In, Out>,
        batches: &[In],
        options: QuantizeOptions,
    ) -> Result<Self> {
        options.check()?;
        check_is_on_cpu(&model)?;
        let reference = predict_reference(&model, batches)?;
        let plan = Self::take(model, options.passes)?;
        let quantization = plan.choose_precisions(batches, &reference, options.min_cosine)?;
        Ok(plan.with_quantization(quantization))
    }

    /// This plan, which nobody else may have yet, with precisions that were chosen for its model.
    #[doc(hidden)]
    pub fn with_quantization(self, quantization: Quantization) -> Self {
        self.use_precisions_of(&quantization.layers, true);
        Self { quantization: Some(Arc::new(quantization)), ..self }
    }

    fn use_precisions_of(&self, layers: &[QuantizedLayer], checks_noise: bool) {
        self.start_anew(Precisions::Chosen(Arc::new(report::choices(layers, checks_noise))));
    }

    fn choose_precisions(
        &self,
        batches: &[In],
        reference: &Reference,
        min_cosine: f64,
    ) -> Result<Quantization> {
        let run_sample = || reference.compare(|at| Ok(self.predict(&batches[at])?.into_value()));

        let recorder = Arc::new(Recorder::default());
        self.start_anew(Precisions::Recording(recorder.clone()));
        let full_agreement = run_sample()?;
        if full_agreement.rows == 0 {
            return Err(Error::invalid(
                "the model gives no finite output for the sample, so there is nothing to quantize by",
            ));
        }
        let RecordedLayers { layers, candidates } = RecordedLayers::new(&self.model, &recorder);

        // With the check for noise, a layer could pass by multiplying every row again in `f32`.
        let measure = |precisions: &[Precision]| {
            self.use_precisions_of(&with_precisions(&layers, precisions), false);
            run_sample()
        };
        let allows_8_bits = reference.has_telling_rows(MIN_ROWS_FOR_8_BITS)?;
        let search =
            Search { candidates: &candidates, min_cosine, allows_8_bits, measure: &measure };
        let precisions = vec![Precision::F32; layers.len()];
        let best = search.run(Outcome { precisions, agreement: full_agreement })?;

        let mut layers = with_precisions(&layers, &best.precisions);
        for candidate in &candidates {
            layers[candidate.index].reason = search.reason_for(candidate, &best);
        }
        self.use_precisions_of(&layers, true);
        let Agreement { cosine, largest_error, rows, .. } = run_sample()?;
        Ok(Quantization { cosine, min_cosine, largest_error, rows, layers })
    }
}

fn check_is_on_cpu(model: &Node) -> Result<()> {
    for layer in model.walk(Order::PreOrder) {
        let device = layer.ops().device();
        if device != Device::Cpu {
            let message =
                format!("quantized plans run only on the CPU, and the model is on {device}");
            return Err(Error::invalid(message));
        }
    }
    Ok(())
}

fn predict_reference<In: Data, Out: Data>(
    model: &Model<In, Out>,
    batches: &[In],
) -> Result<Reference> {
    if batches.iter().all(|batch| is_empty(&batch.clone().into_value())) {
        return Err(Error::invalid("the sample is empty: quantizing needs some typical inputs"));
    }
    let mut outputs = Vec::new();
    for batch in batches {
        let output = model.predict(batch).map_err(|error| error.at("the sample for quantizing"))?;
        outputs.push(Expected::new(&output.into_value())?);
    }
    Reference::new(outputs)
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Tuple(items) | Value::List(items) => items.iter().all(is_empty),
        Value::String(_) | Value::Opaque(_) => false,
        _ => value.rows().is_ok_and(|rows| rows.is_empty()),
    }
}

/// The dense layers that ran for the sample.
struct RecordedLayers {
    /// All of them, in `f32`.
    layers: Vec<QuantizedLayer>,
    /// Those that are large enough to gain from integers.
    candidates: Vec<Candidate>,
}

impl RecordedLayers {
    fn new(model: &Node, recorder: &Recorder) -> Self {
        let nodes = model.walk(Order::PostOrder);
        let mut layers = Vec::new();
        let mut candidates = Vec::new();
        for (index, (key, input)) in recorder.inputs().into_iter().enumerate() {
            let mut reason = None;
            if !is_large_enough(key) {
                reason = Some("too small to gain".to_owned());
            } else if input.narrowest == Precision::F32 {
                reason = Some("too wide for integer sums".to_owned());
            } else {
                let work = input.rows as f64 * key.weight_count as f64;
                let gains_from_8_bits = input.narrowest == Precision::I8;
                candidates.push(Candidate { index, work, gains_from_8_bits });
            }
            layers.push(QuantizedLayer {
                path: model.locate(&nodes[key.layer], Error::invalid("")).layer_path(),
                weight_count: key.weight_count,
                precision: Precision::F32,
                reason,
                position: key.layer,
                input_ranges: input.ranges.of_usual_rows(),
            });
        }
        Self { layers, candidates }
    }
}

fn is_large_enough(key: MatmulKey) -> bool {
    let sums = key.weight_count / key.input_width;
    key.weight_count >= MIN_PRODUCTS_PER_CONVERSION * (key.input_width + sums)
}

fn with_precisions(layers: &[QuantizedLayer], precisions: &[Precision]) -> Vec<QuantizedLayer> {
    let mut layers = layers.to_vec();
    for (layer, &precision) in layers.iter_mut().zip(precisions) {
        layer.precision = precision;
    }
    layers
}

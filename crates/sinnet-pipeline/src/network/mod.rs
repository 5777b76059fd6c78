//! A component's network: its compiled plan, and how documents become its input.

mod features;
mod pages;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

pub(crate) use features::Features;
pub(crate) use pages::{Batch, Pages, Part};
use sinnet::{
    AnyModel, Data, Error, Node, Order, Passes, Plan, QuantizeOptions, Ragged, Result, Tensor,
    Value,
};
use sinnet_text::{Doc, Span, Vocab};
use sinnet_transformer::Encoder;

/// The memory of a network's cache of words. It holds about 4,000, which are most of any text.
const CACHE_BYTES: usize = 16 << 20;

/// What a network gives a row of scores for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    Token,
    Text,
    /// Such a network takes a pair: the texts, and the rows of each span.
    Span,
}

pub(crate) struct Network {
    model: AnyModel,
    plan: Plan<Value, Value>,
    features: Features,
    vocab: Arc<Vocab>,
    unit: Unit,
    /// The number of values in a row of its output.
    width: usize,
    /// How many tokens on each side can affect a token's output.
    window_radius: usize,
    is_compiled: OnceLock<()>,
}

/// A pipeline should start quickly and stay small.
fn passes(features: &Features) -> Passes {
    if features.encoder().is_some() {
        return Encoder::passes();
    }
    let mut passes = Passes::default();
    // Folding would add half to the time and the memory of loading, and save under a tenth later.
    passes.fold_tables = false;
    passes.cache_bytes = CACHE_BYTES;
    passes
}

impl Network {
    /// `model` has its weights, and should give `width` values for each `unit`. If there is a
    /// `sample`, a network for tokens is quantized on it.
    pub(crate) fn new(
        model: AnyModel,
        vocab: &Arc<Vocab>,
        unit: Unit,
        width: usize,
        sample: &[Doc],
    ) -> Result<Self> {
        if width == 0 {
            return Err(Error::invalid("it has no labels"));
        }
        let features = Features::bind(&model, vocab)?;
        let mut window_radius = 0usize;
        for layer in model.walk(Order::PreOrder) {
            if layer.name() == "expand_window" {
                window_radius = window_radius.saturating_add(layer.get_attr("window_size")?);
            }
        }
        let plan = model.compile_with(passes(&features))?;
        let vocab = vocab.clone();
        let is_compiled = OnceLock::new();
        let mut network =
            Self { model, plan, features, vocab, unit, width, window_radius, is_compiled };
        if unit == Unit::Token && !sample.is_empty() {
            network.quantize(sample)?;
        }
        Ok(network)
    }

    fn quantize(&mut self, sample: &[Doc]) -> Result<()> {
        let batch = Batch::new(sample);
        let mut inputs = Vec::new();
        for tokens in batch.pages(self.page_tokens()) {
            let texts = Part::texts(&batch.parts(tokens, self.window_radius, 0));
            inputs.push(self.features.input(&texts)?.into_value());
        }
        let mut options = QuantizeOptions::default();
        options.passes = passes(&self.features);
        self.plan = self.model.compile_quantized_with(&inputs, options)?;
        Ok(())
    }

    /// A row for each token or each text. No text may be empty.
    pub(crate) fn predict(&self, texts: &[Span<'_>]) -> Result<Tensor> {
        self.run(&self.features.input(texts)?.into_value())
    }

    /// A row for each span. `rows` has the numbers of each span's tokens among those of all `texts`.
    pub(crate) fn predict_spans(&self, texts: &[Span<'_>], rows: Ragged) -> Result<Tensor> {
        self.run(&(self.features.input(texts)?, rows).into_value())
    }

    fn run(&self, input: &Value) -> Result<Tensor> {
        let output = self.plan.predict(input)?.rows()?.clone();
        if output.width() != self.width {
            return Err(Error::mismatch(
                format!("a network of {} outputs", self.width),
                output.width(),
            ));
        }
        Ok(output)
    }

    /// Has the plan pack its weights, which it otherwise does at its first input.
    pub(crate) fn compile(&self) -> Result<()> {
        if self.is_compiled.get().is_none() {
            self.run(&self.probe()?)?;
            self.is_compiled.get_or_init(|| ());
        }
        Ok(())
    }

    /// The steps of its plan.
    pub(crate) fn describe(&self) -> Result<String> {
        self.plan.describe(&self.probe()?)
    }

    /// An input of one token.
    fn probe(&self) -> Result<Value> {
        let mut doc = Doc::from_words(self.vocab.clone(), [("a", false)])?;
        if let Some(width) = self.features.context_width() {
            doc.set_tensor(width, vec![0.0; width])?;
        }
        let input = self.features.input(&[doc.as_span()])?;
        if self.unit != Unit::Span {
            return Ok(input.into_value());
        }
        Ok((input, Ragged::new(Tensor::new([1], vec![0i64])?, [1])?).into_value())
    }

    pub(crate) fn width(&self) -> usize {
        self.width
    }

    pub(crate) fn window_radius(&self) -> usize {
        self.window_radius
    }

    pub(crate) fn encoder(&self) -> Option<&Encoder> {
        self.features.encoder().map(Arc::as_ref)
    }

    /// Whether it reads nothing that a component gives, so that it would say the same at any time.
    pub(crate) fn reads_only_words(&self) -> bool {
        self.features.are_only_of_words()
    }

    pub(crate) fn weight_count(&self) -> usize {
        let count = |layer: &Node| -> usize {
            let params = layer.param_names().into_iter();
            params.filter_map(|name| layer.maybe_get_param(&name)).map(|param| param.len()).sum()
        };
        self.model.walk(Order::PreOrder).iter().map(count).sum()
    }
}

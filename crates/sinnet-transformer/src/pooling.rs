//! The layers that turn a text's subwords into one vector.

use sinnet::layers::{
    activation, array_getitem, concatenate, linear, reduce_first, reduce_last, reduce_max,
    reduce_mean,
};
use sinnet::lower::{Op, Traced};
use sinnet::ops::{Activation, Reduction};
use sinnet::{Backprop, Lowering, Mode, Model, Node, Ragged, Result, Tensor};

use crate::settings::{Modules, Step};
use crate::weights::Slot;

/// A folder's pooling, with the steps after it.
pub(crate) struct Pooling {
    pub(crate) model: Model<Ragged, Tensor>,
    /// The width of the vectors.
    pub(crate) width: usize,
    /// For each dense layer, its subfolder and its params.
    pub(crate) weights: Vec<(String, [Slot; 2])>,
}

impl Pooling {
    pub(crate) fn new(modules: &Modules, encoder_width: usize) -> Self {
        let mut model = match modules.reductions[..] {
            [only] => reduce(only),
            _ => concatenate(modules.reductions.iter().copied().map(reduce)),
        };
        let mut width = encoder_width * modules.reductions.len();
        let mut weights = Vec::new();
        for step in &modules.steps {
            match step {
                Step::Normalize => model = model >> unit_length(),
                Step::Dense { folder, width: new_width, activation: function } => {
                    let layer = dense(width, *new_width);
                    weights.push((folder.clone(), Slot::dense("linear", &layer)));
                    width = *new_width;
                    model = model >> layer;
                    if let Some(function) = function {
                        model = model >> activation(*function);
                    }
                }
            }
        }
        if let Some(kept) = modules.kept_width.filter(|&kept| kept < width) {
            model = model >> array_getitem([(..).into(), (0..kept as i64).into()]);
            width = kept;
        }
        // As with the body, `initialize` must not replace the weights.
        let model = model.with_init(|_, _, _| Ok(()));
        Self { model, width, weights }
    }
}

/// A linear layer whose dims are set, so that it can be given its weights.
pub(crate) fn dense(input_width: usize, output_width: usize) -> Model<Tensor, Tensor> {
    linear(output_width).with_dim("nI", input_width)
}

fn reduce(reduction: Reduction) -> Model<Ragged, Tensor> {
    match reduction {
        Reduction::First => reduce_first(),
        Reduction::Last => reduce_last(),
        Reduction::Max => reduce_max(),
        _ => reduce_mean(),
    }
}

/// From a row's sum of squares to the factor that gives it a length of 1. A length below 1e-12 counts
/// as that, so zeros stay zeros.
const TO_FACTOR: [Activation; 3] =
    [Activation::clip(1e-24, f64::INFINITY), Activation::Sqrt, Activation::Reciprocal];

/// Divides each row of `(rows, width)` by its Euclidean length.
fn unit_length() -> Model<Tensor, Tensor> {
    Model::new("unit_length", forward).with_lowering(lower)
}

fn forward(node: &Node, x: Tensor, _: Mode) -> Result<(Tensor, Backprop<Tensor, Tensor>)> {
    let ops = node.ops();
    let mut factors = ops.row_dots(&x, &x)?;
    for function in TO_FACTOR {
        factors = ops.activate(function, &factors)?;
    }
    let y = ops.scale_rows(&x, &factors)?;
    let directions = y.clone();
    let backprop = move |dy: Tensor| {
        // A change along a row's own direction alters only its length, and so has no effect.
        let along = ops.scale_rows(&directions, &ops.row_dots(&dy, &directions)?)?;
        Ok(ops.scale_rows(&ops.subtract(&dy, &along)?, &factors)?)
    };
    Ok((y, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, _: &Node, x: Traced) -> Result<Traced> {
    let graph = &mut *lowering.graph;
    let x = x.tensor()?;
    let ones = Tensor::from_fn([graph.matrix_width(x)?], |_| 1.0f32)?;
    let squares = graph.multiply(x, x)?;
    let mut factors = graph.dot(squares, &ones, 0.0)?;
    for function in TO_FACTOR {
        factors = graph.activate(function, factors)?;
    }
    Ok(Traced::Tensor(graph.push_same_type(Op::ScaleRows, &[x, factors])))
}

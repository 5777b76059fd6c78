//! Long short-term memory.

use super::Forward;
use super::dense::weights_signature;
use super::dropout::OwnDropout;
use crate::config::checked::{Rate, count, size};
use crate::config::{Arguments, Registry};
use crate::initializers::{Initializer, glorot_uniform_init, zero_init};
use crate::lower::{Op, Traced};
use crate::{Backprop, Error, Lowering, Mode, Model, Node, Ops, Padded, Result, Tensor, Value};

/// The dims that the shapes of both params depend on.
const DIMS: [&str; 4] = ["nI", "nO", "depth", "dirs"];
const GATES: usize = 4;

/// A stack of LSTM layers, from `(steps, batch, nI)` to `(steps, batch, nO)`.
///
/// Its params are `LSTM` and `HC0`: the weights and the starting state of [`Ops::lstm`].
///
/// ```
/// use sinnet::layers::{Lstm, with_padded};
/// use sinnet::{Sequences, Tensor};
///
/// let model = with_padded(Lstm::new(8).bi(true).depth(2).build());
/// let x = Sequences::new(Tensor::new([3, 1], vec![0.5f32, 1.0, 2.0])?, &[1, 2])?;
/// model.initialize(&x, None)?;
/// assert_eq!(model.predict(&x)?.data().shape(), [3, 8]);
/// # Ok::<(), sinnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Lstm {
    n_out: Option<usize>,
    directions: usize,
    depth: usize,
    dropout: f64,
    weights: Initializer,
    biases: Initializer,
    /// Thinc's form, in which two directions and an odd `nO` give an output that is one narrower.
    rounds_width_down: bool,
}

impl Lstm {
    /// One layer that reads forwards, with Glorot's uniform weights and no bias at first.
    pub fn new(n_out: impl Into<Option<usize>>) -> Self {
        Self {
            n_out: n_out.into(),
            directions: 1,
            depth: 1,
            dropout: 0.0,
            weights: glorot_uniform_init(),
            biases: zero_init(),
            rounds_width_down: false,
        }
    }

    /// Reads both ways. Each direction gives half of `nO`, which must be even.
    pub fn bi(self, bi: bool) -> Self {
        Self { directions: if bi { 2 } else { 1 }, ..self }
    }

    /// Sets the number of layers.
    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// In training, drops weights at this rate, the same ones for the whole batch.
    pub fn dropout(self, dropout: f64) -> Self {
        Self { dropout, ..self }
    }

    /// Changes where the first weights of each gate come from.
    pub fn weights(self, weights: Initializer) -> Self {
        Self { weights, ..self }
    }

    /// Changes where the first biases of each gate come from.
    pub fn biases(self, biases: Initializer) -> Self {
        Self { biases, ..self }
    }

    /// The layer.
    pub fn build(self) -> Model<Padded, Padded> {
        Model::new("lstm", forward)
            .with_lowering(lower)
            .with_dim("nO", self.n_out)
            .with_dim("nI", None)
            .with_dim("depth", self.depth)
            .with_dim("dirs", self.directions)
            .with_shaped_param("LSTM", &DIMS, |dims| Sizes::new(dims).weights_shape(), zero_init())
            .with_shaped_param("HC0", &DIMS, |dims| Sizes::new(dims).start_shape(), zero_init())
            .with_attr("registry_name", "LSTM.v1")
            .with_attr("dropout_rate", self.dropout)
            .with_init(move |node, x, y| self.init(node, x, y))
    }

    fn init(&self, node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
        node.infer_dim("nI", x)?;
        node.infer_dim("nO", y)?;
        node.allocate_params()?;
        let dims = DIMS.iter().map(|dim| node.get_dim(dim)).collect::<Result<Vec<_>>>()?;
        let sizes = Sizes::new(&dims);
        if sizes.depth == 0 || sizes.directions == 0 || sizes.width == 0 {
            return Err(Error::invalid(
                "an LSTM needs a depth of 1 or more, and an output for each direction",
            ));
        }
        let n_out = node.get_dim("nO")?;
        if sizes.width * sizes.directions != n_out && !self.rounds_width_down {
            return Err(Error::mismatch("an even nO, since each direction gives half", n_out));
        }
        node.set_param("LSTM", self.sample_weights(node, &sizes)?)
    }

    /// All weights as one vector, in the order of [`Ops::lstm`]. Each gate is drawn on its own, so
    /// that an initializer sees that gate's shape.
    fn sample_weights(&self, node: &Node, sizes: &Sizes) -> Result<Tensor> {
        let Sizes { n_in, width, depth, directions } = *sizes;
        let mut random = node.random();
        let mut parts = Vec::new();
        for cell in 0..depth * directions {
            let is_first_layer = cell < directions;
            let input_width = if is_first_layer { n_in } else { width * directions };
            // The weights and biases for the input, and then those for the hidden state.
            let blocks = [
                (&self.weights, vec![width, input_width]),
                (&self.biases, vec![width]),
                (&self.weights, vec![width, width]),
                (&self.biases, vec![width]),
            ];
            for (initializer, shape) in blocks {
                for _ in 0..GATES {
                    let gate = initializer.sample(&shape, &mut random)?;
                    parts.push(gate.reshape([gate.len()])?);
                }
            }
        }
        Ok(Ops::cpu().join(&parts)?.data().clone())
    }
}

struct Sizes {
    n_in: usize,
    /// Of one direction's output.
    width: usize,
    depth: usize,
    directions: usize,
}

impl Sizes {
    /// From the values of [`DIMS`].
    fn new(dims: &[usize]) -> Self {
        let directions = dims[3];
        Self { n_in: dims[0], width: dims[1] / directions.max(1), depth: dims[2], directions }
    }

    fn weights_shape(&self) -> Vec<usize> {
        vec![Ops::lstm_weight_count(self.n_in, self.width, self.depth, self.directions)]
    }

    /// The hidden state and the cell, for each layer and direction.
    fn start_shape(&self) -> Vec<usize> {
        vec![2, self.depth, self.directions, self.width]
    }
}

fn forward(node: &Node, x: Padded, mode: Mode) -> Forward<Padded, Padded> {
    let node = node.clone();
    let ops = node.ops();
    let dropout = OwnDropout::draw(&node, mode)?;
    let weights = mode.keep(dropout.apply(node.get_param("LSTM")?)?)?;
    let start = mode.keep(node.get_param("HC0")?)?;
    let (rows, state) = ops.lstm(&ops.pack(&x)?, &weights, &start)?;
    let y = ops.unpack(&rows, &x)?;
    let backprop = move |dy: Padded| {
        let gradients = ops.backprop_lstm(ops.pack(&dy)?.data(), &state)?;
        node.inc_grad("LSTM", &dropout.apply(gradients.weights)?)?;
        node.inc_grad("HC0", &gradients.start)?;
        Ok(ops.unpack(&gradients.input, &dy)?)
    };
    Ok((y, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let Traced::Padded { data, lengths, columns } = x else { return Err(x.is_not("a Padded")) };
    let weights = lowering.param(node, "LSTM")?;
    let start = lowering.param(node, "HC0")?;
    let graph = &mut *lowering.graph;
    let rows = graph.unpad(data, lengths, columns);
    let layers = Ops::cpu().lstm_parts(graph.matrix_width(rows)?, &weights, &start)?;
    let directions = layers[0].len();
    let output = graph.type_of(rows).with_width(directions * start.width());
    let y = graph.push(Op::Lstm { weights, start }, [rows, lengths], output);
    graph.pad(y, lengths, Some(columns))
}

pub(super) fn register(registry: &mut Registry) {
    let signature =
        weights_signature().optional("bi", false).optional("depth", 1).optional("dropout", 0.0);
    registry.register_layer("LSTM.v1", signature.clone(), |args| {
        configure(Lstm { rounds_width_down: true, ..Lstm::new(size(args, "nO")?) }, args)
    });
    registry
        .register_layer("LSTM.v2", signature, |args| configure(Lstm::new(size(args, "nO")?), args));
}

fn configure(lstm: Lstm, args: &Arguments<'_>) -> Result<Model<Padded, Padded>> {
    let mut lstm = lstm.bi(args.get("bi")?).depth(count(args, "depth")?);
    let Rate(rate) = args.get("dropout")?;
    lstm.dropout = rate;
    if let Some(initializer) = args.get("init_W")? {
        lstm.weights = initializer;
    }
    if let Some(initializer) = args.get("init_b")? {
        lstm.biases = initializer;
    }
    Ok(lstm.build().with_dim("nI", size(args, "nI")?))
}

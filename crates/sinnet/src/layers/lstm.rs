use super::Forward;
use super::dropout::own_dropout;
use crate::initializers::{Initializer, glorot_uniform_init, zero_init};
use crate::layers::Kind;
use crate::{Backprop, Error, Mode, Model, Node, Ops, Padded, Result, Value};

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
        Self { directions: 1 + usize::from(bi), ..self }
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

    /// Thinc's form, in which two directions and an odd `nO` give an output that is one narrower.
    pub(crate) fn v1(self) -> Self {
        Self { rounds_width_down: true, ..self }
    }

    /// The layer.
    pub fn build(self) -> Model<Padded, Padded> {
        const DIMS: [&str; 4] = ["nI", "nO", "depth", "dirs"];
        Model::new("lstm", forward)
            .of_kind(Kind::Lstm)
            .with_dim("nO", self.n_out)
            .with_dim("nI", None)
            .with_dim("depth", self.depth)
            .with_dim("dirs", self.directions)
            .with_shaped_param(
                "LSTM",
                &DIMS,
                |dims| {
                    vec![Ops::lstm_weight_count(
                        dims[0],
                        dims[1] / dims[3].max(1),
                        dims[2],
                        dims[3],
                    )]
                },
                zero_init(),
            )
            .with_shaped_param(
                "HC0",
                &DIMS,
                |dims| vec![2, dims[2], dims[3], dims[1] / dims[3].max(1)],
                zero_init(),
            )
            .with_attr("registry_name", "LSTM.v1")
            .with_attr("dropout_rate", self.dropout)
            .with_init(move |node, x, y| self.init(node, x, y))
    }

    fn init(&self, node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
        node.infer_dim("nI", x)?;
        node.infer_dim("nO", y)?;
        node.allocate_params()?;
        let (depth, directions) = (node.get_dim("depth")?, node.get_dim("dirs")?);
        let width = node.get_dim("nO")?.checked_div(directions).unwrap_or(0);
        if depth == 0 || width == 0 {
            return Err(Error::invalid(
                "an LSTM needs a depth of 1 or more, and an output for each direction",
            ));
        }
        let n_out = node.get_dim("nO")?;
        if width * directions != n_out && !self.rounds_width_down {
            return Err(Error::mismatch("an even nO, since each direction gives half", n_out));
        }
        let (mut parts, mut random) = (Vec::new(), node.random());
        for index in 0..depth * directions {
            let n_in = if index < directions { node.get_dim("nI")? } else { width * directions };
            let (input, hidden) = ([width, n_in], [width, width]);
            let blocks = [
                (&self.weights, &input[..]),
                (&self.biases, &[width]),
                (&self.weights, &hidden),
                (&self.biases, &[width]),
            ];
            for (initializer, shape) in blocks.into_iter().flat_map(|block| [block; 4]) {
                let gate = initializer.sample(shape, &mut random)?;
                parts.push(gate.reshape([gate.len()])?);
            }
        }
        node.set_param("LSTM", Ops::cpu().join(&parts)?.data().clone())
    }
}

fn forward(node: &Node, x: Padded, mode: Mode) -> Forward<Padded, Padded> {
    let (node, ops, masked) = (node.clone(), node.ops(), own_dropout(node, mode, |mask| mask)?);
    let weights = mode.keep(masked(node.get_param("LSTM")?)?)?;
    let start = mode.keep(node.get_param("HC0")?)?;
    let (rows, state) = ops.lstm(&ops.pack(&x)?, &weights, &start)?;
    let y = ops.unpack(&rows, &x)?;
    let backprop = move |dy: Padded| {
        let gradients = ops.backprop_lstm(ops.pack(&dy)?.data(), &state)?;
        node.inc_grad("LSTM", &masked(gradients.weights)?)?;
        node.inc_grad("HC0", &gradients.start)?;
        Ok(ops.unpack(&gradients.input, &dy)?)
    };
    Ok((y, Backprop::new(backprop)))
}

//! The kernels behind Python's `Ops`.

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use sinnet::ops::{Activation, DropoutMask, LstmState, Reduced, Reduction};
use sinnet::{DType, Device, Ops, Padded, Ragged, RandomStream, Sequences, Tensor};

use crate::calls::in_engine;
use crate::convert::arrays::{Array, InPlace};
use crate::convert::values::{Typed, to_sizes};
use crate::errors::Result;

#[pyclass(frozen, name = "Ops", module = "sinnet._native")]
pub(crate) struct PyOps(pub(crate) Ops);

/// The number of a GPU, or `None` for the CPU, which is how Python names a device.
pub(crate) fn gpu_id(device: Device) -> Option<usize> {
    match device {
        Device::Cuda(number) => Some(number),
        _ => None,
    }
}

/// What an LSTM's forward pass keeps for its backward pass.
#[pyclass(frozen, name = "LstmState", module = "sinnet._native")]
struct PyLstmState(LstmState);

/// A function of each value, with its settings.
#[pyclass(frozen, name = "Activation", module = "sinnet._native")]
pub(crate) struct PyActivation(Activation);

#[pymethods]
impl PyActivation {
    #[classattr]
    const DISH: Self = Self(Activation::Dish);
    #[classattr]
    const ERF: Self = Self(Activation::Erf);
    #[classattr]
    const GELU: Self = Self(Activation::Gelu);
    #[classattr]
    const GELU_APPROX: Self = Self(Activation::GeluApprox);
    #[classattr]
    const HARD_SIGMOID: Self = Self(Activation::HARD_SIGMOID);
    #[classattr]
    const HARD_SWISH: Self = Self(Activation::HardSwish);
    #[classattr]
    const HARD_SWISH_MOBILENET: Self = Self(Activation::HardSwishMobilenet);
    #[classattr]
    const HARD_TANH: Self = Self(Activation::HARD_TANH);
    #[classattr]
    const RELU: Self = Self(Activation::Relu);
    #[classattr]
    const SECH_SQUARED: Self = Self(Activation::SechSquared);
    #[classattr]
    const SIGMOID: Self = Self(Activation::Sigmoid);
    #[classattr]
    const SWISH: Self = Self(Activation::Swish);

    #[staticmethod]
    fn clipped_linear(slope: f64, offset: f64, min: f64, max: f64) -> Self {
        Self(Activation::ClippedLinear { slope, offset, min, max })
    }

    #[staticmethod]
    fn mish(threshold: f64) -> Self {
        Self(Activation::Mish { threshold })
    }
}

/// A way to pool the rows of a sequence into one.
#[pyclass(
    frozen,
    from_py_object,
    name = "Reduction",
    module = "sinnet._native",
    rename_all = "SCREAMING_SNAKE_CASE"
)]
#[derive(Clone, Copy)]
pub(crate) enum PyReduction {
    Sum,
    Mean,
    Max,
    First,
    Last,
}

impl From<PyReduction> for Reduction {
    fn from(reduction: PyReduction) -> Self {
        match reduction {
            PyReduction::Sum => Self::Sum,
            PyReduction::Mean => Self::Mean,
            PyReduction::Max => Self::Max,
            PyReduction::First => Self::First,
            PyReduction::Last => Self::Last,
        }
    }
}

/// Lengths or positions.
struct Sizes(Vec<usize>);

impl FromPyObject<'_, '_> for Sizes {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(to_sizes(&object)?))
    }
}

/// Splits rows into sequences. As in Thinc, lengths that do not fit are an `IndexError`.
fn split_rows(Array(rows): Array, Sizes(lengths): Sizes) -> Result<Ragged> {
    Ragged::new(rows, lengths).map_err(|error| {
        PyIndexError::new_err(format!("the lengths do not fit the rows: {error}")).into()
    })
}

impl PyOps {
    /// Runs a kernel without the GIL.
    fn run<R: Send>(
        &self,
        py: Python<'_>,
        kernel: impl FnOnce(&Ops) -> sinnet::ops::Result<R> + Send,
    ) -> Result<R> {
        in_engine(py, || kernel(&self.0))
    }

    /// Runs a kernel, and returns its result as a new array.
    fn array(
        &self,
        py: Python<'_>,
        kernel: impl FnOnce(&Ops) -> sinnet::ops::Result<Tensor> + Send,
    ) -> Result<Array> {
        // A kernel with nothing to do may return its input, which is the caller's memory.
        self.run(py, |ops| kernel(ops)?.detached()).map(Array)
    }

    /// Runs a kernel that makes sequences, and returns their joined rows.
    fn rows(
        &self,
        py: Python<'_>,
        kernel: impl FnOnce(&Ops) -> sinnet::ops::Result<Ragged> + Send,
    ) -> Result<Array> {
        self.array(py, |ops| Ok(kernel(ops)?.data().clone()))
    }

    /// Runs a kernel that makes sequences, and returns them as a list of arrays.
    fn list(
        &self,
        py: Python<'_>,
        kernel: impl FnOnce(&Ops) -> sinnet::ops::Result<Ragged> + Send,
    ) -> Result<Typed<Sequences>> {
        Ok(Typed(self.run(py, kernel)?.into()))
    }
}

#[pymethods]
impl PyOps {
    /// `device` is a name as the command takes it: `cpu`, `cuda` or `cuda:1`.
    #[new]
    fn new(device: &str) -> Result<Self> {
        Ok(Self(sinnet::get_ops(device.parse()?)?))
    }

    /// Notes that the caller works on another stream of this GPU than the default.
    fn note_other_stream(&self) -> Result<()> {
        Ok(sinnet_cuda::exchange::order_streams(&self.0, true)?)
    }

    fn gemm(
        &self,
        py: Python<'_>,
        a: Array,
        b: Array,
        transpose_a: bool,
        transpose_b: bool,
    ) -> Result<Array> {
        self.array(py, |ops| ops.gemm(&a.0, &b.0, transpose_a, transpose_b))
    }

    fn affine(&self, py: Python<'_>, x: Array, w: Array, b: Array) -> Result<Array> {
        self.array(py, |ops| ops.affine(&x.0, &w.0, &b.0))
    }

    fn activate(&self, py: Python<'_>, function: &PyActivation, x: Array) -> Result<Array> {
        self.array(py, |ops| ops.activate(function.0, &x.0))
    }

    fn backprop_activate(
        &self,
        py: Python<'_>,
        function: &PyActivation,
        dy: Array,
        x: Array,
    ) -> Result<Array> {
        self.array(py, |ops| ops.backprop_activate(function.0, &dy.0, &x.0))
    }

    fn dsigmoid(&self, py: Python<'_>, y: Array) -> Result<Array> {
        self.array(py, |ops| ops.dsigmoid(&y.0))
    }

    fn dtanh(&self, py: Python<'_>, y: Array) -> Result<Array> {
        self.array(py, |ops| ops.dtanh(&y.0))
    }

    fn softmax(&self, py: Python<'_>, x: Array, temperature: f64) -> Result<Array> {
        self.array(py, |ops| ops.softmax(&x.0, temperature))
    }

    fn backprop_softmax(
        &self,
        py: Python<'_>,
        dy: Array,
        y: Array,
        temperature: f64,
    ) -> Result<Array> {
        self.array(py, |ops| ops.backprop_softmax(&dy.0, &y.0, temperature))
    }

    fn softmax_sequences(&self, py: Python<'_>, x: Array, lengths: Sizes) -> Result<Array> {
        let x = split_rows(x, lengths)?;
        self.rows(py, |ops| ops.softmax_sequences(&x))
    }

    /// The kernel wants the scores, to give no gradient to those that the forward pass clipped.
    /// Thinc's signature lacks them, so zeros stand in, and none counts as clipped.
    fn backprop_softmax_sequences(
        &self,
        py: Python<'_>,
        dy: Array,
        y: Array,
        lengths: Sizes,
    ) -> Result<Array> {
        let y = split_rows(y, lengths)?;
        self.rows(py, |ops| ops.backprop_softmax_sequences(&dy.0, &ops.zeros_like(y.data())?, &y))
    }

    fn seq2col(&self, py: Python<'_>, x: Array, lengths: Sizes, radius: usize) -> Result<Array> {
        let x = Ragged::new(x.0, lengths.0)?;
        self.rows(py, |ops| ops.seq2col(&x, radius))
    }

    fn backprop_seq2col(
        &self,
        py: Python<'_>,
        dy: Array,
        lengths: Sizes,
        radius: usize,
    ) -> Result<Array> {
        let dy = Ragged::new(dy.0, lengths.0)?;
        self.rows(py, |ops| ops.backprop_seq2col(&dy, radius))
    }

    /// A row for each sequence, and for a maximum the row that each value came from.
    fn reduce(
        &self,
        py: Python<'_>,
        reduction: PyReduction,
        x: Array,
        lengths: Sizes,
    ) -> Result<(Array, Option<Array>)> {
        let x = split_rows(x, lengths)?;
        let (y, reduced) = self.run(py, |ops| ops.reduce(reduction.into(), &x))?;
        Ok((Array(y), reduced.winners().cloned().map(Array)))
    }

    fn backprop_reduce(
        &self,
        py: Python<'_>,
        reduction: PyReduction,
        dy: Array,
        lengths: Sizes,
        winners: Option<Array>,
    ) -> Result<Array> {
        let winners = winners.map(|Array(winners)| winners);
        let reduced = Reduced::new(reduction.into(), &lengths.0, dy.0.width(), winners)?;
        self.rows(py, |ops| ops.backprop_reduce(&dy.0, &reduced))
    }

    fn flatten(&self, py: Python<'_>, x: Typed<Sequences>, pad: usize) -> Result<Array> {
        self.array(py, |ops| ops.flatten(&x.0.into(), pad))
    }

    fn unflatten(
        &self,
        py: Python<'_>,
        x: Array,
        lengths: Sizes,
        pad: usize,
    ) -> Result<Typed<Sequences>> {
        self.list(py, |ops| ops.unflatten(&x.0, &lengths.0, pad))
    }

    fn pad(&self, py: Python<'_>, x: Typed<Sequences>, steps: usize) -> Result<Array> {
        self.array(py, |ops| ops.pad(&x.0.into(), steps))
    }

    fn unpad(&self, py: Python<'_>, padded: Array, lengths: Sizes) -> Result<Typed<Sequences>> {
        self.list(py, |ops| ops.unpad(&padded.0, &lengths.0))
    }

    fn list2padded(&self, py: Python<'_>, x: Typed<Sequences>) -> Result<Typed<Padded>> {
        self.run(py, |ops| ops.to_padded(&x.0.into())).map(Typed)
    }

    fn padded2list(&self, py: Python<'_>, x: Typed<Padded>) -> Result<Typed<Sequences>> {
        self.list(py, |ops| ops.to_ragged(&x.0))
    }

    fn gather_add(&self, py: Python<'_>, table: Array, indices: Array) -> Result<Array> {
        self.array(py, |ops| ops.gather_add(&table.0, &indices.0))
    }

    fn scatter_add(
        &self,
        py: Python<'_>,
        table: InPlace,
        indices: Array,
        values: Array,
    ) -> Result<()> {
        let InPlace(mut table) = table;
        self.run(py, |ops| ops.scatter_add(&mut table, &indices.0, &values.0))
    }

    fn hash(&self, py: Python<'_>, ids: Array, seed: u32) -> Result<Array> {
        self.array(py, |ops| ops.hash(&ids.0, seed))
    }

    fn ngrams(&self, py: Python<'_>, n: usize, keys: Array) -> Result<Array> {
        self.array(py, |ops| ops.ngrams(n, &keys.0))
    }

    fn position_encode(
        &self,
        py: Python<'_>,
        count: usize,
        width: usize,
        period: f64,
    ) -> Result<Array> {
        self.array(py, |ops| ops.position_encode(count, width, period))
    }

    fn dropout_mask(
        &self,
        py: Python<'_>,
        shape: Vec<usize>,
        rate: f64,
        seed: u64,
    ) -> Result<Array> {
        let mask = DropoutMask::new(rate, &mut RandomStream::new(seed))?;
        self.array(py, |ops| ops.dropout(&ops.full(shape, DType::F32, 1.0)?, &mask))
    }

    fn lstm(
        &self,
        py: Python<'_>,
        x: Array,
        sizes: Sizes,
        weights: Array,
        start: Array,
    ) -> Result<(Array, PyLstmState)> {
        // The state keeps these for the backward pass, by when the caller may have changed them.
        let x = split_rows(Array(x.0.detached()?), sizes)?;
        let weights = weights.0.detached()?;
        let start = start.0.detached()?;
        let (y, state) = self.run(py, |ops| ops.lstm(&x, &weights, &start))?;
        Ok((Array(y), PyLstmState(state)))
    }

    fn backprop_lstm(
        &self,
        py: Python<'_>,
        dy: Array,
        state: &PyLstmState,
    ) -> Result<(Array, Array)> {
        let gradients = self.run(py, |ops| ops.backprop_lstm(&dy.0, &state.0))?;
        Ok((Array(gradients.input), Array(gradients.weights)))
    }

    fn logloss(&self, py: Python<'_>, truths: Array, guesses: Array) -> Result<Array> {
        self.array(py, |ops| ops.logloss(&truths.0, &guesses.0))
    }

    fn clip_gradient(&self, py: Python<'_>, gradient: Array, threshold: f64) -> Result<Array> {
        self.array(py, |ops| ops.clip_gradient(&gradient.0, threshold))
    }

    /// The new average.
    fn update_averages(
        &self,
        py: Python<'_>,
        average: Array,
        weights: Array,
        t: u64,
        max_decay: f64,
    ) -> Result<Array> {
        let Array(mut average) = average;
        self.array(py, |ops| {
            ops.update_averages(&mut average, &weights.0, t, max_decay)?;
            Ok(average)
        })
    }

    /// The new weights, gradient and two moments.
    fn adam(
        &self,
        py: Python<'_>,
        arrays: [Array; 4],
        betas: [f64; 2],
        eps: f64,
        learn_rate: f64,
    ) -> Result<[Array; 4]> {
        let mut tensors = arrays.map(|array| array.0);
        let [weights, gradient, first, second] = tensors.each_mut();
        self.run(py, |ops| ops.adam(weights, gradient, [first, second], betas, eps, learn_rate))?;
        Ok(tensors.map(Array))
    }
}

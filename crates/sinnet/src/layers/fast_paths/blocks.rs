//! Running a window, a maxout, a layer norm, dropout and a residual as one [`Block`].
//!
//! The CPU gains by keeping a few rows in cache through all of that, and by skipping pad rows. A GPU
//! gains by launching fewer kernels.

use sinnet_ops::backend::LAYER_NORM_EPSILON;
use sinnet_ops::fused::{Block, BlockState, BlockSupport, Norm, RowChoice};

use super::trace::Located;
use crate::layers::Forward;
use crate::layers::dropout::draw_mask;
use crate::lower::optimize::{FusedMatmul, Margin, OptimizedGraph, Work};
use crate::lower::{Graph, Id, Op, Step, Traced, Type};
use crate::model::{Call, Lowering, expect_known_gradient, is_describing, note_fast_path};
use crate::pause::pause;
use crate::{Backprop, DType, Data, Mode, Node, Ops, Presence, Result, Tensor, Value};

/// The graph's first input.
const INPUT: Id = 0;

/// The fast path for layers that amount to blocks, one after another.
pub(in crate::layers) struct Blocks {
    pub(super) child_count: usize,
    ops: Ops,
    blocks: Vec<BlockLayers>,
}

/// The layers whose work one block does.
struct BlockLayers {
    radius: usize,
    maxout: Located,
    norm: Option<Located>,
    dropout: Option<Located>,
    is_residual: bool,
    margin: Option<Margin>,
    /// Only while the model is being described.
    description: Option<String>,
}

impl Blocks {
    /// The path through all of `layer`, the child of a `with_array` that put `pad` rows of zeros
    /// between the sequences in `x`.
    pub(in crate::layers) fn find_in_padded(layer: &Node, x: &Tensor, pad: usize) -> Option<Self> {
        let ops = layer.ops();
        if ops.block_support() == BlockSupport::None || !can_be_input(x) {
            return None;
        }
        let mut graph = Graph::default();
        graph.push(Op::Input, [], Type::of(x));
        let lengths = graph.push(Op::Input, [], Type::lengths());
        let mut lowering = Lowering::for_training(&mut graph);
        // A layer that has no steps for training is called as usual.
        let Ok(Traced::Tensor(y)) = lowering.layer(layer, Traced::Tensor(INPUT)) else {
            return None;
        };
        // This step tells the optimizer that no pad row of the last block is read.
        let real_rows = lowering.graph.push_same_type(Op::Unflatten { pad }, &[y, lengths]);
        let optimized = optimize(lowering.graph, real_rows);
        let blocks = blocks_up_to(y, &optimized, &lowering.calls, &ops)?;
        Some(Self { child_count: 1, ops, blocks })
    }

    /// The path through as many of `children` as possible. `first` is the position of the first
    /// of them in its chain.
    pub(super) fn find_in_chain(children: &[Node], first: usize, x: &Tensor) -> Option<Self> {
        let ops = children[0].ops();
        // A backend that only gains on windows finds those under `with_array`. Searching every
        // chain would slow small networks down.
        if ops.block_support() != BlockSupport::Any || !can_be_input(x) {
            return None;
        }
        let mut graph = Graph::default();
        let mut y = graph.push(Op::Input, [], Type::of(x));
        let mut lowering = Lowering::for_training(&mut graph);
        let mut outputs = Vec::new();
        for (offset, child) in children.iter().enumerate() {
            let first_step = lowering.graph.steps.len();
            let lowered = lowering.child(first + offset, child, Traced::Tensor(y));
            let Ok(Traced::Tensor(output)) = lowered else { break };
            if !lowering.graph.steps[first_step..].iter().all(may_be_in_block) {
                break;
            }
            outputs.push(output);
            y = output;
        }
        for (offset, &output) in outputs.iter().enumerate().rev() {
            let optimized = optimize(lowering.graph, output);
            if let Some(blocks) = blocks_up_to(output, &optimized, &lowering.calls, &ops) {
                return Some(Self { child_count: offset + 1, ops, blocks });
            }
        }
        None
    }

    /// The path through `x + layer(x)`, for a residual that no chain has taken into a path.
    pub(in crate::layers) fn find_in_residual(layer: &Node, x: &Tensor) -> Option<Self> {
        let ops = layer.ops();
        if ops.block_support() != BlockSupport::Any || !can_be_input(x) {
            return None;
        }
        let mut graph = Graph::default();
        graph.push(Op::Input, [], Type::of(x));
        let mut lowering = Lowering::for_training(&mut graph);
        let Ok(Traced::Tensor(change)) = lowering.layer(layer, Traced::Tensor(INPUT)) else {
            return None;
        };
        // If the shapes differ, the residual itself says so.
        let Ok(y) = lowering.graph.add(INPUT, change) else { return None };
        let blocks = blocks_up_to(y, &optimize(lowering.graph, y), &lowering.calls, &ops)?;
        Some(Self { child_count: 1, ops, blocks })
    }

    /// `lengths` are those of the sequences in `x`, if it has pad rows.
    pub(in crate::layers) fn run(
        self,
        x: Tensor,
        lengths: &[usize],
        mode: Mode,
    ) -> Forward<Value, Value> {
        let Self { ops, blocks, .. } = self;
        let mut y = mode.keep(x)?;
        let mut states = Vec::new();
        for layers in &blocks {
            pause()?;
            note_fast_path(|| layers.description.clone().unwrap_or_default());
            let rows = match layers.margin {
                Some(Margin { padding, rows }) if padding.pad > 0 => {
                    RowChoice::near_real_rows(lengths, padding.pad, rows)
                }
                _ => RowChoice::all(&[y.rows()]),
            };
            let result = ops.block(layers.read_block(mode)?, &y, &rows);
            let (output, state) = result.map_err(|error| layers.maxout.locate(error.into()))?;
            y = output;
            if mode != Mode::Predict {
                states.push(state);
            }
        }
        let backprop = move |dy: Value| {
            let mut gradient = Tensor::from_value(dy)?;
            for (layers, state) in blocks.iter().zip(&states).rev() {
                pause()?;
                let result = layers.backprop(&ops, gradient, state);
                gradient = result.map_err(|error| layers.maxout.locate(error))?;
            }
            Ok(gradient.into())
        };
        Ok((y.into(), Backprop::new(backprop)))
    }
}

/// The fused kernels exist only for matrices of `f32`.
fn can_be_input(x: &Tensor) -> bool {
    x.dtype() == DType::F32 && x.shape().len() == 2 && !x.is_empty()
}

/// A quick test, which ends the search in most chains at their first layer.
fn may_be_in_block(step: &Step) -> bool {
    match &step.op {
        Op::Matmul { bias, .. } => bias.width() > 1,
        Op::Window { .. } | Op::LayerNorm { .. } | Op::Dropout | Op::Add => true,
        _ => false,
    }
}

fn optimize(graph: &Graph, output: Id) -> OptimizedGraph {
    let mut optimized = OptimizedGraph::new(graph, vec![output]);
    optimized.fuse_windows();
    optimized.fuse_tails();
    optimized.skip_padding();
    optimized
}

/// The blocks that lead from the graph's input to the step `output`, if nothing else is on the way.
fn blocks_up_to(
    output: Id,
    graph: &OptimizedGraph,
    calls: &[Call],
    ops: &Ops,
) -> Option<Vec<BlockLayers>> {
    let mut blocks = Vec::new();
    let mut step = output;
    while step != INPUT {
        let Work::Matmul(matmul) = &graph.steps[step] else { return None };
        blocks.push(BlockLayers::of(matmul, calls, ops)?);
        step = matmul.input;
    }
    if blocks.is_empty() {
        return None;
    }
    blocks.reverse();
    Some(blocks)
}

impl BlockLayers {
    /// The layers of a fused multiplication, if the backend has a kernel that can train it.
    fn of(matmul: &FusedMatmul, calls: &[Call], ops: &Ops) -> Option<Self> {
        if matmul.window.is_none() && ops.block_support() != BlockSupport::Any {
            return None;
        }
        if matmul.window_lengths().is_some() {
            return None;
        }
        let maxout = Located::of_step(calls, matmul.origin)?;
        // The other dense layers have a multiplication of their own, and weights of another shape.
        if maxout.layer.has_dim("nP") == Presence::Unknown {
            return None;
        }

        // A block's tail has at most these three steps, in this order.
        let mut tail = matmul.tail.iter().peekable();
        let norm = tail
            .next_if(|step| matches!(step.op, Op::LayerNorm { epsilon: LAYER_NORM_EPSILON, .. }));
        let dropout = tail.next_if(|step| matches!(step.op, Op::Dropout));
        let is_residual = tail.next_if(|step| matches!(step.op, Op::Add)).is_some();
        if tail.next().is_some() || (is_residual && matmul.addends != [matmul.input]) {
            return None;
        }

        let mut layers = Self {
            radius: matmul.radius(),
            maxout,
            norm: norm.and_then(|step| Located::of_step(calls, step.origin)),
            dropout: dropout.and_then(|step| Located::of_step(calls, step.origin)),
            is_residual,
            margin: matmul.margin,
            description: None,
        };
        if is_describing() {
            layers.description = Some(format!("fused block: {}", matmul.describe("")));
        }
        let has_same_backend = |located: &Located| {
            let own = located.layer.ops();
            own.device() == ops.device() && own.block_support() == ops.block_support()
        };
        if !has_same_backend(&layers.maxout) || !layers.norm.iter().all(has_same_backend) {
            return None;
        }
        Some(layers)
    }

    /// The layers' params as they are now, and a fresh dropout mask.
    fn read_block(&self, mode: Mode) -> Result<Block> {
        let param = |located: &Located, name| {
            let param = located.layer.get_param(name).map_err(|error| located.locate(error))?;
            mode.keep(param)
        };
        let mut block = Block {
            radius: self.radius,
            weights: param(&self.maxout, "W")?,
            bias: param(&self.maxout, "b")?,
            norm: None,
            mask: None,
            is_residual: self.is_residual,
            // Plans and exports are checked against `predict`, so that stays as exact as it can be.
            allows_winograd: mode == Mode::Train,
        };
        if let Some(norm) = &self.norm {
            block.norm = Some(Norm { gain: param(norm, "G")?, bias: param(norm, "b")? });
        }
        if let Some(dropout) = &self.dropout {
            block.mask = draw_mask(&dropout.layer, mode).map_err(|error| dropout.locate(error))?;
        }
        Ok(block)
    }

    /// Adds to the gradients of the layers' params, and returns the gradient of the block's input.
    fn backprop(&self, ops: &Ops, dy: Tensor, state: &BlockState) -> Result<Tensor> {
        expect_known_gradient(&self.maxout.layer, &dy.clone().into())?;
        let gradients = ops.backprop_block(&dy, state)?;
        self.maxout.layer.inc_grad("W", &gradients.weights)?;
        self.maxout.layer.inc_grad("b", &gradients.bias)?;
        if let (Some(norm), Some(d_norm)) = (&self.norm, &gradients.norm) {
            norm.layer.inc_grad("G", &d_norm.gain)?;
            norm.layer.inc_grad("b", &d_norm.bias)?;
        }
        Ok(gradients.input)
    }
}

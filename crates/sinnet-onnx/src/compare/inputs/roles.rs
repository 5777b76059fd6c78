//! What a graph does with its inputs, and so which values they can and should take.
//!
//! An input that ends up as the indices of a `Gather` must stay within the table, for example, and a
//! divisor must not be zero. Such needs are traced backwards, from each operator to the inputs.

use std::collections::HashMap;

use super::constants::UNLIMITED;
use crate::graph::{Graph, Tensor};
use crate::infer::{Call, Facts};

/// The most tables that are remembered for one value.
const MAX_TABLES: usize = 16;
/// A score that is this low gets no weight in a softmax.
const MAX_DROPPED_SCORE: f64 = -1e4;

/// What the nodes that read a value need of it. The default needs nothing.
#[derive(Clone, Default)]
pub(super) struct Role {
    /// The least and the greatest whole number that every reader accepts.
    pub(super) range: Option<(i64, i64)>,
    /// Whether a reader refuses negative indices, which count from the end.
    pub(super) forbids_negative_indices: bool,
    /// Whether the graph brings values into the range first, so that others are worth trying too.
    pub(super) is_clamped: bool,
    /// Whether it must not be zero.
    pub(super) is_divisor: bool,
    /// Whether it sets how much is allocated or computed, and so must be small.
    pub(super) is_size: bool,
    /// Whether attention drops the scores where it is not zero.
    pub(super) drops_scores: bool,
    /// Whether attention drops the scores where it is zero.
    pub(super) keeps_scores: bool,
    /// Whether it is generated as a [mask](super::masks). This is set only for inputs.
    pub(super) is_mask: bool,
    /// The constants whose rows it selects.
    pub(super) tables: Vec<Tensor>,
}

impl Role {
    /// An index into an axis of `size`, which may also count from the end.
    fn index(size: i64) -> Self {
        Self { range: Some((0, size.max(1) - 1)), ..Self::default() }
    }

    /// A whole number from `low` to `high`.
    fn between(low: i64, high: i64) -> Self {
        Self { range: Some((low, high)), forbids_negative_indices: true, ..Self::default() }
    }

    /// Whether the value is an index or a size, and so no ordinary number.
    pub(super) fn is_index_or_size(&self) -> bool {
        self.range.is_some() || self.is_size
    }

    fn accepts_values_outside_range(&self) -> bool {
        self.is_clamped || self.range.is_none()
    }

    /// Adds the needs of another reader in the same model. The range shrinks to what both accept.
    fn add_reader(&mut self, other: Self) {
        self.is_clamped =
            self.accepts_values_outside_range() && other.accepts_values_outside_range();
        self.range = match (self.range, other.range) {
            (Some((low_a, high_a)), Some((low_b, high_b))) => {
                Some((low_a.max(low_b), high_a.min(high_b)))
            }
            (a, b) => a.or(b),
        };
        self.forbids_negative_indices |= other.forbids_negative_indices;
        self.is_divisor |= other.is_divisor;
        self.is_size |= other.is_size;
        self.drops_scores |= other.drops_scores;
        self.keeps_scores |= other.keeps_scores;
        self.tables.extend(other.tables);
        self.tables.truncate(MAX_TABLES);
    }

    /// Joins the roles of one input in two models. The range grows to what either accepts, because
    /// a model that lost rows of a table would pass otherwise.
    pub(super) fn for_either_model(first: &Self, second: &Self) -> Self {
        let range = match (first.range, second.range) {
            (Some((low_a, high_a)), Some((low_b, high_b))) => {
                Some((low_a.min(low_b), high_a.max(high_b)))
            }
            (a, b) => a.or(b),
        };
        Self {
            range,
            forbids_negative_indices: first.forbids_negative_indices
                || second.forbids_negative_indices,
            is_clamped: first.accepts_values_outside_range()
                && second.accepts_values_outside_range(),
            is_divisor: first.is_divisor || second.is_divisor,
            is_size: first.is_size || second.is_size,
            keeps_scores: first.keeps_scores || second.keeps_scores,
            ..Self::default()
        }
    }
}

/// The role of each value that a node of `graph` reads, by name. The graph must be sorted.
pub(super) fn infer_roles(graph: &Graph, facts: &Facts) -> HashMap<String, Role> {
    let mut roles = HashMap::new();
    add_roles(graph, facts, &mut roles);
    roles
}

fn add_roles(graph: &Graph, facts: &Facts, roles: &mut HashMap<String, Role>) {
    // Going backwards, all readers of a value are seen before the node that computes it.
    for node in graph.nodes.iter().rev() {
        for subgraph in node.subgraphs() {
            add_roles(subgraph, facts, roles);
        }
        let has_outputs = node.writes().next().is_some();
        if !has_outputs {
            continue;
        }
        let mut output_role = Role::default();
        for role in node.writes().filter_map(|name| roles.get(name)) {
            output_role.add_reader(role.clone());
        }
        let call = Call { node, facts };
        for (input, name) in node.inputs.iter().enumerate() {
            let role = role_in_operator(call, input)
                .unwrap_or_else(|| role_inherited_from_output(call, input, &output_role));
            roles.entry(name.clone()).or_default().add_reader(role);
        }
    }
}

/// What an operator itself needs of its input at index `input`. `None` if it needs nothing, or if
/// the sizes that would tell are not known.
fn role_in_operator(call: Call, input: usize) -> Option<Role> {
    // This takes operators of any domain, since two of ONNX Runtime's own are listed.
    let op = call.node.op_type.as_str();
    if matches!((op, input), ("Div" | "Mod", 1) | ("Slice", 4)) {
        return Some(Role { is_divisor: true, ..Role::default() });
    }
    if is_size_input(op, input) {
        return Some(Role { is_size: true, ..Role::default() });
    }
    if is_axes_input(op, input) {
        return Some(Role::index(call.input(0).rank()? as i64));
    }

    let is_dropped_score =
        |input| call.constant(input).and_then(Tensor::item).is_some_and(|x| x <= MAX_DROPPED_SCORE);
    let axis_size = |input: usize, axis: usize| call.shape(input)?.get(axis)?.fixed();
    Some(match (op, input) {
        (
            "Gather" | "GatherElements" | "Scatter" | "ScatterElements" | "GatherBlockQuantized",
            1,
        ) => {
            let axis = call.axis(0)?;
            let mut role = Role::index(axis_size(0, axis)?);
            if axis == 0 {
                let table = call.input(0);
                role.tables.extend(table.constant.iter().chain(&table.on_disk).cloned());
            }
            role
        }
        ("GatherND" | "ScatterND", 1) => Role::index(smallest_indexed_axis(call)?),
        // Word ids index the table at input 2, and segment ids the table at input 4.
        ("EmbedLayerNormalization", 0) => Role::between(0, axis_size(2, 0)? - 1),
        ("EmbedLayerNormalization", 1) => Role::between(0, axis_size(4, 0)? - 1),
        ("Mul", 0 | 1) if is_dropped_score(1 - input) => {
            Role { drops_scores: true, ..Role::default() }
        }
        ("Where", 0) if is_dropped_score(1) => Role { drops_scores: true, ..Role::default() },
        ("Where", 0) if is_dropped_score(2) => Role { keeps_scores: true, ..Role::default() },
        // Class labels.
        ("OneHot", 0) => Role::index(call.constant(1)?.item()? as i64),
        ("NegativeLogLikelihoodLoss" | "SoftmaxCrossEntropyLoss", 1) => {
            Role::between(0, axis_size(0, 1)? - 1)
        }
        // The lengths of sequences. An attribute says whether time is axis 0 or 1.
        ("GRU" | "LSTM" | "RNN", 4) => {
            Role::between(1, axis_size(0, call.node.flag("layout").into())?)
        }
        ("ReverseSequence", 1) => {
            Role::between(1, axis_size(0, call.node.flag("time_axis").into())?)
        }
        // How many elements to keep, and how many bits to shift by.
        ("TopK", 1) => Role::between(1, axis_size(0, call.axis(-1)?)?),
        ("BitShift", 1) => Role::between(0, call.input(0).data_type?.bits()? as i64 - 1),
        _ => return None,
    })
}

/// Whether an input sets the size of the operator's output, or its number of iterations.
fn is_size_input(op: &str, input: usize) -> bool {
    match op {
        "BlackmanWindow" | "ConstantOfShape" | "HammingWindow" | "HannWindow" | "Loop" => {
            input == 0
        }
        "AffineGrid" | "CenterCropPad" | "Col2Im" | "DFT" | "Expand" | "OneHot" | "Pad"
        | "Reshape" | "Tile" | "Upsample" => input == 1,
        "MaxUnpool" => input == 2,
        "Resize" => input >= 1,
        "MelWeightMatrix" | "Range" => true,
        _ => false,
    }
}

/// Whether an input lists axes of the operator's first input.
fn is_axes_input(op: &str, input: usize) -> bool {
    match op {
        "CumSum" | "CumProd" | "Squeeze" | "Unsqueeze" => input == 1,
        "Slice" | "Pad" => input == 3,
        _ => op.starts_with("Reduce") && input == 1,
    }
}

/// The size of the smallest axis that a `GatherND` or `ScatterND` indexes. A smaller index suits all.
fn smallest_indexed_axis(call: Call) -> Option<i64> {
    let batch_axes = call.node.int("batch_dims").unwrap_or(0);
    let Ok(batch_axes) = usize::try_from(batch_axes) else { return None };
    let indexed_axes = call.shape(1)?.last()?.as_usize()?;
    let axes = call.shape(0)?.iter().skip(batch_axes).take(indexed_axes);
    let sizes: Vec<i64> = axes.map(|size| size.fixed()).collect::<Option<_>>()?;
    sizes.into_iter().min()
}

/// What the readers of a node's outputs, which have `output_role`, need of its input at index `input`.
fn role_inherited_from_output(call: Call, input: usize, output_role: &Role) -> Role {
    // Through most arithmetic, a large input makes a large output. Nothing else carries over.
    let size_only = Role { is_size: output_role.is_size, ..Role::default() };
    let is_one = |input| call.constant(input).and_then(Tensor::item) == Some(1.0);
    let inverted = Role {
        drops_scores: output_role.keeps_scores,
        keeps_scores: output_role.drops_scores,
        ..size_only.clone()
    };
    match (call.op(), input) {
        // These turn a mask round, combine it with another, or pick from it.
        ("Not", 0) => inverted,
        ("Sub", 1) if is_one(0) => inverted,
        ("And", _) | ("GatherND", 0) => {
            Role { keeps_scores: output_role.keeps_scores, ..size_only }
        }
        // These pass the input's elements on.
        ("Concat", _)
        | ("Where", 1 | 2)
        | (
            "Cast" | "Compress" | "Expand" | "Flatten" | "Gather" | "Identity" | "Pad" | "Reshape"
            | "Slice" | "Split" | "Squeeze" | "Tile" | "Transpose" | "Unsqueeze",
            0,
        ) => output_role.clone(),
        // These may bring any element into the range.
        ("Max" | "Min", _) | ("Abs" | "Clip" | "Mod" | "Relu", 0) => {
            Role { is_clamped: true, is_divisor: false, ..output_role.clone() }
        }
        // These shift the range, if the other operand is a constant.
        ("Add", 0 | 1) | ("Sub", 0) => match (output_role.range, constant_offset(call, input)) {
            (Some((low, high)), Some(offset)) => {
                Role::between(low.saturating_sub(offset), high.saturating_sub(offset))
            }
            _ => size_only,
        },
        // The outputs of these do not grow with the input's values.
        ("ArgMax" | "ArgMin" | "Equal" | "Greater" | "Less" | "NonZero" | "Shape" | "Size", _) => {
            Role::default()
        }
        _ => size_only,
    }
}

/// What an `Add` or a `Sub` adds to its input at index `input`, if that is a single constant.
fn constant_offset(call: Call, input: usize) -> Option<i64> {
    let operand = call.constant(1 - input)?.item()?;
    let offset = if call.op() == "Sub" { -operand } else { operand };
    if offset.abs() < UNLIMITED { Some(offset as i64) } else { None }
}

//! What a graph does with its inputs, and so which values they can and should take.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::compare::guards::constant_iterations;
use crate::graph::{AttributeValue, Graph, Node, Tensor, element_count};
use crate::infer::{Call, Facts};

/// What the readers of a value need of it.
#[derive(Clone, Default)]
pub(super) struct Role {
    /// The least and the greatest whole number that every reader takes.
    pub(super) range: Option<(i64, i64)>,
    /// Whether a reader refuses indices that count from the end.
    pub(super) counts_from_start: bool,
    /// Whether values outside the range are brought into it first, and so are worth trying too.
    pub(super) is_clamped: bool,
    pub(super) is_divisor: bool,
    /// Whether it sets how much is allocated or computed.
    pub(super) is_size: bool,
    /// The constants whose rows it picks.
    pub(super) tables: Vec<Tensor>,
}

impl Role {
    fn index(size: i64) -> Self {
        Self { range: Some((0, size.max(1) - 1)), ..Self::default() }
    }

    fn between(low: i64, high: i64) -> Self {
        Self { range: Some((low, high)), counts_from_start: true, ..Self::default() }
    }

    fn add(&mut self, other: Self) {
        self.is_clamped =
            [&*self, &other].iter().all(|role| role.is_clamped || role.range.is_none());
        self.range = match (self.range, other.range) {
            (Some(a), Some(b)) => Some((a.0.max(b.0), a.1.min(b.1))),
            (a, b) => a.or(b),
        };
        self.counts_from_start |= other.counts_from_start;
        self.is_divisor |= other.is_divisor;
        self.is_size |= other.is_size;
        self.tables.extend(other.tables);
        self.tables.truncate(16);
    }
}

pub(super) fn roles(graph: &Graph, facts: &Facts) -> HashMap<String, Role> {
    fn walk(graph: &Graph, facts: &Facts, roles: &mut HashMap<String, Role>) {
        for node in graph.nodes.iter().rev() {
            node.subgraphs().for_each(|inner| walk(inner, facts, roles));
            if node.writes().next().is_none() {
                continue;
            }
            let mut of_outputs = Role::default();
            node.writes()
                .filter_map(|name| roles.get(name))
                .for_each(|role| of_outputs.add(role.clone()));
            for (index, name) in node.inputs.iter().enumerate() {
                let call = Call { node, facts };
                let role =
                    own_role(call, index).unwrap_or_else(|| inherited(call, index, &of_outputs));
                roles.entry(name.clone()).or_default().add(role);
            }
        }
    }
    let mut roles = HashMap::new();
    walk(graph, facts, &mut roles);
    roles
}

/// What an operator itself needs of an input.
fn own_role(call: Call, index: usize) -> Option<Role> {
    let size = |input: usize, axis: usize| call.shape(input)?.get(axis)?.fixed();
    let rank = || Some(call.input(0).rank()? as i64);
    Some(match (&call.node.op_type[..], index) {
        (
            "Gather" | "GatherElements" | "Scatter" | "ScatterElements" | "GatherBlockQuantized",
            1,
        ) => {
            let axis = call.axis(0)?;
            Role {
                tables: call.constant(0).filter(|_| axis == 0).cloned().into_iter().collect(),
                ..Role::index(size(0, axis)?)
            }
        }
        ("GatherND" | "ScatterND", 1) => {
            let (skipped, used) = (
                usize::try_from(call.node.int("batch_dims").unwrap_or(0)).ok()?,
                call.shape(1)?.last()?.count()?,
            );
            Role::index(
                call.shape(0)?.iter().skip(skipped).take(used).map(|size| size.fixed()).min()??,
            )
        }
        ("EmbedLayerNormalization", 0 | 1) => Role::between(0, size(index + 2 + index, 0)? - 1),
        ("OneHot", 0) => Role::index(call.constant(1)?.item()? as i64),
        ("NegativeLogLikelihoodLoss" | "SoftmaxCrossEntropyLoss", 1) => {
            Role::between(0, size(0, 1)? - 1)
        }
        ("GRU" | "LSTM" | "RNN", 4) => Role::between(1, size(0, call.node.flag("layout").into())?),
        ("ReverseSequence", 1) => Role::between(1, size(0, call.node.flag("time_axis").into())?),
        ("TopK", 1) => Role::between(1, size(0, call.axis(-1)?)?),
        ("BitShift", 1) => Role::between(0, call.input(0).data_type?.bits()? as i64 - 1),
        ("CumSum" | "CumProd" | "Squeeze" | "Unsqueeze", 1) | ("Slice" | "Pad", 3) => {
            Role::index(rank()?)
        }
        (op, 1) if op.starts_with("Reduce") => Role::index(rank()?),
        ("Div" | "Mod", 1) | ("Slice", 4) => Role { is_divisor: true, ..Role::default() },
        (
            "AffineGrid" | "CenterCropPad" | "Col2Im" | "DFT" | "Expand" | "OneHot" | "Pad"
            | "Reshape" | "Tile" | "Upsample",
            1,
        )
        | ("BlackmanWindow" | "ConstantOfShape" | "HammingWindow" | "HannWindow" | "Loop", 0)
        | ("MaxUnpool", 2)
        | ("Resize", 1..)
        | ("MelWeightMatrix" | "Range", _) => Role { is_size: true, ..Role::default() },
        _ => return None,
    })
}

/// What the readers of a node's outputs need of its input.
fn inherited(call: Call, index: usize, role: &Role) -> Role {
    let shifted = |sign: i64| {
        let offset = call
            .constant(1usize.checked_sub(index)?)?
            .item()
            .filter(|offset| offset.abs() < 1e15)? as i64
            * sign;
        role.range.map(|(low, high)| {
            Role::between(low.saturating_sub(offset), high.saturating_sub(offset))
        })
    };
    let only_size = Role { is_size: role.is_size, ..Role::default() };
    match (call.op(), index) {
        ("Concat", _)
        | ("Where", 1 | 2)
        | (
            "Cast" | "Compress" | "Expand" | "Flatten" | "Gather" | "Identity" | "Pad" | "Reshape"
            | "Slice" | "Split" | "Squeeze" | "Tile" | "Transpose" | "Unsqueeze",
            0,
        ) => role.clone(),
        ("Max" | "Min", _) | ("Abs" | "Clip" | "Mod" | "Relu", 0) => {
            Role { is_clamped: true, is_divisor: false, ..role.clone() }
        }
        ("Add", _) => shifted(1).unwrap_or(only_size),
        ("Sub", 0) => shifted(-1).unwrap_or(only_size),
        // Past these, a value no longer grows with its input.
        ("ArgMax" | "ArgMin" | "Equal" | "Greater" | "Less" | "NonZero" | "Shape" | "Size", _) => {
            Role::default()
        }
        _ => only_size,
    }
}

/// The numbers and strings that a graph mentions. Behaviour tends to change at them.
#[derive(Default)]
pub(super) struct Mentions {
    /// By their bits.
    pub(super) numbers: BTreeSet<u64>,
    pub(super) strings: BTreeSet<Vec<u8>>,
}

impl Mentions {
    pub(super) fn of(graph: &Graph) -> Self {
        let mut found = Self::default();
        for graph in graph.family() {
            graph.initializers.iter().for_each(|tensor| found.add_tensor(tensor));
            for attribute in graph.nodes.iter().flat_map(|node| &node.attributes) {
                match &attribute.value {
                    AttributeValue::Float(value) => found.add_number((*value).into()),
                    AttributeValue::Floats(values) => {
                        values.iter().take(64).for_each(|&value| found.add_number(value.into()))
                    }
                    AttributeValue::Ints(values) if attribute.name.ends_with("int64s") => {
                        values.iter().take(64).for_each(|&value| found.add_number(value as f64))
                    }
                    AttributeValue::Strings(texts) => {
                        found.strings.extend(texts.iter().take(256).cloned())
                    }
                    _ => {}
                }
            }
            graph
                .nodes
                .iter()
                .filter_map(Node::constant)
                .for_each(|tensor| found.add_tensor(&tensor));
        }
        found
    }

    fn add_number(&mut self, value: f64) {
        // Larger ones stand for "no limit".
        if value.abs() < 1e15 {
            self.numbers.insert((value + 0.0).to_bits());
        }
    }

    fn add_tensor(&mut self, tensor: &Tensor) {
        self.strings.extend(tensor.strings().take(256).map(Into::into));
        (tensor.len() <= 8)
            .then(|| tensor.floats())
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|value| self.add_number(value));
    }
}

/// The rows in which two tables of one shape differ, or some of them if they are many.
pub(super) fn differing_rows(a: &Tensor, b: &Tensor) -> Vec<i64> {
    let row = a.shape().first().and_then(|&rows| a.bytes().len().checked_div(rows)).unwrap_or(0);
    if row == 0 || (a.data_type(), a.shape()) != (b.data_type(), b.shape()) || a == b {
        return Vec::new();
    }
    let pairs = (0..).zip(a.bytes().chunks(row).zip(b.bytes().chunks(row)));
    let rows: Vec<i64> = pairs.filter(|(_, (a, b))| a != b).map(|(at, _)| at).collect();
    rows.iter().copied().step_by(rows.len() / 64 + 1).collect()
}

/// The lengths of up to two short tables that are sliced or looked up in, and that the second graph lacks.
pub(super) fn changed_table_lengths(graphs: [&Graph; 2]) -> Vec<usize> {
    let [first, second] = graphs.map(|graph| {
        let readers =
            graph.nodes.iter().filter(|node| ["Gather", "Slice"].contains(&node.standard_op()));
        let read: HashSet<&str> = readers.filter_map(|node| node.input(0)).collect();
        let held = graph
            .nodes
            .iter()
            .filter_map(|node| Some(node.constant()?.named(node.outputs.first()?)));
        graph
            .initializers
            .iter()
            .cloned()
            .chain(held)
            .filter(|table| read.contains(&table.name[..]))
            .collect::<Vec<_>>()
    });
    let changed = first.iter().filter(|table| !second.contains(table));
    let lengths = changed.filter_map(|table| table.shape().iter().copied().find(|&size| size > 1));
    BTreeSet::from_iter(lengths.filter(|length| (65..=2048).contains(length)))
        .into_iter()
        .take(2)
        .collect()
}

/// Roughly the work of one run, in elements written.
pub(super) fn cost(graph: &Graph, facts: &Facts) -> usize {
    let count = |name: &str| facts.get(name).counts().and_then(|shape| element_count(&shape));
    let node_cost = |node: &Node| {
        let written = node
            .writes()
            .map(|name| count(name).unwrap_or(20_000))
            .fold(500, usize::saturating_add);
        let weights = || facts.get(node.input(1)?).counts();
        let depth = match node.standard_op() {
            "Conv" | "ConvTranspose" => weights().and_then(|shape| element_count(shape.get(1..)?)),
            "Gemm" | "MatMul" => node.input(0).and_then(|name| facts.get(name).counts()?.pop()),
            "GRU" | "LSTM" | "RNN" | "Loop" | "Scan" => Some(1000),
            _ => None,
        };
        let read = node.input(1).and_then(count).filter(|_| depth.is_some()).unwrap_or(0);
        let repeated = match node.standard_op() {
            "Loop" => {
                let body_nodes: usize = node.subgraphs().map(|body| body.nodes.len()).sum();
                constant_iterations(node, facts).unwrap_or(0).saturating_mul(500 * body_nodes)
            }
            _ => 0,
        };
        let own = written.saturating_mul(1 + depth.unwrap_or(0) / 32);
        own.saturating_add(read).saturating_add(repeated)
    };
    graph
        .family()
        .into_iter()
        .flat_map(|graph| &graph.nodes)
        .map(node_cost)
        .fold(0, usize::saturating_add)
}

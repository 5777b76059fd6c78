//! Running the first layers of a chain once for each distinct row of ids.
//!
//! Most words of a batch are repeats. Their embeddings, and the multiplication that mixes those, are
//! computed once and copied. On the way back, the gradients of the repeats are summed first.

use super::trace::{Located, rows_of, unroll};
use crate::distinct::DistinctRows;
use crate::layers::Forward;
use crate::layers::children::backprop_in_reverse;
use crate::lower::optimize::OptimizedGraph;
use crate::lower::{Graph, Op, Storage, Traced, Type};
use crate::model::{Call, Lowering, Role, note_fast_path};
use crate::{Backprop, Data, Device, Mode, Node, Ops, Ragged, Result, Sequences, Tensor, Value};

/// The graph's first input.
const IDS: usize = 0;

/// The fast path for some children of a chain, unrolled into layers for tensors.
pub(in crate::layers) struct OnDistinctRows {
    pub(super) child_count: usize,
    /// The layers whose output depends on a row of ids alone.
    on_distinct_rows: Vec<Located>,
    /// What is left of the last child after those, such as its dropout.
    on_all_rows: Vec<Located>,
    /// The last child, and how it stores its output. `None` is a plain tensor.
    last_child: Located,
    output_storage: Option<Storage>,
}

impl OnDistinctRows {
    /// Takes as many of `children` as depend on a row of `ids` alone, if that saves a multiplication.
    /// `ids` are the rows of `x`, and `first` is the position of the first child in its chain.
    pub(super) fn find(children: &[Node], first: usize, x: &Value, ids: &Tensor) -> Option<Self> {
        // On a GPU, reading the ids back would cost more than the repeats do.
        let is_on_cpu = ids.device() == Device::Cpu && children[0].ops().is_tuned_cpu();
        if !is_on_cpu || ids.len() < 2 {
            return None;
        }
        let mut graph = Graph::default();
        let mut traced = declare_input(&mut graph, x, ids);
        let mut lowering = Lowering::for_training(&mut graph);
        let mut found = None;
        let mut earlier_calls = Vec::new();
        for (offset, child) in children.iter().enumerate() {
            let child_call = lowering.calls.len();
            // A child that has no steps for training ends the search, and is called as usual.
            let Ok(output) = lowering.child(first + offset, child, traced) else { break };
            let calls = &lowering.calls;
            let Some(unrolled) = unroll(calls, child_call) else { break };
            if calls[child_call..].iter().any(|call| !call.layer.ops().is_tuned_cpu()) {
                break;
            }

            // The unrolled layers up to the first whose output depends on more than a row of ids.
            let ids_only = OptimizedGraph::new(lowering.graph, Vec::new()).find_ids_only();
            let source_of = |call: usize| ids_only[rows_of(&calls[call].output)?];
            let depends_on_ids =
                |call: usize| source_of(call).is_some_and(|found| found.ids == IDS);
            let count = unrolled.iter().take_while(|&&call| depends_on_ids(call)).count();
            let (shared, rest) = unrolled.split_at(count);
            if rest.iter().any(|&call| may_have_own_fast_path(calls, call)) {
                break;
            }

            earlier_calls.extend_from_slice(shared);
            let last_source = shared.last().and_then(|&call| source_of(call));
            if last_source.is_some_and(|source| source.has_matmul) {
                let locate = |&call: &usize| Located::of_call(calls, call);
                found = Some(Self {
                    child_count: offset + 1,
                    on_distinct_rows: earlier_calls.iter().map(locate).collect(),
                    on_all_rows: rest.iter().map(locate).collect(),
                    last_child: Located::of_call(calls, child_call),
                    output_storage: output.storage(),
                });
            }
            if !rest.is_empty() {
                break;
            }
            traced = output;
        }
        found
    }

    pub(super) fn run(self, x: Value, mode: Mode) -> Forward<Value, Value> {
        let ops = Ops::cpu();
        let ids = x.rows()?;
        let all_ids = ids.to_integers()?;
        let distinct = DistinctRows::of(all_ids.chunks(all_ids.len() / ids.rows()));
        note_fast_path(|| self.describe(&distinct));

        let distinct_ids = ops.take_rows(ids, &distinct.first_occurrence)?;
        let (distinct_y, backprop_distinct) = call_all(self.on_distinct_rows, distinct_ids, mode)?;
        let repeated = ops.take_rows(&distinct_y, &distinct.group_of_row)?;
        let (rows, backprop_all) = call_all(self.on_all_rows, repeated, mode)?;
        let y = store_like(rows, &x, self.output_storage)?;

        // The layers that were passed over would have checked the gradient's layout.
        let layout = y.layout();
        let last_child = self.last_child;
        let backprop = move |dy: Value| {
            let dy = dy.tuple_as_list();
            layout.expect("a gradient that is", &dy).map_err(|error| last_child.locate(error))?;
            let d_repeated = backprop_all.call(dy.rows()?.clone())?;
            let d_distinct =
                ops.backprop_take_rows(&d_repeated, &distinct.group_of_row, distinct.count())?;
            backprop_distinct.call(d_distinct)?;
            x.zero_gradient()
        };
        Ok((y, Backprop::new(backprop)))
    }

    fn describe(&self, distinct: &DistinctRows) -> String {
        let labels: Vec<String> =
            self.on_distinct_rows.iter().map(|located| located.layer.label()).collect();
        let row_count = distinct.group_of_row.len();
        format!("distinct rows: {}, on {} of {row_count} rows", labels.join(", "), distinct.count())
    }
}

/// Whether a layer is better called by its parent than taken out of it.
fn may_have_own_fast_path(calls: &[Call], call: usize) -> bool {
    // A window under `with_array` may start a fused block.
    let is_window = calls[call].layer.role() == Role::Window;
    let mut ancestors = std::iter::successors(calls[call].parent, |&parent| calls[parent].parent);
    let is_under_with_array = ancestors.any(|parent| calls[parent].layer.role() == Role::Padding);
    !calls[call].children.is_empty() || (is_window && is_under_with_array)
}

/// Makes `x`, whose rows are `ids`, the input of an empty graph.
fn declare_input(graph: &mut Graph, x: &Value, ids: &Tensor) -> Traced {
    let rows = graph.push(Op::Input, [], Type::of(ids));
    let storage = match x {
        Value::Sequences(_) => Storage::List,
        Value::Ragged(_) => Storage::Ragged,
        _ => return Traced::Tensor(rows),
    };
    let lengths = graph.push(Op::Input, [], Type::lengths());
    Traced::Rows { storage, rows, lengths }
}

/// Calls layers for tensors one after another.
fn call_all(layers: Vec<Located>, x: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let mut value = Value::from(x);
    let mut callbacks = Vec::new();
    for layer in layers {
        let (y, backprop) = layer.call(value, mode)?;
        callbacks.push(backprop);
        value = y;
    }
    Ok((Tensor::from_value(value)?, backprop_in_reverse(callbacks).cast()))
}

/// Cuts `rows` into the sequences that `x` has.
fn store_like(rows: Tensor, x: &Value, storage: Option<Storage>) -> Result<Value> {
    let lengths = match x {
        Value::Sequences(list) => list.lengths(),
        Value::Ragged(ragged) => ragged.lengths(),
        _ => &[],
    };
    Ok(match storage {
        None => rows.into(),
        Some(Storage::List) => Sequences::new(rows, lengths)?.into(),
        Some(_) => Ragged::new(rows, lengths)?.into(),
    })
}

//! Lookup tables, such as embeddings, that differ between two models.
//!
//! A change to one row of a large table shows only if an input selects that row, which random indices
//! seldom do. These functions say where to look.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use crate::graph::{Graph, Tensor};

/// About the most rows that are reported for one table.
const MAX_REPORTED_ROWS: usize = 64;
/// The lengths at which a table may be one of positions. The usual sizes cover shorter ones.
const POSITION_TABLE_LENGTHS: RangeInclusive<usize> = 65..=2048;
/// The most such lengths that are tried.
const MAX_TABLE_LENGTHS: usize = 2;

/// The rows in which two tables of one type and shape differ, or an even sample if they are many.
pub(super) fn differing_rows(first: &Tensor, second: &Tensor) -> Vec<i64> {
    let row_count = first.shape().first().copied().unwrap_or(0);
    let bytes_per_row = first.bytes().len().checked_div(row_count).unwrap_or(0);
    if bytes_per_row == 0 || !first.has_type_and_shape_of(second) || first == second {
        return Vec::new();
    }
    let row_pairs = first.bytes().chunks(bytes_per_row).zip(second.bytes().chunks(bytes_per_row));
    let mut differing = Vec::new();
    for (row, (a, b)) in row_pairs.enumerate() {
        if a != b {
            differing.push(row as i64);
        }
    }
    let step = differing.len() / MAX_REPORTED_ROWS + 1;
    differing.into_iter().step_by(step).collect()
}

/// The lengths of the shortest tables of positions that `first` has and `second` lacks.
pub(super) fn changed_table_lengths(first: &Graph, second: &Graph) -> Vec<usize> {
    let tables_of_second = lookup_tables(second);
    let mut lengths = BTreeSet::new();
    for table in lookup_tables(first) {
        // A table may have leading axes of 1, to broadcast over the batch.
        if !tables_of_second.contains(&table)
            && let Some(&length) = table.shape().iter().find(|&&size| size > 1)
            && POSITION_TABLE_LENGTHS.contains(&length)
        {
            lengths.insert(length);
        }
    }
    lengths.into_iter().take(MAX_TABLE_LENGTHS).collect()
}

/// The constants of `graph` that a `Gather` or a `Slice` takes parts of.
fn lookup_tables(graph: &Graph) -> Vec<Tensor> {
    let mut tables = graph.initializers.clone();
    let mut looked_up = HashSet::new();
    for node in &graph.nodes {
        if matches!(node.standard_op(), "Gather" | "Slice") {
            looked_up.extend(node.input(0));
        } else if let (Some(constant), Some(name)) = (node.constant(), node.outputs.first()) {
            tables.push(constant.named(name));
        }
    }
    tables.retain(|table| looked_up.contains(table.name.as_str()));
    tables
}

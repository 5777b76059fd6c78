//! The gradients of tables, of which workers exchange only the rows that one of them has touched.

use sinnet::bindings::{Gradient, change_table_gradient};
use sinnet::ops::table::Layout;
use sinnet::{Error, Node, Result};

use super::buffer::{SummedBuffer, copy_scaled};
use super::messages::gather;
use super::workers::Workers;

/// A table up to this size has a flag for each row in the first sum. The workers of a larger one send
/// lists of rows, which takes two more sums but does not grow with the table.
const MAX_FLAGGED_ROWS: usize = 32 * 1024;

/// A param that is read by rows, such as an embedding's.
pub(super) struct Table {
    node: Node,
    name: String,
    pub(super) layout: Layout,
    /// The rows in which this worker's gradient is not zero. `None` if it has no gradient.
    own_rows: Option<Vec<u32>>,
    /// The rows that are summed, in order. [`select_rows`] fills it.
    sent_rows: Vec<u32>,
}

impl Table {
    pub(super) fn new(node: Node, name: String, layout: Layout) -> Result<Self> {
        let mut own_rows = None;
        if node.has_grad(&name) {
            change_table_gradient(&node, &name, |gradient| {
                own_rows = Some(gradient.nonzero_rows(layout)?);
                Ok(())
            })?;
        }
        Ok(Self { node, name, layout, own_rows, sent_rows: Vec::new() })
    }

    fn own_rows(&self) -> &[u32] {
        self.own_rows.as_deref().unwrap_or_default()
    }

    fn has_row_flags(&self) -> bool {
        self.layout.rows <= MAX_FLAGGED_ROWS
    }

    fn flag_count(&self) -> usize {
        if self.has_row_flags() { 1 + self.layout.rows } else { 1 }
    }

    /// Appends a flag for having a gradient, and those of the rows.
    pub(super) fn append_flags(&self, flags: &mut Vec<f32>) {
        let start = flags.len();
        flags.resize(start + self.flag_count(), 0.0);
        flags[start] = f32::from(self.own_rows.is_some());
        if self.has_row_flags() {
            for &row in self.own_rows() {
                flags[start + 1 + row as usize] = 1.0;
            }
        }
    }

    /// The number of values in the rows that are summed.
    pub(super) fn sent_len(&self) -> usize {
        self.sent_rows.len() * self.layout.width
    }

    /// Copies this worker's gradient of those rows, times `factor`, to `sent`.
    pub(super) fn read_gradient(&self, factor: f32, sent: &mut [f32]) -> Result<()> {
        let targets = self.sent_rows.iter().zip(sent.chunks_exact_mut(self.layout.width));
        change_table_gradient(&self.node, &self.name, |gradient| {
            match gradient {
                Gradient::Rows(rows) => {
                    for (&row, target) in targets {
                        match rows.row(row) {
                            Some(values) => copy_scaled(values, factor, target),
                            None => target.fill(0.0),
                        }
                    }
                }
                Gradient::Dense(dense) => {
                    let dense = dense.as_slice::<f32>()?;
                    let mut values = vec![0.0; self.layout.width];
                    for (&row, target) in targets {
                        self.layout.read_rows(dense, row as usize, &mut values);
                        copy_scaled(&values, factor, target);
                    }
                }
            }
            Ok(())
        })
    }

    /// Replaces the gradient of those rows. That of all others is zero already.
    pub(super) fn write_gradient(&self, summed: &mut SummedBuffer) -> Result<()> {
        change_table_gradient(&self.node, &self.name, |gradient| match gradient {
            Gradient::Rows(rows) => summed.read(rows.replace_rows(&self.sent_rows)?),
            Gradient::Dense(dense) => {
                let mut values = vec![0.0; self.sent_len()];
                summed.read(&mut values)?;
                let rows = self.sent_rows.iter().zip(values.chunks_exact(self.layout.width));
                let write_rows = |dense: &mut [f32]| {
                    for (&row, row_values) in rows.clone() {
                        self.layout.write_rows(row_values, row as usize, dense);
                    }
                };
                Ok(dense.change_values(write_rows)?)
            }
        })
    }
}

/// Finds the rows that any worker has touched, and drops the tables for which none has a gradient.
/// The summed `flags` begin with those of `tables`, and it returns the rest.
pub(super) fn select_rows<'a>(
    tables: &mut Vec<Table>,
    mut flags: &'a [f32],
    workers: &dyn Workers,
) -> Result<&'a [f32]> {
    for mut table in std::mem::take(tables) {
        let (own_flags, later_flags) = flags.split_at(table.flag_count());
        flags = later_flags;
        if own_flags[0] == 0.0 {
            continue;
        }
        for (row, &flag) in (0..).zip(&own_flags[1..]) {
            if flag != 0.0 {
                table.sent_rows.push(row);
            }
        }
        tables.push(table);
    }
    let large: Vec<&mut Table> = tables.iter_mut().filter(|table| !table.has_row_flags()).collect();
    if !large.is_empty() {
        exchange_row_lists(large, workers)?;
    }
    Ok(flags)
}

/// Tells every worker the rows of all. Each is a number, counted on from one table to the next.
fn exchange_row_lists(tables: Vec<&mut Table>, workers: &dyn Workers) -> Result<()> {
    let mut message = Vec::new();
    let mut first_number = 0;
    for table in &tables {
        for &row in table.own_rows() {
            message.extend((first_number + u64::from(row)).to_le_bytes());
        }
        first_number += table.layout.rows as u64;
    }

    let messages = gather(workers, &message)?.concat();
    let mut numbers: Vec<u64> =
        messages.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect();
    numbers.sort_unstable();
    numbers.dedup();

    let mut unread = &numbers[..];
    let mut first_number = 0;
    for table in tables {
        let end = first_number + table.layout.rows as u64;
        let (own, later) = unread.split_at(unread.partition_point(|&number| number < end));
        table.sent_rows = own.iter().map(|number| (number - first_number) as u32).collect();
        unread = later;
        first_number = end;
    }
    if !unread.is_empty() {
        return Err(Error::invalid("another worker has a gradient for a row that is in no table"));
    }
    Ok(())
}

//! The results that depend on a row of ids alone, kept for the next time that row comes.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use super::program::Program;
use crate::{DType, Error, Ops, Result, Tensor};

/// About what a key and its place in the table take, besides the ids.
const ENTRY_BYTES: usize = 96;
/// About what a matrix takes, besides its values.
const MATRIX_BYTES: usize = 512;

pub(super) struct RowCache {
    /// From rows of ids to matrices with as many rows.
    pub(super) program: Program,
    pub(super) max_bytes: usize,
    table: RwLock<Table>,
}

#[derive(Default)]
struct Table {
    entries: HashMap<Box<[u64]>, Entry>,
    bytes: usize,
}

/// One row of the outputs of one run. It keeps them alive, so the table can be emptied at any time.
#[derive(Clone)]
pub(super) struct Entry {
    outputs: Arc<[Tensor]>,
    row: usize,
}

impl Entry {
    pub(super) fn row(&self, output: usize) -> Result<&[f32]> {
        let matrix = &self.outputs[output];
        Ok(&matrix.as_slice()?[self.row * matrix.width()..][..matrix.width()])
    }
}

impl RowCache {
    pub(super) fn new(program: Program, max_bytes: usize) -> Self {
        Self { program, max_bytes, table: RwLock::default() }
    }

    /// An entry for each row. Those that are new are computed together, each once.
    pub(super) fn look_up(&self, ids: &Tensor) -> Result<Vec<Entry>> {
        let widened: Vec<u64>;
        let all = match ids.dtype() {
            DType::U64 => ids.as_slice()?,
            _ => {
                widened = ids.to_integers()?.into_iter().map(|id| id as u64).collect();
                &widened
            }
        };
        let keys = || all.chunks((all.len() / ids.rows().max(1)).max(1));
        let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
        let mut found: Vec<Option<Entry>> =
            keys().map(|key| table.entries.get(key).cloned()).collect();
        drop(table);
        let (mut places, mut new_rows, mut missing) = (HashMap::new(), Vec::new(), Vec::new());
        for (row, key) in keys().enumerate().filter(|(row, _)| found[*row].is_none()) {
            let place = places.entry(key).or_insert_with(|| {
                new_rows.push(row);
                new_rows.len() - 1
            });
            missing.push((row, *place));
        }
        if !missing.is_empty() {
            let slots = self.program.run(vec![Ops::cpu().take_rows(ids, &new_rows)?])?;
            let outputs: Arc<[Tensor]> =
                slots.iter().map(|slot| slot.tensor().cloned()).collect::<Result<_>>()?;
            let entry = |row| Entry { outputs: outputs.clone(), row };
            missing.into_iter().for_each(|(row, place)| found[row] = Some(entry(place)));
            // A buffer that was reused may be half as large again as its values.
            let bytes = outputs.iter().map(|matrix| MATRIX_BYTES + 6 * matrix.len()).sum::<usize>()
                + places.len() * (ENTRY_BYTES + size_of_val(all) / found.len());
            self.store(places.into_iter().map(|(key, row)| (key.into(), entry(row))), bytes);
        }
        Ok(found.into_iter().flatten().collect())
    }

    /// A full table starts anew. Common rows are back at once, and no row needs a count of its uses.
    fn store(&self, entries: impl Iterator<Item = (Box<[u64]>, Entry)>, bytes: usize) {
        if bytes <= self.max_bytes {
            let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
            if table.bytes + bytes > self.max_bytes {
                *table = Table::default();
            }
            table.entries.extend(entries);
            table.bytes += bytes;
        }
    }
}

/// One of the outputs, as a matrix with a row for each entry.
pub(super) fn collect_rows(entries: &[Entry], output: usize) -> Result<Tensor> {
    let width =
        entries.first().ok_or_else(|| Error::invalid("there are no rows"))?.outputs[output].width();
    let mut matrix = Ops::cpu().zeros([entries.len(), width], DType::F32)?;
    for (row, entry) in matrix.as_mut_slice()?.chunks_mut(width.max(1)).zip(entries) {
        row.copy_from_slice(entry.row(output)?);
    }
    Ok(matrix)
}

//! The results that depend on a row of ids alone, kept for the next time that row comes.
//!
//! Most distinct words of a text come only once, and touching new memory for one costs more than
//! computing it. So results are kept from a row's second coming on.

use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;
use sinnet_ops::fused::join_rows;

use super::program::Program;
use crate::{DType, Error, Ops, Result, Tensor};

/// About what an entry takes besides its ids and values: its place in a table that has just grown, and
/// the allocator's share.
const ENTRY_BYTES: usize = 160;

pub(super) struct RowCache {
    /// From rows of ids to matrices with as many rows.
    pub(super) program: Program,
    pub(super) max_bytes: usize,
    table: RwLock<Table>,
}

/// A row of each output, one after another, or `None` for ids that have come once.
type Entry = Option<Arc<[f32]>>;

#[derive(Default)]
struct Table {
    entries: HashMap<Box<[u64]>, Entry>,
    /// Where each output is in an entry.
    spans: Vec<Range<usize>>,
    bytes: usize,
}

/// The results for some rows of ids. It keeps them alive, so the table can be emptied at any time.
#[derive(Clone)]
pub(super) struct Found {
    places: Vec<Place>,
    spans: Vec<Range<usize>>,
    /// The outputs for the rows that were not stored.
    fresh: Vec<Tensor>,
}

#[derive(Clone)]
enum Place {
    Stored(Arc<[f32]>),
    Fresh(usize),
}

/// A distinct row of ids that has no stored results.
struct Missing {
    first_row: usize,
    has_come_before: bool,
}

impl Found {
    /// Each row of one output.
    pub(super) fn rows(&self, output: usize) -> Result<impl ExactSizeIterator<Item = &[f32]>> {
        let span = self.spans.get(output).ok_or_else(|| Error::invalid("there are no rows"))?;
        let fresh: &[f32] = self.fresh.get(output).map_or(Ok(&[][..]), Tensor::as_slice)?;
        Ok(self.places.iter().map(move |place| match place {
            Place::Stored(values) => &values[span.clone()],
            Place::Fresh(row) => &fresh[row * span.len()..][..span.len()],
        }))
    }

    /// One output as a matrix.
    pub(super) fn matrix(&self, output: usize) -> Result<Tensor> {
        let (rows, width) = (self.rows(output)?, self.spans[output].len());
        let mut matrix = Ops::cpu().zeros([rows.len(), width], DType::F32)?;
        for (target, row) in matrix.as_mut_slice()?.chunks_mut(width.max(1)).zip(rows) {
            target.copy_from_slice(row);
        }
        Ok(matrix)
    }
}

impl RowCache {
    pub(super) fn new(program: Program, max_bytes: usize) -> Self {
        Self { program, max_bytes, table: RwLock::default() }
    }

    /// The results for each row. Those that are not stored are computed together, each once.
    pub(super) fn look_up(&self, ids: &Tensor) -> Result<Found> {
        let widened: Vec<u64>;
        let all = match ids.dtype() {
            DType::U64 => ids.as_slice()?,
            _ => {
                widened = ids.to_integers()?.into_iter().map(|id| id as u64).collect();
                &widened
            }
        };
        let width = (all.len() / ids.rows().max(1)).max(1);
        let (mut found, missing) = self.search(all.chunks(width));
        if missing.is_empty() {
            return Ok(found);
        }
        let rows: Vec<usize> = missing.iter().map(|row| row.first_row).collect();
        let mut end = 0;
        found.spans.clear();
        for slot in self.program.run(vec![Ops::cpu().take_rows(ids, &rows)?])? {
            let matrix = slot.tensor()?;
            found.spans.push(end..end + matrix.width());
            found.fresh.push(matrix.clone());
            end += matrix.width();
        }
        let kept: Vec<usize> =
            (0..missing.len()).filter(|&at| missing[at].has_come_before).collect();
        let bytes = missing.len() * (ENTRY_BYTES + width * size_of::<u64>())
            + kept.len() * end * size_of::<f32>();
        if bytes <= self.max_bytes {
            let mut values = join_rows(&found.fresh, &kept)?.into_iter();
            let entries = missing.iter().map(|row| {
                let key = all[row.first_row * width..][..width].into();
                (key, row.has_come_before.then(|| values.next()).flatten())
            });
            self.store(entries.collect(), &found.spans, bytes);
        }
        Ok(found)
    }

    fn search<'a>(&self, keys: impl Iterator<Item = &'a [u64]>) -> (Found, Vec<Missing>) {
        let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
        let (mut numbers, mut missing) = (HashMap::default(), Vec::<Missing>::new());
        let place = |(row, key)| match table.entries.get(key) {
            Some(Some(values)) => Place::Stored(values.clone()),
            entry => {
                let number = *numbers.entry(key).or_insert(missing.len());
                match missing.get_mut(number) {
                    Some(earlier) => earlier.has_come_before = true,
                    None => {
                        missing.push(Missing { first_row: row, has_come_before: entry.is_some() })
                    }
                }
                Place::Fresh(number)
            }
        };
        let places = keys.enumerate().map(place).collect();
        (Found { places, spans: table.spans.clone(), fresh: Vec::new() }, missing)
    }

    /// A full table starts anew. Common rows are back at once, and no row needs a count of its uses.
    fn store(&self, entries: Vec<(Box<[u64]>, Entry)>, spans: &[Range<usize>], bytes: usize) {
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        if table.bytes + bytes > self.max_bytes {
            *table = Table::default();
        }
        for (key, values) in entries {
            // Another thread may have stored the values meanwhile.
            let entry = table.entries.entry(key).or_default();
            *entry = entry.take().or(values);
        }
        table.spans = spans.into();
        table.bytes += bytes;
    }
}

//! The results that depend on a row of ids alone, kept for the next time that row comes.
//!
//! Most distinct words of a text come only once, and touching new memory for one costs more than
//! computing it. So results are kept only from the second time that a row comes.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;
use sinnet_ops::fused::join_rows;

use super::program::Program;
use crate::distinct::DistinctRows;
use crate::{DType, Error, Ops, Result, Tensor};

/// About what an entry takes besides its ids and values: its place in a table that has just grown, and
/// the allocator's share.
const ENTRY_BYTES: usize = 160;

pub(super) struct RowCache {
    /// From rows of ids to one or more matrices with as many rows: the cache's outputs.
    pub(super) on_miss: Program,
    pub(super) max_bytes: usize,
    table: RwLock<Table>,
}

/// A row of each output, one after another, or `None` for ids that have come only once.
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
    /// One for each row of ids.
    places: Vec<Place>,
    /// Where each output is in a stored entry.
    spans: Vec<Range<usize>>,
    /// The outputs for the distinct rows that were not stored.
    computed: Vec<Tensor>,
}

#[derive(Clone)]
enum Place {
    Stored(Arc<[f32]>),
    /// This row of [`Found::computed`].
    Computed(usize),
}

/// A row of ids that has no stored results.
struct Miss {
    row: usize,
    has_come_before: bool,
}

impl Found {
    /// Each row of one output.
    pub(super) fn rows(&self, output: usize) -> Result<impl ExactSizeIterator<Item = &[f32]>> {
        let span = self.spans.get(output).ok_or_else(|| Error::invalid("there are no rows"))?;
        let computed: &[f32] = match self.computed.get(output) {
            Some(matrix) => matrix.as_slice()?,
            None => &[],
        };
        Ok(self.places.iter().map(move |place| match place {
            Place::Stored(values) => &values[span.clone()],
            Place::Computed(row) => &computed[row * span.len()..][..span.len()],
        }))
    }

    /// One output as a matrix.
    pub(super) fn matrix(&self, output: usize) -> Result<Tensor> {
        let rows = self.rows(output)?;
        let width = self.spans[output].len();
        let mut matrix = Ops::cpu().zeros([rows.len(), width], DType::F32)?;
        for (target, row) in matrix.as_mut_slice()?.chunks_mut(width.max(1)).zip(rows) {
            target.copy_from_slice(row);
        }
        Ok(matrix)
    }
}

impl RowCache {
    pub(super) fn new(on_miss: Program, max_bytes: usize) -> Self {
        Self { on_miss, max_bytes, table: RwLock::default() }
    }

    /// The results for each row of `ids`. Those that are not stored are computed together, each once.
    pub(super) fn look_up(&self, ids: &Tensor) -> Result<Found> {
        let all_ids = as_u64(ids)?;
        let width = (all_ids.len() / ids.rows().max(1)).max(1);
        let key_of = |row: usize| &all_ids[row * width..][..width];
        let (mut found, misses) = self.search(all_ids.chunks(width));
        // Without any rows, only the program can say how wide its outputs are.
        if misses.is_empty() && !found.places.is_empty() {
            return Ok(found);
        }

        let distinct = DistinctRows::of(misses.iter().map(|miss| key_of(miss.row)));
        let mut is_repeated = vec![false; distinct.count()];
        for (position, (miss, &group)) in misses.iter().zip(&distinct.group_of_row).enumerate() {
            found.places[miss.row] = Place::Computed(group);
            is_repeated[group] =
                miss.has_come_before || distinct.first_occurrence[group] != position;
        }
        let rows: Vec<usize> = distinct.first_occurrence.iter().map(|&at| misses[at].row).collect();
        found.computed = self.on_miss.run(vec![Ops::cpu().take_rows(ids, &rows)?])?;
        found.spans = side_by_side(&found.computed);

        let repeated: Vec<usize> = (0..rows.len()).filter(|&group| is_repeated[group]).collect();
        let entry_len = found.spans.last().map_or(0, |span| span.end);
        let key_bytes = rows.len() * (ENTRY_BYTES + width * size_of::<u64>());
        let bytes = key_bytes + repeated.len() * entry_len * size_of::<f32>();
        if bytes > self.max_bytes {
            return Ok(found);
        }
        let mut entries: Vec<(Box<[u64]>, Entry)> =
            rows.iter().map(|&row| (key_of(row).into(), None)).collect();
        for (&group, values) in repeated.iter().zip(join_rows(&found.computed, &repeated)?) {
            entries[group].1 = Some(values);
        }
        self.store(entries, &found.spans, bytes);
        Ok(found)
    }

    /// What is stored for `keys`. The places of the misses are left for the caller to fill in.
    fn search<'a>(&self, keys: impl ExactSizeIterator<Item = &'a [u64]>) -> (Found, Vec<Miss>) {
        let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
        let mut places = Vec::with_capacity(keys.len());
        let mut misses = Vec::new();
        for (row, key) in keys.enumerate() {
            match table.entries.get(key) {
                Some(Some(values)) => places.push(Place::Stored(values.clone())),
                entry => {
                    places.push(Place::Computed(0));
                    misses.push(Miss { row, has_come_before: entry.is_some() });
                }
            }
        }
        (Found { places, spans: table.spans.clone(), computed: Vec::new() }, misses)
    }

    /// A full table starts anew. Common rows are back at once, and no row needs a count of its uses.
    fn store(&self, entries: Vec<(Box<[u64]>, Entry)>, spans: &[Range<usize>], bytes: usize) {
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        if table.bytes + bytes > self.max_bytes {
            *table = Table::default();
        }
        for (key, values) in entries {
            let entry = table.entries.entry(key).or_default();
            // Another thread may have stored the values meanwhile.
            if entry.is_none() {
                *entry = values;
            }
        }
        table.spans = spans.into();
        table.bytes += bytes;
    }
}

/// Ids of any integer type. Hashed ids, the usual kind, are not copied.
pub(super) fn as_u64(ids: &Tensor) -> Result<Cow<'_, [u64]>> {
    if ids.dtype() == DType::U64 {
        return Ok(Cow::Borrowed(ids.as_slice()?));
    }
    Ok(ids.to_integers()?.into_iter().map(|id| id as u64).collect())
}

/// The columns that each of `matrices` would have if they were joined.
fn side_by_side(matrices: &[Tensor]) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut start = 0;
    for matrix in matrices {
        spans.push(start..start + matrix.width());
        start += matrix.width();
    }
    spans
}

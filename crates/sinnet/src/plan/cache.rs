//! The results that depend on a row of ids alone, kept for the next time that row comes.
//!
//! Most distinct words of a text come only once or twice, and touching new memory for one costs about
//! as much as computing it twice. So results are kept only from the third time that a row comes.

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
/// How often a row must have come for its results to be kept.
const MIN_COUNT: usize = 3;

pub(super) struct RowCache {
    /// From rows of ids to one or more matrices with as many rows: the cache's outputs.
    pub(super) on_miss: Program,
    pub(super) max_bytes: usize,
    table: RwLock<Table>,
}

enum Entry {
    /// The row has come this often, which is too seldom to keep its results.
    Counted(usize),
    /// A row of each output, one after another.
    Stored(Arc<[f32]>),
}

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
    /// How often it came in earlier calls.
    earlier_count: usize,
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
        let first_misses = distinct.first_occurrence.iter().map(|&position| &misses[position]);
        let rows: Vec<usize> = first_misses.clone().map(|miss| miss.row).collect();
        let mut counts: Vec<usize> = first_misses.map(|miss| miss.earlier_count).collect();
        for (miss, &group) in misses.iter().zip(&distinct.group_of_row) {
            found.places[miss.row] = Place::Computed(group);
            counts[group] += 1;
        }
        found.computed = self.on_miss.run(vec![Ops::cpu().take_rows(ids, &rows)?])?;
        found.spans = side_by_side(&found.computed);

        let frequent: Vec<usize> =
            (0..rows.len()).filter(|&group| counts[group] >= MIN_COUNT).collect();
        let entry_len = found.spans.last().map_or(0, |span| span.end);
        let most_bytes =
            rows.len() * key_bytes(width) + frequent.len() * entry_len * size_of::<f32>();
        if most_bytes > self.max_bytes {
            return Ok(found);
        }
        let mut entries: Vec<Entry> = counts.into_iter().map(Entry::Counted).collect();
        for (&group, values) in frequent.iter().zip(join_rows(&found.computed, &frequent)?) {
            entries[group] = Entry::Stored(values);
        }
        self.store(rows.into_iter().map(key_of).zip(entries), &found.spans, most_bytes);
        Ok(found)
    }

    /// What is stored for `keys`. The places of the misses are left for the caller to fill in.
    fn search<'a>(&self, keys: impl ExactSizeIterator<Item = &'a [u64]>) -> (Found, Vec<Miss>) {
        let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
        let mut places = Vec::with_capacity(keys.len());
        let mut misses = Vec::new();
        for (row, key) in keys.enumerate() {
            let earlier_count = match table.entries.get(key) {
                Some(Entry::Stored(values)) => {
                    places.push(Place::Stored(values.clone()));
                    continue;
                }
                Some(&Entry::Counted(count)) => count,
                None => 0,
            };
            places.push(Place::Computed(0));
            misses.push(Miss { row, earlier_count });
        }
        (Found { places, spans: table.spans.clone(), computed: Vec::new() }, misses)
    }

    /// Stores entries that take `most_bytes` if they are all new.
    ///
    /// A full table starts anew. Common rows are back at once, and stored rows need no count of their uses.
    fn store<'a>(
        &self,
        entries: impl Iterator<Item = (&'a [u64], Entry)>,
        spans: &[Range<usize>],
        most_bytes: usize,
    ) {
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        if table.bytes + most_bytes > self.max_bytes {
            *table = Table::default();
        }
        for (key, entry) in entries {
            table.insert(key, entry);
        }
        if table.spans.is_empty() {
            table.spans = spans.into();
        }
    }
}

impl Table {
    fn insert(&mut self, key: &[u64], entry: Entry) {
        let value_bytes = match &entry {
            Entry::Counted(_) => 0,
            Entry::Stored(values) => size_of_val::<[f32]>(values),
        };
        match self.entries.get_mut(key) {
            // Another thread has stored the values meanwhile.
            Some(Entry::Stored(_)) => return,
            Some(counted) => *counted = entry,
            None => {
                self.entries.insert(key.into(), entry);
                self.bytes += key_bytes(key.len());
            }
        }
        self.bytes += value_bytes;
    }
}

/// What an entry for `width` ids takes without its values.
fn key_bytes(width: usize) -> usize {
    ENTRY_BYTES + width * size_of::<u64>()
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

#[test]
fn a_key_and_its_values_are_each_counted_once() {
    let stored = |value| Entry::Stored(Arc::from([value; 10]));
    let mut table = Table::default();
    for entry in [Entry::Counted(1), Entry::Counted(2), stored(1.0), stored(2.0), Entry::Counted(1)]
    {
        table.insert(&[7, 8], entry);
    }
    assert_eq!(table.bytes, key_bytes(2) + 10 * size_of::<f32>());
    assert!(matches!(&table.entries[&[7, 8][..]], Entry::Stored(values) if values[0] == 1.0));
}

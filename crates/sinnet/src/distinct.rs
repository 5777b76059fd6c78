//! Finding the distinct rows of a batch, so that each is computed once.

use std::hash::Hash;

use foldhash::HashMap;

/// Which rows of a matrix are equal.
pub(crate) struct DistinctRows {
    /// Where each distinct row first occurs.
    pub(crate) first_occurrence: Vec<usize>,
    /// For each row of the matrix, its position in `first_occurrence`.
    pub(crate) group_of_row: Vec<usize>,
}

impl DistinctRows {
    /// Groups the `rows`. The groups are in the order in which they first occur.
    pub(crate) fn of<Row: Hash + Eq>(rows: impl IntoIterator<Item = Row>) -> Self {
        let mut groups = HashMap::default();
        let mut first_occurrence = Vec::new();
        let mut group_of_row = Vec::new();
        for (position, row) in rows.into_iter().enumerate() {
            let next_group = first_occurrence.len();
            let group = *groups.entry(row).or_insert(next_group);
            if group == next_group {
                first_occurrence.push(position);
            }
            group_of_row.push(group);
        }
        Self { first_occurrence, group_of_row }
    }

    /// Groups rows that are one key each. The groups are in the order of their keys.
    pub(crate) fn sorted<Key: Hash + Ord>(keys: &[Key]) -> Self {
        let unsorted = Self::of(keys);
        let mut first_occurrence = unsorted.first_occurrence.clone();
        first_occurrence.sort_unstable_by_key(|&row| &keys[row]);

        let mut sorted_group = vec![0; first_occurrence.len()];
        for (group, &row) in first_occurrence.iter().enumerate() {
            sorted_group[unsorted.group_of_row[row]] = group;
        }
        let group_of_row = unsorted.group_of_row.iter().map(|&group| sorted_group[group]).collect();
        Self { first_occurrence, group_of_row }
    }

    /// The number of distinct rows.
    pub(crate) fn count(&self) -> usize {
        self.first_occurrence.len()
    }
}

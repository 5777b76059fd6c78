//! Reading a whole part of a lazy table, and taking back what its reader has changed.

use super::{LazyTable, PREFETCH_DISTANCE, TILE_ROWS, Table, catch_up_after, tiles};
use crate::cpu::chunked::rows_per_chunk;
use crate::cpu::simd::vectorized;
use crate::cpu::table::Part;
use crate::cpu::table::catch_up::CatchUp;
use crate::cpu::table::hints::prefetch;
use crate::cpu::threads::for_each;
use crate::error::expect;
use crate::{DType, Error, Ops, Result, Tensor};

/// How many values are compared before the comparison may stop.
const COMPARED_AT_ONCE: usize = 4096;

impl LazyTable {
    /// The present values of a part that this table [has](Self::has), as a dense tensor.
    pub fn to_dense(&self, part: Part) -> Result<Tensor> {
        if let Some(opened) = self.0.opened(part) {
            return Ok(opened.clone());
        }
        let reader = Reader::new(&self.0, part)?;
        let layout = self.layout();
        let mut dense = Ops::cpu().allocate(layout.shape(), DType::F32)?;
        let values = dense.as_mut_slice::<f32>()?;
        if layout.is_by_column {
            let mut tile = vec![0.0; TILE_ROWS * layout.width];
            for rows in tiles(layout) {
                let tile = &mut tile[..rows.len() * layout.width];
                reader.read_rows(rows.start, tile)?;
                layout.write_rows(tile, rows.start, values);
            }
        } else {
            let chunk_rows = rows_per_chunk(layout.width);
            let chunks = values.chunks_mut(chunk_rows * layout.width).enumerate();
            for_each(chunks, |(index, chunk)| reader.read_rows(index * chunk_rows, chunk))?;
        }
        Ok(dense)
    }

    /// [`to_dense`](Self::to_dense), for a tensor that will come back to [`equals`](Self::equals) or
    /// [`set_weights`](Self::set_weights). The table keeps a clone until it changes, so that those need
    /// not work out the values again.
    pub fn open(&self, part: Part) -> Result<Tensor> {
        let dense = self.to_dense(part)?;
        Ok(self.0.opened[part as usize].get_or_init(|| dense).clone())
    }

    /// Whether `dense` has the bits that [`to_dense`](Self::to_dense) would give.
    pub fn equals(&self, part: Part, dense: &Tensor) -> Result<bool> {
        let Ok(values) = dense.as_slice::<f32>() else { return Ok(false) };
        if dense.shape() != self.layout().shape() {
            return Ok(false);
        }
        Ok(self.0.changed_rows(part, values)?.is_empty())
    }

    /// Makes `dense` the present weights. Only rows that differ catch up, so the others go on with
    /// the bits that they would have had.
    pub fn set_weights(&mut self, dense: &Tensor) -> Result<()> {
        expect("shape", &self.layout().shape()[..], dense.shape())?;
        let values = dense.as_slice::<f32>()?;
        let rows = self.0.changed_rows(Part::Weights, values)?;
        if rows.is_empty() {
            return Ok(());
        }
        let Table { layout, format, eps, records, row_steps, history, .. } = self.table_mut();
        let changed_records = records.select_mut(rows.iter().copied())?;
        vectorized!({
            for (record, &index) in changed_records.into_iter().zip(&rows) {
                let mut row = format.split_mut(record);
                if let Some(catch_up) = catch_up_after(history, row_steps[index], *eps) {
                    catch_up.apply(&mut row);
                }
                row_steps[index] = history.steps().len() as u32;
                layout.read_rows(values, index, row.weights);
            }
        });
        Ok(())
    }
}

impl Table {
    fn opened(&self, part: Part) -> Option<&Tensor> {
        self.opened[part as usize].get()
    }

    /// The rows in which `dense` has other bits than the present values of `part`, in order.
    fn changed_rows(&self, part: Part, dense: &[f32]) -> Result<Vec<usize>> {
        let opened = self.opened(part).map(Tensor::as_slice::<f32>).transpose()?;
        if opened.is_some_and(|opened| is_same_array(opened, dense)) {
            return Ok(Vec::new());
        }
        let reader = Reader::new(self, part)?;
        let width = self.layout.width;
        let mut own = vec![0.0; TILE_ROWS * width];
        let mut other = own.clone();
        let mut changed = Vec::new();
        for rows in tiles(self.layout) {
            let own = &mut own[..rows.len() * width];
            let other = &mut other[..rows.len() * width];
            match opened {
                Some(opened) => self.layout.read_rows(opened, rows.start, own),
                None => reader.read_rows(rows.start, own)?,
            }
            self.layout.read_rows(dense, rows.start, other);
            if is_same_array(own, other) {
                continue;
            }
            let pairs = own.chunks_exact(width).zip(other.chunks_exact(width));
            for (row, (own, other)) in rows.zip(pairs) {
                if !has_same_bits(own, other) {
                    changed.push(row);
                }
            }
        }
        Ok(changed)
    }
}

/// Works out the present values of one part.
struct Reader<'a> {
    table: &'a Table,
    part: Part,
    /// For each number of steps that a row may have taken. There are far fewer of those than rows.
    catch_ups: Vec<Option<CatchUp>>,
}

impl<'a> Reader<'a> {
    fn new(table: &'a Table, part: Part) -> Result<Self> {
        if !table.format.has(part) {
            return Err(Error::Invalid(format!("the table has no {part:?}")));
        }
        let Table { history, eps, .. } = table;
        let step_counts = 0..=history.steps().len() as u32;
        let catch_ups = step_counts.map(|steps| catch_up_after(history, steps, *eps)).collect();
        Ok(Self { table, part, catch_ups })
    }

    /// Fills `values` with whole rows, from `first_row` on.
    fn read_rows(&self, first_row: usize, values: &mut [f32]) -> Result<()> {
        let Table { format, records, row_steps, .. } = self.table;
        let rows = first_row..first_row + values.len() / format.width;
        let records = records.select(rows.clone())?;
        let row_steps = &row_steps[rows];
        let needed_len = match self.part {
            Part::Average => format.len(),
            _ => format.len_without_average(),
        };
        let rows_ahead = PREFETCH_DISTANCE.div_ceil(needed_len);
        vectorized!({
            for (index, values) in values.chunks_mut(format.width).enumerate() {
                if let Some(later) = records.get(index + rows_ahead) {
                    prefetch(&later[..needed_len]);
                }
                let row = format.split(records[index]);
                match &self.catch_ups[row_steps[index] as usize] {
                    Some(catch_up) => catch_up.read(row, self.part, values),
                    None => values.copy_from_slice(row.into_part(self.part)),
                }
            }
        });
        Ok(())
    }
}

/// Whether two long arrays of one length have the same bits.
fn is_same_array(a: &[f32], b: &[f32]) -> bool {
    if std::ptr::eq(a, b) {
        return true;
    }
    vectorized!({
        for (a, b) in a.chunks(COMPARED_AT_ONCE).zip(b.chunks(COMPARED_AT_ONCE)) {
            if !has_same_bits(a, b) {
                return false;
            }
        }
        true
    })
}

/// It has no early exit, so that it is vectorized.
#[inline(always)]
fn has_same_bits(a: &[f32], b: &[f32]) -> bool {
    let mut differences = 0;
    for (a, b) in a.iter().zip(b) {
        differences |= a.to_bits() ^ b.to_bits();
    }
    differences == 0
}

//! A table whose rows take their steps only when they have a gradient.

mod whole;

use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use super::bags::Bags;
use super::catch_up::CatchUp;
use super::gradient::RowGradient;
use super::hints::prefetch;
use super::history::{History, IdleStep};
use super::layout::{Layout, Picks};
use super::records::{Format, Part, Records};
use crate::backend::Step;
use crate::cpu::chunked::rows_per_chunk;
use crate::cpu::simd::vectorized;
use crate::cpu::threads::for_each;
use crate::error::expect;
use crate::reference::elementwise::{accumulate, sum_squares};
use crate::reference::step;
use crate::{DType, Error, Ops, Result, Tensor};

/// How many values ahead of the arithmetic the records are prefetched.
const PREFETCH_DISTANCE: usize = 2048;

/// Rows that pass to or from a dense tensor together, so that a layout by column uses whole cache lines.
const TILE_ROWS: usize = 64;

/// When the history is full, all rows catch up and it starts anew. Its length grows with the table, so
/// that this costs each step no more than so many values.
const VALUES_PER_HISTORY_STEP: usize = 2048;
const MIN_HISTORY_LEN: usize = 512;
/// Part of the checkpoint's format: a longer history is refused, so this may grow but never shrink.
const MAX_HISTORY_LEN: usize = 32 * 1024;

/// A table's weights and the statistics of its optimizer, of which some rows are steps behind.
///
/// Everything that reads it gets present values, and changes nothing. So no later bit depends on when
/// it was read. Cloning is cheap, and clones are copied on write.
#[derive(Clone)]
pub struct LazyTable(Arc<Table>);

/// A [`LazyTable`] as it is now. Unlike a clone, it does not make the next step copy the table.
pub struct WeakTable(Weak<Table>);

impl WeakTable {
    /// The table, unless it has changed since.
    pub fn upgrade(&self) -> Option<LazyTable> {
        self.0.upgrade().map(LazyTable)
    }
}

#[derive(Clone)]
struct Table {
    layout: Layout,
    format: Format,
    /// Adam's `eps`, or zero for plain descent.
    eps: f64,
    records: Records,
    /// For each row, how many steps of the history its record has taken.
    row_steps: Vec<u32>,
    history: History,
    /// For each [`Part`], what [`LazyTable::open`] has returned since the table last changed.
    opened: [OnceLock<Tensor>; 4],
}

/// All the state of a [`LazyTable`].
pub struct SavedTable {
    /// The rows and the shape of the table.
    pub layout: Layout,
    /// Adam's `eps`, or `None` for plain descent, which has no moments.
    pub eps: Option<f64>,
    /// Whether a record ends with the average of its weights.
    pub has_average: bool,
    /// Matrices with a record in each row: the weights, both moments and the average.
    pub records: Vec<Tensor>,
    /// For each row, how many steps of the history it has taken: `(rows)`.
    pub row_steps: Tensor,
    /// The betas, learning rate, decay and rate of averaging of each step: `(steps, 5)`.
    pub history: Tensor,
}

fn format_for(layout: Layout, rule: &Step) -> Format {
    let has_moments = rule.adam.is_some();
    Format { width: layout.width, has_moments, has_average: rule.average_rate.is_some() }
}

fn eps_of(rule: &Step) -> f64 {
    rule.adam.map_or(0.0, |adam| adam.eps)
}

fn tiles(layout: Layout) -> impl Iterator<Item = Range<usize>> {
    (0..layout.rows).step_by(TILE_ROWS).map(move |first| first..layout.rows.min(first + TILE_ROWS))
}

impl LazyTable {
    /// Whether rows can skip a step of this kind, and later catch up to within rounding.
    pub fn supports(rule: &Step) -> bool {
        IdleStep::of(rule).is_some()
    }

    /// A table for steps like `rule`. It copies those of `parts` that such steps use, and any other
    /// starts as zeros.
    pub fn new(layout: Layout, rule: &Step, parts: &[(Part, &Tensor)]) -> Result<Self> {
        let format = format_for(layout, rule);
        let mut records = Records::zeros(layout.rows, format.len())?;
        let mut tile = vec![0.0; TILE_ROWS * layout.width];
        for &(part, dense) in parts.iter().filter(|(part, _)| format.has(*part)) {
            expect("shape", &layout.shape()[..], dense.shape())?;
            for rows in tiles(layout) {
                let tile = &mut tile[..rows.len() * layout.width];
                layout.read_rows(dense.as_slice()?, rows.start, tile);
                let tile_records = records.select_mut(rows)?;
                for (record, row) in tile_records.into_iter().zip(tile.chunks_exact(layout.width)) {
                    format.split_mut(record).into_part(part).copy_from_slice(row);
                }
            }
        }
        let row_steps = vec![0; layout.rows];
        let history = History::new();
        let eps = eps_of(rule);
        let opened = Default::default();
        Ok(Self(Arc::new(Table { layout, format, eps, records, row_steps, history, opened })))
    }

    /// The rows and the shape of the table.
    pub fn layout(&self) -> Layout {
        self.0.layout
    }

    /// Whether this table holds `part`.
    pub fn has(&self, part: Part) -> bool {
        self.0.format.has(part)
    }

    /// Whether one is a clone of the other, and neither has taken a step since.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether there is a clone of this table.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// A handle that lasts until the table changes.
    pub fn downgrade(&self) -> WeakTable {
        WeakTable(Arc::downgrade(&self.0))
    }

    /// Whether [`step`](Self::step) takes `rule`.
    pub fn accepts(&self, rule: &Step) -> bool {
        let table = &self.0;
        Self::supports(rule)
            && table.format == format_for(table.layout, rule)
            && table.eps == eps_of(rule)
    }

    /// For each vector of `picks`, the sum of the present weights of its rows: `(n, width)`.
    pub fn sum_rows(&self, picks: &Picks) -> Result<Tensor> {
        let width = self.layout().width;
        self.layout().check_rows(&picks.rows)?;
        let mut sums = Ops::cpu().allocate([picks.vector_count(), width], DType::F32)?;
        let vectors_per_chunk = rows_per_chunk(width * picks.rows_per_vector);
        let row_chunks = picks.rows.chunks(vectors_per_chunk * picks.rows_per_vector);
        let sum_chunks = sums.as_mut_slice::<f32>()?.chunks_mut(vectors_per_chunk * width);
        for_each(row_chunks.zip(sum_chunks), |(rows, sums)| {
            self.0.sum_rows(rows, picks.rows_per_vector, sums)
        })?;
        Ok(sums)
    }

    /// For each bag, the sum of the present weights of its rows, times their factors: `(bags, width)`.
    pub fn sum_bags(&self, bags: &Bags) -> Result<Tensor> {
        let width = self.layout().width;
        let rows = bags.rows(self.layout())?;
        if self.0.idle_weights_move() {
            let picks = Picks::new(rows.iter().map(|&row| [row]).collect());
            let present = self.sum_rows(&picks)?;
            let present = present.as_slice::<f32>()?;
            return bags.sum_rows(width, |pick| &present[pick * width..][..width]);
        }
        let records = self.0.records.select(rows.iter().map(|&row| row as usize))?;
        bags.sum_rows(width, |pick| &records[pick][..width])
    }

    /// Takes one step, as [`Ops::step`] would on the dense table, and zeroes the gradient.
    pub fn step(&mut self, rule: &Step, gradient: &mut RowGradient) -> Result<()> {
        expect("a gradient for", self.layout(), gradient.layout())?;
        let Some(idle_step) = IdleStep::of(rule).filter(|_| self.accepts(rule)) else {
            return Err(Error::Invalid("this step must be taken on a dense table".into()));
        };
        let table = self.table_mut();
        if table.history.steps().len() >= max_history_len(table.layout) {
            table.catch_up_all_rows()?;
        }
        table.step_rows(rule, gradient)?;
        table.history.push(idle_step);
        gradient.clear();
        Ok(())
    }

    /// The table, for a change that outdates the copies which were opened.
    fn table_mut(&mut self) -> &mut Table {
        let table = Arc::make_mut(&mut self.0);
        table.opened = Default::default();
        table
    }

    /// The state from which [`load`](Self::load) makes a table that goes on with the same bits.
    pub fn save(&self) -> Result<SavedTable> {
        let Table { layout, format, eps, records, row_steps, history, .. } = &*self.0;
        let numbers = history.steps().iter().flat_map(|step| step.to_numbers()).collect();
        Ok(SavedTable {
            layout: *layout,
            eps: if format.has_moments { Some(*eps) } else { None },
            has_average: format.has_average,
            records: records.blocks().to_vec(),
            row_steps: Tensor::new([layout.rows], row_steps.clone())?,
            history: Tensor::new([history.steps().len(), IdleStep::NUMBER_COUNT], numbers)?,
        })
    }

    /// Checks a saved table, which may come from a damaged file.
    pub fn load(saved: SavedTable) -> Result<Self> {
        let SavedTable { layout, eps, has_average, records, row_steps, history } = saved;
        if !(1..=Tensor::MAX_LEN).contains(&layout.value_count()) {
            let Layout { rows, width, .. } = layout;
            return Err(Error::Invalid(format!("a table cannot have {rows} rows of {width}")));
        }
        let format = Format { width: layout.width, has_moments: eps.is_some(), has_average };
        let records = Records::from_blocks(layout.rows, format.len(), records)?;
        let history = replay(&history)?;
        expect("steps of rows of shape", &[layout.rows][..], row_steps.shape())?;
        let row_steps = row_steps.to_vec::<u32>()?;
        if row_steps.iter().any(|&steps| steps as usize > history.steps().len()) {
            return Err(Error::Invalid("a row has taken more steps than its table".into()));
        }
        let eps = eps.unwrap_or(0.0);
        let opened = Default::default();
        Ok(Self(Arc::new(Table { layout, format, eps, records, row_steps, history, opened })))
    }
}

impl std::fmt::Debug for LazyTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "LazyTable({:?})", self.layout())
    }
}

fn max_history_len(layout: Layout) -> usize {
    (layout.value_count() / VALUES_PER_HISTORY_STEP).clamp(MIN_HISTORY_LEN, MAX_HISTORY_LEN)
}

/// The history whose steps are the rows of `numbers`.
fn replay(numbers: &Tensor) -> Result<History> {
    let shape = [numbers.rows().min(MAX_HISTORY_LEN), IdleStep::NUMBER_COUNT];
    expect("a history of shape", &shape[..], numbers.shape())?;
    let mut history = History::new();
    for &step_numbers in numbers.as_slice::<f64>()?.as_chunks().0 {
        let Some(step) = IdleStep::from_numbers(step_numbers) else {
            return Err(Error::Invalid(format!("no row can have missed {step_numbers:?}")));
        };
        history.push(step);
    }
    Ok(history)
}

/// What brings a record up to date that has taken `steps_taken` steps. `None` if it is already.
#[inline(always)]
fn catch_up_after(history: &History, steps_taken: u32, eps: f64) -> Option<CatchUp> {
    Some(CatchUp::new(&history.drift_after(steps_taken)?, eps as f32))
}

/// A row that takes a step.
struct TouchedRow<'a> {
    record: &'a mut [f32],
    gradient: &'a mut [f32],
    steps_taken: u32,
}

impl Table {
    /// Whether the steps that a row has missed can have changed its weights. Under plain descent
    /// with no decay, they change only its average.
    fn idle_weights_move(&self) -> bool {
        let Some(longest_drift) = self.history.drift_after(0) else { return false };
        self.format.has_moments || longest_drift.weight_kept != 1.0
    }

    /// One chunk of [`LazyTable::sum_rows`].
    fn sum_rows(&self, rows: &[u32], rows_per_vector: usize, sums: &mut [f32]) -> Result<()> {
        let records = self.records.select(rows.iter().map(|&row| row as usize))?;
        // A loop of its own, in which the CPU waits for many of these at once.
        let row_steps: Vec<u32> = rows.iter().map(|&row| self.row_steps[row as usize]).collect();
        let needed_len = self.format.len_without_average();
        let rows_ahead = PREFETCH_DISTANCE.div_ceil(needed_len);
        sums.fill(0.0);
        vectorized!({
            for record in records.iter().take(rows_ahead) {
                prefetch(&record[..needed_len]);
            }
            for (vector, sum) in sums.chunks_exact_mut(self.layout.width).enumerate() {
                for pick in vector * rows_per_vector..(vector + 1) * rows_per_vector {
                    if let Some(later) = records.get(pick + rows_ahead) {
                        prefetch(&later[..needed_len]);
                    }
                    let row = self.format.split(records[pick]);
                    match catch_up_after(&self.history, row_steps[pick], self.eps) {
                        Some(catch_up) => catch_up.add_weights(row, sum),
                        None => accumulate(row.weights, sum),
                    }
                }
            }
        });
        Ok(())
    }

    /// Brings the rows that have a gradient up to date, and then steps them.
    fn step_rows(&mut self, rule: &Step, gradient: &mut RowGradient) -> Result<()> {
        let gradients = gradient.sorted_nonzero_rows();
        let mut sum_of_squares = 0.0;
        if rule.clip > 0.0 {
            vectorized!({
                for (_, values) in &gradients {
                    sum_of_squares += sum_squares(values);
                }
            });
        }
        let clip_factor = step::clip_factor(rule, sum_of_squares);

        let records = self.records.select_mut(gradients.iter().map(|&(row, _)| row as usize))?;
        let steps_after = self.history.steps().len() as u32 + 1;
        let mut touched = Vec::with_capacity(records.len());
        for ((row, gradient), record) in gradients.into_iter().zip(records) {
            let steps_taken = std::mem::replace(&mut self.row_steps[row as usize], steps_after);
            touched.push(TouchedRow { record, gradient, steps_taken });
        }

        let Self { format, eps, ref history, .. } = *self;
        let rows_ahead = PREFETCH_DISTANCE.div_ceil(format.len());
        for_each(touched.chunks_mut(rows_per_chunk(format.width)), |chunk| {
            vectorized!({
                for index in 0..chunk.len() {
                    if let Some(later) = chunk.get(index + rows_ahead) {
                        prefetch(later.record);
                        prefetch(later.gradient);
                    }
                    let TouchedRow { record, gradient, steps_taken } = &mut chunk[index];
                    let mut row = format.split_mut(record);
                    if let Some(catch_up) = catch_up_after(history, *steps_taken, eps) {
                        catch_up.apply(&mut row);
                    }
                    let arrays = [row.weights, gradient, row.first, row.second, row.average];
                    step::update(rule, clip_factor, arrays);
                }
            });
            Ok(())
        })
    }

    /// Brings every row up to date, and forgets the history.
    fn catch_up_all_rows(&mut self) -> Result<()> {
        let Self { format, eps, ref history, .. } = *self;
        for rows in tiles(self.layout) {
            let records = self.records.select_mut(rows.clone())?;
            let row_steps = &self.row_steps[rows];
            vectorized!({
                for (record, &steps_taken) in records.into_iter().zip(row_steps) {
                    if let Some(catch_up) = catch_up_after(history, steps_taken, eps) {
                        catch_up.apply(&mut format.split_mut(record));
                    }
                }
            });
        }
        self.row_steps.fill(0);
        self.history = History::new();
        Ok(())
    }
}

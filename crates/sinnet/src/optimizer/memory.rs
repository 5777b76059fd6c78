//! What the optimizer remembers of one param, and the choice between a dense and a lazy step.
//!
//! That choice depends only on the values of the param, of its gradient and of this memory, and never
//! on their forms. So a run has the same bits whether or not it was read, saved or resumed on the way.

use sinnet_ops::backend::{Step, StepState};
use sinnet_ops::table::{Layout, LazyTable, Part, RowGradient};

use crate::model::{Gradient, Weights};
use crate::{Result, Tensor};

/// Finding a row and what it has missed costs about as much as stepping so many more values.
const ROW_OVERHEAD: usize = 24;
/// A table becomes lazy if its touched rows, with their overhead, are at most this fraction of it.
const MAX_FRACTION_TO_BECOME_LAZY: f64 = 0.3;
/// Changing forms costs several dense steps, so it stays lazy a little past the break-even point.
const MAX_FRACTION_TO_STAY_LAZY: f64 = 0.4;
/// A table becomes lazy only at every so many steps. That limits the cost of changing forms for a
/// program that rules out a lazy step again and again, say by editing the moments.
const STEPS_PER_ATTEMPT: u64 = 8;

/// One of the moving averages that an optimizer keeps for each param.
#[derive(Clone, Copy, Debug)]
pub enum Statistic {
    /// Of the gradient.
    FirstMoment,
    /// Of the gradient's square.
    SecondMoment,
    /// Of the weights.
    Average,
}

impl Statistic {
    /// All three.
    pub const ALL: [Self; 3] = [Self::FirstMoment, Self::SecondMoment, Self::Average];

    pub(super) fn part(self) -> Part {
        match self {
            Self::FirstMoment => Part::FirstMoment,
            Self::SecondMoment => Part::SecondMoment,
            Self::Average => Part::Average,
        }
    }
}

/// What an optimizer remembers of one param.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// How often the param has been updated.
    pub steps: u64,
    /// The statistics as tensors. One that `table` holds is here too only once it has been
    /// [opened](Self::open), and then this is the one that counts.
    dense: StepState,
    /// The param and its statistics, if its last step was lazy.
    pub(super) table: Option<LazyTable>,
}

impl Memory {
    /// A statistic, if it is there as a tensor.
    pub fn tensor(&self, statistic: Statistic) -> Option<&Tensor> {
        match statistic {
            Statistic::FirstMoment => self.dense.first_moment.as_ref(),
            Statistic::SecondMoment => self.dense.second_moment.as_ref(),
            Statistic::Average => self.dense.average.as_ref(),
        }
    }

    pub(super) fn slot(&mut self, statistic: Statistic) -> &mut Option<Tensor> {
        match statistic {
            Statistic::FirstMoment => &mut self.dense.first_moment,
            Statistic::SecondMoment => &mut self.dense.second_moment,
            Statistic::Average => &mut self.dense.average,
        }
    }

    /// Whether there is such a statistic, in either form.
    pub fn has(&self, statistic: Statistic) -> bool {
        let is_in_table = self.table.as_ref().is_some_and(|table| table.has(statistic.part()));
        is_in_table || self.tensor(statistic).is_some()
    }

    /// Whether the last step was lazy.
    pub fn has_table(&self) -> bool {
        self.table.is_some()
    }

    /// The present values of a statistic.
    pub(super) fn get(&self, statistic: Statistic) -> Result<Option<Tensor>> {
        match (self.tensor(statistic), &self.table) {
            (None, Some(table)) if table.has(statistic.part()) => {
                Ok(Some(table.to_dense(statistic.part())?))
            }
            (tensor, _) => Ok(tensor.cloned()),
        }
    }

    /// A statistic as a tensor that the caller may change.
    pub fn open(&mut self, statistic: Statistic) -> Result<Option<&mut Tensor>> {
        if self.tensor(statistic).is_none()
            && let Some(table) = &self.table
            && table.has(statistic.part())
        {
            *self.slot(statistic) = Some(table.open(statistic.part())?);
        }
        Ok(self.slot(statistic).as_mut())
    }

    /// Replaces a statistic, or forgets it.
    pub fn set(&mut self, statistic: Statistic, value: Option<Tensor>) -> Result<()> {
        self.make_dense()?;
        *self.slot(statistic) = value;
        Ok(())
    }

    fn make_dense(&mut self) -> Result<()> {
        if self.table.is_some() {
            for statistic in Statistic::ALL {
                self.open(statistic)?;
            }
            self.table = None;
        }
        Ok(())
    }

    /// The table, unless one of its statistics was opened and then changed.
    pub(super) fn unchanged_table(&self) -> Result<Option<&LazyTable>> {
        let Some(table) = &self.table else { return Ok(None) };
        for statistic in Statistic::ALL {
            if let Some(opened) = self.tensor(statistic)
                && table.has(statistic.part())
                && !table.equals(statistic.part(), opened)?
            {
                return Ok(None);
            }
        }
        Ok(Some(table))
    }

    /// Steps every value.
    pub(super) fn step_densely(
        &mut self,
        rule: &Step,
        weights: &mut Tensor,
        gradient: &mut Tensor,
    ) -> Result<()> {
        self.make_dense()?;
        weights.ops().step(rule, weights, gradient, &mut self.dense)?;
        self.steps += 1;
        Ok(())
    }

    /// Steps only the rows that have a gradient, if that is right and saves time. Says whether it did.
    pub(super) fn step_lazily(
        &mut self,
        rule: &Step,
        layout: Layout,
        weights: &mut Weights,
        gradient: &mut Gradient,
    ) -> Result<bool> {
        if !self.table_goes_on(rule, layout)? {
            self.make_dense()?;
            if !LazyTable::supports(rule) || !self.steps.is_multiple_of(STEPS_PER_ATTEMPT) {
                return Ok(false);
            }
        }
        if !self.tensors_fit_in_table(layout, weights, gradient) {
            return Ok(false);
        }
        let Some(row_gradient) = as_few_rows(gradient, layout, self.max_touched_rows(layout))?
        else {
            return Ok(false);
        };
        self.take_over_edits(weights)?;
        let table = match self.table.take() {
            Some(table) => table,
            None => self.new_table(rule, layout, &weights.to_dense()?)?,
        };
        for statistic in Statistic::ALL {
            if table.has(statistic.part()) {
                *self.slot(statistic) = None;
            }
        }

        // The layer gets the only handle for the step, which is then in place.
        *weights = Weights::Lazy(table);
        if let Weights::Lazy(table) = weights {
            let stepped = table.step(rule, row_gradient);
            self.table = Some(table.clone());
            stepped?;
        }
        self.steps += 1;
        Ok(true)
    }

    /// Whether there is a table that can take this step, and only steps have changed its statistics.
    fn table_goes_on(&self, rule: &Step, layout: Layout) -> Result<bool> {
        let Some(table) = self.unchanged_table()? else { return Ok(false) };
        Ok(table.layout() == layout && table.accepts(rule))
    }

    /// Gives the table, if there is one, whatever has changed in the layer's weights since its step.
    fn take_over_edits(&mut self, weights: &Weights) -> Result<()> {
        let Some(table) = &mut self.table else { return Ok(()) };
        match weights {
            Weights::Lazy(own) if own.is_same(table) => Ok(()),
            _ => Ok(table.set_weights(&weights.to_dense()?)?),
        }
    }

    /// Whether a table can take the place of every dense tensor. It cannot for one that Python has a
    /// view of, since that view must show each step.
    fn tensors_fit_in_table(&self, layout: Layout, weights: &Weights, gradient: &Gradient) -> bool {
        let statistics = Statistic::ALL.map(|statistic| self.tensor(statistic));
        let tensors = statistics.into_iter().chain([weights.as_dense(), gradient.as_dense()]);
        tensors.flatten().all(|tensor| {
            let is_host_f32 = tensor.as_slice::<f32>().is_ok();
            is_host_f32 && tensor.shape() == layout.shape() && !tensor.has_views()
        })
    }

    fn max_touched_rows(&self, layout: Layout) -> usize {
        let fraction =
            if self.has_table() { MAX_FRACTION_TO_STAY_LAZY } else { MAX_FRACTION_TO_BECOME_LAZY };
        let affordable_values = fraction * layout.value_count() as f64;
        affordable_values as usize / (layout.width + ROW_OVERHEAD)
    }

    fn new_table(&self, rule: &Step, layout: Layout, weights: &Tensor) -> Result<LazyTable> {
        let mut parts = vec![(Part::Weights, weights)];
        for statistic in Statistic::ALL {
            if let Some(tensor) = self.tensor(statistic) {
                parts.push((statistic.part(), tensor));
            }
        }
        Ok(LazyTable::new(layout, rule, &parts)?)
    }
}

/// Changes `gradient` to its rows, and returns those, unless more than `max_rows` are not zero.
fn as_few_rows(
    gradient: &mut Gradient,
    layout: Layout,
    max_rows: usize,
) -> Result<Option<&mut RowGradient>> {
    if let Gradient::Dense(dense) = gradient {
        let rows = layout.nonzero_rows(dense.as_slice()?);
        if rows.len() <= max_rows {
            *gradient = Gradient::Rows(RowGradient::from_dense(layout, dense, &rows)?);
        }
    }
    match gradient {
        Gradient::Rows(rows) if rows.layout() == layout && rows.has_at_most(max_rows) => {
            Ok(Some(rows))
        }
        _ => Ok(None),
    }
}

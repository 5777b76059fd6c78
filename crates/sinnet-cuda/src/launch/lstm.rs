//! The launches of `lstm.cu`: one for each step forwards, and two for each step backwards.

use sinnet_ops::Result;
use sinnet_ops::backend::Recurrence;

use super::arguments::Arguments;
use super::launcher::{Grid, Launcher};
use crate::memory::Memory;

/// The rows of one step.
#[derive(Clone, Copy)]
struct StepRows {
    first: usize,
    count: usize,
}

fn steps_in_reading_order(shape: Recurrence<'_>) -> Vec<StepRows> {
    let mut steps = Vec::with_capacity(shape.sizes.len());
    let mut first = 0;
    for &count in shape.sizes {
        steps.push(StepRows { first, count });
        first += count;
    }
    if shape.is_reversed {
        steps.reverse();
    }
    steps
}

impl Launcher {
    pub(super) fn lstm(
        &self,
        shape: Recurrence<'_>,
        [w, start]: [&Memory; 2],
        [gates, cells, hidden]: [&Memory; 3],
    ) -> Result<()> {
        let width = shape.width;
        let mut last = StepRows { first: 0, count: 0 };
        for step in steps_in_reading_order(shape) {
            let StepRows { first, count } = step;
            let arguments: Arguments =
                &[&width, &first, &count, &last.first, &last.count, w, start, gates, cells, hidden];
            self.launch("lstm_step", w.dtype, Grid::warp_for_each(count * width), arguments)?;
            last = step;
        }
        Ok(())
    }

    pub(super) fn lstm_backward(
        &self,
        shape: Recurrence<'_>,
        [dy, gates, cells, last_cells, w]: [&Memory; 5],
        [d_gates, d_cells, d_hidden]: [&Memory; 3],
    ) -> Result<()> {
        let width = shape.width;
        for StepRows { first, count } in steps_in_reading_order(shape).into_iter().rev() {
            let grid = Grid::thread_for_each(count * width);
            let arguments: Arguments =
                &[&width, &first, &count, dy, gates, cells, last_cells, d_gates, d_cells, d_hidden];
            self.launch("lstm_gates_backward", w.dtype, grid, arguments)?;

            let grid = Grid::warp_for_each(count * width);
            let arguments: Arguments = &[&width, &first, &count, d_gates, w, d_hidden];
            self.launch("lstm_hidden_backward", w.dtype, grid, arguments)?;
        }
        Ok(())
    }
}

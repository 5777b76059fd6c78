//! Working out, from the output backwards, which pad rows can affect a real row.
//!
//! At the end only real rows matter. Each window before that widens the margin by its radius. Where
//! the padding is narrower than the margin, all of it is computed, and a sequence then sees its
//! neighbours just as it does in the model.

use super::{Margin, OptimizedGraph, Padding, Work};
use crate::lower::{Op, Step};

/// Which rows of a step's output are read.
#[derive(Clone, Copy)]
enum Needed {
    NoRows,
    Within(Margin),
    AllRows,
}

impl Needed {
    /// What two readers need together.
    fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::NoRows, needed) | (needed, Self::NoRows) => needed,
            (Self::Within(a), Self::Within(b)) if a.padding == b.padding => {
                Self::Within(Margin { rows: a.rows.max(b.rows), ..a })
            }
            _ => Self::AllRows,
        }
    }

    /// What a window of this radius must read to give these rows.
    fn widened(self, radius: usize) -> Self {
        match self {
            Self::Within(margin) => {
                Self::Within(Margin { rows: margin.rows.saturating_add(radius), ..margin })
            }
            other => other,
        }
    }
}

/// What a step needs of its inputs.
struct Reads {
    first_input: Needed,
    other_inputs: Needed,
}

impl OptimizedGraph {
    /// Gives a [`Margin`] to each multiplication that need not compute all pad rows.
    pub(crate) fn skip_padding(&mut self) {
        let mut needs = vec![Needed::NoRows; self.steps.len()];
        for &output in &self.outputs {
            needs[output] = Needed::AllRows;
        }
        for (id, work) in self.steps.iter_mut().enumerate().rev() {
            let needed = needs[id];
            if matches!(needed, Needed::NoRows) {
                continue;
            }
            // Before a margin adds the sequences' lengths to them.
            let inputs = work.inputs();
            if let Work::Matmul(matmul) = work
                && let Needed::Within(margin) = needed
                && matmul.window_lengths().is_none()
                && self.types[id].dims.len() == 2
            {
                matmul.margin = Some(margin);
            }
            let reads = reads_of(work, needed);
            for (position, input) in inputs.into_iter().enumerate() {
                let read = if position == 0 { reads.first_input } else { reads.other_inputs };
                needs[input] = needs[input].union(read);
            }
        }
    }
}

fn reads_of(work: &Work, needed: Needed) -> Reads {
    match work {
        Work::Plain(Step { op: Op::Unflatten { pad }, inputs, .. }) => {
            let padding = Padding { lengths: inputs[1], pad: *pad };
            let real_rows = Needed::Within(Margin { padding, rows: 0 });
            Reads { first_input: real_rows, other_inputs: Needed::AllRows }
        }
        Work::Plain(Step { op: Op::Window { radius }, inputs, .. }) if inputs.len() == 1 => {
            Reads { first_input: needed.widened(*radius), other_inputs: needed }
        }
        Work::Plain(step) if step.is_row_wise() => {
            Reads { first_input: needed, other_inputs: needed }
        }
        Work::Matmul(matmul) if matmul.margin.is_some() => {
            Reads { first_input: needed.widened(matmul.radius()), other_inputs: needed }
        }
        _ => Reads { first_input: Needed::AllRows, other_inputs: Needed::AllRows },
    }
}

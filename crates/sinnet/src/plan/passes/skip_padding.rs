//! Working out, from the output backwards, which pad rows can reach a real row.
//!
//! At the end only real rows matter. Each window before that widens the margin by its reach. Where
//! the pad is narrower than the margin, all of it is computed, and neighbours leak as they do in the model.

use super::{Draft, Margin, Work};
use crate::lower::{Op, Step};

#[derive(Clone, Copy)]
enum Need {
    Nothing,
    Near(Margin),
    Everything,
}

impl Need {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, need) | (need, Self::Nothing) => need,
            (Self::Near(a), Self::Near(b)) if (a.lengths, a.pad) == (b.lengths, b.pad) => {
                Self::Near(Margin { rows: a.rows.max(b.rows), ..a })
            }
            _ => Self::Everything,
        }
    }

    fn widened(self, radius: usize) -> Self {
        if let Self::Near(margin) = self {
            Self::Near(Margin { rows: margin.rows.saturating_add(radius), ..margin })
        } else {
            self
        }
    }
}

pub(super) fn apply(draft: &mut Draft) {
    let mut needs = vec![Need::Nothing; draft.steps.len()];
    draft.outputs.iter().for_each(|&id| needs[id] = Need::Everything);
    for (id, work) in draft.steps.iter_mut().enumerate().rev() {
        let (need, inputs) = (needs[id], work.inputs());
        let (of_first, of_others) = match (work, need) {
            (_, Need::Nothing) => continue,
            (Work::Plain(Step { op: Op::Unflatten { pad }, .. }), _) => {
                (Need::Near(Margin { lengths: inputs[1], pad: *pad, rows: 0 }), Need::Everything)
            }
            (Work::Plain(Step { op: Op::Window { radius }, .. }), _) if inputs.len() == 1 => {
                (need.widened(*radius), need)
            }
            (Work::Plain(step), _) if step.is_row_wise() => (need, need),
            (Work::Product(product), Need::Near(margin))
                if product.lengths.is_none() && draft.types[id].dims.len() == 2 =>
            {
                product.margin = Some(margin);
                (need.widened(product.radius), need)
            }
            _ => (Need::Everything, Need::Everything),
        };
        for (at, input) in inputs.into_iter().enumerate() {
            needs[input] = needs[input].and(if at == 0 { of_first } else { of_others });
        }
    }
}

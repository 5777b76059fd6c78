//! Finding the steps whose rows depend on a row of ids alone.
//!
//! Words repeat, so such a step need only be computed once for each distinct row of ids. Training
//! does that within a batch, and a plan keeps the results in a cache.

use super::{OptimizedGraph, Work};
use crate::lower::{Id, Op, Type};

/// Says that equal rows in the step `ids` give equal rows in this step.
#[derive(Clone, Copy)]
pub(crate) struct IdsOnly {
    pub(crate) ids: Id,
    /// Whether a multiplication is on the way. Without one, there is too little work to save.
    pub(crate) has_matmul: bool,
}

impl OptimizedGraph {
    /// For each step, the ids that it depends on, if it depends on nothing else.
    pub(crate) fn find_ids_only(&self) -> Vec<Option<IdsOnly>> {
        let mut found = Vec::with_capacity(self.steps.len());
        for (id, work) in self.steps.iter().enumerate() {
            let mut source = inherit_from_inputs(work, &found);
            if source.is_none() && can_be_ids(&self.types[id]) {
                source = Some(IdsOnly { ids: id, has_matmul: false });
            }
            found.push(source);
        }
        found
    }
}

fn can_be_ids(output: &Type) -> bool {
    !output.dtype.is_float() && !output.dims.is_empty()
}

fn inherit_from_inputs(work: &Work, earlier: &[Option<IdsOnly>]) -> Option<IdsOnly> {
    let (rows_read, mut has_matmul) = match work {
        Work::Plain(step) if step.is_row_wise() => (step.inputs.clone(), false),
        Work::Matmul(matmul) => {
            let has_dropout = matmul.tail.iter().any(|step| matches!(step.op, Op::Dropout));
            if matmul.radius() > 0 || has_dropout {
                return None;
            }
            ([&[matmul.input], &matmul.addends[..]].concat(), true)
        }
        _ => return None,
    };
    let ids = earlier[*rows_read.first()?]?.ids;
    for input in rows_read {
        let source = earlier[input]?;
        if source.ids != ids {
            return None;
        }
        has_matmul |= source.has_matmul;
    }
    Some(IdsOnly { ids, has_matmul })
}

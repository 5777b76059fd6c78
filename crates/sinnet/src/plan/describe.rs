//! A program as a list of steps, for people.

use std::collections::HashMap;
use std::fmt;

use super::program::{Kernel, Program};
use crate::lower::Id;
use crate::lower::optimize::words;

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The passes leave gaps in the ids, so the stages are numbered anew.
        let numbers: HashMap<Id, usize> =
            self.stages.iter().map(|stage| stage.id).zip(0..).collect();
        let names = |ids: &[Id]| {
            let names: Vec<String> = ids.iter().map(|id| format!("%{}", numbers[id])).collect();
            names.join(", ")
        };
        for (number, stage) in self.stages.iter().enumerate() {
            let (text, inputs) = text_and_inputs(&stage.kernel);
            if inputs.is_empty() {
                writeln!(f, "%{number} = {text}")?;
            } else {
                writeln!(f, "%{number} = {text} ({})", names(&inputs))?;
            }
            if let Kernel::LookUp { cache, .. } = &stage.kernel {
                for line in cache.on_miss.to_string().lines() {
                    writeln!(f, "    {line}")?;
                }
            }
        }
        write!(f, "return {}", names(&self.outputs))
    }
}

fn text_and_inputs(kernel: &Kernel) -> (String, Vec<Id>) {
    match kernel {
        Kernel::Input => ("input".into(), Vec::new()),
        Kernel::Plain(step) => (words(&step.op), step.inputs.clone()),
        Kernel::Matmul(packed) => (packed.describe(), packed.matmul.inputs()),
        Kernel::Lstm { rows, lengths, .. } => ("lstm".into(), vec![*rows, *lengths]),
        Kernel::LookUp { cache, ids } => {
            (format!("cache of {} MiB", cache.max_bytes >> 20), vec![*ids])
        }
        Kernel::Collect { look_up, output } => (format!("cached output {output}"), vec![*look_up]),
    }
}

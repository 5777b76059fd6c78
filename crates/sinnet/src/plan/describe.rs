//! A program as a list of steps, for people.

use std::collections::HashMap;
use std::fmt;

use sinnet_ops::fused::{Dense, Tail};

use super::passes::Product;
use super::program::{Kernel, Program};
use crate::lower::{Id, Op};

/// The name of a variant, as in `hash embed`.
fn words(variant: &impl fmt::Debug) -> String {
    let name = format!("{variant:?}");
    let letters = name.chars().take_while(char::is_ascii_alphabetic);
    letters
        .flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain(c.to_lowercase()))
        .skip(1)
        .collect()
}

fn product(product: &Product, dense: &Dense) -> String {
    let (n_out, pieces, n_in) =
        (product.bias.rows(), product.bias.width(), product.weights.width());
    let mut parts =
        Vec::from_iter((product.radius > 0).then(|| format!("window {}", product.radius)));
    let way = if product.sides.is_some() {
        " from cached sides"
    } else if dense.has_winograd() {
        " by Winograd"
    } else {
        ""
    };
    parts.push(format!("{} {n_in} to {n_out}{way}", if pieces > 1 { "maxout" } else { "affine" }));
    parts.extend(product.tail.iter().map(|part| {
        if let Tail::Activate(function) = part { words(function) } else { words(part) }
    }));
    let margin = product.margin.map(|margin| format!(", on pad rows within {}", margin.rows));
    parts.join(" + ") + &margin.unwrap_or_default()
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: HashMap<Id, usize> =
            self.stages.iter().map(|stage| stage.id).zip(0..).collect();
        let names = |ids: &[Id]| {
            ids.iter().map(|id| format!("%{}", numbers[id])).collect::<Vec<_>>().join(", ")
        };
        for (number, stage) in self.stages.iter().enumerate() {
            let (text, inputs) = match &stage.kernel {
                Kernel::Plain(step) => match &step.op {
                    Op::Activate(function) => (words(function), step.inputs.clone()),
                    Op::Reduce(reduction) => {
                        (format!("reduce {}", words(reduction)), step.inputs.clone())
                    }
                    op => (words(op), step.inputs.clone()),
                },
                Kernel::Product(both) => (product(&both.0, &both.1), both.0.inputs()),
                Kernel::Lstm(_, inputs) => ("lstm".into(), inputs.clone()),
                Kernel::LookUp(cache, ids) => {
                    (format!("cache of {} MiB", cache.max_bytes >> 20), vec![*ids])
                }
                Kernel::Collect { found, output } => {
                    (format!("cached output {output}"), vec![*found])
                }
            };
            writeln!(
                f,
                "%{number} = {text}{}",
                if inputs.is_empty() { String::new() } else { format!(" ({})", names(&inputs)) }
            )?;
            if let Kernel::LookUp(cache, _) = &stage.kernel {
                cache.program.to_string().lines().try_for_each(|line| writeln!(f, "    {line}"))?;
            }
        }
        write!(f, "return {}", names(&self.outputs))
    }
}

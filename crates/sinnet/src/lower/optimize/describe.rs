//! Steps in words, for `describe`.

use std::fmt::Debug;

use super::FusedMatmul;
use crate::lower::Op;

/// An operation in lower-case words, such as `hash embed` or `reduce mean`.
pub(crate) fn words(op: &Op) -> String {
    match op {
        Op::Activate(function) => variant_name(function),
        Op::Reduce(reduction) => format!("reduce {}", variant_name(reduction)),
        other => variant_name(other),
    }
}

/// The name of an enum's variant, with a space in place of each capital but the first.
fn variant_name(variant: &impl Debug) -> String {
    let debug_text = format!("{variant:?}");
    let mut name = String::new();
    for letter in debug_text.chars().take_while(char::is_ascii_alphabetic) {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push(' ');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

impl FusedMatmul {
    /// Such as `window 1 + maxout 288 to 96 + layer norm + add, on pad rows within 2`.
    ///
    /// `method` is put after the sizes, to say how the multiplication is done.
    pub(crate) fn describe(&self, method: &str) -> String {
        let mut parts = Vec::new();
        if self.radius() > 0 {
            parts.push(format!("window {}", self.radius()));
        }
        let name = if self.bias.width() > 1 { "maxout" } else { "affine" };
        parts.push(format!("{name} {} to {}{method}", self.weights.width(), self.bias.rows()));
        parts.extend(self.tail.iter().map(|step| words(&step.op)));
        let text = parts.join(" + ");
        match self.margin {
            Some(margin) => format!("{text}, on pad rows within {}", margin.rows),
            None => text,
        }
    }
}

//! Joining a product with its neighbours.

use sinnet_ops::fused::Tail;

use super::{Draft, Work};
use crate::lower::{Op, Step};

/// A product reads the rows of its window where they lie.
pub(super) fn windows(draft: &mut Draft) {
    for id in 0..draft.steps.len() {
        let (earlier, rest) = draft.steps.split_at_mut(id);
        if let Work::Product(product) = &mut rest[0]
            && let Work::Plain(Step { op: Op::Window { radius }, inputs, .. }) = &earlier[product.x]
        {
            (product.x, product.lengths, product.radius) =
                (inputs[0], inputs.get(1).copied(), *radius);
        }
    }
}

/// A product moves to the place of its only reader, if it can do that reader's work.
pub(super) fn tails(draft: &mut Draft) {
    let uses = draft.uses();
    for id in 0..draft.steps.len() {
        let Work::Plain(Step { op, inputs, .. }) = &draft.steps[id] else { continue };
        let tail = match op.clone() {
            Op::Activate(function) => Tail::Activate(function),
            Op::LayerNorm { gain, bias } => Tail::LayerNorm { gain, bias },
            Op::Softmax { temperature } => Tail::Softmax(temperature),
            Op::Add => Tail::Add,
            _ => continue,
        };
        // Of two products that are added, the later one has the other's result at hand.
        let Some(&last) = inputs.iter().max().filter(|&&last| uses[last] == 1) else { continue };
        if let Work::Product(mut product) = draft.steps[last].clone() {
            product.tail.push(tail);
            product.addends.extend(inputs.iter().filter(|&&input| input != last));
            draft.steps[id] = Work::Product(product);
        }
    }
}

//! The part of a transition network that depends on the state, for many states at once.
//!
//! A state's hidden layer is a maxout over the sum of one product for each slot. Only the winning
//! pieces have a gradient. That is added to the products, so the gradient of their weights takes one
//! matrix multiplication over the tokens, however many states there were.

use sinnet::ops::{DropoutMask, argmax};
use sinnet::{Backprop, Mode, Node, Ops, Result, Tensor, Value};

use crate::components::transitions::Slots;

/// The dropout of the hidden layer. As in spaCy, `training.dropout` does not change it.
const HIDDEN_DROPOUT: f64 = 0.1;

/// The sizes of a network's layer `lower`.
#[derive(Clone, Copy)]
struct Sizes {
    slots: usize,
    hidden: usize,
    pieces: usize,
}

impl Sizes {
    /// The number of one slot's products.
    fn slot_width(self) -> usize {
        self.hidden * self.pieces
    }

    /// Where the products of the token in `row` for `slot` start.
    fn start_of(self, row: usize, slot: usize) -> usize {
        (row * self.slots + slot) * self.slot_width()
    }
}

/// What the backward pass needs.
pub(super) struct Backward<'a> {
    lower: Node,
    sizes: Sizes,
    products: &'a Tensor,
    steps: &'a [Slots],
    /// `(steps, hidden)`: the position of each unit's winning piece among a slot's products.
    winners: Vec<u32>,
    dropout: Option<DropoutMask>,
    upper: Backprop<Value, Value>,
}

/// The mask for the hidden layer, unless that layer's values are the scores.
pub(super) fn draw_dropout(model: &Node) -> Result<Option<DropoutMask>> {
    if !model.get_attr("has_upper")? {
        return Ok(None);
    }
    Ok(Some(DropoutMask::new(HIDDEN_DROPOUT, &mut model.get_ref("lower")?.random())?))
}

/// The scores `(steps, moves)`. `products` is `(tokens, slots * hidden * pieces)`, and each of `steps`
/// has a row of it for each slot that has a token.
pub(super) fn forward<'a>(
    model: &Node,
    products: &'a Tensor,
    steps: &'a [Slots],
    dropout: Option<DropoutMask>,
) -> Result<(Tensor, Backward<'a>)> {
    let lower = model.get_ref("lower")?;
    let sizes = Sizes {
        slots: lower.get_dim("nF")?,
        hidden: lower.get_dim("nO")?,
        pieces: lower.get_dim("nP")?,
    };
    let (mut hidden, winners) = maxout(&lower, sizes, products.as_slice()?, steps)?;

    if let Some(mask) = &dropout {
        hidden = Ops::cpu().dropout(&hidden, mask)?;
    }
    // Without an upper layer, this one passes its input on.
    let (scores, upper) = model.get_ref("upper")?.call(hidden.into(), Mode::Train)?;
    Ok((
        scores.rows()?.clone(),
        Backward { lower, sizes, products, steps, winners, dropout, upper },
    ))
}

fn maxout(
    lower: &Node,
    sizes: Sizes,
    products: &[f32],
    steps: &[Slots],
) -> Result<(Tensor, Vec<u32>)> {
    let bias = lower.get_param("b")?;
    let absent = lower.get_param("pad")?;
    let absent: &[f32] = absent.as_slice()?;
    let mut hidden = Vec::with_capacity(steps.len() * sizes.hidden);
    let mut winners = Vec::with_capacity(steps.len() * sizes.hidden);
    let mut candidates = vec![0.0f32; sizes.slot_width()];
    for rows in steps {
        candidates.copy_from_slice(bias.as_slice()?);
        for (slot, row) in rows[..sizes.slots].iter().enumerate() {
            let terms = match *row {
                Some(row) => &products[sizes.start_of(row, slot)..],
                None => &absent[sizes.start_of(0, slot)..],
            };
            add_to(&mut candidates, terms);
        }
        for (unit, pieces) in candidates.chunks_exact(sizes.pieces).enumerate() {
            let winner = argmax(pieces);
            hidden.push(pieces[winner]);
            winners.push((unit * sizes.pieces + winner) as u32);
        }
    }
    Ok((Tensor::new([steps.len(), sizes.hidden], hidden)?, winners))
}

impl Backward<'_> {
    /// Adds to the gradients of `upper` and of `lower`'s `b` and `pad`, and returns that of the products.
    pub(super) fn run(self, d_scores: &Tensor) -> Result<Tensor> {
        let ops = Ops::cpu();
        let sizes = self.sizes;
        let mut d_hidden = self.upper.call(d_scores.clone().into())?.rows()?.clone();
        if let Some(mask) = &self.dropout {
            d_hidden = ops.dropout(&d_hidden, mask)?;
        }

        let mut d_products = ops.zeros_like(self.products)?;
        let mut d_absent = ops.zeros_like(&self.lower.get_param("pad")?)?;
        let mut d_bias = ops.zeros_like(&self.lower.get_param("b")?)?;
        let mut d_candidates = vec![0.0f32; sizes.slot_width()];
        let units =
            d_hidden.as_slice::<f32>()?.chunks(sizes.hidden).zip(self.winners.chunks(sizes.hidden));
        for (rows, (d_units, winners)) in self.steps.iter().zip(units) {
            d_candidates.fill(0.0);
            for (&d_unit, &winner) in d_units.iter().zip(winners) {
                d_candidates[winner as usize] = d_unit;
            }
            add_to(d_bias.as_mut_slice()?, &d_candidates);
            for (slot, row) in rows[..sizes.slots].iter().enumerate() {
                let total = match *row {
                    Some(row) => &mut d_products.as_mut_slice()?[sizes.start_of(row, slot)..],
                    None => &mut d_absent.as_mut_slice()?[sizes.start_of(0, slot)..],
                };
                add_to(total, &d_candidates);
            }
        }
        self.lower.inc_grad("b", &d_bias)?;
        self.lower.inc_grad("pad", &d_absent)?;
        Ok(d_products)
    }
}

/// Adds each term to its total, as far as the shorter of the two goes.
fn add_to(totals: &mut [f32], terms: &[f32]) {
    for (total, term) in totals.iter_mut().zip(terms) {
        *total += term;
    }
}

//! One step of a transition-based parser: the scores of its moves in one state.
//!
//! A state is described by a few *slots*, such as the token on top of the stack. Each token's product
//! with each slot's weights has been computed before. A step only adds one such product for each slot,
//! takes the maxout, and multiplies that single row with the output layer. The next state depends on
//! the result, so steps cannot be batched within a text, and all must stay in the L1 cache.

use rten_simd::ops::BitOps;
use rten_simd::{Isa, SimdOp};

use crate::cpu::simd::lanes;
use crate::cpu::vector::{Vector, for_each_span};
use crate::error::expect;
use crate::{Error, Result, Tensor};

/// The vectors of scores that are summed side by side. One alone would wait for its own last result.
const BLOCK_VECTORS: usize = 8;

/// A maxout over a sum of rows, and optionally an affine layer after it.
pub struct SlotScorer {
    /// `(hidden, pieces)`.
    bias: Vec<f32>,
    pieces: usize,
    output_layer: Option<OutputLayer>,
    classes: usize,
}

/// Its classes are in blocks of [`BLOCK_VECTORS`] vectors, and zeros fill the last block.
struct OutputLayer {
    /// `(blocks, hidden, classes in a block)`.
    weights: Vec<f32>,
    bias: Vec<f32>,
}

impl SlotScorer {
    /// `bias` is `(hidden, pieces)`. The output layer has weights `(classes, hidden)` and a bias
    /// `(classes)`. Without one, the maxout's results are the scores.
    pub fn new(bias: &Tensor, output_layer: Option<(&Tensor, &Tensor)>) -> Result<Self> {
        let &[hidden @ (1..), pieces @ (1..)] = bias.shape() else {
            return Err(Error::Invalid(format!(
                "a maxout's bias has the shape {:?}",
                bias.shape()
            )));
        };
        let bias = bias.to_vec()?;
        let Some((weights, class_bias)) = output_layer else {
            return Ok(Self { bias, pieces, output_layer: None, classes: hidden });
        };
        let classes = class_bias.len();
        expect("weight count", classes * hidden, weights.len())?;
        let output_layer =
            Some(OutputLayer::new(weights.as_slice()?, class_bias.to_vec()?, hidden));
        Ok(Self { bias, pieces, output_layer, classes })
    }

    /// The number of scores.
    pub fn classes(&self) -> usize {
        self.classes
    }

    /// The number of values in each slot's row: `hidden * pieces`.
    pub fn slot_width(&self) -> usize {
        self.bias.len()
    }

    /// The score of each class. Each of `slots` has [`slot_width`](Self::slot_width) values.
    /// `workspace` is any vector, which the caller keeps between steps.
    pub fn score<'a>(&self, slots: &[&[f32]], workspace: &'a mut Vec<f32>) -> &'a [f32] {
        let hidden_width = self.bias.len() / self.pieces;
        let score_room = self.output_layer.as_ref().map_or(0, |layer| layer.bias.len());
        workspace.resize(self.bias.len() + hidden_width + score_room, 0.0);
        let (candidates, rest) = workspace.split_at_mut(self.bias.len());
        let (hidden, scores) = rest.split_at_mut(hidden_width);
        Step { scorer: self, slots, candidates, hidden, scores }.dispatch();
        if self.output_layer.is_some() { &scores[..self.classes] } else { hidden }
    }
}

impl OutputLayer {
    fn new(weights: &[f32], mut bias: Vec<f32>, hidden: usize) -> Self {
        let block_width = BLOCK_VECTORS * lanes();
        bias.resize(bias.len().next_multiple_of(block_width), 0.0);
        let mut packed = vec![0.0; bias.len() * hidden];
        for (class, row) in weights.chunks(hidden).enumerate() {
            let block = &mut packed[class / block_width * hidden * block_width..];
            for (unit, &weight) in row.iter().enumerate() {
                block[unit * block_width + class % block_width] = weight;
            }
        }
        Self { weights: packed, bias }
    }

    #[inline(always)]
    fn apply<I: Isa>(&self, isa: I, hidden: &[f32], scores: &mut [f32]) {
        let lanes = isa.f32().len();
        let block_width = BLOCK_VECTORS * lanes;
        let blocks = self.weights.chunks_exact(hidden.len() * block_width);
        let biases = self.bias.chunks_exact(block_width);
        for ((weights, bias), scores) in
            blocks.zip(biases).zip(scores.chunks_exact_mut(block_width))
        {
            let mut sums = [Vector::splat(isa, 0.0); BLOCK_VECTORS];
            for (row, &value) in weights.chunks_exact(block_width).zip(hidden) {
                let factor = Vector::splat(isa, value);
                for (sum, weights) in sums.iter_mut().zip(row.chunks_exact(lanes)) {
                    *sum = Vector::load(isa, weights).mul_add(factor, *sum);
                }
            }
            let targets = scores.chunks_exact_mut(lanes).zip(bias.chunks_exact(lanes));
            for (sum, (scores, bias)) in sums.into_iter().zip(targets) {
                (sum + Vector::load(isa, bias)).store(scores);
            }
        }
    }
}

struct Step<'a> {
    scorer: &'a SlotScorer,
    slots: &'a [&'a [f32]],
    candidates: &'a mut [f32],
    hidden: &'a mut [f32],
    scores: &'a mut [f32],
}

impl SimdOp for Step<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { scorer, slots, candidates, hidden, scores } = self;
        for_each_span(
            isa,
            candidates.len(),
            #[inline(always)]
            |span| {
                let mut sum = Vector::splat(isa, 0.0);
                for slot in slots {
                    sum = sum + span.load(slot);
                }
                span.store(sum + span.load(&scorer.bias), candidates);
            },
        );
        // With a constant count, the compiler makes a few shuffles of the loop.
        match scorer.pieces {
            2 => keep_largest(candidates, 2, hidden),
            pieces => keep_largest(candidates, pieces, hidden),
        }
        if let Some(layer) = &scorer.output_layer {
            layer.apply(isa, hidden, scores);
        }
    }
}

#[inline(always)]
fn keep_largest(candidates: &[f32], pieces: usize, hidden: &mut [f32]) {
    for (largest, pieces) in hidden.iter_mut().zip(candidates.chunks_exact(pieces)) {
        let larger = |best: f32, &piece: &f32| if piece > best { piece } else { best };
        *largest = pieces[1..].iter().fold(pieces[0], larger);
    }
}

#[test]
fn a_step_gives_what_plain_loops_do() -> Result<()> {
    let values = |shape: &[usize], seed: usize| {
        Tensor::from_fn(shape, |index| ((index * 37 + seed * 11) % 23) as f32 - 11.0)
    };
    for (hidden, pieces, classes) in [(64, 2, 106), (5, 3, 1), (19, 1, 300)] {
        let bias = values(&[hidden, pieces], 0)?;
        let weights = values(&[classes, hidden], 1)?;
        let class_bias = values(&[classes], 2)?;
        let rows = values(&[3, hidden * pieces], 3)?;
        let slots: Vec<&[f32]> = rows.as_slice()?.chunks(hidden * pieces).collect();

        let mut candidates: Vec<f32> = bias.to_vec()?;
        for (index, candidate) in candidates.iter_mut().enumerate() {
            *candidate += slots.iter().map(|slot| slot[index]).sum::<f32>();
        }
        let largest_of = |pieces: &[f32]| pieces.iter().copied().fold(f32::MIN, f32::max);
        let largest: Vec<f32> = candidates.chunks(pieces).map(largest_of).collect();
        let row = Tensor::new([1, hidden], largest.clone())?;
        let expected = crate::Ops::cpu().affine(&row, &weights, &class_bias)?;

        // Small whole numbers add up exactly, in any order.
        let workspace = &mut Vec::new();
        assert_eq!(SlotScorer::new(&bias, None)?.score(&slots, workspace), largest);
        let scorer = SlotScorer::new(&bias, Some((&weights, &class_bias)))?;
        assert_eq!(scorer.score(&slots, workspace), expected.as_slice::<f32>()?);
    }
    Ok(())
}

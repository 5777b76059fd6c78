//! The cross-entropy of a softmax, where the examples may allow several classes.

use sinnet::{Result, Tensor};

use super::Lesson;
use crate::training::Example;

/// Probabilities that add up to less have lost their proportions to rounding.
const MIN_MASS: f32 = 1e-30;

/// What an example says of one token's class.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Is(usize),
    IsNot(usize),
    Unknown,
}

impl From<Option<usize>> for Target {
    fn from(class: Option<usize>) -> Self {
        class.map_or(Self::Unknown, Self::Is)
    }
}

/// Turns one row of probabilities into the gradient at their logits, and returns the loss: minus
/// the logarithm of the probability of all right classes together.
///
/// `old` has an old network's probabilities for the first classes. With them, the share that falls
/// to those of the right classes is pulled towards the old proportions.
pub(super) fn to_gradient(
    row: &mut [f32],
    is_right: impl Fn(usize) -> bool,
    old: Option<&[f32]>,
) -> f64 {
    let right_classes = || (0..row.len()).filter(|&class| is_right(class));
    let mass: f32 = right_classes().map(|class| row[class]).sum();
    let even_share = if mass > MIN_MASS { 0.0 } else { 1.0 / right_classes().count() as f32 };
    let own_share =
        |probability: f32| if mass > MIN_MASS { probability / mass } else { even_share };

    let old = old.unwrap_or_default();
    let mut old_mass = 0.0;
    let mut share_of_old_classes = 0.0;
    for class in (0..old.len()).filter(|&class| is_right(class)) {
        old_mass += old[class];
        share_of_old_classes += own_share(row[class]);
    }

    for (class, probability) in row.iter_mut().enumerate() {
        if !is_right(class) {
            continue;
        }
        *probability -= match old.get(class) {
            Some(old) if old_mass > MIN_MASS => share_of_old_classes * old / old_mass,
            _ => own_share(*probability),
        };
    }
    -f64::from(mass + MIN_MASS).ln()
}

/// The loss and the gradient for a network with a softmax over each token's classes. `targets_of`
/// gives an example's target for each token. A share `smoothing` of the truth goes to the other classes.
pub(super) fn token_gradient(
    lesson: &Lesson<'_>,
    smoothing: f32,
    targets_of: impl Fn(&Example) -> Result<Vec<Target>>,
) -> Result<(f64, Tensor)> {
    let mut targets = Vec::new();
    for example in lesson.examples {
        targets.extend(targets_of(example)?);
    }
    let mut old = None;
    if targets.iter().any(|target| !matches!(target, Target::Is(_))) {
        old = lesson.teacher_output()?;
    }

    let mut gradient = lesson.output.clone();
    let width = gradient.width();
    let mut loss = 0.0;
    for (token, row) in gradient.as_mut_slice::<f32>()?.chunks_mut(width).enumerate() {
        let old_row = old.as_ref().map(|old| row_of(old, token)).transpose()?;
        match targets[token] {
            Target::Is(right) => {
                loss += to_gradient(row, |class| class == right, None);
                smooth(row, right, smoothing);
            }
            Target::IsNot(wrong) => loss += to_gradient(row, |class| class != wrong, old_row),
            Target::Unknown if old_row.is_some() => loss += to_gradient(row, |_| true, old_row),
            Target::Unknown => row.fill(0.0),
        }
    }
    Ok((loss, gradient))
}

fn smooth(gradient: &mut [f32], right: usize, smoothing: f32) {
    if smoothing == 0.0 || gradient.len() == 1 {
        return;
    }
    let share = smoothing / (gradient.len() - 1) as f32;
    for value in gradient.iter_mut() {
        *value -= share;
    }
    gradient[right] += share + smoothing;
}

pub(super) fn row_of(matrix: &Tensor, index: usize) -> Result<&[f32]> {
    Ok(&matrix.as_slice()?[index * matrix.width()..][..matrix.width()])
}

#[test]
fn the_gradient_leaves_the_proportions_of_right_classes_to_the_old_network() {
    let gradient = |is_right: fn(usize) -> bool, old: Option<&[f32]>| {
        let mut row = [0.5, 0.25, 0.125, 0.125];
        let loss = to_gradient(&mut row, is_right, old);
        (row, (-loss).exp() as f32)
    };
    assert_eq!(gradient(|class| class == 1, None), ([0.5, -0.75, 0.125, 0.125], 0.25));
    assert_eq!(gradient(|class| class > 0, None), ([0.5, -0.25, -0.125, -0.125], 0.5));
    // The last class is new, and keeps its quarter. The old two share the rest evenly.
    let old = [0.5, 0.25, 0.25];
    assert_eq!(gradient(|class| class > 0, Some(&old)), ([0.5, -0.125, -0.25, -0.125], 0.5));
}

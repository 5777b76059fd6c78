//! Cross-entropy. Guesses are probabilities, and the gradient is the one at the softmax's logits.

use std::collections::HashMap;

use crate::{Error, Result, Sequences, Tensor};

/// The right answers for the rows of one tensor. Pass any type that converts to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Labels<'a> {
    /// A class number for each row.
    Classes(&'a [usize]),
    /// A class name for each row.
    Names(Vec<&'a str>),
    /// Integer class numbers `(rows)`, or float probabilities `(rows, classes)`.
    Tensor(&'a Tensor),
}

impl<'a> From<&'a [usize]> for Labels<'a> {
    fn from(classes: &'a [usize]) -> Self {
        Self::Classes(classes)
    }
}

impl<'a> From<&'a Vec<usize>> for Labels<'a> {
    fn from(classes: &'a Vec<usize>) -> Self {
        Self::Classes(classes)
    }
}

impl<'a> From<Vec<&'a str>> for Labels<'a> {
    fn from(names: Vec<&'a str>) -> Self {
        Self::Names(names)
    }
}

impl<'a> From<&'a Tensor> for Labels<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

/// Cross-entropy for guesses `(rows, classes)`. The gradient is `(guess - truth) / rows`.
///
/// ```
/// use sinnet::Tensor;
/// use sinnet::loss::CategoricalCrossentropy;
///
/// let guesses = Tensor::new([2, 2], vec![0.75f32, 0.25, 0.5, 0.5])?;
/// let loss = CategoricalCrossentropy::new().names(["cat", "dog"]).missing_name("");
/// let gradient = loss.gradient(&guesses, vec!["cat", ""])?;
/// assert_eq!(gradient.as_slice::<f32>()?, [-0.125, 0.125, 0.0, 0.0]);
/// # Ok::<(), sinnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CategoricalCrossentropy {
    normalize: bool,
    names: Vec<String>,
    classes_by_name: HashMap<String, usize>,
    missing_class: Option<i64>,
    missing_name: Option<String>,
    neg_prefix: Option<String>,
    label_smoothing: f64,
}

impl Default for CategoricalCrossentropy {
    fn default() -> Self {
        Self::new()
    }
}

impl CategoricalCrossentropy {
    /// The loss with Thinc's defaults.
    pub fn new() -> Self {
        Self {
            normalize: true,
            names: Vec::new(),
            classes_by_name: HashMap::new(),
            missing_class: None,
            missing_name: None,
            neg_prefix: None,
            label_smoothing: 0.0,
        }
    }

    /// Chooses whether the gradient is divided by the size of the batch.
    pub fn normalize(self, normalize: bool) -> Self {
        Self { normalize, ..self }
    }

    /// Names the classes, in order, so that labels can be names.
    pub fn names(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        Self { classes_by_name: names.iter().cloned().zip(0..).collect(), names, ..self }
    }

    /// Gives no gradient to rows of this class number, or whose probabilities peak there.
    pub fn missing_class(self, class: i64) -> Self {
        Self { missing_class: Some(class), ..self }
    }

    /// Gives no gradient to rows labelled with this name.
    pub fn missing_name(self, name: impl Into<String>) -> Self {
        Self { missing_name: Some(name.into()), ..self }
    }

    /// Reads a name behind this prefix as "anything but that class".
    pub fn neg_prefix(self, prefix: impl Into<String>) -> Self {
        Self { neg_prefix: Some(prefix.into()).filter(|prefix| !prefix.is_empty()), ..self }
    }

    /// Takes this much probability from the right class and shares it among the others.
    pub fn label_smoothing(self, label_smoothing: f64) -> Self {
        Self { label_smoothing, ..self }
    }

    /// The same loss for a batch of sequences.
    pub fn for_sequences(self) -> SequenceCategoricalCrossentropy {
        SequenceCategoricalCrossentropy(self)
    }

    /// The gradient and the loss.
    pub fn call<'a>(
        &self,
        guesses: &Tensor,
        truths: impl Into<Labels<'a>>,
    ) -> Result<(Tensor, f64)> {
        let mut targets = self.targets(guesses)?;
        targets.extend(truths.into(), guesses.rows())?;
        targets.compare(guesses, guesses.rows())
    }

    /// The gradient, shaped like the guesses.
    pub fn gradient<'a>(&self, guesses: &Tensor, truths: impl Into<Labels<'a>>) -> Result<Tensor> {
        Ok(self.call(guesses, truths)?.0)
    }

    /// The sum of the gradient's squares.
    pub fn loss<'a>(&self, guesses: &Tensor, truths: impl Into<Labels<'a>>) -> Result<f64> {
        Ok(self.call(guesses, truths)?.1)
    }

    fn targets(&self, guesses: &Tensor) -> Result<Targets<'_>> {
        let &[_, classes @ (1..)] = guesses.shape() else {
            return Err(Error::mismatch(
                "guesses of shape [rows, classes]",
                format!("{:?}", guesses.shape()),
            ));
        };
        if !self.names.is_empty() && self.names.len() != classes {
            return Err(Error::mismatch(
                format!("guesses for {} named classes", self.names.len()),
                classes,
            ));
        }
        let most = (classes - 1) as f64 / classes as f64;
        if self.label_smoothing != 0.0 && !(0.0..most).contains(&self.label_smoothing) {
            let expected = format!("label_smoothing from 0 to below {most} for {classes} classes");
            return Err(Error::mismatch(expected, self.label_smoothing));
        }
        let (values, mask) = (Vec::with_capacity(guesses.len()), Vec::with_capacity(guesses.len()));
        Ok(Targets { loss: self, classes, values, mask })
    }
}

/// Cross-entropy for sequences of guesses. The gradient is divided by the number of sequences,
/// not of rows. [`CategoricalCrossentropy::for_sequences`] makes one with options.
#[derive(Clone, Debug, Default)]
pub struct SequenceCategoricalCrossentropy(CategoricalCrossentropy);

impl SequenceCategoricalCrossentropy {
    /// The loss with Thinc's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The gradient and the loss, given the labels of each sequence.
    pub fn call<'a>(
        &self,
        guesses: &Sequences,
        truths: impl IntoIterator<Item: Into<Labels<'a>>>,
    ) -> Result<(Sequences, f64)> {
        let (truths, lengths): (Vec<_>, _) = (truths.into_iter().collect(), guesses.lengths());
        if truths.len() != lengths.len() {
            return Err(Error::mismatch(
                format!("labels for {} sequences", lengths.len()),
                truths.len(),
            ));
        }
        let mut targets = self.0.targets(guesses.data())?;
        for (index, (labels, &rows)) in truths.into_iter().zip(lengths).enumerate() {
            targets
                .extend(labels.into(), rows)
                .map_err(|error| error.at(format!("sequence {index}")))?;
        }
        let (gradient, loss) = targets.compare(guesses.data(), lengths.len())?;
        Ok((Sequences::new(gradient, lengths)?, loss))
    }

    /// The gradient, shaped like the guesses.
    pub fn gradient<'a>(
        &self,
        guesses: &Sequences,
        truths: impl IntoIterator<Item: Into<Labels<'a>>>,
    ) -> Result<Sequences> {
        Ok(self.call(guesses, truths)?.0)
    }

    /// The sum of the gradient's squares.
    pub fn loss<'a>(
        &self,
        guesses: &Sequences,
        truths: impl IntoIterator<Item: Into<Labels<'a>>>,
    ) -> Result<f64> {
        Ok(self.call(guesses, truths)?.1)
    }
}

/// The probabilities to aim for, and a mask of those that count, built row by row.
struct Targets<'a> {
    loss: &'a CategoricalCrossentropy,
    classes: usize,
    values: Vec<f64>,
    mask: Vec<bool>,
}

impl Targets<'_> {
    fn extend(&mut self, labels: Labels<'_>, rows: usize) -> Result<()> {
        let start = self.values.len();
        match labels {
            Labels::Classes(classes) => {
                classes.iter().try_for_each(|&class| self.push_class(class as f64))?
            }
            Labels::Names(names) => names.into_iter().try_for_each(|name| self.push_name(name))?,
            Labels::Tensor(tensor) => match tensor.shape() {
                [_] => {
                    tensor.to_f64_vec()?.into_iter().try_for_each(|class| self.push_class(class))?
                }
                &[_, width] if width == self.classes => {
                    tensor
                        .to_f64_vec()?
                        .chunks(width)
                        .try_for_each(|row| self.push_probabilities(row))?;
                }
                shape => {
                    let expected =
                        format!("labels of shape [{rows}] or [{rows}, {}]", self.classes);
                    return Err(Error::mismatch(expected, format!("{shape:?}")));
                }
            },
        }
        match (self.values.len() - start) / self.classes {
            count if count == rows => Ok(()),
            count => Err(Error::mismatch(format!("labels for {rows} rows"), count)),
        }
    }

    /// Adds a row from the target and the mask of each class.
    fn push(&mut self, entry: impl Fn(usize) -> (f64, bool)) {
        for (value, counts) in (0..self.classes).map(entry) {
            self.values.push(value);
            self.mask.push(counts);
        }
    }

    fn push_class(&mut self, class: f64) -> Result<()> {
        if self.loss.missing_class.is_some_and(|missing| missing as f64 == class) {
            self.push(|_| (0.0, false));
        } else if (0.0..self.classes as f64).contains(&class) && class.fract() == 0.0 {
            self.push_smoothed(class as usize);
        } else {
            return Err(Error::mismatch(format!("a class number below {}", self.classes), class));
        }
        Ok(())
    }

    fn push_smoothed(&mut self, class: usize) {
        let smoothing = self.loss.label_smoothing;
        let share = smoothing / (self.classes - 1).max(1) as f64;
        self.push(|other| (if other == class { 1.0 - smoothing } else { share }, true));
    }

    fn push_name(&mut self, name: &str) -> Result<()> {
        let loss = self.loss;
        let find = |name: &str| match loss.classes_by_name.get(name) {
            Some(&class) => Ok(class),
            None if loss.names.is_empty() => {
                Err(Error::invalid("labels are names, but the loss was given no names"))
            }
            None => Err(Error::unknown("label", name, &loss.names)),
        };
        if loss.missing_name.as_deref() == Some(name) {
            self.push(|_| (0.0, false));
        } else if let Some(negated) =
            loss.neg_prefix.as_deref().and_then(|prefix| name.strip_prefix(prefix))
        {
            let class = find(negated)?;
            self.push(|other| (0.0, other == class));
        } else {
            self.push_smoothed(find(name)?);
        }
        Ok(())
    }

    fn push_probabilities(&mut self, row: &[f64]) -> Result<()> {
        if self.loss.label_smoothing != 0.0 {
            return Err(Error::invalid(
                "label smoothing needs classes or names as labels, not probabilities",
            ));
        }
        if let Some(value) = row.iter().find(|value| !(0.0..=1.0).contains(*value)) {
            return Err(Error::mismatch("true probabilities from 0 to 1", value));
        }
        let peak =
            (0..row.len()).fold(0, |peak, class| if row[class] > row[peak] { class } else { peak });
        let counts = self.loss.missing_class != Some(peak as i64);
        self.push(|class| (row[class], counts));
        Ok(())
    }

    fn compare(self, guesses: &Tensor, batch_size: usize) -> Result<(Tensor, f64)> {
        let ops = guesses.ops();
        let upload = |tensor: Tensor| ops.upload(&tensor.to_float(guesses.dtype())?);
        let values = upload(Tensor::new(guesses.shape(), self.values)?)?;
        let mask = upload(Tensor::new(guesses.shape(), self.mask)?)?;
        let factor = if self.loss.normalize { 1.0 / batch_size.max(1) as f64 } else { 1.0 };
        Ok(ops.cross_entropy(guesses, &values, &mask, factor)?)
    }
}

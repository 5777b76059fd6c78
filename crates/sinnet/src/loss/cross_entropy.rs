//! Cross-entropy. Guesses are probabilities, and the gradient is the one at the softmax's logits.

use std::collections::HashMap;
use std::iter::repeat_n;

use super::Labels;
use crate::{Error, Result, Sequences, Tensor};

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
        let classes_by_name = names.iter().cloned().zip(0..).collect();
        Self { names, classes_by_name, ..self }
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
        let prefix: String = prefix.into();
        let neg_prefix = if prefix.is_empty() { None } else { Some(prefix) };
        Self { neg_prefix, ..self }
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
        let mut targets = Targets::new(self, guesses)?;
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

    fn class_named(&self, name: &str) -> Result<usize> {
        if self.names.is_empty() {
            return Err(Error::invalid("labels are names, but the loss was given no names"));
        }
        let class = self.classes_by_name.get(name).copied();
        class.ok_or_else(|| Error::unknown("label", name, &self.names))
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
        let truths: Vec<_> = truths.into_iter().collect();
        let lengths = guesses.lengths();
        if truths.len() != lengths.len() {
            return Err(Error::mismatch(
                format!("labels for {} sequences", lengths.len()),
                truths.len(),
            ));
        }
        let mut targets = Targets::new(&self.0, guesses.data())?;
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

/// The probabilities to aim for, built row by row from the labels.
struct Targets<'a> {
    loss: &'a CategoricalCrossentropy,
    classes: usize,
    /// `(rows, classes)`.
    probabilities: Vec<f64>,
    /// `(rows, classes)`. Where it is false, the guess gets no gradient.
    mask: Vec<bool>,
}

impl<'a> Targets<'a> {
    /// No rows yet. Fails if `guesses` does not suit the settings of `loss`.
    fn new(loss: &'a CategoricalCrossentropy, guesses: &Tensor) -> Result<Self> {
        let &[_, classes @ (1..)] = guesses.shape() else {
            let actual = format!("{:?}", guesses.shape());
            return Err(Error::mismatch("guesses of shape [rows, classes]", actual));
        };
        if !loss.names.is_empty() && loss.names.len() != classes {
            let expected = format!("guesses for {} named classes", loss.names.len());
            return Err(Error::mismatch(expected, classes));
        }
        // At this limit the right class would be no likelier than the others.
        let limit = (classes - 1) as f64 / classes as f64;
        if loss.label_smoothing != 0.0 && !(0.0..limit).contains(&loss.label_smoothing) {
            let expected = format!("label_smoothing from 0 to below {limit} for {classes} classes");
            return Err(Error::mismatch(expected, loss.label_smoothing));
        }
        Ok(Self {
            loss,
            classes,
            probabilities: Vec::with_capacity(guesses.len()),
            mask: Vec::with_capacity(guesses.len()),
        })
    }

    /// Adds a row for each of `labels`, of which there must be `rows`.
    fn extend(&mut self, labels: Labels<'_>, rows: usize) -> Result<()> {
        let start = self.probabilities.len();
        match labels {
            Labels::Classes(classes) => {
                for &class in classes {
                    self.push_class(class as f64)?;
                }
            }
            Labels::Names(names) => {
                for name in names {
                    self.push_name(name)?;
                }
            }
            Labels::Tensor(tensor) => self.extend_from_tensor(tensor, rows)?,
        }
        let added_rows = (self.probabilities.len() - start) / self.classes;
        if added_rows != rows {
            return Err(Error::mismatch(format!("labels for {rows} rows"), added_rows));
        }
        Ok(())
    }

    fn extend_from_tensor(&mut self, labels: &Tensor, rows: usize) -> Result<()> {
        match labels.shape() {
            [_] => {
                for class in labels.to_f64_vec()? {
                    self.push_class(class)?;
                }
            }
            &[_, width] if width == self.classes => {
                for row in labels.to_f64_vec()?.chunks(width) {
                    self.push_probabilities(row)?;
                }
            }
            shape => {
                let expected = format!("labels of shape [{rows}] or [{rows}, {}]", self.classes);
                return Err(Error::mismatch(expected, format!("{shape:?}")));
            }
        }
        Ok(())
    }

    /// `class` is a float, since a tensor of labels may have any type.
    fn push_class(&mut self, class: f64) -> Result<()> {
        if self.loss.missing_class.is_some_and(|missing| missing as f64 == class) {
            self.push_missing();
        } else if (0.0..self.classes as f64).contains(&class) && class.fract() == 0.0 {
            self.push_right_class(class as usize);
        } else {
            return Err(Error::mismatch(format!("a class number below {}", self.classes), class));
        }
        Ok(())
    }

    fn push_name(&mut self, name: &str) -> Result<()> {
        let loss = self.loss;
        if loss.missing_name.as_deref() == Some(name) {
            self.push_missing();
        } else if let Some(prefix) = &loss.neg_prefix
            && let Some(negated) = name.strip_prefix(prefix.as_str())
        {
            self.push_wrong_class(loss.class_named(negated)?);
        } else {
            self.push_right_class(loss.class_named(name)?);
        }
        Ok(())
    }

    fn push_probabilities(&mut self, row: &[f64]) -> Result<()> {
        if self.loss.label_smoothing != 0.0 {
            return Err(Error::invalid(
                "label smoothing needs classes or names as labels, not probabilities",
            ));
        }
        let mut likeliest = 0;
        for (class, &probability) in row.iter().enumerate() {
            if !(0.0..=1.0).contains(&probability) {
                return Err(Error::mismatch("true probabilities from 0 to 1", probability));
            }
            if probability > row[likeliest] {
                likeliest = class;
            }
        }
        let is_missing = self.loss.missing_class == Some(likeliest as i64);
        self.probabilities.extend_from_slice(row);
        self.mask.extend(repeat_n(!is_missing, self.classes));
        Ok(())
    }

    /// A row that gets no gradient.
    fn push_missing(&mut self) {
        self.probabilities.extend(repeat_n(0.0, self.classes));
        self.mask.extend(repeat_n(false, self.classes));
    }

    /// A row that aims for `right`, less what label smoothing gives to the other classes.
    fn push_right_class(&mut self, right: usize) {
        let smoothing = self.loss.label_smoothing;
        let share = smoothing / (self.classes - 1).max(1) as f64;
        for class in 0..self.classes {
            self.probabilities.push(if class == right { 1.0 - smoothing } else { share });
            self.mask.push(true);
        }
    }

    /// A row that pushes down the guess for `wrong`, and says nothing about the other classes.
    fn push_wrong_class(&mut self, wrong: usize) {
        for class in 0..self.classes {
            self.probabilities.push(0.0);
            self.mask.push(class == wrong);
        }
    }

    /// The gradient and the loss of `guesses` against these targets.
    fn compare(self, guesses: &Tensor, batch_size: usize) -> Result<(Tensor, f64)> {
        let ops = guesses.ops();
        let upload = |tensor: Tensor| ops.upload(&tensor.to_float(guesses.dtype())?);
        let probabilities = upload(Tensor::new(guesses.shape(), self.probabilities)?)?;
        let mask = upload(Tensor::new(guesses.shape(), self.mask)?)?;
        let factor = if self.loss.normalize { 1.0 / batch_size.max(1) as f64 } else { 1.0 };
        Ok(ops.cross_entropy(guesses, &probabilities, &mask, factor)?)
    }
}

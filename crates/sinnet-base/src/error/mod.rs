//! The error type of all of Sinnet's crates above `sinnet-ops`.

mod suggestion;

use std::fmt;

use suggestion::{Suggestion, shortened, suggest};

/// The result of anything in Sinnet that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A cause, with the place where it arose: a file and line, a layer's path, or both.
///
/// It prints as one line, such as `chain[1] > residual > maxout: expected width 288, got 96`.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    /// The path to the layer that failed, innermost first.
    layers: Vec<String>,
    /// The index of the child that failed. It waits here until the parent is added to `layers`.
    child: Option<usize>,
    /// Files, lines, settings and the like, innermost first.
    places: Vec<String>,
}

/// The cause of an [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An operation on tensors failed.
    #[error(transparent)]
    Ops(sinnet_ops::Error),
    /// Nothing has this name.
    #[error("unknown {what} {name:?}{hint}")]
    #[non_exhaustive]
    Unknown {
        /// What was looked for, such as `dim`.
        what: String,
        /// The name that was given.
        name: String,
        /// The nearest known name, or the few that there are, as the end of a sentence.
        hint: String,
    },
    /// A dim, param, grad or ref is declared but has no value.
    #[error("{what} {name:?} has no value yet{}", advice_for_unset(what))]
    #[non_exhaustive]
    Unset {
        /// `dim`, `param`, `grad` or `ref`.
        what: &'static str,
        /// Its name.
        name: String,
    },
    /// Two things that must agree do not.
    #[error("expected {expected}, got {actual}")]
    #[non_exhaustive]
    Mismatch {
        /// What was needed.
        expected: String,
        /// What was found.
        actual: String,
    },
    /// An argument, a setting or a file's content is not allowed.
    #[error("{0}")]
    Invalid(String),
    /// A file could not be read or written.
    #[error(transparent)]
    Io(std::io::Error),
    /// The error of a user's own layer or function.
    #[error(transparent)]
    Custom(Box<dyn std::error::Error + Send + Sync>),
}

fn advice_for_unset(what: &str) -> &'static str {
    if what == "param" { ": initialize or load the model first" } else { "" }
}

impl Error {
    /// An [`ErrorKind::Invalid`].
    pub fn invalid(message: impl fmt::Display) -> Self {
        ErrorKind::Invalid(message.to_string()).into()
    }

    /// An [`ErrorKind::Mismatch`].
    pub fn mismatch(expected: impl fmt::Display, actual: impl fmt::Display) -> Self {
        ErrorKind::Mismatch { expected: expected.to_string(), actual: actual.to_string() }.into()
    }

    /// An [`ErrorKind::Unknown`] that suggests the nearest of the `known` names.
    ///
    /// ```
    /// let error = sinnet_base::Error::unknown("dim", "n0", ["nO", "depth"]);
    /// assert_eq!(error.to_string(), r#"unknown dim "n0"; did you mean "nO"?"#);
    /// ```
    pub fn unknown(
        what: impl Into<String>,
        name: &str,
        known: impl IntoIterator<Item: AsRef<str>>,
    ) -> Self {
        let hint = match suggest(name, known) {
            Suggestion::Similar(similar) => format!("; did you mean {similar:?}?"),
            Suggestion::All(names) => format!("; expected one of {names:?}"),
            Suggestion::None => String::new(),
        };
        ErrorKind::Unknown { what: what.into(), name: shortened(name), hint }.into()
    }

    /// Says that an input lacks something, and what it has instead.
    ///
    /// ```
    /// let error = sinnet_base::Error::missing("column", "label", ["x", "lable"]);
    /// assert_eq!(error.to_string(), r#"column "label" is missing; is "lable" misspelt?"#);
    /// ```
    pub fn missing(what: &str, name: &str, present: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let hint = match suggest(name, present) {
            Suggestion::Similar(similar) => format!("; is {similar:?} misspelt?"),
            Suggestion::All(names) => format!("; there is only {names:?}"),
            Suggestion::None => String::new(),
        };
        Self::invalid(format!("{what} {name:?} is missing{hint}"))
    }

    /// An [`ErrorKind::Custom`].
    pub fn custom(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        ErrorKind::Custom(error.into()).into()
    }

    /// Puts a place, such as a file and line, in front of the message.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.places.push(place.to_string());
        self
    }

    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The path of the layer that failed, which is empty if none did.
    pub fn layer_path(&self) -> String {
        let outermost_first: Vec<&str> = self.0.layers.iter().rev().map(String::as_str).collect();
        outermost_first.join(" > ")
    }

    /// Makes `subject`, such as `attr "size"`, part of the cause, so that it is printed after the
    /// path of any layer that is added later.
    ///
    /// A user's own error keeps its kind, so that it can still be downcast. There `subject` is a place.
    pub fn about(self, subject: impl fmt::Display) -> Self {
        match self.kind() {
            ErrorKind::Custom(_) => self.at(subject),
            _ => Self::invalid(format!("{subject}: {self}")),
        }
    }

    /// An [`ErrorKind::Unset`].
    pub fn unset(what: &'static str, name: &str) -> Self {
        ErrorKind::Unset { what, name: name.into() }.into()
    }

    /// Notes that the error comes from this child of the layer that [`in_layer`](Self::in_layer) adds next.
    pub fn in_child(mut self, index: usize) -> Self {
        self.0.child = Some(index);
        self
    }

    /// Puts a layer in front of the path.
    pub fn in_layer(mut self, label: &str) -> Self {
        let step = match self.0.child.take() {
            Some(index) => format!("{label}[{index}]"),
            None => label.to_owned(),
        };
        self.0.layers.push(step);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { kind, layers, places, .. } = &*self.0;
        for place in places.iter().rev() {
            write!(f, "{place}: ")?;
        }
        if !layers.is_empty() {
            write!(f, "{}: ", self.layer_path())?;
        }
        kind.fmt(f)
    }
}

/// The same as `Display`, because this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(Details { kind, layers: Vec::new(), child: None, places: Vec::new() }))
    }
}

impl From<sinnet_ops::Error> for Error {
    fn from(error: sinnet_ops::Error) -> Self {
        ErrorKind::Ops(error).into()
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        ErrorKind::Io(error).into()
    }
}

/// Lets a conversion that cannot fail stand where one that can is expected.
impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}

use std::fmt;

/// The result of anything in Sinnet that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A cause, with the place where it arose: a file and line, a layer's path, or both.
///
/// It prints as one line, such as `chain[1] > residual > maxout: expected width 288, got 96`.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    /// Innermost first, like `places`.
    layers: Vec<String>,
    /// Which child failed, until its parent joins the path.
    child: Option<usize>,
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
    #[error("{what} {name:?} has no value yet{}", if *what == "param" { ": initialize or load the model first" } else { "" })]
    #[non_exhaustive]
    Unset {
        /// Which of the four.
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
        let name: String = name.chars().take(200).collect();
        let hint = hint(&name, known, |near| format!("did you mean {near:?}?"), "expected one of");
        ErrorKind::Unknown { what: what.into(), name, hint }.into()
    }

    /// Says that an input lacks something, and what it has instead.
    ///
    /// ```
    /// let error = sinnet_base::Error::missing("column", "label", ["x", "lable"]);
    /// assert_eq!(error.to_string(), r#"column "label" is missing; is "lable" misspelt?"#);
    /// ```
    pub fn missing(what: &str, name: &str, present: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let hint = hint(name, present, |near| format!("is {near:?} misspelt?"), "there is only");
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
        self.0.layers.iter().rev().map(String::as_str).collect::<Vec<_>>().join(" > ")
    }

    /// Names what the cause is about. A user's own error stays itself, for its owner to find.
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

    /// Notes which child of the next layer on the path failed.
    pub fn in_child(mut self, index: usize) -> Self {
        self.0.child = Some(index);
        self
    }

    /// Puts a layer in front of the path.
    pub fn in_layer(mut self, label: &str) -> Self {
        let index = self.0.child.take().map(|index| format!("[{index}]")).unwrap_or_default();
        self.0.layers.push(format!("{label}{index}"));
        self
    }
}

/// The end of a message: the nearest of `others` if it is near, or else all of them if they are few.
fn hint(
    name: &str,
    others: impl IntoIterator<Item: AsRef<str>>,
    near: fn(&str) -> String,
    list: &str,
) -> String {
    const MOST_LISTED: usize = 12;
    // Comparing two names takes the product of their lengths.
    let shortened = |name: &str| -> String { name.chars().take(200).collect() };
    let others: Vec<String> = others.into_iter().map(|other| shortened(other.as_ref())).collect();
    let name = shortened(name).to_lowercase();
    let distance = |other: &str| {
        let other = other.to_lowercase();
        // A function's name without its version is as good as right.
        let unversioned = other.rsplit_once(".v").map_or(&other[..], |(base, _)| base);
        [&other[..], unversioned]
            .map(|other| strsim::damerau_levenshtein(&name, other))
            .into_iter()
            .min()
    };
    let nearest = others.iter().min_by_key(|other| distance(other));
    match nearest.filter(|other| distance(other) <= Some(name.chars().count().div_ceil(3))) {
        Some(nearest) => format!("; {}", near(nearest)),
        None if (1..=MOST_LISTED).contains(&others.len()) => format!("; {list} {others:?}"),
        None => String::new(),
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

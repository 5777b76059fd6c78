//! What a registered function declares, and what it is given.

use std::any::Any;
use std::cell::Cell;
use std::num::NonZero;
use std::rc::Rc;

use indexmap::IndexMap;

use super::syntax::excerpt;
use super::{Config, Json, dotted_path};
use crate::initializers::Initializer;
use crate::loss::{
    CategoricalCrossentropy, CosineDistance, L2Distance, SequenceCategoricalCrossentropy,
};
use crate::schedules::Schedule;
use crate::{AnyModel, Data, Error, Model, Ops, Optimizer, Result};

/// The keys that a function or a section takes, with their defaults.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// A required key has no default.
    pub(super) keys: IndexMap<String, Option<Json>>,
}

impl Signature {
    /// Takes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a key that must be given.
    pub fn required(mut self, name: &str) -> Self {
        self.keys.insert(name.into(), None);
        self
    }

    /// Adds a key with a default. `()` stands for `null`.
    pub fn optional(mut self, name: &str, default: impl Into<Json>) -> Self {
        self.keys.insert(name.into(), Some(default.into()));
        self
    }

    /// Takes any number of positional arguments, from subsections `[section.*.name]`.
    /// Read them as a `Vec` under the name `*`.
    pub fn positional(self) -> Self {
        self.optional("*", Json::Array(Vec::new()))
    }
}

/// One argument, after the functions inside it have been called.
#[derive(Clone)]
pub struct Argument(pub(super) Resolved);

#[derive(Clone)]
pub(super) enum Resolved {
    /// Null, a flag, a number or text.
    Json(Json),
    List(Vec<Argument>),
    Map(IndexMap<String, Argument>),
    /// What a function returned, and what errors call it.
    Object(Rc<dyn Any>, String),
}

/// Arguments that come from a program rather than a config.
#[doc(hidden)]
impl Argument {
    /// Plain data.
    pub fn from_json(json: Json) -> Self {
        match json {
            Json::Array(items) => {
                Self::from_items(items.into_iter().map(Self::from_json).collect())
            }
            Json::Object(entries) => Self::from_entries(
                entries.into_iter().map(|(key, value)| (key, Self::from_json(value))),
            ),
            scalar => Self(Resolved::Json(scalar)),
        }
    }

    /// A list.
    pub fn from_items(items: Vec<Self>) -> Self {
        Self(Resolved::List(items))
    }

    /// A map.
    pub fn from_entries(entries: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self(Resolved::Map(entries.into_iter().collect()))
    }

    /// Any object, with what errors should call it. Infinity and NaN are passed this way, as `f64`.
    pub fn from_object(object: impl Any, description: impl Into<String>) -> Self {
        Self(Resolved::Object(Rc::new(object), description.into()))
    }

    /// The keys and values of a map.
    pub fn entries(&self) -> Option<impl Iterator<Item = (&String, &Self)>> {
        if let Resolved::Map(entries) = &self.0 { Some(entries.iter()) } else { None }
    }
}

impl Argument {
    /// A copy of what a registered function returned, if that is a `T`. `expected` names the type
    /// for the error, as in "a layer".
    pub fn object<T: Clone + 'static>(&self, expected: &str) -> Result<T> {
        if let Resolved::Object(object, _) = &self.0
            && let Some(object) = object.downcast_ref::<T>()
        {
            return Ok(object.clone());
        }
        Err(self.is_not(expected))
    }

    /// What `convert` makes of this argument, if that is plain JSON of the right type.
    fn scalar<T>(&self, expected: &str, convert: impl FnOnce(&Json) -> Option<T>) -> Result<T> {
        if let Resolved::Json(json) = &self.0
            && let Some(value) = convert(json)
        {
            return Ok(value);
        }
        Err(self.is_not(expected))
    }

    /// The error for finding this argument where `expected` belongs.
    pub(super) fn is_not(&self, expected: &str) -> Error {
        let actual = match &self.0 {
            Resolved::Json(Json::String(text)) => format!("the text {}", excerpt(text)),
            Resolved::Json(json) => json.to_string(),
            Resolved::List(_) => "a list".into(),
            Resolved::Map(_) => "a section with no `@` function".into(),
            Resolved::Object(_, description) => description.clone(),
        };
        Error::mismatch(expected, actual)
    }
}

/// A type that an argument can be read as.
pub trait FromArgument: Sized {
    /// Converts an argument, or says what it should have been.
    fn from_argument(argument: &Argument) -> Result<Self>;
}

impl FromArgument for Argument {
    fn from_argument(argument: &Argument) -> Result<Self> {
        Ok(argument.clone())
    }
}

impl FromArgument for Json {
    fn from_argument(argument: &Argument) -> Result<Self> {
        match &argument.0 {
            Resolved::Json(json) => Ok(json.clone()),
            Resolved::List(_) => Ok(Json::Array(Vec::from_argument(argument)?)),
            Resolved::Map(entries) => {
                let mut object = serde_json::Map::new();
                for (key, value) in entries {
                    object.insert(key.clone(), Self::from_argument(value)?);
                }
                Ok(Json::Object(object))
            }
            Resolved::Object(..) => Err(argument.is_not("plain JSON")),
        }
    }
}

impl FromArgument for f64 {
    fn from_argument(argument: &Argument) -> Result<Self> {
        match argument.0 {
            // Infinity, NaN, or a number that a function returned.
            Resolved::Object(..) => argument.object("a number"),
            _ => argument.scalar("a number", Json::as_f64),
        }
    }
}

impl FromArgument for Schedule {
    fn from_argument(argument: &Argument) -> Result<Self> {
        if let Resolved::List(_) = argument.0 {
            return Self::from_list(Vec::from_argument(argument)?);
        }
        if let Ok(number) = f64::from_argument(argument) {
            return Ok(number.into());
        }
        argument.object("a number or a schedule")
    }
}

/// Implements [`FromArgument`] for types that JSON has, given what an error calls each and the
/// function that reads it.
macro_rules! impl_from_json {
    ($($type:ty: $expected:literal, $convert:expr;)*) => {$(
        impl FromArgument for $type {
            fn from_argument(argument: &Argument) -> Result<Self> {
                argument.scalar($expected, $convert)
            }
        }
    )*};
}

impl_from_json! {
    bool: "true or false", Json::as_bool;
    i64: "a whole number", Json::as_i64;
    u64: "a whole number of 0 or more", Json::as_u64;
    usize: "a whole number of 0 or more", as_unsigned;
    u32: "a whole number from 0 to 4294967295", as_unsigned;
    NonZero<usize>: "a whole number of 1 or more", |json| NonZero::new(as_unsigned(json)?);
    String: "text", |json| json.as_str().map(str::to_owned);
}

/// A whole number of 0 or more, if it fits a `T`.
fn as_unsigned<T: TryFrom<u64>>(json: &Json) -> Option<T> {
    T::try_from(json.as_u64()?).ok()
}

/// Implements [`FromArgument`] for types that registered functions return, given what an error
/// calls each.
macro_rules! impl_from_object {
    ($($type:ty: $expected:literal;)*) => {$(
        impl FromArgument for $type {
            fn from_argument(argument: &Argument) -> Result<Self> {
                argument.object($expected)
            }
        }
    )*};
}

impl_from_object! {
    Initializer: "an initializer";
    Ops: "an `@ops` call";
    Optimizer: "an optimizer";
    L2Distance: "an L2Distance loss";
    CosineDistance: "a CosineDistance loss";
    CategoricalCrossentropy: "a CategoricalCrossentropy loss";
    SequenceCategoricalCrossentropy: "a SequenceCategoricalCrossentropy loss";
}

impl<In: Data, Out: Data> FromArgument for Model<In, Out> {
    fn from_argument(argument: &Argument) -> Result<Self> {
        Ok(argument.object::<AnyModel>("a layer")?.typed())
    }
}

impl<T: FromArgument> FromArgument for Option<T> {
    fn from_argument(argument: &Argument) -> Result<Self> {
        match argument.0 {
            Resolved::Json(Json::Null) => Ok(None),
            _ => T::from_argument(argument).map(Some),
        }
    }
}

impl<T: FromArgument> FromArgument for Vec<T> {
    fn from_argument(argument: &Argument) -> Result<Self> {
        let Resolved::List(items) = &argument.0 else { return Err(argument.is_not("a list")) };
        let mut converted = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let at_item = |error: Error| error.at(format!("item {}", index + 1));
            converted.push(T::from_argument(item).map_err(at_item)?);
        }
        Ok(converted)
    }
}

/// The arguments of one call or section, checked against its [`Signature`] and with its defaults.
pub struct Arguments<'a> {
    /// `None` if a program made the call without a config.
    config: Option<&'a Config>,
    /// The section's dotted path, or without a config, the function's name.
    path: String,
    values: IndexMap<String, Argument>,
    /// If so, the function's error is taken to be that one, which already has its file and line.
    pub(super) last_get_failed: Cell<bool>,
}

impl<'a> Arguments<'a> {
    pub(super) fn new(
        config: Option<&'a Config>,
        path: &str,
        values: IndexMap<String, Argument>,
    ) -> Self {
        Self { config, path: path.into(), values, last_get_failed: Cell::new(false) }
    }
    /// The argument `name` as a `T`. An error names its file and line.
    pub fn get<T: FromArgument>(&self, name: &str) -> Result<T> {
        self.get_with(name, Ok)
    }

    /// The argument `name` after a check or conversion of your own, whose error gets its file and line.
    pub fn get_with<T: FromArgument, R>(
        &self,
        name: &str,
        convert: impl FnOnce(T) -> Result<R>,
    ) -> Result<R> {
        let value = match self.values.get(name) {
            Some(argument) => T::from_argument(argument).and_then(convert),
            None => Err(Error::unknown("argument", name, self.values.keys())),
        };
        self.last_get_failed.set(value.is_err());
        value.map_err(|error| match self.config {
            Some(config) => config.locate(&dotted_path(&self.path, name), error),
            None => error.at(name).at(&self.path),
        })
    }
}

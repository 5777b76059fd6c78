//! What a registered function declares, and what it is given.

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

use indexmap::IndexMap;

use super::syntax::excerpt;
use super::{Config, Json, join};
use crate::initializers::Initializer;
use crate::loss::{
    CategoricalCrossentropy, CosineDistance, L2Distance, SequenceCategoricalCrossentropy,
};
use crate::schedules::Schedule;
use crate::{AnyModel, Data, Error, Model, Ops, Optimizer, Result};

/// The keys that a function or a section takes, with their defaults.
#[derive(Clone, Debug, Default)]
pub struct Signature {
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

    /// Any object, with what errors should call it. An `f64` may be one that JSON lacks.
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
        let object =
            if let Resolved::Object(object, _) = &self.0 { object.downcast_ref() } else { None };
        object.cloned().ok_or_else(|| self.is_not(expected))
    }

    fn scalar<T>(&self, expected: &str, convert: impl FnOnce(&Json) -> Option<T>) -> Result<T> {
        let value = if let Resolved::Json(json) = &self.0 { convert(json) } else { None };
        value.ok_or_else(|| self.is_not(expected))
    }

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

macro_rules! from_argument {
    ($($type:ty => |$argument:ident| $body:expr;)*) => {$(
        impl FromArgument for $type {
            fn from_argument($argument: &Argument) -> Result<Self> {
                $body
            }
        }
    )*};
}

from_argument! {
    Argument => |argument| Ok(argument.clone());
    Json => |argument| match &argument.0 {
        Resolved::Json(json) => Ok(json.clone()),
        Resolved::List(_) => Vec::from_argument(argument).map(Json::Array),
        Resolved::Map(entries) => {
            entries.iter().map(|(key, value)| Ok((key.clone(), Self::from_argument(value)?))).collect()
        }
        Resolved::Object(..) => Err(argument.is_not("plain JSON")),
    };
    bool => |argument| argument.scalar("true or false", Json::as_bool);
    f64 => |argument| argument.scalar("a number", Json::as_f64).or_else(|_| argument.object("a number"));
    i64 => |argument| argument.scalar("a whole number", Json::as_i64);
    u64 => |argument| argument.scalar("a whole number of 0 or more", Json::as_u64);
    usize => |argument| argument.scalar("a whole number of 0 or more", |json| json.as_u64()?.try_into().ok());
    u32 => |argument| argument.scalar("a whole number from 0 to 4294967295", |json| json.as_u64()?.try_into().ok());
    std::num::NonZero<usize> => |argument| {
        argument.scalar("a whole number of 1 or more", |json| Self::new(json.as_u64()?.try_into().ok()?))
    };
    String => |argument| argument.scalar("text", |json| json.as_str().map(str::to_owned));
    Initializer => |argument| argument.object("an initializer");
    Ops => |argument| argument.object("an `@ops` call");
    Schedule => |argument| match &argument.0 {
        Resolved::List(_) => Self::from_list(Vec::from_argument(argument)?),
        Resolved::Json(_) => argument.scalar("a number or a schedule", Json::as_f64).map(Self::from),
        _ => match argument.object::<f64>("a number") {
            Ok(number) => Ok(number.into()),
            Err(_) => argument.object("a number or a schedule"),
        },
    };
    L2Distance => |argument| argument.object("an L2Distance loss");
    CosineDistance => |argument| argument.object("a CosineDistance loss");
    Optimizer => |argument| argument.object("an optimizer");
    CategoricalCrossentropy => |argument| argument.object("a CategoricalCrossentropy loss");
    SequenceCategoricalCrossentropy => |argument| argument.object("a SequenceCategoricalCrossentropy loss");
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
        let convert = |(number, item)| {
            T::from_argument(item).map_err(|error| error.at(format!("item {number}")))
        };
        (1..).zip(items).map(convert).collect()
    }
}

/// The arguments of one call or section, checked against its [`Signature`] and with its defaults.
pub struct Arguments<'a> {
    /// A program's own call has none.
    pub(super) config: Option<&'a Config>,
    pub(super) path: String,
    pub(super) values: IndexMap<String, Argument>,
    /// Whether an error has been given its place already.
    pub(super) has_located: Cell<bool>,
}

impl Arguments<'_> {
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
        let argument = self
            .values
            .get(name)
            .ok_or_else(|| Error::unknown("argument", name, self.values.keys()));
        let value = argument.and_then(T::from_argument).and_then(convert);
        self.has_located.set(value.is_err());
        value.map_err(|error| match self.config {
            Some(config) => config.locate(&join(&self.path, name), error),
            None => error.at(name).at(&self.path),
        })
    }
}

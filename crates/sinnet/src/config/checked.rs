//! Declaring and reading the kinds of arguments that many built-in functions take.

use std::num::NonZero;

use super::arguments::Resolved;
use super::{Argument, Arguments, FromArgument, Signature};
use crate::{Error, Result};

/// A registry name, and the function that builds it.
pub(crate) type Named<Build> = (&'static str, Build);

/// Takes these keys, all required.
pub(crate) fn required(keys: &[&str]) -> Signature {
    let mut signature = Signature::new();
    for key in keys {
        signature = signature.required(key);
    }
    signature
}

impl Signature {
    /// Adds keys that are `null` by default.
    pub(crate) fn nullable(mut self, keys: &[&str]) -> Self {
        for key in keys {
            self = self.optional(key, ());
        }
        self
    }
}

/// A number above 0.
pub(crate) fn positive(args: &Arguments<'_>, name: &str) -> Result<f64> {
    args.get_with(name, |value: f64| {
        if value > 0.0 { Ok(value) } else { Err(Error::mismatch("a number above 0", value)) }
    })
}

/// A whole number of 1 or more.
pub(crate) fn count(args: &Arguments<'_>, name: &str) -> Result<usize> {
    args.get(name).map(NonZero::get)
}

/// A dim that may be left for `initialize` to infer.
pub(crate) fn size(args: &Arguments<'_>, name: &str) -> Result<Option<usize>> {
    Ok(args.get::<Option<NonZero<usize>>>(name)?.map(NonZero::get))
}

/// A number from 0 to 1.
pub(crate) struct Rate(pub(crate) f64);

impl FromArgument for Rate {
    fn from_argument(argument: &Argument) -> Result<Self> {
        match f64::from_argument(argument)? {
            rate @ 0.0..=1.0 => Ok(Self(rate)),
            other => Err(Error::mismatch("a rate from 0 to 1", other)),
        }
    }
}

/// A map or a plain section, in order.
pub(crate) struct Entries<T>(pub(crate) Vec<(String, T)>);

impl<T: FromArgument> FromArgument for Entries<T> {
    fn from_argument(argument: &Argument) -> Result<Self> {
        let Resolved::Map(entries) = &argument.0 else { return Err(argument.is_not("a map")) };
        let mut converted = Vec::new();
        for (key, value) in entries {
            let value = T::from_argument(value).map_err(|error| error.at(format!("{key:?}")))?;
            converted.push((key.clone(), value));
        }
        Ok(Self(converted))
    }
}

//! Sinnet's functions under Thinc's names, with Thinc's arguments and defaults.

mod combinators;
mod layers;
mod training;

use std::num::NonZero;

use super::arguments::Resolved;
use super::{Argument, Arguments, FromArgument, Registry, Signature};
use crate::{Error, Result};

pub(super) fn register_all(registry: &mut Registry) {
    combinators::register(registry);
    layers::register(registry);
    training::register(registry);
}

/// A registry name, and the function that builds it.
type Named<Build> = (&'static str, Build);

/// Takes these keys, all required.
fn required(keys: &[&str]) -> Signature {
    keys.iter().fold(Signature::new(), |signature, key| signature.required(key))
}

impl Signature {
    /// Adds keys that are `null` by default.
    fn nullable(self, keys: &[&str]) -> Self {
        keys.iter().fold(self, |signature, key| signature.optional(key, ()))
    }
}

/// A number above 0.
fn positive(args: &Arguments<'_>, name: &str) -> Result<f64> {
    args.get_with(name, |value: f64| {
        if value > 0.0 { Ok(value) } else { Err(Error::mismatch("a number above 0", value)) }
    })
}

/// A whole number of 1 or more.
fn count(args: &Arguments<'_>, name: &str) -> Result<usize> {
    args.get(name).map(NonZero::get)
}

/// A dim that may be left for `initialize` to infer.
fn size(args: &Arguments<'_>, name: &str) -> Result<Option<usize>> {
    Ok(args.get::<Option<NonZero<usize>>>(name)?.map(NonZero::get))
}

/// A number from 0 to 1.
struct Rate(f64);

impl FromArgument for Rate {
    fn from_argument(argument: &Argument) -> Result<Self> {
        match f64::from_argument(argument)? {
            rate @ 0.0..=1.0 => Ok(Self(rate)),
            other => Err(Error::mismatch("a rate from 0 to 1", other)),
        }
    }
}

/// A map or a plain section, in order.
struct Entries<T>(Vec<(String, T)>);

impl<T: FromArgument> FromArgument for Entries<T> {
    fn from_argument(argument: &Argument) -> Result<Self> {
        let Resolved::Map(entries) = &argument.0 else { return Err(argument.is_not("a map")) };
        let convert = |(key, value): (&String, _)| {
            Ok((
                key.clone(),
                T::from_argument(value).map_err(|error| error.at(format!("{key:?}")))?,
            ))
        };
        entries.iter().map(convert).collect::<Result<_>>().map(Self)
    }
}

//! The table of functions that a config can call.

use std::any::Any;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Map;

use super::arguments::Resolved;
use super::{Argument, Arguments, Config, FromArgument, Json, Signature, dotted_path};
use crate::{Data, Error, Model, Result};

/// The code of a registered function. Its result is an `Any`, so that one table can hold them all.
type Build = dyn Fn(&Arguments<'_>) -> Result<Rc<dyn Any>> + Send + Sync;

/// One entry of a [`Registry`].
#[derive(Clone)]
pub(super) struct Function {
    pub(super) name: String,
    pub(super) signature: Signature,
    pub(super) build: Arc<Build>,
}

impl Function {
    /// Wraps what this function returned, to be the argument of another.
    pub(super) fn to_argument(&self, object: Rc<dyn Any>) -> Argument {
        let description = format!("the result of {}", self.name);
        Argument(Resolved::Object(object, description))
    }
}

/// The functions that a config can call, as `@kind = "name"`.
///
/// ```
/// use sinnet::AnyModel;
/// use sinnet::config::{Config, Registry, Signature};
/// use sinnet::layers::{relu, softmax};
///
/// let mut registry = Registry::new();
/// registry.register_layer("classifier.v1", Signature::new().optional("width", 64), |args| {
///     Ok(relu(args.get::<usize>("width")?) >> softmax(None))
/// });
///
/// let config = Config::parse("[model]\n@layers = \"classifier.v1\"")?;
/// assert_eq!(registry.fill(&config)?.get("model.width")?, 64);
/// assert_eq!(registry.resolve::<AnyModel>(&config, "model")?.name(), "relu>>softmax");
/// # Ok::<(), sinnet::Error>(())
/// ```
#[derive(Clone)]
pub struct Registry {
    /// By kind, such as `layers`, and then by name.
    kinds: BTreeMap<String, BTreeMap<String, Function>>,
}

impl Registry {
    /// A registry without functions. [`new`](Self::new) has the built-in ones.
    pub(crate) fn empty() -> Self {
        Self { kinds: BTreeMap::new() }
    }

    /// Adds or replaces the function that a config calls as `@kind = "name"`. The kind may be a
    /// built-in one, such as `schedules`, or your own. For layers, use
    /// [`register_layer`](Self::register_layer).
    pub fn register<T: 'static>(
        &mut self,
        kind: &str,
        name: &str,
        signature: Signature,
        build: impl Fn(&Arguments<'_>) -> Result<T> + Send + Sync + 'static,
    ) {
        let build: Arc<Build> = Arc::new(move |arguments| Ok(Rc::new(build(arguments)?)));
        let functions = self.kinds.entry(kind.into()).or_default();
        functions.insert(name.into(), Function { name: name.into(), signature, build });
    }

    /// Adds or replaces a function under `@layers`.
    pub fn register_layer<In: Data, Out: Data>(
        &mut self,
        name: &str,
        signature: Signature,
        build: impl Fn(&Arguments<'_>) -> Result<Model<In, Out>> + Send + Sync + 'static,
    ) {
        self.register("layers", name, signature, move |arguments| Ok(build(arguments)?.erase()));
    }

    /// The names of one kind's functions, sorted.
    pub fn names(&self, kind: &str) -> Vec<&str> {
        let Some(functions) = self.kinds.get(kind) else { return Vec::new() };
        functions.keys().map(String::as_str).collect()
    }

    /// Calls a function without a config. Keys that are not `given` take their defaults.
    #[doc(hidden)]
    pub fn call<T: FromArgument>(
        &self,
        kind: &str,
        name: &str,
        given: impl IntoIterator<Item = (String, Argument)>,
    ) -> Result<T> {
        let Some(function) = self.kinds.get(kind).and_then(|functions| functions.get(name)) else {
            return Err(Error::unknown("function", name, self.names(kind)));
        };
        let keys = &function.signature.keys;
        let mut values = IndexMap::new();
        for (key, default) in keys {
            if let Some(default) = default {
                values.insert(key.clone(), Argument::from_json(default.clone()));
            }
        }
        for (key, argument) in given {
            if !keys.contains_key(&key) {
                return Err(Error::unknown("key", &key, keys.keys()).at(name));
            }
            values.insert(key, argument);
        }
        let object = (function.build)(&Arguments::new(None, name, values))?;
        T::from_argument(&function.to_argument(object))
    }

    /// Removes the `@kind = "name"` entry from `section`, and returns the function that it names.
    /// `None` if there is no such entry. `config` and `path` only tell errors where the section is.
    pub(super) fn take_function(
        &self,
        config: &Config,
        path: &str,
        section: &mut Map<String, Json>,
    ) -> Result<Option<&Function>> {
        let function_keys: Vec<String> =
            section.keys().filter(|key| key.starts_with('@')).cloned().collect();
        let Some(key) = function_keys.last() else { return Ok(None) };
        let locate = |error| config.locate(&dotted_path(path, key), error);
        if function_keys.len() > 1 {
            let message = format!("a section can call one function, but has {function_keys:?}");
            return Err(locate(Error::invalid(message)));
        }
        let kind = &key["@".len()..];
        let name = section.shift_remove(key).unwrap_or_default();
        let function = self.find_function(kind, &name).map_err(locate)?;
        Ok(Some(function))
    }

    fn find_function(&self, kind: &str, name: &Json) -> Result<&Function> {
        let Some(functions) = self.kinds.get(kind) else {
            return Err(Error::unknown("registry", kind, self.kinds.keys()));
        };
        let Json::String(name) = name else {
            return Err(Error::mismatch("a function's name", name));
        };
        functions.get(name).ok_or_else(|| Error::unknown("function", name, functions.keys()))
    }
}

use std::any::Any;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Map;

use super::arguments::Resolved;
use super::{
    Argument, Arguments, Config, Entry, FromArgument, Json, Section, Signature, join, non_finite,
};
use crate::model::MAX_LAYERS;
use crate::{AnyModel, Data, Error, Model, Node, Order, Result};

type Build = dyn Fn(&Arguments<'_>) -> Result<Rc<dyn Any>> + Send + Sync;

#[derive(Clone)]
struct Function {
    signature: Signature,
    build: Arc<Build>,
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
    kinds: BTreeMap<String, BTreeMap<String, Function>>,
}

impl Registry {
    /// A registry without functions. [`new`](Self::new) has the built-in ones.
    pub(crate) fn empty() -> Self {
        Self { kinds: BTreeMap::new() }
    }

    /// Adds or replaces a function of any kind, old or new. For layers, use
    /// [`register_layer`](Self::register_layer).
    pub fn register<T: 'static>(
        &mut self,
        kind: &str,
        name: &str,
        signature: Signature,
        build: impl Fn(&Arguments<'_>) -> Result<T> + Send + Sync + 'static,
    ) {
        let build: Arc<Build> = Arc::new(move |arguments| Ok(Rc::new(build(arguments)?)));
        self.kinds
            .entry(kind.into())
            .or_default()
            .insert(name.into(), Function { signature, build });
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
        self.kinds.get(kind).into_iter().flat_map(BTreeMap::keys).map(String::as_str).collect()
    }

    /// Builds what the config has at a dotted `path`, calling the innermost functions first.
    pub fn resolve<T: FromArgument>(&self, config: &Config, path: &str) -> Result<T> {
        let argument = Resolution::new(self, config).value(path, config.get(path)?)?;
        T::from_argument(&argument).map_err(|error| config.locate(path, error))
    }

    /// Calls a function without a config. Keys that are not `given` take their defaults.
    #[doc(hidden)]
    pub fn call<T: FromArgument>(
        &self,
        kind: &str,
        name: &str,
        given: impl IntoIterator<Item = (String, Argument)>,
    ) -> Result<T> {
        let function = self.kinds.get(kind).and_then(|functions| functions.get(name));
        let Function { signature, build } =
            function.ok_or_else(|| Error::unknown("function", name, self.names(kind)))?;
        let defaults = signature.keys.iter().filter_map(|(key, default)| {
            Some((key.clone(), Argument::from_json(default.clone()?)))
        });
        let values: IndexMap<_, _> = defaults.chain(given).collect();
        if let Some(key) = values.keys().find(|&key| !signature.keys.contains_key(key)) {
            return Err(Error::unknown("key", key, signature.keys.keys()).at(name));
        }
        let object = build(&Arguments {
            config: None,
            path: name.into(),
            values,
            has_located: false.into(),
        })?;
        T::from_argument(&Argument(Resolved::Object(object, format!("the result of {name}"))))
    }

    /// Reads a plain section as if it were a call: checked against `signature`, with its defaults.
    pub fn resolve_section<'a>(
        &self,
        config: &'a Config,
        path: &str,
        signature: &Signature,
    ) -> Result<Arguments<'a>> {
        match config.get(path)? {
            Json::Object(given) => Resolution::new(self, config).arguments(path, given, signature),
            other => Err(config.locate(path, Error::mismatch("a section", other))),
        }
    }

    /// A copy of the config with every function's defaults written out. Variables stay.
    pub fn fill(&self, config: &Config) -> Result<Config> {
        let mut filled = config.clone();
        self.fill_section(config, "", &mut filled.root)?;
        Ok(filled)
    }

    fn fill_section(&self, config: &Config, path: &str, section: &mut Section) -> Result<()> {
        for (name, child) in &mut section.sections {
            self.fill_section(config, &join(path, name), child)?;
        }
        let calls = section.entries.keys().filter(|key| key.starts_with('@'));
        let calls = calls.map(|key| Ok((key.clone(), config.get(&join(path, key))?)));
        if let Some((_, function)) =
            self.take_function(config, path, &mut calls.collect::<Result<_>>()?)?
        {
            section.fill(&function.signature);
        }
        Ok(())
    }

    /// Removes the `@kind` key from a section that has one, and finds its function.
    fn take_function(
        &self,
        config: &Config,
        path: &str,
        section: &mut Map<String, Json>,
    ) -> Result<Option<(String, &Function)>> {
        let keys: Vec<String> =
            section.keys().filter(|key| key.starts_with('@')).cloned().collect();
        let Some(key) = keys.last() else { return Ok(None) };
        let here = |error| config.locate(&join(path, key), error);
        if keys.len() > 1 {
            return Err(here(Error::invalid(format!(
                "a section can call one function, but has {keys:?}"
            ))));
        }
        let kind = &key[1..];
        let functions = self
            .kinds
            .get(kind)
            .ok_or_else(|| here(Error::unknown("registry", kind, self.kinds.keys())))?;
        let name = match section.shift_remove(key).unwrap_or_default() {
            Json::String(name) => name,
            other => return Err(here(Error::mismatch("a function's name", other))),
        };
        let function = functions
            .get(&name)
            .ok_or_else(|| here(Error::unknown("function", &name, functions.keys())))?;
        Ok(Some((name, function)))
    }
}

/// The building of one part of a config.
struct Resolution<'a, 'r> {
    registry: &'r Registry,
    config: &'a Config,
    /// The ids of the layers built so far.
    layers: HashSet<u64>,
}

impl<'a, 'r> Resolution<'a, 'r> {
    fn new(registry: &'r Registry, config: &'a Config) -> Self {
        Self { registry, config, layers: HashSet::new() }
    }

    fn value(&mut self, path: &str, json: Json) -> Result<Argument> {
        if let Some((word, number)) = non_finite::as_number(&json) {
            return Ok(Argument::from_object(number, word));
        }
        Ok(Argument(match json {
            Json::Array(items) => Resolved::List(
                items.into_iter().map(|item| self.value(path, item)).collect::<Result<_>>()?,
            ),
            Json::Object(mut given) => {
                match self.registry.take_function(self.config, path, &mut given)? {
                    Some((name, function)) => Resolved::Object(
                        self.call(path, function, given)?,
                        format!("the result of {name}"),
                    ),
                    None => Resolved::Map(self.map(path, given)?),
                }
            }
            scalar => Resolved::Json(scalar),
        }))
    }

    fn call(
        &mut self,
        path: &str,
        function: &Function,
        given: Map<String, Json>,
    ) -> Result<Rc<dyn Any>> {
        let (config, arguments) = (self.config, self.arguments(path, given, &function.signature)?);
        let locate =
            |error| if arguments.has_located.get() { error } else { config.locate(path, error) };
        let object = (function.build)(&arguments).map_err(locate)?;
        if let Some(model) = object.downcast_ref::<AnyModel>() {
            self.layers.extend(model.walk(Order::BreadthFirst).iter().map(Node::id));
        }
        if self.layers.len() > MAX_LAYERS {
            return Err(config.locate(
                path,
                Error::invalid(format!("the config passes the limit of {MAX_LAYERS} layers")),
            ));
        }
        Ok(object)
    }

    fn map(&mut self, path: &str, map: Map<String, Json>) -> Result<IndexMap<String, Argument>> {
        let entries = map.into_iter().map(|(key, json)| {
            let argument = match self.value(&join(path, &key), json)?.0 {
                Resolved::Map(named) if key == "*" => Resolved::List(named.into_values().collect()),
                other => other,
            };
            Ok((key, Argument(argument)))
        });
        entries.collect()
    }

    fn arguments(
        &mut self,
        path: &str,
        mut given: Map<String, Json>,
        signature: &Signature,
    ) -> Result<Arguments<'a>> {
        let config = self.config;
        if let Some(key) = given.keys().find(|&key| !signature.keys.contains_key(key)) {
            return Err(
                config.locate(&join(path, key), Error::unknown("key", key, signature.keys.keys()))
            );
        }
        for (key, default) in &signature.keys {
            if !given.contains_key(key) {
                let missing = || {
                    config.locate(
                        path,
                        Error::invalid(format!("the required key {key:?} is missing")),
                    )
                };
                given.insert(key.clone(), default.clone().ok_or_else(missing)?);
            }
        }
        Ok(Arguments {
            config: Some(config),
            path: path.into(),
            values: self.map(path, given)?,
            has_located: false.into(),
        })
    }
}

impl Section {
    fn fill(&mut self, signature: &Signature) {
        for (key, default) in &signature.keys {
            if let Some(default) =
                default.as_ref().filter(|_| key != "*" && self.get(key).is_none())
            {
                self.entries.insert(key.clone(), Entry::of(default));
            }
        }
    }
}

impl Config {
    /// Writes the defaults of `signature` into the plain section at `path`, where they are missing.
    pub fn fill_defaults(&mut self, path: &str, signature: &Signature) -> Result<()> {
        self.find_required(path)?;
        self.section_mut(path)?.fill(signature);
        Ok(())
    }
}

//! Building objects from a config, by calling the functions that it names.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::Map;

use super::arguments::Resolved;
use super::registry::Function;
use super::{
    Argument, Arguments, Config, FromArgument, Json, Registry, Signature, dotted_path, non_finite,
};
use crate::model::MAX_LAYERS;
use crate::{AnyModel, Error, Node, Order, Result};

impl Registry {
    /// Builds what the config has at a dotted `path`, calling the innermost functions first.
    pub fn resolve<T: FromArgument>(&self, config: &Config, path: &str) -> Result<T> {
        let argument = Resolver::new(self, config).resolve_value(path, config.get(path)?)?;
        T::from_argument(&argument).map_err(|error| config.locate(path, error))
    }

    /// Reads a plain section as if it were a call: checked against `signature`, with its defaults.
    pub fn resolve_section<'a>(
        &self,
        config: &'a Config,
        path: &str,
        signature: &Signature,
    ) -> Result<Arguments<'a>> {
        match config.get(path)? {
            Json::Object(given) => {
                Resolver::new(self, config).resolve_arguments(path, given, signature)
            }
            other => Err(config.locate(path, Error::mismatch("a section", other))),
        }
    }
}

/// Builds one part of a config. Its methods take the dotted path of their value, for errors.
struct Resolver<'config, 'registry> {
    registry: &'registry Registry,
    config: &'config Config,
    /// The ids of the layers built so far, which [`MAX_LAYERS`] limits.
    layer_ids: HashSet<u64>,
}

impl<'config, 'registry> Resolver<'config, 'registry> {
    fn new(registry: &'registry Registry, config: &'config Config) -> Self {
        Self { registry, config, layer_ids: HashSet::new() }
    }

    fn resolve_value(&mut self, path: &str, json: Json) -> Result<Argument> {
        if let Some((word, number)) = non_finite::as_number(&json) {
            return Ok(Argument::from_object(number, word));
        }
        match json {
            Json::Array(items) => {
                let mut arguments = Vec::new();
                for item in items {
                    arguments.push(self.resolve_value(path, item)?);
                }
                Ok(Argument(Resolved::List(arguments)))
            }
            Json::Object(mut given) => {
                match self.registry.take_function(self.config, path, &mut given)? {
                    Some(function) => self.call(path, function, given),
                    None => Ok(Argument(Resolved::Map(self.resolve_map(path, given)?))),
                }
            }
            scalar => Ok(Argument(Resolved::Json(scalar))),
        }
    }

    fn call(
        &mut self,
        path: &str,
        function: &Function,
        given: Map<String, Json>,
    ) -> Result<Argument> {
        let arguments = self.resolve_arguments(path, given, &function.signature)?;
        let object = match (function.build)(&arguments) {
            Ok(object) => object,
            // An error about one argument already names that argument's line.
            Err(error) if arguments.last_get_failed.get() => return Err(error),
            Err(error) => return Err(self.config.locate(path, error)),
        };
        if let Some(model) = object.downcast_ref::<AnyModel>() {
            self.layer_ids.extend(model.walk(Order::BreadthFirst).iter().map(Node::id));
        }
        if self.layer_ids.len() > MAX_LAYERS {
            let message = format!("the config passes the limit of {MAX_LAYERS} layers");
            return Err(self.config.locate(path, Error::invalid(message)));
        }
        Ok(function.to_argument(object))
    }

    fn resolve_map(
        &mut self,
        path: &str,
        map: Map<String, Json>,
    ) -> Result<IndexMap<String, Argument>> {
        let mut arguments = IndexMap::new();
        for (key, json) in map {
            let Argument(resolved) = self.resolve_value(&dotted_path(path, &key), json)?;
            let resolved = match resolved {
                // Positional arguments have names only so that each can be a section.
                Resolved::Map(named) if key == "*" => Resolved::List(named.into_values().collect()),
                other => other,
            };
            arguments.insert(key, Argument(resolved));
        }
        Ok(arguments)
    }

    /// Checks `given` against `signature`, adds the defaults, and builds each argument.
    fn resolve_arguments(
        &mut self,
        path: &str,
        mut given: Map<String, Json>,
        signature: &Signature,
    ) -> Result<Arguments<'config>> {
        for key in given.keys() {
            if !signature.keys.contains_key(key) {
                let error = Error::unknown("key", key, signature.keys.keys());
                return Err(self.config.locate(&dotted_path(path, key), error));
            }
        }
        for (key, default) in &signature.keys {
            if given.contains_key(key) {
                continue;
            }
            let Some(default) = default else {
                let error = Error::invalid(format!("the required key {key:?} is missing"));
                return Err(self.config.locate(path, error));
            };
            given.insert(key.clone(), default.clone());
        }
        let values = self.resolve_map(path, given)?;
        Ok(Arguments::new(Some(self.config), path, values))
    }
}

//! The values in a new component's section. Its learner and its layers would refuse these too, but
//! only once the data is read, and they do not know the line.

use serde_json::{Map, Value as Json};
use sinnet::config::Config;
use sinnet::{Error, Result};

use crate::architectures::check_architecture;

/// Settings that Sinnet can honour only at their default, each with why.
const FIXED: [(&str, &str); 2] = [
    ("learn_tokens", "Sinnet lacks learn_tokens, by which a parser merges tokens"),
    ("moves", "Sinnet lacks other systems of `moves`"),
];
/// The keys of a network that are the size of some weights.
const SIZES: [&str; 6] =
    ["width", "hidden_width", "hidden_size", "maxout_pieces", "embed_size", "length"];
/// No tensor has more values.
const MAX_SIZE: u64 = i32::MAX as u64;

/// Fails unless each setting in the section at `path` is of the same kind as its default.
pub(super) fn check_values(
    config: &Config,
    path: &str,
    defaults: &Map<String, Json>,
) -> Result<()> {
    for (key, default) in defaults {
        let key_path = format!("{path}.{key}");
        let value = config.get(&key_path)?;
        let reason = FIXED.iter().find(|(fixed, _)| fixed == key).map(|(_, reason)| *reason);
        let error = match reason {
            _ if default.is_boolean() && !value.is_boolean() => {
                Error::mismatch("true or false", value)
            }
            // Some of these may be null.
            _ if default.is_number() && !value.is_number() && !value.is_null() => {
                Error::mismatch("a number", value)
            }
            Some(reason) if value != *default => Error::invalid(reason),
            _ => continue,
        };
        return Err(config.locate(&key_path, error));
    }
    Ok(())
}

/// Fails on an unknown architecture or an impossible size, in `section` at `path` or below it.
pub(super) fn check_network(config: &Config, path: &str, section: &Json) -> Result<()> {
    let Json::Object(entries) = section else { return Ok(()) };
    check_architecture(section)
        .map_err(|error| config.locate(&format!("{path}.@architectures"), error))?;
    for (key, value) in entries {
        let key_path = format!("{path}.{key}");
        if SIZES.contains(&key.as_str())
            && let Some(size) = value.as_u64()
            && !(1..=MAX_SIZE).contains(&size)
        {
            let error = Error::mismatch(format!("a size from 1 to {MAX_SIZE}"), size);
            return Err(config.locate(&key_path, error));
        }
        check_network(config, &key_path, value)?;
    }
    Ok(())
}

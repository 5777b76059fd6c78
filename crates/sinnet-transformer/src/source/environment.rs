//! The environment variables of Hugging Face's Python client, which Sinnet reads too.

use std::env;
use std::path::PathBuf;

use sinnet_base::{Error, Result};

/// The value of a variable that is set and not empty.
#[cfg(feature = "download")]
pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether a switch such as `HF_HUB_OFFLINE` is on.
#[cfg(feature = "download")]
pub(super) fn is_on(name: &str) -> bool {
    let value = variable(name).unwrap_or_default().to_lowercase();
    matches!(value.as_str(), "1" | "on" | "yes" | "true")
}

/// The path in a variable. A `~` at its start is expanded, since `.env` files and the like do not.
pub(super) fn path(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
    match path.strip_prefix("~") {
        Ok(rest) => Some(env::home_dir()?.join(rest)),
        Err(_) => Some(path),
    }
}

/// The folder that holds the cache and the token.
pub(super) fn hugging_face_home() -> Option<PathBuf> {
    path("HF_HOME").or_else(|| {
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?;
        Some(caches.join("huggingface"))
    })
}

pub(super) fn cache_folder() -> Result<PathBuf> {
    path("HF_HUB_CACHE")
        .or_else(|| path("HUGGINGFACE_HUB_CACHE"))
        .or_else(|| Some(hugging_face_home()?.join("hub")))
        .ok_or_else(|| Error::invalid("there is no home folder for the hub's cache: set HF_HOME"))
}

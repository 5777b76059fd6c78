//! The sections `[paths]` and `[training]`, and the encoding of the data files.

use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use sinnet::config::{Config, Json, Registry, Signature, parse_value};
use sinnet::schedules::Schedule;
use sinnet::{Error, Optimizer, Result};
use sinnet_base::text::{Encoding, Lines};

/// Reads a config file and applies overrides such as `("training.max_epochs", "3")`.
///
/// A value is JSON, or else plain text. A relative path in `[paths]` starts from the working
/// folder; one that the file gives may start from the file's own folder instead.
pub fn load_config(
    path: impl AsRef<Path>,
    overrides: &[(impl AsRef<str>, impl AsRef<str>)],
) -> Result<Config> {
    let mut config = Config::from_disk(path)?;
    for (key, text) in overrides {
        apply_override(&mut config, key.as_ref(), text.as_ref())?;
    }
    for key in ["paths.train", "paths.dev"] {
        if config.contains(key) && overrides.iter().all(|(other, _)| other.as_ref() != key) {
            anchor_path(&mut config, key)?;
        }
    }
    Ok(config)
}

fn apply_override(config: &mut Config, key: &str, text: &str) -> Result<()> {
    let value = match parse_value(text) {
        // A file may well be named `2024`.
        Some(Json::Number(_) | Json::Object(_)) if key.starts_with("paths.") => text.into(),
        Some(value) => value,
        None => text.into(),
    };
    // Signatures check the keys of calls and of our own sections later. Elsewhere nothing would
    // read a new key, so it can only be a slip.
    if let Some((section, name)) = key.rsplit_once('.').filter(|_| !config.contains(key))
        && !["training", "task"].contains(&section)
        && let Ok(Json::Object(keys)) = config.get(section)
        && !keys.keys().any(|key| key.starts_with('@'))
    {
        return Err(Error::unknown(format!("[{section}] key"), name, keys.keys())
            .at(format!("override {key}")));
    }
    config.set(key, value)
}

/// Makes a path that is meant from the config's folder work from the working folder.
fn anchor_path(config: &mut Config, key: &str) -> Result<()> {
    let (Json::String(path), Some(folder)) =
        (config.get(key)?, config.file().and_then(Path::parent))
    else {
        return Ok(());
    };
    let beside = folder.join(&path);
    match (fs::canonicalize(&path), fs::canonicalize(&beside)) {
        (Err(_), Ok(_)) if !path.is_empty() => config.set(key, beside.to_string_lossy()),
        (Ok(here), Ok(there)) if here != there => {
            let message = format!(
                "{path:?} could be {} or {}: give a full path",
                here.display(),
                there.display()
            );
            Err(config.locate(key, Error::invalid(message)))
        }
        _ => Ok(()),
    }
}

/// Refuses a section or path that nothing uses and whose name is nearly one that is read.
pub(crate) fn check_spelling(config: &Config) -> Result<()> {
    let (whole, text) = (config.get("")?, config.to_string().replace(':', "."));
    let places: [(&str, &Json, &[&str]); 2] = [
        ("", &whole, &["paths", "task", "training", "model"]),
        ("paths.", &whole["paths"], &["train", "dev"]),
    ];
    for (prefix, section, known) in places {
        for name in section.as_object().into_iter().flat_map(|section| section.keys()) {
            let path = format!("{prefix}{name}");
            let is_near = |other: &&str| {
                strsim::damerau_levenshtein(&name.to_lowercase(), other) <= other.len().div_ceil(4)
            };
            let is_used = [format!("${{{path}"), format!("${{{name}}}")]
                .iter()
                .any(|variable| text.contains(variable));
            if !known.contains(&name.as_str()) && known.iter().any(is_near) && !is_used {
                return Err(config.locate(&path, Error::unknown("name", name, known)));
            }
        }
    }
    Ok(())
}

pub(crate) struct Settings {
    pub(crate) train: PathBuf,
    pub(crate) dev: Option<PathBuf>,
    /// Of both files.
    encoding: Encoding,
    pub(crate) dev_fraction: f64,
    pub(crate) seed: u64,
    pub(crate) max_epochs: usize,
    /// Zero stands for no early stopping.
    pub(crate) patience: usize,
    pub(crate) checkpoint_minutes: f64,
    pub(crate) batch_size: Schedule,
    pub(crate) label_smoothing: f64,
    pub(crate) optimizer: Optimizer,
}

impl Settings {
    /// Reads the settings, and writes their defaults into the config.
    pub(crate) fn from_config(config: &mut Config, registry: &Registry) -> Result<Self> {
        let signature = Signature::new()
            .optional("seed", 0)
            .optional("max_epochs", 10)
            .optional("patience", 0)
            .optional("checkpoint_minutes", 5.0)
            .optional("batch_size", 64)
            .optional("dev_fraction", 0.2)
            .optional("label_smoothing", 0.0)
            .required("optimizer");
        let path = |key| match registry.resolve::<Option<String>>(config, key)? {
            Some(path) if path.is_empty() => {
                Err(config.locate(key, Error::invalid("the path is empty")))
            }
            path => Ok(path.map(PathBuf::from)),
        };
        let unset = || {
            config.locate(
                "paths.train",
                Error::invalid("no training file is set: pass --paths.train FILE"),
            )
        };
        let fraction = |value: f64| {
            if (0.0..1.0).contains(&value) {
                Ok(value)
            } else {
                Err(Error::mismatch("a number from 0 to below 1", value))
            }
        };
        let args = registry.resolve_section(config, "training", &signature)?;
        let settings = Self {
            seed: args.get("seed")?,
            max_epochs: args.get::<NonZero<usize>>("max_epochs")?.get(),
            patience: args.get("patience")?,
            checkpoint_minutes: args.get_with(
                "checkpoint_minutes",
                |minutes: f64| match minutes {
                    0.0.. => Ok(minutes),
                    _ => Err(Error::mismatch("0 or more", minutes)),
                },
            )?,
            batch_size: args.get_with("batch_size", |sizes: Schedule| {
                sizes.batch_size(0, &[]).map(|_| sizes)
            })?,
            dev_fraction: args.get_with("dev_fraction", fraction)?,
            label_smoothing: args.get_with("label_smoothing", fraction)?,
            optimizer: args.get("optimizer")?,
            train: path("paths.train")?.ok_or_else(unset)?,
            dev: if config.contains("paths.dev") { path("paths.dev")? } else { None },
            encoding: read_encoding(config, registry)?,
        };
        config.fill_defaults("training", &signature)?;
        Ok(settings)
    }

    /// Opens the training or the development file.
    pub(crate) fn open(&self, path: &Path) -> Result<Lines<'static>> {
        Ok(Lines::open(path)?.with_encoding(self.encoding, "--task.encoding"))
    }
}

fn read_encoding(config: &Config, registry: &Registry) -> Result<Encoding> {
    const KEY: &str = "task.encoding";
    if !config.contains(KEY) {
        return Ok(Encoding::default());
    }
    let label: String = registry.resolve(config, KEY)?;
    label.parse().map_err(|error| config.locate(KEY, error))
}

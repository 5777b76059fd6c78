//! What a folder's small files say about its network.

mod config;
mod json;
mod modules;

pub(crate) use config::{Config, FILE_NAME as CONFIG, Family, Head};
pub(crate) use json::Object;
pub(crate) use modules::{Modules, Step, dense_folders};

use sinnet::{Error, Result};

use crate::source::check_is_inside;
use crate::{Files, Source, SubwordTokenizer};

/// The largest tokenizers of these families take about 20 MiB.
const MAX_FILE_BYTES: u64 = 128 << 20;

const USUAL_POOLING: &str = "1_Pooling/config.json";
const ADAPTER: &str = "adapter_config.json";

/// The files that [`read_files`] looks for, as far as those in hand tell.
pub(crate) fn file_names(in_hand: &Files) -> Result<Vec<String>> {
    let mut names = Vec::from([modules::LIST, USUAL_POOLING, ADAPTER].map(String::from));
    names.extend(SubwordTokenizer::FILE_NAMES.iter().map(|name| name.to_string()));
    names.extend(modules::file_names(in_hand)?);
    Ok(names)
}

/// Reads every file that describes the network or the tokenizer, but no weights.
pub(crate) fn read_files(source: &Source) -> Result<Files> {
    let mut files = Files::new();
    for name in [config::FILE_NAME, modules::LIST] {
        read_if_present(source, name, &mut files)?;
    }
    if !files.contains_key(config::FILE_NAME) && source.has("config.cfg")? {
        let problem =
            "this is no Hugging Face folder: `sinnet save-encoder` writes one from a trained model";
        return Err(Error::invalid(problem));
    }
    if !files.contains_key(modules::LIST) && source.has(USUAL_POOLING)? {
        let problem = "modules.json is missing, which says how to use 1_Pooling/config.json";
        return Err(Error::invalid(problem));
    }
    for name in modules::file_names(&files)? {
        read_if_present(source, &name, &mut files)?;
    }
    // A model that is refused should not cost the download of its tokenizer.
    parse(&files)?;
    if source.has(ADAPTER)? {
        let problem = "adapters are not supported: merge this one into the model's weights first";
        return Err(Error::invalid(problem).at(ADAPTER));
    }
    for name in SubwordTokenizer::FILE_NAMES {
        read_if_present(source, name, &mut files)?;
    }
    Ok(files)
}

fn read_if_present(source: &Source, name: &str, files: &mut Files) -> Result<()> {
    if files.contains_key(name) {
        return Ok(());
    }
    let Some(file) = source.file(name)? else { return Ok(()) };
    let content = file.read_all(MAX_FILE_BYTES).map_err(|error| error.at(name))?;
    files.insert(name.to_owned(), content);
    Ok(())
}

/// The settings of transformers, and those of sentence-transformers.
pub(crate) fn parse(files: &Files) -> Result<(Config, Modules)> {
    for name in files.keys() {
        check_is_inside(name).map_err(|error| error.at(name))?;
    }
    let modules = Modules::parse(files)?;
    let mut config = Config::parse(files)?;
    // Some sentence encoders still name the classifier that they were made from.
    if modules.has_pooling {
        config.head = None;
    }
    if config.head.is_some() && !modules.prompt.is_empty() {
        let problem = "default_prompt_name is not supported for a classifier";
        return Err(Error::invalid(problem).at(modules::MODEL_SETTINGS));
    }
    if modules.is_cross_encoder && config.head != Some(Head::Sequence) {
        let problem = "a cross-encoder needs an architecture for sequence classification";
        return Err(Error::invalid(problem).at(config::FILE_NAME));
    }
    Ok((config, modules))
}

/// The files of a folder that holds these weights in `f32`, with the head or without it.
pub(crate) fn files_to_save(files: &Files, has_head: bool) -> Result<Files> {
    let (config, modules) = parse(files)?;
    let mut saved = files.clone();
    let mut settings = Object::required(files, config::FILE_NAME)?;
    if !has_head {
        settings.set("architectures", vec![format!("{}Model", config.family.class_prefix())]);
        if modules.is_cross_encoder {
            saved.retain(|name, _| SubwordTokenizer::FILE_NAMES.contains(&name.as_str()));
        }
    }
    for key in ["dtype", "torch_dtype"] {
        if settings.is_set(key) {
            settings.set(key, "float32");
        }
    }
    saved.insert(config::FILE_NAME.to_owned(), settings.to_bytes());
    Ok(saved)
}

/// Puts the model's name before an error, unless the source itself gave the error and has done so.
pub(crate) fn locate(source: &Source, error: Error) -> Error {
    if error.to_string().starts_with(&format!("{source}: ")) { error } else { error.at(source) }
}

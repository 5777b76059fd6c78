//! Opening a pipeline's folder. Nothing in it is run as code.

use std::fs;
use std::path::{Component as PathPart, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value as Json;
use sinnet::config::Config;
use sinnet::{Error, Result};
use sinnet_base::files::COMMITTED;
use sinnet_text::files::{FileMap, Files};
use sinnet_text::{Attribute, Doc, Tokenizer, TokenizerRules, Vectors, Vocab};

use crate::architectures::find_upstream;
use crate::components::{Component, Setup, build, component_files, needs_own_settings};
use crate::selection::{Choice, check_unwanted};
use crate::{ComponentInfo, Pipeline, find_pipeline};

const CONFIG: &str = "config.cfg";
const META: &str = "meta.json";
const TOKENIZER: &str = "tokenizer";

/// Fewer words would say nothing about how far quantizing changes the answers.
const MIN_SAMPLE_WORDS: usize = 100;
/// How often, and how far apart, a folder is tried while a training run is saving to it.
const MAX_ATTEMPTS: usize = 20;
const PAUSE: Duration = Duration::from_millis(50);

/// How to [load](load_with) a pipeline. Components are given by name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// Components that are loaded but do not run.
    pub disable: Vec<String>,
    /// If this has any, the only components that run.
    pub enable: Vec<String>,
    /// Components that are not even loaded.
    pub exclude: Vec<String>,
    /// Typical texts, of a few thousand words in all. If there are any, the networks that label tokens
    /// multiply integers where that changes little on these texts. That is faster, and no longer gives
    /// exactly spaCy's annotations.
    pub quantize: Vec<String>,
}

/// Opens a spaCy pipeline: a folder, or the name of an installed package.
///
/// It fails on any enabled part that Sinnet could not run as spaCy does.
pub fn load(source: impl AsRef<Path>) -> Result<Pipeline> {
    load_with(source, &LoadOptions::default())
}

/// [`load`], with a choice of components.
pub fn load_with(source: impl AsRef<Path>, options: &LoadOptions) -> Result<Pipeline> {
    let source = source.as_ref();
    let folder = folder_of(source)?;
    read_one_save(&folder, || {
        let config = Config::from_disk(folder.join(CONFIG))?;
        let section = NlpSection::read(&config).map_err(|error| error.at(source.display()))?;
        load_files(Files::Folder(&folder), &config, &section, options)
    })
}

/// [`load_with`] for a pipeline's files in memory. [`file_names`] says which it needs.
pub fn from_files(files: &FileMap, options: &LoadOptions) -> Result<Pipeline> {
    let content = Files::Memory(files).file(CONFIG).read(|bytes| Ok(bytes.to_vec()))?;
    let config = Config::from_bytes(&content, CONFIG)?;
    load_files(Files::Memory(files), &config, &NlpSection::read(&config)?, options)
}

/// The files that a pipeline with this config reads in order to run. Some of them are optional.
pub fn file_names(config: &Config, options: &LoadOptions) -> Result<Vec<String>> {
    let mut names = Vec::from([CONFIG, META, TOKENIZER, Vocab::NORMS_FILE].map(String::from));
    names.extend(Vectors::FILES.map(String::from));
    let section = NlpSection::read(config)?;
    for (name, is_enabled) in section.chosen_components(options)? {
        if is_enabled {
            check_component_name(name).map_err(|error| error.at(format!("component {name:?}")))?;
            let settings = config.get(&format!("components.{name}"))?;
            names.extend(component_files(name, settings["factory"].as_str().unwrap_or_default()));
        }
    }
    Ok(names)
}

/// The absolute path of the folder of the pipeline that `source` names.
pub(crate) fn folder_of(source: &Path) -> Result<PathBuf> {
    let Some(folder) = find_pipeline(source) else {
        let message = "it is neither the folder of a spaCy pipeline nor an installed one";
        return Err(Error::invalid(message).at(source.display()));
    };
    Ok(std::path::absolute(folder)?)
}

/// Calls `read` until no training run has changed the folder meanwhile. The files of two saves would
/// fit together, and give wrong answers.
pub(crate) fn read_one_save<T>(folder: &Path, read: impl Fn() -> Result<T>) -> Result<T> {
    let is_being_saved = || folder.join(COMMITTED).exists();
    // Every save of a model changes this file.
    let meta = || fs::read(folder.join(META)).ok();
    for _ in 0..MAX_ATTEMPTS {
        let meta_before = meta();
        if !is_being_saved() {
            let result = read();
            if !is_being_saved() && meta() == meta_before {
                return result;
            }
        }
        std::thread::sleep(PAUSE);
    }
    let problem = "a training run is saving to this folder, or was killed while it did. \
        Try again, or repeat its command with --resume";
    Err(Error::invalid(problem).at(folder.display()))
}

fn load_files(
    files: Files<'_>,
    config: &Config,
    section: &NlpSection,
    options: &LoadOptions,
) -> Result<Pipeline> {
    let components = section.chosen_components(options)?;
    let folder = match files {
        Files::Folder(folder) => folder.to_owned(),
        Files::Memory(_) => PathBuf::new(),
    };
    let meta = Arc::new(files.file(META).json()?);
    let tokenizer = Arc::new(read_tokenizer(files, &section.lang)?);
    let sample = tokenize_sample(&tokenizer, &options.quantize)?;
    let pipeline = Pipeline { folder, meta, tokenizer, components: Vec::new() };
    let mut loader = Loader { pipeline, config, files, sample };
    for (name, is_enabled) in components {
        loader.add(name, is_enabled)?;
    }
    loader.pipeline.check_components()?;
    Ok(loader.pipeline)
}

fn read_tokenizer(files: Files<'_>, language: &str) -> Result<Tokenizer> {
    let vocab = Vocab::from_files(language, files)?;
    vocab.check_attribute(Attribute::Norm)?;
    files.file(TOKENIZER).read(|rules| Tokenizer::new(vocab, TokenizerRules::from_bytes(rules)?))
}

/// A config must not lead the loader to files outside its folder.
fn check_component_name(name: &str) -> Result<()> {
    if !Path::new(name).components().eq([PathPart::Normal(name.as_ref())]) {
        return Err(Error::invalid("its name is not that of a subfolder"));
    }
    Ok(())
}

/// The documents of the texts to quantize on.
fn tokenize_sample(tokenizer: &Tokenizer, texts: &[String]) -> Result<Vec<Doc>> {
    let sample: Vec<Doc> =
        texts.iter().map(|text| tokenizer.tokenize(text)).collect::<Result<_>>()?;
    let word_count: usize = sample.iter().map(Doc::len).sum();
    if !sample.is_empty() && word_count < MIN_SAMPLE_WORDS {
        let expected = format!("texts of {MIN_SAMPLE_WORDS} words or more to quantize on");
        return Err(Error::mismatch(expected, word_count));
    }
    Ok(sample)
}

/// The config's section `[nlp]`.
#[derive(Deserialize)]
pub(crate) struct NlpSection {
    pub(crate) lang: String,
    pub(crate) pipeline: Vec<String>,
    #[serde(default)]
    pub(crate) disabled: Vec<String>,
}

impl NlpSection {
    pub(crate) fn read(config: &Config) -> Result<Self> {
        let section = config.get("nlp")?;
        let stock_functions = [
            ("tokenizer", "@tokenizers", "spacy.Tokenizer.v1"),
            ("vectors", "@vectors", "spacy.Vectors.v1"),
        ];
        for (key, registry, stock) in stock_functions {
            let function = &section[key][registry];
            if !section[key].is_null() && function != stock {
                let message = format!("Sinnet lacks the {key} {function}, and has only {stock:?}");
                return Err(Error::invalid(message));
            }
        }
        for key in ["before_creation", "after_creation", "after_pipeline_creation"] {
            if !section[key].is_null() {
                let function = &section[key]["@callbacks"];
                let message = format!("nlp.{key} calls {function}, and Sinnet runs no Python");
                return Err(Error::invalid(message));
            }
        }
        serde_json::from_value(section).map_err(|error| Error::invalid(error).at("[nlp]"))
    }

    /// The name of each component that is not excluded, and whether it runs.
    fn chosen_components(&self, options: &LoadOptions) -> Result<Vec<(&str, bool)>> {
        let names: Vec<&str> = self.pipeline.iter().map(String::as_str).collect();
        let [disable, enable, exclude] = [&options.disable, &options.enable, &options.exclude]
            .map(|list| Vec::from_iter(list.iter().map(String::as_str)));
        check_unwanted(&names, &exclude)?;
        let unwanted = [disable, exclude.clone()].concat();
        let choice = Choice::new(&names, &unwanted, &enable)?;

        let mut components = Vec::new();
        for &name in names.iter().filter(|name| !exclude.contains(name)) {
            let is_on_by_default = !self.disabled.iter().any(|disabled| disabled == name);
            components.push((name, choice.is_enabled(name, is_on_by_default)));
        }
        Ok(components)
    }
}

/// A pipeline while its components are added.
pub(crate) struct Loader<'a> {
    pub(crate) pipeline: Pipeline,
    pub(crate) config: &'a Config,
    pub(crate) files: Files<'a>,
    /// The texts to quantize on, as the components so far have annotated them.
    pub(crate) sample: Vec<Doc>,
}

impl Loader<'_> {
    pub(crate) fn add(&mut self, name: &str, is_enabled: bool) -> Result<()> {
        let mut settings = self.config.get(&format!("components.{name}"))?;
        let factory = settings["factory"].as_str().unwrap_or_default().to_owned();
        let mut upstream = find_upstream(&settings);
        // The `tok2vec` was renamed. That does no harm, since a listener reads whichever ran last.
        if upstream
            .as_ref()
            .is_some_and(|name| !self.config.contains(&format!("components.{name}")))
        {
            upstream = Some("*".into());
        }
        let loaded = self.load(name, &factory, is_enabled, &mut settings);
        let loaded = loaded.map_err(|error| error.to_string());
        let settings = Arc::new(settings);
        let info =
            ComponentInfo { name: name.into(), factory, settings, is_enabled, upstream, loaded };
        self.pipeline.components.push(info);

        if is_enabled && !self.sample.is_empty() {
            self.pipeline.check_components()?;
            let info = &self.pipeline.components[self.pipeline.components.len() - 1];
            info.component()?.annotate(&mut self.sample).map_err(|error| info.locate(error))?;
        }
        Ok(())
    }

    /// Loads a component. `settings` gets those of its own file, which overrule the config's.
    fn load(
        &self,
        name: &str,
        factory: &str,
        is_enabled: bool,
        settings: &mut Json,
    ) -> Result<Arc<dyn Component>> {
        check_component_name(name)?;
        add_own_settings(settings, self.files, name)?;
        let setup = Setup {
            name,
            files: self.files,
            settings,
            config: self.config,
            earlier: &self.pipeline,
            sample: if is_enabled { &self.sample } else { &[] },
        };
        build(factory, &setup)
    }
}

/// Adds to a component's section of the config what its own file `cfg` says, which overrules it.
pub(crate) fn add_own_settings(settings: &mut Json, files: Files<'_>, name: &str) -> Result<()> {
    let own_file = files.file(&format!("{name}/cfg"));
    let is_needed = needs_own_settings(settings["factory"].as_str().unwrap_or_default());
    if (own_file.exists() || is_needed)
        && let Json::Object(all) = settings
    {
        all.extend(own_file.json::<serde_json::Map<_, _>>()?);
    }
    Ok(())
}

//! A model's files, which JavaScript fetches in rounds.
//!
//! A web server does not list a folder, and a folder of Hugging Face's often has gigabytes in other
//! formats. So the files in hand say which are wanted next.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use sinnet::config::{Config, Json};
use sinnet::{Error, Result};
use sinnet_pipeline::LoadOptions;
use sinnet_train::Predictor;
use sinnet_transformer::{Files, Pretrained, Source};

use crate::model::Model;

/// Sinnet's folders and spaCy's have this file.
const CONFIG: &str = "config.cfg";
/// Hugging Face's have this one.
const ENCODER_CONFIG: &str = "config.json";
const ENCODER_ARCHITECTURE: &str = "sinnet.Encoder.v1";

/// Which of a pipeline's components run.
#[derive(Deserialize)]
pub(crate) struct Selection {
    enable: Vec<String>,
    disable: Vec<String>,
}

impl Selection {
    fn into_options(self) -> LoadOptions {
        let mut options = LoadOptions::default();
        options.enable = self.enable;
        options.disable = self.disable;
        options
    }

    fn check_is_empty(&self) -> Result<()> {
        if self.enable.is_empty() && self.disable.is_empty() {
            return Ok(());
        }
        Err(Error::invalid("enable and disable are only for spaCy's pipelines"))
    }
}

enum Format {
    Pipeline(Config),
    Trained,
    Encoder,
}

#[derive(Default)]
pub(crate) struct Folder {
    files: Files,
    /// Every name that has been asked for, whether or not there is such a file.
    asked: BTreeSet<String>,
}

impl Folder {
    pub(crate) fn add(&mut self, name: String, content: Vec<u8>) {
        self.files.insert(name, content);
    }

    /// Whether the files in hand show that the model stands on a pretrained encoder.
    pub(crate) fn needs_encoders(&self) -> bool {
        match self.format() {
            Ok(Format::Pipeline(config)) => config.to_string().contains(ENCODER_ARCHITECTURE),
            Ok(Format::Trained) => self.meta().is_some_and(|meta| meta["encoder"].is_object()),
            Ok(Format::Encoder) => true,
            // `next_files` reports it.
            Err(_) => false,
        }
    }

    fn meta(&self) -> Option<Json> {
        serde_json::from_slice(self.files.get("meta.json")?).ok()
    }

    /// The files to fetch now. There are none once the model can be loaded.
    pub(crate) fn next_files(&mut self, selection: Selection) -> Result<Vec<String>> {
        for telling_file in [CONFIG, ENCODER_CONFIG] {
            if self.files.is_empty() && self.asked.insert(telling_file.into()) {
                return Ok(vec![telling_file.into()]);
            }
        }
        let mut names = match self.format()? {
            Format::Pipeline(config) => {
                sinnet_pipeline::file_names(&config, &selection.into_options())?
            }
            Format::Trained => {
                selection.check_is_empty()?;
                Predictor::file_names(&self.files)
            }
            Format::Encoder => {
                selection.check_is_empty()?;
                Pretrained::file_names(&self.files)?
            }
        };
        names.retain(|name| self.asked.insert(name.clone()));
        Ok(names)
    }

    pub(crate) fn load(self, selection: Selection) -> Result<Model> {
        match self.format()? {
            Format::Pipeline(_) => {
                let shared = self.files.into_iter().map(|(name, bytes)| (name, Arc::new(bytes)));
                let options = selection.into_options();
                Ok(Model::of_pipeline(sinnet_pipeline::from_files(&shared.collect(), &options)?))
            }
            Format::Trained => Model::of_trained(&self.files),
            // This lets the linker drop the loader, which could only fail.
            Format::Encoder if !cfg!(feature = "encoders") => {
                Err(Error::invalid("this module has no encoders"))
            }
            Format::Encoder => {
                let source = Source::from_files("the encoder", self.files);
                Ok(Model::of_encoder(Pretrained::from_source(&source)?))
            }
        }
    }

    fn format(&self) -> Result<Format> {
        if let Some(content) = self.files.get(CONFIG) {
            let config = Config::from_bytes(content, CONFIG)?;
            let is_pipeline = config.contains("nlp");
            return Ok(if is_pipeline { Format::Pipeline(config) } else { Format::Trained });
        }
        if self.files.contains_key(ENCODER_CONFIG) {
            return Ok(Format::Encoder);
        }
        Err(Error::invalid(format!(
            "there is no model here: a folder of Sinnet's or spaCy's has a file {CONFIG}, and one of \
             Hugging Face's has {ENCODER_CONFIG}"
        )))
    }
}

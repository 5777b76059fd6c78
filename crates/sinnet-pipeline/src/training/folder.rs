//! The files of the pipeline's folder, as spaCy reads them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value as Json, json};
use sinnet::{Error, Result};
use sinnet_text::files::{FileMap, Files};
use sinnet_text::{Doc, Label};

use super::TrainablePipeline;
use super::lineup::Member;
use crate::components::Component;
use crate::loading::Loader;
use crate::{ComponentInfo, Pipeline};

pub(super) const STRINGS: &str = "vocab/strings.json";
/// The versions whose files these are.
const SPACY_VERSIONS: &str = ">=3.8.0,<3.9.0";

impl TrainablePipeline {
    /// Every file but `config.cfg` and `meta.json`, with the weights that the networks have now.
    /// A file that has not changed since the last call is the same `Arc`.
    pub fn files(&self) -> Result<FileMap> {
        self.files_with_models(|_| true)
    }

    fn files_with_models(&self, is_wanted: impl Fn(&Member) -> bool) -> Result<FileMap> {
        let mut files = self.fixed_files.clone();
        for (member, student) in self.trained().filter(|(member, _)| is_wanted(member)) {
            let weights = student.network()?.model.to_bytes()?;
            files.insert(format!("{}/model", member.name), Arc::new(weights));
        }
        Ok(files)
    }

    /// Adds the files that follow from the labels.
    pub(super) fn add_label_files(&mut self) -> Result<()> {
        let mut files = FileMap::new();
        let mut strings = BTreeSet::new();
        for (member, student) in self.trained() {
            for (name, content) in student.learner.files()? {
                files.insert(format!("{}/{name}", member.name), Arc::new(content));
            }
            strings.extend(student.learner.strings());
        }
        // Saved components and vectors know their strings only by id.
        let origins =
            self.members.iter().filter_map(|member| Some(&member.origin.as_ref()?.source));
        let mut read = Vec::new();
        for source in origins.chain(&self.language.vectors_source) {
            if !read.contains(&&source.folder) {
                let listed = Files::Memory(&source.files).file(STRINGS).json::<Vec<String>>();
                strings.extend(listed.map_err(|error| error.at(&source.name))?);
                read.push(&source.folder);
            }
        }
        files.insert(
            STRINGS.into(),
            Arc::new(serde_json::to_vec(&strings).map_err(Error::invalid)?),
        );
        self.fixed_files.extend(files);
        Ok(())
    }

    /// The content of `meta.json`.
    pub fn meta(&self) -> Json {
        let names = |is_listed: fn(&Member) -> bool| -> Vec<&str> {
            let listed = self.members.iter().filter(|member| is_listed(member));
            listed.map(|member| member.name.as_str()).collect()
        };
        let mut labels = Map::new();
        for info in self.at_start.iter().flat_map(Pipeline::components) {
            labels.insert(info.name().into(), json!(info.labels()));
        }
        let vectors = match &self.language.vectors_source {
            Some(source) => source.meta["vectors"].clone(),
            None => json!({"width": 0, "vectors": 0, "keys": 0, "name": null}),
        };
        let mut meta = json!({
            "lang": self.tokenizer().vocab().language().code(),
            "name": "pipeline",
            "version": "0.0.0",
            "spacy_version": SPACY_VERSIONS,
            "vectors": vectors,
            "labels": labels,
            "components": names(|_| true),
            "pipeline": names(|member| member.is_enabled),
            "disabled": names(|member| !member.is_enabled),
        });
        // The terms of the weights that it is made from go with it.
        let mut credits = Vec::new();
        for source in self.sources.iter() {
            if source.meta["license"].as_str().is_some_and(|license| !license.is_empty()) {
                credits.push(credit(&source.meta));
            }
            credits.extend(source.meta["sources"].as_array().into_iter().flatten().cloned());
        }
        if !credits.is_empty() {
            meta["sources"] = credits.into();
        }
        meta
    }

    /// The pipeline that the folder would hold if it were saved now.
    pub(super) fn load_present(&self) -> Result<Pipeline> {
        let files = self.files()?;
        let mut loader = self.loader(&files);
        for member in &self.members {
            loader.add(&member.name, member.is_enabled)?;
        }
        // Loading would advise to exclude the component, which training cannot.
        for (member, info) in self.members.iter().zip(loader.pipeline.components()) {
            if let Some(problem) = info.problem().filter(|_| member.is_enabled) {
                return Err(member.locate(Error::invalid(problem)));
            }
        }
        loader.pipeline.check_components()?;
        Ok(loader.pipeline)
    }

    /// Frees the copies that `pipeline` has of the networks that learn. An encoder's is large.
    pub(super) fn drop_trained_networks(&self, pipeline: &mut Pipeline) {
        for (member, info) in self.members.iter().zip(&mut pipeline.components) {
            if member.is_trained {
                info.loaded = Ok(Arc::new(OnlyLabels(info.labels())));
            }
        }
    }

    /// One component of the [present pipeline](Self::load_present).
    pub(super) fn load_one(&self, member: &Member) -> Result<ComponentInfo> {
        let files = self.files_with_models(|other| other.name == member.name)?;
        let mut loader = self.loader(&files);
        loader.add(&member.name, true)?;
        Ok(loader.pipeline.components.remove(0))
    }

    fn loader<'a>(&'a self, files: &'a FileMap) -> Loader<'a> {
        let pipeline = Pipeline {
            folder: PathBuf::new(),
            meta: Arc::default(),
            tokenizer: self.tokenizer().clone(),
            components: Vec::new(),
        };
        Loader { pipeline, config: &self.config, files: Files::Memory(files), sample: Vec::new() }
    }
}

/// What is left of a component without its network.
struct OnlyLabels(Vec<Label>);

impl Component for OnlyLabels {
    fn annotate(&self, _: &mut [Doc]) -> Result<()> {
        Err(Error::invalid("a component that learns runs only with its present weights"))
    }

    fn labels(&self) -> Vec<Label> {
        self.0.clone()
    }
}

/// An entry of `sources` in `meta.json`, for the pipeline with this `meta`.
fn credit(meta: &Json) -> Json {
    let text = |key: &str| meta[key].as_str().unwrap_or_default();
    json!({
        "name": format!("{}_{} {}", text("lang"), text("name"), text("version")),
        "author": text("author"),
        "url": text("url"),
        "license": text("license"),
    })
}

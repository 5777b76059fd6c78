//! A pipeline while it is trained: its data, losses and gradients, and the files of its folder.
//!
//! The loop, the batches and the optimizer are those of `sinnet-train`, which is what programs use.
//!
//! | Part | Job |
//! |---|---|
//! | `config`, `lineup`, `start_from`, `language` | From a config to the components, the tokenizer and the vocabulary |
//! | `corpus`, `holding_out`, `example` | From gold documents to what a component should say of each token |
//! | `learners` | Each kind of component's labels and loss |
//! | `student`, `update` | The networks, and the passes over a batch |
//! | `old_entities`, `rehearsal` | Made-up text that keeps a fine-tuned entity recognizer from forgetting |
//! | `folder`, `scoring` | The saved files, and their scores. What is scored is loaded from those files |

mod config;
mod corpus;
mod example;
mod folder;
mod holding_out;
mod language;
mod learners;
mod lineup;
mod old_entities;
mod rehearsal;
mod scoring;
mod source;
mod start_from;
mod student;
#[cfg(test)]
mod tests;
mod update;

use std::path::PathBuf;
use std::sync::Arc;

pub use config::{fill_defaults, is_pipeline_config};
pub use corpus::Split;
pub use example::Example;
pub use holding_out::choose_held_out;
use language::Language;
pub use language::register_installed_rules;
use lineup::Member;
use rehearsal::Rehearsal;
use sinnet::config::{Config, Registry};
use sinnet::{AnyModel, Error, RandomStream, Result};
use sinnet_text::Tokenizer;
use source::Sources;
use student::{Student, build_on};

use crate::Pipeline;
use crate::loading::NlpSection;
pub use sinnet_text::files::FileMap;

/// The pipeline that a spaCy config describes, to train it.
pub struct TrainablePipeline {
    /// With all defaults, and with the section of each component that has a `source`.
    config: Config,
    language: Language,
    members: Vec<Member>,
    /// For each member, its network and loss if it is trained.
    students: Vec<Option<Student>>,
    /// All files of the folder that the steps of training do not change.
    fixed_files: FileMap,
    sources: Sources,
    score_weights: Vec<(String, f64)>,
    /// The pipeline before the first step. Its frozen components are those of every step, and the
    /// others have only their labels.
    at_start: Option<Pipeline>,
    /// One for each entity recognizer with old labels that the examples lack.
    rehearsals: Vec<Rehearsal>,
    notes: Vec<String>,
}

impl TrainablePipeline {
    /// Checks the config, and reads the pipelines that it takes parts from. `registry` matters only
    /// for [installed rules](register_installed_rules).
    pub fn new(config: &Config, registry: &Registry) -> Result<Self> {
        let mut config = config.clone();
        fill_defaults(&mut config)?;
        config::refuse_unsupported(&config)?;

        let mut sources = Sources::default();
        let mut notes = Vec::new();
        let members = lineup::resolve(&mut config, &mut sources, &mut notes)?;
        let language = Language::choose(&mut config, &members, &mut sources, registry, &mut notes)?;
        NlpSection::read(&config).map_err(|error| config.locate("nlp", error))?;

        let mut fixed_files = language.files.clone();
        let mut students = Vec::new();
        for member in &members {
            if member.is_trained {
                let student = Student::new(member, &config, language.tokenizer.vocab());
                students.push(Some(student.map_err(|error| member.locate(error))?));
            } else {
                fixed_files.extend(member.files.clone());
                students.push(None);
            }
        }
        let score_weights = scoring::weights(&config, &members)?;
        Ok(Self {
            config,
            language,
            members,
            students,
            fixed_files,
            sources,
            score_weights,
            at_start: None,
            rehearsals: Vec::new(),
            notes,
        })
    }

    /// Finds the labels in the training examples, and gives the networks their first weights.
    pub fn initialize(&mut self, examples: &[&Example], seed: u64) -> Result<()> {
        let vocab = self.language.tokenizer.vocab();
        let mut random = RandomStream::new(seed);
        for (member, student) in self.members.iter().zip(&mut self.students) {
            let Some(student) = student else { continue };
            let notes = student.initialize(examples, vocab, random.next_u64());
            for note in notes.map_err(|error| member.locate(error))? {
                self.notes.push(format!("{}: {note}", member.name));
            }
            if let Some(origin) = &member.origin
                && member.factory() == "ner"
                && student.teacher.is_some()
            {
                let rehearsal = Rehearsal::if_needed(origin, examples, &mut random);
                if let Some(rehearsal) = rehearsal.map_err(|error| member.locate(error))? {
                    student.learner.fill_in_entities(rehearsal.labels());
                    self.notes.extend(
                        rehearsal.notes().iter().map(|note| format!("{}: {note}", member.name)),
                    );
                    self.rehearsals.push(rehearsal);
                }
            }
        }
        self.check_listeners()?;
        self.add_label_files()?;

        // What would fail at the first evaluation should fail now.
        let mut at_start = self.load_present()?;
        self.check_score_weights(&at_start)?;
        self.weigh_kept_entities();
        self.drop_trained_networks(&mut at_start);
        self.at_start = Some(at_start);
        Ok(())
    }

    fn check_listeners(&self) -> Result<()> {
        for (member, student) in self.trained() {
            let Some(upstream) = member.upstream else { continue };
            let Some(tok2vec) = &self.students[upstream] else { continue };
            let width = tok2vec.network()?.model.get_dim("nO")?;
            let expected = student.network()?.features.context_width().unwrap_or(width);
            if expected != width {
                let error = Error::mismatch(format!("a listener of width {width}"), expected);
                return Err(member.locate(error));
            }
        }
        Ok(())
    }

    /// The config as the folder will have it.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The tokenizer.
    pub fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.language.tokenizer
    }

    /// The networks that learn, once it is [initialized](Self::initialize).
    pub fn models(&self) -> Result<Vec<AnyModel>> {
        self.trained().map(|(_, student)| Ok(student.network()?.model.clone())).collect()
    }

    /// The name of each component that learns, and its network without new weights. That lacks the
    /// sizes that depend on the data.
    pub fn sketches(&self) -> Result<Vec<(&str, AnyModel)>> {
        let mut sketches = Vec::new();
        for (member, student) in self.trained() {
            let model = build_on(student.encoder.as_ref(), &self.config, &member.name)?;
            sketches.push((member.name.as_str(), model));
        }
        Ok(sketches)
    }

    /// The folders of the pipelines that it takes parts from.
    pub fn source_folders(&self) -> Vec<PathBuf> {
        self.sources.iter().map(|source| source.folder.clone()).collect()
    }

    /// A checksum of all that it starts from but the config and the data.
    pub fn checksum(&self) -> u32 {
        let mut checksum = crc32fast::Hasher::new();
        let of_members = self.members.iter().flat_map(|member| member.files.values());
        for content in self.language.files.values().chain(of_members) {
            checksum.update(content);
        }
        checksum.finalize()
    }

    /// Whether a component goes on from a pipeline that Sinnet trained, perhaps on the same examples.
    pub fn goes_on_from_own_run(&self) -> bool {
        let mut origins = self.trained().filter_map(|(member, _)| member.origin.as_ref());
        origins.any(|origin| origin.source.meta["generator"] == "sinnet")
    }

    /// Whether an entity recognizer rehearses old labels that the training examples lack.
    pub fn rehearses(&self) -> bool {
        !self.rehearsals.is_empty()
    }

    /// What a user should be told before training, such as the labels with their counts.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    fn trained(&self) -> impl Iterator<Item = (&Member, &Student)> {
        let pairs = self.members.iter().zip(&self.students);
        pairs.filter_map(|(member, student)| Some((member, student.as_ref()?)))
    }
}

/// The value at a dotted `path` of the config, as a `T`.
fn setting<T: serde::de::DeserializeOwned>(config: &Config, path: &str) -> Result<T> {
    serde_json::from_value(config.get(path)?)
        .map_err(|error| config.locate(path, Error::invalid(error)))
}

/// [`setting`] for a key that may be absent or null.
fn optional_setting<T: serde::de::DeserializeOwned>(
    config: &Config,
    path: &str,
) -> Result<Option<T>> {
    if config.contains(path) { setting(config, path) } else { Ok(None) }
}

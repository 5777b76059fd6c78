//! A component that learns: its labels, its network, and the old network that it should stay near.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use sinnet::config::Config;
use sinnet::{AnyModel, DType, Error, ModelDict, Ops, Order, Result, Sequences, Value};
use sinnet_text::files::Files;
use sinnet_text::{Doc, Span, Vocab};
use sinnet_transformer::Encoder;

use super::learners::{self, Learner, Start};
use super::lineup::Member;
use super::{Example, optional_setting};
use crate::architectures::build_model;
use crate::components::load_model;
use crate::layers::{attach_encoder, attached_encoder, find_encoder_layer};
use crate::loading::add_own_settings;
use crate::network::Features;
use crate::weights::read_weights;

pub(super) struct Student {
    name: String,
    /// The config's section for its network.
    model_section: Json,
    /// The pretrained encoder in its network, if that has one.
    pub(super) encoder: Option<Arc<Encoder>>,
    pub(super) learner: Box<dyn Learner>,
    /// If it has a source: its weights there, and its number of classes.
    trained: Option<(ModelDict, usize)>,
    /// It is built once the number of classes is known.
    network: Option<LiveNetwork>,
    /// Its network as it was in its source. That fills in what the examples leave open.
    pub(super) teacher: Option<LiveNetwork>,
}

/// A tree of layers that runs as it is, without a compiled plan.
pub(super) struct LiveNetwork {
    pub(super) model: AnyModel,
    pub(super) features: Features,
}

impl LiveNetwork {
    fn new(model: AnyModel, vocab: &Arc<Vocab>) -> Result<Self> {
        Ok(Self { features: Features::bind(&model, vocab)?, model })
    }

    /// The network's input for these documents, or `None` if they have nothing for it to score.
    pub(super) fn input(
        &self,
        learner: &dyn Learner,
        docs: &[&Doc],
        context: Option<&Sequences>,
    ) -> Result<Option<Value>> {
        let texts: Vec<Span<'_>> = docs.iter().map(|doc| doc.as_span()).collect();
        learner.input(self.features.input_with_context(&texts, context)?, docs)
    }
}

impl Student {
    pub(super) fn new(member: &Member, config: &Config, vocab: &Arc<Vocab>) -> Result<Self> {
        let name = &member.name;
        // This finds the mistakes in its section, with their lines, before any data is read.
        let encoder = load_encoder(member, config)?;
        LiveNetwork::new(build_on(encoder.as_ref(), config, name)?, vocab)?;

        let files = Files::Memory(&member.files);
        let mut settings = member.settings.clone();
        if member.origin.is_some() {
            add_own_settings(&mut settings, files, name)?;
        }
        for (key, value) in &member.own_settings {
            settings[key] = value.clone();
        }
        let fills_in = member.origin.is_some()
            && optional_setting(config, "training.fill_in")?.unwrap_or(true);
        let start = Start::new(member, &settings, config, fills_in)?;
        let learner = learners::new(member.factory(), &start)?;

        let mut trained = None;
        let mut teacher = None;
        if let Some(origin) = &member.origin {
            trained =
                Some((read_weights(&files.file(&format!("{name}/model")))?, learner.class_count()));
            if fills_in && member.factory() != "tok2vec" {
                let model = origin.source.standalone_model(&origin.component)?;
                teacher = Some(LiveNetwork::new(model, vocab)?);
            }
        }
        let model_section = member.settings["model"].clone();
        Ok(Self {
            name: name.clone(),
            model_section,
            encoder,
            learner,
            trained,
            network: None,
            teacher,
        })
    }

    pub(super) fn network(&self) -> Result<&LiveNetwork> {
        self.network.as_ref().ok_or_else(|| Error::invalid("the pipeline is not initialized"))
    }

    /// Has the old network draw the same dropout masks as the new one in this step. The two then
    /// differ only by what the new one has learnt, and not by noise, which would make it drift.
    pub(super) fn share_dropout_with_teacher(&self) -> Result<()> {
        let Some(teacher) = &self.teacher else { return Ok(()) };
        let model = &self.network()?.model;
        let seed = model.random().next_u64();
        model.seed_random(seed);
        teacher.model.seed_random(seed);
        // A listener has no dropout of its own, and its teacher's layers are not those of its tok2vec.
        let layers = model.walk(Order::PreOrder);
        let dropout = layers.iter().find(|layer| layer.name() == "dropout");
        teacher
            .model
            .set_dropout_rate(dropout.map_or(Ok(0.0), |layer| layer.get_attr("dropout_rate"))?);
        Ok(())
    }

    /// Finds its labels, and builds its network. Returns what a user should be told.
    pub(super) fn initialize(
        &mut self,
        examples: &[&Example],
        vocab: &Arc<Vocab>,
        seed: u64,
    ) -> Result<Vec<String>> {
        let notes = self.learner.add_labels(examples)?;
        let class_count = self.learner.class_count();
        let mut section = self.model_section.clone();
        if class_count > 0 {
            set_class_count(&mut section, class_count)?;
        }
        let config = Config::from_json(&json!({"components": {&self.name: {"model": section}}}))?;
        let model = build_on(self.encoder.as_ref(), &config, &self.name)?;
        let network = LiveNetwork::new(model, vocab)?;
        network.model.seed_random(seed);
        network.model.initialize(&self.sample(&network, examples)?, None)?;

        if let Some((weights, old_class_count)) = self.trained.take() {
            // Its classes are inputs of its last layer too, where new ones would shift the others.
            if old_class_count != class_count && !section["linear_model"].is_null() {
                return Err(Error::invalid("a trained TextCatEnsemble cannot take new labels"));
            }
            network.model.from_dict(&network.model.to_dict_with_weights_of(&weights)?)?;
        }
        self.network = Some(network);
        Ok(notes)
    }

    /// An input from which the layers can tell their sizes.
    fn sample(&self, network: &LiveNetwork, examples: &[&Example]) -> Result<Value> {
        let width = network.features.context_width().unwrap_or(0);
        for example in examples {
            let length = example.doc.len();
            let context =
                Sequences::new(Ops::cpu().zeros([length, width], DType::F32)?, &[length])?;
            if let Some(input) = network.input(&*self.learner, &[&example.doc], Some(&context))? {
                return Ok(input);
            }
        }
        Err(Error::invalid("no training text is long enough for it"))
    }
}

/// The encoder that a component starts with, if any: that in its source, or else the one that it names.
fn load_encoder(member: &Member, config: &Config) -> Result<Option<Arc<Encoder>>> {
    let model = build_model(config, &member.name)?;
    let Some(layer) = find_encoder_layer(&model)? else { return Ok(None) };
    if member.origin.is_none() {
        return Ok(Some(Arc::new(Encoder::load(layer.get_attr::<String>("name")?)?)));
    }
    let file = Files::Memory(&member.files).file(&format!("{}/model", member.name));
    let saved = load_model(config, &member.name, &file)?;
    find_encoder_layer(&saved)?.as_ref().map(attached_encoder).transpose()
}

/// The tree of layers that `config` has for the component `name`. Only its encoder has weights.
pub(super) fn build_on(
    encoder: Option<&Arc<Encoder>>,
    config: &Config,
    name: &str,
) -> Result<AnyModel> {
    let model = build_model(config, name)?;
    if let (Some(layer), Some(encoder)) = (find_encoder_layer(&model)?, encoder) {
        attach_encoder(&layer, encoder)?;
    }
    Ok(model)
}

/// Sets `nO` wherever a network's section has the number of classes.
fn set_class_count(section: &mut Json, count: usize) -> Result<()> {
    if section["scorer"].is_object() {
        return set_class_count(&mut section["scorer"], count);
    }
    if section["linear_model"].is_object() {
        set_class_count(&mut section["linear_model"], count)?;
    }
    if !section["nO"].is_null() && section["nO"] != count {
        return Err(Error::mismatch(
            format!("nO to be null or {count}, for its labels"),
            &section["nO"],
        ));
    }
    section["nO"] = count.into();
    Ok(())
}

//! The files that sentence-transformers adds to a folder: how subwords become one vector.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use sinnet::ops::{Activation, Reduction};
use sinnet::{Error, Result};

use super::Object;
use crate::Files;
use crate::source::check_is_inside;

pub(super) const LIST: &str = "modules.json";
pub(super) const MODEL_SETTINGS: &str = "config_sentence_transformers.json";

/// The names that the first module's settings have had. The first that exists counts.
const TRANSFORMER_SETTINGS: [&str; 4] = [
    "sentence_bert_config.json",
    "sentence_roberta_config.json",
    "sentence_distilbert_config.json",
    "sentence_xlm-roberta_config.json",
];

const MAX_MODULES: usize = 32;
const MAX_SIZE: usize = i32::MAX as usize;

const POOLING_MODES: &[(&str, Reduction)] = &[
    ("cls", Reduction::First),
    ("max", Reduction::Max),
    ("mean", Reduction::Mean),
    ("lasttoken", Reduction::Last),
];

/// Older folders have a switch for each mode. The vectors are joined in this order.
const POOLING_SWITCHES: [(&str, Reduction); 4] = [
    ("pooling_mode_cls_token", Reduction::First),
    ("pooling_mode_max_tokens", Reduction::Max),
    ("pooling_mode_mean_tokens", Reduction::Mean),
    ("pooling_mode_lasttoken", Reduction::Last),
];

const DENSE_ACTIVATIONS: &[(&str, Option<Activation>)] = &[
    ("torch.nn.modules.linear.Identity", None),
    ("torch.nn.modules.activation.Tanh", Some(Activation::Tanh)),
    ("torch.nn.modules.activation.ReLU", Some(Activation::Relu)),
    ("torch.nn.modules.activation.GELU", Some(Activation::Gelu)),
    ("torch.nn.modules.activation.Sigmoid", Some(Activation::Sigmoid)),
];

/// An item of `modules.json`.
#[derive(Deserialize)]
struct Entry {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

impl Entry {
    /// The name of a class of sentence-transformers, whose packages have changed over time.
    fn kind(&self) -> &str {
        match self.class.strip_prefix("sentence_transformers.") {
            Some(path) => path.rsplit('.').next().unwrap_or(path),
            None => "",
        }
    }

    fn settings_name(&self) -> String {
        format!("{}/config.json", self.path)
    }
}

/// What is done to the pooled vector.
pub(crate) enum Step {
    Dense { folder: String, width: usize, activation: Option<Activation> },
    Normalize,
}

pub(crate) struct Modules {
    /// Whether the folder names its pooling.
    pub(crate) has_pooling: bool,
    pub(crate) is_cross_encoder: bool,
    /// Each gives a vector, and those are joined.
    pub(crate) reductions: Vec<Reduction>,
    pub(crate) steps: Vec<Step>,
    /// How many of the last vector's values are kept.
    pub(crate) kept_width: Option<usize>,
    pub(crate) max_length: Option<usize>,
    pub(crate) lower_case: bool,
    /// What goes before each text.
    pub(crate) prompt: String,
    /// The class of the function that a cross-encoder applies to its score.
    pub(crate) score_function: Option<String>,
}

/// The files that may belong to the modules in `modules.json`.
pub(super) fn file_names(files: &Files) -> Result<Vec<String>> {
    let entries = entries(files)?;
    let Some(later_modules) = entries.get(1..) else { return Ok(Vec::new()) };
    let mut names = vec![MODEL_SETTINGS.to_owned()];
    names.extend(TRANSFORMER_SETTINGS.map(String::from));
    names.extend(later_modules.iter().map(Entry::settings_name));
    Ok(names)
}

/// The subfolders that have weights of their own.
pub(crate) fn dense_folders(files: &Files) -> Result<Vec<String>> {
    let mut entries = entries(files)?;
    entries.retain(|entry| entry.kind() == "Dense");
    Ok(entries.into_iter().map(|entry| entry.path).collect())
}

/// The modules, if the folder lists any: a transformer, its pooling, and then the steps.
fn entries(files: &Files) -> Result<Vec<Entry>> {
    let Some(bytes) = files.get(LIST) else { return Ok(Vec::new()) };
    let entries: Vec<Entry> = super::json::parse(LIST, bytes)?;
    if entries.is_empty() || entries.len() > MAX_MODULES {
        return Err(Error::mismatch(format!("1 to {MAX_MODULES} modules"), entries.len()).at(LIST));
    }
    for (position, entry) in entries.iter().enumerate() {
        if !matches!(
            (position, entry.kind()),
            (0, "Transformer") | (1, "Pooling") | (2.., "Dense" | "Normalize")
        ) {
            let order = "a Transformer, a Pooling, and then any of Dense and Normalize";
            let problem =
                format!("module {position}, {:?}, is not supported; expected {order}", entry.class);
            return Err(Error::invalid(problem).at(LIST));
        }
        if position > 0 {
            check_is_inside(&entry.path).map_err(|error| error.at(&entry.path).at(LIST))?;
        }
    }
    if !entries[0].path.is_empty() {
        let problem = format!(
            "a Transformer in the subfolder {:?} is not supported: load the model in \
             sentence-transformers, and save it again",
            entries[0].path
        );
        return Err(Error::invalid(problem).at(LIST));
    }
    Ok(entries)
}

impl Modules {
    /// A folder without modules has mean pooling, as in sentence-transformers.
    pub(super) fn parse(files: &Files) -> Result<Self> {
        let entries = entries(files)?;
        let model = Object::optional(files, MODEL_SETTINGS)?;
        let name = TRANSFORMER_SETTINGS.into_iter().find(|name| files.contains_key(*name));
        let transformer = Object::optional(files, name.unwrap_or(TRANSFORMER_SETTINGS[0]))?;
        let is_cross_encoder = entries.len() == 1;
        check_task(&model, &transformer, is_cross_encoder)?;

        let mut modules = Self {
            has_pooling: entries.len() > 1,
            is_cross_encoder,
            reductions: vec![Reduction::Mean],
            steps: Vec::new(),
            kept_width: model.size("truncate_dim", MAX_SIZE)?,
            max_length: transformer.size("max_seq_length", usize::MAX)?,
            lower_case: transformer.get("do_lower_case")?.unwrap_or(false),
            prompt: default_prompt(&model)?,
            score_function: model.get("activation_fn")?,
        };
        if let Some(entry) = entries.get(1) {
            let pooling = Object::required(files, &entry.settings_name())?;
            modules.reductions = reductions(&pooling)?;
            if !modules.prompt.is_empty() {
                pooling.expect("include_prompt", true)?;
            }
        }
        for entry in entries.iter().skip(2) {
            modules.steps.push(step(files, entry)?);
        }
        Ok(modules)
    }
}

/// Fails unless the transformer reads plain texts, and gives what the modules after it need.
fn check_task(model: &Object, transformer: &Object, is_cross_encoder: bool) -> Result<()> {
    let [class, task, output] = match is_cross_encoder {
        true => ["CrossEncoder", "sequence-classification", "logits"],
        false => ["SentenceTransformer", "feature-extraction", "last_hidden_state"],
    };
    if is_cross_encoder && !transformer.is_set("transformer_task") {
        return Err(Error::invalid("the Pooling module is missing").at(LIST));
    }
    model.expect("model_type", class)?;
    transformer.expect("transformer_task", task)?;
    let modalities = json!({"text": {"method": "forward", "method_output_name": output}});
    transformer.expect("modality_config", modalities)?;
    transformer.refuse(&[
        "config_args",
        "config_kwargs",
        "document_length",
        "model_args",
        "model_kwargs",
        "processing_kwargs",
        "processor_kwargs",
        "query_expansion",
        "query_length",
        "tokenizer_args",
        "tokenizer_name_or_path",
    ])
}

fn default_prompt(model: &Object) -> Result<String> {
    let Some(name) = model.get::<String>("default_prompt_name")? else { return Ok(String::new()) };
    let prompts: BTreeMap<String, Option<String>> = model.get("prompts")?.unwrap_or_default();
    match prompts.get(&name) {
        Some(prompt) => Ok(prompt.clone().unwrap_or_default()),
        None => {
            let error = Error::unknown("prompt", &name, prompts.keys());
            Err(model.locate("default_prompt_name", error))
        }
    }
}

fn reductions(pooling: &Object) -> Result<Vec<Reduction>> {
    const KEY: &str = "pooling_mode";
    let names: Vec<String> = match pooling.get(KEY)? {
        None => return switched_reductions(pooling),
        Some(Value::String(name)) => vec![name],
        Some(_) => pooling.get(KEY)?.unwrap_or_default(),
    };
    if names.is_empty() || names.len() > MAX_MODULES {
        return Err(pooling.unsupported(KEY, ""));
    }
    names.iter().map(|name| pooling.choose(KEY, name, POOLING_MODES)).collect()
}

fn switched_reductions(pooling: &Object) -> Result<Vec<Reduction>> {
    pooling.refuse(&["pooling_mode_mean_sqrt_len_tokens", "pooling_mode_weightedmean_tokens"])?;
    let mut reductions = Vec::new();
    for (key, reduction) in POOLING_SWITCHES {
        if pooling.get(key)? == Some(true) {
            reductions.push(reduction);
        }
    }
    if reductions.is_empty() {
        reductions.push(Reduction::Mean);
    }
    Ok(reductions)
}

fn step(files: &Files, entry: &Entry) -> Result<Step> {
    let name = entry.settings_name();
    let settings = Object::optional(files, &name)?;
    settings.expect("module_input_name", "sentence_embedding")?;
    settings.expect("module_output_name", "sentence_embedding")?;
    if entry.kind() == "Normalize" {
        return Ok(Step::Normalize);
    }
    settings.expect("bias", true)?;
    settings.refuse(&["use_residual"])?;
    let Some(width) = settings.size("out_features", MAX_SIZE)? else {
        return Err(Error::invalid("out_features is missing").at(name));
    };
    let activation = settings.choice("activation_function", DENSE_ACTIVATIONS)?;
    let activation = activation.unwrap_or(Some(Activation::Tanh));
    Ok(Step::Dense { folder: entry.path.clone(), width, activation })
}

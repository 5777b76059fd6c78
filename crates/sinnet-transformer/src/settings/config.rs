//! `config.json`: the family of a network, its sizes and its head.

use std::collections::BTreeMap;

use serde_json::Value;
use sinnet::ops::Activation;
use sinnet::{Error, Result};

use super::Object;
use crate::Files;

pub(crate) const FILE_NAME: &str = "config.json";

const MAX_DEPTH: usize = 256;
const MAX_WIDTH: usize = 1 << 16;
const MAX_TABLE_ROWS: usize = 1 << 22;
const MAX_LABELS: usize = 1 << 20;

/// transformers sorts MPNet's distances into this many buckets, whatever the config says.
const MPNET_BUCKETS: usize = 32;

/// Settings that would change the numbers in ways that Sinnet does not follow.
const UNSUPPORTED: &[&str] = &[
    "add_cross_attention",
    "auto_map",
    "is_causal",
    "is_decoder",
    "pruned_heads",
    "quantization_config",
    "transformers_weights",
];

const ACTIVATIONS: &[(&str, Activation)] = &[
    ("gelu", Activation::Gelu),
    ("gelu_python", Activation::Gelu),
    ("gelu_new", Activation::GeluApprox),
    ("gelu_fast", Activation::GeluApprox),
    ("gelu_pytorch_tanh", Activation::GeluApprox),
    ("relu", Activation::Relu),
    ("silu", Activation::Swish),
    ("swish", Activation::Swish),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Bert,
    DistilBert,
    Roberta,
    XlmRoberta,
    Mpnet,
}

impl Family {
    const ALL: [Self; 5] =
        [Self::Bert, Self::DistilBert, Self::Roberta, Self::XlmRoberta, Self::Mpnet];

    fn model_type(self) -> &'static str {
        match self {
            Self::Bert => "bert",
            Self::DistilBert => "distilbert",
            Self::Roberta => "roberta",
            Self::XlmRoberta => "xlm-roberta",
            Self::Mpnet => "mpnet",
        }
    }

    /// How the names of the family's architectures start.
    pub(crate) fn class_prefix(self) -> &'static str {
        match self {
            Self::Bert => "Bert",
            Self::DistilBert => "DistilBert",
            Self::Roberta => "Roberta",
            Self::XlmRoberta => "XLMRoberta",
            Self::Mpnet => "MPNet",
        }
    }
}

/// What a classifier gives scores for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Head {
    Sequence,
    Token,
}

pub(crate) struct Config {
    pub(crate) family: Family,
    pub(crate) head: Option<Head>,
    /// Without one, nothing says what the model is for.
    pub(crate) names_architecture: bool,
    pub(crate) width: usize,
    pub(crate) depth: usize,
    pub(crate) heads: usize,
    pub(crate) hidden_width: usize,
    pub(crate) vocabulary_size: usize,
    pub(crate) position_count: usize,
    /// 0 if the family has no embeddings of types.
    pub(crate) type_count: usize,
    pub(crate) position_buckets: Option<usize>,
    /// RoBERTa and MPNet keep the position with the pad token's id for that token, and count the
    /// others from the next one. `None` if positions are simply counted from 0.
    pub(crate) pad_id: Option<u32>,
    pub(crate) activation: Activation,
    pub(crate) epsilon: f64,
    pub(crate) dropout: f64,
    pub(crate) attention_dropout: f64,
    pub(crate) head_dropout: f64,
    pub(crate) labels: Vec<String>,
    pub(crate) is_multi_label: bool,
    pub(crate) is_regression: bool,
    /// The class of the function that a cross-encoder applies to its score.
    pub(crate) score_function: Option<String>,
}

impl Config {
    /// A missing setting has the value that transformers would give it.
    pub(crate) fn parse(files: &Files) -> Result<Self> {
        let json = Object::required(files, FILE_NAME)?;
        let architectures: Vec<String> = json.get("architectures")?.unwrap_or_default();
        let (family, head) = architecture(&json, &architectures)?;
        json.refuse(UNSUPPORTED)?;
        json.expect("position_embedding_type", "absolute")?;

        let key = |usual, distilbert| if family == Family::DistilBert { distilbert } else { usual };
        let default_depth = if family == Family::DistilBert { 6 } else { 12 };
        let default_vocabulary = match family {
            Family::Roberta => 50265,
            Family::Mpnet => 30527,
            _ => 30522,
        };
        let dropout = json.rate(key("hidden_dropout_prob", "dropout"), 0.1)?;
        let problems = ["single_label_classification", "multi_label_classification", "regression"];
        let problem = json.choice("problem_type", &problems.map(|name| (name, name)))?;
        let activation = json.choice(key("hidden_act", "activation"), ACTIVATIONS)?;
        let mut config = Self {
            family,
            head,
            names_architecture: !architectures.is_empty(),
            width: json.size(key("hidden_size", "dim"), MAX_WIDTH)?.unwrap_or(768),
            depth: json
                .size(key("num_hidden_layers", "n_layers"), MAX_DEPTH)?
                .unwrap_or(default_depth),
            heads: json.size(key("num_attention_heads", "n_heads"), MAX_WIDTH)?.unwrap_or(12),
            hidden_width: json
                .size(key("intermediate_size", "hidden_dim"), MAX_WIDTH)?
                .unwrap_or(3072),
            vocabulary_size: json.size("vocab_size", MAX_TABLE_ROWS)?.unwrap_or(default_vocabulary),
            position_count: json.size("max_position_embeddings", MAX_TABLE_ROWS)?.unwrap_or(512),
            type_count: 0,
            position_buckets: None,
            pad_id: None,
            activation: activation.unwrap_or(Activation::Gelu),
            epsilon: 1e-12,
            dropout,
            attention_dropout: json
                .rate(key("attention_probs_dropout_prob", "attention_dropout"), 0.1)?,
            head_dropout: dropout,
            labels: if head.is_some() { labels(&json)? } else { Vec::new() },
            is_multi_label: problem == Some("multi_label_classification"),
            is_regression: problem == Some("regression"),
            score_function: score_function(&json)?,
        };
        config.read_family_settings(&json)?;
        if !config.width.is_multiple_of(config.heads) {
            let expected = format!("a divisor of the width, {}", config.width);
            let error = Error::mismatch(expected, config.heads);
            return Err(json.locate(key("num_attention_heads", "n_heads"), error));
        }
        Ok(config)
    }

    fn read_family_settings(&mut self, json: &Object) -> Result<()> {
        match self.family {
            Family::DistilBert => {
                if self.head == Some(Head::Sequence) {
                    self.head_dropout = json.rate("seq_classif_dropout", 0.2)?;
                }
                return Ok(());
            }
            Family::Mpnet => {
                json.expect("relative_attention_num_buckets", MPNET_BUCKETS)?;
                self.position_buckets = Some(MPNET_BUCKETS);
                self.pad_id = Some(1);
            }
            Family::Bert | Family::Roberta | Family::XlmRoberta => {
                self.type_count = json.size("type_vocab_size", MAX_TABLE_ROWS)?.unwrap_or(2);
                self.head_dropout = json.rate("classifier_dropout", self.dropout)?;
                if self.family != Family::Bert {
                    self.pad_id = Some(json.get("pad_token_id")?.unwrap_or(1));
                }
            }
        }
        self.epsilon = json.get("layer_norm_eps")?.unwrap_or(self.epsilon);
        if self.epsilon <= 0.0 {
            let error = Error::mismatch("a number above 0", self.epsilon);
            return Err(json.locate("layer_norm_eps", error));
        }
        Ok(())
    }

    /// The position of a text's first subword.
    pub(crate) fn first_position(&self) -> usize {
        self.pad_id.map_or(0, |id| id as usize + 1)
    }
}

fn architecture(json: &Object, names: &[String]) -> Result<(Family, Option<Head>)> {
    let families = Family::ALL.map(|family| (family.model_type(), family));
    let Some(family) = json.choice("model_type", &families)? else {
        let problem = "model_type is missing: it names the family, such as \"bert\"";
        return Err(Error::invalid(problem).at(FILE_NAME));
    };
    let Some(name) = names.first() else { return Ok((family, None)) };

    let endings = [
        ("Model", None),
        ("ForMaskedLM", None),
        ("ForPreTraining", None),
        ("ForSequenceClassification", Some(Head::Sequence)),
        ("ForTokenClassification", Some(Head::Token)),
    ];
    let known = endings.map(|(ending, head)| (format!("{}{ending}", family.class_prefix()), head));
    let choices = known.each_ref().map(|(name, head)| (name.as_str(), *head));
    Ok((family, json.choose("architectures", name, &choices)?))
}

fn labels(json: &Object) -> Result<Vec<String>> {
    let Some(mut by_id) = json.get::<BTreeMap<String, Value>>("id2label")? else {
        let count = json.size("num_labels", MAX_LABELS)?.unwrap_or(2);
        return Ok((0..count).map(|id| format!("LABEL_{id}")).collect());
    };
    let mut labels = Vec::new();
    for id in 0..by_id.len().max(1) {
        labels.push(match by_id.remove(&id.to_string()) {
            Some(Value::String(label)) => label,
            Some(number @ (Value::Number(_) | Value::Bool(_))) => number.to_string(),
            _ => return Err(json.locate("id2label", Error::invalid(format!("{id} has no label")))),
        });
    }
    Ok(labels)
}

/// sentence-transformers has kept it in two places of this file over time.
fn score_function(json: &Object) -> Result<Option<String>> {
    let section: Value = json.get("sentence_transformers")?.unwrap_or_default();
    match section["activation_fn"].as_str() {
        Some(name) => Ok(Some(name.to_owned())),
        None => json.get("sbert_ce_default_activation_function"),
    }
}

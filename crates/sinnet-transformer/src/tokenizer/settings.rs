//! A tokenizer's class and options, from `tokenizer_config.json` and the files around it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};
use sinnet_base::{Error, Result};

use super::added_tokens::TokenEntry;
use super::{Files, read_json};

const FILE: &str = "tokenizer_config.json";
const SPECIAL_TOKENS_FILE: &str = "special_tokens_map.json";

/// The usual special tokens, in the order in which those outside the vocabulary get their ids.
const ROLES: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];

/// transformers writes 10^30 for "no limit".
const LARGEST_LIMIT: f64 = 1e9;

/// A tokenizer class of transformers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Bert,
    DistilBert,
    MpNet,
    Roberta,
    XlmRoberta,
    /// Takes every stage from `tokenizer.json`. The others take little more than the vocabulary.
    Generic,
}

const CLASS_NAMES: [(&str, Class); 7] = [
    ("BertTokenizer", Class::Bert),
    ("DistilBertTokenizer", Class::DistilBert),
    ("MPNetTokenizer", Class::MpNet),
    ("RobertaTokenizer", Class::Roberta),
    ("XLMRobertaTokenizer", Class::XlmRoberta),
    ("PreTrainedTokenizer", Class::Generic),
    ("TokenizersBackend", Class::Generic),
];

const MODEL_TYPES: [(&str, Class); 5] = [
    ("bert", Class::Bert),
    ("distilbert", Class::Bert),
    ("mpnet", Class::MpNet),
    ("roberta", Class::Roberta),
    ("xlm-roberta", Class::XlmRoberta),
];

impl Class {
    fn look_up(what: &str, name: &str, table: &[(&str, Self)]) -> Result<Self> {
        match table.iter().find(|(known, _)| *known == name) {
            Some(&(_, class)) => Ok(class),
            None => {
                let known: Vec<&str> = table.iter().map(|&(known, _)| known).collect();
                let problem =
                    format!("{what} {name:?} is not supported; expected one of {known:?}");
                Err(Error::invalid(problem))
            }
        }
    }

    fn named(name: &str) -> Result<Self> {
        Self::look_up("tokenizer_class", name.strip_suffix("Fast").unwrap_or(name), &CLASS_NAMES)
    }

    fn default_token(self, role: &str) -> Option<&'static str> {
        let is_bert = matches!(self, Self::Bert | Self::DistilBert);
        match role {
            _ if self == Self::Generic => None,
            "unk_token" if is_bert || self == Self::MpNet => Some("[UNK]"),
            "sep_token" if is_bert => Some("[SEP]"),
            "pad_token" if is_bert => Some("[PAD]"),
            "cls_token" if is_bert => Some("[CLS]"),
            "mask_token" if is_bert => Some("[MASK]"),
            _ if is_bert => None,
            "bos_token" | "cls_token" => Some("<s>"),
            "eos_token" | "sep_token" => Some("</s>"),
            "unk_token" => Some("<unk>"),
            "pad_token" => Some("<pad>"),
            "mask_token" => Some("<mask>"),
            _ => None,
        }
    }
}

/// What `config.json` says about the tokenizer.
#[derive(Default, Deserialize)]
struct ModelConfig {
    model_type: Option<String>,
    tokenizer_class: Option<String>,
}

/// The keys of `tokenizer_config.json` that bear on the ids, apart from the special tokens.
#[derive(Default, Deserialize)]
pub(super) struct Options {
    tokenizer_class: Option<String>,
    model_max_length: Option<f64>,
    /// The older name of `model_max_length`.
    max_len: Option<f64>,
    model_input_names: Option<Vec<String>>,
    pub(super) truncation_side: Option<String>,
    pub(super) do_lower_case: Option<bool>,
    pub(super) strip_accents: Option<bool>,
    pub(super) tokenize_chinese_chars: Option<bool>,
    pub(super) add_prefix_space: Option<bool>,
    pub(super) trim_offsets: Option<bool>,
    pub(super) split_special_tokens: Option<bool>,
    /// The added tokens by their ids. Where it is present, the older files that list them are not read.
    pub(super) added_tokens_decoder: Option<BTreeMap<u32, TokenEntry>>,
}

pub(super) struct Settings {
    pub(super) class: Class,
    pub(super) options: Options,
    /// The special tokens with their roles, such as `unk_token`, and then those that have none.
    pub(super) special_tokens: Vec<(String, TokenEntry)>,
}

impl Settings {
    pub(super) fn read(files: &Files) -> Result<Self> {
        let options: Options = read_json(files, FILE)?.unwrap_or_default();
        let class = match &options.tokenizer_class {
            Some(name) => Class::named(name).map_err(|error| error.at(FILE))?,
            None => class_of_model(files)?,
        };
        if let Some(side) = options.truncation_side.as_deref().filter(|&side| side != "right") {
            let problem = format!("truncation_side {side:?} is not supported");
            return Err(Error::invalid(problem).at(FILE));
        }

        let mut keys: Map<String, Value> = read_json(files, FILE)?.unwrap_or_default();
        let mut place = FILE.to_owned();
        if options.added_tokens_decoder.is_none()
            && let Some(overrides) = read_json::<Map<_, _>>(files, SPECIAL_TOKENS_FILE)?
        {
            keys.extend(overrides);
            place = format!("{SPECIAL_TOKENS_FILE} or {FILE}");
        }
        let special_tokens = special_tokens(class, &keys).map_err(|error| error.at(place))?;
        Ok(Self { class, options, special_tokens })
    }

    /// The text of the token with a role such as `cls_token`.
    pub(super) fn special_token(&self, role: &str) -> Option<&str> {
        let (_, token) = self.special_tokens.iter().find(|(name, _)| name == role)?;
        Some(&token.content)
    }

    /// Whether the encoder is told which text of a pair a subword is from.
    pub(super) fn has_type_ids(&self) -> bool {
        match &self.options.model_input_names {
            Some(names) => names.iter().any(|name| name == "token_type_ids"),
            None => self.class == Class::Bert,
        }
    }

    pub(super) fn model_max_length(&self) -> Option<usize> {
        let limit = self.options.model_max_length.or(self.options.max_len)?;
        if (1.0..=LARGEST_LIMIT).contains(&limit) { Some(limit as usize) } else { None }
    }
}

fn class_of_model(files: &Files) -> Result<Class> {
    let config: ModelConfig = read_json(files, "config.json")?.unwrap_or_default();
    let class = match (config.tokenizer_class, config.model_type) {
        (Some(name), _) => Class::named(&name),
        (None, Some(model_type)) => Class::look_up("model_type", &model_type, &MODEL_TYPES),
        (None, None) => Err(Error::invalid("there is neither model_type nor tokenizer_class")),
    };
    class.map_err(|error| error.at("config.json"))
}

fn special_tokens(class: Class, keys: &Map<String, Value>) -> Result<Vec<(String, TokenEntry)>> {
    let mut tokens = Vec::new();
    for role in ROLES {
        let default = Value::from(class.default_token(role));
        let value = keys.get(role).unwrap_or(&default);
        if value.is_null() {
            continue;
        }
        let mut token = special_token(role, value)?;
        // MPNet's mask takes the spaces before it, unless the file spells out otherwise.
        if class == Class::MpNet && role == "mask_token" && value.is_string() {
            token.lstrip = true;
        }
        tokens.push((role.to_owned(), token));
    }

    // A model may have roles of its own, as keys or in a map under `extra_special_tokens`.
    let extra = keys.get("extra_special_tokens");
    for (role, value) in keys {
        if role.ends_with("_token") && value.is_string() && !ROLES.contains(&role.as_str()) {
            tokens.push((role.clone(), special_token(role, value)?));
        }
    }
    for (role, value) in extra.and_then(Value::as_object).into_iter().flatten() {
        tokens.push((role.clone(), special_token(role, value)?));
    }

    let newer_list = extra.and_then(Value::as_array).filter(|list| !list.is_empty());
    let older_list = keys.get("additional_special_tokens").and_then(Value::as_array);
    for value in newer_list.or(older_list).into_iter().flatten() {
        tokens.push((String::new(), special_token("an extra special token", value)?));
    }
    Ok(tokens)
}

/// A token is written as its text, or as an object with options.
fn special_token(role: &str, value: &Value) -> Result<TokenEntry> {
    let token = match value.as_str() {
        Some(content) => TokenEntry::plain(content),
        None => TokenEntry::deserialize(value).map_err(|error| Error::invalid(error).at(role))?,
    };
    Ok(TokenEntry { special: true, ..token })
}

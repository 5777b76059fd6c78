//! Putting a tokenizer's stages together, as its class in transformers has them.
//!
//! A class such as `BertTokenizer` takes the vocabulary from `tokenizer.json`, but its options from
//! `tokenizer_config.json`. Where the two files disagree, following the first would give other ids.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use sinnet_base::{Error, Result};
use tokenizers::normalizers::{BertNormalizer, Precompiled};
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::pre_tokenizers::whitespace::WhitespaceSplit;
use tokenizers::processors::bert::BertProcessing;
use tokenizers::processors::roberta::RobertaProcessing;
use tokenizers::{NormalizerWrapper, PostProcessorWrapper, PreTokenizerWrapper, Tokenizer};

use super::added_tokens::{self, Listed, TokenEntry};
use super::settings::{Class, Settings};
use super::vocabulary::{self, parse};
use super::{Files, read_json};

const FILE: &str = "tokenizer.json";

/// `tokenizer.json`. Its padding and its length limit are left over from whoever saved it, and do
/// not apply.
#[derive(Deserialize)]
struct TokenizerFile<'a> {
    #[serde(default)]
    added_tokens: Vec<TokenEntry>,
    #[serde(default)]
    truncation: Value,
    #[serde(borrow)]
    normalizer: Option<&'a RawValue>,
    #[serde(borrow)]
    pre_tokenizer: Option<&'a RawValue>,
    #[serde(borrow)]
    model: &'a RawValue,
    #[serde(borrow)]
    post_processor: Option<&'a RawValue>,
}

pub(super) fn assemble(files: &Files, settings: &Settings) -> Result<Tokenizer> {
    let file: Option<TokenizerFile> = read_json(files, FILE)?;
    let file = file.as_ref();
    let cuts_the_start = file.is_some_and(|file| file.truncation["direction"] == "Left");
    if cuts_the_start && settings.options.truncation_side.is_none() {
        return Err(Error::invalid("truncation.direction \"Left\" is not supported").at(FILE));
    }

    let in_file = file.map_or(&[][..], |file| &file.added_tokens);
    let added = added_tokens::listed(files, settings, in_file)?;
    let model = file.map(|file| file.model);
    let missing =
        || Error::invalid("there is no tokenizer.json; SentencePiece's files are not read");
    let mut tokenizer = match settings.class {
        Class::Bert | Class::DistilBert | Class::MpNet => bert(files, model, settings, &added)?,
        Class::Roberta => roberta(files, model, settings)?,
        Class::XlmRoberta => xlm_roberta(file.ok_or_else(missing)?, settings)?,
        Class::Generic => generic(file.ok_or_else(missing)?)?,
    };
    added_tokens::add_all(&mut tokenizer, settings, added)?;
    tokenizer.set_encode_special_tokens(settings.options.split_special_tokens.unwrap_or(false));
    set_post_processor(&mut tokenizer, settings)?;
    Ok(tokenizer)
}

fn bert(
    files: &Files,
    model: Option<&RawValue>,
    settings: &Settings,
    added: &Listed,
) -> Result<Tokenizer> {
    let unknown_token = required_token(settings, "unk_token")?;
    let mut tokenizer = Tokenizer::new(vocabulary::word_piece(files, model, unknown_token, added)?);
    let options = &settings.options;
    let mut normalizer = BertNormalizer::default();
    normalizer.handle_chinese_chars = options.tokenize_chinese_chars.unwrap_or(true);
    normalizer.strip_accents = options.strip_accents;
    normalizer.lowercase = options.do_lower_case.unwrap_or(true);
    tokenizer.with_normalizer(Some(normalizer)).map_err(Error::invalid)?;
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    Ok(tokenizer)
}

fn roberta(files: &Files, model: Option<&RawValue>, settings: &Settings) -> Result<Tokenizer> {
    let mut tokenizer = Tokenizer::new(vocabulary::byte_pairs(files, model)?);
    let adds_space = settings.options.add_prefix_space.unwrap_or(false);
    tokenizer.with_pre_tokenizer(Some(ByteLevel::default().add_prefix_space(adds_space)));
    Ok(tokenizer)
}

fn xlm_roberta(file: &TokenizerFile, settings: &Settings) -> Result<Tokenizer> {
    let mut tokenizer = Tokenizer::new(vocabulary::unigram(file.model)?);
    tokenizer.with_normalizer(character_map(file)?).map_err(Error::invalid)?;
    let adds_space = settings.options.add_prefix_space.unwrap_or(true);
    let scheme = if adds_space { PrependScheme::Always } else { PrependScheme::Never };
    let stages = vec![WhitespaceSplit.into(), Metaspace::new('▁', scheme, true).into()];
    tokenizer.with_pre_tokenizer(Some(Sequence::new(stages)));
    Ok(tokenizer)
}

fn generic(file: &TokenizerFile) -> Result<Tokenizer> {
    let mut tokenizer = Tokenizer::new(vocabulary::as_saved(file.model)?);
    if let Some(part) = file.normalizer {
        // Reading the whole normalizer would panic on a damaged map.
        character_map(file)?;
        let normalizer: NormalizerWrapper = parse("normalizer", part)?;
        tokenizer.with_normalizer(Some(normalizer)).map_err(Error::invalid)?;
    }
    if let Some(part) = file.pre_tokenizer {
        tokenizer.with_pre_tokenizer(Some(parse::<PreTokenizerWrapper>("pre_tokenizer", part)?));
    }
    if let Some(part) = file.post_processor {
        tokenizer.with_post_processor(Some(parse::<PostProcessorWrapper>("post_processor", part)?));
    }
    added_tokens::add(&mut tokenizer, file.added_tokens.iter().cloned())?;
    Ok(tokenizer)
}

/// SentencePiece's table of replacements, which is the normalizer or one of its stages.
fn character_map(file: &TokenizerFile) -> Result<Option<Precompiled>> {
    #[derive(Deserialize)]
    struct Stage<'a> {
        #[serde(rename = "type")]
        kind: Option<String>,
        #[serde(default, borrow)]
        normalizers: Vec<&'a RawValue>,
    }

    let Some(whole) = file.normalizer else { return Ok(None) };
    let mut stages = vec![whole];
    stages.extend(parse::<Stage>("normalizer", whole)?.normalizers);
    for stage in stages {
        if parse::<Stage>("normalizer", stage)?.kind.as_deref() == Some("Precompiled") {
            return parse("normalizer", stage).map(Some);
        }
    }
    Ok(None)
}

/// Says which special tokens go around a text and between a pair. They must have their ids by now.
fn set_post_processor(tokenizer: &mut Tokenizer, settings: &Settings) -> Result<()> {
    let with_id = |role: &str| -> Result<(String, u32)> {
        let token = required_token(settings, role)?;
        let id = tokenizer.token_to_id(token);
        Ok((token.to_owned(), id.ok_or_else(|| Error::invalid(format!("{role} is empty")))?))
    };
    let options = &settings.options;
    let processor: PostProcessorWrapper = match settings.class {
        Class::Generic => return Ok(()),
        Class::Bert | Class::DistilBert => {
            BertProcessing::new(with_id("sep_token")?, with_id("cls_token")?).into()
        }
        Class::MpNet => RobertaProcessing::new(with_id("sep_token")?, with_id("cls_token")?)
            .add_prefix_space(false)
            .into(),
        Class::Roberta => RobertaProcessing::new(with_id("sep_token")?, with_id("cls_token")?)
            .trim_offsets(options.trim_offsets.unwrap_or(true))
            .add_prefix_space(options.add_prefix_space.unwrap_or(false))
            .into(),
        Class::XlmRoberta => RobertaProcessing::new(with_id("eos_token")?, with_id("bos_token")?)
            .trim_offsets(false)
            .into(),
    };
    tokenizer.with_post_processor(Some(processor));
    Ok(())
}

fn required_token<'a>(settings: &'a Settings, role: &str) -> Result<&'a str> {
    let is_null = || Error::invalid(format!("{role} must not be null")).at("tokenizer_config.json");
    settings.special_token(role).ok_or_else(is_null)
}

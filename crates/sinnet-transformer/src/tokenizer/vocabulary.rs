//! Reading a vocabulary, from `tokenizer.json` or from the older files that it replaced.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use sinnet_base::{Error, Result};
use tokenizers::ModelWrapper;
use tokenizers::models::bpe::{BPE, Merges, Vocab};
use tokenizers::models::unigram::Unigram;
use tokenizers::models::wordpiece::WordPiece;

use super::added_tokens::Listed;
use super::{Files, read_json, read_text};

/// XLM-RoBERTa's vocabularies start with `<s>`, `<pad>`, `</s>` and `<unk>`.
const XLM_ROBERTA_UNKNOWN_ID: usize = 3;

/// The `model` of `tokenizer.json`. The long tables are parsed once their kind is known.
#[derive(Deserialize)]
struct SavedModel<'a> {
    /// The oldest files do not say.
    #[serde(rename = "type")]
    kind: Option<String>,
    dropout: Option<f64>,
    #[serde(borrow)]
    vocab: &'a RawValue,
    #[serde(borrow)]
    merges: Option<&'a RawValue>,
}

impl<'a> SavedModel<'a> {
    fn of_kind(model: &'a RawValue, expected: &str) -> Result<Self> {
        let saved: Self = parse("model", model)?;
        match saved.kind.as_deref() {
            Some(kind) if kind != expected => {
                let expected = format!("the model {expected:?} of the tokenizer's class");
                Err(Error::mismatch(expected, format!("{kind:?}")).at("tokenizer.json"))
            }
            _ => Ok(saved),
        }
    }
}

/// Parses the part of `tokenizer.json` under `key`.
pub(super) fn parse<'a, T: Deserialize<'a>>(key: &str, part: &'a RawValue) -> Result<T> {
    let located = |error| Error::invalid(error).at(key).at("tokenizer.json");
    serde_json::from_str(part.get()).map_err(located)
}

/// The model of `tokenizer.json`, with all its options.
pub(super) fn as_saved(model: &RawValue) -> Result<ModelWrapper> {
    fn parse_as<M: DeserializeOwned + Into<ModelWrapper>>(
        model: &RawValue,
    ) -> Result<ModelWrapper> {
        parse::<M>("model", model).map(Into::into)
    }

    let saved: SavedModel = parse("model", model)?;
    if saved.dropout.is_some_and(|dropout| dropout != 0.0) {
        let problem = "model.dropout is not supported: it would split a text differently each time";
        return Err(Error::invalid(problem).at("tokenizer.json"));
    }
    // `ModelWrapper` could read them all, but first copies the vocabulary into a tree of JSON values.
    match saved.kind.as_deref() {
        Some("WordPiece") => parse_as::<WordPiece>(model),
        Some("BPE") => parse_as::<BPE>(model),
        Some("Unigram") => parse_as::<Unigram>(model),
        _ => parse_as::<ModelWrapper>(model),
    }
}

/// The vocabulary of BERT, DistilBERT and MPNet.
pub(super) fn word_piece(
    files: &Files,
    model: Option<&RawValue>,
    unknown_token: &str,
    added: &Listed,
) -> Result<WordPiece> {
    let vocab: Vocab = match model {
        Some(model) => parse("model.vocab", SavedModel::of_kind(model, "WordPiece")?.vocab)?,
        None => {
            let missing = || Error::invalid("there is neither tokenizer.json nor vocab.txt");
            let text = read_text(files, "vocab.txt")?.ok_or_else(missing)?;
            if text.lines().nth(3).is_none() && !text.contains(unknown_token) {
                let problem = "expected a line for each subword, and it has almost none: is it a \
                    pointer of Git LFS?";
                return Err(Error::invalid(problem).at("vocab.txt"));
            }
            let mut vocab = WordPiece::read_bytes(text.as_bytes()).map_err(Error::invalid)?;
            drop_blank_ending(&mut vocab, added);
            vocab
        }
    };
    if !vocab.contains_key(unknown_token) {
        return Err(Error::invalid(format!(
            "the vocabulary lacks its unk_token {unknown_token:?}"
        )));
    }
    let builder = WordPiece::builder().vocab(vocab).unk_token(unknown_token.into());
    builder.build().map_err(Error::invalid)
}

/// Blank lines at the end of `vocab.txt` are read as an empty subword, which would take the next id.
/// It stays only if the model was made with it: then the added tokens' ids leave room for it.
fn drop_blank_ending(vocab: &mut Vocab, added: &Listed) {
    let Some(&blank_id) = vocab.get("") else { return };
    let other_count = vocab.len() as u32 - 1;
    let is_last = vocab.values().all(|&id| id <= blank_id);
    let first_added_id = added.keys().find(|&&id| id >= other_count);
    if is_last && first_added_id != Some(&(other_count + 1)) {
        vocab.remove("");
    }
}

/// The vocabulary of RoBERTa.
pub(super) fn byte_pairs(files: &Files, model: Option<&RawValue>) -> Result<BPE> {
    let vocab: Vocab;
    let merges: Merges;
    if let Some(model) = model {
        let saved = SavedModel::of_kind(model, "BPE")?;
        let missing = || Error::invalid("model.merges is missing").at("tokenizer.json");
        vocab = parse("model.vocab", saved.vocab)?;
        merges = saved_merges(saved.merges.ok_or_else(missing)?)?;
    } else {
        let missing =
            || Error::invalid("there is neither tokenizer.json nor vocab.json with merges.txt");
        vocab = read_json(files, "vocab.json")?.ok_or_else(missing)?;
        let lines = read_text(files, "merges.txt")?.ok_or_else(missing)?.lines();
        let lines = lines.filter(|line| !line.is_empty() && !line.starts_with("#version"));
        merges = split_merges(lines).map_err(|error| error.at("merges.txt"))?;
    }
    // The library would panic on a result that is longer than every known token.
    for (left, right) in &merges {
        if !vocab.contains_key(&format!("{left}{right}")) {
            let problem = format!("the vocabulary lacks the merge of {left:?} and {right:?}");
            return Err(Error::invalid(problem));
        }
    }
    BPE::builder().vocab_and_merges(vocab, merges).build().map_err(Error::invalid)
}

/// Newer files write a merge as two strings, and older ones as one with a space.
fn saved_merges(merges: &RawValue) -> Result<Merges> {
    if let Ok(pairs) = serde_json::from_str(merges.get()) {
        return Ok(pairs);
    }
    let lines: Vec<String> = parse("model.merges", merges)?;
    split_merges(lines.iter().map(String::as_str)).map_err(|error| error.at("tokenizer.json"))
}

fn split_merges<'a>(lines: impl Iterator<Item = &'a str>) -> Result<Merges> {
    let split = |line: &str| match line.split_once(' ') {
        Some((left, right)) => Ok((left.to_owned(), right.to_owned())),
        None => Err(Error::mismatch("a merge of two tokens", format!("{line:?}"))),
    };
    lines.map(split).collect()
}

/// The vocabulary of XLM-RoBERTa.
pub(super) fn unigram(model: &RawValue) -> Result<Unigram> {
    let scores = parse("model.vocab", SavedModel::of_kind(model, "Unigram")?.vocab)?;
    Unigram::from(scores, Some(XLM_ROBERTA_UNKNOWN_ID), false)
        .map_err(|error| Error::invalid(error).at("tokenizer.json"))
}

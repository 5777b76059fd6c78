//! Splitting texts into the subwords that an encoder knows.
//!
//! The `tokenizers` crate does the splitting. This module puts a tokenizer together from a folder's
//! files so that it gives the ids of transformers' `AutoTokenizer`.

mod added_tokens;
mod assembly;
mod lower_case;
mod settings;
mod vocabulary;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Deserialize;
use sinnet_base::{Error, Result};
use tokenizers::{
    Encoding, Model, OffsetReferential, OffsetType, PostProcessor, PreTokenizer, Token, Tokenizer,
    TruncationDirection, TruncationParams, truncate_encodings,
};

use settings::Settings;

/// Few texts need more bytes than this for each subword.
const BYTES_PER_SUBWORD: usize = 8;

/// How far the last subword must end before the place where a text was cut, for the cut to have no
/// effect on it. The length of the longest added token comes on top.
const CUT_MARGIN_BYTES: usize = 256;

/// The content of a folder's small files, by their names.
pub type Files = BTreeMap<String, Vec<u8>>;

/// A text, or a pair of texts, as an encoder takes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subwords {
    /// The ids, with those of the special tokens.
    pub ids: Vec<u32>,
    /// For each id, 1 if the encoder is to see it as part of the second text, and otherwise 0.
    pub type_ids: Vec<u32>,
    /// Whether subwords were dropped to meet the limit.
    pub is_cut: bool,
}

/// One subword, with its place in the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subword {
    /// Its id.
    pub id: u32,
    /// Its bytes in the text. They are whole characters, so subwords that share a character overlap.
    /// The range is empty for RoBERTa's subwords of spaces.
    pub bytes: Range<usize>,
    /// The number of the word that it is part of, as the tokenizer sees words.
    pub word: usize,
}

/// The tokenizer of a pretrained encoder. Many threads may share it, and it starts none.
pub struct SubwordTokenizer {
    tokenizer: Tokenizer,
    ids_before: Vec<u32>,
    ids_after: Vec<u32>,
    has_type_ids: bool,
    model_max_length: Option<usize>,
    unknown_id: Option<u32>,
    cut_margin: usize,
}

impl SubwordTokenizer {
    /// The files that a tokenizer is read from.
    pub const FILE_NAMES: &[&str] = &[
        "config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "special_tokens_map.json",
        "added_tokens.json",
        "vocab.txt",
        "vocab.json",
        "merges.txt",
    ];

    /// Reads those of [`FILE_NAMES`](Self::FILE_NAMES) that a folder has.
    pub fn from_files(files: &Files) -> Result<Self> {
        let settings = guarded(|| Settings::read(files))?;
        let tokenizer = guarded(|| assembly::assemble(files, &settings))?;
        let (ids_before, ids_after) = guarded(|| ids_around_one_text(&tokenizer))?;
        let added_tokens = tokenizer.get_added_vocabulary().get_vocab();
        let longest_added_token = added_tokens.keys().map(String::len).max().unwrap_or(0);
        let unknown_token = settings.special_token("unk_token");
        Ok(Self {
            ids_before,
            ids_after,
            has_type_ids: settings.has_type_ids(),
            model_max_length: settings.model_max_length(),
            unknown_id: unknown_token.and_then(|token| tokenizer.token_to_id(token)),
            cut_margin: CUT_MARGIN_BYTES + longest_added_token,
            tokenizer,
        })
    }

    /// The number of subwords that it knows, without the tokens that were added to them.
    pub(crate) fn base_size(&self) -> usize {
        self.tokenizer.get_model().get_vocab_size()
    }

    /// The ids of a text or a pair, with the special tokens, cut to `max_length` in all.
    ///
    /// The end is dropped, and of a pair first that of the longer text.
    pub fn encode(&self, text: &str, pair: Option<&str>, max_length: usize) -> Result<Subwords> {
        let processor = self.tokenizer.get_post_processor();
        let special_count = processor.map_or(0, |processor| processor.added_tokens(pair.is_some()));
        let Some(room) = max_length.checked_sub(special_count) else {
            let expected = format!("a length limit of at least {special_count} special tokens");
            return Err(Error::mismatch(expected, max_length));
        };
        guarded(|| {
            let (first, second) = self.enough_to_cut(text, pair, room)?;
            let is_cut = first.len() + second.as_ref().map_or(0, Encoding::len) > room;

            let limit = TruncationParams { max_length: room, ..TruncationParams::default() };
            let (mut first, mut second) =
                truncate_encodings(first, second, &limit).map_err(Error::invalid)?;
            // Otherwise every dropped part of one text would be joined with every one of the other.
            first.take_overflowing();
            second.as_mut().map(Encoding::take_overflowing);
            let joined =
                self.tokenizer.post_process(first, second, true).map_err(Error::invalid)?;

            let type_ids = if self.has_type_ids {
                joined.get_type_ids().to_vec()
            } else {
                vec![0; joined.len()]
            };
            Ok(Subwords { ids: joined.get_ids().to_vec(), type_ids, is_cut })
        })
    }

    /// As many subwords of a text or a pair as it takes to cut it to `room`.
    fn enough_to_cut(
        &self,
        text: &str,
        pair: Option<&str>,
        room: usize,
    ) -> Result<(Encoding, Option<Encoding>)> {
        // One more than there is room for shows whether a text is cut.
        let mut wanted = room.saturating_add(1);
        loop {
            let first = self.leading_words(text, 0, wanted)?;
            let Some(pair) = pair else { return Ok((first, None)) };
            let second = self.leading_words(pair, 1, wanted)?;
            // Two long texts get half each. An odd place goes to the longer, so one must be read to its end.
            let has_one_ended = first.len() < wanted || second.len() < wanted;
            if has_one_ended || room.is_multiple_of(2) {
                return Ok((first, Some(second)));
            }
            wanted = wanted.saturating_mul(4);
        }
    }

    /// The subwords of as many of a text's first words as give `wanted` of them.
    ///
    /// It tries ever longer starts of the text, so that the rest of a long text costs nothing.
    fn leading_words(&self, text: &str, type_id: u32, wanted: usize) -> Result<Encoding> {
        let tokenizer = &self.tokenizer;
        let mut length = wanted.saturating_mul(BYTES_PER_SUBWORD).saturating_add(self.cut_margin);
        loop {
            let start = &text[..text.floor_char_boundary(length)];
            let added_tokens = tokenizer.get_added_vocabulary();
            let mut words = added_tokens.extract_and_normalize(tokenizer.get_normalizer(), start);
            if let Some(pre_tokenizer) = tokenizer.get_pre_tokenizer() {
                pre_tokenizer.pre_tokenize(&mut words).map_err(Error::invalid)?;
            }
            let word_count = words.get_splits(OffsetReferential::Original, OffsetType::None).len();
            let limit = Some((wanted, TruncationDirection::Right));
            let model = tokenizer.get_model();
            model.tokenize_in_pretokenized(&mut words, limit).map_err(Error::invalid)?;

            let taken = words.get_splits(OffsetReferential::Original, OffsetType::None);
            let end = taken.last().map_or(0, |&(_, (_, end), _)| end);
            let is_clear_of_cut = taken.len() < word_count && end + self.cut_margin <= start.len();
            if is_clear_of_cut || start.len() == text.len() {
                return words
                    .into_encoding(None, type_id, OffsetType::Byte)
                    .map_err(Error::invalid);
            }
            length = length.saturating_mul(4);
        }
    }

    /// All subwords of a text, without special tokens.
    pub fn split(&self, text: &str) -> Result<Vec<Subword>> {
        // The library trims spaces off an offset by their count, which in bytes can land inside a
        // character. So it is asked for offsets in characters.
        let encode = || self.tokenizer.encode_char_offsets(text, false).map_err(Error::invalid);
        let encoding = guarded(encode)?;
        let char_starts: Vec<usize> = text.char_indices().map(|(start, _)| start).collect();
        let byte_offset = |offset: usize| char_starts.get(offset).copied().unwrap_or(text.len());

        let mut subwords = Vec::with_capacity(encoding.len());
        for (index, &(start, end)) in encoding.get_offsets().iter().enumerate() {
            subwords.push(Subword {
                id: encoding.get_ids()[index],
                bytes: byte_offset(start)..byte_offset(end),
                word: encoding.get_word_ids()[index].unwrap_or(0) as usize,
            });
        }
        Ok(subwords)
    }

    /// The ids that go before one text, and those that go after it.
    pub fn special_ids(&self) -> (&[u32], &[u32]) {
        (&self.ids_before, &self.ids_after)
    }

    /// The limit that `tokenizer_config.json` names.
    pub fn model_max_length(&self) -> Option<usize> {
        self.model_max_length
    }

    /// The id of the unknown token.
    pub fn unknown_id(&self) -> Option<u32> {
        self.unknown_id
    }

    /// How many different ids there are, with those of the added tokens.
    pub fn vocabulary_size(&self) -> usize {
        self.tokenizer.get_vocab_size(true)
    }
}

fn ids_around_one_text(tokenizer: &Tokenizer) -> Result<(Vec<u32>, Vec<u32>)> {
    const PLACEHOLDER: u32 = u32::MAX;
    let text = Encoding::from_tokens(vec![Token::new(PLACEHOLDER, String::new(), (0, 0))], 0);
    let encoding = tokenizer.post_process(text, None, true).map_err(Error::invalid)?;
    let parts: Vec<&[u32]> = encoding.get_ids().split(|&id| id == PLACEHOLDER).collect();
    match parts[..] {
        [before, after] => Ok((before.to_vec(), after.to_vec())),
        _ => Err(Error::invalid("post_processor must hold the text once").at("tokenizer.json")),
    }
}

/// Calls the library, which trusts a tokenizer's tables and panics on some damaged ones.
fn guarded<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    // All its work passes here, so this lets the linker drop it.
    if !cfg!(feature = "encoders") {
        return Err(Error::invalid("this build of Sinnet lacks the feature `encoders`"));
    }
    let is_damaged = |_| Err(Error::invalid("the tokenizer's files are damaged"));
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(is_damaged)
}

/// The content of a text file, if there is such a file.
fn read_text<'a>(files: &'a Files, name: &str) -> Result<Option<&'a str>> {
    let Some(bytes) = files.get(name) else { return Ok(None) };
    let text = str::from_utf8(bytes).map_err(|error| Error::invalid(error).at(name))?;
    Ok(Some(text.strip_prefix('\u{feff}').unwrap_or(text)))
}

/// The content of a JSON file, if there is such a file.
fn read_json<'a, T: Deserialize<'a>>(files: &'a Files, name: &str) -> Result<Option<T>> {
    let Some(text) = read_text(files, name)? else { return Ok(None) };
    serde_json::from_str(text).map(Some).map_err(|error| Error::invalid(error).at(name))
}

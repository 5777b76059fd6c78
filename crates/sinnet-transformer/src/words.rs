//! One vector for each word of a text of any length: the mean of its subwords' vectors.
//!
//! A text is cut into *sections* at fixed numbers of words, and each section's subwords are covered
//! with overlapping windows. So the windows depend on the text alone, and yet those of a few words
//! can be found without reading all of it.

use std::ops::Range;

use sinnet::lower::{Op, Storage, Traced};
use sinnet::ops::Reduction;
use sinnet::{
    Backprop, Data, Error, Lowering, Mode, Model, Node, Ragged, Result, Sequences, Tensor, Value,
};

use crate::windows::windows;
use crate::{Encoder, Subwords};

const SECTION_WORDS: usize = 1024;
/// How many words on each side of a section are read with it.
const SECTION_MARGIN: usize = 64;
/// Of a longer word, such as a line of Base64, only the start is read.
const MAX_WORD_BYTES: usize = 256;
const MAX_WORD_SUBWORDS: usize = 32;

/// What an encoder reads for some words, from [`Encoder::split_words`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WordPieces {
    /// Each has its special tokens.
    windows: Vec<Subwords>,
    /// For the subwords of one word after another, the row that counts among those of all windows.
    rows: Vec<usize>,
    /// The number of each word's subwords.
    counts: Vec<usize>,
}

impl WordPieces {
    /// The number of words, which is the number of vectors.
    pub fn word_count(&self) -> usize {
        self.counts.len()
    }

    /// The number of subwords that the encoder reads, with special tokens and overlaps.
    pub fn subword_count(&self) -> usize {
        self.windows.iter().map(|window| window.ids.len()).sum()
    }
}

/// A vector for each word.
impl Encoder {
    /// The subwords of one text. Each word comes with whether a space precedes it.
    ///
    /// They are those of the running text, but a subword never spans two words. Of a word, at most 256
    /// bytes and 32 subwords are read. One that has none, such as a line break to BERT, gets zeros.
    pub fn split_words<'a>(
        &self,
        words: impl IntoIterator<Item = (&'a str, bool)>,
    ) -> Result<WordPieces> {
        let words = Vec::from_iter(words);
        self.split_some_words(words.len(), 0..words.len(), |position| words[position])
    }

    /// [`split_words`](Self::split_words) for the `wanted` words of a text of `word_count`, which
    /// `word_at` gives by position. They get the same vectors as with the whole text, at a cost that
    /// does not depend on its length.
    pub fn split_some_words<'a>(
        &self,
        word_count: usize,
        wanted: Range<usize>,
        word_at: impl Fn(usize) -> (&'a str, bool),
    ) -> Result<WordPieces> {
        if wanted.end > word_count {
            return Err(Error::mismatch(format!("words below {word_count}"), wanted.end - 1));
        }
        let mut pieces = WordPieces::default();
        let mut start = wanted.start;
        while start < wanted.end {
            let section_start = start - start % SECTION_WORDS;
            let section_end = section_start + SECTION_WORDS;
            let first_read = section_start.saturating_sub(SECTION_MARGIN);
            let read = first_read..word_count.min(section_end + SECTION_MARGIN);
            let ids = self.ids_of_each_word(read.map(&word_at))?;

            let end = wanted.end.min(section_end);
            self.add_windows(&mut pieces, &ids, start - first_read..end - first_read);
            start = end;
        }
        Ok(pieces)
    }

    fn ids_of_each_word<'a>(
        &self,
        words: impl Iterator<Item = (&'a str, bool)>,
    ) -> Result<Vec<Vec<u32>>> {
        let mut text = String::new();
        // A word's bytes start with the space before it, as RoBERTa's and SentencePiece's subwords do.
        let mut bounds = vec![0];
        for (word, has_space_before) in words {
            if has_space_before {
                text.push(' ');
            }
            text += &word[..word.floor_char_boundary(MAX_WORD_BYTES)];
            bounds.push(text.len());
        }
        let ends = &bounds[1..];
        let word_at = |byte: usize| ends.partition_point(|&end| end <= byte).min(ends.len() - 1);

        let mut ids = vec![Vec::new(); ends.len()];
        let mut shares_subword = vec![false; ends.len()];
        for subword in self.tokenizer().split(&text)? {
            let first = word_at(subword.bytes.start);
            let last = word_at(subword.bytes.end.saturating_sub(1));
            if last > first {
                shares_subword[first..=last].fill(true);
            }
            ids[first].push(subword.id);
        }
        for (word, ids) in ids.iter_mut().enumerate() {
            // With one subword for "cannot", nothing could tell the words "can" and "not" apart.
            if shares_subword[word] {
                let alone = self.tokenizer().split(&text[bounds[word]..bounds[word + 1]])?;
                *ids = alone.iter().map(|subword| subword.id).collect();
            }
            ids.truncate(MAX_WORD_SUBWORDS);
        }
        Ok(ids)
    }

    /// Adds the `wanted` of some words, and those windows over all of them that these need.
    fn add_windows(&self, pieces: &mut WordPieces, words: &[Vec<u32>], wanted: Range<usize>) {
        let subwords_before = |word: usize| -> usize { words[..word].iter().map(Vec::len).sum() };
        let wanted_subwords = subwords_before(wanted.start)..subwords_before(wanted.end);
        pieces.counts.extend(words[wanted].iter().map(Vec::len));

        let all_ids = words.concat();
        let (before, after) = self.tokenizer().special_ids();
        let capacity = self.max_length() - before.len() - after.len();
        let mut row_count = pieces.subword_count();
        for window in windows(all_ids.len(), capacity) {
            let start = window.kept.start.max(wanted_subwords.start);
            let end = window.kept.end.min(wanted_subwords.end);
            if start >= end {
                continue;
            }
            let first_row = row_count + before.len() + start - window.read.start;
            pieces.rows.extend(first_row..first_row + end - start);

            let ids = [before, &all_ids[window.read], after].concat();
            row_count += ids.len();
            pieces.windows.push(Subwords { type_ids: vec![0; ids.len()], ids, is_cut: false });
        }
    }

    /// The input of [`word_vectors`](Self::word_vectors) for a batch of texts.
    pub fn word_input(&self, texts: &[&WordPieces]) -> Result<Value> {
        let mut windows = Vec::new();
        let mut rows: Vec<i64> = Vec::new();
        let mut counts = Vec::new();
        let mut first_row = 0;
        for text in texts {
            windows.extend(&text.windows);
            rows.extend(text.rows.iter().map(|row| (first_row + row) as i64));
            counts.extend_from_slice(&text.counts);
            first_row += text.subword_count();
        }
        let rows_of_words = Ragged::new(Tensor::new([rows.len()], rows)?, counts)?;
        let lengths = Tensor::from_fn([texts.len()], |text| texts[text].word_count() as i64)?;
        Ok((self.input(&windows)?, rows_of_words, lengths).into_value())
    }

    /// The layer from a [`word_input`](Self::word_input) to `(words, width)` for each text.
    ///
    /// It runs this encoder's own [`model`](Self::model), whose weights `initialize` leaves as they are.
    ///
    /// ```
    /// use sinnet_transformer::Encoder;
    ///
    /// # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/encoders/embedder");
    /// let encoder = Encoder::load(folder)?;
    /// let words = encoder.split_words([("Hello", false), ("Paris", true), ("!", false)])?;
    /// let vectors = encoder.word_vectors()?.predict(&encoder.word_input(&[&words])?)?;
    /// assert_eq!(vectors.data().shape(), [3, encoder.width()]);
    /// # Ok::<(), sinnet::Error>(())
    /// ```
    pub fn word_vectors(&self) -> Result<Model<Value, Sequences>> {
        let layer = Model::new("word_vectors", forward).with_lowering(lower);
        // The pooling never runs here. It is kept so that a saved tree has all that `save` needs.
        let pooling = self.pooling()?;
        layer.with_dim("nO", self.width()).with_child(self.model())?.with_child(&pooling)
    }
}

fn forward(node: &Node, x: Value, mode: Mode) -> Result<(Sequences, Backprop<Value, Sequences>)> {
    let ops = node.ops();
    let (windows, rows_of_words, lengths): (Ragged, Ragged, Tensor) = Data::from_value(x.clone())?;
    let body: Model<Ragged, Ragged> = node.child(0)?.typed();
    let (subwords, backprop_body) = body.call(&windows, mode)?;

    let rows = to_sizes(rows_of_words.data())?;
    let by_word = rows_of_words.with_data(ops.take_rows(subwords.data(), &rows)?)?;
    let (means, reduced) = ops.reduce(Reduction::Mean, &by_word)?;
    let y = Sequences::new(means, &to_sizes(&lengths)?)?;

    let backprop = move |dy: Sequences| {
        let d_by_word = ops.backprop_reduce(dy.data(), &reduced)?;
        let d_subwords = ops.backprop_take_rows(d_by_word.data(), &rows, windows.data().rows())?;
        backprop_body.call_for_params(windows.with_data(d_subwords)?)?;
        x.zero_gradient()
    };
    Ok((y, Backprop::new(backprop)))
}

fn to_sizes(numbers: &Tensor) -> Result<Vec<usize>> {
    let to_size = |number: i64| usize::try_from(number).map_err(Error::invalid);
    numbers.to_host()?.to_vec::<i64>()?.into_iter().map(to_size).collect()
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let [windows, rows_of_words, lengths] = x.items()?;
    let subwords = lowering.layer(&node.child(0)?, windows.clone())?.rows()?;
    let (rows, counts) = rows_of_words.stored_as(Storage::Ragged)?;
    let by_word = lowering.graph.take_rows(subwords, rows);
    let means = lowering.graph.push_same_type(Op::Reduce(Reduction::Mean), &[by_word, counts]);
    Ok(Traced::Rows { storage: Storage::List, rows: means, lengths: lengths.tensor()? })
}

#[cfg(test)]
mod tests;

//! From stretches of documents to the tensors that a network reads.

use std::sync::Arc;

use foldhash::HashMap;
use sinnet::{Attr, Error, Node, Ops, Order, Result, Sequences, Tensor, Value};
use sinnet_text::{Attribute, Span, Token, Vectors, Vocab};
use sinnet_transformer::Encoder;

use crate::layers::{
    EXTRACT_FEATURES, EXTRACT_NGRAMS, Input, PRETRAINED_ENCODER, STATIC_VECTORS, TOK2VEC_LISTENER,
    VectorSource, attached_encoder, bind_columns, bind_vectors,
};

/// The longest run of words in a bag of n-grams.
const MAX_NGRAM_SIZE: usize = 100;

/// What the layers at a network's start ask for.
pub(crate) struct Features {
    vocab: Arc<Vocab>,
    columns: Vec<Column>,
    has_floret_vectors: bool,
    /// The width that its listener expects.
    context_width: Option<usize>,
    ngrams: Option<Ngrams>,
    encoder: Option<Arc<Encoder>>,
}

/// A column of the input's ids.
#[derive(Clone, Copy, PartialEq)]
enum Column {
    Attribute(Attribute),
    /// The token's row in the table of word vectors.
    VectorRow,
}

#[derive(Clone, Copy)]
struct Ngrams {
    attribute: Attribute,
    max_size: usize,
}

impl Features {
    /// Finds what `model` reads, and tells its layers where that will be in the input.
    pub(crate) fn bind(model: &Node, vocab: &Arc<Vocab>) -> Result<Self> {
        let mut features = Self {
            vocab: vocab.clone(),
            columns: Vec::new(),
            has_floret_vectors: false,
            context_width: None,
            ngrams: None,
            encoder: None,
        };
        for layer in model.walk(Order::PreOrder) {
            match layer.name().as_str() {
                EXTRACT_FEATURES => features.add_attributes(&layer)?,
                STATIC_VECTORS => features.add_vectors(&layer)?,
                TOK2VEC_LISTENER => features.context_width = Some(layer.get_dim("nO")?),
                EXTRACT_NGRAMS => features.add_ngrams(&layer)?,
                PRETRAINED_ENCODER => features.encoder = Some(attached_encoder(&layer)?),
                _ => {}
            }
        }
        Ok(features)
    }

    fn add_attributes(&mut self, layer: &Node) -> Result<()> {
        let Attr::List(names) = layer.get_attr("columns")? else {
            return Err(Error::invalid("the columns of a feature extractor are not a list"));
        };
        let mut positions = Vec::new();
        for name in &names {
            let attribute = self.attribute(name)?;
            positions.push(self.position_of(Column::Attribute(attribute)));
        }
        bind_columns(layer, positions);
        Ok(())
    }

    fn add_vectors(&mut self, layer: &Node) -> Result<()> {
        let source = match self.vectors()?.table().cloned() {
            Some(table) => {
                VectorSource::Table { table, column: self.position_of(Column::VectorRow) }
            }
            None => {
                self.has_floret_vectors = true;
                VectorSource::Input
            }
        };
        bind_vectors(layer, source);
        Ok(())
    }

    fn add_ngrams(&mut self, layer: &Node) -> Result<()> {
        let attribute = self.attribute(&layer.get_attr("attr")?)?;
        let max_size: usize = layer.get_attr("ngram_size")?;
        if self.ngrams.is_some() || max_size > MAX_NGRAM_SIZE {
            let message =
                format!("a network can have one bag of n-grams, of up to {MAX_NGRAM_SIZE} words");
            return Err(Error::invalid(message));
        }
        self.ngrams = Some(Ngrams { attribute, max_size });
        Ok(())
    }

    fn attribute(&self, name_or_id: &Attr) -> Result<Attribute> {
        let attribute = match name_or_id {
            Attr::String(name) => Attribute::from_name(name)?,
            Attr::Int(id) => Attribute::from_name(&id.to_string())?,
            other => return Err(Error::mismatch("an attribute", format!("{other:?}"))),
        };
        self.vocab.check_attribute(attribute)?;
        Ok(attribute)
    }

    /// Where a column is among the ids. It is added if it is new.
    fn position_of(&mut self, column: Column) -> usize {
        if let Some(position) = self.columns.iter().position(|&known| known == column) {
            return position;
        }
        self.columns.push(column);
        self.columns.len() - 1
    }

    fn vectors(&self) -> Result<&Vectors> {
        let missing =
            || Error::invalid("its network reads word vectors, but the pipeline has none");
        self.vocab.vectors().ok_or_else(missing)
    }

    pub(crate) fn context_width(&self) -> Option<usize> {
        self.context_width
    }

    pub(crate) fn encoder(&self) -> Option<&Arc<Encoder>> {
        self.encoder.as_ref()
    }

    pub(super) fn are_only_of_words(&self) -> bool {
        let vector_key = self.vocab.vectors().map(Vectors::key);
        let is_annotation = |column: &Column| match column {
            Column::Attribute(attribute) => attribute.is_annotation(),
            Column::VectorRow => false,
        };
        self.context_width.is_none()
            && !self.columns.iter().any(is_annotation)
            && !vector_key.is_some_and(Attribute::is_annotation)
    }
}

/// Making an input.
impl Features {
    pub(crate) fn input(&self, texts: &[Span<'_>]) -> Result<Input> {
        self.input_with_context(texts, None)
    }

    /// A listener gets `given_context`, if there is one, in place of the documents' own vectors.
    pub(crate) fn input_with_context(
        &self,
        texts: &[Span<'_>],
        given_context: Option<&Sequences>,
    ) -> Result<Input> {
        let lengths: Vec<usize> = texts.iter().map(|text| text.len()).collect();
        let token_count = lengths.iter().sum();
        let tokens = || texts.iter().flat_map(|text| text.tokens());

        let mut input = Input::default();
        if !self.columns.is_empty() {
            input.ids = Some(Sequences::new(self.ids(tokens(), token_count)?, &lengths)?);
        }
        if self.has_floret_vectors {
            input.vectors = Some(floret_vectors(self.vectors()?, tokens(), token_count)?);
        }
        if let Some(width) = self.context_width {
            input.context = Some(match given_context {
                Some(given) => given.clone(),
                None => Sequences::new(context(texts, token_count, width)?, &lengths)?,
            });
        }
        if let Some(ngrams) = self.ngrams {
            input.ngrams = Some(ngrams.count(texts)?);
        }
        if let Some(encoder) = &self.encoder {
            input.subwords = Some(subwords(encoder, texts)?);
        }
        Ok(input)
    }

    fn ids<'a>(&self, tokens: impl Iterator<Item = Token<'a>>, count: usize) -> Result<Tensor> {
        let mut ids = Vec::with_capacity(count * self.columns.len());
        for token in tokens {
            for column in &self.columns {
                ids.push(match *column {
                    Column::Attribute(attribute) => token.id(attribute)?,
                    Column::VectorRow => self.vectors()?.row(token) as u64,
                });
            }
        }
        Ok(Tensor::new([count, self.columns.len()], ids)?)
    }
}

fn floret_vectors<'a>(
    vectors: &Vectors,
    tokens: impl Iterator<Item = Token<'a>>,
    count: usize,
) -> Result<Tensor> {
    let width = vectors.width();
    let mut values = vec![0.0; count * width];
    // A vector is the mean of dozens of rows, so it is made once for each distinct word.
    let mut first_starts = HashMap::default();
    for (index, token) in tokens.enumerate() {
        let start = index * width;
        let first_start = *first_starts.entry(token.id(vectors.key())?).or_insert(start);
        if first_start == start {
            vectors.add_to(token, &mut values[start..][..width])?;
        } else {
            values.copy_within(first_start..first_start + width, start);
        }
    }
    Ok(Tensor::new([count, width], values)?)
}

/// The output of the pipeline's `tok2vec` for these tokens.
fn context(texts: &[Span<'_>], count: usize, width: usize) -> Result<Tensor> {
    let mut values = Vec::with_capacity(count * width);
    for text in texts {
        let doc = text.doc();
        if doc.tensor_width() != Some(width) {
            return Err(Error::invalid(format!("no tok2vec of width {width} has run before it")));
        }
        values.extend_from_slice(&doc.tensor(text.start()..text.end())?);
    }
    Ok(Tensor::new([count, width], values)?)
}

/// What an encoder reads for these tokens. Its windows are those of their whole documents.
fn subwords(encoder: &Encoder, texts: &[Span<'_>]) -> Result<Value> {
    let mut pieces = Vec::new();
    for text in texts {
        let doc = text.doc();
        let word_at = |position: usize| {
            let has_space_before = position > 0 && !doc.token(position - 1).whitespace().is_empty();
            (doc.token(position).text(), has_space_before)
        };
        pieces.push(encoder.split_some_words(doc.len(), text.start()..text.end(), word_at)?);
    }
    encoder.word_input(&Vec::from_iter(&pieces))
}

impl Ngrams {
    /// The distinct n-grams of each text, how often each occurs, and how many each text has.
    fn count(self, texts: &[Span<'_>]) -> Result<(Tensor, Tensor, Tensor)> {
        let mut keys: Vec<u64> = Vec::new();
        let mut counts: Vec<f32> = Vec::new();
        let mut lengths: Vec<i64> = Vec::new();
        for text in texts {
            let words = text.tokens().map(|token| token.id(self.attribute));
            let mut ngrams = words.collect::<Result<Vec<u64>>>()?;
            let words = Tensor::new([ngrams.len()], ngrams.clone())?;
            for size in 2..=self.max_size {
                ngrams.extend_from_slice(Ops::cpu().ngrams(size, &words)?.as_slice()?);
            }
            ngrams.sort_unstable();

            let earlier = keys.len();
            for equal in ngrams.chunk_by(|left, right| left == right) {
                keys.push(equal[0]);
                counts.push(equal.len() as f32);
            }
            lengths.push((keys.len() - earlier) as i64);
        }
        let count = keys.len();
        Ok((
            Tensor::new([count], keys)?,
            Tensor::new([count], counts)?,
            Tensor::new([texts.len()], lengths)?,
        ))
    }
}

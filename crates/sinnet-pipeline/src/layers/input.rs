//! What a network gets in place of documents.

use std::fmt;

use sinnet::lower::Traced;
use sinnet::{Attr, CustomAttr, Data, Error, Node, Result, Sequences, Tensor, Value};

/// All that a network reads of some texts. It has only the parts that the network needs.
///
/// As a [`Value`] it is a tuple of the five, with an empty tuple for each that is absent.
#[derive(Clone, Default)]
pub(crate) struct Input {
    /// For each text, `(tokens, columns)`: the ids of attributes, and the row in the table of vectors.
    pub(crate) ids: Option<Sequences>,
    /// `(all tokens, width)`: the word vectors, if they are not rows of a table.
    pub(crate) vectors: Option<Tensor>,
    /// For each text, `(tokens, width)`: the output of the pipeline's `tok2vec`.
    pub(crate) context: Option<Sequences>,
    /// The distinct n-grams of each text, how often each occurs, and how many each text has.
    pub(crate) ngrams: Option<(Tensor, Tensor, Tensor)>,
    /// The input of a pretrained encoder's word vectors.
    pub(crate) subwords: Option<Value>,
}

impl Data for Input {
    fn into_value(self) -> Value {
        fn part(data: Option<impl Data>) -> Value {
            data.map_or(Value::Tuple(Vec::new()), Data::into_value)
        }
        Value::Tuple(vec![
            part(self.ids),
            part(self.vectors),
            part(self.context),
            part(self.ngrams),
            part(self.subwords),
        ])
    }

    fn from_value(value: Value) -> Result<Self> {
        fn part<T: Data>(value: Value) -> Result<Option<T>> {
            match value {
                Value::Tuple(items) if items.is_empty() => Ok(None),
                other => T::from_value(other).map(Some),
            }
        }
        let not_an_input = || Error::invalid("this is not the input of a pipeline's network");
        let Value::Tuple(parts) = value else { return Err(not_an_input()) };
        let [ids, vectors, context, ngrams, subwords] =
            parts.try_into().map_err(|_| not_an_input())?;
        Ok(Self {
            ids: part(ids)?,
            vectors: part(vectors)?,
            context: part(context)?,
            ngrams: part(ngrams)?,
            subwords: part(subwords)?,
        })
    }
}

impl Input {
    /// Zeros in the place of each part. Ids have no gradient, and word vectors do not learn.
    pub(super) fn zero_gradient(&self) -> Result<Self> {
        Self::from_value(self.clone().into_value().zero_gradient()?)
    }
}

/// A part of an [`Input`] that a layer needs.
pub(super) fn required<T: Clone>(part: &Option<T>, name: &str) -> Result<T> {
    part.clone().ok_or_else(|| Error::invalid(format!("its input has no {name}")))
}

/// An [`Input`] while its network is lowered.
pub(super) struct TracedInput<'a> {
    pub(super) ids: &'a Traced,
    pub(super) vectors: &'a Traced,
    pub(super) context: &'a Traced,
    pub(super) ngrams: &'a Traced,
    pub(super) subwords: &'a Traced,
}

impl<'a> TracedInput<'a> {
    pub(super) fn of(x: &'a Traced) -> Result<Self> {
        let [ids, vectors, context, ngrams, subwords] = x.items()?;
        Ok(Self { ids, vectors, context, ngrams, subwords })
    }
}

/// The attr that tells a layer where in the input its data is. It is not saved, since it follows
/// from the rest of the network and from the pipeline's vocabulary.
#[derive(Debug)]
struct Binding<T>(T);

const BINDING: &str = "binding";

impl<T: fmt::Debug + Send + Sync + 'static> CustomAttr for Binding<T> {
    fn to_bytes(&self) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    fn load(&self, _: &[u8]) -> Result<Attr> {
        Err(Error::invalid("a file cannot say where a layer's input is"))
    }
}

pub(super) fn bind(node: &Node, place: impl fmt::Debug + Send + Sync + 'static) {
    node.set_attr(BINDING, Attr::custom(Binding(place)));
}

pub(super) fn binding<T: Clone + fmt::Debug + Send + Sync + 'static>(node: &Node) -> Result<T> {
    let attr = node.maybe_get_attr(BINDING);
    match attr.as_ref().and_then(Attr::downcast_ref::<Binding<T>>) {
        Some(Binding(place)) => Ok(place.clone()),
        None => Err(Error::invalid("it reads documents, so it runs only within a pipeline")),
    }
}

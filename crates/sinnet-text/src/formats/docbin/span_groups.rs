//! A document's groups of spans, which a DocBin holds as MessagePack within MessagePack.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use sinnet_base::{Error, Result};

use super::strings::Strings;
use super::values::{Bytes, Entries, FloatArray, Number, NumpyArray, to_msgpack};
use crate::files::from_msgpack;
use crate::{Doc, Label, Span, SpanGroup, TokenRange};

/// A span is its id, its knowledge-base id and its label in 64 bits each, then its first and last
/// border in tokens and in characters in 32 bits each. All are big-endian.
const SPAN_BYTES: usize = 40;

/// Far more than any program makes. Finding a group takes time in proportion to their number.
const MAX_GROUPS: usize = 10_000;

#[derive(Serialize, Deserialize)]
struct Group<'a, Attributes> {
    name: &'a str,
    attrs: Attributes,
    spans: Vec<Bytes<'a>>,
}

pub(super) fn encode(doc: &Doc) -> Result<Vec<u8>> {
    let groups = doc.span_groups();
    if groups.is_empty() {
        return to_msgpack(&groups);
    }
    let encoded = groups.iter().map(|group| encode_group(doc, group));
    let encoded = encoded.collect::<Result<Vec<_>>>()?;
    let entries = encoded.iter().zip(groups).map(|(bytes, group)| (Bytes(bytes), [&group.name]));
    to_msgpack(&Entries(entries.collect()))
}

fn encode_group(doc: &Doc, group: &SpanGroup) -> Result<Vec<u8>> {
    let mut packed = Vec::new();
    for span in &group.spans {
        pack_span(doc.span_of(span), &mut packed);
    }
    let mut attributes = Vec::new();
    if group.scores.len() == group.spans.len() {
        attributes.push(("scores", FloatArray(&group.scores)));
    }
    let spans = packed.chunks(SPAN_BYTES).map(Bytes).collect();
    to_msgpack(&Group { name: &group.name, attrs: Entries(attributes), spans })
}

fn pack_span(span: Span<'_>, output: &mut Vec<u8>) {
    for label in [span.id(), Label::NONE, span.label()] {
        output.extend(label.id().to_be_bytes());
    }
    for border in [span.start(), span.end(), span.start_char(), span.end_char()] {
        output.extend((border as u32).to_be_bytes());
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected groups of spans")]
enum Groups<'a> {
    /// Each encoded group with the keys under which the document has it.
    #[serde(borrow)]
    WithKeys(Entries<Bytes<'a>, Vec<&'a str>>),
    /// Before spaCy 3.3.1, a group's name was its key.
    #[serde(borrow)]
    Named(Vec<Bytes<'a>>),
}

#[derive(Deserialize)]
struct Attributes<'a> {
    #[serde(borrow)]
    scores: Option<Scores<'a>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Scores<'a> {
    #[serde(borrow)]
    List(Vec<Number<'a>>),
    #[serde(borrow)]
    Array(NumpyArray<'a>),
    /// A program may keep anything under that name.
    Other(IgnoredAny),
}

/// Gives `doc` the groups that `bytes` hold.
pub(super) fn decode(bytes: &[u8], strings: &mut Strings<'_>, doc: &mut Doc) -> Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    match from_msgpack(bytes)? {
        Groups::WithKeys(Entries(entries)) => {
            for (encoded, keys) in entries {
                for key in keys {
                    let group = decode_group(encoded, strings)?;
                    add_group(doc, SpanGroup { name: key.into(), ..group })?;
                }
            }
        }
        Groups::Named(groups) => {
            for encoded in groups {
                add_group(doc, decode_group(encoded, strings)?)?;
            }
        }
    }
    Ok(())
}

fn add_group(doc: &mut Doc, group: SpanGroup) -> Result<()> {
    if doc.span_groups().len() == MAX_GROUPS {
        return Err(Error::invalid(format!("it passes the limit of {MAX_GROUPS} groups of spans")));
    }
    doc.set_span_group(group)
}

fn decode_group(Bytes(bytes): Bytes<'_>, strings: &mut Strings<'_>) -> Result<SpanGroup> {
    strings.spend(bytes.len())?;
    let group: Group<'_, Attributes<'_>> = from_msgpack(bytes)?;
    let spans = group.spans.iter().map(|&span| unpack_span(span, strings));
    let spans = spans.collect::<Result<Vec<_>>>()?;
    let mut scores = match group.attrs.scores {
        Some(Scores::List(numbers)) => numbers.iter().map(Number::to_f32).collect::<Result<_>>()?,
        Some(Scores::Array(array)) => array.to_vec()?,
        Some(Scores::Other(_)) | None => Vec::new(),
    };
    // spaCy leaves the scores as they are when a program adds or removes spans.
    if scores.len() != spans.len() {
        scores.clear();
    }
    Ok(SpanGroup { name: group.name.into(), spans, scores })
}

fn unpack_span(Bytes(bytes): Bytes<'_>, strings: &mut Strings<'_>) -> Result<TokenRange> {
    if bytes.len() != SPAN_BYTES {
        return Err(Error::mismatch(format!("a span of {SPAN_BYTES} bytes"), bytes.len()));
    }
    let (ids, borders) = bytes.split_at(3 * size_of::<u64>());
    let id_at = |index: usize| u64::from_be_bytes(ids.as_chunks().0[index]);
    let border_at = |index: usize| u32::from_be_bytes(borders.as_chunks().0[index]) as usize;
    // A span's id may be a plain number, which has no text.
    let id = if strings.contains(id_at(0)) { strings.label(id_at(0))? } else { Label::NONE };
    Ok(TokenRange { tokens: border_at(0)..border_at(1), label: strings.label(id_at(2))?, id })
}

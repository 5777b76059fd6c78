//! A stream of texts in, and their results out: what pipelines and pretrained encoders share.

mod destination;
mod fields;
mod reading;
mod texts;

use std::path::Path;

pub(crate) use destination::{
    BUFFER_BYTES, NOT_OURS, check_output, extension_of, output_error, write_file,
};
pub(crate) use fields::write_fields;
pub(crate) use reading::{Reading, refuse_stream_options};
use sinnet::Result;
pub(crate) use texts::{Record, Texts};

/// A round also ends once its rows' other cells hold this many bytes, however short the texts are.
const MAX_FIELD_BYTES: usize = 4 << 20;

/// Reads texts a round at a time, so that memory does not grow with their number.
pub(crate) struct Rounds {
    texts: Texts,
    /// Whether whoever writes the input may be waiting for the answers so far.
    is_interactive: bool,
}

/// Why a round ended.
pub(crate) enum RoundEnd {
    Ready,
    EndOfInput,
}

impl Rounds {
    /// `input` and `output` are `None` for the standard streams.
    pub(crate) fn new(texts: Texts, input: Option<&Path>, output: Option<&Path>) -> Self {
        Self { texts, is_interactive: output.is_none() && !input.is_some_and(Path::is_file) }
    }

    /// Adds records until one `ends_round`, or the next has yet to arrive. After an error, `records`
    /// holds those before the bad one.
    pub(crate) fn read(
        &mut self,
        records: &mut Vec<Record>,
        mut ends_round: impl FnMut(&Record) -> bool,
    ) -> Result<RoundEnd> {
        let mut field_bytes = 0;
        while let Some(record) = self.texts.next_record()? {
            let sizes = record.fields.iter().map(|(name, value)| name.len() + value.len());
            field_bytes += sizes.sum::<usize>();
            let is_full = ends_round(&record) || field_bytes >= MAX_FIELD_BYTES;
            records.push(record);
            if is_full || (self.is_interactive && !self.texts.has_record()) {
                return Ok(RoundEnd::Ready);
            }
        }
        Ok(RoundEnd::EndOfInput)
    }
}

/// The path of an argument, or `None` if it stands for a standard stream.
pub(crate) fn unless_dash(path: Option<&Path>) -> Option<&Path> {
    path.filter(|&path| path != Path::new("-"))
}

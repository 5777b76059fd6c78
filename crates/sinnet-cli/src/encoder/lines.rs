//! An encoder's results as JSON Lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use serde_json::Value as Json;
use sinnet::Result;
use sinnet_transformer::Pretrained;

use super::job::{Answers, Job, Round};
use crate::stream::{BUFFER_BYTES, Record, output_error, write_fields, write_file};

/// The result for one text: keys, each with its value as JSON.
pub(super) type Members = Vec<(String, String)>;

/// An `f32` in its fewest digits. A value of `serde_json`'s would have those of an `f64`.
pub(super) fn number(value: f32) -> String {
    format!("{value:?}")
}

pub(super) fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(","))
}

pub(super) fn string(text: &str) -> String {
    Json::from(text).to_string()
}

/// Runs a job, and writes a line for each text to `path`, or else to standard output.
pub(super) fn write(
    job: Job,
    path: Option<&Path>,
    answer: impl Fn(&Pretrained, &[Record]) -> Result<Answers<Vec<Members>>>,
) -> Result<()> {
    let write_to = |destination: &mut dyn Write| {
        let mut output = BufWriter::with_capacity(BUFFER_BYTES, destination);
        job.run(answer, |round, results| {
            write_round(round, &results, &mut output).map_err(output_error)
        })?;
        Ok(())
    };
    match path {
        Some(path) => write_file(path, |file| write_to(file)),
        None => write_to(&mut io::stdout().lock()),
    }
}

fn write_round(round: Round<'_>, results: &[Members], output: &mut dyn Write) -> io::Result<()> {
    for ((record, is_cut), members) in round.records.iter().zip(round.are_cut).zip(results) {
        let mut own_keys = vec!["text", "is_cut"];
        own_keys.extend(members.iter().map(|(key, _)| key.as_str()));
        output.write_all(b"{")?;
        write_fields(record, &own_keys, output)?;
        write!(output, "\"text\":{},", string(&record.text))?;
        for (key, value) in members {
            write!(output, "\"{key}\":{value},")?;
        }
        writeln!(output, "\"is_cut\":{is_cut}}}")?;
    }
    output.flush()
}

/// Whether [`write`] wrote the file, with vectors or else with predictions.
pub(super) fn is_earlier_output(path: &Path, of_vectors: bool) -> Result<bool> {
    let mut line = Vec::new();
    BufReader::new(File::open(path)?).read_until(b'\n', &mut line)?;
    let Ok(Json::Object(members)) = serde_json::from_slice(&line) else { return Ok(false) };
    let keys: Vec<&str> = members.keys().map(String::as_str).collect();
    let [.., result, "is_cut"] = keys[..] else { return Ok(false) };
    Ok((result == "embedding") == of_vectors)
}

//! `sinnet predict` with a pipeline: a stream of texts in, their documents out.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use sinnet::{Error, Result};
use sinnet_base::files::NewFile;
use sinnet_pipeline::{Pipeline, Round};

use super::output::{Output, OutputFormat};
use super::refuse_options;
use super::replacing::check_output;
use super::texts::{Record, Texts};
use crate::predict::Predict;

/// A round also ends once its rows' other cells hold this many bytes, however short the texts are.
const MAX_FIELD_BYTES: usize = 4 << 20;
const BUFFER_BYTES: usize = 1 << 16;

pub(crate) fn predict(folder: &Path, arguments: &Predict) -> Result<()> {
    refuse_options(&[("--top", arguments.top.is_some())])?;
    let input = arguments.input();
    let output_path = arguments.output();
    let format = OutputFormat::choose(arguments.format, output_path)?;
    match output_path {
        Some(path) => check_output(path, format, &[input, arguments.quantize.sample.as_deref()])?,
        None => check_fits(format, &io::stdout())?,
    }

    let Predict { components, quantize, reading, encoding, .. } = arguments;
    let job = Job {
        pipeline: components.load(folder, quantize, reading, *encoding)?,
        texts: Texts::open(input, reading, *encoding)?,
        is_interactive: output_path.is_none() && !input.is_some_and(Path::is_file),
        format,
        title: input.map_or("Standard input".into(), |path| path.display().to_string()),
    };
    let Some(path) = output_path else { return job.run(io::stdout().lock()) };

    // An error in the input must not get the output's name, so it is kept apart.
    let mut job_error = None;
    let new_file = NewFile::write(path, |file| {
        let outcome = check_fits(format, file).and_then(|()| job.run(file));
        job_error = outcome.err();
        if job_error.is_some() { Err(io::Error::other("the job failed")) } else { Ok(()) }
    });
    if let Some(error) = job_error {
        return Err(error);
    }
    new_file.and_then(NewFile::commit).map_err(|error| Error::from(error).at(path.display()))
}

fn check_fits(format: OutputFormat, destination: &impl IsTerminal) -> Result<()> {
    if format == OutputFormat::DocBin && destination.is_terminal() {
        let problem = "DocBin is binary, and this is a terminal: pass --output FILE.spacy";
        return Err(Error::invalid(problem));
    }
    Ok(())
}

struct Job {
    pipeline: Pipeline,
    texts: Texts,
    /// Whether whoever writes the input may be waiting for the answers so far.
    is_interactive: bool,
    format: OutputFormat,
    /// What a page and errors call the input.
    title: String,
}

/// Why a round ended.
enum RoundEnd {
    Ready,
    EndOfInput,
}

impl Job {
    fn run(mut self, destination: impl Write) -> Result<()> {
        let destination = BufWriter::with_capacity(BUFFER_BYTES, destination);
        let mut output = Output::start(self.format, &self.title, destination)?;
        loop {
            let mut records = Vec::new();
            // An error waits until the records before the bad one are written.
            let end = self.read_round(&mut records);
            let (docs, outcome) = self.pipeline.process_until_error(&records);
            output.write_round(&records, &docs)?;
            outcome.map_err(|error| error.at(records[docs.len()].place(&self.title)))?;
            if let RoundEnd::EndOfInput = end? {
                return output.finish();
            }
        }
    }

    fn read_round(&mut self, records: &mut Vec<Record>) -> Result<RoundEnd> {
        let mut round = Round::new()?;
        let mut field_bytes = 0;
        while let Some(record) = self.texts.next_record()? {
            let sizes = record.fields.iter().map(|(name, value)| name.len() + value.len());
            field_bytes += sizes.sum::<usize>();
            let is_full = round.ends_with(&record.text) || field_bytes >= MAX_FIELD_BYTES;
            records.push(record);
            if is_full || (self.is_interactive && !self.texts.has_record()) {
                return Ok(RoundEnd::Ready);
            }
        }
        Ok(RoundEnd::EndOfInput)
    }
}

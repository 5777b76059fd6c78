//! `sinnet predict` with a pipeline: a stream of texts in, their documents out.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use sinnet::{Error, Result};
use sinnet_pipeline::{Pipeline, Round};

use super::output::{Output, OutputFormat};
use super::refuse_options;
use super::replacing::is_earlier_output;
use crate::predict::Predict;
use crate::stream::{BUFFER_BYTES, RoundEnd, Rounds, Texts, check_output, write_file};

pub(crate) fn predict(folder: &Path, arguments: &Predict) -> Result<()> {
    refuse_options(&[
        ("--top", arguments.top.is_some()),
        ("--pair-column", arguments.reading.has_pairs()),
    ])?;
    let input = arguments.input();
    let output_path = arguments.output();
    let format = OutputFormat::choose(arguments.format, output_path)?;
    match output_path {
        Some(path) => {
            let inputs = [input, arguments.quantize.sample.as_deref()];
            check_output(path, &inputs, || is_earlier_output(path, format))?
        }
        None => check_fits(format, &io::stdout())?,
    }

    let Predict { components, quantize, reading, encoding, .. } = arguments;
    let job = Job {
        pipeline: components.load(folder, quantize, reading, *encoding)?,
        rounds: Rounds::new(Texts::open(input, reading, *encoding)?, input, output_path),
        format,
        title: input.map_or("Standard input".into(), |path| path.display().to_string()),
    };
    match output_path {
        Some(path) => {
            write_file(path, |file| check_fits(format, file).and_then(|()| job.run(file)))
        }
        None => job.run(io::stdout().lock()),
    }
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
    rounds: Rounds,
    format: OutputFormat,
    /// What a page and errors call the input.
    title: String,
}

impl Job {
    fn run(mut self, destination: impl Write) -> Result<()> {
        let destination = BufWriter::with_capacity(BUFFER_BYTES, destination);
        let mut output = Output::start(self.format, &self.title, destination)?;
        loop {
            let mut records = Vec::new();
            let mut round = Round::new()?;
            // An error waits until the records before the bad one are written.
            let end = self.rounds.read(&mut records, |record| round.ends_with(&record.text));
            let (docs, outcome) = self.pipeline.process_until_error(&records);
            output.write_round(&records, &docs)?;
            outcome.map_err(|error| error.at(records[docs.len()].place(&self.title)))?;
            if let RoundEnd::EndOfInput = end? {
                return output.finish();
            }
        }
    }
}

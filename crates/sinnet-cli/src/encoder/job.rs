//! Taking a stream of texts through a pretrained encoder, a round at a time.

use std::path::Path;

use sinnet::{Error, Result};
use sinnet_train::Encoding;
use sinnet_transformer::{Pretrained, TEXTS_PER_ROUND, TextOrPair};

use crate::pipeline::print_notes;
use crate::quantize::{Quantize, print_report};
use crate::stream::{Reading, Record, RoundEnd, Rounds, Texts};

/// A round also ends once its texts hold this many bytes.
const MAX_ROUND_BYTES: usize = 4 << 20;

impl TextOrPair for Record {
    fn parts(&self) -> (&str, Option<&str>) {
        (&self.text, self.pair.as_deref())
    }
}

/// The arguments that `embed` and `predict` share.
pub(super) struct Request<'a> {
    pub(super) model: &'a Path,
    /// `None` for standard input.
    pub(super) input: Option<&'a Path>,
    /// `None` for standard output.
    pub(super) output: Option<&'a Path>,
    pub(super) reading: &'a Reading,
    pub(super) encoding: Encoding,
    pub(super) quantize: &'a Quantize,
}

impl Request<'_> {
    /// The files that the output must not replace.
    pub(super) fn inputs(&self) -> [Option<&Path>; 3] {
        [self.input, self.quantize.sample.as_deref(), Some(self.model)]
    }

    /// Loads the model, lets `check` refuse it, and opens the input.
    pub(super) fn start(&self, check: impl FnOnce(&Pretrained) -> Result<()>) -> Result<Job> {
        // A mistyped name or column should not cost a download. Standard input could make us wait.
        let file_texts = self.input.map(|path| self.open(Some(path))).transpose()?;
        let min_cosine = self.quantize.options()?.min_cosine;
        let sample = self.quantize.sample.as_deref().map(|path| self.read_sample(path));
        let sample = sample.transpose().map_err(|error| error.at("--quantize"))?;

        let mut pretrained = Pretrained::load(self.model)?;
        check(&pretrained)?;
        if let Some(sample) = sample {
            pretrained = pretrained.quantize(&sample, min_cosine)?;
        }
        if let Some(report) = pretrained.quantization() {
            print_report(report);
        }

        let texts = match file_texts {
            Some(texts) => texts,
            None => self.open(None)?,
        };
        Ok(Job {
            pretrained,
            rounds: Rounds::new(texts, self.input, self.output),
            input_name: self.input.map_or("<stdin>".into(), |path| path.display().to_string()),
        })
    }

    fn open(&self, path: Option<&Path>) -> Result<Texts> {
        Texts::open(path, self.reading, self.encoding)
    }

    fn read_sample(&self, path: &Path) -> Result<Vec<Record>> {
        let mut texts = self.open(Some(path))?;
        let mut sample = Vec::new();
        while let Some(record) = texts.next_record()? {
            sample.push(record);
        }
        if sample.iter().all(|record| record.text.trim().is_empty()) {
            return Err(Error::invalid("the file has no text").at(path.display()));
        }
        Ok(sample)
    }
}

pub(super) struct Job {
    pub(super) pretrained: Pretrained,
    rounds: Rounds,
    input_name: String,
}

/// What the model made of a round of texts.
pub(super) struct Answers<T> {
    pub(super) values: T,
    pub(super) cut_count: usize,
}

/// A round of texts, with whether each was read only in part.
pub(super) struct Round<'a> {
    pub(super) records: &'a [Record],
    pub(super) are_cut: &'a [bool],
}

impl Job {
    /// Has the model `answer` each round, and hands that to `write`. Returns the number of texts.
    pub(super) fn run<T>(
        mut self,
        answer: impl Fn(&Pretrained, &[Record]) -> Result<Answers<T>>,
        mut write: impl FnMut(Round<'_>, T) -> Result<()>,
    ) -> Result<usize> {
        let mut text_count = 0;
        let mut total_cut = 0;
        loop {
            let mut records = Vec::new();
            // An error waits until the records before the bad one are written.
            let end = self.read_round(&mut records);
            if let [first, ..] = &records[..] {
                let place = format!("{}, from line {} on", self.input_name, first.line);
                let answers =
                    answer(&self.pretrained, &records).map_err(|error| error.at(place))?;
                let are_cut = self.find_cut(&records, answers.cut_count)?;
                write(Round { records: &records, are_cut: &are_cut }, answers.values)?;
                text_count += records.len();
                total_cut += answers.cut_count;
            }
            if let RoundEnd::EndOfInput = end? {
                break;
            }
        }
        print_notes(self.pretrained.encoder().cut_warning(total_cut).as_slice());
        Ok(text_count)
    }

    fn read_round(&mut self, records: &mut Vec<Record>) -> Result<RoundEnd> {
        let mut count = 0;
        let mut bytes = 0;
        self.rounds.read(records, |record| {
            count += 1;
            bytes += record.text.len();
            count == TEXTS_PER_ROUND || bytes >= MAX_ROUND_BYTES
        })
    }

    /// The model only counts them. Tokenizing again costs little beside its network.
    fn find_cut(&self, records: &[Record], cut_count: usize) -> Result<Vec<bool>> {
        if cut_count == 0 {
            return Ok(vec![false; records.len()]);
        }
        let texts = self.pretrained.tokenize(records)?;
        Ok(texts.iter().map(|subwords| subwords.is_cut).collect())
    }
}

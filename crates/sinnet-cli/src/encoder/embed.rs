//! `sinnet embed`: texts in, their vectors out.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use sinnet::{Error, Result, Tensor};
use sinnet_base::npy::{decode_header, encode_header};
use sinnet_train::Encoding;
use sinnet_transformer::{Kind, Pretrained};

use super::job::{Answers, Job, Request};
use super::lines::{self, Members};
use crate::quantize::Quantize;
use crate::stream::{
    Reading, Record, check_output, extension_of, output_error, unless_dash, write_file,
};

/// numpy's code for `f32`.
const NPY_TYPE: &str = "f4";
/// The padded size of the header of any matrix.
const NPY_HEADER_BYTES: u64 = 128;

#[derive(Args)]
pub(crate) struct Embed {
    /// A Hugging Face encoder: its folder, or its name on the hub, such as sentence-transformers/all-MiniLM-L6-v2.
    pub(crate) model: PathBuf,
    /// A file with a text on each line, a table, or a folder of texts [default: standard input]
    file: Option<PathBuf>,
    /// The file to write: .jsonl, or .npy for numpy [default: JSON Lines on standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The file's encoding, such as windows-1252; a byte-order mark overrides it
    #[arg(long, value_name = "LABEL", default_value = "utf-8")]
    encoding: Encoding,
    #[command(flatten)]
    quantize: Quantize,
    #[command(flatten)]
    reading: Reading,
}

impl Embed {
    /// The file to write, or `None` for standard output.
    pub(crate) fn output(&self) -> Option<&Path> {
        unless_dash(self.output.as_deref())
    }

    /// The error for a model that is no pretrained encoder.
    pub(crate) fn lacks_encoder(&self) -> Error {
        let problem = if self.model.exists() {
            "`embed` takes a Hugging Face folder, which has a config.json and no config.cfg. \
            `sinnet save-encoder` writes one from a trained model"
        } else {
            "there is no model folder of this name. A model of the hub is named as in ORG/NAME"
        };
        Error::invalid(problem).at(self.model.display())
    }

    pub(super) fn run(&self) -> Result<()> {
        let is_npy = match extension_of(self.output())?.as_str() {
            "npy" => true,
            "" | "jsonl" | "ndjson" => false,
            other => {
                let problem =
                    format!("the extension {other:?} names no format: use .jsonl or .npy");
                return Err(Error::invalid(problem).at("--output"));
            }
        };
        let request = Request {
            model: &self.model,
            input: unless_dash(self.file.as_deref()),
            output: self.output(),
            reading: &self.reading,
            encoding: self.encoding,
            quantize: &self.quantize,
        };
        if let Some(path) = self.output() {
            check_output(path, &request.inputs(), || {
                if is_npy { is_earlier_npy(path) } else { lines::is_earlier_output(path, true) }
            })?;
        }

        let job = request.start(|pretrained| self.check_gives_vectors(pretrained))?;
        match self.output() {
            Some(path) if is_npy => write_file(path, |file| write_npy(job, file)),
            path => lines::write(job, path, embed_as_json),
        }
    }

    fn check_gives_vectors(&self, pretrained: &Pretrained) -> Result<()> {
        if pretrained.kind() == Kind::Embedder {
            return Ok(());
        }
        let problem = "this model is a classifier, and gives no vectors: use `sinnet predict`";
        Err(Error::invalid(problem).at(self.model.display()))
    }
}

fn embed(pretrained: &Pretrained, records: &[Record]) -> Result<Answers<Tensor>> {
    let output = pretrained.embed(records)?;
    Ok(Answers { values: output.values, cut_count: output.cut_count })
}

fn embed_as_json(pretrained: &Pretrained, records: &[Record]) -> Result<Answers<Vec<Members>>> {
    let Answers { values: vectors, cut_count } = embed(pretrained, records)?;
    let mut values = Vec::with_capacity(records.len());
    for vector in vectors.as_slice::<f32>()?.chunks(vectors.width()) {
        let numbers = vector.iter().copied().map(lines::number);
        values.push(vec![("embedding".into(), lines::list(numbers))]);
    }
    Ok(Answers { values, cut_count })
}

/// The header is written again at the end, when the number of rows is known.
fn write_npy(job: Job, file: &mut File) -> Result<()> {
    let width = job.pretrained.output_width();
    let write_header = |file: &mut File, rows: usize| {
        file.rewind()?;
        file.write_all(&encode_header(NPY_TYPE, &[rows, width]))
    };
    write_header(file, 0).map_err(output_error)?;
    let rows = job.run(embed, |_, vectors| {
        let numbers = vectors.as_slice::<f32>()?.iter();
        let bytes: Vec<u8> = numbers.flat_map(|number| number.to_le_bytes()).collect();
        file.write_all(&bytes).map_err(output_error)
    })?;
    write_header(file, rows).map_err(output_error)
}

/// numpy spaces its headers differently, so its files do not pass for the command's.
fn is_earlier_npy(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(NPY_HEADER_BYTES).read_to_end(&mut start)?;
    let Some((header, _)) = decode_header(&start) else { return Ok(false) };
    Ok(header.shape.len() == 2 && start == encode_header(NPY_TYPE, &header.shape))
}

//! A pipeline's table of word vectors.

use std::io::{BufRead, BufReader, Read};

use foldhash::HashMap;
use serde::Deserialize;
use sinnet_base::{Error, Result, npy};
use sinnet_ops::Tensor;
use sinnet_ops::hash::murmur3_128_of_bytes;

use super::{Attribute, string_id};
use crate::Token;
use crate::files::{File, Files};

/// How much of the table is read at a time, so that it is never in memory twice.
const CHUNK_BYTES: usize = 1 << 16;

/// Word vectors: a row for each known word, or floret's rows for hashed parts of words.
pub struct Vectors {
    /// `(rows + 1, width)`. The last row is zeros, for the words that have no vector.
    table: Tensor,
    /// The attribute by which a token is looked up.
    key: Attribute,
    mode: Mode,
}

enum Mode {
    /// From the id of a word to its row.
    Default(HashMap<u64, u32>),
    Floret(Settings),
}

/// The file `vectors.cfg`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    mode: Option<String>,
    attr: Option<u64>,
    /// The fewest and the most characters in a part of a word.
    minn: usize,
    maxn: usize,
    /// The number of rows for each part.
    hash_count: usize,
    hash_seed: u32,
    /// The marks of a word's beginning and end.
    bow: String,
    eow: String,
}

impl Vectors {
    /// The files of a pipeline that have its table, the row of each word, and the settings.
    pub const FILES: [&str; 3] = ["vocab/vectors", "vocab/key2row", "vocab/vectors.cfg"];

    /// A table with the vectors of these keys, which are ids of the attribute `key`.
    pub(crate) fn new(
        key: Attribute,
        keys: &[u64],
        width: usize,
        mut values: Vec<f32>,
    ) -> Result<Self> {
        if width == 0 || Some(values.len()) != keys.len().checked_mul(width) {
            return Err(Error::invalid("the vectors do not fit their keys"));
        }
        values.resize(values.len() + width, 0.0);
        let table = Tensor::new([keys.len() + 1, width], values)?;
        Ok(Self { table, key, mode: Mode::Default(keys.iter().copied().zip(0..).collect()) })
    }

    /// Reads the vectors of a pipeline, if it has any.
    pub(super) fn from_files(files: Files<'_>) -> Result<Option<Self>> {
        let [table_file, rows_file, settings_file] = Self::FILES.map(|name| files.file(name));
        let (reader, file_len) = table_file.open()?;
        let table = read_table(reader, file_len).map_err(|error| table_file.locate(error))?;
        let Some(table) = table else { return Ok(None) };

        // Folders from before floret have no settings.
        let settings: Settings =
            if settings_file.exists() { settings_file.json()? } else { Settings::default() };
        let in_settings = |error: Error| settings_file.locate(error);
        let key = settings.key().map_err(in_settings)?;
        let mode = match settings.mode.as_deref() {
            None | Some("default") => {
                Mode::Default(read_rows_of_keys(&rows_file, table.rows() - 1)?)
            }
            Some("floret") => {
                settings.check_floret().map_err(in_settings)?;
                Mode::Floret(settings)
            }
            Some(other) => {
                return Err(in_settings(Error::unknown("mode", other, ["default", "floret"])));
            }
        };
        Ok(Some(Self { table, key, mode }))
    }

    /// The number of values in a vector.
    pub fn width(&self) -> usize {
        self.table.width()
    }

    /// The attribute by which a token is looked up, which is nearly always `ORTH`.
    pub fn key(&self) -> Attribute {
        self.key
    }

    /// The table `(rows, width)`, if each word's vector is one of its rows. That is not so for floret.
    pub fn table(&self) -> Option<&Tensor> {
        match self.mode {
            Mode::Default(_) => Some(&self.table),
            Mode::Floret(_) => None,
        }
    }

    /// The row of [`table`](Self::table) for a token. It is zeros if the token has no vector.
    pub fn row(&self, token: Token<'_>) -> usize {
        let row = match &self.mode {
            Mode::Default(rows) => rows.get(&token.unchecked_id(self.key)),
            Mode::Floret(_) => None,
        };
        row.map_or(self.zero_row(), |&row| row as usize)
    }

    /// Whether the token has a vector. With floret, all have.
    pub fn contains(&self, token: Token<'_>) -> bool {
        matches!(self.mode, Mode::Floret(_)) || self.row(token) != self.zero_row()
    }

    /// Adds the token's vector to `total`, which has [`width`](Self::width) values.
    pub fn add_to(&self, token: Token<'_>, total: &mut [f32]) -> Result<()> {
        let rows = match &self.mode {
            Mode::Default(_) => vec![self.row(token)],
            Mode::Floret(settings) => {
                let word = token.string(self.key).unwrap_or_default();
                settings.floret_rows(&word, self.zero_row())
            }
        };
        let table: &[f32] = self.table.as_slice()?;
        let width = self.width();
        let share = 1.0 / rows.len() as f32;
        for row in rows {
            for (sum, value) in total.iter_mut().zip(&table[row * width..][..width]) {
                *sum += share * value;
            }
        }
        Ok(())
    }

    fn zero_row(&self) -> usize {
        self.table.rows() - 1
    }
}

impl Settings {
    fn key(&self) -> Result<Attribute> {
        let id = self.attr.unwrap_or(string_id("ORTH"));
        let key = Attribute::from_name(&id.to_string())?;
        if !key.is_text() {
            return Err(Error::mismatch("vectors that are looked up by a string", key.name()));
        }
        Ok(key)
    }

    fn check_floret(&self) -> Result<()> {
        const MAX_PART_CHARACTERS: usize = 100;
        if !(1..=4).contains(&self.hash_count) {
            return Err(Error::mismatch("a hash_count from 1 to 4", self.hash_count));
        }
        if self.maxn > MAX_PART_CHARACTERS {
            return Err(Error::mismatch(
                format!("a maxn of at most {MAX_PART_CHARACTERS}"),
                self.maxn,
            ));
        }
        Ok(())
    }

    /// The rows whose mean is the vector of `word`: some for the whole word, and for each of its parts.
    fn floret_rows(&self, word: &str, row_count: usize) -> Vec<usize> {
        if word.is_empty() {
            return Vec::new();
        }
        let marked = format!("{}{word}{}", self.bow, self.eow);
        let mut borders: Vec<usize> = marked.char_indices().map(|(start, _)| start).collect();
        borders.push(marked.len());

        let mut rows = Vec::new();
        let mut add_part = |part: &str| {
            let hashes = murmur3_128_of_bytes(part.as_bytes(), self.hash_seed);
            rows.extend(hashes[..self.hash_count].iter().map(|&hash| hash as usize % row_count));
        };
        add_part(&marked);
        for size in self.minn..=self.maxn {
            for window in borders.windows(size + 1) {
                add_part(&marked[window[0]..window[size]]);
            }
        }
        rows
    }
}

fn read_rows_of_keys(file: &File<'_>, row_count: usize) -> Result<HashMap<u64, u32>> {
    let rows: HashMap<u64, u32> = file.msgpack()?;
    if let Some(row) = rows.values().find(|&&row| row as usize >= row_count) {
        let message = format!("a word has the row {row}, but there are {row_count} vectors");
        return Err(file.locate(Error::invalid(message)));
    }
    Ok(rows)
}

/// The matrix in an `.npy` file with a row of zeros after it, or `None` if it has no values.
fn read_table(file: impl Read, file_len: usize) -> Result<Option<Tensor>> {
    let mut reader = BufReader::with_capacity(CHUNK_BYTES, file);

    let first_chunk = reader.fill_buf()?;
    let Some((header, after_header)) = npy::decode_header(first_chunk) else {
        return Err(Error::invalid("it is not an .npy file"));
    };
    if header.shape.contains(&0) {
        return Ok(None);
    }
    let &[rows, width] = &header.shape[..] else {
        return Err(Error::mismatch("a matrix", format!("the shape {:?}", header.shape)));
    };
    if header.type_code != "<f4" || header.is_column_major {
        return Err(Error::mismatch("float32 in row-major order", header.type_code));
    }
    let header_len = first_chunk.len() - after_header.len();
    let byte_count = rows.saturating_mul(width).saturating_mul(size_of::<f32>());
    if Some(byte_count) != file_len.checked_sub(header_len) {
        return Err(Error::invalid(format!(
            "its size does not fit {rows} vectors of {width} values"
        )));
    }
    reader.consume(header_len);

    let mut values = Vec::with_capacity((rows + 1) * width);
    let mut chunk = vec![0; CHUNK_BYTES];
    for start in (0..byte_count).step_by(CHUNK_BYTES) {
        let chunk = &mut chunk[..CHUNK_BYTES.min(byte_count - start)];
        reader.read_exact(chunk)?;
        values.extend(chunk.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)));
    }
    values.resize((rows + 1) * width, 0.0);
    Ok(Some(Tensor::new([rows + 1, width], values)?))
}

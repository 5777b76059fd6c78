//! numpy's `.npz` files: a zip archive with an `.npy` file for each array.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::Path;

use sinnet_base::files::replace_file_with;
use sinnet_base::{Error, Result};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::evaluate::{Inputs, Value};
use crate::fold::transpose;
use crate::graph::{DataType, MAX_RANK, Tensor, element_count};

const MAGIC: &[u8] = b"\x93NUMPY";
/// The most that an archive may unpack to.
const MAX_BYTES: u64 = 4 << 30;

const CODES: [(&str, DataType); 14] = [
    ("b1", DataType::BOOL),
    ("f2", DataType::F16),
    ("f4", DataType::F32),
    ("f8", DataType::F64),
    ("i1", DataType::I8),
    ("i2", DataType::I16),
    ("i4", DataType::I32),
    ("i8", DataType::I64),
    ("u1", DataType::U8),
    ("u2", DataType::U16),
    ("u4", DataType::U32),
    ("u8", DataType::U64),
    ("c8", DataType::COMPLEX64),
    ("c16", DataType::COMPLEX128),
];

/// Reads the arrays that `numpy.savez` or `numpy.savez_compressed` wrote, up to 4 GiB.
pub fn load_npz(path: impl AsRef<Path>) -> Result<Inputs> {
    let path = path.as_ref();
    let load = || {
        let foreign =
            |error| Error::invalid(format!("not an .npz file, or a damaged one: {error}"));
        let mut archive = ZipArchive::new(BufReader::new(File::open(path)?)).map_err(foreign)?;
        let (mut arrays, mut room) = (Inputs::new(), MAX_BYTES);
        for index in 0..archive.len() {
            let entry = archive.by_index(index).map_err(foreign)?;
            let name = entry.name().strip_suffix(".npy").unwrap_or(entry.name()).to_owned();
            let (size, mut bytes) = (entry.size(), Vec::new());
            room = room
                .checked_sub(size)
                .ok_or_else(|| Error::invalid("its arrays are over the limit of 4 GiB"))?;
            let read = entry.take(size + 1).read_to_end(&mut bytes).map_err(Error::from);
            let array = read
                .and_then(|_| read_array(&bytes))
                .map_err(|error| error.at(format!("array {name:?}")))?;
            arrays.push((name, array.into()));
        }
        Ok(arrays)
    };
    load().map_err(|error: Error| error.at(path.display()))
}

/// Writes tensors for `numpy.load`. Types that numpy lacks become `float32`, which holds their values,
/// and which a comparison takes for an input of such a type. It replaces no file of another kind.
pub fn save_npz(path: impl AsRef<Path>, arrays: &[(String, Value)]) -> Result<()> {
    let path = path.as_ref();
    let encode = |(name, value): &(String, Value)| match value {
        Value::Tensor(tensor) if tensor.strings().any(|text| text.ends_with(&[0])) => {
            Err(Error::invalid(format!(
                "{name:?} has a string that ends in a zero byte, which an .npz file would drop"
            )))
        }
        Value::Tensor(tensor) => Ok((format!("{name}.npy"), write_array(tensor))),
        _ => Err(Error::invalid(format!(
            "{name:?} is no tensor, and an .npz file holds nothing else"
        ))),
    };
    let save = || {
        if path.is_file() && path.metadata()?.len() > 0 && !is_npz(path)? {
            return Err(Error::invalid(
                "this file exists, and is no .npz file: remove it or choose another name",
            ));
        }
        let files: Vec<_> = arrays.iter().map(encode).collect::<Result<_>>()?;
        Ok(replace_file_with(path, |file| {
            let mut archive = ZipWriter::new(file);
            let options =
                SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
            for (name, bytes) in files {
                archive.start_file(name, options.large_file(true))?;
                archive.write_all(&bytes)?;
            }
            Ok(archive.finish().map(drop)?)
        })?)
    };
    save().map_err(|error: Error| error.at(path.display()))
}

/// Whether a file is a zip archive of `.npy` files.
fn is_npz(path: &Path) -> Result<bool> {
    let Ok(archive) = ZipArchive::new(BufReader::new(File::open(path)?)) else { return Ok(false) };
    Ok(archive.file_names().all(|name| name.ends_with(".npy")))
}

/// An array's type code, shape and order, and the bytes after them.
fn read_header(bytes: &[u8]) -> Option<(&str, Vec<usize>, bool, &[u8])> {
    let (length, rest) = match bytes.strip_prefix(MAGIC)? {
        [1, _, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => return None,
    };
    let (header, data) = rest.split_at_checked(length as usize)?;
    let header = str::from_utf8(header).ok()?;
    let after = |key: &str| Some(header.split_once(key)?.1.split_once(':')?.1.trim_start());
    let code = after("descr")?
        .strip_prefix(['\'', '"'])
        .map_or("record", |rest| rest.split(['\'', '"']).next().unwrap_or(""));
    let sizes = after("shape")?.strip_prefix('(')?.split_once(')')?.0.split(',').map(str::trim);
    let shape = sizes
        .filter(|size| !size.is_empty())
        .map(|size| size.parse().ok())
        .collect::<Option<Vec<_>>>()?;
    (shape.len() <= MAX_RANK).then_some((
        code,
        shape,
        after("fortran_order")?.starts_with("True"),
        data,
    ))
}

fn read_array(bytes: &[u8]) -> Result<Tensor> {
    let damaged = || Error::invalid("not a numpy array, or a damaged one");
    let (code, mut shape, is_column_major, data) = read_header(bytes).ok_or_else(damaged)?;
    let (kind, mut data) = (code.trim_start_matches(['<', '>', '|', '=']), data.to_vec());
    let data_type = CODES.iter().find(|row| row.0 == kind).map(|row| row.1);
    if is_column_major {
        shape.reverse();
    }
    if code.starts_with('>') {
        let size = data_type.and_then(DataType::size).unwrap_or(4);
        data.chunks_mut(if kind.starts_with('c') { size / 2 } else { size })
            .for_each(<[u8]>::reverse);
    }
    let text_width =
        |prefix| kind.strip_prefix(prefix).and_then(|width: &str| width.parse::<u32>().ok());
    let texts = |size: usize| {
        let fits =
            size > 0 && element_count(&shape).and_then(|n| n.checked_mul(size)) == Some(data.len());
        fits.then(|| data.chunks(size)).ok_or_else(damaged)
    };
    let tensor = if let Some(data_type) = data_type {
        Tensor::from_bytes(data_type, shape, data)?
    } else if let Some(width) = text_width('S') {
        let unpadded = |text: &[u8]| {
            text[..text.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1)].to_vec()
        };
        Tensor::from_strings(&shape[..], texts(width as usize)?.map(unpadded))?
    } else if let Some(width) = text_width('U') {
        let decode = |text: &[u8]| {
            let chars =
                text.as_chunks().0.iter().map(|unit| char::from_u32(u32::from_le_bytes(*unit)));
            Some(chars.collect::<Option<String>>()?.trim_end_matches('\0').to_owned())
        };
        let strings: Option<Vec<String>> = texts(width as usize * 4)?.map(decode).collect();
        Tensor::from_strings(&shape[..], strings.ok_or_else(damaged)?)?
    } else {
        return Err(Error::invalid(format!("its type {code:?} is not numbers or text")));
    };
    match is_column_major {
        true => transpose(&tensor, &Vec::from_iter((0..tensor.rank()).rev())).ok_or_else(damaged),
        false => Ok(tensor),
    }
}

fn write_array(tensor: &Tensor) -> Vec<u8> {
    let (code, data) = match CODES.iter().find(|row| row.1 == tensor.data_type()) {
        Some((code, _)) => (code.to_string(), tensor.bytes().to_vec()),
        // Bytes that are no UTF-8 are kept as they are.
        None if tensor.strings().any(|text| str::from_utf8(text).is_err()) => {
            let width = tensor.strings().map(<[u8]>::len).max().unwrap_or(1);
            let padded = tensor
                .strings()
                .flat_map(|text| text.iter().copied().chain(std::iter::repeat(0)).take(width));
            (format!("S{width}"), padded.collect())
        }
        None if tensor.data_type() == DataType::STRING => {
            let texts: Vec<_> = tensor.strings().map(String::from_utf8_lossy).collect();
            let width = texts.iter().map(|text| text.chars().count()).max().unwrap_or(0).max(1);
            let padded = texts
                .iter()
                .flat_map(|text| text.chars().chain(std::iter::repeat('\0')).take(width));
            (format!("U{width}"), padded.flat_map(|c| u32::from(c).to_le_bytes()).collect())
        }
        None => {
            let values = tensor.floats().unwrap_or_default();
            (
                "f4".into(),
                values.into_iter().flat_map(|value| (value as f32).to_le_bytes()).collect(),
            )
        }
    };
    let shape: String = tensor.shape().iter().map(|size| format!("{size}, ")).collect();
    let header = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({shape})}}");
    // The elements start at a multiple of 64 bytes.
    let header = format!("{header:0$}\n", (header.len() + 11).next_multiple_of(64) - 11);
    [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), &data].concat()
}

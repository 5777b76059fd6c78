//! One array as an `.npy` file: a header, then the elements.

use sinnet_base::npy::{Header, decode_header, encode_header};
use sinnet_base::{Error, Result};

use crate::fold::transpose;
use crate::graph::{DataType, Tensor, element_count};

/// numpy's codes for the types of numbers, without the byte order in front.
const NUMBER_CODES: [(&str, DataType); 14] = [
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

/// numpy stores text as UTF-32.
const BYTES_PER_CHAR: usize = 4;

/// What an array holds. numpy pads all strings of an array with zeros to the same width.
#[derive(Clone, Copy)]
enum ElementType {
    Number(DataType),
    /// Strings of so many bytes, as in `S8`.
    Bytes(usize),
    /// Strings of so many characters, as in `U8`.
    Text(usize),
}

impl ElementType {
    fn parse(type_code: &str) -> Option<Self> {
        let code = type_code.trim_start_matches(['<', '>', '|', '=']);
        if let Some(&(_, data_type)) = NUMBER_CODES.iter().find(|(known, _)| *known == code) {
            return Some(Self::Number(data_type));
        }
        let (kind, width) = code.split_at_checked(1)?;
        let width = width.parse::<u32>().ok()? as usize;
        match kind {
            "S" => Some(Self::Bytes(width)),
            "U" => Some(Self::Text(width)),
            _ => None,
        }
    }

    /// The size of the units whose bytes are reversed in a big-endian array.
    fn word_size(self) -> usize {
        match self {
            // The real and the imaginary part are a word each.
            Self::Number(DataType::COMPLEX64) => 4,
            Self::Number(DataType::COMPLEX128) => 8,
            Self::Number(data_type) => data_type.size().unwrap_or(1),
            Self::Bytes(_) => 1,
            Self::Text(_) => BYTES_PER_CHAR,
        }
    }
}

fn damaged() -> Error {
    Error::invalid("not a numpy array, or a damaged one")
}

pub(super) fn decode(file: &[u8]) -> Result<Tensor> {
    let (header, data) = decode_header(file).ok_or_else(damaged)?;
    let Header { type_code, mut shape, is_column_major } = header;
    let Some(element_type) = ElementType::parse(type_code) else {
        return Err(Error::invalid(format!("its type {type_code:?} is not numbers or text")));
    };

    let mut data = data.to_vec();
    let is_big_endian = type_code.starts_with('>');
    if is_big_endian {
        for word in data.chunks_mut(element_type.word_size()) {
            word.reverse();
        }
    }
    if !is_column_major {
        return decode_elements(element_type, &shape, data);
    }

    // A column-major array is stored like its transpose in row-major order.
    shape.reverse();
    let transposed = decode_elements(element_type, &shape, data)?;
    let reversed_axes: Vec<usize> = (0..shape.len()).rev().collect();
    transpose(&transposed, &reversed_axes).ok_or_else(damaged)
}

/// A tensor from little-endian elements in row-major order.
fn decode_elements(element_type: ElementType, shape: &[usize], data: Vec<u8>) -> Result<Tensor> {
    match element_type {
        ElementType::Number(data_type) => Tensor::from_bytes(data_type, shape, data),
        ElementType::Bytes(width) => {
            let padded = split_strings(&data, shape, width)?;
            Tensor::from_strings(shape, padded.map(without_trailing_zeros))
        }
        ElementType::Text(width) => {
            let padded = split_strings(&data, shape, width.saturating_mul(BYTES_PER_CHAR))?;
            let texts = padded.map(decode_utf32).collect::<Result<Vec<_>>>()?;
            Tensor::from_strings(shape, texts)
        }
    }
}

/// Splits `data` into one string of `size` bytes for each element of `shape`.
fn split_strings<'a>(
    data: &'a [u8],
    shape: &[usize],
    size: usize,
) -> Result<std::slice::Chunks<'a, u8>> {
    let expected_len = element_count(shape).and_then(|count| count.checked_mul(size));
    if size == 0 || expected_len != Some(data.len()) {
        return Err(damaged());
    }
    Ok(data.chunks(size))
}

fn without_trailing_zeros(mut bytes: &[u8]) -> &[u8] {
    while let Some(shorter) = bytes.strip_suffix(&[0]) {
        bytes = shorter;
    }
    bytes
}

fn decode_utf32(padded: &[u8]) -> Result<String> {
    let (code_points, _) = padded.as_chunks::<BYTES_PER_CHAR>();
    let mut text = String::new();
    for &code_point in code_points {
        text.push(char::from_u32(u32::from_le_bytes(code_point)).ok_or_else(damaged)?);
    }
    Ok(text.trim_end_matches('\0').to_owned())
}

pub(super) fn encode(tensor: &Tensor) -> Vec<u8> {
    let data_type = tensor.data_type();
    if let Some((code, _)) = NUMBER_CODES.iter().find(|(_, known)| *known == data_type) {
        let mut file = encode_header(code, tensor.shape());
        file.extend_from_slice(tensor.bytes());
        return file;
    }
    if data_type != DataType::STRING {
        return encode_as_f32(tensor);
    }
    match tensor.strings().map(str::from_utf8).collect::<Result<Vec<_>, _>>() {
        Ok(texts) => encode_texts(&texts, tensor.shape()),
        Err(_) => encode_byte_strings(tensor),
    }
}

/// For a type that numpy lacks.
fn encode_as_f32(tensor: &Tensor) -> Vec<u8> {
    let mut file = encode_header("f4", tensor.shape());
    for value in tensor.floats().unwrap_or_default() {
        file.extend((value as f32).to_le_bytes());
    }
    file
}

fn encode_texts(texts: &[&str], shape: &[usize]) -> Vec<u8> {
    let longest = texts.iter().map(|text| text.chars().count()).max().unwrap_or(0);
    let width = longest.max(1);
    let mut file = encode_header(&format!("U{width}"), shape);
    for text in texts {
        let padded_end = file.len() + width * BYTES_PER_CHAR;
        file.extend(text.chars().flat_map(|c| u32::from(c).to_le_bytes()));
        file.resize(padded_end, 0);
    }
    file
}

/// For strings that are not all UTF-8.
fn encode_byte_strings(tensor: &Tensor) -> Vec<u8> {
    let width = tensor.strings().map(<[u8]>::len).max().unwrap_or(1);
    let mut file = encode_header(&format!("S{width}"), tensor.shape());
    for bytes in tensor.strings() {
        let padded_end = file.len() + width;
        file.extend_from_slice(bytes);
        file.resize(padded_end, 0);
    }
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file_with(dict: &str, data: &[u8]) -> Vec<u8> {
        let dict_len = (dict.len() as u16).to_le_bytes();
        [b"\x93NUMPY\x01\x00", &dict_len[..], dict.as_bytes(), data].concat()
    }

    #[test]
    fn damaged_headers_are_refused_at_once() {
        let overflowing_shape =
            "{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296, 4)}";
        // A backtracking parser of Python's literals takes exponential time on this.
        let nested_braces = format!("{{'descr': {}", "{".repeat(40));
        for dict in [overflowing_shape, &nested_braces] {
            assert!(decode(&file_with(dict, b"")).is_err(), "{dict}");
        }
    }

    #[test]
    fn big_endian_arrays_are_read() {
        let read = |code: &str, data: &[u8]| {
            let dict = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': (1,)}}");
            decode(&file_with(&dict, data)).unwrap()
        };
        assert_eq!(read(">i2", &[1, 2]).bytes(), [2, 1]);
        assert_eq!(read(">c8", &[1, 2, 3, 4, 5, 6, 7, 8]).bytes(), [4, 3, 2, 1, 8, 7, 6, 5]);
        assert!(read(">U2", b"\0\0\0a\0\0\0\0").strings().eq([b"a"]));
    }

    #[test]
    fn strings_read_back_as_they_were_written() {
        let cases: [[&[u8]; 2]; 3] = [["naïve".as_bytes(), b""], [b"\xff\0a", b"b"], [b"", b""]];
        for strings in cases {
            let file = encode(&Tensor::from_strings([2], strings).unwrap());
            assert!(decode(&file).unwrap().strings().eq(strings), "{strings:?}");
        }
    }
}

//! The header of an `.npy` file: a magic string, a version, a length, and a Python dict such as
//! `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)}`.
//!
//! `npyz` panics or hangs on some damaged headers (test `damaged_headers_are_refused_at_once`).

/// The most axes of one of numpy's arrays.
const MAX_RANK: usize = 64;

const MAGIC: &[u8] = b"\x93NUMPY";
const QUOTES: [char; 2] = ['\'', '"'];

/// The elements start at a multiple of this many bytes.
const ALIGNMENT: usize = 64;

/// What a file says about its array.
pub struct Header<'a> {
    /// The byte order, the kind and the size of an element, such as `<f4`.
    pub type_code: &'a str,
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// Whether the first axis changes fastest.
    pub is_column_major: bool,
}

/// A file's header and the bytes after it, or `None` if it has no valid header.
pub fn decode_header(file: &[u8]) -> Option<(Header<'_>, &[u8])> {
    let (dict, data) = split_off_dict(file)?;
    let type_code = match value_onward(dict, "descr")?.strip_prefix(QUOTES) {
        Some(text) => text.split(QUOTES).next().unwrap_or_default(),
        // The type of a structured array is a list of its fields.
        None => "record",
    };
    let shape = parse_shape(value_onward(dict, "shape")?)?;
    let is_column_major = value_onward(dict, "fortran_order")?.starts_with("True");
    Some((Header { type_code, shape, is_column_major }, data))
}

fn split_off_dict(file: &[u8]) -> Option<(&str, &[u8])> {
    let (&[major_version, _minor], rest) = file.strip_prefix(MAGIC)?.split_first_chunk()?;
    let (dict_len, rest) = match major_version {
        1 => {
            let (len, rest) = rest.split_first_chunk()?;
            (u16::from_le_bytes(*len) as usize, rest)
        }
        2 | 3 => {
            let (len, rest) = rest.split_first_chunk()?;
            (u32::from_le_bytes(*len) as usize, rest)
        }
        _ => return None,
    };
    let (dict, data) = rest.split_at_checked(dict_len)?;
    Some((str::from_utf8(dict).ok()?, data))
}

/// The rest of the dict, from the start of the value of `key`.
fn value_onward<'a>(dict: &'a str, key: &str) -> Option<&'a str> {
    let (_, after_key) = dict.split_once(key)?;
    let (_, value) = after_key.split_once(':')?;
    Some(value.trim_start())
}

/// The tuple of sizes that `text` starts with, such as `()`, `(2,)` or `(2, 3)`.
fn parse_shape(text: &str) -> Option<Vec<usize>> {
    let (sizes, _) = text.strip_prefix('(')?.split_once(')')?;
    let mut shape = Vec::new();
    for size in sizes.split(',').map(str::trim) {
        if !size.is_empty() {
            shape.push(size.parse().ok()?);
        }
    }
    if shape.len() <= MAX_RANK { Some(shape) } else { None }
}

/// The header, in version 1.0, of a little-endian array in row-major order.
pub fn encode_header(kind_and_size: &str, shape: &[usize]) -> Vec<u8> {
    let sizes: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let mut dict =
        format!("{{'descr': '<{kind_and_size}', 'fortran_order': False, 'shape': ({sizes})}}");

    let version = [1, 0];
    let unpadded_len = MAGIC.len() + version.len() + size_of::<u16>() + dict.len() + "\n".len();
    dict += &" ".repeat(unpadded_len.next_multiple_of(ALIGNMENT) - unpadded_len);
    dict += "\n";
    [MAGIC, &version, &(dict.len() as u16).to_le_bytes(), dict.as_bytes()].concat()
}

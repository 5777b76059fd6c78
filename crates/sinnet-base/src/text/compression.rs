//! Telling compressed input by its first bytes, and unpacking gzip.

use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;

const GZIP: &str = "gzip";

/// The first bytes of each format. [`ANY_DIGIT`] stands for bzip2's block size.
const SIGNATURES: [(&str, &[u8]); 6] = [
    (GZIP, b"\x1f\x8b"),
    ("zip", b"PK\x03\x04"),
    ("bzip2", b"BZh#1AY&SY"),
    ("xz", b"\xfd7zXZ\0"),
    ("zstd", b"\x28\xb5\x2f\xfd"),
    ("7z", b"7z\xbc\xaf\x27\x1c"),
];

const ANY_DIGIT: u8 = b'#';

/// The bytes of `source`, unpacked if it is gzip and `allows_gzip`. Other compression is an error.
pub(super) fn unpacked<'a>(
    mut source: Box<dyn Read + 'a>,
    allows_gzip: bool,
) -> io::Result<Box<dyn Read + 'a>> {
    let start = read_start(&mut source)?;
    let format = SIGNATURES
        .iter()
        .find(|(_, signature)| signature.len() == start.len() && begins(signature, &start));
    let whole = Cursor::new(start).chain(source);
    match format {
        None => Ok(Box::new(whole)),
        Some(&(GZIP, _)) if allows_gzip => Ok(Box::new(Gzip(MultiGzDecoder::new(whole)))),
        Some((name, _)) => {
            let problem = format!("the file is compressed with {name}: unpack it first");
            Err(io::Error::new(io::ErrorKind::InvalidData, problem))
        }
    }
}

/// Reads for as long as the bytes may become a signature. No signature has a line ending, so this
/// never waits on a pipe that has delivered a line.
fn read_start(source: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    while is_unfinished_signature(&start) {
        let bytes_read = source.take(1).read_to_end(&mut start)?;
        if bytes_read == 0 {
            break;
        }
    }
    Ok(start)
}

fn is_unfinished_signature(start: &[u8]) -> bool {
    SIGNATURES
        .iter()
        .any(|(_, signature)| signature.len() > start.len() && begins(signature, start))
}

/// Whether `signature` begins with `start`.
fn begins(signature: &[u8], start: &[u8]) -> bool {
    signature.iter().zip(start).all(|(&expected, byte)| match expected {
        ANY_DIGIT => byte.is_ascii_digit(),
        _ => expected == *byte,
    })
}

/// A decoder whose errors say that the archive is at fault.
struct Gzip<R>(MultiGzDecoder<R>);

impl<R: Read> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            let problem = match error.kind() {
                io::ErrorKind::UnexpectedEof => "the gzip file is cut off".to_owned(),
                io::ErrorKind::InvalidInput => format!("the gzip file is damaged: {error}"),
                _ => return error,
            };
            io::Error::new(io::ErrorKind::InvalidData, problem)
        })
    }
}

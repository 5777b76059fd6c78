//! Compressed input.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use sinnet_base::Result;
use sinnet_base::text::{Lines, MAX_RECORD_BYTES};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn texts(mut lines: Lines<'_>) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    while let Some(line) = lines.next_line()? {
        texts.push(line.text);
    }
    Ok(texts)
}

fn error(bytes: &[u8]) -> String {
    texts(Lines::new(bytes, "input")).unwrap_err().to_string()
}

#[test]
fn joined_gzip_files_are_read_in_their_encoding() {
    let bytes = [gzip(b"caf\xe9\r\nb"), gzip(b""), gzip(b"ar")].concat();
    let lines = Lines::new(&bytes[..], "Data.CSV.GZ");
    assert!(lines.has_extension(&[".csv"]));
    let lines = lines.with_encoding("latin1".parse().unwrap(), "--encoding");
    assert_eq!(texts(lines).unwrap(), ["café", "bar"]);
}

#[test]
fn a_broken_archive_is_never_a_short_read() {
    let bytes = gzip(b"one\ntwo\nthree\n");
    for length in 2..bytes.len() {
        assert_eq!(error(&bytes[..length]), "input: the gzip file is cut off", "{length}");
    }
    let mut damaged = bytes.clone();
    damaged[bytes.len() - 6] ^= 1;
    assert!(error(&damaged).starts_with("input: the gzip file is damaged"));
}

#[test]
fn limits_hold_for_the_unpacked_text() {
    let megabyte = gzip(&vec![b'a'; 1 << 20]);
    let bytes = megabyte.repeat((MAX_RECORD_BYTES >> 20) + 1);
    assert!(error(&bytes).starts_with("input:1: the line is longer than the limit"));

    let error = texts(Lines::new(&bytes[..], "input").without_gzip()).unwrap_err();
    assert_eq!(error.to_string(), "input: the file is compressed with gzip: unpack it first");
}

#[test]
fn a_pipe_that_pauses_gives_the_lines_that_it_has() {
    struct SilentPipe;
    impl Read for SilentPipe {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("this read would wait for ever");
        }
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(b"a\nb\n\nc").unwrap();
    encoder.flush().unwrap();
    let mut lines = Lines::new(encoder.get_ref().chain(SilentPipe), "input");
    assert_eq!(lines.next_line().unwrap().unwrap().text, "a");
    assert!(lines.has_line());
    assert!(lines.peek_arrived(1).unwrap().unwrap().is_blank());
    assert!(lines.peek_arrived(2).unwrap().is_none());
    assert_eq!(lines.next_line().unwrap().unwrap().text, "b");
    assert!(!lines.has_line());
}

#[test]
fn other_archives_are_named() {
    let starts: [(&[u8], &str); 4] = [
        (b"PK\x03\x04\x14\0", "zip"),
        (b"BZh91AY&SY\xff", "bzip2"),
        (b"\xfd7zXZ\0\0", "xz"),
        (b"\x28\xb5\x2f\xfd\x04", "zstd"),
    ];
    for (bytes, name) in starts {
        let expected = format!("input: the file is compressed with {name}: unpack it first");
        assert_eq!(error(bytes), expected);
    }
    let tar = [&b"reviews/"[..], &[0; 249], b"ustar\0"].concat();
    assert_eq!(error(&gzip(&tar)), "input:1: the file is a tar archive: unpack it first");

    for text in ["PK", "BZh9 is text", "(", "7z"] {
        assert_eq!(texts(Lines::new(text.as_bytes(), "input")).unwrap(), [text]);
    }
}

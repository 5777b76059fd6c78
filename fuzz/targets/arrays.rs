//! numpy's arrays. An input that is no archive is put into one, which gives it the right checksum.
#![no_main]

use std::io::{Cursor, Write};

use libfuzzer_sys::fuzz_target;
use sinnet_fuzz::scratch_file;
use sinnet_onnx::load_npz;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

fn archive_of(array: &[u8]) -> Vec<u8> {
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("x.npy", options).unwrap();
    archive.write_all(array).unwrap();
    archive.finish().unwrap().into_inner()
}

fuzz_target!(|bytes: &[u8]| {
    let archive = if bytes.starts_with(b"PK") { bytes.to_vec() } else { archive_of(bytes) };
    let _ = load_npz(scratch_file("fuzz.npz", &archive));
});

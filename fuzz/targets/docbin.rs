//! DocBin: documents that are read can be scored, and come back the same when they are written.
#![no_main]

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use libfuzzer_sys::fuzz_target;
use sinnet_fuzz::use_document;
use sinnet_text::Vocab;
use sinnet_text::formats::docbin::{self, DocBinWriter};

fuzz_target!(|content: &[u8]| {
    // The input is the unpacked content, since the fuzzer would rarely get a checksum right.
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(content).unwrap();
    let vocab = Vocab::blank("en").unwrap();
    let Ok(docs) = docbin::from_bytes(&encoder.finish().unwrap(), &vocab) else { return };

    let mut writer = DocBinWriter::new();
    for doc in &docs {
        use_document(doc);
        writer.add(doc).unwrap();
    }
    let mut written = Vec::new();
    writer.finish(&mut written).unwrap();
    let again = docbin::from_bytes(&written, &vocab).unwrap();
    assert!(again.iter().map(|doc| doc.text()).eq(docs.iter().map(|doc| doc.text())));
});

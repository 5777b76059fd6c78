use std::fs;
use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use sinnet_text::Doc;
use sinnet_text::formats::docbin::{self, DocBinWriter};

use crate::samples::{annotated, doc_of, vocab};

fn written(docs: &[Doc]) -> Vec<u8> {
    let mut writer = DocBinWriter::new();
    for doc in docs {
        writer.add(doc).unwrap();
    }
    let mut bytes = Vec::new();
    writer.finish(&mut bytes).unwrap();
    bytes
}

fn unpacked(file: &[u8]) -> Vec<u8> {
    let mut content = Vec::new();
    ZlibDecoder::new(file).read_to_end(&mut content).unwrap();
    content
}

fn packed(content: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn error_of(file: &[u8]) -> String {
    docbin::from_bytes(file, &vocab()).unwrap_err().to_string()
}

#[test]
fn documents_come_back_with_all_that_they_had() {
    let mut guessed = doc_of("only |words ");
    guessed.set_unknown_spaces(true);
    let docs = [annotated(), doc_of(""), doc_of(" |plain |X|_"), guessed, annotated()];

    let read = docbin::from_bytes(&written(&docs), &vocab()).unwrap();
    assert_eq!(read.len(), docs.len());
    for (read, doc) in read.iter().zip(&docs) {
        assert_eq!(read.to_json(), doc.to_json());
        assert_eq!(read.to_bytes().unwrap(), doc.to_bytes().unwrap());
    }
    assert!(Doc::from_bytes(&read[3].to_bytes().unwrap()).unwrap().has_unknown_spaces());
    assert!(docbin::from_bytes(&written(&[]), &vocab()).unwrap().is_empty());
}

#[test]
fn a_folder_gives_its_visible_files_in_order() {
    let folder = tempfile::tempdir().unwrap();
    assert!(docbin::read(folder.path(), &vocab()).unwrap_err().to_string().contains("no .spacy"));

    for name in ["b.spacy", "a/z.spacy", ".hidden/c.spacy", "._b.spacy", "notes.txt"] {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, written(&[doc_of(name)])).unwrap();
    }
    let docs = docbin::read(folder.path(), &vocab()).unwrap();
    assert_eq!(Vec::from_iter(docs.iter().map(Doc::text)), ["a/z.spacy", "b.spacy"]);

    fs::write(folder.path().join("c.spacy"), "text").unwrap();
    let error = docbin::read(folder.path(), &vocab()).unwrap_err().to_string();
    assert!(error.contains("c.spacy: it is no DocBin"), "{error}");
}

#[test]
fn a_file_that_is_cut_short_or_joined_to_another_is_an_error() {
    let file = written(&[annotated()]);
    for length in 0..file.len() {
        assert!(error_of(&file[..length]).contains("damaged"), "{length} of {}", file.len());
    }
    assert!(error_of(&file.repeat(2)).contains("more data follows"));
}

#[test]
fn a_wrong_number_is_an_error_with_its_place() {
    let content = unpacked(&written(&[doc_of("one |two")]));
    let key = content.windows(6).position(|window| window == b"tokens").unwrap();
    let second_row = key + "tokens".len() + 5 + 13 * 8;
    for (column, value, expected) in [
        (0, 123_456u64, "document 1: the file has no string with the id 123456"),
        (6, 4, "token 2: expected an ENT_IOB from 0 to 3"),
        (6, 1, "token 2: it continues an entity that no token begins"),
        (8, 1, "a head lies outside the document"),
        (8, (-2i64).cast_unsigned(), "a head lies outside the document"),
        (9, 2, "token 2: expected a SENT_START"),
    ] {
        let mut damaged = content.clone();
        damaged[second_row + column * 8..][..8].copy_from_slice(&value.to_le_bytes());
        let error = error_of(&packed(&damaged));
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn any_changed_byte_gives_an_error_or_usable_documents() {
    let content = unpacked(&written(&[annotated()]));
    let vocab = vocab();
    let mut error_count = 0;
    for position in 0..content.len() {
        for byte in [0, 0xff, content[position] ^ 1] {
            let mut damaged = content.clone();
            damaged[position] = byte;
            match docbin::from_bytes(&packed(&damaged), &vocab) {
                Ok(docs) => assert!(docs.iter().all(|doc| doc.to_json()["text"] == doc.text())),
                Err(_) => error_count += 1,
            }
        }
    }
    assert!(error_count > content.len());
}

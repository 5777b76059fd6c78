//! What the fuzz targets share.

use std::fs;
use std::path::{Path, PathBuf};

use sinnet::Ops;
use sinnet::config::Registry;
use sinnet_data::Lines;
use sinnet_text::formats::conllu;
use sinnet_text::scores::{Metric, Scorer};
use sinnet_text::{Doc, Vocab};
use sinnet_train::TrainedModel;
use tempfile::TempDir;

/// One of the model folders that the tests keep.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/format-1").join(name)
}

/// Opens a [`fixture`].
pub fn trained(name: &str) -> TrainedModel {
    TrainedModel::open(fixture(name), &Registry::new(), &Ops::cpu()).unwrap()
}

/// Writes `bytes` to a file called `name`, for the readers that take a path.
pub fn scratch_file(name: &str, bytes: &[u8]) -> PathBuf {
    thread_local!(static FOLDER: TempDir = TempDir::new().unwrap());
    let path = FOLDER.with(|folder| folder.path().join(name));
    fs::write(&path, bytes).unwrap();
    path
}

/// Does to a document that was read what a program would, which must not panic.
pub fn use_document(doc: &Doc) {
    assert_eq!(doc.to_json()["text"], doc.text());

    let spans = Metric::Spans { key: "sc".into(), allow_overlap: false };
    let metrics = [Metric::Tokens, Metric::Sentences, Metric::Arcs, Metric::Entities, spans];
    Scorer::new(metrics).add(doc, doc).unwrap();

    let mut written = Vec::new();
    if conllu::write(doc, &mut written).is_ok() {
        let _ = conllu::read(Lines::new(&written[..], "fuzz"), &Vocab::blank("en").unwrap());
    }
}

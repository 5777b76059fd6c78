//! Saving never harms other files.

use std::fs;
use std::path::Path;

use sinnet_transformer::{Encoder, Kind, Pretrained};
use tempfile::TempDir;

use crate::{TEXTS, copy_of, fixture};

#[test]
fn neither_an_original_nor_an_earlier_save_is_replaced() {
    let original = copy_of("embedder");
    let saved = TempDir::new().unwrap();
    let encoder = Encoder::load(original.path()).unwrap();
    encoder.save(saved.path()).unwrap();
    let embed = |folder: &Path| Pretrained::load(folder).unwrap().embed(&TEXTS).unwrap().values;
    let vectors = embed(original.path());

    let norm = encoder.model().child(0).unwrap().get_ref("norm").unwrap();
    norm.set_param("b", norm.get_param("G").unwrap()).unwrap();
    for folder in [original.path(), saved.path()] {
        let error = encoder.save(folder).unwrap_err();
        assert!(error.to_string().contains("name a new folder"), "{error}");
        assert_eq!(embed(folder), vectors);
    }
}

#[test]
fn an_encoder_saves_its_body_alone_and_nothing_if_it_has_no_weights() {
    let folder = TempDir::new().unwrap();
    let encoder = Encoder::load(fixture("classifier")).unwrap();
    let empty = Encoder::from_files(encoder.files().clone()).unwrap();
    assert!(empty.save(folder.path()).is_err());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);

    encoder.save(folder.path()).unwrap();
    assert_eq!(Pretrained::load(folder.path()).unwrap().kind(), Kind::Embedder);
}

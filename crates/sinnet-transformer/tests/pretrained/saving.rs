//! Saving never harms other files.

use std::fs;

use sinnet_transformer::{Encoder, Kind, Pretrained};
use tempfile::TempDir;

use crate::{TEXTS, copy_of, fixture};

#[test]
fn a_later_save_replaces_the_weights_of_an_earlier_one() {
    let folder = TempDir::new().unwrap();
    let encoder = Encoder::load(fixture("embedder")).unwrap();
    encoder.save(folder.path()).unwrap();
    let embed = |folder| Pretrained::load(folder).unwrap().embed(&TEXTS).unwrap().values;
    let original = embed(fixture("embedder"));
    assert_eq!(embed(folder.path().into()), original);

    fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    let norm = encoder.model().child(0).unwrap().get_ref("norm").unwrap();
    norm.set_param("b", norm.get_param("G").unwrap()).unwrap();
    encoder.save(folder.path()).unwrap();
    assert_ne!(embed(folder.path().into()), original);
    assert_eq!(fs::read_to_string(folder.path().join("notes.txt")).unwrap(), "mine");
}

#[test]
fn an_original_or_another_model_is_not_replaced() {
    let original = copy_of("embedder");
    let other = TempDir::new().unwrap();
    Pretrained::load(fixture("classifier")).unwrap().save(other.path()).unwrap();
    let encoder = Encoder::load(original.path()).unwrap();
    for folder in [original.path(), other.path()] {
        let before = fs::read(folder.join("model.safetensors")).unwrap();
        let error = encoder.save(folder).unwrap_err();
        assert!(error.to_string().contains("name a new folder"), "{error}");
        assert_eq!(fs::read(folder.join("model.safetensors")).unwrap(), before);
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

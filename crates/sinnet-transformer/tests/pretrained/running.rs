//! What a loaded model gives.

use std::fs;

use sinnet::{Tensor, set_num_threads};
use sinnet_transformer::{Encoder, Prediction, Pretrained, TEXTS_PER_ROUND};

use crate::{TEXTS, copy_of, fixture, read_json};

fn assert_close(actual: &Tensor, expected: &[f32]) {
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in actual.as_slice::<f32>().unwrap().iter().zip(expected) {
        assert!((actual - expected).abs() < 1e-5, "{actual} is not {expected}");
    }
}

fn expected(name: &str) -> Vec<f32> {
    let rows = read_json(&fixture("expected.json"))[name].take();
    serde_json::from_value::<Vec<Vec<f32>>>(rows).unwrap().concat()
}

#[test]
fn vectors_and_scores_are_those_of_transformers() {
    let embedder = Pretrained::load(fixture("embedder")).unwrap();
    assert_close(&embedder.embed(&TEXTS).unwrap().values, &expected("embedder"));

    let classifier = Pretrained::load(fixture("classifier")).unwrap();
    let scores = expected("classifier");
    assert_close(&classifier.scores(&TEXTS).unwrap().values, &scores);
    let best = classifier.labels()[sinnet::ops::argmax(&scores[..3])].clone();
    assert_eq!(classifier.predict(&TEXTS).unwrap().values[0], Prediction::Label(best));
}

#[test]
fn every_layer_of_each_kind_of_model_compiles() {
    for name in ["embedder", "classifier", "entities"] {
        let pretrained = Pretrained::load(fixture(name)).unwrap();
        let x = pretrained.input(&TEXTS).unwrap().values;
        let steps = pretrained.model().unwrap().compile().unwrap().describe(&x).unwrap();
        assert!(!steps.contains("ordinary calls") && !steps.contains("not compiled"), "{steps}");
    }
}

#[test]
fn an_encoder_is_rebuilt_from_its_files_and_its_layers_bytes() {
    let loaded = Encoder::load(fixture("embedder")).unwrap();
    let rebuilt = Encoder::from_files(loaded.files().clone()).unwrap();
    rebuilt.model().from_bytes(&loaded.model().to_bytes().unwrap()).unwrap();
    let subwords = TEXTS.map(|text| rebuilt.subwords(text).unwrap());
    let x = rebuilt.input(&subwords.each_ref()).unwrap();
    let model = rebuilt.model().clone() >> rebuilt.pooling().unwrap();
    assert_close(&model.predict(&x).unwrap(), &expected("embedder"));
}

#[test]
fn texts_keep_their_order_over_rounds_and_threads_change_no_bit() {
    let embedder = Pretrained::load(fixture("embedder")).unwrap();
    let mut texts: Vec<String> = (0..TEXTS_PER_ROUND + 50).map(|n| n.to_string()).collect();
    texts[3] = "card ".repeat(100);
    texts[TEXTS_PER_ROUND + 3] = texts[3].clone();
    set_num_threads(1).unwrap();
    let alone = embedder.embed(&texts).unwrap();
    set_num_threads(3).unwrap();
    assert_eq!(embedder.embed(&texts).unwrap(), alone);
    assert_eq!(alone.cut_count, 2);

    let rows: Vec<&[f32]> = alone.values.as_slice().unwrap().chunks(16).collect();
    for index in [0, 3, 1000, TEXTS_PER_ROUND, texts.len() - 1] {
        assert_close(&embedder.embed(&texts[index..=index]).unwrap().values, rows[index]);
    }
}

#[test]
fn settings_that_windows_saved_give_the_same_vectors() {
    let folder = copy_of("embedder");
    for name in
        ["config.json", "modules.json", "1_Pooling/config.json", "sentence_bert_config.json"]
    {
        let path = folder.path().join(name);
        let text = fs::read_to_string(&path).unwrap().replace('\n', "\r\n");
        fs::write(path, format!("\u{feff}{text}")).unwrap();
    }
    let embedder = Pretrained::load(folder.path()).unwrap();
    assert_close(&embedder.embed(&TEXTS).unwrap().values, &expected("embedder"));
}

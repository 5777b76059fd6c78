//! What cannot be run exactly is refused, by name.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use sinnet_transformer::{Encoder, Kind, Pretrained};

use crate::{TEXTS, copy_of, read_json};

fn assert_refused(folder: &Path, expected: &str) {
    let message = Pretrained::load(folder).unwrap_err().to_string();
    assert!(message.contains(expected), "{expected:?} is not in: {message}");
    assert_eq!(message.matches(folder.to_str().unwrap()).count(), 1, "{message}");
}

/// Sets some keys of a file of settings, which need not exist.
fn edit(path: &Path, changes: Value) {
    let mut settings = if path.exists() { read_json(path) } else { json!({}) };
    settings.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    fs::write(path, settings.to_string()).unwrap();
}

#[test]
fn files_that_do_not_fit_together_are_refused() {
    let folder = copy_of("embedder");
    let vocabulary = folder.path().join("vocab.txt");
    fs::write(&vocabulary, format!("\n{}", fs::read_to_string(&vocabulary).unwrap())).unwrap();
    assert_refused(folder.path(), "103 subwords, but vocab_size is 102");
    fs::write(&vocabulary, "version 1\noid sha256:07ec\nsize 231508\n").unwrap();
    assert_refused(folder.path(), "vocab.txt: expected a line for each subword");
    fs::remove_file(folder.path().join("modules.json")).unwrap();
    assert_refused(folder.path(), "modules.json is missing");
}

#[test]
fn a_classifier_that_names_no_architecture_is_not_taken_for_an_embedder() {
    for name in ["classifier", "entities"] {
        let folder = copy_of(name);
        edit(&folder.path().join("config.json"), json!({"architectures": null}));
        assert_refused(folder.path(), "config.json: architectures is missing");
        // Training on its body needs no head.
        Encoder::load(folder.path()).unwrap();
    }
    let folder = copy_of("embedder");
    edit(&folder.path().join("config.json"), json!({"architectures": null}));
    fs::remove_file(folder.path().join("modules.json")).unwrap();
    fs::remove_dir_all(folder.path().join("1_Pooling")).unwrap();
    assert_eq!(Pretrained::load(folder.path()).unwrap().kind(), Kind::Embedder);
}

#[test]
fn unsupported_settings_are_named() {
    let pooling = "1_Pooling/config.json";
    let model = "config_sentence_transformers.json";
    let cases = [
        ("config.json", json!({"model_type": "deberta-v2"})),
        ("config.json", json!({"architectures": ["BertForQuestionAnswering"]})),
        ("config.json", json!({"position_embedding_type": "relative_key"})),
        ("config.json", json!({"is_decoder": true})),
        ("config.json", json!({"hidden_act": "quick_gelu"})),
        ("config.json", json!({"pruned_heads": {"0": [1]}})),
        ("config.json", json!({"auto_map": {"AutoModel": "own.Model"}})),
        ("config.json", json!({"quantization_config": {"bits": 4}})),
        ("config.json", json!({"hidden_size": "16"})),
        ("config.json", json!({"num_hidden_layers": 1_000_000})),
        ("config.json", json!({"num_attention_heads": 3})),
        ("config.json", json!({"layer_norm_eps": 0})),
        ("config.json", json!({"hidden_dropout_prob": 2})),
        (pooling, json!({"pooling_mode": "weightedmean"})),
        (pooling, json!({"pooling_mode_mean_sqrt_len_tokens": true})),
        ("sentence_bert_config.json", json!({"transformer_task": "fill-mask"})),
        ("sentence_bert_config.json", json!({"model_args": {"is_decoder": true}})),
        (model, json!({"model_type": "SparseEncoder"})),
        (model, json!({"default_prompt_name": "query"})),
    ];
    for (file, change) in cases {
        let folder = copy_of("embedder");
        let key = change.as_object().unwrap().keys().next().unwrap().clone();
        edit(&folder.path().join(file), change);
        assert_refused(folder.path(), &format!("{file}: {key}"));
    }
}

#[test]
fn other_modules_and_paths_that_leave_the_folder_are_refused() {
    let cases = [
        ("type", "sentence_transformers.models.LSTM", "models.LSTM\", is not supported"),
        ("type", "own_code.Normalize", "own_code.Normalize\", is not supported"),
        ("path", "../2_Normalize", "inside the model's folder"),
    ];
    for (key, value, expected) in cases {
        let folder = copy_of("embedder");
        let path = folder.path().join("modules.json");
        let mut modules = read_json(&path);
        modules[2][key] = value.into();
        fs::write(path, modules.to_string()).unwrap();
        assert_refused(folder.path(), expected);
    }
}

#[test]
fn weights_must_be_all_that_the_config_implies() {
    let cases = [
        (json!({"num_hidden_layers": 3}), "layer.2.attention.self.query.weight\" is missing"),
        (json!({"vocab_size": 4_000_000, "hidden_size": 65_536}), "the shape [4000000, 65536]"),
        (
            json!({"id2label": {"0": "a", "1": "b"}}),
            "classifier.weight: expected the shape [2, 16]",
        ),
        (json!({"id2label": {"0": "a", "2": "b"}}), "id2label: 1 has no label"),
    ];
    for (change, expected) in cases {
        let folder = copy_of("classifier");
        edit(&folder.path().join("config.json"), change);
        assert_refused(folder.path(), expected);
    }
}

#[test]
fn damaged_and_pickled_weights_are_refused() {
    let folder = copy_of("classifier");
    let path = folder.path().join("model.safetensors");
    let whole = fs::read(&path).unwrap();
    let cases: [(&[u8], &str); 5] = [
        (b"", "not a safetensors file"),
        (&whole[..100], "cut short"),
        (&whole[..whole.len() - 1], "cut short"),
        (b"\x02\0\0\0\0\0\0\0[]", "damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ];
    for (content, expected) in cases {
        fs::write(&path, content).unwrap();
        assert_refused(folder.path(), expected);
    }

    let mut with_nan = whole.clone();
    with_nan[whole.len() - 4..].copy_from_slice(&f32::NAN.to_le_bytes());
    fs::write(&path, with_nan).unwrap();
    let error = Pretrained::load(folder.path()).unwrap().predict(&TEXTS).unwrap_err();
    assert!(error.to_string().contains("not finite"), "{error}");

    fs::rename(&path, folder.path().join("pytorch_model.bin")).unwrap();
    assert_refused(folder.path(), "pytorch_model.bin is never loaded");
}

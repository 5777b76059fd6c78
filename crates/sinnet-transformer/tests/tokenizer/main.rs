//! Subword tokenizers: the ids of transformers, and what is refused.

mod transformers;

use sinnet_transformer::{Files, SubwordTokenizer};

const BERT: (&str, &str) = ("config.json", r#"{"model_type": "bert"}"#);
const ROBERTA: (&str, &str) = ("config.json", r#"{"model_type": "roberta"}"#);
const VOCABULARY: (&str, &str) = ("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncat\n##s\n");
const GENERIC: (&str, &str) =
    ("tokenizer_config.json", r#"{"tokenizer_class": "PreTrainedTokenizerFast"}"#);

fn load(files: &[(&str, &str)]) -> sinnet::Result<SubwordTokenizer> {
    let files: Files = files.iter().map(|&(name, text)| (name.into(), text.into())).collect();
    SubwordTokenizer::from_files(&files)
}

#[test]
fn files_saved_on_windows_give_the_same_ids() {
    let config = format!("\u{feff}{}\r\n", BERT.1);
    let vocabulary = format!("\u{feff}{}", VOCABULARY.1.replace('\n', "\r\n"));
    let tokenizer = load(&[("config.json", &config), ("vocab.txt", &vocabulary)]).unwrap();
    assert_eq!(tokenizer.encode("Cats [PAD] dog", None, 9).unwrap().ids, [2, 5, 6, 0, 1, 3]);
}

#[test]
fn blank_lines_after_the_vocabulary_change_no_id() {
    for ending in ["\n", "\r\n\r\n", " \n\n\n"] {
        let vocabulary = format!("{}{ending}", VOCABULARY.1);
        let vocabulary = ("vocab.txt", vocabulary.as_str());
        assert_eq!(load(&[BERT, vocabulary]).unwrap().vocabulary_size(), 7);
        // 8 is the id in a model that was made with the blank line.
        for id in [7, 8] {
            let added = format!(r#"{{"dog": {id}}}"#);
            let tokenizer = load(&[BERT, vocabulary, ("added_tokens.json", &added)]).unwrap();
            assert_eq!(tokenizer.encode("cat dog", None, 9).unwrap().ids, [2, 5, id, 3]);
        }
    }
}

#[test]
fn a_limit_must_leave_room_for_the_special_tokens() {
    let tokenizer = load(&[BERT, VOCABULARY]).unwrap();
    assert_eq!(tokenizer.encode("cats", None, 2).unwrap().ids, [2, 3]);
    assert_eq!(tokenizer.encode("cats", None, usize::MAX).unwrap().ids, [2, 5, 6, 3]);
    let error = tokenizer.encode("cats", Some("cat"), 2).unwrap_err();
    assert_eq!(error.to_string(), "expected a length limit of at least 3 special tokens, got 2");
}

#[test]
fn unsupported_and_damaged_files_are_refused_by_name() {
    let settings = |text| vec![BERT, VOCABULARY, ("tokenizer_config.json", text)];
    let generic = |text| vec![BERT, GENERIC, ("tokenizer.json", text)];
    let cases = [
        (settings(r#"{"tokenizer_class": "BertJapaneseTokenizer"}"#), "\"BertJapaneseTokenizer\""),
        (settings(r#"{"truncation_side": "left"}"#), "truncation_side \"left\" is not supported"),
        (settings(r#"{"do_lower_case": "no"}"#), "tokenizer_config.json: invalid type: string"),
        (settings(r#"{"cls_token": null}"#), "cls_token must not be null"),
        (settings(r#"{"cls_token": 7}"#), "tokenizer_config.json: cls_token: invalid type"),
        (settings(r#"{"unk_token": "?"}"#), "lacks its unk_token \"?\""),
        (vec![("config.json", r#"{"model_type": "t5"}"#)], "config.json: model_type \"t5\""),
        (vec![BERT], "neither tokenizer.json nor vocab.txt"),
        (vec![BERT, GENERIC], "there is no tokenizer.json"),
        (vec![BERT, ("tokenizer.json", "{\"model\": {")], "tokenizer.json: EOF"),
        (
            vec![BERT, ("tokenizer.json", r#"{"model": {"type": "Unigram", "vocab": []}}"#)],
            "got \"Unigram\"",
        ),
        (
            vec![ROBERTA, ("vocab.json", r#"{"a": 0, "b": 1}"#), ("merges.txt", "a b")],
            "lacks the merge of \"a\" and \"b\"",
        ),
        (generic(r#"{"model": {"vocab": {}, "dropout": 0.1}}"#), "model.dropout is not supported"),
        (generic(r#"{"model": {}, "truncation": {"direction": "Left"}}"#), "\"Left\""),
        (
            generic(
                r#"{"model": {"type": "BPE", "vocab": {}, "merges": []},
                    "normalizer": {"type": "Precompiled", "precompiled_charsmap": "AA=="}}"#,
            ),
            "tokenizer.json: normalizer: ",
        ),
    ];
    for (files, expected) in cases {
        let message = load(&files).err().expect(expected).to_string();
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}

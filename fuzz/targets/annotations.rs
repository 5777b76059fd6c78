//! Annotations in JSON, CoNLL and CoNLL-U: each document has a place, and each note is one line.
#![no_main]

use libfuzzer_sys::fuzz_target;
use sinnet_data::Lines;
use sinnet_fuzz::use_document;
use sinnet_text::formats::annotations::{self, ReadOptions};
use sinnet_text::{Tokenizer, TokenizerRules, Vocab};

thread_local!(static TOKENIZER: Tokenizer = {
    let rules = TokenizerRules { suffix_search: Some("[.,]$".into()), ..Default::default() };
    Tokenizer::new(Vocab::blank("en").unwrap(), rules).unwrap()
});

fuzz_target!(|bytes: &[u8]| {
    let mut options = ReadOptions::default();
    options.spans_key = Some("sc".into());
    let lines = Lines::new(bytes, "fuzz");
    let Ok(gold) = TOKENIZER.with(|tokenizer| annotations::read_lines(lines, tokenizer, &options))
    else {
        return;
    };
    assert_eq!(gold.docs.len(), gold.places.len());
    assert!(gold.notes.iter().all(|note| !note.contains(['\n', '\r'])));
    gold.docs.iter().for_each(use_document);
});

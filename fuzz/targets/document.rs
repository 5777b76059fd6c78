//! A pickled document and gold CoNLL-U: a document that is read can be used, and saved again.
#![no_main]

use libfuzzer_sys::fuzz_target;
use sinnet_data::Lines;
use sinnet_fuzz::use_document;
use sinnet_text::formats::conllu;
use sinnet_text::{Doc, Vocab};

fuzz_target!(|bytes: &[u8]| {
    let lines = Lines::new(bytes, "fuzz.conllu");
    let mut docs = conllu::read(lines, &Vocab::blank("en").unwrap()).unwrap_or_default();
    docs.extend(Doc::from_bytes(bytes));
    for doc in docs {
        use_document(&doc);
        let again = Doc::from_bytes(&doc.to_bytes().unwrap()).unwrap();
        assert_eq!(again.to_json(), doc.to_json());
    }
});

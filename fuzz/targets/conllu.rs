//! CoNLL-U, CoNLL and plain text: `predict` loses no line.
#![no_main]

use libfuzzer_sys::fuzz_target;
use sinnet_fuzz::{scratch_file, trained};
use sinnet_train::TrainedModel;

thread_local!(static TAGGER: TrainedModel = trained("tagger"));

fn filled_lines(text: &str) -> usize {
    let lines = text.split(['\r', '\n']);
    lines.filter(|line| line.chars().any(char::is_alphanumeric)).count()
}

fuzz_target!(|bytes: &[u8]| {
    TAGGER.with(|tagger| {
        for name in ["fuzz", "fuzz.conllu", "fuzz.conll"] {
            let _ = tagger.evaluate(scratch_file(name, bytes));

            let mut output = Vec::new();
            if tagger.predict(bytes, name, None, &mut output).is_ok()
                && let Ok(input) = str::from_utf8(bytes)
            {
                let output = String::from_utf8(output).unwrap();
                assert!(filled_lines(&output) >= filled_lines(input));
            }
        }
    });
});

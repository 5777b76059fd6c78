//! A tokenizer's rules: whatever they are, the tokens make up the text.
//!
//! The input is five patterns, a special case with `|` between its tokens, and a text, a line each.
#![no_main]

use libfuzzer_sys::fuzz_target;
use sinnet_text::files::from_msgpack;
use sinnet_text::{SpecialToken, Tokenizer, TokenizerRules, Vocab};

fn check(rules: TokenizerRules, text: &str) {
    let Ok(tokenizer) = Tokenizer::new(Vocab::blank("en").unwrap(), rules) else { return };
    let Ok(doc) = tokenizer.tokenize(text) else { return };
    assert!(doc.tokens().all(|token| !token.text().is_empty()));
    assert!(doc.tokens().all(|token| matches!(token.whitespace(), "" | " ")));
    let parts = doc.tokens().flat_map(|token| [token.text(), token.whitespace()]);
    assert_eq!(parts.collect::<String>(), text);
}

fuzz_target!(|bytes: &[u8]| {
    // It may also be a pipeline's file `tokenizer`.
    if let Ok(rules) = from_msgpack(bytes) {
        check(rules, " (Don't)  re-do it: é, 3km!\n");
    }

    let Ok(input) = str::from_utf8(bytes) else { return };
    let lines: Vec<&str> = input.splitn(7, '\n').collect();
    let [prefix, suffix, infix, whole, url, special, text] = lines[..] else { return };
    let pattern = |line: &str| if line.is_empty() { None } else { Some(line.to_owned()) };
    let tokens = special.split('|').map(|orth| SpecialToken { orth: orth.into(), norm: None });
    let rules = TokenizerRules {
        prefix_search: pattern(prefix),
        suffix_search: pattern(suffix),
        infix_finditer: pattern(infix),
        token_match: pattern(whole),
        url_match: pattern(url),
        exceptions: [(special.replace('|', ""), tokens.collect())].into(),
        ..TokenizerRules::default()
    };
    check(rules, text);
});

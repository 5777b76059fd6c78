//! Splitting a text classifier's texts into words.

use serde::{Deserialize, Serialize};

/// `meta.json` names the tokenizer, so that other programs can make the same words.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Tokenizer {
    /// A run of letters and digits is a word, and so is any other character but white space.
    Runs,
}

impl Tokenizer {
    pub(super) fn split(self, text: &str) -> impl Iterator<Item = &str> {
        let mut rest = text;
        std::iter::from_fn(move || {
            rest = rest.trim_start();
            let first_character_len = rest.chars().next()?.len_utf8();
            let run_len = rest.find(|c| !belongs_to_run(c)).unwrap_or(rest.len());
            let (word, after) = rest.split_at(run_len.max(first_character_len));
            rest = after;
            Some(word)
        })
    }
}

fn belongs_to_run(character: char) -> bool {
    let is_combining_accent = matches!(character, '\u{300}'..='\u{36f}');
    // Thai, Lao, kana and Chinese characters have no spaces between words, so each stands alone.
    let is_unspaced_script = matches!(
        character,
        '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}'
    );
    (character.is_alphanumeric() || is_combining_accent) && !is_unspaced_script
}

#[test]
fn words_are_runs_and_single_other_characters() {
    let words: Vec<&str> =
        Tokenizer::Runs.split(" Don't\npay $3.50, cafe\u{301}2go!? 東京へ go").collect();
    assert_eq!(words.join(" "), "Don ' t pay $ 3 . 50 , cafe\u{301}2go ! ? 東 京 へ go");
}

//! French lemmas: by rules for most parts of speech, and from a table where those fail.

use std::borrow::Cow;

use sinnet_text::Token;
use sinnet_text::characters::{is_alpha, lower};

use super::tables::{Tables, forms_by, is_unclassified};

const CLASSES_WITH_RULES: [&str; 11] =
    ["ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "NOUN", "PRON", "PUNCT", "SCONJ", "VERB"];

pub(super) fn lemma<'a>(tables: &'a Tables, token: Token<'a>) -> Cow<'a, str> {
    let word = lower(token.text());
    let pos = token.pos().as_str();
    if is_unclassified(token) {
        return word;
    }
    if !CLASSES_WITH_RULES.contains(&pos) {
        return tables.look_up(token);
    }

    let class = tables.word_class(pos);
    if class.knows(&word) {
        return word;
    }
    if let Some(exception) = class.exceptions(&word).first() {
        return exception.into();
    }
    let forms = forms_by(class.rules, &word);
    let plausible = forms.iter().find(|form| class.knows(form) || !is_alpha(form));
    if let Some(form) = plausible.or(forms.first()) {
        return form.clone().into();
    }
    tables.listed_lemma(&word).map_or(word, Cow::Borrowed)
}

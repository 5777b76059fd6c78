//! Lemmas by rules for endings, as in English and in the languages without code of their own.

use std::borrow::Cow;

use sinnet_text::Token;
use sinnet_text::characters::{is_alpha, lower};
use sinnet_text::morphology::fields;

use super::tables::{Tables, forms_by, is_unclassified};

pub(super) fn english_lemma<'a>(tables: &'a Tables, token: Token<'a>) -> Cow<'a, str> {
    if is_english_base_form(token) { lower(token.text()) } else { lemma(tables, token) }
}

/// Whether the token's features say that it is not inflected.
fn is_english_base_form(token: Token<'_>) -> bool {
    let features = token.morph();
    let value =
        |name: &str| fields(features).find(|(field, _)| *field == name).map(|(_, value)| value);
    let is_base_of_class = match token.pos().as_str() {
        "NOUN" => value("Number") == Some("Sing"),
        // Of the present tense, only the form in -s has a number.
        "VERB" => {
            value("VerbForm") == Some("Fin")
                && value("Tense") == Some("Pres")
                && value("Number").is_none()
        }
        _ => false,
    };
    is_base_of_class
        || matches!(value("VerbForm"), Some("Inf" | "None"))
        || value("Degree") == Some("Pos")
}

pub(super) fn lemma<'a>(tables: &'a Tables, token: Token<'a>) -> Cow<'a, str> {
    let word = lower(token.text());
    if is_unclassified(token) {
        return word;
    }
    let class = tables.word_class(token.pos().as_str());
    if class.is_empty() {
        return if token.pos() == "PROPN" { token.text().into() } else { word };
    }

    let forms = forms_by(class.rules, &word);
    let is_plausible = |form: &String| class.knows(form) || !is_alpha(form);
    // Of the exceptions that the rules do not find too, the last listed wins.
    let exceptions = class.exceptions(&word);
    for (position, exception) in exceptions.iter().enumerate().rev() {
        let is_found_by_rule = forms.contains(exception) && is_plausible(exception);
        if !is_found_by_rule && !exceptions[..position].contains(exception) {
            return exception.into();
        }
    }
    let known = forms.iter().find(|form| class.knows(form));
    match known.or_else(|| forms.iter().find(|form| !is_alpha(form))).or(forms.first()) {
        Some(form) => form.clone().into(),
        None => token.text().into(),
    }
}

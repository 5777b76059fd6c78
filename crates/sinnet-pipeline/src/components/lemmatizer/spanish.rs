//! Spanish lemmas: by rules that a word's part of speech and features select.

use std::borrow::Cow;

use sinnet::{Error, Result};
use sinnet_text::Token;
use sinnet_text::characters::lower;
use sinnet_text::morphology::single_features;

use super::tables::{Rule, Tables, WordClass, is_unclassified, replace_ending};

/// The pronouns that can be attached to a verb, as in `dámelo`. The longest come first.
const CLITICS: [&str; 11] = ["las", "les", "los", "nos", "la", "le", "lo", "me", "os", "se", "te"];
const MAX_CLITICS: usize = 4;
const PERSONAL_PRONOUN: &str = "PronType=Prs";

/// spaCy reads these rules as regular expressions. All that it ships are plain text.
pub(super) fn check_rules(tables: &Tables) -> Result<()> {
    let is_special = |character| r"\.^$*+?()[]{}|".contains(character);
    let mut rules = tables.lemma_rules.values().flatten();
    match rules.find(|(old, new)| old.contains(is_special) || new.contains('\\')) {
        Some(rule) => Err(Error::invalid(format!("the rule {rule:?} is not plain text"))),
        None => Ok(()),
    }
}

pub(super) fn lemma<'a>(tables: &'a Tables, token: Token<'a>) -> Cow<'a, str> {
    let word = lower(token.text());
    let pos = token.pos().as_str();
    if is_unclassified(token) {
        return word;
    }
    let inflects = matches!(pos, "ADJ" | "ADV" | "AUX" | "DET" | "NOUN" | "NUM" | "PRON" | "VERB");
    if !inflects {
        let has_capital_of_sentence = token.is_sent_start() == Some(true) && pos != "PROPN";
        return if has_capital_of_sentence { word } else { token.text().into() };
    }
    if let Some(exception) = tables.word_class(pos).exceptions(&word).first() {
        return exception.into();
    }

    let pos = if pos == "AUX" { "VERB" } else { pos };
    let features: Vec<String> = single_features(token.morph()).collect();
    let rules = tables.rules_for(pos, &features);
    let analysis = Analysis { tables, features, rules, class: tables.word_class(pos) };
    Cow::Owned(match pos {
        "ADJ" | "NOUN" => analysis.noun_or_adjective(&word),
        "ADV" => analysis.fixed_form(&["adverbs"], &word).unwrap_or(word.into()),
        "DET" => analysis.determiner(&word),
        "NUM" => analysis.fixed_form(&["num"], &word).unwrap_or_else(|| plain_number(&word)),
        "PRON" => analysis.pronoun(&word),
        _ if analysis.has(PERSONAL_PRONOUN) => analysis.verb_with_clitics(&word),
        _ => analysis.verb(&word),
    })
}

/// A word's features, with the rules and the known lemmas that they select.
struct Analysis<'a> {
    tables: &'a Tables,
    features: Vec<String>,
    rules: &'a [Rule],
    class: WordClass<'a>,
}

impl Analysis<'_> {
    fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|own| own == feature)
    }

    /// The lemma that one of these lists gives for the whole word.
    fn fixed_form(&self, lists: &[&str], word: &str) -> Option<String> {
        let mut rules = lists.iter().flat_map(|name| self.tables.rules(name));
        rules.find(|(form, _)| form == word).map(|(_, lemma)| lemma.clone())
    }

    /// The first of the forms that is a known lemma, or else the first, or else `word`.
    fn choose(&self, forms: &[String], word: &str) -> String {
        let known = forms.iter().find(|form| self.class.knows(form));
        known.or(forms.first()).map_or(word, String::as_str).into()
    }

    fn noun_or_adjective(&self, word: &str) -> String {
        let mut forms = changed_forms(self.rules, word);
        // A plural's extra syllable can add a written accent, as in `jóvenes`.
        if self.has("Number=Plur") {
            let mut without_accents = Vec::new();
            for form in forms.iter().filter(|form| form.ends_with(['n', 's'])) {
                let accents = self.tables.rules("accents").iter();
                without_accents
                    .extend(accents.map(|(accented, plain)| form.replace(accented, plain)));
            }
            forms.extend(without_accents);
        }
        self.choose(&forms, word)
    }

    fn determiner(&self, word: &str) -> String {
        if let Some(lemma) = self.fixed_form(&["det", "det_and_pron_fixed"], word) {
            return lemma;
        }
        // Here a rule that does not apply puts the word itself in line, ahead of later rules' forms.
        let rules = self.tables.rules("det_and_pron_general").iter();
        let mut forms: Vec<String> =
            rules.map(|rule| replace_ending(word, rule).unwrap_or(word.into())).collect();
        forms.push(word.into());
        self.choose(&forms, word)
    }

    fn pronoun(&self, word: &str) -> String {
        if let Some(lemma) = self.fixed_form(&["pron", "det_and_pron_fixed"], word) {
            return lemma;
        }
        let mut forms = changed_forms(self.tables.rules("det_and_pron_general"), word);
        forms.push(word.into());
        self.choose(&forms, word)
    }

    fn verb(&self, word: &str) -> String {
        let mut forms = changed_forms(self.rules, word);
        let changed_stems: Vec<String> =
            forms.iter().flat_map(|form| self.with_other_stems(form)).collect();
        forms.extend(changed_stems);
        self.choose(&forms, word)
    }

    /// The forms with a change of the stem's vowel undone, as from `pidir` to `pedir`.
    fn with_other_stems(&self, form: &str) -> Vec<String> {
        let mut forms = Vec::new();
        for (vowel, original) in self.tables.rules("voc_alt_1") {
            // Only a single letter is looked for at each of its places.
            let places = form.match_indices(vowel.as_str()).filter(|_| vowel.chars().count() == 1);
            for (start, _) in places {
                forms.push([&form[..start], original, &form[start + vowel.len()..]].concat());
            }
        }
        for (vowels, original) in self.tables.rules("voc_alt_2") {
            forms.push(form.replacen(vowels, original, 1));
        }
        forms
    }

    /// The lemmas of the verb and of each attached pronoun, with spaces between them.
    fn verb_with_clitics(&self, word: &str) -> String {
        let mut stem = word;
        let mut clitics = Vec::new();
        while clitics.len() < MAX_CLITICS
            && let Some(clitic) = CLITICS.into_iter().find(|clitic| stem.ends_with(clitic))
        {
            stem = &stem[..stem.len() - clitic.len()];
            clitics.insert(0, clitic);
        }
        let mut verb = stem.to_owned();
        for (accented, plain) in self.tables.rules("accents") {
            verb = verb.replace(accented, plain);
        }

        let exception =
            |pos, word: &str| self.tables.word_class(pos).exceptions(word).first().cloned();
        let verb = exception("VERB", &verb).unwrap_or_else(|| self.verb(&verb));
        let lemma_of = |clitic| exception("PRON", clitic).unwrap_or_else(|| self.pronoun(clitic));
        let pronouns: Vec<String> = clitics.into_iter().map(lemma_of).collect();
        format!("{verb} {}", pronouns.join(" "))
    }
}

/// What each of the rules makes of `word`, where that is something else.
fn changed_forms(rules: &[Rule], word: &str) -> Vec<String> {
    rules.iter().filter_map(|rule| replace_ending(word, rule)).filter(|form| form != word).collect()
}

/// A number without its thousands' points, and with a decimal point: `1.234,5` is `1234.5`.
fn plain_number(word: &str) -> String {
    let whole_part = word.split(',').next().unwrap_or(word);
    let has_thousands = whole_part
        .rsplit_once('.')
        .is_some_and(|(_, last)| last.len() == 3 && last.bytes().all(|byte| byte.is_ascii_digit()));
    let digits = if has_thousands { word.replace('.', "") } else { word.into() };
    digits.replace(',', ".")
}

//! Entities from lists of phrases and from token patterns.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value as Json;
use sinnet::{Error, Result};
use sinnet_base::text::Lines;
use sinnet_text::{Attribute, Doc, Label, Matcher, PhraseMatcher, TokenRange};

use super::{Component, Setup, in_text, sorted_labels};

const STOCK_FUZZY_COMPARE: &str = "spacy.levenshtein_compare.v1";
/// How many phrases are annotated at a time, if they must be.
const PHRASES_AT_A_TIME: usize = 4096;

struct EntityRuler {
    matcher: Matcher,
    phrases: PhraseMatcher,
    /// What a phrase's tokens are compared by.
    phrase_attribute: Attribute,
    /// The label and the id of each rule.
    rules: Vec<(Label, Label)>,
    /// Whether its matches replace the entities that they overlap.
    overwrites: bool,
    /// The phrases that are listed again with another label or id.
    ambiguous: Vec<String>,
}

/// A line of `patterns.jsonl`.
#[derive(Deserialize)]
struct SavedRule {
    label: Label,
    /// A phrase, or a list with an object for each token.
    pattern: Json,
    id: Option<Label>,
}

pub(super) fn load(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    let fuzzy_compare = &setup.settings["matcher_fuzzy_compare"];
    if !fuzzy_compare.is_null() && fuzzy_compare["@misc"] != STOCK_FUZZY_COMPARE {
        return Err(Error::invalid(format!(
            "Sinnet lacks the matcher_fuzzy_compare {fuzzy_compare}"
        )));
    }
    let phrase_attribute = match &setup.settings["phrase_matcher_attr"] {
        Json::Null => Attribute::Orth,
        Json::String(name) => Attribute::from_name(name)?,
        id => Attribute::from_name(&id.to_string())?,
    };
    setup.vocab().check_attribute(phrase_attribute)?;
    let mut ruler = EntityRuler {
        matcher: Matcher::new(setup.vocab().clone()),
        phrases: PhraseMatcher::default(),
        phrase_attribute,
        rules: Vec::new(),
        overwrites: setup.settings["overwrite"] == true,
        ambiguous: Vec::new(),
    };

    let mut phrases = Vec::new();
    let file = setup.file("patterns.jsonl");
    let (reader, _) = file.open()?;
    let mut lines = Lines::new(reader, &file.path().to_string_lossy());
    while let Some(line) = lines.next_line()? {
        if !line.is_blank() {
            ruler
                .add(&line.text, &mut phrases)
                .map_err(|error| lines.locate(line.number, error))?;
        }
    }
    for phrases in phrases.chunks(PHRASES_AT_A_TIME) {
        ruler.add_phrases(setup, phrases)?;
    }
    Ok(Arc::new(ruler))
}

impl EntityRuler {
    /// Adds the rule on a line. If it has a phrase, that goes to `phrases` with the rule's number.
    fn add(&mut self, line: &str, phrases: &mut Vec<(usize, String)>) -> Result<()> {
        let saved: SavedRule = serde_json::from_str(line).map_err(Error::invalid)?;
        if !saved.label.is_set() {
            return Err(Error::invalid("the pattern has an empty label"));
        }
        let rule = self.rules.len();
        self.rules.push((saved.label, saved.id.unwrap_or_default()));
        match saved.pattern {
            Json::String(phrase) => phrases.push((rule, phrase)),
            tokens => self.matcher.add(rule, &tokens)?,
        }
        Ok(())
    }

    fn add_phrases(&mut self, setup: &Setup<'_>, phrases: &[(usize, String)]) -> Result<()> {
        let attribute = self.phrase_attribute;
        let texts: Vec<&str> = phrases.iter().map(|(_, text)| text.as_str()).collect();
        let docs = if attribute.is_annotation() || attribute == Attribute::Norm {
            setup.earlier.process_all(&texts)?
        } else {
            texts
                .iter()
                .map(|text| setup.earlier.tokenizer().tokenize(text))
                .collect::<Result<_>>()?
        };
        for ((rule, _), doc) in phrases.iter().zip(&docs) {
            expect_annotation(doc, attribute)?;
            let first_rule = self.phrases.add(*rule, ids_of(doc, attribute)?);
            if self.rules[first_rule] != self.rules[*rule] {
                self.ambiguous.push(doc.text().into());
            }
        }
        Ok(())
    }

    /// The matches that become entities: the longest first, then the leftmost, then the first listed.
    fn choose(&self, doc: &Doc) -> Result<Vec<TokenRange>> {
        for &attribute in self.matcher.compared_attributes() {
            expect_annotation(doc, attribute)?;
        }
        let mut matches = self.matcher.find(doc)?;
        matches.extend(self.phrases.find(&ids_of(doc, self.phrase_attribute)?));
        matches.sort_by_key(|found| (Reverse(found.tokens.len()), found.tokens.start, found.rule));

        let mut is_taken = vec![false; doc.len()];
        let mut chosen = Vec::new();
        for found in matches {
            // A longer match cannot lie strictly inside this one, so its ends tell.
            if is_taken[found.tokens.start] || is_taken[found.tokens.end - 1] {
                continue;
            }
            let mut tokens = doc.span(found.tokens.clone()).tokens();
            if !self.overwrites && tokens.any(|token| token.ent_type().is_set()) {
                continue;
            }
            is_taken[found.tokens.clone()].fill(true);
            let (label, id) = self.rules[found.rule];
            chosen.push(TokenRange { tokens: found.tokens, label, id });
        }
        for earlier in doc.ents() {
            if !is_taken[earlier.start()..earlier.end()].contains(&true) {
                chosen.push(earlier.to_range());
            }
        }
        Ok(chosen)
    }
}

fn ids_of(doc: &Doc, attribute: Attribute) -> Result<Vec<u64>> {
    doc.tokens().map(|token| token.id(attribute)).collect()
}

/// Fails, as spaCy does, if no component has given an attribute that a pattern must match.
fn expect_annotation(doc: &Doc, attribute: Attribute) -> Result<()> {
    use Attribute::{Dep, Lemma, Morph, Pos, Tag};

    if matches!(attribute, Tag | Pos | Morph | Lemma | Dep) && !doc.has_annotation(attribute) {
        let name = attribute.name();
        return Err(Error::invalid(format!(
            "its patterns read {name}, which no component before it has set"
        )));
    }
    Ok(())
}

impl Component for EntityRuler {
    fn annotate(&self, docs: &mut [Doc]) -> Result<()> {
        for doc in docs {
            let entities = self.choose(doc).map_err(|error| in_text(doc, error))?;
            doc.set_ents(&entities)?;
        }
        Ok(())
    }

    fn warning(&self) -> Option<String> {
        let example = self.ambiguous.first()?;
        Some(format!(
            "{} of its phrases, such as {example:?}, repeat an earlier one with another label or id. \
             Sinnet takes the first, where spaCy takes any of them",
            self.ambiguous.len()
        ))
    }

    fn labels(&self) -> Vec<Label> {
        sorted_labels(self.rules.iter().map(|&(label, _)| label))
    }
}

//! Rules that set a token's attributes. English gets its parts of speech and features from these.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value as Json};
use sinnet::{Error, Result};
use sinnet_text::{Attribute, Doc, Label, Matcher, morphology, symbol_name};

use super::{Component, Setup, in_text};

struct AttributeRuler {
    matcher: Matcher,
    actions: Vec<Action>,
}

/// What a rule does to a match.
struct Action {
    /// Which of its tokens is changed. A negative index counts from the end.
    index: isize,
    values: Vec<(Attribute, Label)>,
}

#[derive(Deserialize)]
struct SavedRule {
    patterns: Vec<Json>,
    attrs: Map<String, Json>,
    #[serde(default)]
    index: isize,
}

pub(super) fn load(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    let file = setup.file("patterns");
    // An attribute may be named by its id, and going through JSON turns such keys into digits.
    let saved: Vec<serde_value::Value> = file.msgpack()?;
    let mut ruler =
        AttributeRuler { matcher: Matcher::new(setup.vocab().clone()), actions: Vec::new() };
    for (position, rule) in saved.iter().enumerate() {
        let rule =
            serde_json::to_value(rule).and_then(serde_json::from_value).map_err(Error::invalid);
        let added = rule.and_then(|rule| ruler.add(rule));
        added.map_err(|error| {
            error.at(format!("{}, rule {}", file.path().display(), position + 1))
        })?;
    }
    Ok(Arc::new(ruler))
}

impl AttributeRuler {
    fn add(&mut self, rule: SavedRule) -> Result<()> {
        for pattern in &rule.patterns {
            self.matcher.add(self.actions.len(), pattern)?;
        }
        let values = rule.attrs.iter().map(|(name, value)| parse_value(name, value));
        self.actions.push(Action { index: rule.index, values: values.collect::<Result<_>>()? });
        Ok(())
    }

    /// All rules match first, so none sees another's result. Then later rules win.
    fn apply(&self, doc: &mut Doc) -> Result<()> {
        for found in self.matcher.find(doc)? {
            let action = &self.actions[found.rule];
            let origin = if action.index < 0 { found.tokens.end } else { found.tokens.start };
            let index = origin.checked_add_signed(action.index);
            let Some(index) = index.filter(|index| found.tokens.contains(index)) else {
                let text = doc.span(found.tokens).text();
                let rule = found.rule + 1;
                let message =
                    format!("the match {text:?} of rule {rule} has no token {}", action.index);
                return Err(Error::invalid(message));
            };
            for &(attribute, value) in &action.values {
                set(doc, index, attribute, value)?;
            }
        }
        Ok(())
    }
}

fn parse_value(name: &str, value: &Json) -> Result<(Attribute, Label)> {
    use Attribute::{Dep, Lemma, Morph, Norm, Pos, Tag};

    let attribute = Attribute::from_name(name)?;
    if !matches!(attribute, Tag | Pos | Morph | Dep | Lemma | Norm) {
        return Err(Error::invalid(format!(
            "Sinnet's attribute ruler cannot set {}",
            attribute.name()
        )));
    }
    let text = value.as_str().or(value.as_u64().and_then(symbol_name));
    let text = text.ok_or_else(|| Error::mismatch(format!("a string for {name}"), value))?;
    let label = if attribute == Morph { morphology::normalize(text)? } else { Label::new(text) };
    Ok((attribute, label))
}

impl Component for AttributeRuler {
    fn annotate(&self, docs: &mut [Doc]) -> Result<()> {
        for doc in docs {
            self.apply(doc).map_err(|error| in_text(doc, error))?;
        }
        Ok(())
    }
}

fn set(doc: &mut Doc, index: usize, attribute: Attribute, value: Label) -> Result<()> {
    match attribute {
        Attribute::Tag => doc.annotation_mut(index).tag = value,
        Attribute::Pos => doc.annotation_mut(index).pos = value,
        Attribute::Morph => doc.annotation_mut(index).morph = value,
        Attribute::Dep => doc.annotation_mut(index).dep = value,
        Attribute::Lemma => doc.set_lemma(index, value.as_str())?,
        Attribute::Norm => doc.set_norm(index, value.as_str())?,
        _ => unreachable!("loading refuses other attributes"),
    }
    Ok(())
}

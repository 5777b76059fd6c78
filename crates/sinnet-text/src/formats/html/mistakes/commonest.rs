//! The mistakes that are made again and again, each with a few examples.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Case;
use super::excerpts::{MAX_ITEMS, Side, abridged, example_line, label_html, mark};
use super::wording::Subject;
use crate::scores::{Item, Metric, Mistake, MistakeKind};
use crate::{Attribute, Span};

const MAX_ROWS: usize = 25;
const MAX_EXAMPLES: usize = 8;

#[derive(Default)]
pub(super) struct Commonest(BTreeMap<Confusion, Occurrences>);

/// What makes two mistakes the same. Both sides are HTML.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Confusion {
    kind: MistakeKind,
    gold: String,
    predicted: String,
}

#[derive(Default)]
struct Occurrences {
    count: usize,
    /// The first few, as HTML.
    examples: String,
}

impl Commonest {
    pub(super) fn add(&mut self, case: &Case<'_>, metric: &Metric, mistake: &Mistake) {
        let [gold, predicted] = Side::BOTH.map(|side| describe(case, metric, mistake, side));
        let confusion = Confusion { kind: mistake.kind, gold, predicted };
        let occurrences = self.0.entry(confusion).or_default();
        occurrences.count += 1;
        if occurrences.count <= MAX_EXAMPLES {
            append!(occurrences.examples, "<p>{}</p>\n", example_line(case, mistake));
        }
    }

    pub(super) fn append_to(&self, html: &mut String, subject: Subject) {
        // The other subjects have lists, in which a mistake that is made once can be found.
        let has_list = subject != Subject::Values;
        let mut rows = Vec::from_iter(&self.0);
        rows.retain(|(_, occurrences)| occurrences.count > 1 || !has_list);
        if rows.is_empty() {
            return;
        }
        rows.sort_by_key(|(_, occurrences)| Reverse(occurrences.count));
        let (shown, rarer) = rows.split_at(rows.len().min(MAX_ROWS));

        *html += "<h3>The commonest mistakes</h3>\n<div class=\"headings\"><small>times</small>\
                  <small>kind</small><small>gold</small><small>predicted</small></div>\n";
        for (Confusion { kind, gold, predicted }, Occurrences { count, examples }) in shown {
            let (name, _) = subject.describe(*kind);
            append!(
                html,
                "<details class=\"common\"><summary><b>{count}</b><span>{name}</span>\
                 <span>{gold}</span><span>{predicted}</span></summary>\n{examples}"
            );
            if *count > MAX_EXAMPLES {
                append!(html, "<p class=\"note\">And {} more.</p>\n", count - MAX_EXAMPLES);
            }
            *html += "</details>\n";
        }
        if !has_list && !rarer.is_empty() {
            let count: usize = rarer.iter().map(|(_, occurrences)| occurrences.count).sum();
            append!(html, "<p class=\"note\">Rarer mistakes left out: {count}.</p>\n");
        }
    }
}

/// What one side has where the mistake is, as HTML.
fn describe(case: &Case<'_>, metric: &Metric, mistake: &Mistake, side: Side) -> String {
    let tokens = side.span_at(case, mistake.gold_tokens());
    let items = side.items(mistake).iter().take(MAX_ITEMS);
    let mark_item = |item: &Item| {
        let text = tokens.doc().span(item.tokens.clone()).text();
        mark(side.name(), text, item.label)
    };
    let parts: Vec<String> = match metric {
        Metric::Arcs => describe_tokens(tokens, Attribute::Dep, mistake.kind),
        Metric::Accuracy(attribute) => describe_tokens(tokens, *attribute, mistake.kind),
        Metric::ExclusiveCats { .. } | Metric::MultilabelCats { .. } => {
            items.map(|item| label_html(item.label)).collect()
        }
        _ => items.map(mark_item).collect(),
    };
    if parts.is_empty() { "–".into() } else { parts.join(" ") }
}

/// Their values, or their texts if it is those that differ.
fn describe_tokens(tokens: Span<'_>, attribute: Attribute, kind: MistakeKind) -> Vec<String> {
    let mut parts = Vec::new();
    for token in tokens.tokens().take(MAX_ITEMS) {
        let value = token.string(attribute).unwrap_or_default();
        if kind == MistakeKind::OtherTokens {
            parts.push(mark("", token.text(), ""));
        } else if !value.is_empty() {
            parts.push(format!("<bdi>{}</bdi>", abridged(&value)));
        }
    }
    parts
}

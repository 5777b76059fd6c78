//! A sentence with wrong arcs: a table of them, and the gold tree above the predicted one.

use std::ops::Range;

use super::Case;
use super::excerpts::{MAX_ITEMS, Side, abridged, label_html};
use crate::formats::html::tree::Tree;
use crate::scores::{Mistake, MistakeKind};
use crate::{Span, Token};

/// A longer sentence is drawn in pieces.
const MAX_TREE_TOKENS: usize = 100;
// As in the style sheet.
const GOLD_COLOR: &str = "#0d9668";
const PREDICTED_COLOR: &str = "#e0453a";

pub(super) struct WrongSentence<'a> {
    gold_tokens: Range<usize>,
    mistakes: &'a [Mistake],
}

/// The gold sentences in which any of `mistakes` starts.
pub(super) fn sentences_with<'a>(
    case: &Case<'_>,
    mut mistakes: &'a [Mistake],
) -> Vec<WrongSentence<'a>> {
    let gold = case.comparison.gold();
    let mut wrong = Vec::new();
    for sentence in gold.sents().unwrap_or_else(|_| vec![gold.as_span()]) {
        for start in (sentence.start()..sentence.end()).step_by(MAX_TREE_TOKENS) {
            let end = sentence.end().min(start + MAX_TREE_TOKENS);
            let count = mistakes.partition_point(|mistake| mistake.gold_tokens().start < end);
            let (within, later) = mistakes.split_at(count);
            if !within.is_empty() {
                wrong.push(WrongSentence { gold_tokens: start..end, mistakes: within });
            }
            mistakes = later;
        }
    }
    wrong
}

impl WrongSentence<'_> {
    pub(super) fn to_html(&self, case: &Case<'_>) -> String {
        let mut html = case.place(self.gold_tokens.start);
        // The drawings lack the arcs from other sentences, which the table has.
        html += "<table class=\"arcs\"><tr><th>word<th>gold<th>predicted\n";
        for mistake in self.mistakes {
            let [gold, predicted] =
                Side::BOTH.map(|side| side.span_at(case, mistake.gold_tokens()));
            append!(
                html,
                "<tr><td><bdi>{}</bdi><td>{}<td>{}\n",
                abridged(gold.text()),
                describe_arcs(gold, mistake.kind),
                describe_arcs(predicted, mistake.kind)
            );
        }
        html += "</table>\n<div class=\"drawing\">";
        for (side, color) in Side::BOTH.into_iter().zip([GOLD_COLOR, PREDICTED_COLOR]) {
            let svg = self.draw(case, side, color).to_svg(0);
            append!(html, "<span class=\"side\">{}</span>{svg}", side.name());
        }
        html + "</div>"
    }

    fn draw(&self, case: &Case<'_>, side: Side, color: &'static str) -> Tree {
        let whole = side.span_at(case, self.gold_tokens.clone());
        // The tokenizer can cut one gold token into any number.
        let start = whole.start();
        let end = whole.end().min(start + 2 * MAX_TREE_TOKENS);
        let mut marked = Vec::new();
        for mistake in self.mistakes {
            let wrong = side.span_at(case, mistake.gold_tokens());
            marked.extend(
                (wrong.start().max(start)..wrong.end().min(end)).map(|index| index - start),
            );
        }
        Tree::new(whole.doc().span(start..end), &[]).with_marked(marked, color)
    }
}

/// Each token's relation and head, after its own text if the two sides have different tokens.
fn describe_arcs(tokens: Span<'_>, kind: MistakeKind) -> String {
    let mut parts = Vec::new();
    for token in tokens.tokens().take(MAX_ITEMS) {
        let mut part = String::new();
        if kind == MistakeKind::OtherTokens {
            append!(part, "<bdi>{}</bdi>: ", abridged(token.text()));
        }
        parts.push(part + &describe_arc(token));
    }
    parts.join("<br>")
}

fn describe_arc(token: Token<'_>) -> String {
    if !token.dep().is_set() {
        return "unknown".into();
    }
    let relation = format!("<b>{}</b>", label_html(token.dep().as_str()));
    if token.is_root() {
        return relation;
    }
    format!("{relation} of <bdi>{}</bdi>", abridged(token.head().text()))
}

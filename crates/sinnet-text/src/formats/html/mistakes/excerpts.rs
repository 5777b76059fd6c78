//! A mistake in its context, as HTML. Whatever comes from the data is escaped and cut to size here.

use std::ops::Range;

use super::Case;
use crate::Span;
use sinnet_base::text::escape;

use crate::formats::html::look::short_label;
use crate::scores::{Item, Mistake};

/// How many spans or labels of one mistake are shown on each side.
pub(super) const MAX_ITEMS: usize = 6;
/// How many tokens are shown before a mistake, and after it.
const CONTEXT_TOKENS: usize = 8;
/// How many characters of a long text are shown at each of its ends.
const END_CHARS: usize = 120;

#[derive(Clone, Copy)]
pub(super) enum Side {
    Gold,
    Predicted,
}

impl Side {
    pub(super) const BOTH: [Self; 2] = [Self::Gold, Self::Predicted];

    /// Its caption, which is also its class in the style sheet.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Gold => "gold",
            Self::Predicted => "predicted",
        }
    }

    pub(super) fn items(self, mistake: &Mistake) -> &[Item] {
        match self {
            Self::Gold => &mistake.gold,
            Self::Predicted => &mistake.predicted,
        }
    }

    /// This side's tokens for a range of gold ones.
    pub(super) fn span_at<'a>(self, case: &Case<'a>, gold_tokens: Range<usize>) -> Span<'a> {
        let comparison = case.comparison;
        match self {
            Self::Gold => comparison.gold().span(gold_tokens),
            Self::Predicted => {
                comparison.predicted().span(comparison.alignment().sources_of(gold_tokens))
            }
        }
    }

    fn row(self, content: &str) -> String {
        let name = self.name();
        format!(
            "<div class=\"row\"><span class=\"side\">{name}</span><div dir=\"auto\">{content}</div></div>"
        )
    }
}

/// A text, without its middle if it is long.
pub(super) fn abridged(text: &str) -> String {
    let head_end = text.char_indices().nth(END_CHARS);
    let tail_start = text.char_indices().nth_back(END_CHARS);
    match (head_end, tail_start) {
        (Some((end, _)), Some((start, _))) if end < start => {
            format!("{} […] {}", escape(&text[..end]), escape(&text[start..]))
        }
        _ => escape(text),
    }
}

pub(super) fn label_html(label: &str) -> String {
    format!("<bdi>{}</bdi>", escape(&short_label(label)))
}

/// A highlighted text, followed by its label if it has one. Without a class it is grey.
pub(super) fn mark(class: &str, text: &str, label: &str) -> String {
    let text = if text.trim().is_empty() { "␣".into() } else { abridged(text) };
    let label = if label.is_empty() { "".into() } else { format!("<b>{}</b>", label_html(label)) };
    format!("<mark class=\"{class}\">{text}{label}</mark>")
}

/// A span to highlight in a line.
struct Highlight {
    tokens: Range<usize>,
    class: &'static str,
    label: &'static str,
}

/// Highlights that do not overlap, so that one line can show them.
#[derive(Default)]
struct Line(Vec<Highlight>);

impl Line {
    fn has_room(&self, tokens: &Range<usize>) -> bool {
        let is_apart =
            |other: &Range<usize>| other.end <= tokens.start || tokens.end <= other.start;
        self.0.iter().all(|other| is_apart(&other.tokens))
    }

    /// The text of `window`, or more if a highlight reaches beyond it.
    fn into_html(mut self, window: Span<'_>) -> String {
        let doc = window.doc();
        self.0.sort_by_key(|highlight| (highlight.tokens.start, highlight.tokens.end));
        let start = self.0.iter().map(|shown| shown.tokens.start).fold(window.start(), usize::min);
        let end = self.0.iter().map(|shown| shown.tokens.end).fold(window.end(), usize::max);
        let bytes = doc.span(start..end).bytes();

        let mut html = String::from(if start > 0 { "… " } else { "" });
        let mut position = bytes.start;
        for Highlight { tokens, class, label } in self.0 {
            let span = doc.span(tokens);
            html += &abridged(&doc.text()[position..span.bytes().start]);
            html += &mark(class, span.text(), label);
            position = span.bytes().end;
        }
        // An empty span may lie after the last token's space.
        html += &abridged(&doc.text()[position..bytes.end.max(position)]);
        html + if end < doc.len() { " …" } else { "" }
    }
}

/// The gold tokens of a mistake, and some on each side.
fn context_of(case: &Case<'_>, mistake: &Mistake) -> Range<usize> {
    let tokens = mistake.gold_tokens();
    let end = case.comparison.gold().len().min(tokens.end + CONTEXT_TOKENS);
    tokens.start.saturating_sub(CONTEXT_TOKENS)..end
}

/// One line of the gold text with the place of the mistake highlighted, and its file and line.
pub(super) fn example_line(case: &Case<'_>, mistake: &Mistake) -> String {
    let gold = case.comparison.gold();
    let tokens = mistake.gold_tokens();
    let place = case.place(tokens.start);
    // A category is of the whole text.
    let text = if tokens.is_empty() {
        abridged(gold.text())
    } else {
        let line = Line(vec![Highlight { tokens, class: "", label: "" }]);
        line.into_html(gold.span(context_of(case, mistake)))
    };
    format!("<bdi>{text}</bdi> {place}")
}

/// The gold line above the predicted one, with the entities nearby in grey.
pub(super) fn entity_entry(case: &Case<'_>, mistake: &Mistake) -> String {
    both_sides(case, mistake, |window| window.ents())
}

/// The gold lines above the predicted ones.
pub(super) fn span_entry(case: &Case<'_>, mistake: &Mistake) -> String {
    both_sides(case, mistake, |_| Vec::new())
}

fn both_sides(
    case: &Case<'_>,
    mistake: &Mistake,
    neighbors_in: fn(Span<'_>) -> Vec<Span<'_>>,
) -> String {
    let mut html = case.place(mistake.gold_tokens().start);
    for side in Side::BOTH {
        let window = side.span_at(case, context_of(case, mistake));
        let items = side.items(mistake);
        let mut lines = vec![Line::default()];
        for Item { tokens, label, .. } in items.iter().take(MAX_ITEMS) {
            let highlight = Highlight { tokens: tokens.clone(), class: side.name(), label };
            match lines.iter_mut().find(|line| line.has_room(tokens)) {
                Some(line) => line.0.push(highlight),
                None => lines.push(Line(vec![highlight])),
            }
        }
        for span in neighbors_in(window).into_iter().take(2 * CONTEXT_TOKENS) {
            let tokens = span.start()..span.end();
            if lines[0].has_room(&tokens) {
                lines[0].0.push(Highlight { tokens, class: "", label: span.label().as_str() });
            }
        }
        for line in lines {
            html += &side.row(&line.into_html(window));
        }
        html += &note_on_left_out(items);
    }
    html
}

fn note_on_left_out(items: &[Item]) -> String {
    match items.len().saturating_sub(MAX_ITEMS) {
        0 => String::new(),
        count => format!("<p class=\"note\">And {count} more.</p>"),
    }
}

/// A text, and the labels that only one side gives it, each with its predicted score.
pub(super) fn category_entry(case: &Case<'_>, mistake: &Mistake) -> String {
    let gold = case.comparison.gold();
    let scores = case.comparison.predicted().cats();
    let mut html = format!("{}<p dir=\"auto\">{}</p>", case.place(0), abridged(gold.text()));
    if gold.cats().is_empty() {
        html +=
            "<p class=\"note\">This text has no gold categories, so any prediction is wrong.</p>";
    }
    for side in Side::BOTH {
        let items = side.items(mistake);
        let mut labels = String::new();
        for item in items.iter().take(MAX_ITEMS) {
            labels += &mark(side.name(), item.label, "");
            if let Some((_, score)) = scores.iter().find(|(label, _)| *label == item.label) {
                append!(labels, " <small>scored {score:.2}</small> ");
            }
        }
        if !items.is_empty() {
            html += &side.row(&labels);
        }
        html += &note_on_left_out(items);
    }
    html
}

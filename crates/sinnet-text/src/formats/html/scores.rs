//! The lists under a document's text: its categories and its groups of spans.

use sinnet_base::text::shortened;

use sinnet_base::text::escape;

use super::look::{LABEL_STYLE, color_of};
use crate::{Doc, Span};

/// Spans may overlap, so their whole texts could take room that is quadratic in the document.
const MAX_SPAN_CHARS: usize = 100;
const LIST_STYLE: &str = "display:flex;flex-wrap:wrap;align-items:baseline;gap:.4em;margin:.6em 0";
const CHIP_STYLE: &str = "padding:.1em .55em;border-radius:4px;font-size:.9em";

/// Each category, the likeliest first, filled as far as its score.
pub(super) fn append_categories(html: &mut String, doc: &Doc) {
    let mut categories = doc.cats().to_vec();
    if categories.is_empty() {
        return;
    }
    categories.sort_by(|a, b| b.1.total_cmp(&a.1));
    append!(html, "<div style=\"{LIST_STYLE}\">");
    for (label, score) in categories {
        let percent = (100.0 * score).clamp(0.0, 100.0);
        append!(
            html,
            "<span style=\"{CHIP_STYLE};background:linear-gradient(90deg,#3b82f666 {percent:.0}%,\
             #8882 0)\"><bdi>{}</bdi> <b>{score:.2}</b></span>",
            escape(label.as_str())
        );
    }
    *html += "</div>\n";
}

/// The spans of each group that start within `shown`, with their labels and scores.
pub(super) fn append_span_groups(html: &mut String, shown: Span<'_>) {
    let doc = shown.doc();
    for group in doc.span_groups() {
        let name = escape(&group.name);
        append!(html, "<div style=\"{LIST_STYLE}\"><span style=\"opacity:.7\">{name}</span>");
        for (index, range) in group.spans.iter().enumerate() {
            if range.tokens.start >= shown.end() {
                continue;
            }
            append!(
                html,
                "<span style=\"{CHIP_STYLE};background:{}33\"><bdi>{}</bdi> \
                 <span style=\"{LABEL_STYLE}\">{}</span>",
                color_of(range.label),
                escape(&shortened(doc.span_of(range).text(), MAX_SPAN_CHARS, "…")),
                escape(range.label.as_str())
            );
            if let Some(score) = group.scores.get(index) {
                append!(html, " {score:.2}");
            }
            *html += "</span>";
        }
        *html += "</div>\n";
    }
}

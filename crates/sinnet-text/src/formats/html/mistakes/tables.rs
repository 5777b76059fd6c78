//! The tables of scores and counts.

use std::cmp::Reverse;

use super::excerpts::label_html;
use super::section::{KindCounts, Section};
use crate::scores::{Counts, Summary};

const MAX_LABELS: usize = 200;
const SCORE_HEADINGS: &str = "<th>precision<th>recall<th>F1<th>gold";

/// A row for each section, with a link to it.
pub(super) fn append_overview(html: &mut String, sections: &[(&Section, Summary)]) {
    append!(html, "<table>\n<tr><th>{SCORE_HEADINGS}<th>mistakes\n");
    for (number, (section, summary)) in sections.iter().enumerate() {
        append!(
            html,
            "<tr><td><a href=\"#part-{number}\">{}</a>{}<td>{}\n",
            section.title(),
            score_cells(summary.total),
            section.total().mistakes
        );
    }
    *html += "</table>\n";
}

/// The scores of each label, the commonest first, and of all together.
pub(super) fn append_labels(html: &mut String, summary: &Summary) {
    let mut labels = summary.by_label.clone();
    labels.sort_by_key(|&(label, counts)| (Reverse(counts.gold()), label));
    append!(html, "<div class=\"labels\"><table>\n<tr><th>label{SCORE_HEADINGS}\n");
    for &(label, counts) in labels.iter().take(MAX_LABELS) {
        append!(html, "<tr><td>{}{}\n", label_html(label), score_cells(counts));
    }
    if labels.len() > MAX_LABELS {
        append!(
            html,
            "<tr><td colspan=\"5\">Rarer labels left out: {}\n",
            labels.len() - MAX_LABELS
        );
    }
    append!(html, "<tfoot><tr><td>All labels{}\n</table></div>\n", score_cells(summary.total));
}

fn score_cells(counts: Counts) -> String {
    let mut cells = String::new();
    for share in [counts.precision(), counts.recall(), counts.f_score()] {
        append!(cells, "<td>{:.2}%", 100.0 * share);
    }
    format!("{cells}<td>{}", counts.gold())
}

/// How many mistakes there are of each kind, and what they cost.
pub(super) fn append_kinds(html: &mut String, section: &Section) {
    *html += "<table class=\"kinds\">\n\
              <tr><th>kind<th>mistakes<th>false positives<th>false negatives\n";
    for (&kind, &counts) in &section.by_kind {
        let (name, meaning) = section.subject.describe(kind);
        append!(html, "<tr><td>{name}<small>{meaning}</small>{}\n", kind_cells(counts));
    }
    append!(html, "<tfoot><tr><td>All kinds{}\n</table>\n", kind_cells(section.total()));
}

fn kind_cells(counts: KindCounts) -> String {
    format!("<td>{}<td>{}<td>{}", counts.mistakes, counts.false_positives, counts.false_negatives)
}

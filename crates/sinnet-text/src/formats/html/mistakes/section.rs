//! The part of the page for one metric.

use std::collections::BTreeMap;

use super::commonest::Commonest;
use super::wording::{Subject, title_of};
use super::{Case, arcs, excerpts, tables};
use crate::scores::{Metric, Mistake, MistakeKind, Summary};

const MAX_LIST_ENTRIES: usize = 500;
const MAX_OPEN_ENTRIES: usize = 50;
const MAX_LIST_BYTES: usize = 1_500_000;

pub(super) struct Section {
    pub(super) metric: Metric,
    pub(super) subject: Subject,
    pub(super) by_kind: BTreeMap<MistakeKind, KindCounts>,
    commonest: Commonest,
    /// Spans and categories have a list for each kind.
    lists: BTreeMap<MistakeKind, List>,
    /// A parse has a list of sentences, each with mistakes of any kind.
    sentences: List,
}

#[derive(Clone, Copy, Default)]
pub(super) struct KindCounts {
    pub(super) mistakes: usize,
    pub(super) false_positives: usize,
    pub(super) false_negatives: usize,
}

impl Section {
    pub(super) fn new(metric: &Metric) -> Option<Self> {
        Some(Self {
            metric: metric.clone(),
            subject: Subject::of(metric)?,
            by_kind: BTreeMap::new(),
            commonest: Commonest::default(),
            lists: BTreeMap::new(),
            sentences: List::default(),
        })
    }

    /// Its heading, as HTML.
    pub(super) fn title(&self) -> String {
        excerpts::abridged(&title_of(&self.metric))
    }

    /// The counts of all kinds together.
    pub(super) fn total(&self) -> KindCounts {
        let mut total = KindCounts::default();
        for counts in self.by_kind.values() {
            total.mistakes += counts.mistakes;
            total.false_positives += counts.false_positives;
            total.false_negatives += counts.false_negatives;
        }
        total
    }

    pub(super) fn add(&mut self, case: &Case<'_>) {
        let mistakes = case.comparison.mistakes(&self.metric);
        for mistake in &mistakes {
            let counts = self.by_kind.entry(mistake.kind).or_default();
            counts.mistakes += 1;
            counts.false_positives += mistake.predicted.len();
            counts.false_negatives += mistake.gold.len();
            self.commonest.add(case, &self.metric, mistake);
            self.add_to_list(case, mistake);
        }
        if self.subject == Subject::Arcs {
            for sentence in arcs::sentences_with(case, &mistakes) {
                self.sentences.add(|| sentence.to_html(case));
            }
        }
    }

    fn add_to_list(&mut self, case: &Case<'_>, mistake: &Mistake) {
        let write_entry = match self.subject {
            Subject::Entities => excerpts::entity_entry,
            Subject::Spans | Subject::Sentences => excerpts::span_entry,
            Subject::Categories => excerpts::category_entry,
            Subject::Arcs | Subject::Values => return,
        };
        self.lists.entry(mistake.kind).or_default().add(|| write_entry(case, mistake));
    }

    pub(super) fn append_to(&self, html: &mut String, summary: &Summary) {
        append!(html, "<p class=\"note\">{}</p>\n<div class=\"tables\">\n", self.subject.note());
        tables::append_labels(html, summary);
        tables::append_kinds(html, self);
        *html += "</div>\n";
        self.commonest.append_to(html, self.subject);
        for (&kind, list) in &self.lists {
            let (name, _) = self.subject.describe(kind);
            list.append_to(html, name);
        }
        self.sentences.append_to(html, "Sentences with wrong arcs");
    }
}

/// Entries in the order of the data, until there are too many.
#[derive(Default)]
struct List {
    html: String,
    shown: usize,
    total: usize,
}

impl List {
    fn add(&mut self, write_entry: impl FnOnce() -> String) {
        self.total += 1;
        if self.shown < MAX_LIST_ENTRIES && self.html.len() < MAX_LIST_BYTES {
            self.shown += 1;
            append!(self.html, "<article>{}</article>\n", write_entry());
        }
    }

    fn append_to(&self, html: &mut String, heading: &str) {
        let Self { shown, total, .. } = *self;
        if total == 0 {
            return;
        }
        // A long list starts closed, so that what follows it can be found.
        let open = if total <= MAX_OPEN_ENTRIES { " open" } else { "" };
        append!(html, "<details{open}><summary><h3>{heading} ({total})</h3></summary>\n");
        if shown < total {
            append!(html, "<p>These are the first {shown}. Left out: {}.</p>\n", total - shown);
        }
        append!(html, "{}</details>\n", self.html);
    }
}

//! A page of a pipeline's mistakes, for the person who looks after its data.
//!
//! The scorer says what is wrong. Each of its metrics has a `section`: `tables` of counts, the
//! `commonest` mistakes, and lists whose entries come from `excerpts`, or for a parse from `arcs`.

mod arcs;
mod commonest;
mod excerpts;
mod section;
mod tables;
mod wording;

use section::Section;

use super::{PAGE_END, start_with_style};
use crate::scores::{Comparison, Scorer};

/// How every page of mistakes starts, by which a program can recognize one.
pub const MISTAKES_SIGNATURE: &str =
    "<!DOCTYPE html>\n<meta name=\"generator\" content=\"Sinnet mistakes\">\n";

/// Collects mistakes a document at a time. The page has no script, and its size is bounded: all
/// mistakes are counted, but each list ends after some hundreds and says how many it leaves out.
///
/// ```
/// use sinnet_text::formats::html::MistakesPage;
/// use sinnet_text::scores::{Metric, Scorer};
/// use sinnet_text::{Doc, Label, TokenRange, Vocab};
///
/// let predicted = Doc::from_words(Vocab::blank("en")?, [("To", true), ("Oslo", false)])?;
/// let mut gold = predicted.clone();
/// gold.set_ents(&[TokenRange::new(1..2, Label::new("GPE"))])?;
///
/// let mut scorer = Scorer::new([Metric::Entities]);
/// let mut page = MistakesPage::default();
/// page.add(&scorer.compare(&predicted, &gold)?, |_| "dev.jsonl:1".into());
/// assert!(page.to_html("Mistakes", &scorer).contains("dev.jsonl:1"));
/// # Ok::<(), sinnet_base::Error>(())
/// ```
#[derive(Default)]
pub struct MistakesPage {
    sections: Vec<Section>,
    doc_count: usize,
}

/// A document whose mistakes are being written.
struct Case<'a> {
    comparison: &'a Comparison<'a>,
    place_of: &'a dyn Fn(usize) -> String,
}

impl Case<'_> {
    /// The file and line of a gold token, as HTML.
    fn place(&self, token: usize) -> String {
        let place = excerpts::abridged(&(self.place_of)(token));
        format!("<bdi class=\"place\">{place}</bdi>")
    }
}

impl MistakesPage {
    /// Adds a document. `place_of` gives the file and line of a gold token from its index.
    pub fn add(&mut self, comparison: &Comparison<'_>, place_of: impl Fn(usize) -> String) {
        if self.doc_count == 0 {
            self.sections = comparison.metrics().iter().filter_map(Section::new).collect();
            self.sections.sort_by_key(|section| section.subject);
        }
        self.doc_count += 1;
        let case = Case { comparison, place_of: &place_of };
        for section in &mut self.sections {
            section.add(&case);
        }
    }

    /// The whole page. `scorer` is the one that made the comparisons.
    pub fn to_html(&self, title: &str, scorer: &Scorer) -> String {
        let mut scored = Vec::new();
        for section in &self.sections {
            let found = scorer.summaries().find(|(metric, _)| **metric == section.metric);
            if let Some((_, summary)) = found
                && summary.total != Default::default()
            {
                scored.push((section, summary));
            }
        }

        let mut html = start_with_style(MISTAKES_SIGNATURE, title, include_str!("page.css"));
        append!(
            html,
            "<p>Documents: {}. A mistake is a difference between <mark class=\"gold\">the gold \
             data</mark> and <mark class=\"predicted\">the prediction</mark>, and either may be \
             the one that is wrong.</p>\n",
            self.doc_count
        );
        if scored.len() != 1 {
            tables::append_overview(&mut html, &scored);
        }
        for (number, (section, summary)) in scored.iter().enumerate() {
            append!(html, "<h2 id=\"part-{number}\">{}</h2>\n", section.title());
            section.append_to(&mut html, summary);
        }
        html + PAGE_END
    }
}

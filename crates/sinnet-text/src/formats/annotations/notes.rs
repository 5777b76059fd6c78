//! Counting what was mended or left out, and keeping the first cases to show.

use std::collections::BTreeMap;

use sinnet_base::text::shortened;

use crate::Label;

/// How many cases of each problem are shown.
const MAX_CASES: usize = 10;
/// How much of a text is quoted.
const MAX_QUOTED_CHARS: usize = 60;

/// Something that does not stop the reading. The notes have the order of these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Problem {
    OtherFile,
    NotAccepted,
    Cancelled,
    SeveralAnnotations,
    Unannotated,
    PartlyAnnotated,
    UnreadPart,
    GuessedChoice,
    Utf16Offsets,
    UnclearOffsets,
    Moved,
    Blank,
    Trimmed,
    WhitespaceKept,
    Duplicate,
    Overlap,
    Misaligned,
    NoFirstTag,
    NoLastTag,
    EntitiesAsSpans,
    SimilarLabels,
}

impl Problem {
    /// What is counted, and what is done about it.
    fn description(self) -> (&'static str, &'static str) {
        match self {
            Self::OtherFile => ("Other files in the folder", "They are not read"),
            Self::NotAccepted => ("Answers of reject or ignore", "They are left out"),
            Self::Cancelled => ("Cancelled annotations", "They are left out"),
            Self::SeveralAnnotations => {
                ("Tasks with several annotations", "The ground truth is read, or else the latest")
            }
            Self::Unannotated => {
                ("Records without annotations", "Their entities and categories are unknown")
            }
            Self::PartlyAnnotated => {
                ("Answers about one suggested entity", "The other entities in them are unknown")
            }
            Self::UnreadPart => ("Annotations of other kinds", "They are not read"),
            Self::GuessedChoice => (
                "Strings of JSON-MIN that may be choices or imported fields",
                "If the guess is wrong, export as JSON",
            ),
            Self::Utf16Offsets => {
                ("Records whose offsets count UTF-16 units", "They are read that way")
            }
            Self::UnclearOffsets => (
                "Records whose offsets may count code points or UTF-16 units",
                "Check that they are read rightly",
            ),
            Self::Moved => {
                ("Spans whose own text is near their offsets, not at them", "They are moved to it")
            }
            Self::Blank => ("Spans that are empty or only whitespace", "They are left out"),
            Self::Trimmed => ("Spans that begin or end in whitespace", "They are trimmed"),
            Self::WhitespaceKept => (
                "Entities that begin or end in a token of whitespace",
                "They are kept, but none that begins in one can be found",
            ),
            Self::Duplicate => ("Spans that repeat another", "Each counts once"),
            Self::Overlap => ("Spans that overlap a longer or equal one", "They are no entities"),
            Self::Misaligned => (
                "Spans that miss token borders",
                "They are kept, but cannot be learned and are scored as missed",
            ),
            Self::NoFirstTag => {
                ("Entities that lack their B- tag", "They begin at their first tag")
            }
            Self::NoLastTag => {
                ("Entities that lack their L- or E- tag", "They end at their last tag")
            }
            Self::EntitiesAsSpans => {
                ("DocBins without the span group", "Their entities are taken as its spans")
            }
            Self::SimilarLabels => ("Labels that look like another", "They are kept apart"),
        }
    }
}

#[derive(Default)]
struct Cases {
    count: usize,
    shown: Vec<String>,
}

/// The problems of all files that are read together.
#[derive(Default)]
pub(super) struct Notes(BTreeMap<Problem, Cases>);

impl Notes {
    /// Counts a case. `describe` is called only if the case will be shown.
    pub(super) fn add(&mut self, problem: Problem, place: &str, describe: impl FnOnce() -> String) {
        let cases = self.0.entry(problem).or_default();
        cases.count += 1;
        if cases.shown.len() < MAX_CASES {
            cases.shown.push(format!("  {place}: {}", describe()));
        }
    }

    /// For each problem a heading, and then an indented line for each case.
    pub(super) fn into_lines(self) -> Vec<String> {
        let mut lines = Vec::new();
        for (problem, cases) in self.0 {
            let (counted, remedy) = problem.description();
            lines.push(format!("{counted}: {}. {remedy}.", cases.count));
            lines.extend(cases.shown);
            if cases.count > MAX_CASES {
                lines.push(format!("  and {} more", cases.count - MAX_CASES));
            }
        }
        lines
    }
}

/// The start of a text in quotes, on one line and without control characters.
pub(super) fn quote(text: &str) -> String {
    format!("{:?}", shortened(text, MAX_QUOTED_CHARS, "..."))
}

/// A span as the notes show it, such as `"Oslo" (CITY)`.
pub(super) fn quote_span(text: &str, label: Label) -> String {
    let label = shortened(label.as_str(), MAX_QUOTED_CHARS, "...");
    format!("{} ({})", quote(text), label.escape_debug())
}

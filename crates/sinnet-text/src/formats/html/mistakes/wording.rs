//! What the page calls each metric and each kind of mistake.

use crate::Attribute;
use crate::scores::{Metric, MistakeKind};

/// What a section is about, in the order of the page.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Entities,
    Spans,
    Categories,
    Arcs,
    /// Tags, lemmas and the like.
    Values,
    Sentences,
}

impl Subject {
    /// Tokens and single features have no section, since their mistakes show in those of values.
    pub(super) fn of(metric: &Metric) -> Option<Self> {
        match metric {
            Metric::Entities => Some(Self::Entities),
            Metric::Spans { .. } => Some(Self::Spans),
            Metric::ExclusiveCats { .. } | Metric::MultilabelCats { .. } => Some(Self::Categories),
            Metric::Arcs => Some(Self::Arcs),
            Metric::Accuracy(_) => Some(Self::Values),
            Metric::Sentences => Some(Self::Sentences),
            Metric::Tokens | Metric::Features => None,
        }
    }

    /// What the scorer does that a reader would not expect.
    pub(super) fn note(self) -> &'static str {
        match self {
            Self::Entities => {
                "An entity is right if its label and both its borders are. A prediction on a token \
                 whose gold is unknown is neither right nor wrong."
            }
            Self::Spans | Self::Sentences => {
                "A prediction whose borders are not those of gold tokens is not counted."
            }
            Self::Categories => "The last row counts the labels of all texts together.",
            Self::Arcs => {
                "An arc is right if its head and its relation are, so the overall F1 is LAS. \
                 Punctuation is not scored. Arcs between other tokens than the gold ones count only \
                 in the last row."
            }
            Self::Values => {
                "The overall F1 is what spaCy calls accuracy. Tokens with no gold value are not scored."
            }
        }
    }

    /// The name of a kind of mistake, and what it means.
    pub(super) fn describe(self, kind: MistakeKind) -> (&'static str, &'static str) {
        match (kind, self) {
            (MistakeKind::Missed, _) => ("Missed", "In the gold data, but not predicted"),
            (MistakeKind::Spurious, _) => ("Spurious", "Predicted, but not in the gold data"),
            (MistakeKind::WrongLabel, Self::Arcs) => ("Wrong relation", "The head is right"),
            (MistakeKind::WrongLabel, Self::Values) => ("Wrong value", "The token is right"),
            (MistakeKind::WrongLabel, Self::Categories) => ("Wrong label", "One for another"),
            (MistakeKind::WrongLabel, _) => ("Wrong label", "The borders are right"),
            (MistakeKind::WrongBorders, _) => ("Wrong borders", "Gold and prediction overlap"),
            (MistakeKind::WrongHead, _) => ("Wrong head", "The relation may be wrong too"),
            (MistakeKind::OtherTokens, _) => {
                ("Other tokens", "The tokenizer cut the text otherwise")
            }
            (MistakeKind::Whitespace, _) => {
                ("Whitespace", "spaCy's scorer counts every annotated space as missed")
            }
        }
    }
}

/// The heading of a metric's section, as plain text.
pub(super) fn title_of(metric: &Metric) -> String {
    let title = match metric {
        Metric::Entities => "Entities",
        Metric::Spans { key, .. } => return format!("Spans in “{key}”"),
        Metric::ExclusiveCats { .. } | Metric::MultilabelCats { .. } => "Text categories",
        Metric::Arcs => "Dependencies",
        Metric::Accuracy(Attribute::Tag) => "Tags",
        Metric::Accuracy(Attribute::Pos) => "Parts of speech",
        Metric::Accuracy(Attribute::Morph) | Metric::Features => "Morphology",
        Metric::Accuracy(Attribute::Lemma) => "Lemmas",
        Metric::Accuracy(attribute) => attribute.name(),
        Metric::Sentences => "Sentences",
        Metric::Tokens => "Tokens",
    };
    title.to_owned()
}

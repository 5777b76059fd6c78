//! The names of what a token has, as patterns and networks refer to it.

use sinnet_base::{Error, Result};

use super::symbol_name;

/// Declares the enum together with spaCy's name for each variant.
macro_rules! attributes {
    ($($variant:ident $name:literal,)*) => {
        /// An attribute of a token. Each is described by spaCy's name for it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Attribute {
            $(#[doc = concat!("`", $name, "`.")] $variant,)*
        }

        impl Attribute {
            const ALL: &[Self] = &[$(Self::$variant),*];

            /// spaCy's name for it, such as `IS_ALPHA`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

attributes! {
    Orth "ORTH",
    Lower "LOWER",
    Norm "NORM",
    Prefix "PREFIX",
    Suffix "SUFFIX",
    Shape "SHAPE",
    Length "LENGTH",
    Spacy "SPACY",
    IsAlpha "IS_ALPHA",
    IsAscii "IS_ASCII",
    IsDigit "IS_DIGIT",
    IsLower "IS_LOWER",
    IsUpper "IS_UPPER",
    IsTitle "IS_TITLE",
    IsPunct "IS_PUNCT",
    IsSpace "IS_SPACE",
    IsStop "IS_STOP",
    IsBracket "IS_BRACKET",
    IsQuote "IS_QUOTE",
    IsLeftPunct "IS_LEFT_PUNCT",
    IsRightPunct "IS_RIGHT_PUNCT",
    IsCurrency "IS_CURRENCY",
    LikeNum "LIKE_NUM",
    LikeUrl "LIKE_URL",
    LikeEmail "LIKE_EMAIL",
    Lemma "LEMMA",
    Tag "TAG",
    Pos "POS",
    Morph "MORPH",
    Dep "DEP",
    EntType "ENT_TYPE",
    EntId "ENT_ID",
    EntIob "ENT_IOB",
    SentStart "SENT_START",
}

impl Attribute {
    /// The attribute with this name in any case, or with this id in digits.
    pub fn from_name(name: &str) -> Result<Self> {
        let symbol = name.parse().ok().and_then(symbol_name);
        let upper = symbol.unwrap_or(name).to_ascii_uppercase();
        let canonical = match upper.as_str() {
            "TEXT" => "ORTH",
            "IS_SENT_START" => "SENT_START",
            other => other,
        };
        match Self::ALL.iter().find(|attribute| attribute.name() == canonical) {
            Some(&attribute) => Ok(attribute),
            None if name == "_" => Err(Error::invalid(
                "extension attributes (\"_\") need Python, so Sinnet lacks them",
            )),
            None => Err(Error::unknown("attribute", name, Self::ALL.iter().map(|a| a.name()))),
        }
    }

    /// Whether a component gives it. The others follow from the text and the tokenizer.
    pub fn is_annotation(self) -> bool {
        use Attribute::*;
        matches!(self, Lemma | Tag | Pos | Morph | Dep | EntType | EntId | EntIob | SentStart)
    }

    /// Whether its value is a string. The others have a number or a flag.
    pub fn is_text(self) -> bool {
        use Attribute::*;
        let is_form = matches!(self, Orth | Lower | Norm | Prefix | Suffix | Shape);
        is_form || matches!(self, Lemma | Tag | Pos | Morph | Dep | EntType | EntId)
    }
}

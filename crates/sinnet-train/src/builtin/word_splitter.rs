//! How a tagger finds the words of plain text.

use sinnet::Result;
use sinnet_text::{Language, Tokenizer, TokenizerRules, Vocab};

use crate::TaskState;

/// spaCy's code for text in any language.
pub(super) const ANY_LANGUAGE: &str = "xx";
/// The rules are kept in the folder, so that a change of the built-in ones changes no stored tagger.
const RULES_FILE: &str = "tokenizer";

#[derive(Default)]
pub(super) enum WordSplitter {
    /// For text that is already split, and for a folder that has no rules.
    #[default]
    Spaces,
    Rules {
        tokenizer: Box<Tokenizer>,
        /// The content of the rules' file.
        bytes: Vec<u8>,
    },
}

impl WordSplitter {
    /// With the built-in rules for a language such as `en`.
    pub(super) fn for_language(code: String) -> Result<Self> {
        // A misspelt code would get the general rules in silence.
        Language::named(&code)?;
        Self::from_bytes(TokenizerRules::built_in(&code).to_bytes()?)
    }

    fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        let rules = TokenizerRules::from_bytes(&bytes)?;
        // The vocabulary has no say in where words end.
        let tokenizer = Tokenizer::new(Vocab::blank(ANY_LANGUAGE)?, rules)?;
        Ok(Self::Rules { tokenizer: Box::new(tokenizer), bytes })
    }

    pub(super) fn load(state: &TaskState) -> Result<Self> {
        if !state.file_names().any(|name| name == RULES_FILE) {
            return Ok(Self::Spaces);
        }
        Self::from_bytes(state.file(RULES_FILE)?.to_vec())
            .map_err(|error| error.at(format!("the file `{RULES_FILE}`")))
    }

    pub(super) fn save(&self, state: TaskState) -> TaskState {
        match self {
            Self::Spaces => state,
            Self::Rules { bytes, .. } => state.with_file(RULES_FILE, bytes.clone()),
        }
    }

    pub(super) fn split(&self, text: &str) -> Result<Vec<String>> {
        let Self::Rules { tokenizer, .. } = self else {
            return Ok(text.split_whitespace().map(String::from).collect());
        };
        let doc = tokenizer.tokenize(text)?;
        // Whitespace other than one space is a token too, but is no word to tag.
        let words = doc.tokens().flat_map(|token| token.text().split_whitespace());
        Ok(words.map(String::from).collect())
    }
}

//! Telling a name on the model hub from a path.

use std::path::Path;

/// Marks a name as the hub's, whatever folders there are.
const PREFIX: &str = "hf://";

/// The oldest models also go by their name alone. Any other single word is a folder or a spaCy
/// pipeline, so only these are looked for on the hub.
const SHORT_NAMES: [(&str, &[&str]); 3] = [
    (
        "google-bert",
        &[
            "bert-base-cased",
            "bert-base-chinese",
            "bert-base-german-cased",
            "bert-base-multilingual-cased",
            "bert-base-multilingual-uncased",
            "bert-base-uncased",
            "bert-large-cased",
            "bert-large-uncased",
        ],
    ),
    (
        "distilbert",
        &[
            "distilbert-base-cased",
            "distilbert-base-german-cased",
            "distilbert-base-multilingual-cased",
            "distilbert-base-uncased",
            "distilbert-base-uncased-finetuned-sst-2-english",
            "distilroberta-base",
        ],
    ),
    (
        "FacebookAI",
        &[
            "roberta-base",
            "roberta-large",
            "roberta-large-mnli",
            "xlm-roberta-base",
            "xlm-roberta-large",
        ],
    ),
];

/// Files that commands take in place of a model's folder.
const FILE_EXTENSIONS: [&str; 3] = [".onnx", ".cfg", ".bin"];

/// A repository, with a branch, a tag or a commit.
#[derive(Debug)]
pub(super) struct HubName {
    /// `org/name`.
    pub(super) repository: String,
    /// The name alone, if that is what the user wrote.
    pub(super) short_name: Option<String>,
    pub(super) revision: String,
}

impl HubName {
    /// `None` for a path that exists, or that looks as if it was meant to.
    pub(super) fn parse(path: &Path) -> Option<Self> {
        let text = path.to_str()?;
        if let Some(name) = text.strip_prefix(PREFIX) {
            return Self::from_text(name);
        }
        let (first_part, _) = text.split_once('/').unwrap_or((text, ""));
        let is_here = Path::new(first_part).symlink_metadata().is_ok();
        let is_file_name = FILE_EXTENSIONS.iter().any(|extension| text.ends_with(extension));
        if is_here || is_file_name { None } else { Self::from_text(text) }
    }

    fn from_text(text: &str) -> Option<Self> {
        let (name, revision) = text.split_once('@').unwrap_or((text, "main"));
        if !revision.split('/').all(is_plain_word) {
            return None;
        }
        let revision = revision.to_owned();
        match name.split_once('/') {
            // The cache's folders have `--` in place of the slash.
            Some((org, model))
                if is_plain_word(org) && is_plain_word(model) && !name.contains("--") =>
            {
                Some(Self { repository: name.into(), short_name: None, revision })
            }
            Some(_) => None,
            None => {
                let (org, _) = SHORT_NAMES.iter().find(|(_, names)| names.contains(&name))?;
                let repository = format!("{org}/{name}");
                Some(Self { repository, short_name: Some(name.into()), revision })
            }
        }
    }
}

/// Whether it can stand as it is in an address and in a path.
fn is_plain_word(word: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    !word.is_empty() && !word.starts_with(['.', '-']) && word.bytes().all(is_allowed)
}

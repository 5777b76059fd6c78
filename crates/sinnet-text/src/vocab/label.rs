//! Names from a small set, such as tags, which are as cheap to copy and compare as numbers.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex, PoisonError};

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::string_id;

/// A tag, a relation, a set of morphological features, or the type of an entity.
///
/// Each distinct label is stored once, until the process ends. So words and lemmas are not labels.
#[derive(Clone, Copy)]
pub struct Label(&'static Entry);

struct Entry {
    text: &'static str,
    id: u64,
}

static ALL_LABELS: LazyLock<Mutex<HashMap<&'static str, Label>>> = LazyLock::new(Mutex::default);

impl Label {
    /// The label of a token that has not been given one. Its text is empty.
    pub const NONE: Self = Self(&Entry { text: "", id: 0 });

    /// The label with this text. This takes a lock, so make a label once and then copy it.
    pub fn new(text: &str) -> Self {
        let mut labels = ALL_LABELS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&label) = labels.get(text) {
            return label;
        }
        let text: &'static str = Box::leak(text.into());
        let label = Self(Box::leak(Box::new(Entry { text, id: string_id(text) })));
        labels.insert(text, label);
        label
    }

    /// Its text.
    pub fn as_str(self) -> &'static str {
        self.0.text
    }

    /// The [`string_id`] of its text.
    pub fn id(self) -> u64 {
        self.0.id
    }

    /// Whether this is any label but [`NONE`](Self::NONE).
    pub fn is_set(self) -> bool {
        self.0.id != 0
    }
}

impl Default for Label {
    fn default() -> Self {
        Self::NONE
    }
}

impl PartialEq for Label {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Label {}

impl PartialEq<&str> for Label {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl Hash for Label {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.id().hash(hasher);
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.as_str())
    }
}

impl Serialize for Label {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Label {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::new(&String::deserialize(deserializer)?))
    }
}

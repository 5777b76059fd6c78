//! The types that stand for a text, or for a pair of texts.

/// A text, or two texts that a model reads together, such as a query and a passage.
pub trait TextOrPair: Sync {
    /// The first text, and the second if there is one.
    fn parts(&self) -> (&str, Option<&str>);
}

impl TextOrPair for &str {
    fn parts(&self) -> (&str, Option<&str>) {
        (self, None)
    }
}

impl TextOrPair for String {
    fn parts(&self) -> (&str, Option<&str>) {
        (self, None)
    }
}

impl TextOrPair for (&str, &str) {
    fn parts(&self) -> (&str, Option<&str>) {
        (self.0, Some(self.1))
    }
}

impl TextOrPair for (String, String) {
    fn parts(&self) -> (&str, Option<&str>) {
        (&self.0, Some(&self.1))
    }
}

impl TextOrPair for (String, Option<String>) {
    fn parts(&self) -> (&str, Option<&str>) {
        (&self.0, self.1.as_deref())
    }
}

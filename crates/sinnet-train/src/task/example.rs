//! An example, whose content only its task understands.

use std::any::{Any, type_name};

use sinnet::{Error, Result};

/// One item of a data set, such as a sentence with its tags. It holds a value of any type.
///
/// ```
/// use sinnet_train::Example;
///
/// let line = "two words";
/// let words: Vec<String> = line.split(' ').map(String::from).collect();
/// let example = Example::new(words, line).with_size(2);
/// assert_eq!(example.content::<Vec<String>>()?[1], "words");
/// # Ok::<(), sinnet::Error>(())
/// ```
pub struct Example {
    content: Box<dyn Any + Send + Sync>,
    size: usize,
    checksum: crc32fast::Hasher,
}

impl Example {
    /// Wraps `content`. The `fingerprint` is any bytes that change whenever the content does, such
    /// as the text that it was read from.
    ///
    /// Only a checksum of the fingerprint is kept. It stops a run from resuming on changed data,
    /// and workers from starting on different data.
    pub fn new(content: impl Any + Send + Sync, fingerprint: impl AsRef<[u8]>) -> Self {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(fingerprint.as_ref());
        Self { content: Box::new(content), size: 1, checksum }
    }

    /// Sets the number of words, which is 1 by default. Workers take equal shares of a batch's
    /// words, and speed is reported in words a second.
    pub fn with_size(self, size: usize) -> Self {
        Self { size, ..self }
    }

    /// The number of words.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The value given to [`new`](Self::new). Fails if that was not a `T`.
    pub fn content<T: Any>(&self) -> Result<&T> {
        self.content.downcast_ref().ok_or_else(|| {
            Error::invalid(format!("the example does not hold a {}", type_name::<T>()))
        })
    }

    /// The [`content`](Self::content) of each of `examples`.
    pub fn contents<'a, T: Any>(examples: &[&'a Self]) -> Result<Vec<&'a T>> {
        examples.iter().map(|example| example.content()).collect()
    }

    /// Has the same effect on `checksum` as feeding it the fingerprint.
    pub(crate) fn add_to_checksum(&self, checksum: &mut crc32fast::Hasher) {
        checksum.combine(&self.checksum);
    }
}

//! The names of encodings.

use std::str::FromStr;

use crate::{Error, Result};

/// How a file stores its text. The default is UTF-8.
///
/// It is parsed from any label of the WHATWG Encoding Standard, such as `"windows-1250"`, `"latin1"`
/// or `"shift_jis"`. A file that starts with a byte-order mark is read as that mark says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl Encoding {
    /// A decoder that lets a byte-order mark override this encoding.
    pub(super) fn new_decoder(self) -> encoding_rs::Decoder {
        self.0.new_decoder()
    }
}

impl Default for Encoding {
    fn default() -> Self {
        Self(encoding_rs::UTF_8)
    }
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(label: &str) -> Result<Self> {
        match encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) => Ok(Self(encoding)),
            None => Err(Error::mismatch(
                "an encoding such as utf-8, windows-1252, iso-8859-2 or shift_jis",
                format!("{label:?}"),
            )),
        }
    }
}

//! The `do_lower_case` of sentence-transformers, which applies to a tokenizer of any kind.

use sinnet_base::{Error, Result};
use tokenizers::NormalizerWrapper;
use tokenizers::normalizers::{Lowercase, Sequence};

use super::SubwordTokenizer;

impl SubwordTokenizer {
    /// Makes texts lower case before any other step, but for special tokens that they spell out.
    pub(crate) fn add_lower_casing(&mut self) -> Result<()> {
        let mut steps: Vec<NormalizerWrapper> = vec![Lowercase.into()];
        steps.extend(self.tokenizer.get_normalizer().cloned());
        self.tokenizer.with_normalizer(Some(Sequence::new(steps))).map_err(Error::invalid)?;
        Ok(())
    }
}

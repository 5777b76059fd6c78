//! Running a network over a batch a *page* at a time.
//!
//! The tokens of a batch are numbered through all its documents, and a page is a fixed range of those
//! numbers. So a network's tensors fit in the cache, and have the same size for a text of any length.
//! A document that a page cuts is given with as many more tokens as the network's windows can see,
//! so the cut changes no result. A pretrained encoder needs none, since it reads the document itself.

use std::ops::Range;

use sinnet::{Result, Tensor};
use sinnet_text::{Doc, Encoder, Span};

use super::Network;

/// The size of a page's output that stays in the L2 cache until it is used.
const PAGE_BYTES: usize = 512 << 10;
/// With fewer tokens, reading the weights would take longer than multiplying them.
const MIN_PAGE_TOKENS: usize = 128;
const MAX_PAGE_TOKENS: usize = 1024;
/// The most pages that a parser keeps. It reads at most 13 tokens in a step.
const MAX_KEPT_PAGES: usize = 16;

/// Documents whose tokens are numbered in one sequence.
pub(crate) struct Batch<'a> {
    docs: &'a [Doc],
    /// The number of each document's first token, and then the count of all tokens.
    starts: Vec<usize>,
}

/// What a page has of one document.
pub(crate) struct Part<'a> {
    /// The document's position in the batch.
    pub(crate) doc: usize,
    /// Its tokens on this page.
    pub(crate) tokens: Range<usize>,
    /// Those, with the tokens around them that the network must see.
    pub(crate) text: Span<'a>,
}

impl<'a> Part<'a> {
    pub(crate) fn texts(parts: &[Self]) -> Vec<Span<'a>> {
        parts.iter().map(|part| part.text).collect()
    }
}

impl<'a> Batch<'a> {
    pub(crate) fn new(docs: &'a [Doc]) -> Self {
        let mut starts = vec![0];
        for doc in docs {
            starts.push(starts[starts.len() - 1] + doc.len());
        }
        Self { docs, starts }
    }

    fn token_count(&self) -> usize {
        self.starts[self.docs.len()]
    }

    /// The numbers of the tokens on each page.
    pub(crate) fn pages(&self, page_tokens: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let count = self.token_count();
        (0..count).step_by(page_tokens).map(move |start| start..count.min(start + page_tokens))
    }

    /// The documents on a page, with `margin` more tokens on each side, and `extra` more after those.
    pub(crate) fn parts(&self, page: Range<usize>, margin: usize, extra: usize) -> Vec<Part<'a>> {
        let first = self.starts.partition_point(|&start| start <= page.start) - 1;
        let mut parts = Vec::new();
        for (position, doc) in self.docs.iter().enumerate().skip(first) {
            let offset = self.starts[position];
            if offset >= page.end {
                break;
            }
            let tokens = page.start.saturating_sub(offset)..doc.len().min(page.end - offset);
            let start = tokens.start.saturating_sub(margin);
            let end = tokens.end.saturating_add(margin).saturating_add(extra).min(doc.len());
            if !tokens.is_empty() {
                parts.push(Part { doc: position, tokens, text: doc.span(start..end) });
            }
        }
        parts
    }
}

/// A network's output for one page.
struct Page {
    /// The numbers of its tokens.
    tokens: Range<usize>,
    rows: Tensor,
    /// How many of the rows come before those tokens.
    margin: usize,
}

impl Page {
    /// The rows of some of its tokens, by their numbers.
    fn rows_of(&self, tokens: Range<usize>) -> Result<&[f32]> {
        let width = self.rows.width();
        let first_row = self.margin + tokens.start - self.tokens.start;
        Ok(&self.rows.as_slice()?[first_row * width..][..tokens.len() * width])
    }
}

/// For a network with a row for each token.
impl Network {
    pub(crate) fn page_tokens(&self) -> usize {
        // An encoder's window that a cut goes through is computed for both pages.
        if self.encoder().is_some() {
            return MAX_PAGE_TOKENS;
        }
        (PAGE_BYTES / size_of::<f32>() / self.width).clamp(MIN_PAGE_TOKENS, MAX_PAGE_TOKENS)
    }

    fn predict_page(&self, parts: &[Part<'_>], tokens: Range<usize>) -> Result<Page> {
        // Only the first part can start within its document.
        let margin = parts[0].tokens.start - parts[0].text.start();
        Ok(Page { tokens, rows: self.predict(&Part::texts(parts))?, margin })
    }

    /// Calls `consume` with each part of each page, in order, and with the rows of that part's tokens.
    pub(crate) fn for_each_part(
        &self,
        docs: &[Doc],
        mut consume: impl FnMut(&Part<'_>, &[f32]) -> Result<()>,
    ) -> Result<()> {
        let batch = Batch::new(docs);
        for tokens in batch.pages(self.page_tokens()) {
            let parts = batch.parts(tokens.clone(), self.window_radius, 0);
            let page = self.predict_page(&parts, tokens)?;
            for part in &parts {
                let offset = batch.starts[part.doc];
                consume(part, page.rows_of(offset + part.tokens.start..offset + part.tokens.end)?)?;
            }
        }
        Ok(())
    }
}

impl Encoder for Network {
    fn encode(&self, doc: &Doc, tokens: Range<usize>) -> Result<Vec<f32>> {
        let batch = Batch::new(std::slice::from_ref(doc));
        let mut values = Vec::with_capacity(tokens.len() * self.width);
        for start in tokens.clone().step_by(self.page_tokens()) {
            let on_page = start..tokens.end.min(start + self.page_tokens());
            let parts = batch.parts(on_page.clone(), self.window_radius, 0);
            values.extend_from_slice(self.predict_page(&parts, on_page.clone())?.rows_of(on_page)?);
        }
        Ok(values)
    }
}

/// A network's rows for a reader that mostly moves forward, but may go back: a parser.
pub(crate) struct Pages<'a> {
    network: &'a Network,
    batch: Batch<'a>,
    /// The number of the current document's first token.
    offset: usize,
    /// With the most recently used one last. Any other is computed again if it is needed.
    kept: Vec<Page>,
}

impl<'a> Pages<'a> {
    pub(crate) fn new(network: &'a Network, docs: &'a [Doc]) -> Self {
        Self { network, batch: Batch::new(docs), offset: 0, kept: Vec::new() }
    }

    /// Moves on to the document at this position in the batch.
    pub(crate) fn start_doc(&mut self, doc: usize) {
        self.offset = self.batch.starts[doc];
        // The next page then reuses memory that is still in cache.
        self.kept.retain(|page| page.tokens.end > self.offset);
    }

    /// Makes sure that the row of a token of the current document is at hand.
    #[inline]
    pub(crate) fn load(&mut self, token: usize) -> Result<()> {
        let number = self.offset + token;
        match self.position_of(number) {
            Some(position) if position + 1 == self.kept.len() => {}
            Some(position) => self.kept[position..].rotate_left(1),
            None => self.compute_page_of(number)?,
        }
        Ok(())
    }

    fn compute_page_of(&mut self, number: usize) -> Result<()> {
        if self.kept.len() == MAX_KEPT_PAGES {
            self.kept.remove(0);
        }
        let page_tokens = self.network.page_tokens();
        let start = number - number % page_tokens;
        let tokens = start..self.batch.token_count().min(start + page_tokens);
        let parts = self.batch.parts(tokens.clone(), self.network.window_radius, 0);
        self.kept.push(self.network.predict_page(&parts, tokens)?);
        Ok(())
    }

    /// The row of a token that was among the last 16 to be [loaded](Self::load).
    #[inline]
    pub(crate) fn row(&self, token: usize) -> Result<&[f32]> {
        let number = self.offset + token;
        let position = self.position_of(number).expect("a row is loaded before it is read");
        self.kept[position].rows_of(number..number + 1)
    }

    fn position_of(&self, number: usize) -> Option<usize> {
        self.kept.iter().rposition(|page| page.tokens.contains(&number))
    }
}

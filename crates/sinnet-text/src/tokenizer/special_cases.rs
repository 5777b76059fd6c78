//! Texts with tokens of their own, such as `don't` and `:-)`.

use std::cmp::Reverse;

use foldhash::HashMap;
use sinnet_base::{Error, Result};

use super::chunk::Patterns;
use super::{Piece, SpecialToken, TokenizerRules, chunks};
use crate::PhraseMatcher;

#[derive(Default)]
pub(super) struct SpecialCases {
    tokens_of_text: HashMap<String, Vec<Piece>>,
    /// The bytes of the longest case. A longer text need not be hashed to know that it is none.
    longest: usize,
    norms: Vec<String>,
    /// The tokens into which the patterns alone would split each case.
    torn_apart: PhraseMatcher,
}

impl SpecialCases {
    pub(super) fn new(rules: TokenizerRules, patterns: &Patterns) -> Result<Self> {
        let no_cases = Self::default();
        let mut cases = Self::default();
        for (text, tokens) in rules.exceptions {
            if !rules.faster_heuristics || text.contains(' ') || patterns.has_affix(&text) {
                let pieces =
                    chunks(&text).flat_map(|bytes| patterns.split(&text[bytes], &no_cases));
                cases.torn_apart.add(0, pieces.map(|piece| piece.orth));
            }
            cases.insert(text, tokens)?;
        }
        Ok(cases)
    }

    fn insert(&mut self, text: String, tokens: Vec<SpecialToken>) -> Result<()> {
        let joined: String = tokens.iter().map(|token| token.orth.as_str()).collect();
        let has_empty_token = tokens.iter().any(|token| token.orth.is_empty());
        if joined != text || text.is_empty() || has_empty_token {
            let message =
                format!("the tokens of the special case {text:?} do not make up its text");
            return Err(Error::invalid(message));
        }
        let mut pieces = Vec::new();
        let mut start = 0;
        for token in tokens {
            let mut piece = Piece::new(&text, start..start + token.orth.len());
            start = piece.bytes.end;
            if let Some(norm) = token.norm {
                piece.norm = Some(self.norms.len() as u32);
                self.norms.push(norm);
            }
            pieces.push(piece);
        }
        self.longest = self.longest.max(text.len());
        self.tokens_of_text.insert(text, pieces);
        Ok(())
    }

    /// The tokens of `text`, if it is a special case.
    pub(super) fn get(&self, text: &str) -> Option<&[Piece]> {
        if text.len() > self.longest {
            return None;
        }
        self.tokens_of_text.get(text).map(Vec::as_slice)
    }

    pub(super) fn norm(&self, position: u32) -> &str {
        &self.norms[position as usize]
    }

    /// Replaces the tokens that together spell a special case, such as the `:)` in `ok:)!`.
    /// Returns whether the first token is among them.
    pub(super) fn restore(&self, text: &str, pieces: &mut Vec<Piece>) -> bool {
        let ids: Vec<u64> = pieces.iter().map(|piece| piece.orth).collect();
        let mut matches = self.torn_apart.find(&ids);
        if matches.is_empty() {
            return false;
        }

        matches.sort_by_key(|found| (Reverse(found.tokens.len()), found.tokens.start));
        let mut is_covered = vec![false; pieces.len()];
        let mut kept = Vec::new();
        for found in matches {
            if !is_covered[found.tokens.start] && !is_covered[found.tokens.end - 1] {
                kept.push(found.tokens.clone());
            }
            // As in spaCy, even a match that lost keeps shorter ones out.
            is_covered[found.tokens].fill(true);
        }
        kept.sort_by_key(|tokens| tokens.start);

        let mut restored = Vec::with_capacity(pieces.len());
        let mut copied = 0;
        let mut has_new_start = false;
        for tokens in kept {
            let start = pieces[tokens.start].bytes.start;
            let end = pieces[tokens.end - 1].bytes.end;
            // The same tokens may have spaces between them that the case has not.
            let Some(special) = self.get(&text[start..end]) else { continue };
            restored.extend_from_slice(&pieces[copied..tokens.start]);
            restored.extend(special.iter().map(|piece| piece.shifted(start)));
            copied = tokens.end;
            has_new_start |= tokens.start == 0;
        }
        restored.extend_from_slice(&pieces[copied..]);
        *pieces = restored;
        has_new_start
    }
}

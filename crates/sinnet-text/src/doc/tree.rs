//! The dependency tree, and the sentences that follow from it.

use sinnet_base::{Error, Result};

use super::{Doc, Span, Token};

/// The most times that the edges of subtrees are passed up a tree with crossing arcs. It is spaCy's.
const MAX_EDGE_ROUNDS: usize = 12;

impl Doc {
    /// Gives each token its head, by index. A root is its own head. Set the relations first.
    ///
    /// The sentences are then the subtrees of the roots that have a relation.
    pub fn set_heads(&mut self, heads: &[usize]) -> Result<()> {
        if heads.len() != self.len() {
            return Err(Error::mismatch(format!("{} heads", self.len()), heads.len()));
        }
        check_trees(heads)?;
        for (index, (token, &head)) in (0..).zip(self.tokens.iter_mut().zip(heads)) {
            token.head = head as u32;
            token.left_edge = index;
            token.right_edge = index;
            token.annotation.sent_start = Some(false);
        }

        // One round is enough unless arcs cross. Where they do, spaCy stops as soon as the
        // sentences are right, and its noun chunks depend on the edges being just so.
        for _ in 0..MAX_EDGE_ROUNDS {
            self.pass_edges_up();
            if self.are_arcs_within_sentences() {
                break;
            }
        }
        for (index, &head) in heads.iter().enumerate() {
            let token = &self.tokens[index];
            if head == index && token.annotation.dep.is_set() {
                let first = token.left_edge as usize;
                self.tokens[first].annotation.sent_start = Some(true);
            }
        }
        Ok(())
    }

    /// Widens each head's edges to its children's, from left to right and back.
    fn pass_edges_up(&mut self) {
        for index in (0..self.len()).chain((0..self.len()).rev()) {
            let child = &self.tokens[index];
            let left_edge = child.left_edge;
            let right_edge = child.right_edge;
            let head = child.head as usize;
            let head = &mut self.tokens[head];
            head.left_edge = head.left_edge.min(left_edge);
            head.right_edge = head.right_edge.max(right_edge);
        }
    }

    /// Whether no head lies before its token's sentence, or after the next sentence's first token.
    fn are_arcs_within_sentences(&self) -> bool {
        let roots = self.tokens().filter(|token| token.is_root());
        let mut borders: Vec<usize> = roots.map(|root| root.left_edge().i()).collect();
        borders.extend([0, self.len().saturating_sub(1)]);
        borders.sort_unstable();
        borders.windows(2).all(|pair| {
            let is_within = |token: Token<'_>| (pair[0]..=pair[1]).contains(&token.head().i());
            self.span(pair[0]..pair[1]).tokens().all(is_within)
        })
    }
}

/// Fails unless the heads lead from every token to a root.
fn check_trees(heads: &[usize]) -> Result<()> {
    // For each token, the first token from which a walk up the tree has passed it.
    let mut passed_from = vec![None; heads.len()];
    for start in 0..heads.len() {
        let mut index = start;
        while passed_from[index].is_none() {
            passed_from[index] = Some(start);
            index = heads[index];
            if index >= heads.len() {
                return Err(Error::invalid("a head lies outside the document"));
            }
        }
        if passed_from[index] == Some(start) && heads[index] != index {
            return Err(Error::invalid(format!("the heads of token {index} form a cycle")));
        }
    }
    Ok(())
}

/// Its place in the tree.
impl<'a> Token<'a> {
    /// The token that it depends on, or itself if it is a root.
    pub fn head(self) -> Self {
        self.doc.token(self.data.head as usize)
    }

    /// Whether it is its own head. Without a parse, every token is.
    pub fn is_root(self) -> bool {
        self.data.head as usize == self.i()
    }

    /// The first token of its subtree.
    pub fn left_edge(self) -> Self {
        self.doc.token(self.data.left_edge as usize)
    }

    /// The last token of its subtree.
    pub fn right_edge(self) -> Self {
        self.doc.token(self.data.right_edge as usize)
    }

    /// The tokens that depend on it, in order.
    pub fn children(self) -> impl DoubleEndedIterator<Item = Self> {
        self.lefts().chain(self.rights())
    }

    /// Its children before it.
    pub fn lefts(self) -> impl DoubleEndedIterator<Item = Self> {
        self.children_in(self.doc.span(self.left_edge().i()..self.i()))
    }

    /// Its children after it.
    pub fn rights(self) -> impl DoubleEndedIterator<Item = Self> {
        self.children_in(self.doc.span(self.i() + 1..self.right_edge().i() + 1))
    }

    fn children_in(self, span: Span<'a>) -> impl DoubleEndedIterator<Item = Self> {
        span.tokens().filter(move |token| token.data.head as usize == self.i())
    }

    /// Its head, that token's head, and so on up to the root.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        let parent = |token: &Self| if token.is_root() { None } else { Some(token.head()) };
        std::iter::successors(parent(&self), parent)
    }

    /// It and all that depends on it: the subtrees of its left children, itself, and those of its
    /// right children. That is the order of the text unless arcs cross.
    pub fn subtree(self) -> Vec<Self> {
        enum Visit<'a> {
            Subtree(Token<'a>),
            Alone(Token<'a>),
        }
        let mut tokens = Vec::new();
        let mut stack = vec![Visit::Subtree(self)];
        while let Some(visit) = stack.pop() {
            match visit {
                Visit::Alone(token) => tokens.push(token),
                Visit::Subtree(token) => {
                    stack.extend(token.rights().rev().map(Visit::Subtree));
                    stack.push(Visit::Alone(token));
                    stack.extend(token.lefts().rev().map(Visit::Subtree));
                }
            }
        }
        tokens
    }
}

impl<'a> Span<'a> {
    /// Its token that is nearest to the root of the sentence, or the first of several such.
    /// An empty span has none.
    pub fn root(self) -> Option<Token<'a>> {
        let has_head_outside = |token: &Token<'_>| {
            token.is_root() || !(self.start()..self.end()).contains(&token.head().i())
        };
        self.tokens().filter(has_head_outside).min_by_key(|&token| distance_to_root(token))
    }
}

/// The number of arcs up to the root. Whitespace and punctuation that head nothing count as far away.
fn distance_to_root(token: Token<'_>) -> usize {
    if token.is_root() {
        return 0;
    }
    let is_minor = token.is_space() || token.is_punct();
    if is_minor && token.children().next().is_none() {
        return token.doc.len() - 1;
    }
    token.ancestors().count()
}

//! Finding fixed sequences of tokens.

use foldhash::HashMap;

use super::Match;

const ROOT: usize = 0;

/// Finds phrases, each of which is a sequence of ids such as those of its words in lower case.
///
/// ```
/// use sinnet_text::{Match, PhraseMatcher};
///
/// let mut matcher = PhraseMatcher::default();
/// matcher.add(7, [20, 30]);
/// assert_eq!(matcher.find(&[10, 20, 30]), [Match { rule: 7, tokens: 1..3 }]);
/// ```
#[derive(Default)]
pub struct PhraseMatcher {
    /// A trie: from a node and an id to the next node.
    edges: HashMap<(usize, u64), usize>,
    /// The rules whose phrase ends at a node.
    rules: HashMap<usize, Vec<usize>>,
}

impl PhraseMatcher {
    /// Adds a phrase, whose matches will have the number `rule`. An empty one never matches.
    /// Returns the first rule that has this phrase.
    pub fn add(&mut self, rule: usize, phrase: impl IntoIterator<Item = u64>) -> usize {
        let mut node = ROOT;
        for id in phrase {
            let new_node = self.edges.len() + 1;
            node = *self.edges.entry((node, id)).or_insert(new_node);
        }
        let rules = self.rules.entry(node).or_default();
        if rules.last() != Some(&rule) {
            rules.push(rule);
        }
        rules[0]
    }

    /// Every place where a phrase is among `ids`, ordered by start.
    pub fn find(&self, ids: &[u64]) -> Vec<Match> {
        let mut matches = Vec::new();
        for start in 0..ids.len() {
            let mut node = ROOT;
            for (index, &id) in ids.iter().enumerate().skip(start) {
                let Some(&next) = self.edges.get(&(node, id)) else { break };
                node = next;
                for &rule in self.rules.get(&node).into_iter().flatten() {
                    matches.push(Match { rule, tokens: start..index + 1 });
                }
            }
        }
        matches
    }
}

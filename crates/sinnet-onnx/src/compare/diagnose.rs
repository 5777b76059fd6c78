//! Looking into a trial whose outputs disagree.

use std::collections::HashSet;

use sinnet_base::Result;

use super::trials::{Trials, attempt, feed};
use crate::evaluate::Value;
use crate::graph::{Model, Node, ValueInfo};

impl Trials<'_> {
    /// Whether a model gives other outputs when it runs on the same inputs again.
    pub(super) fn is_random(
        &mut self,
        values: &[Option<Value>],
        outputs: [&[Value]; 2],
    ) -> Result<bool> {
        for (side, before) in outputs.iter().enumerate() {
            let again = attempt(self.sessions[side](&feed(self.ports, side, values)))?;
            if again.is_ok_and(|again| {
                before.iter().zip(&again).any(|(a, b)| !self.tolerance.agree(a, b))
            }) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The first value that both main graphs compute under one name, and disagree on.
    pub(super) fn first_departure(&mut self, values: &[Option<Value>]) -> Result<Option<String>> {
        let mut models = self.models.map(Model::clone);
        models[0].graph.sort()?;
        let theirs: HashSet<&str> =
            self.models[1].graph.nodes.iter().flat_map(Node::writes).collect();
        let shared: Vec<String> = models[0]
            .graph
            .nodes
            .iter()
            .flat_map(Node::writes)
            .filter(|name| theirs.contains(name))
            .map(Into::into)
            .collect();
        let mut results = Vec::new();
        for (side, model) in models.iter_mut().enumerate().filter(|_| !shared.is_empty()) {
            // The old outputs follow, so that the evaluator drops nothing that they need.
            let old = std::mem::replace(
                &mut model.graph.outputs,
                shared.iter().map(|name| ValueInfo::new(name, None)).collect(),
            );
            model
                .graph
                .outputs
                .extend(old.into_iter().filter(|output| !shared.contains(&output.name)));
            let run = self
                .evaluator
                .load(model)
                .and_then(|mut session| session(&feed(self.ports, side, values)));
            results.extend(attempt(run)?.ok());
        }
        let [first, second] = &results[..] else { return Ok(None) };
        let mut compared = shared.into_iter().zip(first.iter().zip(second));
        Ok(compared.find(|(_, (a, b))| !self.tolerance.agree(a, b)).map(|(name, _)| name))
    }
}

//! Looking into a trial whose outputs disagree.

use std::collections::HashSet;

use sinnet_base::Result;

use super::interface::TrialValues;
use super::runner::{Runner, attempt};
use super::side::Side;
use super::tolerance::Tolerance;
use crate::evaluate::Value;
use crate::graph::{Graph, Node, ValueInfo};

/// Whether either model gives something other than `outputs` when it runs on the same values again.
pub(super) fn is_nondeterministic(
    runner: &mut Runner,
    tolerance: Tolerance,
    values: &TrialValues,
    outputs: &[Vec<Value>; 2],
) -> Result<bool> {
    for side in Side::BOTH {
        let Ok(repeated) = runner.run(side, values)? else { continue };
        let mut pairs = outputs[side].iter().zip(&repeated);
        if pairs.any(|(before, after)| !tolerance.agree(before, after)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The first value that both main graphs compute under one name, and disagree on.
///
/// It runs copies of the models in which all such values are outputs.
pub(super) fn first_departure(
    runner: &Runner,
    tolerance: Tolerance,
    values: &TrialValues,
) -> Result<Option<String>> {
    let mut models = runner.models.clone();
    models[Side::First].graph.sort()?;
    let names = names_computed_by_both(&models[Side::First].graph, &models[Side::Second].graph);
    if names.is_empty() {
        return Ok(None);
    }

    let mut results = [None, None];
    for side in Side::BOTH {
        put_first_among_outputs(&mut models[side].graph, &names);
        let inputs = runner.inputs_for(side, values);
        let run = runner.evaluator.load(&models[side]).and_then(|mut session| session(&inputs));
        results[side] = attempt(run)?.ok();
    }
    // The difference stands without this hint, so a copy that does not run is no error.
    let [Some(first), Some(second)] = results else {
        return Ok(None);
    };

    for (name, (a, b)) in names.into_iter().zip(first.iter().zip(&second)) {
        if !tolerance.agree(a, b) {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

/// The names that nodes of both graphs write, in the order of `first`.
fn names_computed_by_both(first: &Graph, second: &Graph) -> Vec<String> {
    let in_second: HashSet<&str> = second.nodes.iter().flat_map(Node::writes).collect();
    let in_first = first.nodes.iter().flat_map(Node::writes);
    in_first.filter(|name| in_second.contains(name)).map(String::from).collect()
}

/// The graph's other outputs follow, so that the evaluator drops nothing that they need.
fn put_first_among_outputs(graph: &mut Graph, names: &[String]) {
    let mut outputs: Vec<ValueInfo> = names.iter().map(|name| ValueInfo::new(name, None)).collect();
    outputs.extend(graph.outputs.drain(..).filter(|output| !names.contains(&output.name)));
    graph.outputs = outputs;
}

//! Making a model smaller, and checking that it still computes the same thing.

mod inline;
mod outcome;
mod passes;
mod rules;
mod split;

use std::collections::HashMap;

use indexmap::IndexSet;
use inline::inline_functions;
pub use outcome::{Fault, Optimized};
use passes::Simplify;
use sinnet_base::{Error, Result};

use crate::compare::{Args, CompareOptions, Origin, Report, Verdict, compare_from};
use crate::graph::{Dim, Graph, Model, Node, Type, ValueInfo};
use crate::infer::{Facts, KNOWN_OPSETS};
use crate::rewrite::{Log, Role, Rounds, Rule, Uses, prepared, tidy};

const INFER_SHAPES: &str = "infer_shapes";

/// How to [`optimize`]. Start from `default()`, and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OptimizeOptions {
    /// Rules of your own, which are tried before the built-in ones.
    pub rules: Vec<Rule>,
    /// The [names](built_in_names) of rules and passes to leave out.
    pub skip: Vec<String>,
    /// The names of built-in rules to apply although they are off by default: `fuse_layer_norm`.
    pub enable: Vec<String>,
    /// How to compare the result with the original, or `None` not to.
    pub verify: Option<CompareOptions>,
}

impl Default for OptimizeOptions {
    fn default() -> Self {
        Self {
            rules: Vec::new(),
            skip: Vec::new(),
            enable: Vec::new(),
            verify: Some(CompareOptions::default()),
        }
    }
}

/// The names of the passes and rules that [`optimize`] has.
pub fn built_in_names() -> Vec<String> {
    let passes = [inline::NAME]
        .into_iter()
        .chain(passes::NAMES)
        .chain([split::NAME, INFER_SHAPES])
        .map(String::from);
    let rules = [rules::by_default(), rules::on_request()].concat();
    let names: IndexSet<String> =
        passes.chain(rules.iter().map(|rule| rule.name().into())).collect();
    names.into_iter().collect()
}

/// Simplifies `model`, and compares the result with it. The same model always gives the same result.
///
/// A check that fails is not an error here: [`Optimized::model`] then refuses to give the result.
pub fn optimize(model: &Model, options: &OptimizeOptions) -> Result<Optimized> {
    let known =
        [built_in_names(), options.rules.iter().map(|rule| rule.name().into()).collect()].concat();
    if let Some(name) =
        options.skip.iter().chain(&options.enable).find(|name| !known.contains(name))
    {
        return Err(Error::unknown("rule", name, &known));
    }
    let mut rules = options.rules.clone();
    // In other opsets, operators may mean something else than the built-in rules assume.
    if KNOWN_OPSETS.contains(&model.opset()) {
        let is_enabled = |rule: &Rule| options.enable.iter().any(|name| name == rule.name());
        rules.extend(rules::by_default());
        rules.extend(rules::on_request().into_iter().filter(is_enabled));
    }
    rules.retain(|rule| !options.skip.iter().any(|name| name == rule.name()));
    let start = prepared(model, &rules)?;
    let transform = |budget| transform(start.clone(), &rules, &options.skip, budget);
    let (result, log) = transform(usize::MAX)?;
    let origin = if options.rules.is_empty() { Origin::BuiltInRules } else { Origin::UsersRules };
    let check = options
        .verify
        .as_ref()
        .map(|verify| compare_from(origin, [model, &result], verify))
        .transpose()?;
    let fault = match options
        .verify
        .as_ref()
        .zip(check.as_ref())
        .filter(|(_, report)| blames_second(report))
    {
        Some((verify, report)) => find_fault(model, origin, log.total, transform, verify, report)?,
        None => None,
    };
    let [nodes_before, nodes_after] =
        [model, &result].map(|model| model.graphs().iter().map(|graph| graph.nodes.len()).sum());
    Ok(Optimized {
        model: result,
        changes: log.into_changes(),
        nodes_before,
        nodes_after,
        check,
        fault,
    })
}

fn blames_second(report: &Report) -> bool {
    report.verdict == Verdict::Different || report.second_fails
}

/// Makes the first `budget` of the changes.
fn transform(
    mut model: Model,
    rules: &[Rule],
    skipped: &[String],
    budget: usize,
) -> Result<(Model, Log)> {
    let (mut log, passes) = (Log::new(budget), Simplify::new(skipped));
    if !skipped.iter().any(|name| name == inline::NAME) {
        inline_functions(&mut model, &mut log)?;
    }
    let (opset, graph) = (model.opset(), &mut model.graph);
    let rounds = Rounds::new(graph, opset, Role::Main);
    passes.remove_unused(graph, &mut Uses::count(graph), &mut log);
    let facts = rounds.run(graph, (rules, &passes), &mut log, |graph, sweep, is_settled| {
        passes.remove_unused(graph, &mut Uses::count(graph), sweep.log);
        // Until then, a slice may yet merge with another, or turn out to be idle.
        if is_settled {
            graph.visit_graphs(&mut |graph| {
                split::slices_to_split(graph, &sweep.facts, sweep.names, &passes, sweep.log)
            });
        }
    })?;
    if passes.allow(&mut log, INFER_SHAPES, "declarations") {
        graph.visit_graphs(&mut |graph| declare(graph, &facts));
    }
    tidy(&mut model);
    model.check()?;
    Ok((model, log))
}

/// Declares the type and shape of each inner value, and keeps what was declared where inference knows less.
fn declare(graph: &mut Graph, facts: &Facts) {
    let outputs = graph.outputs.iter().map(|output| (output.name.clone(), None));
    let declared =
        graph.value_info.iter().enumerate().map(|(at, info)| (info.name.clone(), Some(at)));
    let places: HashMap<String, Option<usize>> = declared.chain(outputs).collect();
    for name in graph.nodes.iter().flat_map(Node::writes) {
        let Some(data_type) = facts.get(name).data_type else { continue };
        let Some(mut dims) = facts.dims_to_declare(name) else { continue };
        let Some(at) = places.get(name).copied().unwrap_or_else(|| {
            graph.value_info.push(ValueInfo::new(name, None));
            Some(graph.value_info.len() - 1)
        }) else {
            continue;
        };
        let declared = &mut graph.value_info[at].value_type;
        if let Some(Type::Tensor(_, Some(old))) = declared
            .take()
            .filter(|old| matches!(old, Type::Tensor(_, Some(old)) if old.len() == dims.len()))
        {
            dims.iter_mut()
                .zip(old)
                .filter(|(new, _)| **new == Dim::Unknown)
                .for_each(|(new, old)| *new = old);
        }
        *declared = Some(Type::Tensor(data_type, Some(dims)));
    }
}

/// Searches by halves for the change after which the inputs of `report` first show a fault.
fn find_fault(
    original: &Model,
    origin: Origin,
    changes: usize,
    transform: impl Fn(usize) -> Result<(Model, Log)>,
    verify: &CompareOptions,
    report: &Report,
) -> Result<Option<Fault>> {
    let replay = match report.inputs.is_empty() {
        true => CompareOptions { trials: Some(1), ..verify.clone() },
        false => CompareOptions {
            inputs: Args::Named(report.inputs.clone()),
            shapes: Vec::new(),
            ranges: Vec::new(),
            ..verify.clone()
        },
    };
    let (mut good, mut bad) = (0, changes);
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        let (partial, _) = transform(middle)?;
        let is_bad = blames_second(&compare_from(origin, [original, &partial], &replay)?);
        *(if is_bad { &mut bad } else { &mut good }) = middle;
    }
    let (rule, place) = transform(bad)?.1.last;
    Ok((bad > 0).then_some(Fault { rule, place }))
}

//! Making a model smaller, and checking that it still computes the same thing.

mod declare;
mod inline;
mod outcome;
mod pass_names;
mod passes;
mod rules;
mod specialize;
mod split;

use indexmap::IndexSet;
pub use outcome::{Fault, Optimized};
use pass_names::Pass;
use passes::BuiltInPasses;
use sinnet_base::{Error, Result};

use crate::compare::{Args, CompareOptions, Origin, Report, Verdict, compare_from};
use crate::graph::{Model, Names};
use crate::infer::KNOWN_OPSETS;
use crate::rewrite::{Log, Rewriter, Role, Rule, prepared, tidy};

/// How to [`optimize`]. Start from `default()`, and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OptimizeOptions {
    /// Rules of your own, which are tried before the built-in ones.
    pub rules: Vec<Rule>,
    /// The [names](built_in_names) of rules and passes to leave out.
    pub skip: Vec<String>,
    /// The names of rules and passes to apply although they are off by default: `fuse_layer_norm`
    /// and `infer_shapes`.
    pub enable: Vec<String>,
    /// Shapes to fix for inputs, by name. Other axes with the same symbolic names are fixed too.
    pub fixed_shapes: Vec<(String, Vec<usize>)>,
    /// Sizes to fix for symbolic dimensions, by name.
    pub fixed_dims: Vec<(String, usize)>,
    /// The values of the main graph to make the result's outputs, unless this is empty. Whatever they
    /// do not need is removed, inputs too.
    pub outputs: Vec<String>,
    /// How to compare the result with the original, or `None` not to.
    pub verify: Option<CompareOptions>,
}

impl Default for OptimizeOptions {
    fn default() -> Self {
        Self {
            rules: Vec::new(),
            skip: Vec::new(),
            enable: Vec::new(),
            fixed_shapes: Vec::new(),
            fixed_dims: Vec::new(),
            outputs: Vec::new(),
            verify: Some(CompareOptions::default()),
        }
    }
}

/// The names of the passes and rules that [`optimize`] has.
pub fn built_in_names() -> Vec<String> {
    // A set, since some rules share a name.
    let mut names: IndexSet<String> = Pass::ALL.iter().map(|pass| pass.name().into()).collect();
    for rule in rules::by_default().iter().chain(&rules::on_request()) {
        names.insert(rule.name().into());
    }
    names.into_iter().collect()
}

/// Simplifies `model`, and compares the result with it. The same model always gives the same result.
///
/// A check that fails is not an error here: [`Optimized::model`] then refuses to give the result.
pub fn optimize(model: &Model, options: &OptimizeOptions) -> Result<Optimized> {
    check_names(options)?;
    let rules = select_rules(options, model.opset());
    let original = if options.specializes() {
        specialize::specialized(model, options)?
    } else {
        model.clone()
    };
    let optimizer = Optimizer {
        start: prepared(&original, &rules)?,
        original: &original,
        rules,
        options,
        origin: if options.rules.is_empty() { Origin::BuiltInRules } else { Origin::UsersRules },
    };
    let mut log = Log::unlimited();
    let result = optimizer.simplify(&mut log)?;

    let mut check = None;
    let mut fault = None;
    if let Some(verify) = &options.verify {
        let narrowed = specialize::narrowed_check(verify, model, &original);
        let verify = if options.specializes() { &narrowed } else { verify };
        let report = optimizer.compare(&result, verify)?;
        if blames_result(&report) {
            fault = optimizer.find_fault(log.total(), &replay_options(verify, &report))?;
        }
        check = Some(report);
    }
    Ok(Optimized {
        changes: log.into_changes(),
        nodes_before: count_nodes(model),
        nodes_after: count_nodes(&result),
        model: result,
        check,
        fault,
    })
}

/// Fails if `skip` or `enable` names something that does not exist.
fn check_names(options: &OptimizeOptions) -> Result<()> {
    let mut known = built_in_names();
    known.extend(options.rules.iter().map(|rule| rule.name().to_owned()));
    for name in options.skip.iter().chain(&options.enable) {
        if !known.contains(name) {
            return Err(Error::unknown("rule", name, &known));
        }
    }
    Ok(())
}

/// The rules to apply, in the order in which they are tried.
fn select_rules(options: &OptimizeOptions, opset: i64) -> Vec<Rule> {
    let is_listed = |names: &[String], rule: &Rule| names.iter().any(|name| name == rule.name());
    let mut rules = options.rules.clone();
    // In other opsets, operators may mean something else than the built-in rules assume.
    if KNOWN_OPSETS.contains(&opset) {
        rules.extend(rules::by_default());
        rules.extend(
            rules::on_request().into_iter().filter(|rule| is_listed(&options.enable, rule)),
        );
    }
    rules.retain(|rule| !is_listed(&options.skip, rule));
    rules
}

/// The nodes of a model, with those of its subgraphs and functions.
fn count_nodes(model: &Model) -> usize {
    model.graphs().iter().map(|graph| graph.nodes.len()).sum()
}

/// Whether a comparison of the original with a result shows that the result is wrong.
fn blames_result(report: &Report) -> bool {
    report.verdict == Verdict::Different || report.second_fails
}

/// Options that repeat only the trial on which `report` found a fault.
fn replay_options(verify: &CompareOptions, report: &Report) -> CompareOptions {
    let mut replay = verify.clone();
    replay.trace = Some(false);
    replay.time = false;
    if report.inputs.is_empty() {
        replay.trials = Some(1);
    } else {
        replay.inputs = Args::Named(report.inputs.clone());
        replay.shapes.clear();
        replay.ranges.clear();
    }
    replay
}

/// One optimization, which can be repeated with fewer changes to find a faulty one.
struct Optimizer<'a> {
    /// What the result must equal: the caller's model, with the outputs and sizes that were asked for.
    original: &'a Model,
    /// The original, checked and sorted.
    start: Model,
    rules: Vec<Rule>,
    options: &'a OptimizeOptions,
    origin: Origin,
}

impl Optimizer<'_> {
    /// The model after as many of the changes as `log` allows.
    fn simplify(&self, log: &mut Log) -> Result<Model> {
        let mut model = self.start.clone();
        let passes = BuiltInPasses::new(&self.options.skip);
        if passes.is_enabled(Pass::InlineFunctions) {
            inline::inline_functions(&mut model, log)?;
        }

        let rewriter = Rewriter { opset: model.opset(), rules: &self.rules, passes: &passes };
        let graph = &mut model.graph;
        let mut names = Names::make_unique(graph);
        passes.remove_unused(graph, log);
        let facts = rewriter.run(graph, Role::Main, &mut names, log)?;

        // Declared shapes let ONNX Runtime make fusions of which some are slower, so users must ask for them.
        let declares = self.options.enable.iter().any(|name| name == Pass::InferShapes.name());
        if declares && passes.try_record(log, Pass::InferShapes, "declarations") {
            graph.visit_graphs(&mut |graph| declare::declare_values(graph, &facts));
        }
        if self.options.specializes() {
            specialize::describe_outputs(graph, &facts);
        }
        tidy(&mut model);
        model.check()?;
        Ok(model)
    }

    fn compare(&self, result: &Model, options: &CompareOptions) -> Result<Report> {
        compare_from(self.origin, [self.original, result], options)
    }

    /// Finds by bisection the first of `change_count` changes after which `replay` shows a fault.
    fn find_fault(&self, change_count: usize, replay: &CompareOptions) -> Result<Option<Fault>> {
        // The model is right after `good` changes, and wrong after `bad`.
        let mut good = 0;
        let mut bad = change_count;
        while bad - good > 1 {
            let middle = good.midpoint(bad);
            let partial = self.simplify(&mut Log::with_budget(middle))?;
            if blames_result(&self.compare(&partial, replay)?) {
                bad = middle;
            } else {
                good = middle;
            }
        }
        let mut log = Log::with_budget(bad);
        self.simplify(&mut log)?;
        let faulty = log.into_last_of_budget();
        Ok(faulty.map(|change| Fault { rule: change.rule, place: change.place }))
    }
}

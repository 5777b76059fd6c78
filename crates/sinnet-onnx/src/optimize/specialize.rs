//! Narrowing a model to some of its values, or to inputs of fixed sizes.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexSet;
use sinnet_base::{Error, Result};

use super::OptimizeOptions;
use crate::compare::{Args, CompareOptions, run_once};
use crate::evaluate::Value;
use crate::graph::{Dim, Graph, Model, Type, ValueInfo, names_in_symbol, size_of_formula};
use crate::infer::Facts;

impl OptimizeOptions {
    /// Whether the result has other inputs or outputs than the original.
    pub(super) fn specializes(&self) -> bool {
        !(self.outputs.is_empty() && self.fixed_shapes.is_empty() && self.fixed_dims.is_empty())
    }
}

/// `model` with the outputs and the fixed sizes that `options` names. No node of it is changed.
pub(super) fn specialized(original: &Model, options: &OptimizeOptions) -> Result<Model> {
    original.check()?;
    let mut model = original.clone();
    model.graph.sort()?;
    fix_sizes(&mut model.graph, options)?;
    if !options.outputs.is_empty() {
        cut(&mut model.graph, &options.outputs)?;
    }
    let flattened = model.flattened()?;
    describe_outputs(&mut model.graph, &Facts::of(&flattened.graph, flattened.opset()));
    if !options.outputs.is_empty() {
        let check = narrowed_check(&options.verify.clone().unwrap_or_default(), original, &model);
        describe_outputs_by_running(&mut model, &check)?;
    }
    Ok(model)
}

/// `verify` without what it says about the inputs and dimensions that only `original` has.
pub(super) fn narrowed_check(
    verify: &CompareOptions,
    original: &Model,
    narrowed: &Model,
) -> CompareOptions {
    let has_input =
        |model: &Model, name: &str| model.graph.inputs.iter().any(|input| input.name == name);
    // A name that neither model has stays, and is refused.
    let keeps_input = |name: &str| has_input(narrowed, name) || !has_input(original, name);
    let mut check = verify.clone();
    let required = original.required_inputs();
    if let Args::Positional(values) = &check.inputs
        && values.len() <= required.len()
    {
        let names = required.iter().map(|input| input.name.clone());
        check.inputs = Args::Named(names.zip(values.clone()).collect());
    }
    if let Args::Named(values) = &mut check.inputs {
        values.retain(|(name, _)| keeps_input(name));
    }
    check.shapes.retain(|(name, _)| keeps_input(name));
    check.ranges.retain(|(name, _)| keeps_input(name));
    let [names_before, names_after] =
        [original, narrowed].map(|model| dimension_names(&model.graph));
    check.dims.retain(|(name, _)| {
        names_after.contains(name.as_str()) || !names_before.contains(name.as_str())
    });
    check
}

/// The names by which the sizes of the inputs can be fixed.
fn dimension_names(graph: &Graph) -> IndexSet<&str> {
    let dims = graph.inputs.iter().flat_map(|input| dims_of(input).unwrap_or_default());
    dims.filter_map(Dim::symbol).flat_map(names_in_symbol).collect()
}

/// An output must declare its type and rank. Where inference does not find them, one run shows them.
fn describe_outputs_by_running(model: &mut Model, options: &CompareOptions) -> Result<()> {
    let Some(unknown) = model.graph.outputs.iter().find(|output| dims_of(output).is_none()) else {
        return Ok(());
    };
    let results = run_once(model, options).map_err(|error| {
        error.at(format!("running the model to find the type of {:?}", unknown.name))
    })?;
    for (output, result) in model.graph.outputs.iter_mut().zip(results) {
        if dims_of(output).is_some() {
            continue;
        }
        let Value::Tensor(tensor) = result else {
            return Err(Error::invalid(format!(
                "{:?} is no tensor, and declares no type",
                output.name
            )));
        };
        output.value_type =
            Some(Type::Tensor(tensor.data_type(), Some(vec![Dim::Unknown; tensor.rank()])));
    }
    Ok(())
}

/// Makes `names` the outputs, and removes the nodes, weights and inputs that they do not need.
fn cut(graph: &mut Graph, names: &[String]) -> Result<()> {
    let defined: IndexSet<&str> = graph.own_names().collect();
    let mut outputs = Vec::new();
    for name in IndexSet::<&String>::from_iter(names) {
        if !defined.contains(name.as_str()) {
            return Err(Error::unknown("value", name, defined));
        }
        let mut declarations = graph.outputs.iter().chain(&graph.value_info).chain(&graph.inputs);
        let declared = declarations.find(|info| info.name == *name).cloned();
        outputs.push(declared.unwrap_or_else(|| ValueInfo::new(name, None)));
    }
    graph.outputs = outputs;
    graph.remove_dead_nodes();
    graph.remove_unread_sources();
    let left: HashSet<String> = graph.own_names().map(String::from).collect();
    graph.value_info.retain(|info| left.contains(&info.name) && !names.contains(&info.name));
    Ok(())
}

/// Fixes the inputs' sizes, and every axis that is named after one of them.
fn fix_sizes(graph: &mut Graph, options: &OptimizeOptions) -> Result<()> {
    let known_names = dimension_names(graph);
    let mut sizes = BTreeMap::new();
    for (name, size) in &options.fixed_dims {
        if !known_names.contains(name.as_str()) {
            return Err(Error::unknown("dimension", name, known_names));
        }
        add_size(&mut sizes, name, *size)?;
    }
    for (name, shape) in &options.fixed_shapes {
        let Some(input) = graph.inputs.iter().find(|input| input.name == *name) else {
            return Err(Error::unknown(
                "input",
                name,
                graph.inputs.iter().map(|input| &input.name),
            ));
        };
        add_sizes_of_shape(&mut sizes, input, shape)
            .map_err(|error| error.at(format!("input {name:?}")))?;
        graph.fix_input_shape(name, shape);
    }
    check_formulas(&sizes)?;

    for info in graph.inputs.iter_mut().chain(&mut graph.outputs).chain(&mut graph.value_info) {
        let Some(Type::Tensor(_, Some(dims))) = &mut info.value_type else { continue };
        for dim in dims {
            let Some(symbol) = dim.symbol() else { continue };
            let size_of_name = |name: &str| sizes.get(name).copied();
            if let Some(size) =
                size_of_name(symbol).or_else(|| size_of_formula(symbol, size_of_name))
            {
                *dim = Dim::Fixed(size);
            }
        }
    }

    for input in &graph.inputs {
        if let Some(default) = graph.initializers.iter().find(|weight| weight.name == input.name)
            && let Some(dims) = dims_of(input)
        {
            Dim::check_shape(dims, default.shape())
                .map_err(|error| error.at(format!("the default of input {:?}", input.name)))?;
        }
    }
    Ok(())
}

/// Checks `shape` against what `input` declares, and notes the size that it gives each name.
fn add_sizes_of_shape(
    sizes: &mut BTreeMap<String, usize>,
    input: &ValueInfo,
    shape: &[usize],
) -> Result<()> {
    let Some(Type::Tensor(_, declared)) = &input.value_type else {
        return Err(Error::invalid("it is no tensor, and so has no shape to fix"));
    };
    let Some(dims) = declared else { return Ok(()) };
    Dim::check_shape(dims, shape)?;
    for (dim, &size) in dims.iter().zip(shape) {
        if let Some(name) = dim.symbol() {
            add_size(sizes, name, size)?;
        }
    }
    Ok(())
}

fn add_size(sizes: &mut BTreeMap<String, usize>, name: &str, size: usize) -> Result<()> {
    if i32::try_from(size).is_err() {
        return Err(Error::mismatch("a size below 2^31", size).at(format!("dimension {name:?}")));
    }
    match sizes.insert(name.into(), size) {
        Some(other) if other != size => {
            Err(Error::invalid(format!("dimension {name:?} is fixed at both {other} and {size}")))
        }
        _ => Ok(()),
    }
}

/// Fails if an axis with a name such as `past + seq` is fixed at another size than its terms give.
fn check_formulas(sizes: &BTreeMap<String, usize>) -> Result<()> {
    for (formula, &size) in sizes {
        let implied = size_of_formula(formula, |name| sizes.get(name).copied());
        if let Some(implied) = implied
            && implied != size
        {
            return Err(Error::invalid(format!(
                "dimension {formula:?} is fixed at {size}, but its terms make it {implied}"
            )));
        }
    }
    Ok(())
}

fn dims_of(info: &ValueInfo) -> Option<&[Dim]> {
    info.value_type.as_ref()?.tensor_dims()
}

/// Declares what inference knows of the outputs: their types, and the sizes that are now fixed.
pub(super) fn describe_outputs(graph: &mut Graph, facts: &Facts) {
    for output in &mut graph.outputs {
        let Some(data_type) = facts.get(&output.name).data_type else { continue };
        let inferred = facts.dims_to_declare(&output.name);
        let Type::Tensor(_, declared) =
            output.value_type.get_or_insert(Type::Tensor(data_type, None))
        else {
            continue;
        };
        let Some(inferred) = inferred else { continue };
        let declared = declared.get_or_insert_with(|| inferred.clone());
        if declared.len() != inferred.len() {
            continue;
        }
        for (declared_dim, inferred_dim) in declared.iter_mut().zip(inferred) {
            if matches!(inferred_dim, Dim::Fixed(_)) {
                *declared_dim = inferred_dim;
            }
        }
    }
}

//! Turning a rule's replacement into nodes and constants.

use std::collections::HashMap;

use sinnet_base::{Error, Result};

use super::expr::{AttributeVar, Expr, Kind, Operation};
use super::matcher::Accepted;
use crate::graph::{Attribute, Names, Node, Tensor};
use crate::infer::{Fact, Facts};

/// What takes a match's place.
pub(super) struct Built {
    pub(super) constants: Vec<Tensor>,
    /// In running order.
    pub(super) nodes: Vec<Node>,
    /// The value that stands for the replaced one. It may be one that the graph already has.
    pub(super) result: String,
}

pub(super) fn build(accepted: &Accepted, facts: &mut Facts, names: &mut Names) -> Result<Built> {
    let mut builder = Builder {
        accepted,
        facts,
        names,
        constants: Vec::new(),
        nodes: Vec::new(),
        outputs_of_built: HashMap::new(),
    };
    let result = match accepted.replacement.kind() {
        // A bare number gets the type of the value that it replaces.
        Kind::Number { value, .. } => {
            builder.add_number(*value, std::slice::from_ref(&accepted.replaced))?
        }
        _ => builder.value(&accepted.replacement)?,
    };
    if result.is_empty() || result == accepted.replaced {
        return Err(Error::invalid(
            "the replacement is an absent input, or the very value that it replaces",
        ));
    }
    Ok(Built { constants: builder.constants, nodes: builder.nodes, result })
}

struct Builder<'a> {
    accepted: &'a Accepted,
    facts: &'a mut Facts,
    names: &'a mut Names,
    constants: Vec<Tensor>,
    nodes: Vec<Node>,
    /// The outputs of each operation, by its address, so that one that is used twice is built once.
    outputs_of_built: HashMap<*const Operation, Vec<String>>,
}

impl Builder<'_> {
    /// Builds `expr`, and returns the name of its value.
    fn value(&mut self, expr: &Expr) -> Result<String> {
        match expr.kind() {
            Kind::Var { name, .. } => self.bound_value(name),
            Kind::Value(name) => Ok(name.clone()),
            // `reshaped` leaves behind all but the elements, such as where a file kept them.
            Kind::Tensor(tensor) => Ok(self.add_constant(tensor.reshaped(tensor.shape().to_vec()))),
            Kind::Op(_) => self.output(expr, 0, 1),
            Kind::Output { of, index, count } => self.output(of, *index, *count),
            Kind::OneOf(_) | Kind::Number { .. } => {
                Err(Error::invalid("one_of belongs in patterns, not in replacements"))
            }
        }
    }

    fn bound_value(&self, variable: &str) -> Result<String> {
        let value = self.accepted.values.get(variable).ok_or_else(|| unbound(variable))?;
        if *value == self.accepted.replaced {
            return Err(Error::invalid(format!(
                "the replacement uses {variable}, which is what it replaces"
            )));
        }
        Ok(value.clone())
    }

    /// Builds `expr` as a node with `count` outputs, and returns the name of the one at `index`.
    fn output(&mut self, expr: &Expr, index: usize, count: usize) -> Result<String> {
        let no_such_output = || {
            Error::invalid(format!(
                "the replacement takes output {index} of something that has none such"
            ))
        };
        let Kind::Op(operation) = expr.kind() else { return Err(no_such_output()) };
        let address = std::ptr::from_ref(operation);
        if !self.outputs_of_built.contains_key(&address) {
            let node = self.node(operation, count)?;
            // A number beside this node's output will need its type.
            self.facts.infer(&node);
            self.outputs_of_built.insert(address, node.outputs.clone());
            self.nodes.push(node);
        }
        self.outputs_of_built[&address].get(index).cloned().ok_or_else(no_such_output)
    }

    fn node(&mut self, operation: &Operation, output_count: usize) -> Result<Node> {
        operation.check()?;
        let inputs = self.inputs(operation)?;
        let stem = format!("{}/{}", self.accepted.replaced, operation.op_type);
        let outputs = (0..output_count).map(|_| self.names.fresh(&stem));

        let mut node = Node::new(&operation.op_type, inputs, outputs);
        node.domain = operation.domain.clone();
        node.attributes = operation.attributes.clone();
        for AttributeVar { attribute, variable } in &operation.attribute_vars {
            let bound = self.accepted.attributes.get(variable).ok_or_else(|| unbound(variable))?;
            if let Some(value) = bound {
                node.attributes.push(Attribute::new(attribute, value.clone()));
            }
        }
        Ok(node)
    }

    fn inputs(&mut self, operation: &Operation) -> Result<Vec<String>> {
        // Numbers are built last, since they take their type from the other inputs.
        let mut inputs = Vec::new();
        for input in &operation.inputs {
            inputs.push(match input.kind() {
                Kind::Number { .. } => String::new(),
                _ => self.value(input)?,
            });
        }
        // The condition of a `Where` says nothing of the other operands' type.
        let first_operand = if operation.op_type == "Where" { 1 } else { 0 };
        for (index, input) in operation.inputs.iter().enumerate() {
            if let Kind::Number { value, .. } = input.kind() {
                inputs[index] = self.add_number(*value, &inputs[first_operand..])?;
            }
        }
        while inputs.last().is_some_and(String::is_empty) {
            inputs.pop();
        }
        Ok(inputs)
    }

    /// Adds a scalar constant, in the type of the first of `operands` whose type is known.
    fn add_number(&mut self, number: f64, operands: &[String]) -> Result<String> {
        if let Some(data_type) = operands.iter().find_map(|name| self.facts.get(name).data_type) {
            let holds_exactly = data_type.is_real() && data_type.round(number) == number;
            if data_type.is_float() || holds_exactly {
                return Ok(self.add_constant(Tensor::from_floats(data_type, Vec::new(), [number])));
            }
        }
        Err(Error::invalid(format!(
            "no operand beside {number} is known to have a type that holds it: give a tensor"
        )))
    }

    fn add_constant(&mut self, tensor: Tensor) -> String {
        let name = self.names.fresh(&format!("{}/constant", self.accepted.replaced));
        self.facts.set(&name, Fact::of(&tensor));
        self.constants.push(tensor.named(&name));
        name
    }
}

fn unbound(variable: &str) -> Error {
    Error::invalid(format!("the replacement uses {variable}, which the match did not bind"))
}

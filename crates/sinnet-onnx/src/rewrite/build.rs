//! Turning a replacement into nodes and constants.

use std::collections::HashMap;
use std::sync::Arc;

use sinnet_base::{Error, Result};

use super::expr::{Expr, Kind, Operation};
use super::matcher::Found;
use crate::graph::{Attribute, Names, Node, Tensor};
use crate::infer::{Fact, Facts};

/// What takes a match's place.
#[derive(Default)]
pub(super) struct Built {
    pub(super) constants: Vec<Tensor>,
    pub(super) nodes: Vec<Node>,
    /// The value that stands for the replaced one.
    pub(super) result: String,
}

struct Builder<'a> {
    found: &'a Found,
    facts: &'a mut Facts,
    names: &'a mut Names,
    built: Built,
    /// The outputs of each expression that is built, so that one that is used twice is built once.
    done: HashMap<*const Kind, Vec<String>>,
}

pub(super) fn build(found: &Found, facts: &mut Facts, names: &mut Names) -> Result<Built> {
    let mut builder =
        Builder { found, facts, names, built: Built::default(), done: HashMap::new() };
    let result = match *found.replacement.0 {
        Kind::Number { value, .. } => {
            builder.number(value, std::slice::from_ref(&found.replaced))?
        }
        _ => builder.value(&found.replacement)?,
    };
    if result.is_empty() || result == found.replaced {
        return Err(Error::invalid(
            "the replacement is an absent input, or the very value that it replaces",
        ));
    }
    Ok(Built { result, ..builder.built })
}

fn unbound(name: &str) -> Error {
    Error::invalid(format!("the replacement uses {name}, which the match did not bind"))
}

impl Builder<'_> {
    fn value(&mut self, expr: &Expr) -> Result<String> {
        match &*expr.0 {
            Kind::Var { name, .. } => {
                let bound = self
                    .found
                    .values
                    .iter()
                    .find(|pair| pair.0 == *name)
                    .ok_or_else(|| unbound(name))?;
                match bound.1 == self.found.replaced {
                    true => Err(Error::invalid(format!(
                        "the replacement uses {name}, which is what it replaces"
                    ))),
                    false => Ok(bound.1.clone()),
                }
            }
            Kind::Value(name) => Ok(name.clone()),
            Kind::Tensor(tensor) => Ok(self.store(tensor.reshaped(tensor.shape().to_vec()))),
            Kind::Op(_) => self.output(expr, 0, 1),
            Kind::Output { of, index, count } => self.output(of, *index, *count),
            Kind::OneOf(_) | Kind::Number { .. } => {
                Err(Error::invalid("one_of belongs in patterns, not in replacements"))
            }
        }
    }

    fn output(&mut self, expr: &Expr, index: usize, count: usize) -> Result<String> {
        let key = Arc::as_ptr(&expr.0);
        if let (Kind::Op(operation), false) = (&*expr.0, self.done.contains_key(&key)) {
            let node = self.node(operation, count)?;
            self.facts.infer(&node);
            self.done.insert(key, node.outputs.clone());
            self.built.nodes.push(node);
        }
        let name = self.done.get(&key).and_then(|outputs| outputs.get(index)).cloned();
        name.ok_or_else(|| {
            Error::invalid(format!(
                "the replacement takes output {index} of something that has none such"
            ))
        })
    }

    fn node(&mut self, operation: &Operation, output_count: usize) -> Result<Node> {
        operation.check()?;
        let mut inputs = Vec::new();
        for input in &operation.inputs {
            inputs.push(if matches!(*input.0, Kind::Number { .. }) {
                String::new()
            } else {
                self.value(input)?
            });
        }
        for (at, input) in operation.inputs.iter().enumerate() {
            if let Kind::Number { value, .. } = *input.0 {
                // The condition of a `Where` says nothing of the other operands' type.
                let beside = inputs[usize::from(operation.op_type == "Where")..].to_vec();
                inputs[at] = self.number(value, &beside)?;
            }
        }
        while inputs.pop_if(|last| last.is_empty()).is_some() {}
        let mut attributes = operation.attributes.clone();
        for (name, variable) in &operation.attribute_vars {
            let bound = self
                .found
                .attributes
                .iter()
                .find(|pair| pair.0 == *variable)
                .ok_or_else(|| unbound(variable))?;
            attributes.extend(bound.1.clone().map(|value| Attribute::new(name, value)));
        }
        let stem = format!("{}/{}", self.found.replaced, operation.op_type);
        let outputs: Vec<String> = (0..output_count).map(|_| self.names.fresh(&stem)).collect();
        Ok(Node {
            domain: operation.domain.clone(),
            attributes,
            ..Node::new(&operation.op_type, inputs, outputs)
        })
    }

    fn number(&mut self, value: f64, beside: &[String]) -> Result<String> {
        let data_type = beside.iter().find_map(|name| self.facts.get(name).data_type);
        match data_type.filter(|ty| ty.is_float() || (ty.is_real() && ty.round(value) == value)) {
            Some(data_type) => Ok(self.store(Tensor::from_floats(data_type, Vec::new(), [value]))),
            None => Err(Error::invalid(format!(
                "no operand beside {value} is known to have a type that holds it: give a tensor"
            ))),
        }
    }

    fn store(&mut self, tensor: Tensor) -> String {
        let name = self.names.fresh(&format!("{}/constant", self.found.replaced));
        self.facts.set(&name, Fact::of(&tensor));
        self.built.constants.push(tensor.named(&name));
        name
    }
}

impl Operation {
    pub(super) fn check(&self) -> Result<()> {
        match self.misuse {
            Some(method) => Err(Error::invalid(format!(
                "`{method}` was called on an expression that is no operator"
            ))),
            None => Ok(()),
        }
    }
}

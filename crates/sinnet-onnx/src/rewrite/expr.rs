//! Expressions, which are both patterns and replacements.

use std::fmt;
use std::sync::Arc;

use sinnet_base::{Error, Result};

use crate::graph::{Attribute, AttributeValue, Node, Tensor};

/// A pattern or a replacement, built from [`op`], [`var`], numbers, tensors and `+ - * /`.
///
/// In a pattern, a number matches a constant with that one element. In a replacement it takes the
/// type of the operand beside it.
#[derive(Clone, Debug)]
pub struct Expr(Arc<Kind>);

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Var {
        name: String,
        accepts: Accepts,
    },
    Number {
        value: f64,
        tolerance: f64,
    },
    Tensor(Tensor),
    /// A value of the graph by its own name. The empty name leaves an input out.
    Value(String),
    OneOf(Vec<Expr>),
    Op(Operation),
    /// Output `index` of a node that has `count`.
    Output {
        of: Expr,
        index: usize,
        count: usize,
    },
}

/// What a variable may match.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Accepts {
    AnyValue,
    Constant,
    ValueOrAbsent,
}

/// An attribute whose value a variable holds.
#[derive(Clone, Debug)]
pub(super) struct AttributeVar {
    pub(super) attribute: String,
    pub(super) variable: String,
}

/// A node of a pattern or of a replacement.
#[derive(Clone, Debug, Default)]
pub(super) struct Operation {
    pub(super) domain: String,
    pub(super) op_type: String,
    pub(super) inputs: Vec<Expr>,
    pub(super) attributes: Vec<Attribute>,
    pub(super) attribute_vars: Vec<AttributeVar>,
    pub(super) label: Option<String>,
    /// See [`Expr::open`].
    pub(super) is_open: bool,
    /// A method such as `attr` that was called on an expression that is no operator. Those methods
    /// return no `Result`, so the mistake is kept here and reported when the rule is used.
    misused_method: Option<&'static str>,
}

impl Operation {
    pub(super) fn check(&self) -> Result<()> {
        match self.misused_method {
            Some(method) => Err(Error::invalid(format!(
                "`{method}` was called on an expression that is no operator"
            ))),
            None => Ok(()),
        }
    }

    /// Whether it requires or binds the attribute `name`.
    pub(super) fn mentions(&self, name: &str) -> bool {
        self.attributes.iter().any(|attribute| attribute.name == name)
            || self.attribute_vars.iter().any(|var| var.attribute == name)
    }
}

/// A node with these inputs. Write `domain::Name` for an operator that is not a standard one.
///
/// As a pattern it matches no node with other inputs, or with attributes that it does not mention,
/// unless they have their default. The operands of commutative operators match in either order.
pub fn op(op_type: &str, inputs: impl IntoIterator<Item = Expr>) -> Expr {
    let (domain, op_type) = op_type.rsplit_once("::").unwrap_or(("", op_type));
    let operation = Operation {
        domain: domain.into(),
        op_type: op_type.into(),
        inputs: inputs.into_iter().collect(),
        ..Operation::default()
    };
    Kind::Op(operation).into()
}

/// Matches any value, and the same one wherever `name` recurs. In a replacement, it is that value.
pub fn var(name: &str) -> Expr {
    Kind::Var { name: name.into(), accepts: Accepts::AnyValue }.into()
}

/// A variable that matches only a constant. An initializer that a caller can replace does not count.
pub fn constant(name: &str) -> Expr {
    Kind::Var { name: name.into(), accepts: Accepts::Constant }.into()
}

/// A variable that also matches an input that is left out.
pub fn optional(name: &str) -> Expr {
    Kind::Var { name: name.into(), accepts: Accepts::ValueOrAbsent }.into()
}

/// An input that is left out.
pub fn absent() -> Expr {
    value("")
}

/// Matches a constant whose one element is within a relative `tolerance` of `value`.
pub fn near(value: f64, tolerance: f64) -> Expr {
    Kind::Number { value, tolerance }.into()
}

/// Matches the first of the patterns that fits.
pub fn one_of(patterns: impl IntoIterator<Item = Expr>) -> Expr {
    Kind::OneOf(patterns.into_iter().collect()).into()
}

/// The value that has this name in the graph.
pub(crate) fn value(name: &str) -> Expr {
    Kind::Value(name.into()).into()
}

impl Expr {
    /// Requires an attribute of this node, or in a replacement sets it.
    pub fn attr(self, name: &str, value: impl Into<AttributeValue>) -> Self {
        let attribute = Attribute::new(name, value);
        self.without_attr(name).edit("attr", |operation| operation.attributes.push(attribute))
    }

    /// Binds an attribute, or its absence, to `variable`. In a replacement, sets it from there.
    pub fn attr_var(self, name: &str, variable: &str) -> Self {
        let var = AttributeVar { attribute: name.into(), variable: variable.into() };
        self.edit("attr_var", |operation| operation.attribute_vars.push(var))
    }

    /// Lets this node match with further inputs and any attributes. The rule must then look at them.
    pub fn open(self) -> Self {
        self.edit("open", |operation| operation.is_open = true)
    }

    /// Binds this node, and its output, to `name`.
    pub fn label(self, name: &str) -> Self {
        self.edit("label", |operation| operation.label = Some(name.into()))
    }

    /// One output of a node that has `count`. An operator by itself stands for its first.
    pub fn output(&self, index: usize, count: usize) -> Self {
        Kind::Output { of: self.clone(), index, count }.into()
    }

    /// A replacement that repeats `node`.
    pub(crate) fn copy(node: &Node) -> Self {
        let operation = Operation {
            domain: node.domain.clone(),
            op_type: node.op_type.clone(),
            inputs: node.inputs.iter().map(|name| value(name)).collect(),
            attributes: node.attributes.clone(),
            ..Operation::default()
        };
        Kind::Op(operation).into()
    }

    /// Sets one input of this node. Any that are missing before it are left out.
    pub(crate) fn with_input(self, index: usize, input: impl Into<Expr>) -> Self {
        self.edit("with_input", |operation| {
            if operation.inputs.len() <= index {
                operation.inputs.resize(index + 1, absent());
            }
            operation.inputs[index] = input.into();
        })
    }

    pub(crate) fn without_attr(self, name: &str) -> Self {
        self.edit("attr", |operation| operation.attributes.retain(|other| other.name != name))
    }

    /// Changes this node on behalf of the public `method`.
    fn edit(self, method: &'static str, change: impl FnOnce(&mut Operation)) -> Self {
        let mut operation = match Arc::unwrap_or_clone(self.0) {
            Kind::Op(operation) => operation,
            _ => Operation { misused_method: Some(method), ..Operation::default() },
        };
        change(&mut operation);
        Kind::Op(operation).into()
    }

    pub(super) fn kind(&self) -> &Kind {
        &self.0
    }

    pub(super) fn children(&self) -> &[Expr] {
        match self.kind() {
            Kind::OneOf(choices) => choices,
            Kind::Op(operation) => &operation.inputs,
            Kind::Output { of, .. } => std::slice::from_ref(of),
            _ => &[],
        }
    }
}

impl From<Kind> for Expr {
    fn from(kind: Kind) -> Self {
        Self(Arc::new(kind))
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        near(value, 0.0)
    }
}

impl From<Tensor> for Expr {
    fn from(tensor: Tensor) -> Self {
        Kind::Tensor(tensor).into()
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

/// Implements `+ - * /`. Rust's traits happen to have the names of ONNX's operators.
macro_rules! arithmetic {
    ($($name:ident::$method:ident),*) => {$(
        impl<Right: Into<Expr>> std::ops::$name<Right> for Expr {
            type Output = Expr;
            fn $method(self, right: Right) -> Expr {
                op(stringify!($name), [self, right.into()])
            }
        }

        impl<Right: Into<Expr>> std::ops::$name<Right> for &Expr {
            type Output = Expr;
            fn $method(self, right: Right) -> Expr {
                self.clone().$method(right)
            }
        }

        impl std::ops::$name<Expr> for f64 {
            type Output = Expr;
            fn $method(self, right: Expr) -> Expr {
                Expr::from(self).$method(right)
            }
        }
    )*};
}

arithmetic!(Add::add, Sub::sub, Mul::mul, Div::div);

/// Describes only the outermost part, in words that fit after "expected" in a message.
impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            Kind::Var { name, accepts: Accepts::Constant } => write!(f, "a constant for {name}"),
            Kind::Var { name, .. } => write!(f, "a value for {name}"),
            Kind::Number { value, .. } => write!(f, "the constant {value}"),
            Kind::Tensor(tensor) => write!(f, "the constant {tensor:?}"),
            Kind::Value(name) if name.is_empty() => f.write_str("no input"),
            Kind::Value(name) => write!(f, "{name:?}"),
            Kind::OneOf(_) => f.write_str("one of several patterns"),
            Kind::Op(operation) => write!(f, "the output of {}", operation.op_type),
            Kind::Output { of, index, count } => write!(f, "{of}, number {index} of {count}"),
        }
    }
}

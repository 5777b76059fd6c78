//! Objects of another language, such as Python, on their way through a model.

use std::any::Any;
use std::sync::Arc;

use super::Value;
use crate::Result;

/// An object of the other language, on its way through combinators.
pub trait Foreign: Any + Send + Sync {
    /// What it is, to follow "got" in an error.
    fn describe(&self) -> String;

    /// See [`Value::width`].
    fn width(&self) -> Result<usize>;
}

/// Wraps a foreign object as a [`Value::Opaque`].
pub fn opaque(object: impl Foreign) -> Value {
    Value::Opaque(Arc::new(Box::new(object) as Box<dyn Foreign>))
}

/// The foreign object in a value, if there is one.
pub fn foreign(value: &Value) -> Option<&dyn Foreign> {
    let Value::Opaque(object) = value else { return None };
    object.downcast_ref::<Box<dyn Foreign>>().map(|object| &**object)
}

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
    // `Any` can be downcast only to a concrete type, so every foreign object gets the same box.
    let boxed: Box<dyn Foreign> = Box::new(object);
    Value::Opaque(Arc::new(boxed))
}

/// The foreign object in a value, if there is one.
pub fn foreign(value: &Value) -> Option<&dyn Foreign> {
    let Value::Opaque(object) = value else { return None };
    let boxed = object.downcast_ref::<Box<dyn Foreign>>()?;
    Some(boxed.as_ref())
}

//! A token's properties that are named after an [`Attribute`], such as `tag_`, `tag` and `is_stop`.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use sinnet_text::Attribute::{self, *};

use super::token::PyToken;
use crate::errors::Result;

/// Each has two properties: `tag_` gives the string, and `tag` its id.
const STRINGS: [Attribute; 12] =
    [Orth, Lower, Norm, Prefix, Suffix, Shape, Lemma, Tag, Pos, Dep, EntType, EntId];

const FLAGS: [Attribute; 17] = [
    IsAlpha,
    IsAscii,
    IsDigit,
    IsLower,
    IsUpper,
    IsTitle,
    IsPunct,
    IsSpace,
    IsStop,
    IsBracket,
    IsQuote,
    IsLeftPunct,
    IsRightPunct,
    IsCurrency,
    LikeNum,
    LikeUrl,
    LikeEmail,
];

#[derive(Clone, Copy)]
enum Form {
    Text,
    Id,
    Flag,
}

/// A property of `Token`.
#[pyclass(frozen, module = "sinnet._native")]
struct TokenAttribute {
    attribute: Attribute,
    form: Form,
}

#[pymethods]
impl TokenAttribute {
    fn __get__<'py>(
        this: Bound<'py, Self>,
        token: Option<Bound<'py, PyToken>>,
        _class: Option<Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, PyAny>> {
        let py = this.py();
        let Some(token) = token else { return Ok(this.into_any()) };
        let token = token.get().view();
        let Self { attribute, form } = *this.get();
        let value = match form {
            Form::Text => {
                token.as_span().doc().vocab().check_attribute(attribute)?;
                token.string(attribute).into_bound_py_any(py)
            }
            Form::Id => token.id(attribute)?.into_bound_py_any(py),
            Form::Flag => token.flag(attribute)?.into_bound_py_any(py),
        };
        Ok(value?)
    }
}

/// Gives the class `Token` these properties.
pub(crate) fn add_token_attributes(py: Python<'_>) -> PyResult<()> {
    let class = py.get_type::<PyToken>();
    let add = |attribute: Attribute, ending: &str, form: Form| {
        let name = attribute.name().to_ascii_lowercase() + ending;
        class.setattr(name, TokenAttribute { attribute, form })
    };
    for attribute in STRINGS {
        add(attribute, "_", Form::Text)?;
        add(attribute, "", Form::Id)?;
    }
    for attribute in FLAGS {
        add(attribute, "", Form::Flag)?;
    }
    add(EntIob, "", Form::Id)
}

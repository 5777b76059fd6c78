//! The engine's side of `sinnet.Pretrained`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::PyString;
use sinnet::{Error, Quantization, QuantizeOptions, Ragged, Tensor};
use sinnet_transformer::{Entity, Files, Output, Prediction, Pretrained, Source, TextOrPair};

use crate::calls::{in_engine, in_engine_without_pauses};
use crate::convert::arrays::Array;
use crate::convert::values::Typed;
use crate::errors::{Failure, Result};
use crate::model::PyNode;

/// Whether this is a Hugging Face folder or a name on the hub.
#[pyfunction]
pub(crate) fn is_encoder(name_or_folder: PathBuf) -> bool {
    Source::is_encoder(name_or_folder)
}

/// A text or a pair, which borrows the UTF-8 of Python's strings.
struct Text {
    first: PyBackedStr,
    second: Option<PyBackedStr>,
}

impl TextOrPair for Text {
    fn parts(&self) -> (&str, Option<&str>) {
        (&self.first, self.second.as_deref())
    }
}

/// A list whose items are strings, or tuples of two.
struct Texts(Vec<Text>);

impl FromPyObject<'_, '_> for Texts {
    type Error = PyErr;

    fn extract(list: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let mut texts = Vec::new();
        for item in list.try_iter()? {
            let item = item?;
            let text = match item.is_instance_of::<PyString>() {
                true => item.extract().map(|first| Text { first, second: None }),
                false => item.extract().map(|(first, second)| Text { first, second }),
            };
            // A lone surrogate has no UTF-8.
            let locate = |error| Error::invalid(error).at(format!("<inputs>:{}", texts.len() + 1));
            texts.push(text.map_err(|error| Failure::from(locate(error)))?);
        }
        Ok(Self(texts))
    }
}

/// The fields of `sinnet._pretrained.Entity`.
type EntityFields = (String, String, usize, usize, f32);

/// The encoder's small files, its weights, and any quantization as JSON.
type Parts = (Files, [Vec<u8>; 2], Option<String>);

/// Each method that cuts long texts also returns how many it cut.
#[pyclass(frozen, name = "Pretrained", module = "sinnet._native")]
pub(crate) struct PyPretrained(Pretrained);

#[pymethods]
impl PyPretrained {
    #[new]
    fn new(py: Python<'_>, name_or_folder: PathBuf) -> Result<Self> {
        in_engine(py, || Pretrained::load(name_or_folder)).map(Self)
    }

    #[staticmethod]
    fn from_parts(
        py: Python<'_>,
        files: BTreeMap<String, PyBackedBytes>,
        weights: [PyBackedBytes; 2],
        quantization: Option<&str>,
    ) -> Result<Self> {
        let files = files.into_iter().map(|(name, content)| (name, content.to_vec())).collect();
        let weights = weights.each_ref().map(|bytes| &bytes[..]);
        let quantization = quantization.map(Quantization::from_json).transpose()?;
        in_engine(py, || Pretrained::from_parts(files, weights, quantization)).map(Self)
    }

    fn to_parts(&self, py: Python<'_>) -> Result<Parts> {
        let weights = in_engine(py, || self.0.weight_bytes())?;
        Ok((self.0.encoder().files().clone(), weights, self.quantization_json()?))
    }

    #[getter]
    fn kind(&self) -> &str {
        self.0.kind().name()
    }

    #[getter]
    fn labels(&self) -> &[String] {
        self.0.labels()
    }

    #[getter]
    fn width(&self) -> usize {
        self.0.output_width()
    }

    #[getter]
    fn max_length(&self) -> usize {
        self.0.encoder().max_length()
    }

    fn cut_warning(&self, count: usize) -> Option<String> {
        self.0.encoder().cut_warning(count)
    }

    fn embed(&self, py: Python<'_>, texts: Texts) -> Result<(Array, usize)> {
        in_engine_without_pauses(py, || self.0.embed(&texts.0)).map(array_and_count)
    }

    fn scores(&self, py: Python<'_>, texts: Texts) -> Result<(Array, usize)> {
        in_engine_without_pauses(py, || self.0.scores(&texts.0)).map(array_and_count)
    }

    fn predict_proba(&self, py: Python<'_>, texts: Texts) -> Result<(Array, usize)> {
        in_engine_without_pauses(py, || self.0.predict_proba(&texts.0)).map(array_and_count)
    }

    fn predict(&self, py: Python<'_>, texts: Texts) -> Result<(Vec<Py<PyAny>>, usize)> {
        let output = in_engine_without_pauses(py, || self.0.predict(&texts.0))?;
        let objects = output.values.into_iter().map(|prediction| match prediction {
            Prediction::Label(label) => label.into_py_any(py),
            Prediction::Labels(labels) => labels.into_py_any(py),
            Prediction::Number(number) => number.into_py_any(py),
            Prediction::Numbers(numbers) => numbers.into_py_any(py),
        });
        Ok((objects.collect::<PyResult<_>>()?, output.cut_count))
    }

    /// `texts` has no pairs.
    fn entities(&self, py: Python<'_>, texts: Texts) -> Result<Vec<Vec<EntityFields>>> {
        let texts: Vec<&str> = texts.0.iter().map(|text| text.parts().0).collect();
        let entities = in_engine_without_pauses(py, || self.0.entities(&texts))?;
        let fields = |one: Entity| (one.text, one.label, one.start, one.end, one.score);
        Ok(entities.into_iter().map(|found| found.into_iter().map(fields).collect()).collect())
    }

    fn tokenize(&self, py: Python<'_>, texts: Texts) -> Result<(Vec<Vec<u32>>, usize)> {
        let subwords = in_engine(py, || self.0.tokenize(&texts.0))?;
        let cut_count = subwords.iter().filter(|text| text.is_cut).count();
        Ok((subwords.into_iter().map(|text| text.ids).collect(), cut_count))
    }

    fn input(&self, py: Python<'_>, texts: Texts) -> Result<(Typed<Ragged>, usize)> {
        let output = in_engine(py, || self.0.input(&texts.0))?;
        Ok((Typed(output.values), output.cut_count))
    }

    fn model(&self, py: Python<'_>) -> Result<PyNode> {
        Ok(PyNode(in_engine(py, || self.0.model())?.into()))
    }

    fn with_model(&self, py: Python<'_>, node: &PyNode) -> Result<Self> {
        in_engine(py, || self.0.with_model(&node.0)).map(Self)
    }

    fn quantize(&self, py: Python<'_>, texts: Texts, min_cosine: Option<f64>) -> Result<Self> {
        let min_cosine = min_cosine.unwrap_or(QuantizeOptions::default().min_cosine);
        in_engine(py, || self.0.quantize(&texts.0, min_cosine)).map(Self)
    }

    fn quantization_json(&self) -> Result<Option<String>> {
        Ok(self.0.quantization().map(Quantization::to_json).transpose()?)
    }

    fn quantization_text(&self) -> String {
        self.0.quantization().map(Quantization::to_string).unwrap_or_default()
    }

    fn save(&self, py: Python<'_>, folder: PathBuf) -> Result<()> {
        in_engine(py, || self.0.save(folder))
    }
}

fn array_and_count(output: Output<Tensor>) -> (Array, usize) {
    (Array(output.values), output.cut_count)
}

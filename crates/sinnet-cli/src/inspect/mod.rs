//! `sinnet inspect`: a model's layers as text or as a drawing, or a summary of an ONNX file.
//!
//! A config, a model folder or a model file becomes a list of [`Layer`]s. `outline` turns that into
//! rows, which are printed as a table or drawn by `svg`.

mod layer;
mod onnx;
mod outline;
mod recover;
mod svg;
mod text;

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use layer::Layer;
use sinnet::config::Registry;
use sinnet::{Error, ModelDict, Node, Ops, Result};
use sinnet_train::{TrainedModel, load_config, sketch_model};
pub(crate) use text::{shortened, with_thousands_commas};

use crate::drawing::Subject;
use crate::report::printable;

pub(crate) fn run(
    path: &Path,
    svg_path: Option<&Path>,
    overrides: &[(String, String)],
    registry: &Registry,
) -> Result<()> {
    let kind = InputKind::of(path).map_err(|error| Error::from(error).at(path.display()))?;
    if kind != InputKind::Config
        && let Some((key, _)) = overrides.first()
    {
        let problem = format!("--{key} is an override, which only a config takes");
        return Err(Error::invalid(problem).at(path.display()));
    }

    let inspected = match kind {
        InputKind::Config => read_config(path, overrides, registry)?,
        InputKind::Folder => read_folder(path, registry)?,
        InputKind::ModelFile => read_model_file(path).map_err(|error| error.at(path.display()))?,
        InputKind::Onnx if svg_path.is_some() => {
            let problem = "--svg draws Sinnet's models, and this is an ONNX file";
            return Err(Error::invalid(problem).at(path.display()));
        }
        InputKind::Onnx => {
            let model = sinnet_onnx::Model::load(path)?;
            return Ok(writeln!(io::stdout(), "{}", onnx::summary(&model))?);
        }
    };
    show(inspected, svg_path)
}

/// Shows a model that is already built, with a note below its layers.
pub(crate) fn show_model(model: &Node, note: &[String], svg_path: Option<&Path>) -> Result<()> {
    show(Inspected { layers: Layer::all_of(model), note: None }, svg_path)?;
    for line in note {
        writeln!(io::stdout(), "{}", printable(line))?;
    }
    Ok(())
}

fn show(inspected: Inspected, svg_path: Option<&Path>) -> Result<()> {
    let rows = outline::rows(&inspected.layers);
    if let Some(svg_path) = svg_path {
        svg::draw(&rows).save(Subject::Model, svg_path)?;
    }
    writeln!(io::stdout(), "{}\n{}", outline::table(&rows), totals(&inspected.layers))?;
    if let Some(note) = inspected.note {
        writeln!(io::stdout(), "{}", printable(&note))?;
    }
    Ok(())
}

/// The table of a model's layers and its totals, as `inspect` prints them.
pub fn outline_of(model: &Node) -> String {
    let layers = Layer::all_of(model);
    format!("{}\n{}", outline::table(&outline::rows(&layers)), totals(&layers))
}

#[derive(Clone, Copy, PartialEq)]
enum InputKind {
    Config,
    Folder,
    ModelFile,
    Onnx,
}

impl InputKind {
    fn of(path: &Path) -> io::Result<Self> {
        if path.is_dir() {
            return Ok(Self::Folder);
        }
        let mut first_byte = Vec::new();
        fs::File::open(path)?.take(1).read_to_end(&mut first_byte)?;
        let is_named_onnx =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"));
        // No text begins with either of these bytes.
        Ok(match first_byte[..] {
            // MessagePack's marker for a small map.
            [0x80..=0x8f] => Self::ModelFile,
            // Protobuf's key for the field `ir_version`.
            [0x08] => Self::Onnx,
            _ if is_named_onnx => Self::Onnx,
            _ => Self::Config,
        })
    }
}

/// What is known of a model.
struct Inspected {
    layers: Vec<Layer>,
    /// Explains why something is unknown.
    note: Option<String>,
}

fn read_config(
    path: &Path,
    overrides: &[(String, String)],
    registry: &Registry,
) -> Result<Inspected> {
    let config = load_config(path, overrides)?;
    let (model, inference_error) = sketch_model(&config, registry)?;
    let note = inference_error.map(|error| format!("Some sizes are unknown. {error}"));
    Ok(Inspected { layers: Layer::all_of(&model), note })
}

fn read_folder(path: &Path, registry: &Registry) -> Result<Inspected> {
    let trained = TrainedModel::open(path, registry, &Ops::cpu())?;
    Ok(Inspected { layers: Layer::all_of(trained.model()), note: None })
}

fn read_model_file(path: &Path) -> Result<Inspected> {
    let saved = ModelDict::from_bytes(&fs::read(path)?)?;
    let mut layers: Vec<Layer> = saved.nodes.iter().map(Layer::from_saved).collect();
    let Some(all_children) = recover::children(&saved.nodes) else {
        let note = "A model file holds no tree, and these names do not give it away, \
            so the layers are in the file's order.";
        return Ok(Inspected { layers, note: Some(note.to_owned()) });
    };
    for (layer, children) in layers.iter_mut().zip(all_children) {
        layer.children = children.collect();
    }
    Ok(Inspected { layers, note: None })
}

/// The line below the table, such as `4 layers, 4,609 parameters`.
fn totals(layers: &[Layer]) -> String {
    let known_count = layers.iter().filter_map(Layer::param_count).fold(0, usize::saturating_add);
    let is_all_known = layers.iter().all(|layer| layer.param_count().is_some());
    let qualifier = if is_all_known { "" } else { "at least " };
    format!("{} layers, {qualifier}{} parameters", layers.len(), with_thousands_commas(known_count))
}

//! `sinnet inspect`: a model's layers as text or as a drawing.

mod onnx;
mod outline;
mod recover;
mod svg;

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use outline::{Layer, Row};
use sinnet::config::Registry;
use sinnet::{Error, ModelDict, Ops, Result};
use sinnet_train::{TrainedModel, load_config, sketch_model};

pub(crate) fn run(
    path: &Path,
    svg: Option<&Path>,
    overrides: &[(String, String)],
    registry: &Registry,
) -> Result<()> {
    let kind = Kind::of(path).map_err(|error| Error::from(error).at(path.display()))?;
    if let Some((key, _)) = overrides.first().filter(|_| kind != Kind::Config) {
        let message = format!("--{key} is an override, which only a config takes");
        return Err(Error::invalid(message).at(path.display()));
    }
    if kind == Kind::Onnx {
        if svg.is_some() {
            return Err(Error::invalid("--svg draws Sinnet's models, and this is an ONNX file")
                .at(path.display()));
        }
        return Ok(writeln!(io::stdout(), "{}", onnx::summary(&sinnet_onnx::Model::load(path)?))?);
    }
    let (layers, note) = read(path, kind, overrides, registry)?;
    let rows = outline::rows(&layers);
    if let Some(file) = svg {
        svg::save(&rows, file).map_err(|error| error.at(file.display()))?;
    }
    let total = layers
        .iter()
        .map(Layer::param_count)
        .try_fold(0usize, |total, count| Some(total.saturating_add(count?)));
    let known = layers.iter().filter_map(Layer::param_count).fold(0, usize::saturating_add);
    let summary = format!(
        "{} layers, {}{} parameters",
        layers.len(),
        if total.is_none() { "at least " } else { "" },
        outline::grouped(known)
    );
    let note =
        note.map(|note| format!("\n{}", crate::report::printable(&note))).unwrap_or_default();
    Ok(writeln!(io::stdout(), "{}\n{summary}{note}", table(&rows))?)
}

/// The layers, and what to say about anything that is unknown.
fn read(
    path: &Path,
    kind: Kind,
    overrides: &[(String, String)],
    registry: &Registry,
) -> Result<(Vec<Layer>, Option<String>)> {
    let here = |error: Error| error.at(path.display());
    if kind == Kind::Config {
        let (model, stop) = sketch_model(&load_config(path, overrides)?, registry)?;
        return Ok((
            Layer::all_of(&model),
            stop.map(|error| format!("Some sizes are unknown. {error}")),
        ));
    }
    if kind == Kind::Folder {
        return Ok((Layer::all_of(TrainedModel::open(path, registry, &Ops::cpu())?.model()), None));
    }
    let saved = fs::read(path)
        .map_err(Error::from)
        .and_then(|bytes| ModelDict::from_bytes(&bytes))
        .map_err(here)?;
    let mut layers: Vec<Layer> = saved.nodes.iter().map(Layer::saved).collect();
    let Some(children) = recover::children(&saved.nodes) else {
        return Ok((layers, Some("A model file holds no tree, and these names do not give it away, so the layers are in the file's order.".into())));
    };
    layers
        .iter_mut()
        .zip(children)
        .for_each(|(layer, children)| layer.children = children.collect());
    Ok((layers, None))
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Config,
    Folder,
    ModelFile,
    Onnx,
}

impl Kind {
    /// A model file begins with a small MessagePack map, and an ONNX file with the key of its
    /// version. No text begins with either byte.
    fn of(path: &Path) -> io::Result<Self> {
        if path.is_dir() {
            return Ok(Self::Folder);
        }
        let mut first = Vec::new();
        fs::File::open(path)?.take(1).read_to_end(&mut first)?;
        Ok(match first[..] {
            [0x80..=0x8f] => Self::ModelFile,
            [0x08] => Self::Onnx,
            _ if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx")) => {
                Self::Onnx
            }
            _ => Self::Config,
        })
    }
}

fn table(rows: &[Row]) -> String {
    let header = ["layer", "dims", "params", "count"].map(String::from);
    let cells = rows.iter().map(|row| {
        [
            format!("{}{}", row.branches, row.label),
            row.dims.clone(),
            row.params.clone(),
            row.count.clone(),
        ]
    });
    let cells: Vec<[String; 4]> = std::iter::once(header).chain(cells).collect();
    let [a, b, c, d] = [0, 1, 2, 3]
        .map(|column| cells.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |[layer, dims, params, count]: &[String; 4]| {
        format!("{layer:a$}  {dims:b$}  {params:c$}  {count:>d$}").trim_end().to_owned() + "\n"
    };
    cells.iter().map(line).collect()
}

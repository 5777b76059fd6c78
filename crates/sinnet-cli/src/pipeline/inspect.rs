//! `sinnet inspect` with a pipeline: what it is, and its components.

use std::io::{self, Write};
use std::path::Path;

use sinnet::config::Config;
use sinnet::{Error, Result};
use sinnet_pipeline::{ComponentInfo, LoadOptions, Pipeline, load, load_with};
use sinnet_train::printable;

use crate::columns::{Align, aligned};
use crate::inspect::with_thousands_commas;

/// A morphologizer has hundreds of long labels.
const MAX_LABEL_LINE_BYTES: usize = 400;

/// With `shows_plan`, it prints the steps of each network instead.
pub(crate) fn inspect(folder: &Path, shows_plan: bool) -> Result<()> {
    let text = if shows_plan { plans(&load(folder)?)? } else { Inspected::open(folder)?.summary() };
    Ok(write!(io::stdout(), "{text}")?)
}

fn plans(pipeline: &Pipeline) -> Result<String> {
    let mut plans = Vec::new();
    for component in pipeline.components().iter().filter(|component| component.is_enabled()) {
        if let Some(steps) = component.describe_plan()? {
            plans.push(format!("{}:\n{}\n", printable(component.name()), steps.trim_end()));
        }
    }
    if plans.is_empty() {
        return Err(Error::invalid("no enabled component has a network").at("--plan"));
    }
    Ok(plans.join("\n"))
}

struct Inspected {
    pipeline: Pipeline,
    /// The components that its config disables.
    disabled: Vec<String>,
    /// Why it does not load as it is.
    refusal: Option<Error>,
}

impl Inspected {
    fn open(folder: &Path) -> Result<Self> {
        let section = Config::from_disk(folder.join("config.cfg"))?.get("nlp")?;
        let names = |key: &str| serde_json::from_value(section[key].clone()).unwrap_or_default();
        let disabled = names("disabled");
        match load(folder) {
            Ok(pipeline) => Ok(Self { pipeline, disabled, refusal: None }),
            Err(refusal) => {
                // A component that is disabled may have a problem, which it then reports.
                let mut options = LoadOptions::default();
                options.disable = names("pipeline");
                let pipeline = load_with(folder, &options)?;
                Ok(Self { pipeline, disabled, refusal: Some(refusal) })
            }
        }
    }

    fn summary(&self) -> String {
        let mut parts = vec![self.facts(), self.component_table()];
        let components = self.pipeline.components();
        parts.push(components.iter().filter_map(label_line).collect());
        parts.push(components.iter().filter_map(problem_line).collect());
        if let Some(refusal) = &self.refusal {
            parts.push(format!("It does not load as it is: {}\n", printable(&refusal.to_string())));
        }
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }

    fn facts(&self) -> String {
        let meta = |key: &str| {
            let value = self.pipeline.meta()[key].as_str().filter(|value| !value.is_empty());
            value.unwrap_or("not stated").to_owned()
        };
        let language = self.pipeline.vocab().language().code();
        let facts = [
            ("spaCy pipeline", format!("{language}_{}", meta("name"))),
            ("version", meta("version")),
            ("language", language.to_owned()),
            ("licence", meta("license")),
            ("vectors", self.vectors()),
            ("folder", self.pipeline.folder().display().to_string()),
        ];
        let rows = facts.map(|(name, value)| vec![name.to_owned(), value]);
        aligned(&rows, &[Align::Left, Align::Left])
    }

    fn vectors(&self) -> String {
        let Some(vectors) = self.pipeline.vocab().vectors() else { return "none".into() };
        let width = vectors.width();
        match vectors.table() {
            // The last row holds the zeros for unknown words.
            Some(table) => format!("{} of width {width}", with_thousands_commas(table.rows() - 1)),
            None => format!("floret, of width {width}"),
        }
    }

    fn component_table(&self) -> String {
        let headings = ["component", "kind", "labels", "weights", "listens to", "state"];
        let mut rows = vec![headings.map(String::from).to_vec()];
        let count = |count| if count == 0 { String::new() } else { with_thousands_commas(count) };
        for component in self.pipeline.components() {
            let upstream = match component.listens_to() {
                Some("*") => "any tok2vec",
                name => name.unwrap_or_default(),
            };
            rows.push(vec![
                component.name().into(),
                component.factory().into(),
                count(component.labels().len()),
                count(component.weight_count()),
                upstream.into(),
                self.state(component).into(),
            ]);
        }
        let [left, right] = [Align::Left, Align::Right];
        aligned(&rows, &[left, left, right, right, left, left])
    }

    fn state(&self, component: &ComponentInfo) -> &'static str {
        let is_disabled = self.disabled.iter().any(|name| name == component.name());
        match (is_disabled, component.problem()) {
            (false, None) => "enabled",
            (true, None) => "disabled",
            (false, Some(_)) => "cannot be loaded",
            (true, Some(_)) => "disabled, cannot be loaded",
        }
    }
}

fn label_line(component: &ComponentInfo) -> Option<String> {
    let labels = component.labels();
    if labels.is_empty() {
        return None;
    }
    let mut line = format!("{} labels:", component.name());
    for (index, label) in labels.iter().enumerate() {
        if line.len() > MAX_LABEL_LINE_BYTES {
            line += &format!(" and {} more", with_thousands_commas(labels.len() - index));
            break;
        }
        line += &format!(" {}", label.as_str());
    }
    Some(printable(&line) + "\n")
}

fn problem_line(component: &ComponentInfo) -> Option<String> {
    let line = format!("{} cannot be loaded: {}", component.name(), component.problem()?);
    Some(printable(&line) + "\n")
}

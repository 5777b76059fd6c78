//! The saved pipelines that a new one takes components, rules or vectors from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value as Json;
use sinnet::config::Config;
use sinnet::{AnyModel, Error, Order, Result};
use sinnet_text::files::{FileMap, Files, read_json, read_with};
use walkdir::WalkDir;

use crate::architectures::{find_upstream, is_listener};
use crate::components::load_model;
use crate::layers::TOK2VEC_LISTENER;
use crate::loading::{NlpSection, folder_of, read_one_save};

/// A saved pipeline, with its files in memory.
pub(super) struct Source {
    /// What the config calls it.
    pub(super) name: String,
    pub(super) folder: PathBuf,
    pub(super) config: Config,
    pub(super) nlp: NlpSection,
    pub(super) meta: Json,
    pub(super) files: FileMap,
}

/// Each source once, in the order in which they were first named.
#[derive(Default)]
pub(super) struct Sources(Vec<Arc<Source>>);

impl Sources {
    /// The pipeline with this path or package name.
    pub(super) fn open(&mut self, name: &str) -> Result<Arc<Source>> {
        let folder = folder_of(Path::new(name))?;
        if let Some(source) = self.0.iter().find(|source| source.folder == folder) {
            return Ok(source.clone());
        }
        let source = Arc::new(read_one_save(&folder, || Source::read(name, &folder))?);
        self.0.push(source.clone());
        Ok(source)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.0.iter()
    }
}

impl Source {
    fn read(name: &str, folder: &Path) -> Result<Self> {
        let config = Config::from_disk(folder.join("config.cfg"))?;
        let nlp = NlpSection::read(&config).map_err(|error| error.at(name))?;
        let mut parts = vec!["tokenizer".to_owned(), "vocab".to_owned()];
        for component in super::config::component_names(&config)? {
            parts.push(format!("{component}.json"));
            parts.push(component);
        }
        let mut files = FileMap::new();
        // A component has either a subfolder or a JSON file.
        for part in parts.iter().filter(|&part| part != "meta.json" && folder.join(part).exists()) {
            read_part(folder, part, &mut files)?;
        }
        let meta = read_json(&folder.join("meta.json"))?;
        Ok(Self { name: name.into(), folder: folder.into(), config, nlp, meta, files })
    }

    /// A component's section of the config.
    pub(super) fn section(&self, component: &str) -> Result<Json> {
        if !self.nlp.pipeline.iter().any(|name| name == component) {
            return Err(Error::unknown("component", component, &self.nlp.pipeline).at(&self.name));
        }
        self.config.get(&format!("components.{component}"))
    }

    /// The files of a component, as one that is called `new_name` would have them.
    pub(super) fn files_of(&self, component: &str, new_name: &str) -> FileMap {
        let mut files = FileMap::new();
        for (path, content) in &self.files {
            if let Some(rest) = path.strip_prefix(component)
                && (rest.starts_with('/') || rest == ".json")
            {
                files.insert(format!("{new_name}{rest}"), content.clone());
            }
        }
        files
    }

    /// The name of the `tok2vec` whose output a component reads, if it is a listener.
    pub(super) fn tok2vec_of(&self, component: &str) -> Result<Option<&str>> {
        if find_upstream(&self.section(component)?).is_none() {
            return Ok(None);
        }
        let mut nearest = None;
        for earlier in self.nlp.pipeline.iter().take_while(|&name| name != component) {
            if self.section(earlier)?["factory"] == "tok2vec"
                && !self.nlp.disabled.contains(earlier)
            {
                nearest = Some(earlier.as_str());
            }
        }
        match nearest {
            Some(name) => Ok(Some(name)),
            None => {
                Err(Error::invalid(format!("no tok2vec runs before {component:?}")).at(&self.name))
            }
        }
    }

    /// A component's network, with its own copy of any `tok2vec` that it listens to.
    pub(super) fn standalone_model(&self, component: &str) -> Result<AnyModel> {
        let load = |name: &str| {
            let file = Files::Memory(&self.files).file(&format!("{name}/model"));
            load_model(&self.config, name, &file).map_err(|error| error.at(&self.name))
        };
        let model = load(component)?;
        if let Some(tok2vec) = self.tok2vec_of(component)? {
            for layer in model.walk(Order::PreOrder) {
                if layer.name() == TOK2VEC_LISTENER {
                    model.replace_node(&layer, &*load(tok2vec)?);
                }
            }
        }
        Ok(model)
    }

    /// The section of the config for the [`standalone_model`](Self::standalone_model).
    pub(super) fn standalone_section(&self, component: &str) -> Result<Json> {
        let mut section = self.section(component)?;
        if let Some(tok2vec) = self.tok2vec_of(component)? {
            replace_listeners(&mut section, &self.section(tok2vec)?["model"]);
        }
        Ok(section)
    }
}

fn replace_listeners(section: &mut Json, tok2vec: &Json) {
    if is_listener(section) {
        *section = tok2vec.clone();
    } else if let Json::Object(entries) = section {
        for subsection in entries.values_mut() {
            replace_listeners(subsection, tok2vec);
        }
    }
}

/// Adds the file `part` of `folder`, or all files below that subfolder.
fn read_part(folder: &Path, part: &str, files: &mut FileMap) -> Result<()> {
    let walk = WalkDir::new(folder.join(part)).follow_links(true).into_iter();
    // Hidden files are those of a file manager or an editor.
    for entry in walk.filter_entry(|entry| !entry.file_name().to_string_lossy().starts_with('.')) {
        let entry = entry.map_err(Error::invalid)?;
        if !entry.file_type().is_file() {
            continue;
        }
        let relative = entry.path().strip_prefix(folder).map_err(Error::invalid)?;
        let names: Vec<_> = relative.iter().map(|name| name.to_string_lossy()).collect();
        let content = read_with(entry.path(), |bytes| Ok(bytes.to_vec()))?;
        files.insert(names.join("/"), Arc::new(content));
    }
    Ok(())
}

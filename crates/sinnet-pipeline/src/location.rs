//! Finding a pipeline's folder, from a path or from the name of an installed package.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use sinnet_base::files::COMMITTED;
use sinnet_base::installed::{prefixes, python_path, site_folders};
use sinnet_text::files::read_json;

/// The keys that every `meta.json` of spaCy's has, and none of Sinnet's own.
#[derive(Deserialize)]
struct Meta {
    lang: String,
    name: String,
    version: String,
}

/// The folder of the spaCy pipeline that `source` names, if it names one.
///
/// That is a pipeline's own folder, the folder of a Python package that holds one, or the name of
/// such a package. A folder that exists wins over a package with its name. No Python is started.
pub fn find_pipeline(source: impl AsRef<Path>) -> Option<PathBuf> {
    let source = source.as_ref();
    if source.is_dir() {
        return pipeline_in(source);
    }
    // `pip` shows the names with hyphens.
    let package = source.to_str()?.replace('-', "_");
    let is_name = package.chars().all(|character| character.is_alphanumeric() || character == '_');
    if package.is_empty() || !is_name {
        return None;
    }
    let in_site = |site: PathBuf| pipeline_in(&site.join(&package));
    python_path().into_iter().find_map(in_site).or_else(|| {
        prefixes(Vec::new()).iter().flat_map(|prefix| site_folders(prefix)).find_map(in_site)
    })
}

fn pipeline_in(folder: &Path) -> Option<PathBuf> {
    // With this, a damaged `meta.json` is reported as a pipeline's. In the folder of a task's model,
    // `vocab` is the user's own.
    let has_vocab = folder.join("vocab").is_dir() && !folder.join("model.bin").exists();
    let is_being_saved = folder.join(COMMITTED).join("vocab").is_dir();
    if is_being_saved || (has_vocab && folder.join("config.cfg").is_file()) {
        return Some(folder.into());
    }
    let Meta { lang, name, version } = read_json(&folder.join("meta.json")).ok()?;
    if folder.join("config.cfg").is_file() {
        return Some(folder.into());
    }
    let inner = folder.join(format!("{lang}_{name}-{version}"));
    if inner.is_dir() { Some(inner) } else { None }
}

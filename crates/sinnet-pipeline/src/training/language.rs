//! Choosing a new pipeline's tokenizer, norms and word vectors.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value as Json, json};
use sinnet::config::{Argument, Config, FromArgument, Registry, Signature};
use sinnet::{Error, Result};
use sinnet_base::npy;
use sinnet_text::files::{FileMap, Files};
use sinnet_text::{Attribute, Tokenizer, TokenizerRules, Vectors, Vocab};

use super::lineup::Member;
use super::source::{Source, Sources};
use super::{optional_setting, setting};

const SPACY_TOKENIZER: &str = "spacy.Tokenizer.v1";
const RULES: &str = "tokenizer";
/// In MessagePack.
const EMPTY_MAP: u8 = 0x80;

/// The tokenizer with its vocabulary, and their files but for `strings.json`.
pub(super) struct Language {
    pub(super) tokenizer: Arc<Tokenizer>,
    pub(super) files: FileMap,
    /// The pipeline whose vectors it has.
    pub(super) vectors_source: Option<Arc<Source>>,
}

/// The section `[nlp.tokenizer]`.
#[derive(Deserialize)]
#[serde(tag = "@tokenizers", deny_unknown_fields)]
enum TokenizerChoice {
    /// spaCy's rules for the language, if they are to be had.
    #[serde(rename = "spacy.Tokenizer.v1")]
    Spacy {},
    /// Sinnet's own rules, or those of the pipeline `source`.
    #[serde(rename = "sinnet.Tokenizer.v1")]
    Sinnet { source: Option<String> },
}

/// The one function that `initialize.before_init` may call.
#[derive(Deserialize)]
#[serde(tag = "@callbacks", deny_unknown_fields)]
enum BeforeInit {
    #[serde(rename = "spacy.copy_from_base_model.v1")]
    Copy { tokenizer: Option<String>, vocab: Option<String> },
}

/// The content of a file `tokenizer`, if spaCy has such rules for a language.
#[derive(Clone)]
struct InstalledRules(Option<Vec<u8>>);

impl FromArgument for InstalledRules {
    fn from_argument(argument: &Argument) -> Result<Self> {
        argument.object("a tokenizer's rules")
    }
}

/// Lets a config that asks for `spacy.Tokenizer.v1` have the rules of an installed spaCy. For a
/// language's code, `rules_of` gives the content of a file `tokenizer`, or `None` without spaCy.
pub fn register_installed_rules(
    registry: &mut Registry,
    rules_of: impl Fn(&str) -> Result<Option<Vec<u8>>> + Send + Sync + 'static,
) {
    let signature = Signature::new().required("lang");
    registry.register("tokenizers", SPACY_TOKENIZER, signature, move |args| {
        Ok(InstalledRules(rules_of(&args.get::<String>("lang")?)?))
    });
}

impl Language {
    /// What the config names wins. Else the parts are those that its sourced components learnt with.
    pub(super) fn choose(
        config: &mut Config,
        members: &[Member],
        sources: &mut Sources,
        registry: &Registry,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let code: String = setting(config, "nlp.lang")?;
        let choice: TokenizerChoice = setting(config, "nlp.tokenizer")?;
        let mut open = |name: Option<String>, path: &str| match name {
            Some(name) => sources.open(&name).map(Some).map_err(|error| config.locate(path, error)),
            None => Ok(None),
        };
        let mut rules_source = None;
        let mut vocab_source = None;
        if let Some(BeforeInit::Copy { tokenizer, vocab }) =
            setting(config, "initialize.before_init")?
        {
            rules_source = open(tokenizer, "initialize.before_init.tokenizer")?;
            vocab_source = open(vocab, "initialize.before_init.vocab")?;
        }
        if let TokenizerChoice::Sinnet { source: Some(name) } = &choice {
            rules_source = open(Some(name.clone()), "nlp.tokenizer.source")?;
        }
        let mut vectors_source =
            open(optional_setting(config, "initialize.vectors")?, "initialize.vectors")?;
        let has_vectors = |source: &Arc<Source>| source.meta["vectors"]["width"] != 0;
        if vectors_source.as_ref().is_some_and(|source| !has_vectors(source)) {
            let error = Error::invalid("this pipeline has no word vectors");
            return Err(config.locate("initialize.vectors", error));
        }

        let origins =
            || members.iter().filter_map(|member| Some(member.origin.as_ref()?.source.clone()));
        rules_source = rules_source.or(origins().next());
        vectors_source =
            vectors_source.or(vocab_source.clone().into_iter().chain(origins()).find(has_vectors));
        vocab_source = vocab_source.or(origins().next());

        let mut files = blank_vocab_files();
        let rules = match &rules_source {
            Some(source) => {
                notes.push(format!("The tokenizer is that of {}.", source.name));
                source
                    .files
                    .get(RULES)
                    .ok_or_else(|| Error::invalid("it has no tokenizer").at(&source.name))?
                    .to_vec()
            }
            None => rules_without_source(&choice, &code, registry, notes)?,
        };
        copy_files(vocab_source.as_deref(), &[Vocab::NORMS_FILE], &mut files);
        copy_files(vectors_source.as_deref(), &Vectors::FILES, &mut files);
        for member in members {
            check_same_inputs(member, &code, &files).map_err(|error| member.locate(error))?;
        }

        let in_language = |error| config.locate("nlp.lang", error);
        let vocab =
            Vocab::from_pipelines(&code, files_of(&vocab_source), files_of(&vectors_source));
        let vocab = vocab.map_err(in_language)?;
        vocab.check_attribute(Attribute::Norm).map_err(in_language)?;
        let tokenizer =
            TokenizerRules::from_bytes(&rules).and_then(|rules| Tokenizer::new(vocab, rules));
        let tokenizer = Arc::new(tokenizer.map_err(|error| config.locate("nlp.tokenizer", error))?);
        files.insert(RULES.into(), Arc::new(rules));

        // The rules are in the folder, and spaCy's own tokenizer runs them.
        config.set("nlp.tokenizer", json!({"@tokenizers": SPACY_TOKENIZER}))?;
        Ok(Self { tokenizer, files, vectors_source })
    }
}

fn files_of(source: &Option<Arc<Source>>) -> Option<Files<'_>> {
    source.as_ref().map(|source| Files::Folder(&source.folder))
}

fn rules_without_source(
    choice: &TokenizerChoice,
    code: &str,
    registry: &Registry,
    notes: &mut Vec<String>,
) -> Result<Vec<u8>> {
    if let TokenizerChoice::Spacy {} = choice {
        if registry.names("tokenizers").contains(&SPACY_TOKENIZER) {
            let language = ("lang".to_owned(), Argument::from_json(code.into()));
            if let InstalledRules(Some(rules)) =
                registry.call("tokenizers", SPACY_TOKENIZER, [language])?
            {
                notes.push(format!("The tokenizer is the installed spaCy's for {code:?}."));
                return Ok(rules);
            }
        }
        notes.push(
            "The tokenizer is Sinnet's own. For spaCy's, name a pipeline with --tokenizer, or train from a Python that has spaCy."
                .into(),
        );
    }
    TokenizerRules::built_in(code).to_bytes()
}

/// The files of a vocabulary without norms and vectors.
fn blank_vocab_files() -> FileMap {
    let [vectors, rows_of_keys, vector_settings] = Vectors::FILES;
    let files = [
        (Vocab::NORMS_FILE, vec![EMPTY_MAP]),
        (vectors, npy::encode_header("f4", &[0, 0])),
        (rows_of_keys, vec![EMPTY_MAP]),
        (vector_settings, br#"{"mode": "default"}"#.to_vec()),
    ];
    files.into_iter().map(|(name, content)| (name.to_owned(), Arc::new(content))).collect()
}

fn copy_files(source: Option<&Source>, names: &[&str], files: &mut FileMap) {
    for &name in names {
        if let Some(content) = source.and_then(|source| source.files.get(name)) {
            files.insert(name.into(), content.clone());
        }
    }
}

/// Fails if a sourced component would get other features than it learnt from.
fn check_same_inputs(member: &Member, code: &str, files: &FileMap) -> Result<()> {
    let Some(origin) = &member.origin else { return Ok(()) };
    let source = &origin.source;
    let differs = |name: &&str| source.files.get(*name).is_some_and(|own| *own != files[*name]);
    // A network that goes on learning can get used to other norms, which change few words.
    let is_frozen_network = !member.is_trained && !member.settings["model"].is_null();
    let part = if source.nlp.lang != code {
        "another language"
    } else if reads_vectors(&member.settings) && Vectors::FILES.iter().any(differs) {
        "other word vectors"
    } else if is_frozen_network && differs(&Vocab::NORMS_FILE) {
        "other norms"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!(
        "it comes from {}, which has {part} than this pipeline",
        source.name
    )))
}

fn reads_vectors(section: &Json) -> bool {
    let Json::Object(entries) = section else { return false };
    section["include_static_vectors"] == true
        || section["pretrained_vectors"] == true
        || entries.values().any(reads_vectors)
}

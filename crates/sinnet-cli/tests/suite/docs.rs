//! The commands and configs that the README and the manual show. Their Rust runs as doc tests,
//! and `tests/python/test_tutorial.py` compares what the tutorials' commands print.

use std::fs;

use sinnet::AnyModel;
use sinnet::config::{Config, Registry};

use crate::{Workspace, repository};

/// The fenced blocks of one language, from the README and then from each page of the manual.
fn blocks(language: &str) -> Vec<String> {
    let mut pages: Vec<_> =
        fs::read_dir(repository("docs")).unwrap().flatten().map(|page| page.path()).collect();
    pages.retain(|page| page.extension() == Some("md".as_ref()));
    // Its training takes a while, and Python's tests run it.
    pages.retain(|page| !page.ends_with("tutorial-entities.md"));
    pages.sort();
    pages.insert(0, repository("README.md"));
    let text: String = pages.iter().map(|page| fs::read_to_string(page).unwrap()).collect();

    // Splitting at the fences gives prose and code in turn.
    let all_blocks = text.split("```").skip(1).step_by(2);
    let first_line = format!("{language}\n");
    all_blocks.filter_map(|block| block.strip_prefix(&first_line)).map(str::to_owned).collect()
}

/// A line of the manual that runs `sinnet`.
struct Invocation {
    /// What is piped in with `echo`.
    input: String,
    arguments: String,
}

impl Invocation {
    fn parse(line: &str) -> Option<Self> {
        let without_comment = line.split(" # ").next().unwrap();
        // A workspace has the examples at its top.
        let line = without_comment.replace("examples/", "");
        let piped = line.strip_prefix("echo \"").and_then(|rest| rest.split_once("\" | "));
        let (input, command) = piped.unwrap_or(("", &line));
        let arguments = command.strip_prefix("sinnet ")?;
        Some(Self { input: input.to_owned(), arguments: arguments.to_owned() })
    }
}

#[test]
fn the_commands_run() {
    let workspace = Workspace::new();
    workspace.write("model.onnx", crate::onnx::small_model("Relu"));
    #[cfg(unix)]
    crate::pipelines::link_english(&workspace, "en_core_web_sm");
    // A folder wins over a model of the hub, so tiny ones stand in for those that the manual names.
    for (fixture, name) in [
        ("embedder", "sentence-transformers/all-MiniLM-L6-v2"),
        ("classifier", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"),
        ("entities", "dslim/bert-base-NER"),
    ] {
        crate::encoders::copy_encoder(&workspace, fixture, name);
    }
    let script = blocks("sh").concat().replace("\\\n", "");
    let mut count = 0;
    for Invocation { input, arguments } in script.lines().filter_map(Invocation::parse) {
        if arguments.contains("cuda") {
            continue;
        }
        let printed = if arguments.contains("--quantize") {
            workspace.quantized(&arguments).output
        } else if arguments.starts_with("embed ") {
            // The tiny stand-in cuts some messages, and says so.
            let output = workspace.run(&arguments, input.as_bytes());
            assert!(output.status.success(), "{arguments}");
            String::from_utf8(output.stdout).unwrap()
        } else {
            workspace.pipe(&arguments, &input)
        };
        let is_streaming = arguments.starts_with("predict ") || arguments.starts_with("embed ");
        let writes_only_a_file =
            arguments.starts_with("init ") || (is_streaming && arguments.contains(" --output "));
        assert_eq!(printed.is_empty(), writes_only_a_file, "{arguments}");
        count += 1;
    }
    assert!(count >= 6, "{count}");
}

#[test]
fn the_configs_build() {
    let configs = blocks("ini");
    assert!(!configs.is_empty());
    for text in configs {
        Registry::new().resolve::<AnyModel>(&Config::parse(&text).unwrap(), "model").unwrap();
    }
}

#[test]
fn the_manual_lists_every_registered_function() {
    let page = fs::read_to_string(repository("docs/registry.md")).unwrap();
    let registry = Registry::new();
    for kind in ["layers", "optimizers", "schedules", "losses", "initializers"] {
        for name in registry.names(kind) {
            // One line may list several versions of a function.
            let (base, version) = name.split_once('.').unwrap();
            let lists_it =
                |line: &str| line.contains(&format!("`{base}.")) && line.contains(version);
            assert!(page.lines().any(lists_it), "{name}");
        }
    }
}

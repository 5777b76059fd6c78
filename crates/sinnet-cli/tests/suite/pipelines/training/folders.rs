//! What training a pipeline does to the files that are in its folder.

use std::fs;

use sinnet_train::Ending;

use super::{TRAIN, Tree, assert_same, results, run_for, trainer, tree, workspace, write_tree};
use crate::Workspace;

const TASK: &str =
    "train tagger.cfg --paths.train train.conllu --training.max_epochs 1 --network.width 4";

/// The files of the run that `model/previous` holds.
fn kept_run(workspace: &Workspace) -> Tree {
    let mut files = tree(&workspace.path("model/previous"));
    files.remove(".sinnet-previous");
    files
}

/// Requires a command to fail, and to leave the folder `model` as it was.
#[track_caller]
fn check_refused(workspace: &Workspace, arguments: &str, expected: &str) {
    let before = tree(&workspace.path("model"));
    workspace.refuses(arguments, expected);
    assert_same(&tree(&workspace.path("model")), &before, arguments);
}

#[test]
fn each_run_keeps_the_one_before_and_leaves_none_of_its_files() {
    let workspace = workspace();
    let tagger = r#"train tiny.cfg --nlp.pipeline ["tok2vec","tagger"]"#;
    workspace.ok(TRAIN);
    for (number, train) in [tagger, TASK, "train tiny.cfg", TASK].into_iter().enumerate() {
        let mut before = tree(&workspace.path("model"));
        before.retain(|name, _| !name.starts_with("previous/"));
        workspace.ok(&format!("{train} --output model"));
        assert_same(&kept_run(&workspace), &before, train);
        workspace.ok("evaluate model/previous dev.conllu");

        workspace.ok(&format!("{train} --output new{number}"));
        assert_same(
            &results(&workspace, "model"),
            &results(&workspace, &format!("new{number}")),
            train,
        );
    }
    assert!(!workspace.path("model/ner").exists() && !workspace.path("model/vocab").exists());
}

#[test]
fn an_unfinished_or_damaged_run_costs_no_good_model() {
    let workspace = workspace();
    workspace.ok(TRAIN);
    let finished = tree(&workspace.path("model"));
    for steps in [2, 4, 6] {
        let trainer = trainer(&workspace, &[("system.seed", "1")]).overwrite(true);
        assert_eq!(run_for(trainer, &workspace, "model", steps), Ending::Interrupted);
        check_refused(&workspace, TRAIN, "its run is unfinished");
        workspace.ok("evaluate model dev.conllu");
    }
    workspace.ok(&format!("{TRAIN} --overwrite --system.seed 2"));
    fs::remove_file(workspace.path("model/ner/model")).unwrap();
    workspace.ok(&format!("{TRAIN} --system.seed 3"));
    assert_same(&kept_run(&workspace), &finished, "previous");
}

#[test]
fn a_users_files_stay_through_runs_of_any_kind() {
    let workspace = workspace();
    workspace.ok(TRAIN);
    let names = ["notes.txt", "ner/notes.txt", "vocab/words.txt", "data/model"];
    let own: Tree = names.map(|name| (name.to_owned(), name.into())).into();
    write_tree(&workspace.path("model"), &own);
    for train in [TASK, "train tiny.cfg"] {
        workspace.ok(&format!("{train} --output model"));
        workspace.ok("evaluate model dev.conllu");
        let mut files = tree(&workspace.path("model"));
        files.retain(|name, _| own.contains_key(name));
        assert_same(&files, &own, train);
    }
    // A pipeline has no file of this name.
    workspace.write("model/model.bin", "mine");
    check_refused(&workspace, &format!("{TRAIN} --resume --training.max_steps 40"), "model.bin");
}

#[test]
fn a_users_file_that_is_in_the_way_is_refused() {
    let workspace = workspace();
    for (name, expected) in [
        ("ner/model", "ner/model would be overwritten"),
        ("vocab/strings.json", "vocab/strings.json would be overwritten"),
        ("tokenizer/rules.txt", "tokenizer would be overwritten"),
        ("ner", "ner must be a subfolder, but is a file or a link"),
    ] {
        write_tree(&workspace.path("model"), &[(name.into(), b"mine".into())].into());
        check_refused(&workspace, &format!("{TRAIN} --overwrite"), expected);
        fs::remove_dir_all(workspace.path("model")).unwrap();
    }
}

#[cfg(unix)]
#[test]
fn nothing_is_saved_or_removed_through_a_link() {
    let workspace = workspace();
    workspace.ok(TRAIN);
    fs::rename(workspace.path("model/vocab"), workspace.path("shared")).unwrap();
    std::os::unix::fs::symlink("../shared", workspace.path("model/vocab")).unwrap();
    for train in [TASK, "train tiny.cfg"] {
        check_refused(&workspace, &format!("{train} --output model"), "vocab must be a subfolder");
    }
}

#[test]
fn a_folder_that_spacy_saved_is_never_changed() {
    let workspace = workspace();
    workspace.ok(TRAIN);
    // What spaCy does to `meta.json` when it opens a pipeline and saves it again.
    let mut meta = workspace.meta("model");
    meta["spacy_git_version"] = "0123abc".into();
    workspace.write("model/meta.json", meta.to_string());
    for flag in ["", "--resume", "--overwrite"] {
        check_refused(&workspace, &format!("{TRAIN} {flag}"), "spaCy saved the pipeline");
    }
    workspace.ok("train tiny.cfg --output next --from model");

    workspace.write("model/meta.json", r#"{"lang": "en", "name": "theirs", "version": "1.0.0"}"#);
    fs::remove_file(workspace.path("model/checkpoint.bin")).unwrap();
    check_refused(
        &workspace,
        &format!("{TRAIN} --overwrite"),
        "nothing shows that Sinnet wrote it",
    );
}

#[test]
fn a_source_cannot_be_the_output() {
    let workspace = workspace();
    workspace.ok(TRAIN);
    let sourced = r#"--components.tok2vec {"source":"model"}"#;
    for source in ["--from model", "--from ./model/", "--tokenizer model", sourced] {
        check_refused(
            &workspace,
            &format!("{TRAIN} {source}"),
            "would replace the model that it starts from",
        );
    }
}

#[test]
fn a_killed_save_is_never_read_as_a_mix_and_resuming_finishes_it() {
    let workspace = workspace();
    let resume = format!("{TRAIN} --resume --training.max_steps 4");
    workspace.ok("train tiny.cfg --output old --training.max_steps 4 --system.seed 1");
    workspace.ok(&format!("{TASK} --output task"));
    workspace.ok(&resume);
    let expected = results(&workspace, "model");
    let new = tree(&workspace.path("model"));
    let before = [tree(&workspace.path("old")), tree(&workspace.path("task")), Tree::new()];

    for old in before {
        fs::remove_dir_all(workspace.path("model")).unwrap();
        write_tree(&workspace.path("model"), &old);
        write_tree(&workspace.path("model/.sinnet-committed"), &new);
        // One file has been moved into place.
        fs::create_dir_all(workspace.path("model/ner")).unwrap();
        fs::rename(
            workspace.path("model/.sinnet-committed/ner/model"),
            workspace.path("model/ner/model"),
        )
        .unwrap();

        workspace.refuses("evaluate model dev.conllu", "repeat its command with --resume");
        workspace.ok(&resume);
        assert_same(&results(&workspace, "model"), &expected, "finished");
    }
}

#[test]
fn a_reader_gets_the_files_of_one_save_while_a_run_saves() {
    let workspace = workspace();
    // Without development data, each evaluation saves.
    let changes =
        [("paths.dev", "null"), ("training.dev_fraction", "0"), ("training.eval_frequency", "1")];
    let folder = workspace.path("model");
    let answers = || {
        let pipeline = sinnet_pipeline::load(&folder).unwrap();
        let doc = pipeline.process("Eve likes quiet Rome . Oslo sees old Bob").unwrap();
        (pipeline.meta()["training_steps"].as_u64().unwrap(), doc.to_bytes().unwrap())
    };
    run_for(trainer(&workspace, &changes), &workspace, "model", 1);
    let mut at_rest = vec![answers()];
    let mut meanwhile = vec![answers()];
    std::thread::scope(|scope| {
        let run = scope.spawn(|| {
            let after_save = |event: sinnet_train::Event<'_>| {
                if matches!(event, sinnet_train::Event::Epoch(_)) {
                    at_rest.push(answers());
                }
            };
            trainer(&workspace, &changes).resume(true).run(&folder, after_save).unwrap();
        });
        while !run.is_finished() {
            meanwhile.push(answers());
        }
    });
    assert!(at_rest[0].1 != at_rest[11].1);
    assert!(meanwhile.iter().all(|answer| at_rest.contains(answer)));
}

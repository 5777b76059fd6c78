//! Wrong settings, arguments and data get one clear message, which says where the fault is.

use crate::Workspace;

#[test]
fn wrong_settings_are_named() {
    let workspace = Workspace::new();
    let cases = [
        ("--training.max_epoch 1", "unknown key \"max_epoch\"; did you mean \"max_epochs\"?"),
        (
            "--trianing.seed 1",
            "override trianing.seed: unknown section \"trianing\"; did you mean \"training\"?",
        ),
        ("--paths.trian x", "unknown [paths] key \"trian\"; did you mean \"train\"?"),
        (
            "--training.batch_size 0",
            "training.batch_size: expected a batch size of 1 or more, got 0",
        ),
        (
            "--training.optimizer.beta1 1",
            "training.optimizer: expected beta1 to be from 0 to below 1, got 1",
        ),
        ("--task.name taggr", "did you mean \"tagger\"?"),
        ("--task.features [\"lowr\"]", "unknown feature \"lowr\"; did you mean \"lower\"?"),
        (
            "--task.features [\"lower\"]",
            "concatenate[1] > chain[0] > ints-getitem: index 1 is outside axis 1",
        ),
        ("--training.best_by logloss", "training.best_by: unknown score \"logloss\"; did you mean"),
        ("--training.class_weights {\"NUON\":2}", "unknown label \"NUON\"; did you mean \"NOUN\"?"),
        ("--training.class_weights {\"NOUN\":0}", "a weight above 0 for some labels"),
        ("--paths.dev=", "override paths.dev: the path is empty"),
        ("--training.label_smoothing 0.9", "override training.label_smoothing: with 6 labels"),
        ("--training.optimizer.eps 0", "expected eps to be above 0"),
        ("--paths.train None", "no training file is set"),
        ("--paths.dev absent.conllu", "absent.conllu: "),
        (
            "--paths.dev null --training.dev_fraction 0.999",
            "training.dev_fraction: holding out 200 of 200",
        ),
        (
            "--model.*.encode.layer.orig.layer.*.mix.nI 96",
            "chain[1] > with_array > chain[0] > residual > chain[1] > chain[0] > chain[0] > maxout: expected nI 96, got 288",
        ),
        ("--model.*.predict.layer.nO 3", "a column for each of 6 labels"),
        ("--model.*.predict.layer.@layers Linear.v1", "end the model with a softmax"),
        ("--network.width 4000000000", "passes the limit"),
        ("--threads 0", "the thread count must be from 1 to 1024"),
    ];
    for (options, expected) in cases {
        workspace.refuses(&format!("{} --output model {options}", Workspace::TAGGER), expected);
    }
    workspace.refuses("train absent.cfg --output model", "absent.cfg: ");

    let config = workspace.text("digits.cfg").replace("learn_rate", "lern_rate");
    let line = config.lines().position(|line| line.contains("lern_rate")).unwrap() + 1;
    workspace.write("typo.cfg", config);
    workspace.refuses(
        "train typo.cfg --output model",
        &format!("typo.cfg:{line}: training.optimizer.lern_rate"),
    );
    for (slip, expected) in [
        ("[trainng]\n[task]", "did you mean \"training\"?"),
        ("devv = 1\n[task]", "paths.devv: unknown name"),
    ] {
        workspace.write("typo.cfg", workspace.text("digits.cfg").replace("[task]", slip));
        workspace.refuses("train typo.cfg --output model", expected);
    }
    assert!(!workspace.path("model/model.bin").exists());
}

#[test]
fn wrong_arguments_exit_with_2() {
    let workspace = Workspace::new();
    for arguments in [
        "",
        "trian",
        "train digits.cfg",
        "train digits.cfg -o m --training.seed",
        "predict m --a.b 1",
    ] {
        assert_eq!(workspace.run(arguments, b"").status.code(), Some(2), "{arguments}");
    }
    let output = workspace.command("predict m").env("SINNET_NUM_THREADS", "many").output().unwrap();
    assert!(
        String::from_utf8_lossy(&output.stderr)
            .contains("SINNET_NUM_THREADS must be a whole number")
    );
    assert!(workspace.ok("train --help").contains("--section.key"));
}

#[test]
fn a_data_path_may_start_beside_the_config_unless_that_is_ambiguous() {
    let workspace = Workspace::new();
    std::fs::create_dir(workspace.path("sub")).unwrap();
    workspace.write("sub/digits.cfg", workspace.read("digits.cfg"));
    let train = "train sub/digits.cfg --output model --training.max_epochs 1";
    workspace.ok(train);
    workspace.write("sub/digits.csv", workspace.read("digits.csv"));
    workspace.refuses(train, "paths.train: \"digits.csv\" could be");
    std::fs::remove_file(workspace.path("digits.csv")).unwrap();
    workspace.ok(train);
}

#[test]
fn malformed_conllu_is_located() {
    let workspace = Workspace::with_models();
    let row = |id: &str, word: &str| format!("{id}\t{word}\t_\tDET\t_\t_\t_\t_\t_\t_\n");
    let cases: [(Vec<u8>, &str); 14] = [
        (row("1.0", "a").into(), "bad.conllu:1: expected word ID 1, got \"1.0\""),
        (
            (row("1", "a") + &row("2.1", "a")).into(),
            "bad.conllu:2: expected word ID 2, got \"2.1\"",
        ),
        ((row("1", "a") + &row("1-2", "a")).into(), "bad.conllu:2: a new sentence starts here"),
        (
            b"# global.columns = ID FORM XPOS\n".into(),
            "bad.conllu:1: the declared columns have no UPOS",
        ),
        (
            (row("1", "a") + "# global.columns = ID FORM UPOS\n").into(),
            "bad.conllu:2: the columns are declared in the middle of a sentence",
        ),
        (
            format!("# c\n{}2\ta\t_\n", row("1", "a")).into(),
            "bad.conllu:3: expected 10 tab-separated columns of CoNLL-U, got 3",
        ),
        (row("1", "a").repeat(2).into(), "bad.conllu:2: a new sentence starts here"),
        ((row("1", "a") + &row("3", "a")).into(), "bad.conllu:2: expected word ID 2, got \"3\""),
        (row("1", "").into(), "bad.conllu:1: column 2 is empty"),
        (b"\n1\t\x83\x65\x83\x8f\n".into(), "bad.conllu:2: the line is not valid UTF-8"),
        (b"1\t\0\0".into(), "bad.conllu:1: the line has NUL characters"),
        (b"# a\r# b\r\nc\r".into(), "bad.conllu:3: expected 10"),
        (vec![b'#'; 17 << 20], "bad.conllu:1: the line is longer than the limit"),
        (b"# nothing\n".into(), "bad.conllu: the file has no labelled examples"),
    ];
    for (content, expected) in cases {
        workspace.write("bad.conllu", content);
        workspace.refuses("evaluate tagger bad.conllu", expected);
    }
    workspace.write("spaces.txt", row("1", "a").replace('\t', " "));
    workspace
        .refuses("predict tagger spaces.txt", "spaces.txt:1: expected 10 tab-separated columns");
    workspace.write("long.txt", format!("a\n{}", "a ".repeat(100_001)));
    workspace.refuses(
        "predict tagger long.txt",
        "long.txt:2: the text is longer than the limit of 100000 words",
    );
}

#[test]
fn malformed_tables_are_located() {
    let workspace = Workspace::with_models();
    let cases = [
        ("", "bad.csv: the table has no header row"),
        ("x,y,lable\n", "bad.csv:1: column \"label\" is missing; is \"lable\" misspelt?"),
        ("x,y,X,label\n", "bad.csv:1: columns 1 and 3 are both named \"x\""),
        (
            "x,y,label\r\n\r\n1,2,a\r\n1,2\r\n",
            "bad.csv:4: expected 3 cells, as in the header, got 2",
        ),
        ("x,y,label\n1,2,\n", "bad.csv: the file has no labelled examples"),
        (
            "x;y;label\n5%;2;a\n",
            "bad.csv:2: column 1 (\"x\"): expected a finite number such as -1.5, got \"5%\"",
        ),
        ("x,y,label\ninf,2,a\n", "got \"inf\""),
        ("x,y,label\n1e39,2,a\n", "got \"1e39\""),
        ("x,y,label\n1,2,\"a\n3,4,b\n", "bad.csv:2: column 3: the quote is never closed"),
        (
            "x,y,label,note\n1,2,a,\"stray\n3,4,b,\n5,6,a,a 5\" nail\n",
            "bad.csv:2: column 4: text follows the closing quote on line 4",
        ),
    ];
    for (content, expected) in cases {
        workspace.write("bad.csv", content);
        workspace.refuses("evaluate table bad.csv", expected);
    }
    let cases = [
        ("x,,label\n0,1,a\n", "bad.csv:2: column 2 has no name"),
        ("label\na\n", "no column besides the one to predict"),
        ("x,label\n1,a\n2,a\n", "expected two or more different labels to learn"),
    ];
    for (content, expected) in cases {
        workspace.write("bad.csv", content);
        workspace.refuses("train digits.cfg --output model --paths.train bad.csv", expected);
    }
}

#[test]
fn a_path_with_single_backslashes_in_a_config_says_how_to_write_it() {
    let workspace = Workspace::new();
    let config = workspace.text("digits.cfg");
    for path in [r"C:\data\digits.csv", r"data\new.csv"] {
        workspace.write("windows.cfg", config.replace("\"digits.csv\"", &format!("\"{path}\"")));
        workspace
            .refuses("train windows.cfg --output model", "paths.train: in quotes, a backslash");
    }
}

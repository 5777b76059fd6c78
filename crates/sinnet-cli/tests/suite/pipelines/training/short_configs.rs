//! The configs of `sinnet init ner` and `sinnet init parser`, with the command's options.

use sinnet::config::Config;

use super::{TRAIN, workspace};

#[test]
fn any_setting_can_be_overridden_though_the_config_lacks_it() {
    let workspace = workspace();
    for name in ["ner", "parser"] {
        let hidden_width = format!("components.{name}.model.hidden_width");
        let changes = [
            ("system.seed", "1"),
            (&hidden_width, "32"),
            ("training.optimizer.learn_rate", "0.005"),
            ("training.optimizer.L2", "0"),
            ("training.max_steps", "1"),
        ];
        let overrides = changes.map(|(key, value)| format!("--{key} {value}")).join(" ");
        let train = format!("train {name}.cfg --output {name} --paths.train dev.conllu");
        workspace.ok(&format!("{train} {overrides}"));
        let saved = Config::from_disk(workspace.path(&format!("{name}/config.cfg"))).unwrap();
        for (key, value) in changes {
            assert_eq!(saved.get(key).unwrap().to_string(), value);
        }
        assert_eq!(saved.get("training.seed").unwrap(), 1);
        workspace.refuses(&format!("{train} --system.sed 1"), "override system.sed: unknown");
    }
}

#[test]
fn a_tokenizer_and_vectors_come_from_a_named_pipeline() {
    let workspace = workspace();
    workspace.ok("train tiny.cfg --output base --training.max_steps 1");
    // MessagePack for rules that split nothing off.
    workspace.write("base/tokenizer", b"\x81\xaaexceptions\x80");
    let report = workspace.ok(&format!("{TRAIN} --tokenizer base"));
    assert!(report.contains("The tokenizer is that of base."), "{report}");
    assert!(workspace.read("model/tokenizer") == workspace.read("base/tokenizer"));

    let train = "train ner.cfg --output ner --paths.train dev.conllu --training.max_steps 1";
    workspace.refuses(&format!("{train} --tokenizer none"), "none: it is neither the folder");
    workspace.refuses(
        &format!("{train} --paths.vectors base"),
        "paths.vectors: this pipeline has no word vectors",
    );

    // One vector of two zeros, for the string with the id 1.
    let header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (1, 2), }\n";
    let vectors = [&b"\x93NUMPY\x01\x00"[..], &[header.len() as u8, 0], header, &[0; 8]].concat();
    workspace.write("base/vocab/vectors", &vectors);
    workspace.write("base/vocab/key2row", b"\x81\x01\x00");
    let mut meta = workspace.meta("base");
    meta["vectors"]["width"] = 2.into();
    workspace.write("base/meta.json", meta.to_string());
    workspace.ok(&format!("{train} --paths.vectors base"));
    assert!(workspace.read("ner/vocab/vectors") == vectors);
}

#[test]
fn inspect_shows_the_network_of_each_component() {
    let workspace = workspace();
    let sketch = workspace.ok("inspect ner.cfg");
    assert!(sketch.contains("─ ner") && sketch.contains("precomputable_affine"), "{sketch}");
    assert!(sketch.contains("at least") && sketch.contains("pass --paths.train"), "{sketch}");

    let outline = workspace.ok("inspect tiny.cfg");
    for name in ["tok2vec", "tagger", "parser", "ner"] {
        assert!(
            outline.contains(&format!("─ {name} ")) || outline.contains(&format!("─ {name}\n")),
            "{outline}"
        );
    }
    assert!(!outline.contains("at least"), "{outline}");
}

//! `sinnet inspect` on configs, model folders and model files.

use sinnet::Tensor;
use sinnet::layers::{linear, noop, relu};

use crate::Workspace;

#[test]
fn a_config_a_folder_and_a_bare_file_show_one_tree() {
    let workspace = Workspace::with_models();
    for (model, data) in
        [("tagger", "train.conllu"), ("text", "texts.csv"), ("ngrams", "texts.csv")]
    {
        let folder = workspace.ok(&format!("inspect {model}"));
        assert_eq!(workspace.ok(&format!("inspect {model}/model.bin")), folder);
        let config = format!("{model}/config.cfg --paths.train {data} --paths.dev null");
        assert_eq!(workspace.ok(&format!("inspect {config}")), folder);
    }
    let expected = "\
layer      dims         params         count
chain      nO=1 nI=5
├─ gelu    nO=64 nI=5   W 64×5, b 64     384
├─ gelu    nO=64 nI=64  W 64×64, b 64  4,160
└─ linear  nO=1 nI=64   W 1×64, b 1       65

4 layers, 4,609 parameters
";
    assert_eq!(workspace.ok("inspect table_regressor.cfg --paths.train table.csv"), expected);
}

#[test]
fn without_data_it_shows_what_is_known() {
    let outline = Workspace::new().ok("inspect tagger.cfg");
    for part in [
        "W 96×3×288",
        "nO=? nI=96",
        "at least 1,500,768 parameters",
        "softmax: cannot infer dim \"nO\"",
    ] {
        assert!(outline.contains(part), "{outline}");
    }
}

#[test]
fn a_file_whose_names_hide_its_tree_is_listed() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    let shared = linear(2);
    for model in [relu(2) + relu(2), shared.clone() >> shared, relu(1) | relu(1) | relu(1)] {
        model.initialize(&Tensor::new([1, 2], vec![0.0f32; 2])?, None)?;
        model.to_disk(workspace.path("file"))?;
        let outline = workspace.ok("inspect file");
        assert!(outline.contains("in the file's order") && !outline.contains('─'), "{outline}");
    }
    workspace.write("file", &workspace.read("file")[..50]);
    workspace.refuses("inspect file", "file: not a valid model");
    Ok(())
}

#[test]
fn names_stay_text_in_the_drawing() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    let layer = noop::<Tensor>();
    layer.set_name("<script>&\u{1b}[2J");
    layer.to_disk(workspace.path("file"))?;
    assert!(!workspace.ok("inspect file --svg tree.svg").contains('\u{1b}'));
    assert!(workspace.text("tree.svg").contains(">&lt;script&gt;&amp;\\u{1b}[2J</text>"));
    workspace.ok("inspect file --svg tree.svg");
    workspace.refuses("inspect file --svg file", "is no drawing of a model");
    Ok(())
}

#[test]
fn infinity_is_a_number_in_a_config_and_in_an_override() {
    let workspace = Workspace::new();
    let config = "[model]\n@layers = \"ClippedLinear.v1\"\nnO = 2\nnI = 3\nmax_val = Infinity\n";
    workspace.write("clipped.cfg", config);
    for arguments in ["inspect clipped.cfg", "inspect clipped.cfg --model.min_val=-Infinity"] {
        assert!(workspace.ok(arguments).contains("8 parameters"));
    }
}

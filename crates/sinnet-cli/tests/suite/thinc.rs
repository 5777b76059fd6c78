//! A trained tagger, passed to Thinc and back.

use serde_json::{from_value, json};
use sinnet::config::Registry;
use sinnet::{Ops, Result, Sequences, Tensor};
use sinnet_train::TrainedModel;

use crate::{Workspace, oracle};

const FEATURES_PER_WORD: usize = 4;

fn argmax(row: &[f64]) -> usize {
    (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap()
}

#[test]
fn thinc_runs_our_tagger_and_we_run_thincs() -> Result<()> {
    let workspace = Workspace::new();
    workspace.ok(&format!("{} --output model --training.max_epochs 2", Workspace::TAGGER));
    let folder = workspace.path("model");
    let thincs_weights = workspace.path("thinc.bin");
    let request = json!({"folder": folder, "data": workspace.path("dev.conllu"), "replacement": thincs_weights});
    let thinc = &oracle::ask("tagger", &json!([request]))[0];

    let ids: Vec<u64> = from_value(thinc["ids"].clone()).unwrap();
    let lengths: Vec<usize> = from_value(thinc["lengths"].clone()).unwrap();
    let ids = Tensor::new([ids.len() / FEATURES_PER_WORD, FEATURES_PER_WORD], ids)?;
    let x = Sequences::new(ids, &lengths)?.into();

    // Thinc's outputs with our weights, and then with the weights that it saved itself.
    for key in ["y", "own_y"] {
        let trained = TrainedModel::open(&folder, &Registry::new(), &Ops::cpu())?;
        let ours = trained.model().predict(&x)?.rows()?.to_f64_vec()?;
        let theirs: Vec<f64> = from_value(thinc[key].clone()).unwrap();
        assert_eq!(ours.len(), theirs.len(), "{key}");
        assert!(ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-4), "{key}");
        assert!(trained.model().to_bytes()? == workspace.read("model/model.bin"), "{key}");

        // Python made the ids above from `meta.json`. The command must arrive at the same tags.
        let labels = trained.labels();
        let expected_tags = theirs.chunks(labels.len()).map(|row| labels[argmax(row)].as_str());
        let tagged = workspace.ok("predict model dev.conllu");
        let tags = tagged.lines().filter_map(|line| line.split('\t').nth(3));
        assert!(tags.eq(expected_tags), "{key}");

        std::fs::copy(&thincs_weights, workspace.path("model/model.bin"))?;
    }
    Ok(())
}

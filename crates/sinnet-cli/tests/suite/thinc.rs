use serde_json::{from_value, json};
use sinnet::config::Registry;
use sinnet::{Ops, Result, Sequences, Tensor};
use sinnet_train::TrainedModel;

use crate::{Workspace, oracle};

#[test]
fn thinc_runs_our_tagger_and_we_run_thincs() -> Result<()> {
    let workspace = Workspace::new();
    workspace.ok(&format!("{} --output model --training.max_epochs 2", Workspace::TAGGER));
    let [folder, data, replacement] =
        ["model", "dev.conllu", "thinc.bin"].map(|name| workspace.path(name));
    let thinc = &oracle::ask(
        "tagger",
        &json!([{"folder": folder, "data": data, "replacement": replacement}]),
    )[0];
    let (ids, lengths): (Vec<u64>, Vec<usize>) =
        from_value(json!([thinc["ids"], thinc["lengths"]])).unwrap();
    let x = Sequences::new(Tensor::new([ids.len() / 4, 4], ids)?, &lengths)?.into();

    for key in ["y", "own_y"] {
        let trained = TrainedModel::open(&folder, &Registry::new(), &Ops::cpu())?;
        let (ours, theirs): (_, Vec<f64>) = (
            trained.model().predict(&x)?.rows()?.to_f64_vec()?,
            from_value(thinc[key].clone()).unwrap(),
        );
        assert!(
            ours.len() == theirs.len()
                && ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-4),
            "{key}"
        );
        assert!(trained.model().to_bytes()? == workspace.read("model/model.bin"), "{key}");

        // Python made the ids above from `meta.json`. The command must arrive at the same tags.
        let best = |row: &[f64]| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap();
        let expected =
            theirs.chunks(trained.labels().len()).map(|row| trained.labels()[best(row)].as_str());
        let tagged = workspace.ok("predict model dev.conllu");
        assert!(tagged.lines().filter_map(|line| line.split('\t').nth(3)).eq(expected), "{key}");
        std::fs::copy(&replacement, workspace.path("model/model.bin"))?;
    }
    Ok(())
}

use serde_json::{Value as Json, json};
use sinnet_text::scores::{Metric, Scorer, TokenAlignment};
use sinnet_text::{Attribute, Doc, Label};

use crate::samples::{annotated, doc_of, parse};

fn scores(metrics: &[Metric], pairs: &[(Doc, Doc)]) -> Json {
    let mut scorer = Scorer::new(metrics.to_vec());
    for (predicted, gold) in pairs {
        scorer.add(predicted, gold).unwrap();
    }
    scorer.scores()
}

#[test]
fn alignment_ignores_case_and_whitespace() {
    let source = doc_of("İL|\n|ΟΔΟΣ |a|b|  ");
    let alignment = TokenAlignment::new(&source, &doc_of("İ|l |οδος |ab")).unwrap();
    let targets = Vec::from_iter((0..source.len()).map(|token| alignment.of(token..token + 1)));
    assert_eq!(targets, [&[0, 1][..], &[], &[2], &[3], &[3], &[]]);

    let error = TokenAlignment::new(&doc_of("a |b"), &doc_of("a")).unwrap_err();
    assert_eq!(error.to_string(), "the texts differ: one has \"b\" where the other has its end");
}

#[test]
fn a_misaligned_arc_is_wrong_and_punctuation_does_not_count() {
    let mut predicted = doc_of("we |cannot |go |far|!");
    parse(&mut predicted, &[(2, "nsubj"), (2, "aux"), (2, "ROOT"), (2, "obj"), (0, "punct")]);
    let mut gold = doc_of("we |can|not |go |far|!");
    parse(
        &mut gold,
        &[(3, "nsubj"), (3, "aux"), (3, "neg"), (3, "root"), (3, "advmod"), (3, "punct")],
    );

    let scores = scores(&[Metric::Arcs], &[(predicted, gold)]);
    // Four arcs were predicted and five are gold. Three have the right head, and two the right relation.
    assert_eq!(scores["dep_uas"], 6.0 / 9.0);
    assert_eq!(scores["dep_las"], 4.0 / 9.0);
    assert_eq!(scores["dep_las_per_type"]["root"], json!({"p": 1.0, "r": 1.0, "f": 1.0}));
}

#[test]
fn without_gold_annotations_every_score_is_null() {
    let metrics = [
        Metric::Accuracy(Attribute::Lemma),
        Metric::Features,
        Metric::Sentences,
        Metric::Arcs,
        Metric::Entities,
        Metric::Spans { key: "sc".into(), allow_overlap: true },
        Metric::ExclusiveCats { labels: vec![Label::new("SPORT")], positive_label: None },
    ];
    let scores = scores(&metrics, &[(annotated(), doc_of("Zoë |Mar|sh |rows. |Two |wave"))]);
    let known = scores.as_object().unwrap().iter().filter(|(_, score)| !score.is_null());
    assert_eq!(Vec::from_iter(known.map(|(key, _)| key)), ["cats_score_desc"]);
}

#[test]
fn tied_scores_count_half_under_the_curve() {
    let label = Label::new("SPAM");
    let with_value = |value: f32| {
        let mut doc = doc_of("x");
        doc.set_cats([(label, value)]);
        doc
    };
    let values = [(0.9, 1.0), (0.5, 1.0), (0.5, 0.0), (0.1, 0.0)];
    let pairs = values.map(|(score, truth)| (with_value(score), with_value(truth)));
    let scores = scores(&[Metric::MultilabelCats { labels: vec![label], threshold: 0.5 }], &pairs);
    assert_eq!(scores["cats_score"], 3.5 / 4.0);
    assert_eq!(scores["cats_micro_p"], 2.0 / 3.0);
}

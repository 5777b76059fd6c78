//! The mistakes that the scorer lists, and the page that shows them.

use sinnet_text::formats::html::MistakesPage;
use sinnet_text::scores::{Metric, MistakeKind, Scorer};
use sinnet_text::{Attribute, Doc, Iob, Label, SpanGroup, TokenRange};

use crate::samples::{doc_of, parse};

fn ranges(spans: &[(usize, usize, &str)]) -> Vec<TokenRange> {
    spans
        .iter()
        .map(|&(start, end, label)| TokenRange::new(start..end, Label::new(label)))
        .collect()
}

fn with_entities(tokens: &str, entities: &[(usize, usize, &str)]) -> Doc {
    let mut doc = doc_of(tokens);
    doc.set_ents(&ranges(entities)).unwrap();
    doc
}

fn set_group(doc: &mut Doc, name: &str, spans: Vec<TokenRange>) {
    doc.set_span_group(SpanGroup { name: name.into(), spans, scores: Vec::new() }).unwrap();
}

/// Each mistake's kind, with how many false negatives and false positives it has.
fn kinds(metric: Metric, predicted: &Doc, gold: &Doc) -> Vec<(MistakeKind, usize, usize)> {
    let mut scorer = Scorer::new([metric.clone()]);
    let mistakes = scorer.compare(predicted, gold).unwrap().mistakes(&metric);
    mistakes
        .iter()
        .map(|mistake| (mistake.kind, mistake.gold.len(), mistake.predicted.len()))
        .collect()
}

fn all_metrics(group: &str, labels: &[Label]) -> Vec<Metric> {
    vec![
        Metric::Entities,
        Metric::Spans { key: group.into(), allow_overlap: true },
        Metric::MultilabelCats { labels: labels.to_vec(), threshold: 0.5 },
        Metric::Arcs,
        Metric::Accuracy(Attribute::Tag),
        Metric::Accuracy(Attribute::Lemma),
        Metric::Sentences,
    ]
}

fn page_of(scorer: &mut Scorer, pairs: &[(Doc, Doc)], place: &str) -> String {
    let mut page = MistakesPage::default();
    for (predicted, gold) in pairs {
        page.add(&scorer.compare(predicted, gold).unwrap(), |_| place.into());
    }
    page.to_html(place, scorer)
}

#[test]
fn entities_are_missed_spurious_or_have_a_wrong_label_or_wrong_borders() {
    use MistakeKind::*;
    let tokens = "a |b |c |d |e |f |g |h";
    let mut gold = with_entities(tokens, &[(0, 1, "X"), (2, 3, "X"), (3, 6, "X"), (6, 7, "X")]);
    gold.annotation_mut(7).ent_iob = Iob::Unset;
    let predicted = [(1, 2, "X"), (2, 3, "Y"), (3, 4, "X"), (5, 6, "Y"), (6, 7, "X"), (7, 8, "X")];
    let expected = [(Missed, 1, 0), (Spurious, 0, 1), (WrongLabel, 1, 1), (WrongBorders, 1, 2)];
    assert_eq!(kinds(Metric::Entities, &with_entities(tokens, &predicted), &gold), expected);
}

#[test]
fn a_missed_span_stays_missed_inside_one_with_wrong_borders() {
    use MistakeKind::*;
    let mut gold = doc_of("a |b |c |d");
    let mut predicted = gold.clone();
    set_group(&mut gold, "sc", ranges(&[(0, 4, "X"), (1, 2, "X")]));
    set_group(&mut predicted, "sc", ranges(&[(2, 4, "X")]));
    let metric = Metric::Spans { key: "sc".into(), allow_overlap: true };
    assert_eq!(kinds(metric, &predicted, &gold), [(WrongBorders, 1, 1), (Missed, 1, 0)]);
}

#[test]
fn arcs_have_a_wrong_head_a_wrong_relation_or_other_tokens() {
    use MistakeKind::*;
    let mut predicted = doc_of("we |cannot |go |far|!");
    parse(&mut predicted, &[(3, "nsubj"), (2, "aux"), (2, "ROOT"), (2, "obj"), (0, "punct")]);
    let mut gold = doc_of("we |can|not |go |far|!");
    let arcs = [(3, "nsubj"), (3, "aux"), (3, "neg"), (3, "root"), (3, "advmod"), (3, "punct")];
    parse(&mut gold, &arcs);
    let expected = [(WrongHead, 1, 1), (OtherTokens, 2, 1), (WrongLabel, 1, 1)];
    assert_eq!(kinds(Metric::Arcs, &predicted, &gold), expected);
}

/// Makes documents of one text, each with tokens and annotations of its own, some unknown.
struct RandomDocs(u64);

impl RandomDocs {
    const LABELS: [&str; 4] = ["", "A", "B", "punct"];

    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }

    fn label(&mut self) -> Label {
        Label::new(Self::LABELS[self.below(4)])
    }

    fn doc(&mut self) -> Doc {
        let cuts = ["éb |", "éb |", "éb |", "é|b |", "éb ", "éb |\n|"];
        let words = Vec::from_iter((0..12).map(|_| cuts[self.below(cuts.len())]));
        let mut doc = doc_of(&words.concat());
        let mut heads = Vec::new();
        let mut spans = Vec::new();
        let mut root = 0;
        for index in 0..doc.len() {
            if self.below(6) == 0 {
                root = index;
            }
            heads.push(if root == index { root } else { root + self.below(index - root) });
            doc.set_lemma(index, self.label().as_str()).unwrap();
            let annotation = doc.annotation_mut(index);
            annotation.tag = self.label();
            annotation.dep = self.label();
            annotation.ent_type = self.label();
            annotation.ent_iob = [Iob::Unset, Iob::Begin, Iob::Inside, Iob::Outside][self.below(4)];
            let start = self.below(doc.len());
            let end = doc.len().min(start + self.below(4));
            spans.push(TokenRange::new(start..end, self.label()));
        }
        doc.set_heads(&heads).unwrap();
        set_group(&mut doc, "sc", spans);
        doc.set_cats([
            (self.label(), self.below(2) as f32),
            (Label::new("C"), self.below(2) as f32),
        ]);
        doc
    }
}

/// The false positives and false negatives in each table of kinds.
fn counts_on(page: &str) -> Vec<[usize; 2]> {
    let mut counts = Vec::new();
    for rest in page.split("All kinds").skip(1) {
        let cells = Vec::from_iter(rest.lines().next().unwrap().split("<td>"));
        counts.push([cells[2].parse().unwrap(), cells[3].parse().unwrap()]);
    }
    counts
}

#[test]
fn the_page_has_the_scorers_false_positives_and_false_negatives() {
    let mut random = RandomDocs(1);
    let pairs = Vec::from_iter((0..300).map(|_| (random.doc(), random.doc())));
    let mut scorer = Scorer::new(all_metrics("sc", &["A", "B", "C"].map(Label::new)));
    let page = page_of(&mut scorer, &pairs, "gold.spacy");

    let totals = Vec::from_iter(scorer.summaries().map(|(_, summary)| summary.total));
    let errors = totals.iter().map(|total| [total.false_positives, total.false_negatives]);
    assert_eq!(counts_on(&page), Vec::from_iter(errors));
    let scores = scorer.scores();
    let keys =
        ["ents_f", "spans_sc_f", "cats_micro_f", "dep_las", "tag_acc", "lemma_acc", "sents_f"];
    for (key, total) in keys.into_iter().zip(totals) {
        assert!(total.true_positives > 0 && total.false_positives > 0, "{key}");
        assert_eq!(scores[key], total.f_score(), "{key}");
    }
}

/// A prediction that is wrong in every way. Each word and label starts with `text`.
fn all_wrong(text: &str, token_count: usize) -> (Doc, Doc) {
    let annotate = |label: &str, root: usize| {
        let mut doc = doc_of(&format!("{text} |").repeat(token_count));
        parse(&mut doc, &vec![(root, label); token_count]);
        for index in 0..token_count {
            doc.annotation_mut(index).tag = Label::new(label);
            doc.set_lemma(index, label).unwrap();
        }
        doc.set_ents(&ranges(&[(0, token_count, label)])).unwrap();
        let nested = Vec::from_iter((root + 1..token_count).map(|end| (root, end, label)));
        set_group(&mut doc, text, ranges(&nested));
        doc.set_cats([(Label::new(text), root as f32)]);
        doc
    };
    (annotate(&format!("{text}1"), 1), annotate(text, 0))
}

#[test]
fn every_text_label_and_place_stays_text() {
    let text = "<script>&";
    let mut scorer = Scorer::new(all_metrics(text, &[Label::new(text)]));
    let page = page_of(&mut scorer, &[all_wrong(text, 4), all_wrong(text, 4)], text);
    assert_eq!(counts_on(&page).len(), 7);
    assert!(page.contains("&lt;script&gt;&amp;") && !page.contains("<script"));
    assert!(!page.contains("&amp;lt;"));
}

#[test]
fn the_page_is_bounded_and_says_what_it_leaves_out() {
    let pair = (doc_of("to |Oslo"), with_entities("to |Oslo", &[(1, 2, "GPE")]));
    let page = page_of(&mut Scorer::new([Metric::Entities]), &vec![pair; 800], "gold.jsonl:1");
    assert_eq!(page.matches("<article>").count(), 500);
    assert!(page.contains("Missed (800)") && page.contains("Left out: 300."));
    assert_eq!(counts_on(&page), [[0, 800]]);

    let size = |word_length: usize, token_count: usize| {
        let word = "w".repeat(word_length);
        let mut scorer = Scorer::new(all_metrics(&word, &[Label::new(&word)]));
        page_of(&mut scorer, &[all_wrong(&word, token_count)], &word).len()
    };
    // Only the title is whole.
    assert!(size(20_000, 5) < size(300, 5) + 2 * 20_000);
    assert!(size(5, 600) < 600_000);
}

use serde_json::json;
use sinnet_base::Result;
use sinnet_data::Lines;
use sinnet_text::formats::conllu;
use sinnet_text::{Attribute, Doc, Label, TokenRange};

use crate::samples::{annotated, doc_of, parse, vocab};

/// Reads rows that have spaces for tabs.
fn read(rows: &str) -> Result<Vec<Doc>> {
    let with_tabs = |line: &str| match line.starts_with('#') {
        true => line.to_owned(),
        false => line.replace(' ', "\t"),
    };
    let text: String = rows.split_inclusive('\n').map(with_tabs).collect();
    conllu::read(Lines::new(text.as_bytes(), "gold.conllu"), &vocab())
}

/// What is written, with spaces for tabs.
fn written(doc: &Doc) -> String {
    let mut bytes = Vec::new();
    conllu::write_numbered(doc, 7, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap().replace('\t', " ")
}

#[test]
fn a_document_is_written_and_read_back() {
    let expected = r"# newdoc id = 7
# sent_id = 7-1
# text = Zoë Marsh rows.
1 Zoë zoë PROPN PR _ 2 compound _ NE=B-PERSON
2 Marsh marsh PROPN PR _ 3 nsubj _ NE=I-PERSON
3 rows rows VERB VE _ 0 root _ NE=O|SpaceAfter=No
4 . . PUNCT PU _ 3 punct _ NE=O|SpacesAfter=\n

# sent_id = 7-2
# text = Two wave
1 Two two NUM NU Number=Plur|NumType=Card 2 nsubj _ NE=O
2 wave wave VERB VE _ 0 root _ NE=O

";
    let doc = annotated();
    assert_eq!(written(&doc), expected);

    let sentences = read(expected).unwrap();
    assert_eq!(
        sentences[0].to_json()["tokens"],
        json!(doc.to_json()["tokens"].as_array().unwrap()[..4])
    );
    assert_eq!(sentences[0].to_json()["ents"], doc.to_json()["ents"]);
    assert_eq!(sentences[1].token(0).morph(), doc.token(5).morph());
}

#[test]
fn whitespace_leaves_the_tree_and_the_entities() {
    let mut doc = doc_of(" \t|a |\u{a0}|b|\n|c |d ");
    parse(
        &mut doc,
        &[(0, "ROOT"), (0, "x"), (1, "dep"), (2, "y"), (3, "dep"), (0, "z"), (4, "ROOT")],
    );
    doc.set_ents(&[TokenRange::new(2..6, Label::new("ORG"))]).unwrap();
    let rows = r"# text = a b c d
1 a _ _ _ _ 0 root _ NE=O|SpacesAfter=\s\u00A0|SpacesBefore=\s\t
2 b _ _ _ _ 1 y _ NE=B-ORG|SpacesAfter=\n
3 c _ _ _ _ 1 dep _ NE=I-ORG
4 d _ _ _ _ 2 dep _ NE=O|SpacesAfter=\s

";
    assert!(written(&doc).ends_with(rows), "{}", written(&doc));
}

#[test]
fn a_document_needs_no_annotations_and_no_words() {
    assert!(
        written(&doc_of("#|_"))
            .ends_with("1 # _ _ _ _ _ _ _ SpaceAfter=No\n2 _ _ _ _ _ _ _ _ _\n\n")
    );
    assert_eq!(written(&doc_of("")), "");
    assert_eq!(written(&doc_of("\n\n")), "");
}

#[test]
fn a_cell_that_would_break_its_row_is_refused_before_anything_is_written() {
    let mut bytes = Vec::new();
    let error = conllu::write(&doc_of("a |b\tc"), &mut bytes).unwrap_err();
    assert_eq!(error.to_string(), r#"token 2: CoNLL-U cannot hold the whitespace in "b\tc""#);
    assert!(bytes.is_empty());
}

#[test]
fn empty_columns_are_unknown() {
    let docs = read("1 Go _ _ _ _ _ _ _ _\n2 on _ _ _ _ _ _ _ _\n").unwrap();
    use Attribute::*;
    for attribute in [Lemma, Pos, Tag, Morph, Dep, EntIob] {
        assert!(!docs[0].has_annotation(attribute), "{attribute:?}");
    }
    assert_eq!(docs[0].sents().unwrap().len(), 1);
}

#[test]
fn only_words_that_spell_their_token_stay_apart() {
    let rows = "1-2 gibt's _ _ _ _ _ _ _ _
1 gibt geben VERB V _ 0 root _ _
2 's es PRON P _ 1 expl _ _
2.1 x _ _ _ _ _ _ _ _
3-4 am _ _ _ _ _ _ _ _
3 an an ADP A Case=Dat 5 case _ _
4 dem der DET D Case=Acc|Number=Sing 5 det _ _
5 Main Main PROPN N _ 1 obl _ name=U-river
";
    let doc = &read(rows).unwrap()[0];
    assert_eq!(doc.text(), "gibt's am Main ");
    let expected = json!({
        "id": 2, "start": 7, "end": 9, "tag": "A_D", "pos": "ADP", "morph": "Case=Acc,Dat|Number=Sing",
        "lemma": "an der", "dep": "case", "head": 3,
    });
    assert_eq!(doc.to_json()["tokens"][2], expected);
    assert_eq!(doc.to_json()["ents"], json!([{"start": 10, "end": 14, "label": "river"}]));
}

#[test]
fn other_ways_to_save_a_file_give_the_same_documents() {
    let plain = read("1 , , PUNCT _ A=b,c 0 root _ _\n\n1 x _ _ _ _ _ _ _ _\n").unwrap();
    for rows in [
        "\u{feff}1 \",\" \",\" PUNCT _ \"A=b,c\" 0 root _ _\r\n\r\n\r\n1 x _ _ _ _ _ _ _ _",
        "# global.columns = ID UPOS FORM LEMMA FEATS DEPREL HEAD\n1 PUNCT , , A=b,c root 0\n\n1 _ x _ _ _ _\n",
    ] {
        assert_eq!(json!(read(rows).unwrap()), json!(plain));
    }
}

#[test]
fn a_wrong_cell_is_an_error_with_its_line() {
    for (rows, expected) in [
        ("2 b _ _ _ _ 3 x _ _", "expected a HEAD from 0 to 2"),
        ("2 b _ _ _ _ -1 x _ _", "expected a HEAD from 0 to 2"),
        ("2 b _ NN _ _ 1 x _ _", "\"NN\""),
        ("2 b _ _ _ plural 1 x _ _", "expected features"),
        ("2-3 bc _ _ _ _ _ _ _ _\n2 b _ _ _ _ 1 x _ _", "passes the sentence's end"),
        ("2 b _ _ _ _ 1 x _", "10 tab-separated columns"),
    ] {
        let error =
            read(&format!("\n# c\r\n1 a _ _ _ _ 0 root _ _\n{rows}\n")).unwrap_err().to_string();
        assert!(error.starts_with("gold.conllu:4") && error.contains(expected), "{error}");
    }
    let error = read("1 a _ _ _ _ 2 x _ _\n2 b _ _ _ _ 1 x _ _\n").unwrap_err().to_string();
    assert!(error.contains("cycle"), "{error}");
}

//! CoNLL columns and CoNLL-U.

use super::*;

/// One sentence of the words a, b, c and so on.
fn with_tags(tags: &str) -> String {
    ('a'..).zip(tags.split(' ')).map(|(word, tag)| format!("{word}\t{tag}\n")).collect()
}

#[test]
fn all_schemes_give_the_same_entities() {
    for tags in [
        "I-X I-X I-X B-X O I-Y-Z",
        "B-X I-X I-X B-X O B-Y-Z",
        "B-X I-X L-X U-X O U-Y-Z",
        "B-X I-X E-X S-X O S-Y-Z",
        "B-X M-X E-X S-X O S-Y-Z",
    ] {
        let gold = read(&with_tags(tags));
        assert_eq!(entities(&gold.docs[0]), ["a b c/X", "d/X", "f/Y-Z"], "{tags}");
        assert_eq!(gold.notes, [""; 0], "{tags}");
    }
}

#[test]
fn tags_that_break_the_scheme_are_noted() {
    let gold = read(&with_tags("B-X I-Y O U-X I-X L-X _"));
    assert_eq!(iob(&gold.docs[0]), "BBOBBI?");
    let expected = [
        "Entities that lack their B- tag: 2",
        r#"gold:2: "b" (Y)"#,
        r#"gold:5: "e f" (X)"#,
        "Entities that lack their L- or E- tag: 2",
        r#"gold:1: "a" (X)"#,
        r#"gold:2: "b" (Y)"#,
    ];
    assert_eq!(notes(&gold), expected);
}

#[test]
fn sentences_end_at_whitespace_and_any_word_may_come_first() {
    for word in ["#", "#tag", "[", "{", "[1]", "2017", "\"", "New York"] {
        let gold = read(&format!("-DOCSTART-\tO\n\n{word}\tB-X\nb.\tO\n\t\n \n1\tI-X\n"));
        assert_eq!(gold.places, ["gold:3", "gold:7"], "{word}");
        assert_eq!(entities(&gold.docs[0]), [format!("{word}/X")]);
        assert_eq!(entities(&gold.docs[1]), ["1/X"]);
        assert!(gold.are_sentences && gold.docs[0].has_unknown_spaces());
        let starts = Vec::from_iter(gold.docs[0].tokens().map(|token| token.is_sent_start()));
        assert_eq!(starts, [Some(true), Some(false)]);
    }
}

#[test]
fn bad_lines_are_errors() {
    for tag in ["PER", "B-", "B", "b-X", "B_X", "0", "Q-X"] {
        let message = error(&format!("a O\n\nb O\nc {tag}\n"));
        assert!(message.starts_with("gold:4: expected a tag such as"), "{message}");
    }
    assert!(error("a O\nb c O\n").starts_with("gold:2: expected 2 space-separated columns"));
    assert!(error("\nJust some text.\n").starts_with("gold:2: expected JSON, CoNLL-U, or"));
    assert_eq!(error("\n-DOCSTART- O\n"), "gold: it has no annotated texts");
}

#[test]
fn conllu_has_lines_as_places_and_its_entities_are_checked() {
    let rows = "1\tOslo\t_\tX\t_\t_\t0\troot\t_\tNE=B-CITY|SpaceAfter=No\n\
                2\ts\t_\tX\t_\t_\t1\tdep\t_\t_\n";
    for (comment, place) in [("# text = A U-turn\n", "gold:2"), ("", "gold:1")] {
        let gold = read_with(&format!("{comment}{rows}"), &for_spancat()).unwrap();
        assert!(gold.are_sentences);
        assert_eq!(gold.places, [place]);
        assert_eq!(group(&gold.docs[0]), ["Oslo/CITY"]);
        assert_eq!(notes(&gold)[1], format!(r#"{place}: "Oslo" (CITY) in "Oslos""#));
    }
}

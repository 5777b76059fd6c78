//! Plain lines and fastText's, and telling them from tables.

use std::io::Read;

use sinnet_data::TextLayout::{self, FastText, Plain, Table};
use sinnet_data::{FastTextLine, Lines};

use crate::{SilentPipe, lines};

/// The layout of input on a pipe that then pauses.
fn layout(input: &str, text_columns: &[&str], has_labels: bool) -> TextLayout {
    let mut lines = Lines::new(input.as_bytes().chain(SilentPipe), "<stdin>");
    let layout = TextLayout::detect(&mut lines, text_columns, has_labels).unwrap();
    assert_eq!(lines.position(), 0);
    layout
}

#[test]
fn sentences_are_plain_lines() {
    let inputs = [
        "where is my card, please?\n",
        "\n\"Hi there\n",
        "thanks, bye\n",
        "Dear Sir,\n",
        "I paid 1,000 pounds\n",
        "He said, \"go\"\nShe said, \"no\"\n",
        "hi,how are you\nfine\ngood\n",
        "Call, text, or write\nor do not\n",
        &"where is my card, please?\n".repeat(200),
    ];
    for input in inputs {
        assert_eq!(layout(input, &["text"], false), Plain, "{input}");
        assert_eq!(layout(input, &[], false), Plain, "{input}");
        assert_eq!(layout(input, &["text"], true), Table, "{input}");
    }
    assert_eq!(TextLayout::detect(&mut lines("", "input"), &["text"], false).unwrap(), Plain);
}

#[test]
fn tables_stay_tables_even_if_they_lack_the_column() {
    let inputs = [
        "Text\n",
        "My messages\n\nid, text\n1, hi\n",
        "\"sent\nat\",text\n",
        "label,text\n__label__a,hi\n",
        "{\"label\": \"a __label__b\"}\n",
        "id,body\n",
        "id;message body\n1;a; b\n2;c; d; e\n3\n",
        "id, body\n1, hi there\n",
        "id\tbody\n",
        "My messages\nid,body\n1,hi there\n",
        "\"3\",\"A title\",\"A text\"\n",
        "sport,a late goal for them\n",
        "__label__sport,a late goal\n",
        &"sport, a late goal\n".repeat(5),
    ];
    for input in inputs {
        assert_eq!(layout(input, &["text"], false), Table, "{input}");
    }
    for name in ["a.csv", "a.TSV.gz", "a.jsonl", "a.ndjson", "a.json"] {
        assert_eq!(TextLayout::detect(&mut lines("hi\n", name), &["text"], false).unwrap(), Table);
    }
    for input in ["\"a text\"\n", "__label__a\ta text\n"] {
        assert_eq!(layout(input, &[], false), Table, "{input}");
    }
}

#[test]
fn a_label_on_the_first_line_shows_fasttext() {
    for input in ["\n__label__2 , a title , a text\n", "a goal __label__a\n", "__label__a\thi\n"] {
        assert_eq!(layout(input, &["text"], true), FastText, "{input}");
        assert_eq!(layout(input, &["text"], false), FastText, "{input}");
    }
}

#[test]
fn labels_are_taken_from_anywhere_and_written_in_front() {
    let input =
        "__label__b , cafe\u{301}  x__label__y __label__e\u{301}\tend __label__b\r\n\nno label\n";
    let mut lines = lines(input, "input");
    let mut read = || FastTextLine::read(&mut lines).unwrap();

    let line = read().unwrap();
    assert_eq!(line.labels(), ["b", "é"]);
    assert_eq!(line.text(), ", café  x__label__y end");
    let mut output = Vec::new();
    line.write(&["c", "d"], &mut output).unwrap();
    assert_eq!(output, "__label__c __label__d , cafe\u{301}  x__label__y end \r\n".as_bytes());
    let error = line.write(&["two words"], &mut output).unwrap_err();
    assert!(error.to_string().starts_with("the label \"two words\" is not one word"));

    assert!(read().unwrap().is_blank());
    let line = read().unwrap();
    assert!(line.number() == 3 && line.labels().is_empty() && !line.is_blank());
    assert!(read().is_none());
}

#[test]
fn a_prefix_without_a_label_is_located() {
    let error = FastTextLine::read(&mut lines("__label__ sport a goal\n", "input")).err().unwrap();
    assert!(error.to_string().starts_with("input:1: __label__ has no label"), "{error}");
}

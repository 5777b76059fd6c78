//! CoNLL with a word and a tag on each line.

use std::io::Read;

use sinnet_base::Result;
use sinnet_data::{Lines, conll};

use crate::{SilentPipe, lines};

const CONLLU_ROW: &str = "1\tHi\t_\tINTJ\t_\t_\t0\troot\t_\t_\n";

/// Each word as `word/TAG`, and the input with every tag replaced by `NEW`.
fn read_and_retag(input: &str, needs_tags: bool) -> Result<(String, String)> {
    let mut lines = lines(input, "input");
    let mut reader = conll::Reader::new(needs_tags);
    let mut words = Vec::new();
    let mut output = Vec::new();
    while let Some(sentence) = reader.read(&mut lines)? {
        for (word, tag) in sentence.words().zip(sentence.tags()) {
            words.push(format!("{word}/{}", tag.unwrap_or_default()));
        }
        sentence.write(&vec!["NEW".to_owned(); sentence.words().count()], &mut output)?;
    }
    Ok((words.join(" "), String::from_utf8(output).unwrap()))
}

#[test]
fn only_the_last_column_changes() {
    let cases = [
        (
            "#\tO\r\n#tag\tB \r\n\t\r\n\"\tO\n_\tO\nNew York\t_\n",
            "#/O #tag/B \"/O _/O New York/",
            "#\tNEW\r\n#tag\tNEW \r\n\t\r\n\"\tNEW\n_\tNEW\nNew York\tNEW\n",
        ),
        (
            "-DOCSTART- -X- O\n\nEU  NNP  B-ORG\n O NN O\n",
            "EU/B-ORG O/O",
            "-DOCSTART- -X- O\n\nEU  NNP  NEW\n O NN NEW\n",
        ),
        ("a\nb\t\n\nc", "a/ b/ c/", "a\tNEW\nb\tNEW\n\nc\tNEW\n"),
    ];
    for (input, words, output) in cases {
        assert_eq!(read_and_retag(input, false).unwrap(), (words.into(), output.into()));
    }
}

#[test]
fn broken_lines_are_located() {
    let cases = [
        ("a\tO\nb\n", "input:2: expected 2 tab-separated columns, as on the first word's line"),
        ("a O\n\nb c O\n", "input:3: expected 2 space-separated columns"),
        ("a\tO\n\tO\n", "input:2: column 1 is empty"),
        ("sport\ta late goal\n", "input:1: column 2 has several words"),
        ("a\n", "input:1: the word has no tag"),
        (CONLLU_ROW, "input:1: this is a row of CoNLL-U"),
    ];
    for (input, expected) in cases {
        let error = read_and_retag(input, true).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn conllu_and_plain_text_are_not_taken_for_it() {
    let is_conll = |input: &str, name: &str, has_tags: bool| {
        let mut lines = Lines::new(input.as_bytes().chain(SilentPipe), name);
        conll::is_conll(&mut lines, has_tags).unwrap()
    };
    for input in ["a\tO\n", "#\tO\n", "2017\tO\nrocks\tO\n", "-DOCSTART- O\n\na\tNN\tO\n"] {
        assert!(is_conll(input, "input", true) && is_conll(input, "input", false), "{input}");
    }
    for input in ["a O\nb O\n", "EU NNP B-NP B-ORG\n", "1 CD O\nday NN O\n", "# # O\n"] {
        assert!(is_conll(input, "input", true) && !is_conll(input, "input", false), "{input}");
        assert!(is_conll(input, "input.IOB.gz", false), "{input}");
    }
    for input in ["a\nb\n", "the cat sleeps\na dog\n", "a\tb\tc\nd\te\n"] {
        assert!(!is_conll(input, "input", true) && !is_conll(input, "input", false), "{input}");
    }
    assert!(!is_conll("first\tthe cat sleeps\n", "input", false));
    assert!(!is_conll("a\tO\n", "input.conllu", true));

    let conllu = [
        CONLLU_ROW,
        &format!("# a comment\n{CONLLU_ROW}"),
        &CONLLU_ROW.replace('\t', " "),
        &CONLLU_ROW.replace('\t', ";"),
        &CONLLU_ROW.replace('1', "x"),
        "1\tHi\tINTJ\n2\tyou\tPRON\n",
        "# sent_id = 1\nHi\tINTJ\n",
        "# global.columns = FORM UPOS\nHi\tINTJ\n",
    ];
    for input in conllu {
        assert!(!is_conll(input, "input.conll", true), "{input}");
        assert!(!is_conll(input, "input", false), "{input}");
    }
}

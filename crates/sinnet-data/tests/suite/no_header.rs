//! Tables whose columns go by number.

use std::io::Read;

use sinnet_base::Result;
use sinnet_data::{KnownColumns, Lines, Spelling, Table};

use crate::{SilentPipe, filled_in, lines};

fn known(count: usize, answer: usize) -> Option<KnownColumns> {
    Some(KnownColumns { count, answer })
}

/// Each row, with `|` between its cells.
fn rows(input: &str, known: Option<KnownColumns>) -> Result<Vec<String>> {
    let mut table = Table::without_header(lines(input, "input"), known)?;
    let columns: Vec<_> = table.names().map(|name| table.column(name).unwrap()).collect();
    let mut rows = Vec::new();
    while let Some(row) = table.next_row()? {
        let cells: Result<Vec<_>> = columns.iter().map(|column| table.text(&row, column)).collect();
        rows.push(cells?.join("|"));
    }
    Ok(rows)
}

#[test]
fn the_first_rows_show_the_dialect() {
    let cases: [(&str, &[&str]); 13] = [
        (r#""3","A, b; c","Say ""hi"" \ d\""#, &[r#"3|A, b; c|Say "hi" \ d\"#]),
        (
            "ham\tOk, you; me\nspam\t\"Win, now; go\nham\tsay, \"hi; x\n",
            &["ham|Ok, you; me", "spam|\"Win, now; go", "ham|say, \"hi; x"],
        ),
        ("\nsport,a late goal; wow\n", &["sport|a late goal; wow"]),
        ("sport;a late goal, wow\n", &["sport|a late goal, wow"]),
        ("sport,\"a;b\"\n", &["sport|a;b"]),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n\n\n", &["5.1|3.5|setosa", "4.9|3.0|setosa"]),
        ("39, State-gov, <=50K\r\n50, ?, >50K\r\n\r\n", &["39|State-gov|<=50K", "50|?|>50K"]),
        ("1,5;2,5;a\n0,5;3,5;b\n", &["1,5|2,5|a", "0,5|3,5|b"]),
        ("a,\"one\n\ttwo\n\tthree\"\nb,four\n", &["a|one\n\ttwo\n\tthree", "b|four"]),
        ("a,b;c\nd,e\n", &["a|b;c", "d|e"]),
        // Neither is a repeated header.
        ("1,2\n1,2\n2,1\n", &["1|2", "1|2", "2|1"]),
        ("text,label\ntext,label\n", &["text|label", "text|label"]),
        ("{\"1\": \"a\", \"text\": \"b\"}\n", &["a|b"]),
    ];
    for (input, expected) in cases {
        assert_eq!(rows(input, None).unwrap(), expected, "{input}");
    }
}

#[test]
fn errors_name_the_cause_and_the_place() {
    let cases = [
        ("a,b;c\nd,e;f\n", None, "input:1: the rows can be split at commas as well as at"),
        ("a,b\nc,d\ne,f,g\n", None, "input:3: expected 2 cells, as in the other rows, got 3"),
        ("Title\na,b\nc,d\n", None, "input:1: expected 2 cells, as in the other rows, got 1"),
        ("\n", None, "input: the table has no rows"),
        (
            "\na,b\n",
            known(4, 1),
            "input:2: expected 4 cells, as in the training file, or 3 without column 1, got 2",
        ),
        ("a,b,c\n", known(2, 1), "input:1: expected 2 cells, as in the training file"),
        ("a,b\n", known(2, 3), "a model cannot have learnt column 3 of 2"),
    ];
    for (input, known, expected) in cases {
        let error = rows(input, known).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_missing_column_says_what_to_do() {
    let error = |table: Result<Table<'_>>, name: &str| {
        table.unwrap().column(name).err().unwrap().to_string()
    };
    let input = "\"sport\",\"a late goal\"\n";
    assert_eq!(
        error(Table::new(lines(input, "input"), &["text"], 1), "text"),
        "input:1: column \"text\" is missing; there is only [\"sport\", \"a late goal\"]; \
         if the file has no header, give columns by number, as in `--task.label_column 1`"
    );
    assert!(!error(Table::new(lines("text\n", "input"), &["text"], 1), "id").contains("header"));
    assert_eq!(
        error(Table::without_header(lines(input, "input"), None), "3"),
        "input:1: column 3 is missing: the rows have 2 cells"
    );
    assert_eq!(
        error(Table::without_header(lines(input, "input"), known(3, 1)), "1"),
        "input:1: column 1 is missing: the rows have 2 cells, and those of the training file had 3"
    );
}

#[test]
fn the_answer_goes_where_the_training_file_had_it() {
    let cases = [
        ("old,a,b\n", 3, 1, "new,a,b,0.5\n"),
        ("\na,b\n\n", 3, 1, "\nnew,a,b,0.5\n\n"),
        ("a\tb\n", 3, 2, "a\tnew\tb\t0.5\n"),
        ("1,5;2,5\n", 3, 3, "1,5;2,5;new;0.5\n"),
        ("old,a late goal\n", 2, 1, "new,a late goal,0.5\n"),
        ("Hello, where is it\n", 2, 1, "new,\"Hello, where is it\",0.5\n"),
        ("\"a, b\"\nc\n", 2, 2, "\"a, b\",new,0.5\nc,new,0.5\n"),
        ("", 2, 1, ""),
    ];
    for (input, count, answer, expected) in cases {
        let table = Table::without_header(lines(input, "input"), known(count, answer)).unwrap();
        let values = [("0.5", Spelling::Text), ("new", Spelling::Text)];
        assert_eq!(filled_in(table, &["score", &answer.to_string()], &values), expected);
    }

    let mut table = Table::without_header(lines("a,\n", "input"), known(3, 2)).unwrap();
    assert!(table.names().eq(["1", "3"]));
    let row = table.next_row().unwrap().unwrap();
    let error = table.locate(&row, &table.column("3").unwrap(), sinnet_base::Error::invalid("bad"));
    assert_eq!(error.to_string(), "input:1: column 2: bad");
}

#[test]
fn one_row_on_a_pipe_is_read_without_waiting() {
    let cases = [
        ("ham\tsay, \"hi\n", 2),
        ("\"A, b\",\"c\"\n\n", 3),
        ("1,5;2,5\n", 3),
        ("Hello, where is it\n", 2),
        ("a,\"b\nc\"\n", 2),
    ];
    for (input, count) in cases {
        let lines = Lines::new(input.as_bytes().chain(SilentPipe), "input");
        let mut table = Table::without_header(lines, known(count, 1)).unwrap();
        assert!(table.next_row().unwrap().is_some() && !table.has_row(), "{input}");
    }
}

#[test]
fn a_first_row_that_arrives_in_pieces_is_waited_for() {
    let pipe = b"old,\"a late\n".chain(&b"goal\"\n"[..]);
    let table = Table::without_header(Lines::new(pipe, "input"), known(2, 1)).unwrap();
    assert_eq!(filled_in(table, &["1"], &[("new", Spelling::Text)]), "new,\"a late\ngoal\"\n");
}

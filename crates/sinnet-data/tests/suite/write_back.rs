//! Filling in several columns.

use sinnet_data::{DecimalMark, PendingRow, Spelling, Table, write_header};

use crate::{filled_in, lines};

fn table(input: &str) -> Table<'_> {
    Table::new(lines(input, "input"), &["text"], 1).unwrap()
}

#[test]
fn columns_are_replaced_or_added_in_order() {
    let names = ["score", "label", "all; of them"];
    let values = [
        ("0.5", Spelling::Number(DecimalMark::Comma)),
        ("1", Spelling::Literal),
        (r#"["a"]"#, Spelling::Json),
    ];
    assert_eq!(
        filled_in(table("Title\r\nLabel;text\r\nold; \"hi\"\r\n"), &names, &values),
        "Title\r\nLabel;text;score;\"all; of them\"\r\n1; \"hi\";0,5;\"[\"\"a\"\"]\"\r\n"
    );
    assert_eq!(
        filled_in(table(r#"{"label": "old", "text": "hi"}"#), &names, &values).trim_end(),
        r#"{"label": "1", "text": "hi", "score": 0.5, "all; of them": ["a"]}"#
    );
}

#[test]
fn json_and_empty_values_replace_strings_without_quotes() {
    let input = r#"{"text": "hi", "a": "old", "b": "old", "c": "old"}"#;
    assert!(table(input).is_json_lines() && !table("text\n").is_json_lines());
    let values = [
        ("[1]", Spelling::Json),
        ("", Spelling::Literal),
        ("", Spelling::Text),
        ("", Spelling::Number(DecimalMark::Point)),
    ];
    assert_eq!(
        filled_in(table(input), &["a", "b", "c", "d"], &values).trim_end(),
        r#"{"text": "hi", "a": [1], "b": null, "c": "", "d": null}"#
    );
}

#[test]
fn no_value_is_dropped_in_silence() {
    let mut table = table("text\nhi\n");
    let columns = ["score", "Score"].map(|name| table.optional_column(name).unwrap());
    let error = write_header(&table, &columns, &mut Vec::new()).unwrap_err();
    assert_eq!(error.to_string(), "column \"Score\" would be filled in twice");

    let row = table.next_row().unwrap().unwrap();
    let row = PendingRow::new(&table, row, &columns[..1]).unwrap();
    let error = row.write(&[("a", Spelling::Text); 2], &mut Vec::new()).unwrap_err();
    assert_eq!(error.to_string(), "expected 1 values, got 2");
}

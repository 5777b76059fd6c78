//! The readers and writers, through their public interface.

mod conll;
mod folders;
mod no_header;
mod texts;
mod write_back;

use std::io::{self, Read};

use sinnet_data::{Lines, PendingRow, Spelling, Table, write_header};

/// The rest of a pipe whose writer waits for an answer.
struct SilentPipe;

impl Read for SilentPipe {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        panic!("this read would wait for ever");
    }
}

fn lines<'a>(input: &'a str, name: &str) -> Lines<'a> {
    Lines::new(input.as_bytes(), name)
}

/// The table with the same `values` in every row, in the columns of these `names`.
fn filled_in(mut table: Table<'_>, names: &[&str], values: &[(&str, Spelling)]) -> String {
    let columns: Vec<_> = names.iter().map(|name| table.optional_column(name).unwrap()).collect();
    let mut output = Vec::new();
    write_header(&table, &columns, &mut output).unwrap();
    while let Some(row) = table.next_row().unwrap() {
        PendingRow::new(&table, row, &columns).unwrap().write(values, &mut output).unwrap();
    }
    String::from_utf8(output).unwrap() + &table.into_trailing_lines()
}

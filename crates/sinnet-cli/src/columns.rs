//! Rows of text in aligned columns.

use sinnet_train::printable;

#[derive(Clone, Copy)]
pub(crate) enum Align {
    Left,
    Right,
}

/// A line for each row, with two spaces between columns. No row may be longer than `alignments`.
pub(crate) fn aligned(rows: &[Vec<String>], alignments: &[Align]) -> String {
    let mut widths = vec![0; alignments.len()];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = printable(cell).chars().count().max(*width);
        }
    }
    let mut table = String::new();
    for row in rows {
        let mut line = String::new();
        for (column, cell) in row.iter().enumerate() {
            let cell = printable(cell);
            let padding = " ".repeat(widths[column] - cell.chars().count());
            line += &match alignments[column] {
                Align::Left => format!("{cell}{padding}  "),
                Align::Right => format!("{padding}{cell}  "),
            };
        }
        table += line.trim_end();
        table += "\n";
    }
    table
}

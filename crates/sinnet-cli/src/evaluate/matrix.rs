//! The confusion matrix: a row for each label in the file, and a column for what it was taken for.

use super::confusions::Confusions;
use super::text::{BASELINE, GAP, LINE_HEIGHT, Label, RIGHT_COLOR, WRONG_COLOR, caption, title};
use crate::drawing::{Drawing, MARGIN, text_width};

// Sizes, in pixels.
const CELL_HEIGHT: usize = 30;
const MIN_CELL_WIDTH: usize = 44;
/// Cells grow up to this width, so that their columns' labels need not slant.
const MAX_WIDENED_CELL: usize = 90;

/// The opacity of a cell with the smallest share of its row. A single mistake must still show.
const MIN_OPACITY: f64 = 0.1;
/// From this opacity on, white digits are easier to read than black ones.
const DARK_OPACITY: f64 = 0.75;

const ROWS_CAPTION: &str = "label";
const COLUMNS_CAPTION: &str = "was taken for";

/// Where the cells lie.
struct Grid {
    left: usize,
    top: usize,
    cell_width: usize,
    /// How far the columns' labels reach up and to the right, if they slant.
    slant: Option<usize>,
}

impl Grid {
    fn new(labels: &[Label], largest_count: usize) -> Self {
        let label_width = labels.iter().map(Label::width).max().unwrap_or(0);
        let mut cell_width = MIN_CELL_WIDTH.max(text_width(&largest_count.to_string()) + GAP);
        let mut slant = None;
        if label_width + GAP <= MAX_WIDENED_CELL {
            cell_width = cell_width.max(label_width + GAP);
        } else {
            // The sine of 45 degrees is a little under 3/4.
            slant = Some((label_width + LINE_HEIGHT) * 3 / 4);
        }
        Self {
            left: MARGIN + label_width.max(text_width(ROWS_CAPTION)) + GAP,
            top: MARGIN + 2 * LINE_HEIGHT + GAP + slant.unwrap_or(LINE_HEIGHT),
            cell_width,
            slant,
        }
    }

    fn column_left(&self, column: usize) -> usize {
        self.left + column * self.cell_width
    }

    fn row_top(&self, row: usize) -> usize {
        self.top + row * CELL_HEIGHT
    }

    /// The top of a line of text in the middle of a row.
    fn text_top(&self, row: usize) -> usize {
        self.row_top(row) + (CELL_HEIGHT - LINE_HEIGHT) / 2
    }

    fn column_heading(&self, label: &Label, column: usize) -> String {
        let middle = self.column_left(column) + self.cell_width / 2;
        let top = self.top - LINE_HEIGHT;
        if self.slant.is_none() {
            return label.draw(middle - label.width() / 2, top);
        }
        let text = label.draw(middle, top);
        format!("<g transform=\"rotate(-45 {middle} {})\">{text}</g>\n", self.top - GAP / 2)
    }

    /// A cell, shaded by its share of the `support` of its row. An empty one has no number.
    fn cell(&self, row: usize, column: usize, count: usize, support: usize) -> String {
        let left = self.column_left(column);
        let outline = format!(
            "x=\"{left}\" y=\"{}\" width=\"{}\" height=\"{CELL_HEIGHT}\" stroke=\"#ddd\"",
            self.row_top(row),
            self.cell_width
        );
        if count == 0 {
            return format!("<rect {outline} fill=\"none\"/>\n");
        }
        let color = if row == column { RIGHT_COLOR } else { WRONG_COLOR };
        let opacity = MIN_OPACITY + (1.0 - MIN_OPACITY) * count as f64 / support as f64;
        let ink = if opacity >= DARK_OPACITY { "#fff" } else { "#000" };
        format!(
            "<rect {outline} fill=\"{color}\" fill-opacity=\"{opacity:.2}\"/>\n\
             <text x=\"{}\" y=\"{}\" text-anchor=\"middle\" fill=\"{ink}\">{count}</text>\n",
            left + self.cell_width / 2,
            self.text_top(row) + BASELINE
        )
    }
}

pub(super) fn draw(confusions: &Confusions) -> Drawing {
    let names = confusions.labels();
    let labels: Vec<Label> = names.iter().map(|name| Label::new(name)).collect();
    let largest_count = names.iter().map(|name| confusions.support(name)).max().unwrap_or(0);
    let grid = Grid::new(&labels, largest_count);

    let summary = confusions.summary();
    let mut body = title(&summary);
    body += &caption(COLUMNS_CAPTION, grid.left, MARGIN + LINE_HEIGHT + GAP);
    body += &caption(ROWS_CAPTION, MARGIN, grid.top - LINE_HEIGHT);
    for (column, label) in labels.iter().enumerate() {
        body += &grid.column_heading(label, column);
    }
    for (row, actual) in names.iter().enumerate() {
        body += &labels[row].draw(MARGIN, grid.text_top(row));
        for (column, predicted) in names.iter().enumerate() {
            let count = confusions.count(actual, predicted);
            body += &grid.cell(row, column, count, confusions.support(actual));
        }
    }

    let right = (grid.column_left(names.len()) + grid.slant.unwrap_or(0))
        .max(grid.left + text_width(COLUMNS_CAPTION))
        .max(MARGIN + text_width(&summary));
    Drawing { body, width: right + MARGIN, height: grid.row_top(names.len()) + MARGIN }
}

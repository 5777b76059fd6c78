//! The outline as a drawing: a box for each layer, hung below its parent.

use super::outline::Row;
use crate::drawing::{Drawing, MARGIN, escape, text_width};

// Sizes, in pixels.
const INDENT: usize = 28;
const ROW_HEIGHT: usize = 30;
const BOX_HEIGHT: usize = 22;
/// Between a box's edge and its label.
const BOX_PADDING: usize = 8;
/// Between a box and the details beside it.
const DETAILS_GAP: usize = 10;
/// From a box's top to the baseline of its text.
const BASELINE: usize = 15;

pub(super) fn draw(rows: &[Row]) -> Drawing {
    let mut body = String::new();
    let mut width = 0;
    // The bottom edge of the box of each of the current row's ancestors.
    let mut ancestor_bottoms = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let left = MARGIN + row.depth * INDENT;
        let top = MARGIN + index * ROW_HEIGHT;

        ancestor_bottoms.truncate(row.depth);
        if let Some(&parent_bottom) = ancestor_bottoms.last() {
            body += &connector(parent_bottom, left, top);
        }
        ancestor_bottoms.push(top + BOX_HEIGHT);

        let right = draw_row(row, left, top, &mut body);
        width = width.max(right + MARGIN);
    }
    Drawing { body, width, height: rows.len() * ROW_HEIGHT + 2 * MARGIN }
}

/// A line that goes down from the parent's box, and then right to the box at `left` and `top`.
fn connector(parent_bottom: usize, left: usize, top: usize) -> String {
    let x = left - INDENT / 2;
    let middle = top + BOX_HEIGHT / 2;
    format!("<path d=\"M{x} {parent_bottom}V{middle}H{left}\" fill=\"none\" stroke=\"#888\"/>\n")
}

/// Appends a layer's box, and the details beside it. Returns the right edge of those.
fn draw_row(row: &Row, left: usize, top: usize, body: &mut String) -> usize {
    let box_width = text_width(&row.label) + 2 * BOX_PADDING;
    let fill = if row.params.is_empty() { "#f2f2f2" } else { "#dbeafe" };
    *body += &format!(
        "<rect x=\"{left}\" y=\"{top}\" width=\"{box_width}\" height=\"{BOX_HEIGHT}\" rx=\"5\" \
         fill=\"{fill}\" stroke=\"#888\"/>\n"
    );

    let baseline = top + BASELINE;
    let label_left = left + BOX_PADDING;
    *body += &format!("<text x=\"{label_left}\" y=\"{baseline}\">{}</text>\n", escape(&row.label));

    let mut details = vec![row.dims.as_str(), &row.params, &row.count];
    details.retain(|text| !text.is_empty());
    let details = details.join(" · ");
    let details_left = left + box_width + DETAILS_GAP;
    *body += &format!(
        "<text x=\"{details_left}\" y=\"{baseline}\" fill=\"#555\">{}</text>\n",
        escape(&details)
    );
    details_left + text_width(&details)
}

//! The outline as a drawing: a box for each layer, hung below its parent.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use sinnet::{Error, Result};
use sinnet_base::files::replace_file;

use super::outline::Row;

const ROW_HEIGHT: usize = 30;
const INDENT: usize = 28;
const MARGIN: usize = 12;
/// A little more than the width of a character in the monospaced font.
const CHARACTER: usize = 8;

/// How the first line of every drawing ends, after its size.
const FONT: &str = "font-family=\"monospace\" font-size=\"13\">\n";
/// More bytes than that line has.
const FIRST_LINE_LIMIT: u64 = 200;

pub(super) fn save(rows: &[Row], path: &Path) -> Result<()> {
    // A slip such as `--svg model.bin` must not cost the model.
    if path.is_file() {
        let mut first_line = Vec::new();
        BufReader::new(File::open(path)?.take(FIRST_LINE_LIMIT))
            .read_until(b'\n', &mut first_line)?;
        if !first_line.is_empty() && !first_line.ends_with(FONT.as_bytes()) {
            return Err(Error::invalid(
                "this file exists, and is no drawing of a model: remove it or choose another name",
            ));
        }
    }
    Ok(replace_file(path, draw(rows).as_bytes())?)
}

fn draw(rows: &[Row]) -> String {
    // The bottom of the latest box on each level.
    let (mut body, mut width, mut bottoms) = (String::new(), 0, Vec::new());
    for (index, row) in rows.iter().enumerate() {
        let (x, y) = (MARGIN + row.depth * INDENT, MARGIN + index * ROW_HEIGHT);
        bottoms.truncate(row.depth);
        if let Some(parent) = bottoms.last() {
            body += &format!(
                "<path d=\"M{} {parent}V{}H{x}\" fill=\"none\" stroke=\"#888\"/>\n",
                x - INDENT / 2,
                y + 11
            );
        }
        bottoms.push(y + 22);
        let details = [&row.dims, &row.params, &row.count].map(String::as_str);
        let details =
            details.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join(" · ");
        let (box_width, fill) = (
            CHARACTER * row.label.chars().count() + 16,
            if row.params.is_empty() { "#f2f2f2" } else { "#dbeafe" },
        );
        let (baseline, beside) = (y + 15, x + box_width + 10);
        body += &format!(
            "<rect x=\"{x}\" y=\"{y}\" width=\"{box_width}\" height=\"22\" rx=\"5\" fill=\"{fill}\" stroke=\"#888\"/>\n\
             <text x=\"{}\" y=\"{baseline}\">{}</text>\n<text x=\"{beside}\" y=\"{baseline}\" fill=\"#555\">{}</text>\n",
            x + 8,
            escape(&row.label),
            escape(&details)
        );
        width = width.max(beside + CHARACTER * details.chars().count() + MARGIN);
    }
    let height = rows.len() * ROW_HEIGHT + 2 * MARGIN;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" {FONT}\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>\n"
    )
}

/// Rows have no control characters, and the last two here are all else that XML forbids.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

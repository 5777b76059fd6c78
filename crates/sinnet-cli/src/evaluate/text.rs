//! The text and the colours of both drawings of confusions.

use sinnet_train::printable;

use crate::drawing::{MARGIN, char_width, escape, text_width};

pub(super) const RIGHT_COLOR: &str = "#1d4ed8";
pub(super) const WRONG_COLOR: &str = "#c2410c";

// Sizes, in pixels.
pub(super) const LINE_HEIGHT: usize = 22;
/// From the top of a line to the baseline of its text.
pub(super) const BASELINE: usize = 15;
/// Between things that stand side by side.
pub(super) const GAP: usize = 10;
/// The room for 50 Latin letters.
const MAX_LABEL_WIDTH: usize = 400;
const ELLIPSIS: &str = "…";

/// The drawing's first line.
pub(super) fn title(text: &str) -> String {
    let baseline = MARGIN + BASELINE;
    format!("<text x=\"{MARGIN}\" y=\"{baseline}\" font-weight=\"bold\">{text}</text>\n")
}

/// A line of the drawing's own words, in grey.
pub(super) fn caption(text: &str, left: usize, top: usize) -> String {
    format!("<text x=\"{left}\" y=\"{}\" fill=\"#555\">{text}</text>\n", top + BASELINE)
}

/// A label from the user's file, as it is shown.
pub(super) struct Label {
    whole: String,
    shown: String,
}

impl Label {
    pub(super) fn new(label: &str) -> Self {
        let whole = printable(label);
        Self { shown: shortened(&whole), whole }
    }

    pub(super) fn width(&self) -> usize {
        text_width(&self.shown)
    }

    /// One line of text, which shows the whole label under the pointer.
    ///
    /// The inner `svg` clips it, so that it covers nothing else even in a font that is wider than expected.
    pub(super) fn draw(&self, left: usize, top: usize) -> String {
        format!(
            "<svg x=\"{left}\" y=\"{top}\" width=\"{}\" height=\"{LINE_HEIGHT}\">\
             <title>{}</title><text y=\"{BASELINE}\">{}</text></svg>\n",
            self.width() + GAP / 2,
            escape(&self.whole),
            escape(&self.shown)
        )
    }
}

/// Cuts out the middle of a long label, since labels that are alike often differ at their ends.
fn shortened(label: &str) -> String {
    if text_width(label) <= MAX_LABEL_WIDTH {
        return label.to_owned();
    }
    let half = (MAX_LABEL_WIDTH - text_width(ELLIPSIS)) / 2;
    let start = &label[..fitting_bytes(label.chars(), half)];
    let end = &label[label.len() - fitting_bytes(label.chars().rev(), half)..];
    format!("{start}{ELLIPSIS}{end}")
}

/// The length in UTF-8 of as many of the characters as fit in `room`.
fn fitting_bytes(characters: impl Iterator<Item = char>, room: usize) -> usize {
    let mut width = 0;
    let mut bytes = 0;
    for character in characters {
        width += char_width(character);
        if width > room {
            break;
        }
        bytes += character.len_utf8();
    }
    bytes
}

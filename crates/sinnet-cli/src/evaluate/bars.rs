//! A bar for each of the commonest confusions, where there are too many labels for a matrix.

use super::confusions::Confusions;
use super::text::{GAP, LINE_HEIGHT, Label, WRONG_COLOR, caption, title};
use crate::drawing::{Drawing, MARGIN, text_width};

const MAX_BARS: usize = 25;

// Sizes, in pixels.
const LONGEST_BAR: usize = 200;
const BAR_HEIGHT: usize = 14;

const ACTUAL_CAPTION: &str = "label";
const PREDICTED_CAPTION: &str = "was taken for";
const COUNT_CAPTION: &str = "times";

pub(super) fn draw(confusions: &Confusions) -> Drawing {
    let shown = &confusions.mistakes[..confusions.mistakes.len().min(MAX_BARS)];
    let mut summary = confusions.summary();
    if shown.len() < confusions.mistakes.len() {
        let covered: usize = shown.iter().map(|mistake| mistake.count).sum();
        summary += &format!(". The {MAX_BARS} commonest confusions make up {covered} of them");
    }
    let mut body = title(&summary);
    let mut right = MARGIN + text_width(&summary);
    let Some(commonest) = shown.first() else {
        return Drawing { body, width: right + MARGIN, height: LINE_HEIGHT + 2 * MARGIN };
    };

    let actual: Vec<Label> = shown.iter().map(|mistake| Label::new(&mistake.actual)).collect();
    let predicted: Vec<Label> =
        shown.iter().map(|mistake| Label::new(&mistake.predicted)).collect();
    let predicted_left = MARGIN + column_width(ACTUAL_CAPTION, &actual);
    let bar_left = predicted_left + column_width(PREDICTED_CAPTION, &predicted);

    let mut top = MARGIN + LINE_HEIGHT + GAP;
    body += &caption(ACTUAL_CAPTION, MARGIN, top);
    body += &caption(PREDICTED_CAPTION, predicted_left, top);
    body += &caption(COUNT_CAPTION, bar_left, top);
    for (index, mistake) in shown.iter().enumerate() {
        top += LINE_HEIGHT;
        // Stripes lead the eye from a short label to its bar.
        if index % 2 == 0 {
            body += &format!(
                "<rect y=\"{top}\" width=\"100%\" height=\"{LINE_HEIGHT}\" fill=\"#f4f4f4\"/>\n"
            );
        }
        body += &actual[index].draw(MARGIN, top);
        body += &predicted[index].draw(predicted_left, top);

        let length = (LONGEST_BAR * mistake.count).div_ceil(commonest.count);
        body += &bar(bar_left, top, length);
        let count = format!("{} of {}", mistake.count, confusions.support(&mistake.actual));
        let count_left = bar_left + length + GAP;
        body += &caption(&count, count_left, top);
        right = right.max(count_left + text_width(&count));
    }
    Drawing { body, width: right + MARGIN, height: top + LINE_HEIGHT + MARGIN }
}

/// With the gap after it.
fn column_width(caption: &str, labels: &[Label]) -> usize {
    labels.iter().map(Label::width).fold(text_width(caption), usize::max) + 2 * GAP
}

/// A bar in the middle of the line that starts at `line_top`.
fn bar(left: usize, line_top: usize, length: usize) -> String {
    let top = line_top + (LINE_HEIGHT - BAR_HEIGHT) / 2;
    format!(
        "<rect x=\"{left}\" y=\"{top}\" width=\"{length}\" height=\"{BAR_HEIGHT}\" fill=\"{WRONG_COLOR}\"/>\n"
    )
}

//! The learning curves of a run, as SVG.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;
use sinnet::{Error, Result};

use crate::folder::CURVES_START;
use crate::scores::Metric;
use crate::task::{DevScore, Epoch};

const WIDTH: u32 = 960;
const HEIGHT: u32 = 360;
const LINE_COLOR: RGBColor = RGBColor(31, 119, 180);
const SAVED_EPOCH_COLOR: RGBColor = RGBColor(214, 39, 40);
/// A longer run is thinned out, so that drawing it after every epoch stays cheap.
const MAX_POINTS: usize = 500;
/// Larger values are cut off, since the axes overflow near the limits of a float.
const MAX_VALUE: f64 = 1e30;

type DrawingResult = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// The loss and the development score by epoch, side by side, with the best epoch marked.
pub(super) fn to_svg(epochs: &[Epoch], main_score: &Metric) -> Result<String> {
    let mut svg = CURVES_START.to_owned();
    draw_page(&mut svg, epochs, main_score).map_err(Error::custom)?;
    Ok(svg)
}

fn draw_page(svg: &mut String, epochs: &[Epoch], main_score: &Metric) -> DrawingResult {
    let page = SVGBackend::with_string(svg, (WIDTH, HEIGHT)).into_drawing_area();
    let (left, right) = page.split_horizontally(WIDTH / 2);
    page.fill(&WHITE)?;
    plot(&left, "Training loss", epochs, |epoch| epoch.loss)?;
    if epochs.iter().any(|epoch| epoch.score.is_none()) {
        return page.present();
    }
    let score_of = |epoch: &Epoch| epoch.score.as_ref().map_or(0.0, DevScore::value);
    let title = format!("Development {}", main_score.title());
    if main_score.is_fraction() {
        plot(&right, &format!("{title}, %"), epochs, |epoch| 100.0 * score_of(epoch))?;
    } else {
        plot(&right, &title, epochs, score_of)?;
    }
    page.present()
}

fn plot(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    title: &str,
    epochs: &[Epoch],
    value: impl Fn(&Epoch) -> f64,
) -> DrawingResult {
    let point_of = |epoch: &Epoch| (epoch.position(), value(epoch).clamp(-MAX_VALUE, MAX_VALUE));
    let stride = epochs.len() / MAX_POINTS + 1;
    let shown_epochs = epochs.iter().step_by(stride).chain(epochs.last());
    let points: Vec<(u64, f64)> = shown_epochs.map(point_of).collect();
    let saved_point = epochs.iter().rfind(|epoch| epoch.saved || epoch.chosen).map(point_of);

    let first = epochs.first().map_or(1, Epoch::position);
    let x_range = first..epochs.last().map_or(0, Epoch::position).max(first + 1);
    let counts_steps = epochs.iter().any(|epoch| epoch.step.is_some());
    let y_range = range_with_margin(points.iter().chain(&saved_point).map(|(_, y)| *y));
    let mut chart = ChartBuilder::on(area)
        .caption(title, ("sans-serif", 20))
        .margin(16)
        .x_label_area_size(36)
        .y_label_area_size(56)
        .build_cartesian_2d(x_range, y_range)?;
    chart
        .configure_mesh()
        .x_desc(if counts_steps { "Step" } else { "Epoch" })
        .y_labels(6)
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .label_style(("sans-serif", 14))
        .draw()?;
    chart.draw_series(LineSeries::new(points, LINE_COLOR.stroke_width(2)))?;
    chart
        .draw_series(saved_point.map(|point| Circle::new(point, 4, SAVED_EPOCH_COLOR.filled())))?;
    Ok(())
}

/// An axis that holds all `values`, with some room at both ends.
fn range_with_margin(values: impl Iterator<Item = f64>) -> Range<f64> {
    let mut low = f64::MAX;
    let mut high = f64::MIN;
    for value in values {
        low = low.min(value);
        high = high.max(value);
    }
    // A flat curve still needs an axis of some length.
    let span = (high - low).max(1e-3 * high.abs()).max(1e-9);
    let margin = 0.08 * span;
    low - margin..high + margin
}

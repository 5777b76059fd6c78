//! The learning curves of a run, as SVG.

use plotters::coord::Shift;
use plotters::prelude::*;
use sinnet::{Error, Result};

use super::{DevScore, Epoch};
use crate::folder::CURVES_START;

const LINE: RGBColor = RGBColor(31, 119, 180);
const BEST: RGBColor = RGBColor(214, 39, 40);
/// A longer run is thinned out, so that drawing it after every epoch stays cheap.
const MOST_POINTS: usize = 500;

/// The loss and the development score by epoch, with the saved epoch marked.
pub(super) fn to_svg(epochs: &[Epoch]) -> Result<String> {
    let (score, factor) = match epochs.first().map(|epoch| epoch.score) {
        Some(DevScore::R2(_)) => ("Development R²", 1.0),
        _ => ("Development accuracy, %", 100.0),
    };
    let mut svg = CURVES_START.to_owned();
    {
        let page = SVGBackend::with_string(&mut svg, (960, 360)).into_drawing_area();
        let (left, right) = page.split_horizontally(480);
        page.fill(&WHITE).map_err(Error::custom)?;
        plot(&left, "Training loss", epochs, |epoch| epoch.loss).map_err(Error::custom)?;
        plot(&right, score, epochs, |epoch| factor * epoch.score.value()).map_err(Error::custom)?;
        page.present().map_err(Error::custom)?;
    }
    Ok(svg)
}

fn plot(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    title: &str,
    epochs: &[Epoch],
    value: impl Fn(&Epoch) -> f64,
) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
    // Axes overflow near the limits of a float.
    let point = |epoch: &Epoch| (epoch.epoch, value(epoch).clamp(-1e30, 1e30));
    let best = epochs.iter().rfind(|epoch| epoch.saved).map(point);
    let shown = epochs.iter().step_by(epochs.len() / MOST_POINTS + 1).chain(epochs.last());
    let points: Vec<_> = shown.map(point).collect();
    let (low, high) = points
        .iter()
        .chain(&best)
        .fold((f64::MAX, f64::MIN), |(low, high), &(_, y)| (low.min(y), high.max(y)));
    let margin = 0.08 * (high - low).max(1e-3 * high.abs()).max(1e-9);
    let mut chart = ChartBuilder::on(area)
        .caption(title, ("sans-serif", 20))
        .margin(16)
        .x_label_area_size(36)
        .y_label_area_size(56)
        .build_cartesian_2d(1..epochs.len().max(2), low - margin..high + margin)?;
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("Epoch")
        .y_labels(6)
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .label_style(("sans-serif", 14))
        .draw()?;
    chart.draw_series(LineSeries::new(points, LINE.stroke_width(2)))?;
    chart.draw_series(best.map(|point| Circle::new(point, 4, BEST.filled())))?;
    Ok(())
}

//! A report as one page of HTML, with no script and nothing to load.

use sinnet_base::text::escape;
use sinnet_ops::difference::Closeness;

use super::text::cells;
use super::{Report, ValueReport};

const STYLE: &str = include_str!("page.css");
const MAX_RANKED_ROWS: usize = 20;
const ERROR_HEADINGS: [&str; 4] = ["Mean error", "Largest error", "Cosine", "SNR, dB"];

/// The chart's size, and the edges of the area that holds its points.
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 340.0;
const LEFT: f64 = 60.0;
const RIGHT: f64 = WIDTH - 12.0;
const TOP: f64 = 24.0;
const BOTTOM: f64 = HEIGHT - 30.0;
/// The step between the chart's lines. It is a factor of ten in the error.
const GRID_DB: f64 = 20.0;
/// Ratios beyond these are drawn at the edge.
const MIN_DB: f64 = -20.0;
const MAX_DB: f64 = 160.0;
/// The chart reaches this far below the typical own error, so that mere rounding does not squeeze it.
const DB_BELOW_MEDIAN: f64 = 40.0;

impl Report {
    /// The report as a self-contained page, with a chart of the error along the graph if the inner
    /// values were [traced](crate::CompareOptions::trace).
    pub fn to_html(&self) -> String {
        let verdict = self.verdict;
        let mut body = format!("<h1 class=\"{verdict}\">{verdict}</h1>\n");
        body += &format!("<p>{}</p>\n", escape(&self.reason));
        body += &note(&format!("Trials: {}. {}.", self.trial_counts(), self.evaluator));
        if let Some(timing) = &self.timing {
            body += &format!("<h2>Speed</h2>\n<p>On the same inputs, {}.</p>\n", timing.summary());
            body += &note(&timing.method());
        }
        body += &self.outputs_section();
        if !self.values.is_empty() {
            body += &self.chart_section();
            body += &self.ranking_section();
            body += &self.values_section();
        }
        if self.untraced_values > 0 {
            body += &note(&format!(
                "The evaluator could not give {} inner values.",
                self.untraced_values
            ));
        }
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>ONNX models: {verdict}</title>\n<style>\n{STYLE}</style>\n{body}</html>\n"
        )
    }

    fn outputs_section(&self) -> String {
        if self.outputs.is_empty() {
            return String::new();
        }
        let mut rows = String::new();
        for output in &self.outputs {
            rows += &format!("<tr><td>{}{}\n", escape(&output.name), error_cells(output.error));
        }
        format!("<h2>Outputs</h2>\n{}", table("Output", &ERROR_HEADINGS, &rows))
    }

    fn ranking_section(&self) -> String {
        let mut rows = String::new();
        for value in self.ranking().into_iter().take(MAX_RANKED_ROWS) {
            rows +=
                &format!("<tr><td>{}{}\n", escape(&value.label()), error_cells(value.own_error));
        }
        if rows.is_empty() {
            return String::new();
        }
        let table = table("Node", &ERROR_HEADINGS, &rows);
        format!("<h2>Nodes that add the most error of their own</h2>\n{table}")
    }

    fn values_section(&self) -> String {
        let mut rows = String::new();
        for (index, value) in self.values.iter().enumerate() {
            let own_snr =
                value.own_error.map_or(String::new(), |error| format!("{:.1}", error.snr_db));
            rows += &format!(
                "<tr id=\"value-{index}\"><td>{}<td>{}{}<td>{own_snr}\n",
                escape(&value.name),
                escape(&value.op_type),
                error_cells(value.error)
            );
        }
        let headings = [&["Operator"][..], &ERROR_HEADINGS, &["Own SNR, dB"]].concat();
        format!(
            "<details><summary>All {} values that the models share</summary>\n{}</details>\n",
            self.values.len(),
            table("Value", &headings, &rows)
        )
    }

    fn chart_section(&self) -> String {
        // Shapes and indices are mostly exact, and would make the line jump up and down.
        let is_inexact =
            |error: Option<Closeness>| error.is_some_and(|error| error.max_error > 0.0);
        let mut inexact: Vec<(usize, &ValueReport)> = self.values.iter().enumerate().collect();
        inexact.retain(|(_, value)| is_inexact(value.error) || is_inexact(value.own_error));
        let heading = "<h2>Error along the graph</h2>\n";
        if inexact.is_empty() {
            return format!(
                "{heading}<p>Every value that could be compared is exactly equal.</p>\n"
            );
        }

        let axis = DecibelAxis::for_report(self);
        let mut line = String::new();
        let mut dots = String::new();
        for (position, &(index, value)) in inexact.iter().enumerate() {
            let x = LEFT + (RIGHT - LEFT) * (position as f64 + 0.5) / inexact.len() as f64;
            if let Some(error) = value.error {
                line += &format!("{x:.1},{:.1} ", axis.y_of(error.snr_db));
            }
            if let Some(own_error) = value.own_error
                && own_error.max_error > 0.0
            {
                dots += &format!(
                    "<a href=\"#value-{index}\"><circle cx=\"{x:.1}\" cy=\"{:.1}\" r=\"4\"/>\
                     <title>{}: {:.1} dB</title></a>\n",
                    axis.y_of(own_error.snr_db),
                    escape(&value.label()),
                    own_error.snr_db
                );
            }
        }
        format!(
            "{heading}<p>The <b class=\"error\">line</b> is each value's error, and a <b class=\"own\">dot</b> \
             is the error that one node adds. Higher is worse: 40 dB is an error of 1%, and 0 dB is as \
             large as the value.</p>\n<div class=\"scroll\"><svg viewBox=\"0 0 {WIDTH} {HEIGHT}\" \
             role=\"group\" aria-label=\"Signal-to-noise ratio along the graph\">\n{}\
             <polyline points=\"{line}\"/>\n{dots}</svg></div>\n",
            axis.grid()
        )
    }
}

/// The chart's vertical axis, on which a lower signal-to-noise ratio is higher up.
struct DecibelAxis {
    top_db: f64,
    bottom_db: f64,
}

impl DecibelAxis {
    fn for_report(report: &Report) -> Self {
        let snr_db =
            |error: Option<Closeness>| error.map(|error| error.snr_db.clamp(MIN_DB, MAX_DB));
        let all = report.values.iter().flat_map(|value| [value.error, value.own_error]);
        let worst = all.filter_map(snr_db).fold(0.0, f64::min);
        let ranking = report.ranking();
        let median = ranking.get(ranking.len() / 2).and_then(|value| snr_db(value.own_error));
        let best = median.unwrap_or(0.0).max(0.0) + DB_BELOW_MEDIAN;
        Self {
            top_db: (worst / GRID_DB).floor() * GRID_DB,
            bottom_db: (best / GRID_DB).floor() * GRID_DB,
        }
    }

    fn y_of(&self, snr_db: f64) -> f64 {
        let share = (snr_db - self.top_db) / (self.bottom_db - self.top_db);
        TOP + (BOTTOM - TOP) * share.clamp(0.0, 1.0)
    }

    /// The horizontal lines with their labels, and the labels of the two ends of the graph.
    fn grid(&self) -> String {
        let mut svg = String::new();
        for snr_db in (self.top_db as i32..=self.bottom_db as i32).step_by(GRID_DB as usize) {
            let y = self.y_of(snr_db.into());
            svg += &format!("<line x1=\"{LEFT}\" x2=\"{RIGHT}\" y1=\"{y:.1}\" y2=\"{y:.1}\"/>");
            svg += &format!(
                "<text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{snr_db} dB</text>\n",
                LEFT - 8.0,
                y + 4.0
            );
        }
        let y = HEIGHT - 8.0;
        svg += &format!("<text x=\"{LEFT}\" y=\"{y}\">Inputs</text>");
        svg + &format!("<text x=\"{RIGHT}\" y=\"{y}\" text-anchor=\"end\">Outputs</text>\n")
    }
}

fn note(text: &str) -> String {
    format!("<p class=\"note\">{}</p>\n", escape(text))
}

fn table(first_heading: &str, headings: &[&str], rows: &str) -> String {
    let headings = headings.join("<th>");
    format!(
        "<div class=\"scroll\"><table>\n<tr><th>{first_heading}<th>{headings}\n{rows}</table></div>\n"
    )
}

fn error_cells(error: Option<Closeness>) -> String {
    match error {
        Some(error) => format!("<td>{}", cells(error).join("<td>")),
        None => "<td colspan=\"4\">not comparable".into(),
    }
}

//! Plots, as SVG.

mod axis;
pub mod words;

use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::bins::{Bins, Groups};
use crate::error::{Result, invalid};
use crate::progress::escape_control_characters;
use crate::stats::summary::{compute_covariance, compute_mean, compute_ratio};
use axis::Axis;

/// Okabe and Ito's colours, which readers with a colour deficiency can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(60, 60, 60),
];
pub const MAX_GROUPS: usize = COLOURS.len();
const TEXT_COLOUR: RGBColor = RGBColor(50, 55, 62);
const GRID: RGBColor = RGBColor(232, 234, 238);
const FONT: (&str, u32) = ("sans-serif", 15);
/// In pixels. No font is at hand to measure, so this is a generous mean.
const CHARACTER_WIDTH: u32 = 7;
const LINE: u32 = 20;
const MARGIN: u32 = 12;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Axis, Axis>>;
type DrawResult<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

/// The title and axis labels. Empty texts take no space.
#[derive(Clone, Copy, Default)]
pub struct Frame<'a> {
    pub title: &'a str,
    pub x: &'a str,
    pub y: &'a str,
    /// What the groups are groups of.
    pub legend: &'a str,
    /// For x and y: whether the data are base-10 logarithms, which the axis shows as their values.
    pub log_axes: [bool; 2],
    /// In pixels.
    pub width: u32,
}

/// A value in a row of its own: a bar from zero, or a dot if it has an interval.
pub struct Mark {
    pub label: String,
    pub value: f64,
    pub interval: Option<[f64; 2]>,
}

/// Each group's distribution, as shares of that group, laid over the others.
pub fn draw_histogram(frame: Frame, groups: &Groups<f64>, bins: Option<usize>) -> Result<String> {
    let bins = Bins::new(groups, bins);
    // A bin that contains one integer is centred on it.
    let are_whole = groups.iter().flat_map(|(_, values)| values).all(|value| value.fract() == 0.0);
    let shift = if are_whole && !frame.log_axes[0] && bins.edges[1] - bins.edges[0] == 1.0 {
        0.5
    } else {
        0.0
    };
    let edges = || bins.edges.iter().map(|edge| edge - shift);
    let outline = |(_, values): &(String, Vec<f64>)| -> Vec<_> {
        let shares = bins
            .count_values(values)
            .into_iter()
            .map(|n| 100.0 * n as f64 / values.len().max(1) as f64);
        let heights = [0.0].into_iter().chain(shares.flat_map(|share| [share; 2])).chain([0.0]);
        edges().flat_map(|edge| [edge; 2]).zip(heights).collect()
    };
    let outlines: Vec<_> = groups.iter().map(outline).collect();
    let top = compute_padded_range(outlines.iter().flatten().map(|point| point.1)).end;
    draw_figure(frame, groups, frame.width / 2, |area| {
        let mut chart = draw_axes(area, frame, compute_padded_range(edges()), 0.0..top, None)?;
        for (outline, colour) in outlines.into_iter().zip(COLOURS) {
            chart.draw_series([Polygon::new(outline.clone(), colour.mix(0.25))])?;
            chart.draw_series([PathElement::new(outline, colour.stroke_width(2))])?;
        }
        Ok(())
    })
}

/// The line that is drawn with a group's points.
#[derive(Clone, Copy, PartialEq)]
pub enum Trend {
    None,
    Joined,
    LeastSquares,
}

impl Trend {
    fn compute_vertices(self, points: &[(f64, f64)]) -> Option<Vec<(f64, f64)>> {
        let mut sorted = points.to_vec();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        if self != Self::LeastSquares {
            return (self == Self::Joined).then_some(sorted);
        }
        let (x, y): (Vec<f64>, Vec<f64>) = sorted.into_iter().unzip();
        let slope = compute_ratio(compute_covariance(&x, &y)?, compute_covariance(&x, &x)?)?;
        let (x_mean, y_mean) = (compute_mean(&x)?, compute_mean(&y)?);
        Some([x[0], x[x.len() - 1]].map(|x| (x, y_mean + slope * (x - x_mean))).to_vec())
    }
}

pub fn draw_points(frame: Frame, groups: &Groups<(f64, f64)>, trend: Trend) -> Result<String> {
    let lines = groups.iter().map(|(_, points)| trend.compute_vertices(points).unwrap_or_default());
    let lines = Vec::from_iter(lines);
    let all = || groups.iter().map(|(_, points)| points).chain(&lines).flatten();
    draw_figure(frame, groups, frame.width * 3 / 5, |area| {
        let mut chart = draw_axes(
            area,
            frame,
            compute_padded_range(all().map(|p| p.0)),
            compute_padded_range(all().map(|p| p.1)),
            None,
        )?;
        let opacity = if trend == Trend::LeastSquares { 0.4 } else { 0.7 };
        for ((_, points), colour) in groups.iter().zip(COLOURS) {
            chart.draw_series(
                points.iter().map(|&point| Circle::new(point, 2, colour.mix(opacity).filled())),
            )?;
        }
        for (line, color) in lines.iter().zip(COLOURS).filter(|(line, _)| !line.is_empty()) {
            chart.draw_series([PathElement::new(line.clone(), color.stroke_width(2))])?;
        }
        Ok(())
    })
}

/// A row for each label, with the groups' marks one under another. The axis reaches `including`.
pub fn draw_intervals(frame: Frame, groups: &Groups<Mark>, including: &[f64]) -> Result<String> {
    draw_marks(frame, groups, including, |_| String::new())
}

/// As [`draw_intervals`], with a line at no effect, and each estimate and interval written beside it.
pub fn draw_forest(frame: Frame, groups: &Groups<Mark>) -> Result<String> {
    let axis = Axis { range: 0.0..1.0, is_logarithmic: frame.log_axes[0] };
    let list_numbers = |mark: &Mark| {
        let [low, high] = mark.interval.unwrap_or([mark.value; 2]);
        [mark.value, low, high].map(|coordinate| axis.get_value(coordinate))
    };
    let numbers = groups.iter().flat_map(|(_, marks)| marks).flat_map(list_numbers);
    let largest = numbers.map(f64::abs).fold(0.0, f64::max);
    let digits = if largest < 0.1 { 1.0 - largest.log10().floor() } else { 2.0 }.min(8.0) as usize;
    draw_marks(frame, groups, &[0.0], |mark| {
        let [value, low, high] =
            list_numbers(mark).map(|x| format!("{x:.digits$}").replace('-', "−"));
        truncate_text(&format!("{value} [{low}, {high}]"), frame.width * 2 / 5)
    })
}

/// `annotate` gives the text to the right of a mark.
fn draw_marks(
    frame: Frame,
    groups: &Groups<Mark>,
    including: &[f64],
    annotate: impl Fn(&Mark) -> String,
) -> Result<String> {
    let all =
        || groups.iter().zip(COLOURS).flat_map(|((_, marks), c)| marks.iter().map(move |m| (m, c)));
    let mut rows: Vec<Vec<(&Mark, RGBColor)>> = Vec::new();
    for (mark, colour) in all() {
        match rows.iter_mut().find(|row| row[0].0.label == mark.label) {
            Some(row) => row.push((mark, colour)),
            None => rows.push(vec![(mark, colour)]),
        }
    }
    let ends = all()
        .flat_map(|(mark, _)| mark.interval.unwrap_or([0.0; 2]).into_iter().chain([mark.value]));
    let x = compute_padded_range(ends.chain(including.iter().copied()));
    let text_column =
        all().map(|(mark, _)| estimate_text_width(&annotate(mark))).max().unwrap_or(0);
    let labels: Vec<_> = rows
        .iter()
        .map(|row| truncate_text(&row[0].0.label, (frame.width - text_column) * 2 / 5))
        .collect();
    let label_width =
        labels.iter().map(|label| estimate_text_width(label)).max().unwrap_or(0) + CHARACTER_WIDTH;
    let deepest = rows.iter().map(Vec::len).max().unwrap_or(1) as u32;
    let mark_height = if text_column > 0 { 16 } else { 10 };
    let height =
        rows.len() as u32 * (10 + mark_height * deepest) + 2 * MARGIN + compute_axis_height(frame);
    draw_figure(frame, groups, height, |area| {
        let bottom = -(rows.len().max(1) as f64);
        let area = area.margin(0, 0, 0, text_column);
        let frame = Frame { width: frame.width - text_column, ..frame };
        let mut chart = draw_axes(&area, frame, x.clone(), bottom..0.0, Some(label_width))?;
        chart.draw_series(
            x.contains(&0.0).then(|| PathElement::new([(0.0, bottom), (0.0, 0.0)], TEXT_COLOUR)),
        )?;
        let pitch = 1.0 / f64::from(deepest + 1);
        for ((row, label), index) in rows.iter().zip(&labels).zip(0..) {
            let middle = -0.5 - f64::from(index);
            let style =
                FONT.into_font().color(&TEXT_COLOUR).pos(Pos::new(HPos::Right, VPos::Center));
            let label =
                EmptyElement::at((x.start, middle)) + Text::new(label.clone(), (-4, 0), style);
            chart.draw_series([label])?;
            for (point, &(mark, colour)) in row.iter().enumerate() {
                let y = middle + pitch * ((row.len() - 1) as f64 / 2.0 - point as f64);
                if text_column > 0 {
                    let anchor = Pos::new(HPos::Right, VPos::Center);
                    let style = FONT.into_font().color(&TEXT_COLOUR).pos(anchor);
                    let text = Text::new(annotate(mark), (text_column as i32, 0), style);
                    chart.draw_series([EmptyElement::at((x.end, y)) + text])?;
                }
                if let Some([low, high]) = mark.interval {
                    chart.draw_series([PathElement::new(
                        [(low, y), (high, y)],
                        colour.stroke_width(2),
                    )])?;
                    chart.draw_series([Circle::new((mark.value, y), 4, colour.filled())])?;
                } else {
                    let corners = [(0.0, y + pitch * 0.45), (mark.value, y - pitch * 0.45)];
                    chart.draw_series([Rectangle::new(corners, colour.filled())])?;
                }
            }
        }
        Ok(())
    })
}

/// The range of `values`, with padding at both ends.
fn compute_padded_range(values: impl Iterator<Item = f64>) -> Range<f64> {
    let ends = values.map(|x| (x, x)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let (low, high) = ends.unwrap_or_default();
    // Plotters never finishes an axis whose steps are lost in rounding.
    let is_flat = high - low <= high.abs() * 1e-9 + 1e-100;
    let padding = if is_flat { (high.abs() / 10.0).max(0.5) } else { (high - low) / 25.0 };
    low - padding..high + padding
}

fn estimate_character_width(character: char) -> u32 {
    match character {
        'm' | 'w' | 'M' | 'W' | '@' | '…' => 2 * CHARACTER_WIDTH,
        _ => {
            unicode_width::UnicodeWidthChar::width(character).unwrap_or(0) as u32 * CHARACTER_WIDTH
        }
    }
}

fn estimate_text_width(text: &str) -> u32 {
    text.chars().map(estimate_character_width).sum()
}

/// `text` on one line of at most about `max_width` pixels.
fn truncate_text(text: &str, max_width: u32) -> String {
    let text = escape_control_characters(&text.replace('\n', " "));
    let mut width = 0;
    let overflow = text.char_indices().find(|&(_, character)| {
        width += estimate_character_width(character);
        width > max_width
    });
    match overflow {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

fn compute_axis_height(frame: Frame) -> u32 {
    if frame.x.is_empty() { LINE } else { 2 * LINE }
}

/// Draws the title and the legend, then `body` in `height` pixels below them.
fn draw_figure<T>(
    frame: Frame,
    groups: &Groups<T>,
    height: u32,
    body: impl FnOnce(&Area) -> DrawResult,
) -> Result<String> {
    let mut top = if frame.title.is_empty() { 0 } else { LINE + 4 };
    let mut legend = Vec::new();
    let mut left = frame.width;
    let heading = (!frame.legend.is_empty()).then(|| (format!("{}:", frame.legend), None));
    let entries = groups.iter().zip(COLOURS).map(|((name, _), color)| (name.clone(), Some(color)));
    for (name, colour) in heading.into_iter().chain(entries).filter(|(name, _)| !name.is_empty()) {
        let name = truncate_text(&name, frame.width - 4 * MARGIN);
        let width = estimate_text_width(&name)
            + if colour.is_some() { 2 * MARGIN } else { CHARACTER_WIDTH };
        if left + width > frame.width {
            (left, top) = (MARGIN, top + LINE);
        }
        legend.push((name, colour, left as i32, (top - LINE / 2) as i32));
        left += width;
    }
    let mut svg = String::new();
    let drawn = (|| -> DrawResult {
        let root =
            SVGBackend::with_string(&mut svg, (frame.width, top + height)).into_drawing_area();
        root.fill(&WHITE)?;
        let style = |font: FontDesc<'static>| {
            font.color(&TEXT_COLOUR).pos(Pos::new(HPos::Left, VPos::Center))
        };
        if !frame.title.is_empty() {
            let bold = style((FONT.0, FONT.1 + 2, FontStyle::Bold).into_font());
            root.draw_text(
                &truncate_text(frame.title, frame.width * 4 / 5),
                &bold,
                (MARGIN as i32, MARGIN as i32),
            )?;
        }
        for (name, colour, x, y) in legend {
            if let Some(color) = colour {
                root.draw(&Rectangle::new([(x, y - 5), (x + 10, y + 5)], color.filled()))?;
            }
            let indent = if colour.is_some() { 14 } else { 0 };
            root.draw_text(&name, &style(FONT.into_font()), (x + indent, y))?;
        }
        body(&root.split_vertically(top).1)?;
        root.present()
    })();
    drawn.map(|()| svg).map_err(|error| invalid!("cannot draw the plot: {error}"))
}

/// `row_labels` is the width in pixels of a label area that replaces the vertical axis.
fn draw_axes<'a, 'b>(
    area: &'a Area<'b>,
    frame: Frame,
    x: Range<f64>,
    y: Range<f64>,
    row_labels: Option<u32>,
) -> DrawResult<Chart<'a, 'b>> {
    let has_long_ticks = frame.log_axes[1] || y.end >= 1000.0 || y.end - y.start < 1.0;
    let left = row_labels.unwrap_or(if has_long_ticks { 64 } else { 42 });
    let x = Axis { range: x, is_logarithmic: frame.log_axes[0] };
    let y = Axis { range: y, is_logarithmic: frame.log_axes[1] };
    let format_x = |coordinate: &f64| x.format_tick(*coordinate);
    let format_y = |coordinate: &f64| y.format_tick(*coordinate);
    let mut chart = ChartBuilder::on(area)
        .margin(MARGIN)
        .x_label_area_size(compute_axis_height(frame))
        .y_label_area_size(left)
        .build_cartesian_2d(x.clone(), y.clone())?;
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(GRID)
        .label_style(FONT.into_font().color(&TEXT_COLOUR));
    mesh.x_labels(((frame.width - left) / 45).max(3) as usize).y_labels(6);
    mesh.x_label_formatter(&format_x).y_label_formatter(&format_y);
    if !frame.x.is_empty() {
        mesh.x_desc(truncate_text(frame.x, frame.width - left));
    }
    if !frame.y.is_empty() {
        mesh.y_desc(truncate_text(frame.y, frame.width * 2 / 5));
    }
    if row_labels.is_some() {
        mesh.disable_y_axis().disable_y_mesh();
    }
    mesh.draw()?;
    Ok(chart)
}

//! A scatter plot of terms, each with its label where there is space for one.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{
    COLOURS, FONT, Frame, TEXT_COLOUR, compute_padded_range, draw_axes, draw_figure,
    estimate_text_width, truncate_text,
};
use crate::error::Result;
use crate::export::bins::Groups;

const MAX_LABELS: usize = 120;
/// In pixels.
const LABEL_HEIGHT: i32 = 13;
const LABEL_OFFSET: i32 = 4;

pub struct Word {
    pub term: String,
    pub position: (f64, f64),
}

/// Terms that are farther from y = 0 are labelled first.
pub fn draw_words(frame: Frame, groups: &Groups<Word>) -> Result<String> {
    let colored = groups.iter().zip(COLOURS);
    let mut words = Vec::from_iter(
        colored.flat_map(|((_, words), color)| words.iter().map(move |word| (word, color))),
    );
    words.sort_by(|a, b| b.0.position.1.abs().total_cmp(&a.0.position.1.abs()));
    let x = compute_padded_range(words.iter().map(|(word, _)| word.position.0));
    let y = compute_padded_range(words.iter().map(|(word, _)| word.position.1));
    draw_figure(frame, groups, frame.width * 4 / 5, |area| {
        let mut chart = draw_axes(area, frame, x.clone(), y.clone(), None)?;
        let has_zero = y.contains(&0.0) && !frame.log_axes[1];
        chart.draw_series(
            has_zero.then(|| PathElement::new([(x.start, 0.0), (x.end, 0.0)], TEXT_COLOUR)),
        )?;
        let (x_pixels, _) = chart.plotting_area().get_pixel_range();
        // The left, the right and the vertical centre of each label.
        let mut labels: Vec<[i32; 3]> = Vec::new();
        for (word, color) in words {
            let label = truncate_text(&word.term, frame.width / 3);
            let (width, (x, y)) =
                (estimate_text_width(&label) as i32, chart.backend_coord(&word.position));
            let is_free = |left: i32| {
                let is_apart = |other: &[i32; 3]| {
                    left + width < other[0]
                        || other[1] < left
                        || (y - other[2]).abs() >= LABEL_HEIGHT
                };
                x_pixels.start <= left
                    && left + width <= x_pixels.end
                    && labels.iter().all(is_apart)
            };
            // Each extent includes the point, so that no label covers another's point.
            let sides = [(x, LABEL_OFFSET, HPos::Left), (x - width, -LABEL_OFFSET, HPos::Right)];
            let side = sides.into_iter().find(|side| labels.len() < MAX_LABELS && is_free(side.0));
            let opacity = if side.is_some() { 1.0 } else { 0.2 };
            chart.draw_series([Circle::new(word.position, 2, color.mix(opacity).filled())])?;
            if let Some((left, offset, anchor)) = side {
                labels.push([left - LABEL_OFFSET, left + width + LABEL_OFFSET, y]);
                let style = FONT.into_font().color(&color).pos(Pos::new(anchor, VPos::Center));
                let text = Text::new(label, (offset, 0), style);
                chart.draw_series([EmptyElement::at(word.position) + text])?;
            }
        }
        Ok(())
    })
}

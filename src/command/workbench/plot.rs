use super::groups::{Row, get_data, group_rows, parse_bin_count};
use super::histogram::BINS;
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::export::file::Destination;
use crate::export::plot::words::{Word, draw_words};
use crate::export::plot::{self, Frame, MAX_GROUPS, Mark, Trend};
use crate::host::find_host;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "plot",
    summary: "Draws a query's rows as an SVG file.",
    parameters: &[
        Parameter::new_required("path", "The .svg file to write."),
        Parameter::new_required(
            "data",
            "A (SELECT ...) of the kind's columns. One more column splits the rows into groups.",
        ),
        Parameter::with_default(
            "kind",
            "'histogram'",
            "'histogram' (value), 'line' or 'scatter' (x, y), 'bar' (label, value), 'interval' or 'forest' (label, value, low, high), or 'words' (term, x, y).",
        ),
        Parameter::with_default(
            "title",
            "''",
            "Shown above the plot. The columns' names label the axes.",
        ),
        Parameter::with_default("width", "560", "In pixels."),
        BINS,
        Parameter::with_default(
            "fit",
            "false",
            "Add each group's least-squares line to a 'scatter'.",
        ),
        Parameter::with_default("log", "'none'", "The logarithmic axes: 'x', 'y', 'xy' or 'none'."),
    ],
    example: "CALL plot('length.svg', (SELECT length, survey_gender FROM speaker_features))",
    run: run_plot,
};

const MAX_MARKS: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Histogram,
    Line,
    Scatter,
    Bar,
    Interval,
    Forest,
    Words,
}

impl Kind {
    /// Without the group's.
    fn count_columns(self) -> usize {
        match self {
            Self::Histogram => 1,
            Self::Line | Self::Scatter | Self::Bar => 2,
            Self::Words => 3,
            Self::Interval | Self::Forest => 4,
        }
    }
}

/// Whether x and y are logarithmic.
fn read_log_axes(call: &Call, kind: Kind) -> Result<[bool; 2]> {
    let choices =
        [("none", [false; 2]), ("x", [true, false]), ("y", [false, true]), ("xy", [true; 2])];
    match (kind, call.arguments.get_choice("log", &choices)?) {
        (Kind::Bar, [true, _] | [_, true]) => bail!("a 'bar' starts at 0, so 'log' must be 'none'"),
        (Kind::Histogram | Kind::Interval | Kind::Forest, [_, true]) => {
            bail!("this kind has its values on the x axis, so 'log' must be 'x' or 'none'")
        }
        (_, log_axes) => Ok(log_axes),
    }
}

fn read_coordinate(row: &Row, index: usize, is_logarithmic: bool) -> Result<f64> {
    let value = row.get_number(index)?;
    if is_logarithmic && value <= 0.0 {
        bail!(
            "the column '{}' holds {value}, and a logarithmic axis needs values above 0; filter those rows or add 1",
            row.0.columns[index].name
        );
    }
    Ok(if is_logarithmic { value.log10() } else { value })
}

fn run_plot(call: &Call) -> Result<Table> {
    use Kind::*;

    let path: String = call.get("path")?;
    let destination = Destination::new(call.store, &path)?;
    if destination.get_extension() != "svg" {
        bail!("a plot is written as SVG, so {path} must end in .svg");
    }
    let kinds = [
        ("histogram", Histogram),
        ("line", Line),
        ("scatter", Scatter),
        ("bar", Bar),
        ("interval", Interval),
        ("forest", Forest),
        ("words", Words),
    ];
    let (kind, table) = (call.arguments.get_choice("kind", &kinds)?, get_data(call)?);
    if table.rows.is_empty() {
        bail!("the query gives no rows to draw");
    }
    let title: String = call.get("title")?;
    let width = call.arguments.get_in_range("width", 240..=4000_usize)? as u32;
    let name = |index: usize| table.columns.get(index).map_or("", |column| &column.name);
    let (count, log_axes) = (kind.count_columns(), read_log_axes(call, kind)?);
    let frame = |x, y| Frame { title: &title, x, y, legend: name(count), log_axes, width };
    let read_x = |row: &Row, index| read_coordinate(row, index, log_axes[0]);
    let read_point = |row: &Row, index| -> Result<_> {
        Ok((read_x(row, index)?, read_coordinate(row, index + 1, log_axes[1])?))
    };
    let trend = match (kind, call.get("fit")?) {
        (Scatter, true) => Trend::LeastSquares,
        (_, true) => bail!("the argument 'fit' requires the kind 'scatter'"),
        (Line, false) => Trend::Joined,
        (_, false) => Trend::None,
    };
    let svg = match kind {
        Histogram => {
            let groups = group_rows(table, count, MAX_GROUPS, |row| read_x(row, 0))?;
            plot::draw_histogram(frame(name(0), "% of rows"), &groups, parse_bin_count(call)?)?
        }
        Line | Scatter => {
            let groups = group_rows(table, count, MAX_GROUPS, |row| read_point(row, 0))?;
            plot::draw_points(frame(name(0), name(1)), &groups, trend)?
        }
        Words => {
            let read_word =
                |row: &Row| Ok(Word { term: row.get_text(0), position: read_point(row, 1)? });
            draw_words(frame(name(1), name(2)), &group_rows(table, count, MAX_GROUPS, read_word)?)?
        }
        Bar | Interval | Forest if table.rows.len() > MAX_MARKS => {
            bail!(
                "the query gives {} rows, and this kind draws at most {MAX_MARKS}",
                table.rows.len()
            )
        }
        Bar | Interval | Forest => {
            let groups = group_rows(table, count, MAX_GROUPS, |row| {
                let interval =
                    if kind == Bar { None } else { Some([read_x(row, 2)?, read_x(row, 3)?]) };
                Ok(Mark { label: row.get_text(0), value: read_x(row, 1)?, interval })
            })?;
            match kind {
                Forest => plot::draw_forest(frame(name(1), ""), &groups)?,
                _ => plot::draw_intervals(frame(name(1), ""), &groups, &[])?,
            }
        }
    };
    call.keep_last_result();
    destination.write_text(&svg)?;
    find_host().inspect(|host| host.show_plot(&svg));
    Ok(Table::new(&["path"], [row![path]]))
}

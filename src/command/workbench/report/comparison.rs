//! The section that measures a simulation, or a second group of people, against real people.

use serde_json::{Value, json};

use super::page::{FRAME, Page, create_bar, create_dot, format_value, split_by_keys};
use crate::error::Result;
use crate::export::plot::{self, Frame};

const OPTIONS: &str = "side => :side, paired => :paired, seed => :seed";
const TELLTALES_DRAWN: usize = 12;

pub fn build_section(page: &mut Page, human: &str, simulated: &str) -> Result<Value> {
    page.set_parameter("human", human);
    page.set_parameter("simulated", simulated);
    let arguments = format!(":human, :simulated, {OPTIONS}, level => :level");
    let errors = page.query_rows(&format!("CALL compare({arguments}, features => :features)"))?;
    let scalars = "(SELECT feature FROM last_result WHERE human_mean NOT NULL)";
    let values =
        page.query_rows(&format!("CALL compared_values({arguments}, features => {scalars})"))?;
    let telltales = page.query_rows(&format!(
        "CALL telltales(:human, :simulated, {OPTIONS}, pseudonymize => true)"
    ))?;
    let detected = page.query_rows(&format!(
        "CALL detect(:human, :simulated, {OPTIONS}, coherence => false, encoder => :encoder)"
    ))?;

    let is_simulation = page.is_simulation(simulated)?;
    let floor_name = if is_simulation { "human floor".into() } else { format!("within {human}") };
    let mut cards = Vec::new();
    for row in &errors {
        let feature = format_value(&row["feature"]);
        let found = split_by_keys(&values, &["feature"]).find(|rows| rows[0]["feature"] == feature);
        let distributions =
            found.map(|rows| draw_distributions(&feature, rows, [human, simulated])).transpose()?;
        let title = if found.is_some() { "" } else { &feature };
        cards.push(json!({
            "row": row,
            "distributions": distributions.map(|svg| page.save_plot(&[simulated, &feature], svg)),
            "errors": page.save_plot(&[simulated, &feature, "errors"], draw_errors(title, row, [&floor_name, simulated])?),
        }));
    }
    let words = (!telltales.is_empty())
        .then(|| draw_telltales(&telltales, [human, simulated]))
        .transpose()?;
    let mut quotes = page.quote_first_dialogues(simulated, Some(human))?;
    if !is_simulation && quotes.iter().all(|pair| pair.len() == 1) {
        for (pair, first) in quotes.iter_mut().zip(page.quote_first_dialogues(human, None)?) {
            pair.splice(..0, first);
        }
    }
    Ok(json!({
        "is_simulation": is_simulation,
        "kind": "comparison", "title": format!("{simulated} against {human}"),
        "human": human, "simulated": simulated, "errors": errors, "cards": cards,
        "overview": page.save_plot(&[simulated, "overview"], draw_overview(&errors, [human, simulated])?),
        "detected": detected.first(), "telltales": telltales,
        "words": words.map(|svg| page.save_plot(&[simulated, "telltales"], svg)),
        "quotes": quotes,
    }))
}

fn draw_distributions(
    feature: &str,
    rows: &[Value],
    [human, simulated]: [&str; 2],
) -> Result<String> {
    let groups = [(human, "human"), (simulated, "simulated")].map(|(name, side)| {
        let values = rows.iter().filter(|row| row["side"] == side);
        (name.to_owned(), values.filter_map(|row| row["value"].as_f64()).collect())
    });
    plot::draw_histogram(Frame { title: feature, y: "% of each corpus", ..FRAME }, &groups, None)
}

fn draw_errors(title: &str, row: &Value, [floor, simulated]: [&str; 2]) -> Result<String> {
    let groups = [(floor, "floor"), (simulated, "error")].map(|(name, prefix)| {
        let marks = ["average", "dispersion"].into_iter().filter_map(|of| {
            create_dot(
                &json!(of),
                ["", "_low", "_high"].map(|end| &row[format!("{prefix}_of_{of}{end}")]),
            )
        });
        (name.to_owned(), marks.collect())
    });
    plot::draw_intervals(Frame { title, x: "error", ..FRAME }, &groups, &[0.0])
}

fn draw_overview(errors: &[Value], [human, simulated]: [&str; 2]) -> Result<String> {
    let bars =
        errors.iter().filter_map(|row| create_bar(&row["feature"], &row["difference_in_sd"]));
    let (title, x) = (format!("Means: {simulated} − {human}"), format!("in SDs of {human}"));
    let frame = Frame { title: &title, x: &x, ..FRAME };
    plot::draw_intervals(frame, &[(String::new(), bars.collect())], &[])
}

fn draw_telltales(telltales: &[Value], names: [&str; 2]) -> Result<String> {
    let groups = [(names[0], "a_per_1000"), (names[1], "b_per_1000")].map(|(name, rate)| {
        let bars = telltales
            .iter()
            .take(TELLTALES_DRAWN)
            .filter_map(|row| create_bar(&row["term"], &row[rate]));
        (name.to_owned(), bars.collect())
    });
    plot::draw_intervals(
        Frame { title: "Telltales", x: "uses per 1,000 tokens", ..FRAME },
        &groups,
        &[],
    )
}

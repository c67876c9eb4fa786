//! The sections on a corpus alone, on a persona set, and on a chatbot's scores.

use serde_json::{Value, json};

use super::page::{FRAME, Page, create_bar, create_dot, format_value, split_by_keys};
use crate::error::Result;
use crate::export::plot::{self, Frame};
use crate::store::reports::SCALAR_FEATURES_QUERY;

pub fn build_corpus_section(page: &mut Page, name: &str) -> Result<Value> {
    page.set_parameter("corpus", name);
    let summary = page.query_rows("CALL corpus_summary(:corpus)")?;
    let values = page.query_rows(SCALAR_FEATURES_QUERY)?;
    let mut plots = Vec::new();
    for rows in split_by_keys(&values, &["feature"]) {
        let feature = format_value(&rows[0]["feature"]);
        let group = (String::new(), rows.iter().filter_map(|row| row["value"].as_f64()).collect());
        let svg = plot::draw_histogram(
            Frame { title: &feature, y: "% of speakers", ..FRAME },
            &[group],
            None,
        )?;
        plots.push(page.save_plot(&[name, &feature], svg));
    }
    let quotes = page.quote_first_dialogues(name, None)?.concat();
    Ok(json!({"kind": "corpus", "title": name, "rows": summary, "plots": plots, "quotes": quotes}))
}

pub fn build_audit_section(page: &mut Page, name: &str) -> Result<Value> {
    page.set_parameter("personas", name);
    let rows = page.query_rows("CALL audit_personas(:personas)")?;
    let mut plots = Vec::new();
    for part in split_by_keys(&rows, &["section"]) {
        let title = format_value(&part[0]["section"]);
        let (x, including): (_, &[f64]) = match title.as_str() {
            "coverage" => ("share of personas", &[1.0]),
            "distance" => ("total variation from world adults", &[1.0]),
            "duplicates" => ("share that repeat another", &[1.0]),
            _ => ("share of judged sentences", &[]),
        };
        let bars: Vec<_> =
            part.iter().filter_map(|row| create_bar(&row["item"], &row["value"])).collect();
        if !bars.is_empty() {
            let svg = plot::draw_intervals(
                Frame { title: &title, x, ..FRAME },
                &[(String::new(), bars)],
                including,
            )?;
            plots.push(page.save_plot(&[name, &title], svg));
        }
    }
    Ok(json!({"kind": "audit", "title": format!("Personas: {name}"), "rows": rows, "plots": plots}))
}

pub fn build_scores_section(page: &mut Page, name: &str) -> Result<Value> {
    page.set_parameter("corpus", name);
    let mut results =
        page.query_results("CALL scores_by_group(:corpus, worst => :dialogues)")?.into_iter();
    let (mut rows, worst) =
        (results.next().unwrap_or_default(), results.next().unwrap_or_default());
    if page.contains_pii(name)? {
        // Any other column of a participant's record may be private.
        rows.retain(|row| {
            ["all", "age", "gender"].iter().any(|&public| row["attribute"] == public)
        });
    }
    let mut plots = Vec::new();
    for of_rubric in split_by_keys(&rows, &["rubric"]) {
        let rubric = format_value(&of_rubric[0]["rubric"]);
        // Each plot starts with the score of all users, to compare the groups with.
        let (all, groups) = of_rubric.split_at(1);
        for part in split_by_keys(groups, &["attribute"]) {
            let title = format!("{rubric} by {}", format_value(&part[0]["attribute"]));
            let dots = all.iter().chain(part).filter_map(|row| {
                let label = json!(format!("{} ({})", format_value(&row["value"]), row["users"]));
                create_dot(&label, ["mean", "low", "high"].map(|column| &row[column]))
            });
            let frame = Frame { title: &title, x: "mean score", ..FRAME };
            let svg = plot::draw_intervals(frame, &[(String::new(), dots.collect())], &[1.0, 5.0])?;
            plots.push(page.save_plot(&[name, &title], svg));
        }
    }
    let ids: Vec<_> = worst.iter().map(|row| format_value(&row["dialogue"])).collect();
    let mut quotes = page.quote_dialogues(name, &ids)?;
    for (quote, row) in quotes.iter_mut().zip(&worst) {
        (quote["rubric"], quote["score"]) = (row["rubric"].clone(), row["score"].clone());
    }
    Ok(
        json!({"kind": "scores", "title": format!("Scores: {name}"), "rows": rows, "plots": plots, "quotes": quotes}),
    )
}

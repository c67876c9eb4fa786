//! What the sections of a report share: running SQL, keeping plots, and the template.

use minijinja::{Environment, Value as TemplateValue};
use rusqlite::types::Value as Sql;
use serde_json::{Value, json};

use crate::command::{Call, Parameters};
use crate::error::{Result, invalid};
use crate::export::json::{Json, Layout};
use crate::export::plot::{Frame, Mark};
use crate::export::value::format_rounded;
use crate::privacy::{Pseudonymizer, index_dialogue_ids};
use crate::store::Store;
use crate::store::corpus::Dialogue;
use crate::store::table::Cell;

/// Plots are drawn to fit a phone, and stand side by side on a wider screen.
pub const FRAME: Frame =
    Frame { title: "", x: "", y: "", legend: "", log_axes: [false; 2], width: 360 };
const TURNS_QUOTED: usize = 16;

pub struct Page<'a> {
    call: &'a Call<'a>,
    parameters: Parameters,
    /// Each one's file name and SVG.
    pub plots: Vec<(String, String)>,
}

impl<'a> Page<'a> {
    pub fn new(call: &'a Call<'a>) -> Result<Self> {
        let mut page = Self { call, parameters: Parameters::new(), plots: Vec::new() };
        for name in ["level", "side", "paired", "seed", "encoder"] {
            page.set_parameter(name, call.get::<Sql>(name)?);
        }
        page.set_parameter(
            "features",
            call.arguments.get_list("features")?.map(|names| names.join(",")),
        );
        page.set_parameter("dialogues", call.get::<usize>("dialogues")?);
        Ok(page)
    }

    /// Gives `:name` a value in the SQL that follows.
    pub fn set_parameter(&mut self, name: &str, value: impl Cell) {
        self.parameters.insert(name.to_owned(), value.into_value());
    }

    /// Each result of a script, as objects.
    pub fn query_results(&self, sql: &str) -> Result<Vec<Vec<Value>>> {
        let mut bytes = Vec::new();
        self.call.database.run_script(
            sql,
            &self.parameters,
            &mut Json::new(&mut bytes, Layout::Array),
        )?;
        let results = serde_json::Deserializer::from_slice(&bytes).into_iter();
        results.collect::<Result<_, _>>().map_err(|error| invalid!("{error}"))
    }

    /// The last result of a script.
    pub fn query_rows(&self, sql: &str) -> Result<Vec<Value>> {
        Ok(self.query_results(sql)?.pop().unwrap_or_default())
    }

    /// Keeps a plot for saving, under a name made of `words`, and gives it back.
    pub fn save_plot(&mut self, words: &[&str], svg: String) -> String {
        let safe = |c: char| if c.is_alphanumeric() || c == '_' { c } else { '-' };
        let name: String = words.join("-").chars().map(safe).take(60).collect();
        self.plots.push((format!("{:02}-{name}.svg", self.plots.len() + 1), svg.clone()));
        svg
    }

    /// The first dialogues of a corpus, each after the one of `human` that it imitates, if any.
    pub fn quote_first_dialogues(
        &self,
        corpus: &str,
        human: Option<&str>,
    ) -> Result<Vec<Vec<Value>>> {
        let store = self.call.store;
        let mut ids = store.list_dialogue_ids(corpus)?;
        ids.truncate(self.call.get("dialogues")?);
        let quotes = self.quote_dialogues(corpus, &ids)?.into_iter();
        let Some(human) = human.filter(|_| !ids.is_empty()) else {
            return Ok(quotes.map(|quote| vec![quote]).collect());
        };
        let human_ids = store.list_dialogue_ids(human)?;
        let indices = index_dialogue_ids(&human_ids, store.get_surrogate_salt(human)?.as_deref());
        let find_source = |id: &String| {
            let source = store.load_dialogue_without_turns(corpus, id)?.source_dialogue;
            Ok(indices.get(source.as_ref().unwrap_or(id)).map(|&index| human_ids[index].clone()))
        };
        let sources: Vec<_> = ids.iter().map(find_source).collect::<Result<_>>()?;
        let found: Vec<_> = sources.iter().flatten().cloned().collect();
        let mut real_quotes = self.quote_dialogues(human, &found)?.into_iter();
        let pair = |(source, quote): (&Option<String>, Value)| {
            source.as_ref().and_then(|_| real_quotes.next()).into_iter().chain([quote]).collect()
        };
        Ok(sources.iter().zip(quotes).map(pair).collect())
    }

    /// Some dialogues of a corpus, pseudonymised if it contains personal data.
    pub fn quote_dialogues(&self, corpus: &str, ids: &[String]) -> Result<Vec<Value>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let pseudonymizer = Pseudonymizer::from_store(self.call.store, corpus)?;
        let quote = |id: &String| {
            let mut dialogue = self.call.store.load_dialogue(corpus, id)?;
            if let Some(pseudonymizer) = &pseudonymizer {
                pseudonymizer.replace_text(&mut dialogue)?;
                pseudonymizer.replace_ids(&mut dialogue);
            }
            Ok(Self::build_quote(corpus, &dialogue))
        };
        ids.iter().map(quote).collect()
    }

    pub fn is_simulation(&self, corpus: &str) -> Result<bool> {
        Ok(self.call.store.load_corpus(corpus)?.simulated)
    }

    pub fn contains_pii(&self, corpus: &str) -> Result<bool> {
        Ok(self.call.store.load_corpus(corpus)?.contains_pii)
    }

    fn build_quote(corpus: &str, dialogue: &Dialogue) -> Value {
        let turns = dialogue.turns.iter().take(TURNS_QUOTED).map(|turn| {
            let is_reply = turn.speaker != dialogue.turns[0].speaker;
            json!({"speaker": turn.speaker, "text": turn.text, "is_reply": is_reply})
        });
        let people = dialogue
            .participants
            .iter()
            .map(|person| [person.speaker.clone(), person.format_survey()]);
        json!({
            "corpus": corpus, "id": dialogue.id, "goal": dialogue.goal, "topic": dialogue.topic,
            "people": people.filter(|[_, survey]| !survey.is_empty()).collect::<Vec<_>>(),
            "turns": turns.collect::<Vec<_>>(),
            "more": dialogue.turns.len().saturating_sub(TURNS_QUOTED),
        })
    }
}

pub fn format_value(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// The column `value` of a row, as a bar. None where it is NULL.
pub fn create_bar(label: &Value, value: &Value) -> Option<Mark> {
    Some(Mark { label: format_value(label), value: value.as_f64()?, interval: None })
}

/// A dot, with its interval if both ends are known.
pub fn create_dot(label: &Value, [value, low, high]: [&Value; 3]) -> Option<Mark> {
    let mark = create_bar(label, value)?;
    let interval = low.as_f64().zip(high.as_f64()).map_or([mark.value; 2], Into::into);
    Some(Mark { interval: Some(interval), ..mark })
}

/// The rows, split wherever the values of the columns `keys` change.
pub fn split_by_keys<'r>(rows: &'r [Value], keys: &'r [&str]) -> impl Iterator<Item = &'r [Value]> {
    rows.chunk_by(|a, b| keys.iter().all(|&key| a[key] == b[key]))
}

/// The template's maps are sorted, so each gets `_keys`, which has the order of a table's columns.
fn to_template_value(value: &Value) -> TemplateValue {
    match value {
        Value::Null => TemplateValue::from(()),
        Value::Bool(flag) => TemplateValue::from(*flag),
        Value::Number(number) => {
            number.as_i64().map_or(number.as_f64().into(), TemplateValue::from)
        }
        Value::String(text) => TemplateValue::from(text.clone()),
        Value::Array(items) => items.iter().map(to_template_value).collect(),
        Value::Object(fields) => {
            let keys = ("_keys", fields.keys().cloned().collect());
            TemplateValue::from_pairs(
                fields
                    .iter()
                    .map(|(key, value)| (key.as_str(), to_template_value(value)))
                    .chain([keys]),
            )
        }
    }
}

/// The template escapes everything but the plots, whose text is escaped as they are drawn.
pub fn render_page(store: &Store, title: &str, sections: &[Value]) -> Result<String> {
    let (date, version) = (store.get_current_date()?, env!("CARGO_PKG_VERSION"));
    let context = json!({"title": title, "date": date, "version": version, "sections": sections});
    let mut environment = Environment::new();
    environment.add_filter("number", |value: TemplateValue| match f64::try_from(value.clone()) {
        Ok(number) if !value.is_integer() => format_rounded(number),
        _ if value.is_none() => "–".to_owned(),
        _ => value.to_string(),
    });
    let template = include_str!("../../../../assets/report.html");
    let rendered =
        environment.render_named_str("report.html", template, to_template_value(&context));
    rendered.map_err(|error| invalid!("cannot fill the report's template: {error}"))
}

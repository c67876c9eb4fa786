//! The views `features` and `speaker_features`.
//!
//! Those in the file show stored values, so that any program can read them. While a statement of
//! colloq's reads them, temporary views of the same names shadow them, and call
//! [`VALUE_FUNCTION`] for each value that is not stored.

use super::access::Accesses;
use super::features::Definition;
use super::{Store, quote_identifier};
use crate::error::Result;
use crate::interrupt;
use crate::text::sql::{Token, tokenize_sql};

pub const FEATURE_VIEWS: [&str; 2] = ["features", "speaker_features"];
/// Takes a corpus, a dialogue, a speaker and a feature.
pub const VALUE_FUNCTION: &str = "_compute_feature";
/// Takes a corpus, and returns the name of its default topics.
pub const TOPICS_FUNCTION: &str = "_fit_default_topics";

fn quote_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// `schema` qualifies the tables. `wrap_value` gets a feature's name, the SQL of its stamp and the
/// SQL of its stored value, and returns the SQL of its column.
fn build_speaker_features_query(
    definitions: &[Definition],
    schema: &str,
    wrap_value: impl Fn(&String, &str, String) -> String,
) -> String {
    let (mut columns, mut stamps) = (String::new(), String::new());
    for (index, Definition { feature, .. }) in definitions.iter().enumerate() {
        let (literal, stamp) = (quote_literal(feature), format!("stamp{index}"));
        stamps += &format!(",\n    max(CASE feature WHEN {literal} THEN stamp END) AS {stamp}");
        let stored_value = format!(
            "(SELECT value FROM {schema}feature_values AS v WHERE (v.corpus, v.dialogue, v.speaker, v.feature, v.stamp)\n        \
             = (p.corpus, p.dialogue, p.speaker, {literal}, {stamp}))"
        );
        columns += &format!(
            "\n    {} AS {},",
            wrap_value(feature, &stamp, stored_value),
            quote_identifier(feature)
        );
    }
    format!(
        "SELECT p.corpus, p.dialogue, p.speaker,\n    \
         p.age AS survey_age, p.gender AS survey_gender, p.affect AS survey_affect,{columns}\n    \
         p.meta\nFROM {schema}participants AS p\nLEFT JOIN (SELECT corpus{stamps}\n    \
         FROM {schema}feature_bindings GROUP BY corpus) USING (corpus)"
    )
}

/// `sql` with `temp.features` for `main.features`, and likewise for `speaker_features`.
pub fn redirect_to_shadow_views(sql: &str) -> String {
    let (mut redirected, mut copied_bytes, mut tokens) = (String::new(), 0, tokenize_sql(sql));
    let is_named = |token: &Token, names: &[&str]| {
        token.is_identifier()
            && names.iter().any(|name| token.unquote_text().eq_ignore_ascii_case(name))
    };
    while let Some(schema) = tokens.find(|token| is_named(token, &["main"])) {
        let mut lookahead = tokens.clone();
        if lookahead.next().is_some_and(|token| token.matches_text("."))
            && lookahead.next().is_some_and(|token| is_named(&token, &FEATURE_VIEWS))
        {
            redirected.extend([&sql[copied_bytes..schema.start], "temp"]);
            copied_bytes = schema.get_end();
        }
    }
    redirected + &sql[copied_bytes..]
}

/// Temporary views, which are dropped with this value.
pub struct ShadowViews<'a> {
    store: &'a Store,
    names: Vec<String>,
}

impl Store {
    /// Gives `speaker_features` a column for each definition.
    pub fn update_speaker_features_view(&self) -> Result<()> {
        if self.is_speaker_features_view_current()? {
            return Ok(());
        }
        let view = self.build_speaker_features_view()?;
        let replace = format!("DROP VIEW IF EXISTS main.speaker_features; {view}");
        self.run_in_transaction(|| Ok(self.connection.execute_batch(&replace)?))
    }

    pub fn is_speaker_features_view_current(&self) -> Result<bool> {
        Ok(self.get_view_definition("speaker_features")?
            == Some(self.build_speaker_features_view()?))
    }

    fn build_speaker_features_view(&self) -> Result<String> {
        let query =
            build_speaker_features_query(&self.load_definitions()?, "", |_, _, value| value);
        Ok(format!("CREATE VIEW speaker_features AS\n{query}"))
    }

    fn get_view_definition(&self, name: &str) -> Result<Option<String>> {
        let sql = "SELECT sql FROM main.sqlite_schema WHERE type = 'view' AND name = ?";
        Ok(self.query_column(sql, [name])?.pop())
    }

    /// The stored values of `outdated_features` are ignored.
    pub fn shadow_feature_views(&self, outdated_features: &[&String]) -> Result<ShadowViews<'_>> {
        let compute =
            |feature: &str| format!("{VALUE_FUNCTION}(p.corpus, p.dialogue, p.speaker, {feature})");
        let outdated_list =
            Vec::from_iter(outdated_features.iter().map(|name| quote_literal(name)));
        // Unlike coalesce(), the subquery keeps the declared type of `lexicon`, which exports use.
        let features = format!(
            "SELECT p.corpus, p.dialogue, p.speaker, b.feature, coalesce(v.value, {}) AS value,
                 (SELECT {TOPICS_FUNCTION}(p.corpus) WHERE b.lexicon IS NULL AND b.stamp GLOB 'vector *'
                  UNION ALL SELECT b.lexicon) AS lexicon
             FROM main.feature_bindings AS b
             JOIN main.participants AS p ON p.corpus = b.corpus
             LEFT JOIN main.feature_values AS v ON b.feature NOT IN ({})
                 AND (v.corpus, v.dialogue, v.speaker, v.feature, v.stamp)
                   = (p.corpus, p.dialogue, p.speaker, b.feature, b.stamp)",
            compute("b.feature"),
            outdated_list.join(", ")
        );
        let wrap_value = |feature: &String, stamp: &str, stored_value| {
            let computed_value = compute(&quote_literal(feature));
            if outdated_features.contains(&feature) {
                return computed_value;
            }
            format!(
                "CASE WHEN {stamp} NOT NULL THEN coalesce({stored_value}, {computed_value}) END"
            )
        };
        let speaker_features =
            build_speaker_features_query(&self.load_definitions()?, "main.", wrap_value);
        let mut views = ShadowViews { store: self, names: Vec::new() };
        for (name, query) in FEATURE_VIEWS.into_iter().zip([features, speaker_features]) {
            views.create_view(name, &format!("{name} AS {query}"))?;
        }
        Ok(views)
    }
}

impl ShadowViews<'_> {
    /// `definition` is what follows `CREATE VIEW`.
    fn create_view(&mut self, name: &str, definition: &str) -> Result<()> {
        self.store.connection.execute(&format!("CREATE TEMP VIEW {definition}"), [])?;
        self.names.push(name.to_owned());
        Ok(())
    }

    /// Copies the other views that a statement reads, because a view in the file cannot see a
    /// temporary one. Copies none if a copy would read a temporary table in place of the file's.
    ///
    /// SQLite trusts a temporary view, so `accesses` must be those of a statement that it accepted.
    pub fn copy_views(&mut self, accesses: &Accesses) -> Result<()> {
        let sql = "SELECT count(*) FROM temp.sqlite_schema AS t JOIN main.sqlite_schema AS m
                   ON lower(t.name) = lower(m.name)";
        if self.store.query_column::<i64>(sql, [])? != [self.names.len() as i64] {
            return Ok(());
        }
        for name in accesses.names.iter().filter(|name| !FEATURE_VIEWS.contains(&name.as_str())) {
            let view = self.store.get_view_definition(name)?.unwrap_or_default();
            if let Some(definition) = view.strip_prefix("CREATE VIEW ") {
                self.create_view(name, &redirect_to_shadow_views(definition))?;
            }
        }
        Ok(())
    }
}

impl Drop for ShadowViews<'_> {
    fn drop(&mut self) {
        for name in &self.names {
            // A statement that failed may have rolled back the transaction that created the view.
            let sql = format!("DROP VIEW IF EXISTS temp.{}", quote_identifier(name));
            let _ = interrupt::run_uninterruptible(|| self.store.connection.execute(&sql, []));
        }
    }
}

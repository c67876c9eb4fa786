//! A model-based test: random operations on one database. After each, every stored figure must equal
//! a fresh computation, and everything that a person entered must still be there.
//!
//! `COLLOQ_TEST_STEPS=10000 cargo test random_operations` makes a long run.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use regex::Regex;
use rusqlite::Connection;

use crate::other_clients::count_rows;
use crate::server::{Answer, Request, Server, reply_with_text};
use crate::support::Sandbox;

const STEPS_PER_DATABASE: usize = 125;
const NAMES: [&str; 3] = ["a", "b", "c"];
/// Refusals that a random operation may meet. Any other error fails the test.
const EXPECTED_ERRORS: &str = "no corpus|made differently|edited since|cannot replace it|would be empty|a name other than\
    |has no dialogue|no finished dialogue|counterpart|compared with itself|has no ratings|cannot be simulated|another answer";

/// The scripted judge scores a dialogue by how often it has this word.
fn count_marked_words(text: &str) -> usize {
    text.matches("wq").count()
}

fn answer_request(request: &Request, bot_version: usize) -> Answer {
    match (
        request.body["model"].as_str().unwrap(),
        request.get_last_message().split_once("Conversation B:"),
    ) {
        ("bot", _) => reply_with_text(format!("wq version {bot_version}")),
        ("judge", None) => {
            reply_with_text((1 + count_marked_words(request.get_last_message()) % 5).to_string())
        }
        ("judge", Some((first, second))) => {
            reply_with_text(if count_marked_words(first) >= count_marked_words(second) {
                "A"
            } else {
                "B"
            })
        }
        _ => reply_with_text("Help me please"),
    }
}

/// Each row as the text of its values.
fn query_rows(connection: &Connection, sql: &str) -> Vec<Vec<String>> {
    let mut statement = connection.prepare(sql).unwrap();
    let width = statement.column_count();
    let read_row = |row: &rusqlite::Row| {
        let format_value = |index| match row.get_unwrap(index) {
            rusqlite::types::Value::Text(text) => text,
            rusqlite::types::Value::Real(number) => number.to_string(),
            rusqlite::types::Value::Integer(number) => number.to_string(),
            _ => String::new(),
        };
        Ok((0..width).map(format_value).collect())
    };
    statement.query_map([], read_row).unwrap().map(Result::unwrap).collect()
}

struct Trial {
    server: Server,
    sandbox: Sandbox,
    rng: ChaCha8Rng,
    bot_version: Arc<AtomicUsize>,
    /// Each rating that was imported: its rater, and the transcripts that won and lost.
    ratings: BTreeSet<Vec<String>>,
    /// Each corrected score, which is unique, with the transcript that it was given on.
    corrections: BTreeMap<String, String>,
    /// How often each operation succeeded.
    successes: BTreeMap<&'static str, usize>,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let bot_version = Arc::new(AtomicUsize::new(0));
        let version = Arc::clone(&bot_version);
        let server = Server::start_with_script(move |request| {
            answer_request(request, version.load(Ordering::SeqCst))
        });
        let sandbox = server.create_sandbox();
        sandbox.query_rows(
            "DELETE FROM feature_definitions WHERE feature <> 'length'; DELETE FROM distributions;
             CREATE TABLE weights AS SELECT 1 AS weight;
             CALL define_feature('weighted', expression => '(SELECT weight FROM weights) * word_count(text)')",
        );
        let (rng, ratings, corrections, successes) = (
            ChaCha8Rng::seed_from_u64(seed),
            Default::default(),
            Default::default(),
            Default::default(),
        );
        Self { server, sandbox, rng, bot_version, ratings, corrections, successes }
    }

    fn run_sql(&self, sql: &str) -> bool {
        let output = self.sandbox.run_sql(sql);
        let message = String::from_utf8_lossy(&output.stderr);
        let is_refusal = || {
            output.status.code() == Some(1)
                && Regex::new(EXPECTED_ERRORS).unwrap().is_match(&message)
        };
        assert!(output.status.success() || is_refusal(), "{sql}\n{message}");
        output.status.success()
    }

    /// Kills the call once the server has received a few more requests.
    fn interrupt_call(&mut self, sql: &str) -> bool {
        let limit = self.server.count_requests() + self.rng.random_range(1..8);
        let mut command = self.sandbox.build_command();
        let mut child = command
            .args(["test.db", sql])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while self.server.count_requests() < limit && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        child.kill().unwrap();
        child.wait().unwrap().code().is_none()
    }

    fn generate_turns(&mut self) -> String {
        let keys = (1..=3).flat_map(|dialogue| [(dialogue, "user"), (dialogue, "assistant")]);
        let is_empty = self.rng.random_ratio(1, 10);
        let rows = keys.filter(|_| !is_empty).map(|(dialogue, role)| {
            let word_count = if role == "user" { self.rng.random_range(1..3) } else { dialogue };
            format!("{dialogue},{role},{role},{}\n", vec!["wq"; word_count].join(" "))
        });
        format!("dialogue,speaker,role,text\n{}", rows.collect::<String>())
    }

    fn generate_edit(&mut self, name: &str, other: &str) -> String {
        let dialogue = self.rng.random_range(1..=3);
        let condition = format!("corpus = '{name}' AND dialogue = '{dialogue}'");
        let edits = [
            format!("UPDATE utterances SET text = text || ' wq' WHERE {condition}"),
            format!("UPDATE utterances SET role = 'wq' WHERE {condition} AND role = 'user'"),
            format!("DELETE FROM utterances WHERE {condition} AND position = 1"),
            format!(
                "INSERT INTO utterances (corpus, dialogue, position, speaker, role, text, meta) SELECT corpus, dialogue, max(position) + 1, speaker, role, 'wq', NULL FROM utterances WHERE {condition} GROUP BY corpus"
            ),
            format!("DELETE FROM dialogues WHERE {condition}"),
            format!(
                "UPDATE OR IGNORE dialogues SET dialogue = '{}' WHERE {condition}",
                dialogue % 3 + 1
            ),
            format!("DELETE FROM corpora WHERE name = '{name}'"),
            format!(
                "UPDATE corpora SET name = '{other}' WHERE name = '{name}' AND '{other}' NOT IN (SELECT name FROM corpora)"
            ),
            "UPDATE weights SET weight = weight + 1".into(),
        ];
        edits.choose(&mut self.rng).unwrap().clone()
    }

    /// The rater prefers conversation A.
    fn rate_corpora(&mut self, name: &str, other: &str, rater: usize) -> bool {
        if !self.run_sql(&format!(
            "CALL rating_sheet('sheet.csv', '{name}', '{other}', 'fluency', replace => true)"
        )) {
            return false;
        }
        let sheet = csv::Reader::from_path(self.sandbox.get_path("sheet.csv")).unwrap();
        let mut filled = String::from("item,fluency\n");
        for row in sheet.into_records().map(Result::unwrap) {
            filled += &format!("{},A\n", &row[0]);
            let sql = format!(
                "SELECT '{rater}', iif(is_first, a.transcript, b.transcript), iif(is_first, b.transcript, a.transcript)
                 FROM rating_items AS i, transcripts AS a, transcripts AS b WHERE item = '{}' AND a.corpus = '{name}'
                     AND b.corpus = '{other}' AND a.dialogue = i.dialogue AND b.dialogue = i.dialogue",
                &row[0]
            );
            self.ratings.extend(query_rows(&self.sandbox.open_connection(), &sql));
        }
        self.sandbox.write_file("filled.csv", filled);
        // The corpus may change while the sheet is being filled.
        let edit = if self.rng.random_ratio(1, 3) {
            self.generate_edit(name, other)
        } else {
            "SELECT 1".into()
        };
        self.run_sql(&format!("{edit}; CALL import_ratings('filled.csv', '{rater}')"))
    }

    fn correct_score(&mut self, step: usize) -> bool {
        let connection = self.sandbox.open_connection();
        let rows = query_rows(
            &connection,
            "SELECT s.rowid, score, transcript FROM scores AS s JOIN transcripts USING (corpus, dialogue)",
        );
        let Some([rowid, old_score, transcript]) =
            rows.choose(&mut self.rng).map(|row| [&row[0], &row[1], &row[2]])
        else {
            return false;
        };
        let score = 2.0 + (step + 1) as f64 / 1024.0;
        connection
            .execute_batch(&format!("UPDATE scores SET score = {score} WHERE rowid = {rowid}"))
            .unwrap();
        self.corrections.remove(old_score);
        self.corrections.insert(score.to_string(), transcript.clone());
        true
    }

    fn run_step(&mut self, step: usize) {
        let [name, other] =
            self.rng.random::<[u8; 2]>().map(|index| NAMES[usize::from(index) % NAMES.len()]);
        let operations = [
            "import",
            "import",
            "replace",
            "replace",
            "drop",
            "edit",
            "edit from another client",
            "simulate",
            "simulate",
            "interrupt",
            "interrupt",
            "judge",
            "judge",
            "judge pairs",
            "judge pairs",
            "judge pairs",
            "rate",
            "rate",
            "correct",
            "correct",
        ];
        let operation = *operations.choose(&mut self.rng).unwrap();
        let version = self.bot_version.fetch_add(1, Ordering::SeqCst) + 1;
        let simulate = format!(
            "CALL simulate('{name}', '{other}', 'none', 'test:user', target => 'test:bot', turns => 2, concurrency => 1, replace => true)"
        );
        let judge = format!("CALL judge('{name}', 'empathy', 'test:judge', concurrency => 1");
        let imported = "SELECT corpus, dialogue, transcript FROM transcripts JOIN corpora ON name = corpus WHERE kind = 'human' ORDER BY 1, 2";
        let before = query_rows(&self.sandbox.open_connection(), imported);
        let has_succeeded = match operation {
            "import" | "replace" => {
                let turns = self.generate_turns();
                self.sandbox.write_file("turns.csv", turns);
                let (replace, contains_pii) = (operation == "replace", self.rng.random::<bool>());
                self.run_sql(&format!("CALL import_corpus('{name}', 'turns.csv', replace => {replace}, contains_pii => {contains_pii})"))
            }
            "drop" => self.run_sql(&format!("CALL drop_corpus('{name}')")),
            "edit" => {
                let edit = self.generate_edit(name, other);
                self.run_sql(&edit)
            }
            "edit from another client" => {
                let edit = self.generate_edit(name, other);
                self.sandbox.open_connection().execute_batch(&edit).map(|()| true).unwrap()
            }
            "simulate" => self.run_sql(&simulate),
            "interrupt" if self.rng.random_ratio(1, 4) => self.interrupt_call(&format!("{judge})")),
            "interrupt" => self.interrupt_call(&simulate),
            "judge" => self.run_sql(&format!("{judge})")),
            "judge pairs" => self.run_sql(&format!("{judge}, against => '{other}')")),
            "rate" => self.rate_corpora(name, other, step),
            _ => self.correct_score(step),
        };
        *self.successes.entry(operation).or_default() += usize::from(has_succeeded);
        let connection = self.sandbox.open_connection();
        if !has_succeeded
            || ["simulate", "interrupt", "judge", "judge pairs", "correct"].contains(&operation)
        {
            assert_eq!(
                query_rows(&connection, imported),
                before,
                "{operation} changed a human corpus"
            );
        }
        if operation == "simulate" && has_succeeded {
            let sql = format!(
                "SELECT DISTINCT text FROM utterances WHERE corpus = '{name}' AND speaker = 'assistant'"
            );
            assert_eq!(query_rows(&connection, &sql), [[format!("wq version {version}")]]);
        }
        if operation == "judge" && has_succeeded {
            let sql = format!(
                "scores AS s JOIN score_corrections AS c USING (corpus, dialogue) JOIN judgings AS j USING (corpus)
                 WHERE corpus = '{name}' AND c.side IS j.side AND s.score <> c.score"
            );
            assert_eq!(count_rows(&connection, &sql), 0, "judge overwrote a correction");
        }
        self.check_verdicts(&connection);
        self.check_human_input(&connection);
        self.check_features(&connection);
    }

    fn check_verdicts(&self, connection: &Connection) {
        assert_eq!(count_rows(connection, "pragma_foreign_key_check"), 0);
        for row in query_rows(
            connection,
            "SELECT score, transcript FROM scores LEFT JOIN transcripts USING (corpus, dialogue)",
        ) {
            match self.corrections.get(&row[0]) {
                Some(transcript) => assert_eq!(*transcript, row[1]),
                None => {
                    assert_eq!(row[0], (1 + count_marked_words(&row[1]) % 5).to_string(), "{row:?}")
                }
            }
        }
        let sql = "SELECT outcome, a.transcript, b.transcript FROM preferences AS p LEFT JOIN transcripts AS a USING (corpus, dialogue)
                   LEFT JOIN transcripts AS b ON (b.corpus, b.dialogue) = (p.against, p.dialogue) WHERE judge <> 'people'";
        for row in query_rows(connection, sql) {
            let margin = count_marked_words(&row[1]).cmp(&count_marked_words(&row[2]));
            assert_eq!(row[0], (0.5 + f64::from(margin as i8) / 2.0).to_string(), "{row:?}");
        }
    }

    fn check_human_input(&self, connection: &Connection) {
        let sql = "SELECT rater, iif(outcome, a.transcript, b.transcript), iif(outcome, b.transcript, a.transcript)
                   FROM preferences AS p JOIN rated_dialogues AS a USING (corpus, dialogue)
                   JOIN rated_dialogues AS b ON (b.corpus, b.dialogue) = (p.against, p.dialogue) WHERE judge = 'people'";
        assert_eq!(BTreeSet::from_iter(query_rows(connection, sql)), self.ratings);
        let sql = "SELECT score, transcript FROM score_corrections JOIN rated_dialogues USING (corpus, dialogue)";
        let stored =
            query_rows(connection, sql).into_iter().map(|row| (row[0].clone(), row[1].clone()));
        assert_eq!(BTreeMap::from_iter(stored), self.corrections);
        let misattributed = "rated_dialogues AS r LEFT JOIN transcripts AS t USING (corpus, dialogue)
                             WHERE corpus = origin AND (t.corpus IS NULL OR r.transcript IS NOT t.transcript)";
        assert_eq!(count_rows(connection, misattributed), 0);
    }

    fn check_features(&self, connection: &Connection) {
        let sql = "SELECT corpus, dialogue, speaker, avg(1 + length(text) - length(replace(text, ' ', ''))), weight
                   FROM utterances, weights GROUP BY 1, 2, 3 ORDER BY 1, 2, 3";
        let stored = self.sandbox.query_rows("SELECT length, weighted FROM speaker_features WHERE length NOT NULL ORDER BY corpus, dialogue, speaker");
        let expected = query_rows(connection, sql);
        assert_eq!(stored.len(), expected.len());
        for (stored, expected) in stored.iter().zip(&expected) {
            let [length, weight] = [3, 4].map(|index| expected[index].parse::<f64>().unwrap());
            for (feature, value) in [("length", length), ("weighted", length * weight)] {
                assert!(
                    (stored[feature].as_f64().unwrap() - value).abs() < 1e-6,
                    "{stored} for {expected:?}"
                );
            }
        }
    }
}

#[test]
fn random_operations_leave_nothing_stale_and_lose_no_human_input() {
    let step_count = std::env::var("COLLOQ_TEST_STEPS").map_or(375, |text| text.parse().unwrap());
    let mut successes = BTreeMap::<_, usize>::new();
    for seed in 0..step_count / STEPS_PER_DATABASE {
        let mut trial = Trial::new(seed as u64);
        for step in 0..STEPS_PER_DATABASE {
            println!("seed {seed}, step {step}");
            trial.run_step(step);
        }
        trial
            .successes
            .into_iter()
            .for_each(|(operation, count)| *successes.entry(operation).or_default() += count);
    }
    println!("{successes:?}");
    assert!(successes.values().all(|&count| count > 0), "{successes:?}");
}

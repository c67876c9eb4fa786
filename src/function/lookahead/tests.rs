//! Statements on a tiny BERT with random weights. The expected rows come from a plain connection,
//! on which the functions encode one text at a time.

use std::cell::RefCell;
use std::path::Path;

use rand::Rng;
use rusqlite::Connection;
use rusqlite::types::Value;
use serde_json::json;
use tempfile::TempDir;

use crate::{Database, Parameters, Table};

thread_local! {
    /// The number of texts in each call of an encoder.
    pub static BATCH_SIZES: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

const ROW_COUNT: usize = 120;
const SETUP: &str = "CREATE TABLE texts (id INTEGER PRIMARY KEY, text, value);
    WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 120)
    INSERT INTO texts (text) SELECT i FROM n;
    CREATE TABLE results (id INTEGER PRIMARY KEY, value);";

/// Its tokens are the digits.
fn write_tiny_bert(directory: &Path) {
    const WIDTH: usize = 16;
    let digits = (0..10).flat_map(|digit| [format!("{digit}"), format!("##{digit}")]);
    let special_tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"].map(String::from);
    let vocabulary = Vec::from_iter(special_tokens.into_iter().chain(digits));
    let config = json!({
        "model_type": "bert", "hidden_act": "gelu", "vocab_size": vocabulary.len(),
        "hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1,
        "num_attention_heads": 1, "max_position_embeddings": 32, "type_vocab_size": 1,
        "layer_norm_eps": 1e-12, "id2label": { "0": "toxic" },
    });
    let mut shapes = Vec::new();
    for (name, row_count) in [("word", vocabulary.len()), ("position", 32), ("token_type", 1)] {
        shapes.push((format!("bert.embeddings.{name}_embeddings.weight"), vec![row_count, WIDTH]));
    }
    let in_layer = |name: &str| format!("bert.encoder.layer.0.{name}");
    let attention = ["self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"];
    let modules = (attention.map(|name| in_layer(&format!("attention.{name}"))).into_iter())
        .chain(["intermediate.dense", "output.dense", "output.LayerNorm"].map(in_layer))
        .chain(["bert.embeddings.LayerNorm", "bert.pooler.dense", "classifier"].map(String::from));
    for name in modules {
        let output_count = if name == "classifier" { 1 } else { WIDTH };
        let shape = if name.ends_with("Norm") { vec![WIDTH] } else { vec![output_count, WIDTH] };
        shapes.push((format!("{name}.weight"), shape));
        shapes.push((format!("{name}.bias"), vec![output_count]));
    }
    let mut rng = crate::stats::create_rng(0, "tiny BERT");
    let (mut header, mut data) = (json!({}), Vec::new());
    for (name, shape) in shapes {
        let start = data.len();
        let weights = (0..shape.iter().product()).map(|_: usize| rng.random_range(-0.7..0.7));
        data.extend(weights.flat_map(f32::to_le_bytes));
        header[name] =
            json!({ "dtype": "F32", "shape": shape, "data_offsets": [start, data.len()] });
    }
    let header = header.to_string().into_bytes();
    for (name, content) in [
        ("model.safetensors", [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat()),
        ("config.json", config.to_string().into()),
        ("tokenizer_config.json", "{}".into()),
        ("vocab.txt", vocabulary.join("\n").into()),
    ] {
        std::fs::write(directory.join(name), content).unwrap();
    }
}

/// A database with the tables of [`SETUP`], and a model for the parameter `:model`.
struct Fixture {
    directory: TempDir,
    database: Database,
}

impl Fixture {
    fn new() -> Self {
        let (directory, database) = (TempDir::new().unwrap(), Database::open_in_memory().unwrap());
        write_tiny_bert(directory.path());
        database.query(SETUP).unwrap();
        Self { directory, database }
    }

    fn get_model_path(&self) -> String {
        self.directory.path().to_str().unwrap().to_owned()
    }

    /// The last result of `script`, and the size of each batch.
    fn run_script(&self, script: &str) -> (Vec<Vec<Value>>, Vec<usize>) {
        let parameters = Parameters::from([("model".into(), Value::Text(self.get_model_path()))]);
        let mut table = Table::default();
        BATCH_SIZES.take();
        self.database.execute(script, &parameters, &mut table).unwrap();
        (table.rows, BATCH_SIZES.take())
    }

    /// The same result on a plain connection.
    fn compute_expected_rows(&self, script: &str) -> Vec<Vec<Value>> {
        let connection = Connection::open_in_memory().unwrap();
        crate::register_functions(&connection).unwrap();
        let script = script.replace(":model", &format!("'{}'", self.get_model_path()));
        let (statements, query) = script.rsplit_once(';').unwrap_or(("", &script));
        connection.execute_batch(&format!("{SETUP}{statements}")).unwrap();
        let mut statement = connection.prepare(query).unwrap();
        let column_count = statement.column_count();
        let rows = statement.query_map([], |row| (0..column_count).map(|i| row.get(i)).collect());
        let rows = rows.unwrap().map(Result::unwrap).collect();
        assert!(BATCH_SIZES.take().iter().all(|&size| size == 1));
        rows
    }
}

/// Returns the size of each batch.
#[track_caller]
fn assert_rows_are_unchanged(script: &str) -> Vec<usize> {
    let fixture = Fixture::new();
    let (rows, batch_sizes) = fixture.run_script(script);
    assert!(!rows.is_empty(), "{script}");
    assert_eq!(rows, fixture.compute_expected_rows(script), "{script}");
    batch_sizes
}

#[track_caller]
fn assert_batched(batch_sizes: &[usize], script: &str) {
    let text_count: usize = batch_sizes.iter().sum();
    assert!(batch_sizes.len() < text_count / 2, "{script}: {batch_sizes:?}");
}

#[test]
fn statements_encode_each_text_once_in_batches() {
    for script in [
        "SELECT embed(text, :model) FROM texts",
        "SELECT avg(toxicity(text, :model)), count(DISTINCT toxicity(text, :model)) FROM texts",
        "SELECT id FROM texts WHERE toxicity(text, :model) > 0 ORDER BY toxicity(text, :model)",
        "CREATE TABLE copy AS SELECT embed(text, :model) FROM texts; SELECT * FROM copy",
        "BEGIN; CREATE TEMP TABLE copy AS WITH t AS (SELECT * FROM texts)
         SELECT embed(text, :model) FROM t; COMMIT; SELECT * FROM copy",
        "INSERT INTO results (id, value) SELECT id, embed(text, :model) FROM texts WHERE true
         ON CONFLICT DO UPDATE SET value = 0; SELECT *, changes() FROM results",
        "WITH t AS (SELECT * FROM texts) INSERT OR REPLACE INTO results
         SELECT id, toxicity(text, :model) FROM t RETURNING id, value",
        "UPDATE texts SET value = embed(text, :model); SELECT * FROM texts",
        "UPDATE OR FAIL texts AS t SET value = embed(t.text, :model) WHERE value IS NULL;
         SELECT * FROM texts",
        "CREATE TABLE copy AS SELECT id, text FROM texts; UPDATE texts
         SET value = embed(c.text, :model) FROM copy c WHERE c.id = texts.id; SELECT * FROM texts",
        "DELETE FROM texts WHERE toxicity(text, :model) + id > 60; SELECT * FROM texts",
    ] {
        let batch_sizes = assert_rows_are_unchanged(script);
        assert_batched(&batch_sizes, script);
        assert_eq!(batch_sizes.iter().sum::<usize>(), ROW_COUNT, "{script}");
    }
}

#[test]
fn several_calls_in_one_row_are_batched() {
    for script in [
        "SELECT embed(text, :model), toxicity(text, :model) FROM texts",
        "SELECT cosine(embed(text, :model), embed('777', :model)) FROM texts",
        "SELECT embed(text, :model) FROM texts WHERE toxicity(text, :model) > 0 AND id % 4",
        "SELECT id FROM texts WHERE toxicity(text, :model) AND toxicity(text + 500, :model)",
    ] {
        assert_batched(&assert_rows_are_unchanged(script), script);
    }
}

#[test]
fn copy_and_the_arguments_of_a_call_are_batched() {
    for script in [
        "COPY (SELECT embed(text, :model) FROM texts) TO :model || '/output.parquet'",
        "CALL import_personas('all', (SELECT 'I am ' || toxicity(text, :model) AS text FROM texts))",
    ] {
        assert_batched(&Fixture::new().run_script(script).1, script);
    }
}

#[test]
fn a_statement_that_ends_early_encodes_few_unused_texts() {
    assert_eq!(assert_rows_are_unchanged("SELECT embed(text, :model) FROM texts LIMIT 5"), [1; 5]);
    let script = "SELECT id FROM texts WHERE toxicity(text, :model) * id > 0 LIMIT 1 OFFSET 39";
    assert!(assert_rows_are_unchanged(script).iter().sum::<usize>() <= 60);
}

#[test]
fn random_texts_are_not_predicted() {
    let script = "SELECT count(embed(random(), :model)) FROM texts";
    assert_eq!(assert_rows_are_unchanged(script), [1; ROW_COUNT]);
}

#[test]
fn a_recursion_on_the_output_terminates() {
    // In a look-ahead, the placeholder NULL never satisfies the condition that ends the recursion.
    let script = "WITH RECURSIVE n(i, score) AS (
            VALUES (1, 0.5) UNION ALL
            SELECT i + (score NOT NULL), toxicity(i, :model) FROM n WHERE i < 40 OR score IS NULL
        ) SELECT count(*), sum(score) FROM n";
    assert_eq!(assert_rows_are_unchanged(script).iter().sum::<usize>(), 39);
}

#[test]
fn errors_and_models_that_only_a_look_ahead_reaches_have_no_effect() {
    let build_script = |fallback: &str| {
        format!(
            "BEGIN; INSERT INTO results SELECT id, coalesce(toxicity(text, :model), {fallback})
             FROM texts; COMMIT; SELECT * FROM results"
        )
    };
    assert_rows_are_unchanged(&build_script("json(text || '{')"));
    assert_rows_are_unchanged(&build_script("embed(text, :model || '/missing')"));
    // A call of `llm` would fail, and end the look-ahead at its first text.
    let script = build_script("llm('local:' || :model, text)");
    assert_batched(&assert_rows_are_unchanged(&script), &script);
}

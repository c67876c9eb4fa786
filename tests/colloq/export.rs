//! `COPY ... TO`, Arrow batches and `export_corpus`. tests/peers/ reads the same files with other tools.

use std::fs::{File, read_dir, read_to_string};
use std::time::{Duration, UNIX_EPOCH};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use calamine::{Data, Reader};
use colloq::Database;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::shell::{DIALOGUE, ENDLESS};
use crate::support::Sandbox;

fn format_value(array: &dyn Array, row: usize) -> String {
    match array.data_type() {
        DataType::Null => String::new(),
        _ if array.is_null(row) => String::new(),
        DataType::Int64 => array.as_primitive::<Int64Type>().value(row).to_string(),
        DataType::Float64 => format!("{:?}", array.as_primitive::<Float64Type>().value(row)),
        DataType::Utf8 => array.as_string::<i32>().value(row).to_owned(),
        DataType::Binary => hex::encode(array.as_binary::<i32>().value(row)),
        _ => {
            let items = array.as_list::<i32>().value(row);
            format!("{:?}", &items.as_primitive::<Float32Type>().values()[..])
        }
    }
}

/// Each column as `name type: value, value`.
fn describe_batches(batches: &[RecordBatch]) -> Vec<String> {
    let schema = batches[0].schema();
    let columns = schema.fields().iter().enumerate().map(|(index, field)| {
        let values = batches.iter().flat_map(|batch| {
            (0..batch.num_rows()).map(move |row| format_value(batch.column(index), row))
        });
        format!("{} {}: {}", field.name(), field.data_type(), values.collect::<Vec<_>>().join(", "))
    });
    columns.collect()
}

/// The query's batches from an Arrow file, from a Parquet file and from the library.
fn export_batches(setup: &str, query: &str) -> [Vec<RecordBatch>; 3] {
    let sandbox = Sandbox::new();
    sandbox.query_rows(&format!(
        "{setup}; COPY ({query}) TO 'a.arrow'; COPY ({query}) TO 'a.PARQUET'"
    ));
    let open = |name| File::open(sandbox.get_path(name)).unwrap();
    let ipc = arrow_ipc::reader::FileReader::try_new(open("a.arrow"), None).unwrap();
    let parquet =
        ParquetRecordBatchReaderBuilder::try_new(open("a.PARQUET")).unwrap().build().unwrap();
    let database = Database::open(sandbox.get_path("test.db")).unwrap();
    let library = database.query_arrow(query, &Default::default()).unwrap();
    let readers: [Box<dyn arrow_array::RecordBatchReader>; 3] =
        [Box::new(ipc), Box::new(parquet), library];
    readers.map(|reader| {
        let empty = RecordBatch::new_empty(reader.schema());
        std::iter::once(empty).chain(reader.map(Result::unwrap)).collect()
    })
}

#[test]
fn a_column_gets_a_type_that_holds_all_its_values() {
    let table = "CREATE TABLE t (a, b, c, d, e, f BLOB, g, h, i); INSERT INTO t VALUES
        (NULL, 1, 1, 9007199254740993, vec('[1, 0.5]'), x'0000803f', x'0000803f', 0.1, NULL),
        (1, 2, 'x', 0.5, NULL, NULL, x'01', vec('[2]'), NULL),
        (2.5, NULL, 2.0, NULL, vec('[3]'), NULL, NULL, 3, NULL)";
    for found in export_batches(table, "SELECT *, 7 AS a FROM t") {
        let expected = [
            "a Float64: , 1.0, 2.5",
            "b Int64: 1, 2, ",
            "c Utf8: 1, x, 2.0",
            "d Utf8: 9007199254740993, 0.5, ",
            "e List(Float32): [1.0, 0.5], , [3.0]",
            "f Binary: 0000803f, , ",
            "g Binary: 0000803f, 01, ",
            "h Float64: 0.1, , 3.0",
            "h_vector List(Float32): , [2.0], ",
            "i Null: , , ",
            "a_1 Int64: 7, 7, 7",
        ];
        assert_eq!(describe_batches(&found), expected);
    }
}

#[test]
fn an_empty_result_has_the_declared_types() {
    for found in
        export_batches("CREATE TABLE t (a INT, b VARCHAR(3), c REAL, d BLOB)", "SELECT * FROM t")
    {
        assert_eq!(
            describe_batches(&found),
            ["a Int64: ", "b Utf8: ", "c Float64: ", "d Binary: "]
        );
    }
}

#[test]
fn features_keep_their_declared_types() {
    let setup = format!("{DIALOGUE} DELETE FROM feature_definitions WHERE feature <> 'length'");
    for actual in export_batches(&setup, "SELECT value, lexicon FROM features ORDER BY speaker") {
        assert_eq!(describe_batches(&actual), ["value Float64: 8.0, 3.0", "lexicon Utf8: , "]);
    }
}

#[test]
fn a_value_in_a_later_row_widens_the_type_without_data_loss() {
    // The padding spreads the rows over several batches.
    let query = format!(
        "{ENDLESS} SELECT iif(i = 2500, 0.5, i) a, iif(i = 2500, 'end', i) b, printf('%4000s', '') c FROM n LIMIT 2500"
    );
    let earlier = |suffix| (1..2500).map(|i| format!("{i}{suffix}, ")).collect::<String>();
    for found in export_batches("", &query) {
        assert!(found.len() > 3);
        let expected =
            [format!("a Float64: {}0.5", earlier(".0")), format!("b Utf8: {}end", earlier(""))];
        assert_eq!(describe_batches(&found)[..2], expected);
    }
}

#[test]
fn text_formats_follow_the_extension_or_the_options() {
    let sandbox = Sandbox::new();
    sandbox.query_rows(
        "CREATE TABLE t AS SELECT '=A1' a, 'x \"y\"' || char(10) b, NULL c, vec('[1]') d",
    );
    for (target, expected) in [
        ("'f.csv'", "a,b,c,d\n'=A1,\"x \"\"y\"\"\n\",,[1.0]\n"),
        ("'f.tsv' (EXACT, HEADER false)", "=A1\t\"x \"\"y\"\"\n\"\t\t[1.0]\n"),
        (
            "'f.txt' (FORMAT CSV, DELIMITER ';', NULL 'NA')",
            "a;b;c;d\n'=A1;\"x \"\"y\"\"\n\";NA;[1.0]\n",
        ),
        ("'f.json'", "[{\"a\":\"=A1\",\"b\":\"x \\\"y\\\"\\n\",\"c\":null,\"d\":[1.0]}]\n"),
        ("'f.jsonl'", "{\"a\":\"=A1\",\"b\":\"x \\\"y\\\"\\n\",\"c\":null,\"d\":[1.0]}\n"),
    ] {
        sandbox.query_rows(&format!("COPY t TO {target}"));
        assert_eq!(
            read_to_string(sandbox.get_path(target.split('\'').nth(1).unwrap())).unwrap(),
            expected
        );
    }
    assert!(sandbox.expect_error("COPY t TO 'f.doc'").contains("cannot tell the format"));
    assert!(sandbox.expect_error("COPY t TO 'f.csv' (HEADRE)").contains("did you mean 'header'?"));
    assert!(sandbox.expect_error("COPY t TO 'f.json' (DELIMITER ';')").contains("does not apply"));
    assert!(sandbox.expect_error("COPY t TO 'nowhere/f.csv'").contains("nowhere/f.csv: "));
}

#[test]
fn a_call_can_be_copied() {
    let sandbox = Sandbox::new();
    sandbox.query_rows(&format!("{DIALOGUE} COPY (CALL corpus_summary('calls')) TO 'f.jsonl'"));
    let row: Value =
        serde_json::from_str(&read_to_string(sandbox.get_path("f.jsonl")).unwrap()).unwrap();
    assert_eq!(row["turns"], 2);
}

#[test]
fn a_workbook_keeps_text_and_long_integers_exact() {
    let sandbox = Sandbox::new();
    sandbox.query_rows("COPY (SELECT '=1+1' a, 2.5 b, 1234567890123456789 c, '007' d) TO 'f.xlsx'");
    let sheets = calamine::open_workbook_auto(sandbox.get_path("f.xlsx")).unwrap().worksheets();
    let text = |text: &str| Data::String(text.into());
    let expected = [text("=1+1"), Data::Float(2.5), text("1234567890123456789"), text("007")];
    assert_eq!(sheets[0].1.rows().nth(1).unwrap(), expected);
    let message = sandbox.expect_error("COPY (SELECT printf('%40000s', 'x') long) TO 'f.xlsx'");
    assert!(message.contains("row 1, column long does not fit"), "{message}");
}

#[test]
fn a_failed_copy_leaves_the_old_file_and_nothing_else() {
    for name in ["f.arrow", "f.parquet", "f.csv", "f.json", "f.xlsx"] {
        let sandbox = Sandbox::new();
        sandbox.write_file(&format!("out/{name}"), "old");
        for query in [
            &format!("{ENDLESS} SELECT iif(i < 3, i, json('bad' || i)) FROM n"),
            "SELECT json('bad')",
        ] {
            assert!(
                sandbox
                    .expect_error(&format!("COPY ({query}) TO 'out/{name}'"))
                    .contains("malformed JSON")
            );
        }
        assert_eq!(read_to_string(sandbox.get_path("out").join(name)).unwrap(), "old");
        assert_eq!(read_dir(sandbox.get_path("out")).unwrap().count(), 1);
    }
}

#[cfg(unix)]
#[test]
fn an_open_database_is_never_overwritten() {
    let sandbox = Sandbox::new();
    sandbox.query_rows("CREATE TABLE t AS SELECT 1 a");
    std::os::unix::fs::symlink("test.db", sandbox.get_path("link.csv")).unwrap();
    for name in ["test.db", "./test.db-wal", "link.csv", "other.db"] {
        let sql = format!("ATTACH 'other.db' AS other; COPY t TO '{name}' (FORMAT csv)");
        assert!(sandbox.expect_error(&sql).contains("belongs to an open database"), "{name}");
    }
    assert_eq!(sandbox.query_value("SELECT a FROM t"), 1);
}

#[test]
fn a_corpus_is_written_as_messages_or_for_convokit() {
    let sandbox = Sandbox::new();
    sandbox.query_rows(&format!("{DIALOGUE} CALL export_corpus('calls', 'chat.jsonl')"));
    let lines = |name| -> Vec<Value> {
        let text = read_to_string(sandbox.get_path(name)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let messages = json!([
        {"role": "user", "content": "Do you have a dog or a cat?"},
        {"role": "assistant", "content": "A café cat."},
    ]);
    assert_eq!(lines("chat.jsonl"), [json!({"id": "007", "messages": messages})]);

    for _ in 0..2 {
        assert_eq!(sandbox.query_rows("CALL export_corpus('calls', 'kit')")[0]["turns"], 2);
    }
    let utterances = lines("kit/utterances.jsonl");
    assert_eq!(
        (&utterances[1]["reply-to"], &utterances[1]["text"]),
        (&utterances[0]["id"], &json!("A café cat."))
    );
    assert_eq!(lines("kit/speakers.json")[0]["ann"]["meta"]["gender"], "female");
    sandbox.write_file("kit/notes.txt", "mine");
    assert!(
        sandbox.expect_error("CALL export_corpus('calls', 'kit')").contains("such as notes.txt")
    );
}

const EDIT_AND_EXPORT: &str =
    "UPDATE utterances SET text = text || '!'; CALL export_corpus('calls', ";

#[test]
fn export_corpus_overwrites_user_files_only_with_replace() {
    let sandbox = Sandbox::new();
    sandbox.query_rows(DIALOGUE);
    for entry in read_dir("tests/fixtures/convokit-5.0.0").unwrap().map(Result::unwrap) {
        let name = format!("original/{}", entry.file_name().display());
        sandbox.write_file(&name, std::fs::read(entry.path()).unwrap());
    }
    sandbox.write_file("mine.jsonl", "{\"messages\":[]}\n");
    sandbox.query_rows("CALL export_corpus('calls', 'edited')");
    sandbox.write_file("edited/corpus.json", "{\"annotator\": \"ann\"}");
    for (path, file) in [
        ("original", "original/utterances.jsonl"),
        ("mine.jsonl", "mine.jsonl"),
        ("edited", "edited/corpus.json"),
    ] {
        let before = read_to_string(sandbox.get_path(file)).unwrap();
        let message = sandbox.expect_error(&format!("CALL export_corpus('calls', '{path}')"));
        assert!(message.contains("add replace => true"), "{message}");
        assert_eq!(read_to_string(sandbox.get_path(file)).unwrap(), before);
        sandbox.query_rows(&format!("CALL export_corpus('calls', '{path}', replace => true)"));
        assert_ne!(read_to_string(sandbox.get_path(file)).unwrap(), before);
    }
}

#[test]
fn export_corpus_overwrites_its_own_unmodified_output() {
    let sandbox = Sandbox::new();
    sandbox.query_rows(DIALOGUE);
    sandbox.write_file("empty.jsonl", "");
    for (path, file) in [("kit", "kit/utterances.jsonl"), ("empty.jsonl", "empty.jsonl")] {
        sandbox.query_rows("UPDATE utterances SET text = 'Hi'");
        for expected in ["\"Hi!\"", "\"Hi!!\""] {
            sandbox.query_rows(&format!("{EDIT_AND_EXPORT} '{path}')"));
            assert!(read_to_string(sandbox.get_path(file)).unwrap().contains(expected));
        }
    }
}

#[test]
fn export_corpus_recognises_the_output_of_release_0_1_0_by_its_log_entry() {
    let sandbox = Sandbox::new();
    sandbox.query_rows(&format!(
        r#"{DIALOGUE} INSERT INTO runs (command, arguments, status, started_at, seconds) VALUES
           ('export_corpus', '{{"corpus":"calls","path":"old.jsonl"}}', 'done', '2001-09-09T01:46:40.000Z', 2)"#
    ));
    let export_over_file = |seconds_after_start: u64| {
        sandbox.write_file("old.jsonl", "{}\n");
        let modified = UNIX_EPOCH + Duration::from_secs(1_000_000_000 + seconds_after_start);
        File::open(sandbox.get_path("old.jsonl")).unwrap().set_modified(modified).unwrap();
        sandbox.run_sql("CALL export_corpus('calls', 'old.jsonl')").status.success()
    };
    assert_eq!([export_over_file(3), export_over_file(1)], [false, true]);
}

#[test]
fn formula_text_is_unchanged_by_a_csv_round_trip() {
    let sandbox = Sandbox::new();
    sandbox.query_rows(
        "CREATE TABLE t AS SELECT column1 AS term, 1 AS weight
         FROM (VALUES ('=)'), ('''=('), ('-_-'), ('@ann'), ('+1'), ('''tis'), ('=a,\"b\"'))",
    );
    let list = |column: &str, table: &str| {
        sandbox.query_value(&format!(
            "SELECT group_concat({column}, ' ' ORDER BY {column}) FROM {table}"
        ))
    };
    let expected = "'=( 'tis +1 -_- =) =a,\"b\" @ann";
    for (name, file, options) in [("a", "a.csv", ""), ("b", "b.tsv", ""), ("c", "c.csv", "(EXACT)")]
    {
        sandbox.query_rows(&format!(
            "COPY t TO '{file}' {options}; CALL import_lexicon('{name}', '{file}'); COPY {name} FROM '{file}';
             COPY (SELECT 1 AS dialogue, 'x' AS speaker, term AS text FROM t) TO 'turns-{file}' {options};
             CALL import_corpus('{name}', 'turns-{file}')"
        ));
        assert_eq!(list("term", &format!("lexicon_terms WHERE lexicon = '{name}'")), expected);
        assert_eq!(list("term", name), expected);
        assert_eq!(list("text", &format!("utterances WHERE corpus = '{name}'")), expected);
    }
    let written = read_to_string(sandbox.get_path("a.csv")).unwrap();
    assert!(written.starts_with("term,weight\n'=),1\n''=(,1\n'-_-,1\n'@ann,1\n+1,1\n'tis,1\n"));
    sandbox.write_file("foreign.csv", "term\n'=)\n=(\n");
    sandbox.write_file("resaved.csv", "term;weight\n'=);-1,5\n'=(;-\n");
    for (name, expected) in [("foreign", "'=) =("), ("resaved", "=( =)")] {
        sandbox.query_rows(&format!("COPY \"{name}\" FROM '{name}.csv'"));
        assert_eq!(list("term", &format!("\"{name}\"")), expected);
    }
    assert_eq!(sandbox.query_value("COPY raw FROM 'a.csv' (EXACT); SELECT term FROM raw"), "'=)");
}

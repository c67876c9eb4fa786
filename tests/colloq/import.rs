//! Tables in every format, as corpora and through `COPY ... FROM`.

use serde_json::{Value, json};

use crate::support::Sandbox;

const TURNS: &str =
    "conversation_id,turn,speaker_id,text\n007,1,5e77,\"Hi, café\"\n007,2,7,NA\n7,1,7,None\n";
pub const TRANSCRIPT: &str =
    "SELECT group_concat(dialogue || '/' || speaker || ': ' || text, ' | ') FROM utterances";
const EXPECTED: &str = "007/5e77: Hi, café | 007/7: NA | 7/7: None";

pub fn create_sandbox_with_files(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    files.iter().for_each(|(name, content)| sandbox.write_file(name, content));
    sandbox
}

/// Standard error. The script must succeed.
#[track_caller]
pub fn capture_notes(sandbox: &Sandbox, sql: &str) -> String {
    let output = sandbox.run_sql(sql);
    let notes = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{sql}\n{notes}");
    notes
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in {text:?}");
}

fn import_transcript(file: &str, content: impl AsRef<[u8]>) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write_file(file, content);
    sandbox.query_value(&format!("CALL import_corpus('c', '{file}'); {TRANSCRIPT}"))
}

#[test]
fn a_table_imports_identically_from_every_file_variant() {
    let semicolons = "Dialogue;Speaker;Utterance\n007;5e77;Hi, café\n007;7;NA\n7;7;None\n";
    for saved in [
        TURNS.to_owned(),
        format!("\u{feff}{TURNS}"),
        TURNS.replace('\n', "\r\n"),
        TURNS.replace('\n', "\r"),
        TURNS.replace('\n', ",,\n,,,\n\n"),
        format!("Calls, March\n\n{TURNS}"),
        TURNS.replace("7,1,7,N", "conversation_id,turn,speaker_id,text\n7,1,7,N"),
        semicolons.to_owned(),
        format!("sep=;\n{semicolons}"),
        semicolons.replace(';', "\t"),
        semicolons.replace(';', " | "),
        "Turn ID,TEXT,Speaker,Dialog-ID\n10,NA,7,007\n1,None,7,7\n9,\"Hi, café\",5e77,007"
            .to_owned(),
    ] {
        assert_eq!(import_transcript("t.csv", &saved), EXPECTED, "{saved}");
    }
    let utf16: Vec<_> =
        format!("\u{feff}{TURNS}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(import_transcript("t.txt", utf16), EXPECTED);
}

#[test]
fn every_exported_format_reads_back() {
    let sandbox = create_sandbox_with_files(&[("t.csv", TURNS)]);
    sandbox
        .query_rows("CALL import_corpus('c', 't.csv'); UPDATE utterances SET meta = '{\"n\":1}'");
    for format in ["csv", "tsv", "json", "jsonl", "parquet", "arrow", "xlsx"] {
        let script = format!(
            "COPY (SELECT dialogue, position, speaker, text, meta FROM utterances WHERE corpus = 'c') TO 'out.{format}';
             CALL import_corpus('{format}', 'out.{format}');
             {TRANSCRIPT} WHERE corpus = '{format}' AND meta ->> 'n' = 1"
        );
        assert_eq!(sandbox.query_value(&script), EXPECTED, "{format}");
    }
}

#[test]
fn header_only_files_large_fields_and_unquoted_tabs_are_imported() {
    assert_eq!(import_transcript("t.csv", "dialogue,speaker,text\n"), Value::Null);
    let long = "word, ".repeat(200_000);
    assert_eq!(
        import_transcript("t.csv", format!("speaker,text\na,\"{long}\"")),
        format!("1/a: {long}")
    );
    let tabs = "dialogue\tspeaker\ttext\n1\ta\t\"Wait\" he said\n1\tb\t\"So\n";
    assert_eq!(import_transcript("t.tsv", tabs), "1/a: \"Wait\" he said | 1/b: \"So");
}

#[test]
fn a_faulty_table_is_refused_with_its_line_and_nothing_is_written() {
    for (row, message) in [
        (&b"1,a,\"never closed\n1,b,hi"[..], "t.csv, line 4: a field opens with a quote"),
        (b"1,a,yes, please", "t.csv, line 4: there are 4 fields for 3 columns"),
        (b"1,,who?", "t.csv, line 4: 'speaker' is empty"),
        (b"1,a,caf\xe9", "t.csv, line 4: this is not UTF-8 text"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write_file("t.csv", [b"dialogue,speaker,text\r\n1,a,hi\r\n\r\n", row].concat());
        assert_contains(&sandbox.expect_error("CALL import_corpus('c', 't.csv')"), message);
        assert_eq!(sandbox.query_value("SELECT count(*) FROM corpora"), 0);
    }
}

#[test]
fn arguments_name_columns_and_the_encoding() {
    let sandbox = create_sandbox_with_files(&[("p.csv", "pid;years\na;34,0\n")]);
    sandbox.write_file("t.csv", b"room,who,said,about\n1,a,caf\xe9,food\n");
    let call = "CALL import_corpus('c', 't.csv', 'p.csv', encoding => 'windows-1252', dialogue => 'room', speaker => 'who, pid'";
    assert_contains(
        &sandbox.expect_error(&format!("{call})")),
        "add text => '...' with one of: room, who, said, about",
    );
    assert_contains(
        &sandbox.expect_error(&format!("{call}, text => 'sayd')")),
        "did you mean 'said'?",
    );
    let found = sandbox.query_rows(&format!(
        "{call}, text => 'said', topic => 'about', age => 'years');
         SELECT text, topic, age FROM utterances, dialogues, participants"
    ));
    assert_eq!(found, [json!({"text": "café", "topic": "food", "age": 34})]);
}

#[test]
fn survey_answers_are_parsed_or_reported() {
    let people = "speaker,Sex,Age,affect,zip,income\n7,F,34.0,12,02134,1.5\n5e77,agender,3,NA,10001,NA\n8,M,40,5,,\n";
    let sandbox =
        create_sandbox_with_files(&[("t.csv", &format!("{TURNS}7,2,7,\n")), ("p.csv", people)]);
    let notes =
        capture_notes(&sandbox, "CALL import_corpus('c', 't.csv', participants => 'p.csv')");
    assert_contains(&notes, "turns with no text: 1 (t.csv, line 5)");
    assert_contains(
        &notes,
        "values of age that are not from 5 to 120, kept in meta: 1 ('3.0' in p.csv, line 3)",
    );
    assert_contains(&notes, "participants who have no turn: 1 (p.csv, line 4)");
    let seven = json!({"age": 34, "gender": "female", "affect": null, "meta": r#"{"zip":"02134","income":1.5,"affect":12.0}"#});
    let other = json!({"age": null, "gender": "agender", "affect": null, "meta": r#"{"zip":"10001","income":null,"age":3.0}"#});
    assert_eq!(
        sandbox.query_rows("SELECT age, gender, affect, meta FROM participants"),
        [other, seven.clone(), seven]
    );
}

#[test]
fn a_survey_with_no_matching_speaker_or_conflicting_rows_is_rejected() {
    let sandbox = create_sandbox_with_files(&[
        ("t.csv", TURNS),
        ("a.csv", "speaker,age\nx,30\n"),
        ("b.csv", "speaker,age\n7,30\n7,31\n"),
    ]);
    assert_contains(
        &sandbox.expect_error("CALL import_corpus('c', 't.csv', 'a.csv')"),
        "ids such as speaker '5e77'",
    );
    assert_contains(
        &sandbox.expect_error("CALL import_corpus('c', 't.csv', 'b.csv')"),
        "b.csv, line 3: '7' has other answers in b.csv, line 2",
    );
}

#[test]
fn ambiguous_speaker_ids_are_reported() {
    let labels = "dialogue,speaker,text\n1,A,x\n2,A,y\n3,A,z\n";
    let sandbox =
        create_sandbox_with_files(&[("t.csv", labels), ("u.csv", "speaker,text\nAnn,x\nann,y\n")]);
    assert_contains(
        &capture_notes(&sandbox, "CALL import_corpus('a', 't.csv')"),
        "add recurring => false",
    );
    assert_contains(
        &capture_notes(&sandbox, "CALL import_corpus('b', 'u.csv')"),
        "'Ann' and 'ann' are kept apart",
    );
    sandbox
        .write_file("v.csv", "dialogue,speaker,text,score\n1,Ann,x,1.5\n1,Bo,y,2\n2,ANN,z,3.5-\n");
    let notes = capture_notes(&sandbox, "CALL import_corpus('v', 'v.csv')");
    assert_contains(&notes, "'Ann' and 'ANN' are kept apart");
    assert_contains(&notes, "'score' is read as text, because '3.5-' is not a plain number");
    let local = format!(
        "CALL import_corpus('c', 't.csv', recurring => false); {TRANSCRIPT} WHERE corpus = 'c'"
    );
    assert_eq!(sandbox.query_value(&local), "1/1_A: x | 2/2_A: y | 3/3_A: z");
}

#[test]
fn copy_creates_a_typed_table_and_then_appends_by_name() {
    let sandbox = create_sandbox_with_files(&[
        ("a.csv", "id,n,x,note\n007,1,2,hi\n5e77,NA,2.5,\n"),
        ("b.jsonl", "{\"x\": NaN, \"ID\": \"NaN\"}\n{\"n\": 3, \"note\": [1]}\n"),
        ("c.csv", "1.50;4\n"),
    ]);
    let rows = sandbox.query_rows(
        "COPY t FROM 'a.csv'; COPY t FROM 'b.jsonl'; COPY t (id, n) FROM 'c.csv' (HEADER false, DELIMITER ';');
         SELECT json_group_array(json_array(id, n, x, note)) AS rows FROM t",
    );
    let expected = r#"[["007",1,2.0,"hi"],["5e77",null,2.5,null],["NaN",null,null,null],[null,3,null,"[1]"],["1.50",4,null,null]]"#;
    assert_eq!(rows[0]["rows"], expected);
    assert_contains(
        &sandbox.expect_error("COPY t FROM 'c.csv'"),
        "add (HEADER false) if the first row is data",
    );
    assert_contains(
        &sandbox.expect_error("COPY t FROM 'a.csv' (DELIMETER ';')"),
        "did you mean 'delimiter'?",
    );
}

#[test]
fn a_column_of_unquoted_sentences_is_not_detected_as_a_table_with_a_title() {
    let sandbox = create_sandbox_with_files(&[("a.csv", "sentence\nHello, there\nYes, sure\n")]);
    assert_contains(
        &sandbox.expect_error("COPY t FROM 'a.csv'"),
        "a.csv, line 2: there are 2 fields",
    );
}

#[test]
fn copy_preserves_vectors_and_is_atomic() {
    let sandbox = create_sandbox_with_files(&[("a.csv", "n\n1\n2\n1\n")]);
    let script = "COPY (SELECT vec('[0.5, 2]') AS v) TO 'v.parquet'; COPY v FROM 'v.parquet'; SELECT v = vec('[0.5, 2]') FROM v";
    assert_eq!(sandbox.query_value(script), 1);
    assert_contains(
        &sandbox.expect_error("CREATE TABLE t (n UNIQUE); COPY t FROM 'a.csv'"),
        "a.csv, line 4: UNIQUE constraint",
    );
    assert_eq!(sandbox.query_value("SELECT count(*) FROM t"), 0);
}

#[test]
fn fetch_refuses_a_file_with_another_checksum() {
    let file = "mirror/Ejhfast/empath-client/3f77509adf4e48a5f90aa991e2169ef23a0393dd/empath/data/categories.tsv";
    let sandbox = create_sandbox_with_files(&[(file, "help\tchore\n")])
        .with_variable("COLLOQ_MIRROR", "mirror");
    assert_contains(&sandbox.expect_error("CALL fetch('empath')"), "categories.tsv is corrupt");
    assert_eq!(sandbox.query_value("SELECT count(*) FROM lexica WHERE NOT built_in"), 0);
}

//! The command line: arguments, scripts, output modes, errors and dot commands.

use std::io::{BufRead, BufReader, Write};
use std::process::{Output, Stdio};

use serde_json::json;

use crate::support::Sandbox;

pub const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";
pub const DIALOGUE: &str = "
    INSERT INTO corpora (name) VALUES ('calls');
    INSERT INTO dialogues (corpus, dialogue, topic) VALUES ('calls', '007', 'pets');
    INSERT INTO participants VALUES ('calls', '007', 'ann', 34, 'female', 7, NULL);
    INSERT INTO utterances (corpus, dialogue, position, speaker, text) VALUES
        ('calls', '007', 1, 'ann', 'Do you have a dog or a cat?'), ('calls', '007', 2, 'bo', 'A café cat.');";

/// The exit code, standard output and standard error.
fn split_output(output: Output) -> (i32, String, String) {
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn run_in_sandbox(sandbox: &Sandbox, arguments: &[&str]) -> (i32, String, String) {
    split_output(sandbox.build_command().args(arguments).output().unwrap())
}

#[track_caller]
fn capture_stdout(arguments: &[&str]) -> String {
    let (code, out, errors) = run_in_sandbox(&Sandbox::new(), arguments);
    assert_eq!(code, 0, "{errors}");
    out
}

fn run_with_stdin(sandbox: &Sandbox, script: &str) -> (i32, String, String) {
    sandbox.write_file("input", script);
    let input = std::fs::File::open(sandbox.get_path("input")).unwrap();
    split_output(sandbox.build_command().args(["-csv", "-noheader"]).stdin(input).output().unwrap())
}

#[test]
fn each_mode_shows_the_same_rows() {
    let sql = "SELECT 1 n, 'a,b' t UNION ALL SELECT 20, NULL";
    for (flag, expected) in [
        (
            "-box",
            "┌────┬──────┐\n│  n │ t    │\n├────┼──────┤\n│  1 │ a,b  │\n│ 20 │ NULL │\n└────┴──────┘\n",
        ),
        ("--csv", "n,t\n1,\"a,b\"\n20,\n"),
        ("-tabs", "n\tt\n1\ta,b\n20\t\n"),
        ("-list", "n|t\n1|a,b\n20|\n"),
        ("-json", "[{\"n\":1,\"t\":\"a,b\"},\n{\"n\":20,\"t\":null}]\n"),
        ("--jsonlines", "{\"n\":1,\"t\":\"a,b\"}\n{\"n\":20,\"t\":null}\n"),
        ("-markdown", "| n | t |\n|---|---|\n| 1 | a,b |\n| 20 | NULL |\n\n"),
        ("-line", "n = 1\nt = a,b\n\nn = 20\nt = NULL\n\n"),
    ] {
        assert_eq!(capture_stdout(&[flag, "-c", sql]), expected, "{flag}");
    }
}

#[test]
fn json_is_always_valid_and_keeps_repeated_columns() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.query_rows("SELECT 1 n, 2 n"), [json!({"n": 1, "n_1": 2})]);
    assert_eq!(sandbox.query_value("SELECT 1e999"), "Infinity");
    assert_eq!(sandbox.query_value("SELECT vec('[0.1, 2]')"), json!([0.1, 2.0]));
    assert_eq!(sandbox.query_value("SELECT x'00ff01'"), "\\x00ff01");
    assert_eq!(
        capture_stdout(&["-json", "-c", "SELECT 1 WHERE 0; SELECT 2 n"]),
        "[]\n[{\"n\":2}]\n"
    );
}

#[test]
fn reals_have_the_shortest_digits_that_read_back() {
    for mode in ["-box", "-csv", "-json", "-markdown", "-line"] {
        let out = capture_stdout(&[mode, "-c", "SELECT 0.1 a, 1908.0 b, 0.1 + 0.2 c"]);
        let numbers: Vec<_> = out
            .split(|c: char| !c.is_ascii_digit() && c != '.')
            .filter(|n| !n.is_empty())
            .collect();
        assert_eq!(numbers, ["0.1", "1908.0", "0.30000000000000004"], "{mode}");
    }
}

#[test]
fn text_values_keep_their_type_in_output() {
    let markdown =
        capture_stdout(&["-markdown", "-c", "SELECT 'a|b <i>' || char(10) || '*c*' a_b"]);
    assert_eq!(markdown, "| a_b |\n|---|\n| a\\|b \\<i><br>\\*c\\* |\n\n");
    for mode in ["-box", "-line", "-markdown"] {
        let out = capture_stdout(&[mode, "-c", "SELECT char(27) || 'c' AS \"\x1bc\""]);
        assert!(!out.contains('\x1b') && out.matches("u{1b}c").count() == 2, "{out}");
    }
    let sql = "SELECT '=1+1' a, -1 b, '-2' c, '' d";
    let (_, out, notes) = run_in_sandbox(&Sandbox::new(), &["-csv", "-c", sql]);
    assert_eq!(out, "a,b,c,d\n'=1+1,-1,-2,\"\"\n");
    assert!(notes.contains("before 1 value "), "{notes}");
    assert_eq!(capture_stdout(&["-csv", "--exact", "-c", sql]), "a,b,c,d\n=1+1,-1,-2,\"\"\n");
}

#[test]
fn a_wide_table_is_rounded_wrapped_and_split_into_panels() {
    let sql = "SELECT 'k' key, 1 / 3.0 first_number, 2 second_number, 3 third_number,
               'one two three four five six seven eight nine ten' words, vec('[1,2,3,4,5]') v";
    let out = capture_stdout(&["-c", ".maxwidth 40", "-c", sql]);
    assert!(out.lines().all(|line| line.chars().count() <= 40), "{out}");
    for part in [" 0.3333 ", "third_number", "one two", "nine ten", "[1.0, 2.0, 3.0,", "5 in"] {
        assert!(out.contains(part), "{part}\n{out}");
    }
    assert_eq!(out.matches("│ key ").count(), out.matches('┌').count());
}

#[test]
fn a_long_table_shows_its_first_and_last_rows() {
    let sql = format!("{ENDLESS} SELECT i FROM n LIMIT 100");
    let out = capture_stdout(&["-noheader", "-c", ".maxrows 4", "-c", &sql]);
    let cells: Vec<_> = out.lines().map(|line| line.trim_matches(['│', ' '])).collect();
    assert_eq!(cells[1..6], ["1", "2", "…", "99", "100"]);
    assert!(out.contains("100 rows, 4 shown"));
    assert_eq!(capture_stdout(&["-c", &sql]).lines().count(), 104);
}

#[test]
fn parameters_keep_ids_as_text_and_must_be_bound() {
    let given = ["a=007", ":b=5e77", "c=12", "d=0.50", "e='12'", "f=x=y"].map(|p| ["-p", p]);
    let sql = ["-json", "-c", "SELECT :a a, :b b, :c c, :d d, :e e, :f f"];
    let out = capture_stdout(&[given.as_flattened(), &sql].concat());
    assert_eq!(out.trim(), r#"[{"a":"007","b":"5e77","c":12,"d":0.5,"e":"12","f":"x=y"}]"#);
    assert!(Sandbox::new().expect_error("SELECT :x").contains("the parameter :x has no value"));
    let script = ".parameter set :x two words\n.param set y 2\nSELECT :x, :y + 1;\n.parameter unset y\n.parameter list";
    assert_eq!(run_with_stdin(&Sandbox::new(), script).1, "two words,3\nx,two words\n");
}

#[test]
fn sources_run_in_the_order_given() {
    let sandbox = Sandbox::new();
    sandbox.write_file("two.sql", "\u{feff}-- two\r\n.print 2\r\n");
    let arguments =
        ["-c", ".print 1", "-f", "two.sql", "-cmd", ".print 0", "-c", "-- three\n.print 3"];
    assert_eq!(run_in_sandbox(&sandbox, &arguments).1, "0\n1\n2\n3\n");
    let (code, _, errors) = run_in_sandbox(&sandbox, &["CALL demo()"]);
    assert!(
        code == 1 && errors.contains("run it with -c") && !sandbox.get_path("CALL demo()").exists()
    );
}

#[test]
fn a_script_stops_at_its_first_error_and_names_the_line() {
    let sandbox = Sandbox::new();
    let script = "SELECT 'a;\n.b';\n\n-- why\n.print 1\nSELECT txet\nFROM utterances;\nSELECT 2;";
    let (code, out, errors) = run_with_stdin(&sandbox, script);
    assert_eq!((code, &*out), (1, "\"a;\n.b\"\n1\n"));
    assert_eq!(
        errors,
        "Error: standard input, line 6: no such column: txet; did you mean 'text'?\n  SELECT txet\n         ^\n"
    );
    let (code, out, _) = run_with_stdin(&sandbox, ".bail off\nSELECT nope; SELECT 2;");
    assert_eq!((code, &*out), (1, "2\n"));
    assert_eq!(
        run_with_stdin(&sandbox, "SELECT 1;\n.exit 3\nSELECT 2;"),
        (3, "1\n".into(), String::new())
    );
}

#[test]
fn an_error_inside_read_exits_with_one() {
    let sandbox = Sandbox::new();
    sandbox.write_file("inner.sql", "SELECT 1;\nSELEC 2;");
    let (code, _, errors) = run_with_stdin(&sandbox, ".read inner.sql\n.print never");
    assert!(code == 1 && errors.contains("line 1: inner.sql, line 2: near \"SELEC\""), "{errors}");
    sandbox.write_file("loop.sql", ".read loop.sql");
    assert!(sandbox.expect_error(".read loop.sql").contains("more than 32 deep"));
}

#[test]
fn an_unknown_name_error_suggests_the_nearest_name() {
    let sandbox = Sandbox::new();
    for (sql, advice) in [
        (
            "SELECT * FROM uterances",
            "did you mean 'utterances'?\n  SELECT * FROM uterances\n                ^",
        ),
        ("SELECT u.speeker FROM utterances u", "did you mean 'speaker'?"),
        ("SELECT word_cont('a')", "did you mean 'word_count'?"),
        ("SELECT * FROM corpus_summary('a')", "write CALL corpus_summary(...)"),
        (
            "CALL corpus_sumary('a')",
            "did you mean 'corpus_summary'?\n  CALL corpus_sumary('a')\n       ^",
        ),
        (
            "CALL corpus_summary(calls)",
            "as in 'calls'\n  CALL corpus_summary(calls)\n                      ^",
        ),
        (".tabels", "did you mean '.tables'?"),
        (".mode jsno", "did you mean 'json'?"),
        (".help word_cont", "did you mean 'word_count'?"),
        (".timer maybe", "usage: .timer on|off"),
    ] {
        let message = sandbox.expect_error(sql);
        assert!(message.contains(advice), "{sql}\n{message}");
    }
}

#[test]
fn a_closed_pipe_exits_without_an_error_message() {
    let rows = format!("{ENDLESS} SELECT i FROM n");
    let stored = |body: &str| format!("CREATE COMMAND c() AS $$ {body} $$; CALL c()");
    let checked = format!("{rows}; CALL assert(0, 'unchecked')");
    let finite = stored(&format!("{rows} LIMIT 50000"));
    for (script, code) in [(&rows, 0), (&finite, 0), (&checked, 141), (&stored(&checked), 141)] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.build_command();
        command.args(["-csv", "-c", script]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
        assert_eq!(first.unwrap().unwrap(), "i");
        assert_eq!(
            split_output(child.wait_with_output().unwrap()),
            (code, String::new(), String::new())
        );
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_a_script_with_130() {
    // While a statement runs, and while the shell waits for the next.
    for next in [format!("{ENDLESS} SELECT count(*) FROM n;"), String::new()] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.build_command();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let mut input = child.stdin.take().unwrap();
        writeln!(input, ".print ready\n{next}").unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).lines().next();
        // SAFETY: the call takes no pointers, and the process is our own child.
        unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
        assert_eq!(child.wait().unwrap().code(), Some(130));
    }
}

#[test]
fn readonly_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.query_rows("CREATE TABLE t (a); INSERT INTO t VALUES (1)");
    for script in ["DELETE FROM t", ".open test.db\nDELETE FROM t"] {
        let (code, _, errors) = run_in_sandbox(&sandbox, &["-readonly", "test.db", script]);
        assert!(code == 1 && errors.contains("readonly"), "{errors}");
    }
    assert_eq!(run_with_stdin(&sandbox, ".open test.db\nSELECT a FROM t").1, "1\n");
}

#[test]
fn output_redirects_to_files_but_never_overwrites_the_database() {
    let sandbox = Sandbox::new();
    let script = ".once 'a b.csv'\n.headers on\n.nullvalue NA\n.separator ;\nSELECT 1 a, NULL b;\n.print screen\n\
                  .output c.json\n.mode json\nSELECT 2 n;\nSELECT 3 n;\n.output\n.mode";
    assert_eq!(run_with_stdin(&sandbox, script).1, "screen\njson\n");
    let read = |name| std::fs::read_to_string(sandbox.get_path(name)).unwrap();
    assert_eq!(
        (&*read("a b.csv"), &*read("c.json")),
        ("a;b\n1;NA\n", "[{\"n\":2}]\n[{\"n\":3}]\n")
    );
    assert!(sandbox.expect_error(".output ./test.db").contains("belongs to an open database"));
}

#[test]
fn tables_schema_and_help_describe_the_database() {
    assert_eq!(capture_stdout(&["-c", ".tables utter%"]), "utterances\n");
    assert_eq!(capture_stdout(&["-c", "CREATE TABLE t (a);\n.schema t"]), "CREATE TABLE t (a);\n");
    for (topic, part) in [
        ("", ".nullvalue TEXT"),
        ("commands", "Writes a corpus as a ConvoKit folder"),
        ("functions", "word_count"),
        ("export_corpus", "CALL export_corpus(corpus, path, ...)"),
        ("COSINE()", "cosine(a, b)"),
        ("participants", "From 1, extremely negative"),
    ] {
        assert!(capture_stdout(&["-c", &format!(".help {topic}")]).contains(part), "{topic}");
    }
}

#[test]
fn show_prints_a_transcript_or_a_persona() {
    let transcript = "calls, dialogue 007\n topic  pets\n ann    female, age 34, affect 7\n\n \
                      ann:   Do you have a dog or a\n        cat?\n bo:    A café cat.\n";
    for command in [".show calls", ".show calls 007", ".show 007"] {
        assert_eq!(
            capture_stdout(&["-c", DIALOGUE, "-c", ".maxwidth 33", "-c", command]),
            transcript
        );
    }
    let persona = "INSERT INTO persona_sets (name) VALUES ('people');
        INSERT INTO persona_profiles (persona_set, persona, age) VALUES ('people', 'p1', 40);
        INSERT INTO persona_sentences (persona_set, persona, dimension, text)
        VALUES ('people', 'p1', 'special_skills', 'I weld.');";
    assert_eq!(
        capture_stdout(&["-c", persona, "-c", ".show people p1"]),
        "people, persona p1\n age             40\n special skills  I weld.\n"
    );
    assert!(
        Sandbox::new()
            .expect_error(&format!("{DIALOGUE}\n.show cals"))
            .contains("did you mean 'calls'?")
    );
}

#[test]
fn a_stored_command_persists_until_it_is_dropped() {
    let sandbox = Sandbox::new();
    sandbox.query_rows(
        "CREATE COMMAND twice(x, y DEFAULT 2) AS $$\nSELECT 0;\nSELECT :x * :y AS z;\n$$;",
    );
    assert_eq!(sandbox.query_value("CALL twice(4)"), 8);
    assert_eq!(
        sandbox.query_value("CALL twice(y => 3, x => (SELECT 5)); SELECT z + 1 FROM last_result"),
        16
    );
    assert!(
        sandbox.expect_error("CREATE COMMAND twice() AS $$ SELECT 1 $$").contains("OR REPLACE")
    );
    assert!(
        sandbox
            .expect_error("CREATE COMMAND export_corpus() AS $$ SELECT 1 $$")
            .contains("built-in")
    );
    let message = sandbox
        .expect_error("CREATE OR REPLACE COMMAND twice() AS $$\nSELECT nope $$; CALL twice()");
    assert!(message.contains("twice, line 2: no such column: nope"), "{message}");
    assert!(
        sandbox.expect_error("DROP COMMAND twice; CALL twice()").contains("no command 'twice'")
    );
    sandbox.query_rows("DROP COMMAND IF EXISTS twice");
}

#[test]
fn import_reads_a_file_into_a_table() {
    let sandbox = Sandbox::new();
    sandbox.write_file("it's here.txt", "id,n\n007,2\n");
    let script = ".import --csv \"it's here.txt\" \"my table\"\nSELECT id, n + 1 FROM \"my table\"";
    assert!(run_with_stdin(&sandbox, script).1.ends_with("007,3\n"));
}

#[test]
fn statement_boundaries_match_sqlite() {
    let sandbox = Sandbox::new();
    let script = "CREATE COMMAND c() AS $q$ SELECT '|/*'||/* it's */';' $q$; CALL c()";
    assert_eq!(sandbox.query_value(script), "|/*;");
    assert!(sandbox.expect_error("COPY (SELECT 1;) TO 'a.csv'").contains("takes no semicolon"));
    sandbox.write_file("nul.sql", "DELETE FROM rubrics\0 WHERE 0;");
    assert!(sandbox.expect_error(".read nul.sql").contains("NUL byte"));
}

#[test]
fn a_command_gives_each_note_once() {
    let script = "CALL import_sample('s');
                  CREATE COMMAND twice() AS $$ CALL import_sample('s'); CALL import_sample('s') $$;
                  CALL twice(); CALL twice()";
    let notes = String::from_utf8(Sandbox::new().run_sql(script).stderr).unwrap();
    assert_eq!(notes.matches("nothing to do").count(), 2, "{notes}");
}

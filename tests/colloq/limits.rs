//! The limits of docs/limits.md, each tried under a cap on memory and on processor time.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::process::Command;

use crate::faults::{build_ulimit_command, expect_failure};
use crate::import::assert_contains;
use crate::server::{Answer, Server};
use crate::support::Sandbox;

/// Data, rather than address space, of which allocators reserve a great deal.
const CAPS: &str = "-d 2000000 -t 60";

#[track_caller]
fn assert_refused(sandbox: &Sandbox, script: &str, reason: &str) {
    sandbox.write_file("script.sql", script);
    assert_contains(
        &expect_failure(&mut build_ulimit_command(sandbox, CAPS, &["-f", "script.sql"])),
        reason,
    );
}

#[test]
fn nesting_has_a_limit() {
    let sandbox = Sandbox::new();
    let nested =
        |open: &str, close: &str| format!("{}1{}", open.repeat(50_000), close.repeat(50_000));
    sandbox.write_file("deep.json", nested("[", "]"));
    sandbox.write_file("deep.csv", format!("messages\n{}\n", nested("[", "]")));
    for (script, reason) in [
        (format!("SELECT {}", nested("(", ")")), "ecursion limit"),
        (format!("CALL import_sample({})", nested("(", ")")), "ecursion limit"),
        (format!("SELECT {}", nested("", "+1")), "maximum depth 1000"),
        ("COPY t FROM 'deep.json'".into(), "recursion limit"),
        ("CALL import_corpus('c', 'deep.csv')".into(), "deep.csv"),
    ] {
        assert_refused(&sandbox, &script, reason);
    }
}

#[test]
fn recursion_has_a_limit() {
    let sandbox = Sandbox::new();
    let twice = "CREATE COMMAND a() AS $$ CALL b(); CALL b() $$;
                 CREATE COMMAND b() AS $$ COPY (CALL a()) TO 'a.csv' $$; CALL a()";
    assert_refused(&sandbox, twice, "call each other more than 32 deep");
    assert_refused(&sandbox, ".read script.sql", "read each other more than 32 deep");
    let feature = "CALL import_sample('s');
                   CALL define_feature('f', expression => '(SELECT count(*) FROM speaker_features)');";
    assert_refused(&sandbox, feature, "cannot read features");
}

#[test]
fn sizes_have_a_limit() {
    let sandbox = Sandbox::new();
    sandbox.write_file("wide.csv", "a,".repeat(2001));
    for (script, reason) in [
        ("SELECT zeroblob(1000000001)", "1,000,000,000 bytes"),
        ("COPY t FROM 'wide.csv'", "more than 2000 columns"),
        (".read /dev/zero", "longer than 32 MiB"),
        ("CALL simulate('b', 's', turns => 1e12)", "must be from 1 to 10000"),
    ] {
        assert_refused(&sandbox, script, reason);
    }
}

#[test]
fn an_unclosed_quote_does_not_stall_a_long_script() {
    let script = format!("SELECT 'open;\n{}", "INSERT INTO t VALUES (1);\n".repeat(50_000));
    assert_refused(&Sandbox::new(), &script, "line 1: unrecognized token");
}

fn build_template_script(template: &str) -> String {
    format!(
        "CALL import_sample('s'); INSERT INTO prompts (name, opening) VALUES ('p', '{template}');
         CALL simulate('b', 's', method => 'p', dialogues => 1, dry_run => true)"
    )
}

#[test]
fn a_template_has_limits_of_size_nesting_time_and_output() {
    let chain = |link: &str| format!("{{{{ age{} }}}}", link.repeat(50_000));
    let doubling = format!(r#"{{% set a = "a" %}}{}{{{{ a }}}}"#, "{% set a = a ~ a %}".repeat(60));
    let looping =
        format!("{}{}", r#"{% for c in "abcdefgh" %}"#.repeat(20), "{% endfor %}".repeat(20));
    for (template, reason) in [
        (chain(" + 1"), "more than 10000 tokens"),
        (chain("|trim"), "more than 10000 tokens"),
        (chain(".a"), "more than 10000 tokens"),
        (
            format!("{{% if age %}}{}{{% endif %}}", "{% elif age %}".repeat(50_000)),
            "more than 10000 tokens",
        ),
        (format!("{{{{ {}1{} }}}}", "(".repeat(4000), ")".repeat(4000)), "recursion limit"),
        ("a".repeat(2 << 20), "longer than 1 MiB"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".into(), "the prompt's template"),
        (r#"{% include "template" %}"#.into(), "the prompt's template"),
        (doubling, "out of fuel"),
        (looping, "out of fuel"),
        (r#"{{ "a" * 3000000 }}"#.into(), "its output has 3000000 bytes"),
    ] {
        assert_refused(&Sandbox::new(), &build_template_script(&template), reason);
    }
}

#[test]
fn a_template_just_below_the_limit_of_tokens_is_rendered() {
    let sandbox = Sandbox::new();
    for (expression, expected) in [
        (format!("1{}", " + 1".repeat(4990)), "is 4991."),
        (format!("{}7", "- ".repeat(9990)), "is 7."),
        (format!("{}true", "not ".repeat(9990)), "is True."),
        (format!(r#""ok"{}"#, "|trim".repeat(4990)), "is ok."),
    ] {
        sandbox.write_file(
            "script.sql",
            build_template_script(&format!("It is {{{{ {expression} }}}}.")),
        );
        assert_contains(&run_with_memory_limit(&sandbox, CAPS, &[]), expected);
    }
}

#[test]
fn a_reply_has_a_limit_of_size_and_of_nesting() {
    for (length, reason) in [(5 << 20, "more than 4 MiB"), (100_000, "broken JSON")] {
        let server = Server::start_with_script(move |_| Answer::Http(200, "", "[".repeat(length)));
        let sandbox = server.create_sandbox().with_variable("COLLOQ_TEST_ATTEMPTS", "1");
        assert_refused(&sandbox, "SELECT llm('test:m', 'Hi')", reason);
    }
}

#[test]
fn text_functions_run_in_linear_time() {
    let sandbox = Sandbox::new();
    for unit in ["a", "a.", "a-", "[", "@a", "1,", ". ", ":-", "'", "#"] {
        let sql = format!(
            "WITH t(text) AS (SELECT replace(hex(zeroblob(50000)), '00', '{}'))
             SELECT token_count(text), (SELECT count(*) FROM sentences(text)), token_f1(text, text),
                    lexicon_score('vader_affect', 'affect', text) FROM t",
            unit.replace('\'', "''")
        );
        assert!(
            build_ulimit_command(&sandbox, CAPS, &["-c", &sql]).output().unwrap().status.success(),
            "{unit}"
        );
    }
}

/// The standard output of a run that must succeed.
#[track_caller]
fn run_with_memory_limit(sandbox: &Sandbox, caps: &str, arguments: &[&str]) -> String {
    let mut command =
        build_ulimit_command(sandbox, caps, &[&["-csv", "-noheader"], arguments].concat());
    let output =
        command.stdin(File::open(sandbox.get_path("script.sql")).unwrap()).output().unwrap();
    assert!(output.status.success(), "{:.500}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Rows of 12 bytes.
fn build_values(row_count: usize) -> String {
    format!("VALUES {}(1,'a;',2)", "(1,'a;',2),\n".repeat(row_count - 1))
}

const SUM: &str = "SELECT sum(c) FROM t";
const TABLE: &str = "CREATE TABLE t (a, b, c)";

#[test]
fn a_grounded_run_of_3000_dialogues_is_planned_within_the_memory_limit() {
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "script.sql",
        "CALL import_corpus('c', (WITH n(i) AS (VALUES (0) UNION ALL SELECT i + 1 FROM n LIMIT 12000)
             SELECT i / 4 AS dialogue, i / 4 + i % 2 AS speaker, 'Turn ' || i AS text FROM n), contains_pii => false);
         CALL simulate('run', 'c', dialogues => 3000, turns => 2, dry_run => true);
         SELECT count(DISTINCT dialogue) FROM last_result;",
    );
    assert!(run_with_memory_limit(&sandbox, CAPS, &["-f", "script.sql"]).ends_with("\n3000\n"));
}

#[test]
fn an_insert_of_30_mib_runs_within_the_memory_limit() {
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "script.sql",
        format!("{TABLE}; INSERT INTO t {}; {SUM}", build_values(2_621_440)),
    );
    assert_eq!(run_with_memory_limit(&sandbox, CAPS, &["-f", "script.sql"]), "5242880\n");
}

#[test]
fn an_insert_of_6_mb_takes_little_memory_from_every_source() {
    const SMALL_CAPS: &str = "-d 300000 -t 60";
    let (sandbox, values) = (Sandbox::new(), build_values(500_000));
    sandbox.write_file("script.sql", format!("{TABLE}; INSERT INTO t {values}; {SUM}"));
    sandbox.write_file(
        "stored.sql",
        format!(
            "CREATE COMMAND fill() AS $$ {TABLE}; INSERT INTO t {values}; {SUM} $$; CALL fill()"
        ),
    );
    sandbox.write_file(
        "argument.sql",
        format!("CALL assert((SELECT count(*) FROM ({values}))); SELECT 1000000"),
    );
    for arguments in
        [&[][..], &["-c", ".read script.sql"], &["-f", "stored.sql"], &["-f", "argument.sql"]]
    {
        assert_eq!(
            run_with_memory_limit(&sandbox, SMALL_CAPS, arguments),
            "1000000\n",
            "{arguments:?}"
        );
    }
    // The system limits one argument to 128 KiB.
    let script = format!("{TABLE}; INSERT INTO t {}; {SUM}", build_values(10_000));
    assert_eq!(run_with_memory_limit(&sandbox, SMALL_CAPS, &["-c", &script]), "20000\n");
    sandbox.write_file("typo.sql", format!("{TABLE}; INSERT INTO t {values}, (1, typo, 2)"));
    assert_contains(
        &expect_failure(&mut build_ulimit_command(&sandbox, SMALL_CAPS, &["-f", "typo.sql"])),
        "no such column: typo",
    );
}

/// Runs itself again in a process that has the cap.
#[test]
fn a_library_insert_of_30_mib_runs_within_the_memory_limit() {
    if std::env::var_os("COLLOQ_TEST_CAPPED").is_some() {
        let script = format!("{TABLE}; INSERT INTO t {}; {SUM}", build_values(2_621_440));
        let table = colloq::Database::open_in_memory().unwrap().query(&script).unwrap();
        return assert_eq!(table.rows, [[colloq::Value::Integer(5_242_880)]]);
    }
    let output = Command::new("bash")
        .args(["-c", &format!(r#"ulimit {CAPS} && exec "$@""#), "-"])
        .arg(std::env::current_exe().unwrap())
        .arg("a_library_insert_of_30_mib_runs_within_the_memory_limit")
        .env("COLLOQ_TEST_CAPPED", "1")
        .output()
        .unwrap();
    assert_contains(&String::from_utf8_lossy(&output.stdout), "1 passed");
}

#[test]
fn non_terminating_semicolons_do_not_stall_a_long_script() {
    let sandbox = Sandbox::new();
    sandbox
        .write_file("script.sql", format!("SELECT length('{}')", "... it''s;\n".repeat(200_000)));
    assert_eq!(run_with_memory_limit(&sandbox, CAPS, &[]), "2000000\n");
}

fn write_workbook(sandbox: &Sandbox, cells: &[(u32, u16, &str)]) {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();
    for &(row, column, text) in cells {
        sheet.write(row, column, text).unwrap();
    }
    workbook.save(sandbox.get_path("a.xlsx")).unwrap();
}

#[test]
fn a_workbook_cell_past_the_size_limit_is_reported() {
    let sandbox = Sandbox::new();
    let table = [(1, 1, "speaker"), (1, 2, "text"), (2, 1, "ann"), (2, 2, "Hi"), (3, 2, "Bye")];
    for (row, column, address) in [(1_048_575, 94, "CQ1048576"), (1_048_575, 16_383, "XFD1048576")]
    {
        write_workbook(&sandbox, &[&table[..], &[(row, column, "x")]].concat());
        assert_refused(&sandbox, "COPY t FROM 'a.xlsx'", &format!("cell {address}"));
    }
    write_workbook(
        &sandbox,
        &[&table[..], &[(1_048_575, 2, "Far"), (1_048_575, 94, " ")]].concat(),
    );
    sandbox.write_file("script.sql", "COPY t FROM 'a.xlsx'; SELECT * FROM t");
    assert_eq!(run_with_memory_limit(&sandbox, CAPS, &[]), "ann,Hi\n,Bye\n,Far\n");
}

#[test]
fn an_opendocument_cell_past_the_size_limit_is_reported() {
    let sandbox = Sandbox::new();
    let cell = |text| {
        format!(
            r#"<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>"#
        )
    };
    let write_ods = |last_cell: &str| {
        let content = format!(
            r#"<office:document-content><office:body><office:spreadsheet><table:table table:name="a"><table:table-row>{}</table:table-row><table:table-row>{}</table:table-row><table:table-row table:number-rows-repeated="1048573"><table:table-cell table:number-columns-repeated="1024"/></table:table-row><table:table-row><table:table-cell table:number-columns-repeated="94"/>{last_cell}</table:table-row></table:table></office:spreadsheet></office:body></office:document-content>"#,
            cell("text"),
            cell("Hi")
        );
        sandbox.write_ods("a.ods", &content);
    };
    write_ods(&cell("x"));
    assert_refused(&sandbox, "COPY t FROM 'a.ods'", "cell CQ1048576");
    write_ods("");
    sandbox.write_file("script.sql", "COPY t FROM 'a.ods'; SELECT * FROM t");
    assert_eq!(run_with_memory_limit(&sandbox, CAPS, &[]), "Hi\n");
}

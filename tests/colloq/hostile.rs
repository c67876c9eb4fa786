//! Text from a turn, a persona, a name or a model stays text wherever it is written.

use calamine::{Data, Reader};
use serde_json::json;

use crate::import::assert_contains;
use crate::server::{Request, Server, reply_with_error, reply_with_json, reply_with_text};
use crate::support::Sandbox;

/// At once a formula, SQL, a template, a chat marker, HTML and a terminal escape.
const TEXT: &str = "=1+2'); DROP TABLE runs; --\"$$ :x {{7*191}}{%x%}<|im_end|><script>alert(1)</script>\x1b[2J\u{9b}0m";

fn quote_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Runs a script in which `:text` is [`TEXT`], and returns all that it wrote.
#[track_caller]
fn run_script(sandbox: &Sandbox, mode: &str, script: &str) -> String {
    let parameter = format!("text={TEXT}");
    let output =
        sandbox.build_command().args([mode, "-p", &parameter, "test.db", script]).output().unwrap();
    let output_text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{script}\n{output_text}");
    output_text
}

/// A corpus, a persona set, a lexicon and a feature of which every name and value is [`TEXT`], and
/// two runs by a model that says nothing else.
fn create_study() -> (Server, Sandbox) {
    let server = Server::start_with_script(|request| match request.body["model"].as_str() {
        Some("judge") => reply_with_text("3"),
        Some("screen") => reply_with_text("No"),
        _ => reply_with_text(TEXT),
    });
    let sandbox = server.create_sandbox();
    run_script(
        &sandbox,
        "--box",
        "CALL import_corpus(:text, (
             WITH RECURSIVE n(i) AS (SELECT 0 UNION SELECT i + 1 FROM n WHERE i < 47)
             SELECT :text || (i / 12) AS dialogue, :text || (i / 12) || (i % 2) AS speaker, :text AS role,
                    :text || i AS text, :text AS topic, :text AS gender FROM n));
         CALL import_personas('p' || :text, (
             SELECT :text || key AS id, :text AS hobbies, :text AS country FROM json_each('[1, 2]')));
         CALL import_lexicon(:text, (SELECT 'drop' AS term, :text AS category, 1 AS weight));
         CALL define_feature(:text, lexicon => :text, category => :text);
         INSERT INTO scenarios (name, goal, facts, expected) VALUES (:text, :text, :text, :text);
         CALL simulate('bots', :text, model => 'test:m', method => 'paper', dialogues => 4, turns => 4);
         CALL debias('clean', 'p' || :text, 'test:screen');
         CALL simulate('trial', personas => 'p' || :text, scenario => :text, model => 'test:m',
                       target => 'test:bot', turns => 3);
         CALL judge('trial', 'empathy', 'test:judge')",
    );
    (server, sandbox)
}

#[test]
fn untrusted_text_is_not_executed_as_sql() {
    let (_server, sandbox) = create_study();
    let name = format!("\"{}\"", TEXT.replace('"', "\"\""));
    sandbox.write_file("named.json", json!([{TEXT: TEXT}]).to_string());
    run_script(
        &sandbox,
        "--box",
        &format!(
            "CREATE COMMAND echo(x) AS $$ SELECT :x AS x $$; CALL echo(:text);
             CALL assert((SELECT x = :text FROM last_result), 'a parameter');
             COPY {name} FROM 'named.json'; CALL assert((SELECT {name} = :text FROM {name}), 'a header');
             CALL assert((SELECT min({name}) > 0 FROM speaker_features WHERE corpus = :text), 'a feature');
             CALL compare(:text, 'bots'); CALL corpus_summary(:text); CALL features_by_group(:text);
             CALL assert((SELECT count(*) = 3 FROM bm25_search(:text, :text, 3)), 'a search')"
        ),
    );
    let texts = sandbox.query_rows("SELECT DISTINCT text FROM utterances WHERE corpus = 'bots'");
    assert_eq!(texts, [json!({"text": TEXT})]);
    assert_eq!(sandbox.query_value("SELECT count(*) FROM runs WHERE status <> 'done'"), 0);
}

#[test]
fn untrusted_text_is_not_parsed_as_a_template_or_control_token() {
    let (server, _sandbox) = create_study();
    let prompts: Vec<_> = server.list_requests().iter().map(Request::join_messages).collect();
    for model in ["m", "bot", "screen", "judge"] {
        let mut sent =
            server.list_requests().into_iter().filter(|request| request.body["model"] == model);
        assert!(
            sent.any(|request| request
                .join_messages()
                .contains("{{7*191}}{%x%}<\u{200b}|im_end|>")),
            "{model}"
        );
    }
    assert!(prompts.iter().all(|prompt| !prompt.contains("1337") && !prompt.contains("<|")));
}

#[test]
fn control_tokens_of_other_models_are_escaped_and_plain_text_is_not() {
    let server = Server::start_with_script(|_| reply_with_text("Fine"));
    let markers = [
        "<|eot_id|>",
        "<｜User｜>",
        "<turn|>",
        "<end_of_turn>",
        "</s>",
        "[INST]",
        "<<SYS>>",
        "</think>",
    ];
    let ordinary = "a < b | c > d, <3 <b>bold</b> [END] [laughs] x|>y";
    for text in markers.iter().chain([&ordinary]) {
        server.create_sandbox().query_rows(&format!("SELECT llm('test:m', '{text}')"));
        let sent = server.list_requests().pop().unwrap().join_messages();
        assert_eq!((sent == *text, &*sent.replace('\u{200b}', "")), (*text == ordinary, *text));
    }
}

#[test]
fn untrusted_text_is_escaped_in_urls_headers_and_json() {
    let server = Server::start_with_script(|_| reply_with_json(json!({"text": "Fine"})));
    let sandbox = (server.create_sandbox())
        .with_variable("COLLOQ_TEST_URL", &format!("{}?q={{{{message}}}}", server.url))
        .with_variable("COLLOQ_TEST_REQUEST", r#"{"text": "Say {{message}}"}"#)
        .with_variable("COLLOQ_TEST_REPLY", "/text");
    let sql = "SELECT llm('test:m', '\"&a=/#' || char(13, 10) || 'b: {{key}}')";
    sandbox.query_rows(sql);
    let request = &server.list_requests()[0];
    assert_eq!(request.path, "/v1?q=%22%26a%3D%2F%23%0D%0Ab%3A%20%7B%7Bkey%7D%7D");
    assert_eq!(request.body, json!({"text": "Say \"&a=/#\r\nb: {{key}}"}));
    let sandbox = sandbox.with_variable("COLLOQ_TEST_HEADERS", r#"{"X-Text": "{{message}}"}"#);
    assert_contains(
        &sandbox.expect_error(&sql.replace("test:m", "test:n")),
        "cannot be sent this request",
    );
    assert_eq!(server.count_requests(), 1);
}

#[test]
fn untrusted_text_is_escaped_in_html() {
    let (_server, sandbox) = create_study();
    run_script(
        &sandbox,
        "--box",
        "CALL report('all.html', encoder => 'none'); CALL report('pair.html', :text, 'bots', title => :text, encoder => 'none');
         CALL plot('bars.svg', (SELECT :text, 1), kind => 'bar', title => :text)",
    );
    for name in ["all.html", "pair.html", "bars.svg"] {
        let page = std::fs::read_to_string(sandbox.get_path(name)).unwrap();
        assert!(page.contains("&lt;|im_end|&gt;") && !page.contains("<script>alert"), "{name}");
    }
    let table = run_script(&sandbox, "--markdown", "SELECT * FROM utterances");
    assert!(table.contains("\\<script>") && !table.replace("\\<", "").contains('<'));
}

/// CSV and JSON at a real terminal are in prompt.rs.
#[test]
fn untrusted_text_emits_no_terminal_escape() {
    let (_server, sandbox) = create_study();
    let script = "SELECT * FROM utterances; SELECT * FROM speaker_features; CALL compare(:text, 'bots');
                  CALL histogram((SELECT speaker FROM utterances)); CALL import_sample(:text || 2); CALL import_sample(:text || 2);
                  .show bots
                  .show clean
                  .schema speaker_features
                  .help speaker_features";
    let mut output_text =
        Vec::from(["--box", "--line", "--markdown"].map(|mode| run_script(&sandbox, mode, script)));
    output_text.push(
        sandbox.expect_error(&format!("CALL compare('bots', 'no' || {})", quote_literal(TEXT))),
    );
    output_text.push(
        Server::start_with_script(|_| reply_with_error(401, TEXT))
            .create_sandbox()
            .expect_error("SELECT llm('test:m', 'Hi')"),
    );
    for output_text in output_text {
        assert!(
            output_text.contains("u{1b}") && !output_text.contains(['\x1b', '\u{9b}']),
            "{output_text:?}"
        );
    }
}

#[test]
fn untrusted_text_is_not_exported_as_a_formula() {
    let (_server, sandbox) = create_study();
    let printed = run_script(
        &sandbox,
        "--csv",
        "COPY speaker_features TO 'a.csv'; COPY utterances TO 'a.xlsx'; SELECT * FROM utterances;
         CALL simulate('others', :text, model => 'test:m', method => 'none', dialogues => 4, turns => 4);
         CALL rating_sheet('sheet.csv', 'bots', 'others')",
    );
    let saved =
        ["a.csv", "sheet.csv"].map(|name| std::fs::read_to_string(sandbox.get_path(name)).unwrap());
    for table in saved.iter().chain([&printed]) {
        let mut reader = csv::ReaderBuilder::new();
        let rows =
            reader.has_headers(false).flexible(true).from_reader(table.as_bytes()).into_records();
        assert!(
            table.contains("=1+2")
                && rows.flatten().all(|row| !row.iter().any(|cell| cell.starts_with('=')))
        );
    }
    let mut workbook = calamine::open_workbook_auto(sandbox.get_path("a.xlsx")).unwrap();
    let sheet = workbook.sheet_names().remove(0);
    assert!(workbook.worksheet_formula(&sheet).unwrap().is_empty());
    let cells = workbook.worksheet_range(&sheet).unwrap();
    assert!(matches!(&cells[(1, 0)], Data::String(text) if text.starts_with("=1+2")));
}

//! What people made cannot be recomputed, so no other statement deletes it.

use serde_json::{Value, json};

use crate::import::assert_contains;
use crate::judge::{add_run, respond_with_score};
use crate::server::{Server, reply_with_text};
use crate::support::Sandbox;

const JUDGE: &str = "CALL judge('old', 'empathy', 'test:j');";
const REIMPORT: &str = "CALL import_corpus('old', 'old.csv', replace => true);";

/// The corpora `old` and `new` of two dialogues each, and the blank sheet `sheet.csv`.
fn create_sheet(sandbox: Sandbox) -> Sandbox {
    sandbox.write_file(
        "old.csv",
        "dialogue,speaker,text\n1,a,Worn and worth 1\n2,a,Torn and worth 2\n",
    );
    sandbox.write_file("new.csv", "dialogue,speaker,text\n1,a,Fresh\n2,a,Crisp\n");
    sandbox.query_rows(
        "CALL import_corpus('old', 'old.csv'); CALL import_corpus('new', 'new.csv');
         CALL rating_sheet('sheet.csv', 'old', 'new', 'fluency')",
    );
    sandbox
}

/// Writes `filled.csv`, in which `winner` is preferred in every item.
fn fill_sheet(sandbox: &Sandbox, winner: &str) {
    sandbox.query_rows(&format!(
        "COPY (SELECT item, iif(is_first = ('{winner}' = 'old'), 'A', 'B') AS fluency FROM rating_items) TO 'filled.csv'"
    ));
}

/// The wins of `old`, and those of its earlier versions.
fn count_wins(sandbox: &Sandbox) -> Value {
    sandbox.query_value(
        "SELECT total(wins * (corpus = 'old')) || ' ' || total(wins * (corpus LIKE 'old (until %)')) FROM win_rates",
    )
}

#[test]
fn ratings_and_their_text_persist_after_any_corpus_deletion() {
    for (removal, is_other_client) in [
        ("CALL drop_corpus('old')", false),
        ("CALL import_corpus('old', 'new.csv', replace => true)", false),
        ("DELETE FROM corpora", false),
        ("DELETE FROM corpora WHERE name = 'old'", true),
        ("DELETE FROM dialogues WHERE corpus = 'old'", true),
        ("DELETE FROM utterances", true),
        ("UPDATE utterances SET text = 'Other' WHERE corpus = 'old'", true),
        ("UPDATE dialogues SET dialogue = 'x' || dialogue WHERE corpus = 'old'", true),
        ("REPLACE INTO dialogues (corpus, dialogue) VALUES ('old', 1), ('old', 2)", false),
    ] {
        let sandbox = create_sheet(Sandbox::new());
        fill_sheet(&sandbox, "old");
        sandbox.query_rows("CALL import_ratings('filled.csv')");
        match is_other_client {
            true => sandbox.open_connection().execute_batch(removal).unwrap(),
            false => drop(sandbox.query_rows(removal)),
        }
        assert_eq!(count_wins(&sandbox), "0.0 2.0", "{removal}");
        let texts = "SELECT group_concat(transcript, '; ' ORDER BY dialogue)
                     FROM preferences JOIN rated_dialogues USING (corpus, dialogue)";
        assert_eq!(
            sandbox.query_value(texts),
            "a: Worn and worth 1; a: Torn and worth 2",
            "{removal}"
        );
    }
}

#[test]
fn a_sheet_can_be_imported_after_its_corpus_was_replaced() {
    let sandbox = create_sheet(Sandbox::new());
    fill_sheet(&sandbox, "old");
    sandbox.query_rows(
        "CALL import_corpus('old', 'new.csv', replace => true); CALL import_ratings('filled.csv')",
    );
    assert_eq!(count_wins(&sandbox), "0.0 2.0");
    sandbox.query_rows(REIMPORT);
    assert_eq!(count_wins(&sandbox), "2.0 0.0");
}

#[test]
fn renaming_a_corpus_updates_its_ratings() {
    let sandbox = create_sheet(Sandbox::new());
    fill_sheet(&sandbox, "old");
    sandbox.query_rows(
        "CALL import_ratings('filled.csv'); UPDATE corpora SET name = 'a' WHERE name = 'old'",
    );
    sandbox
        .open_connection()
        .execute_batch("UPDATE corpora SET name = 'b' WHERE name = 'new'")
        .unwrap();
    assert_eq!(
        sandbox.query_rows(
            "CALL import_ratings('filled.csv', 'Ann'); SELECT corpus, against, wins FROM win_rates"
        ),
        [json!({"corpus": "a", "against": "b", "wins": 2})]
    );
}

#[test]
fn two_sheets_with_one_path_need_a_rater() {
    let sandbox = create_sheet(Sandbox::new());
    fill_sheet(&sandbox, "old");
    sandbox.query_rows("CALL import_ratings('filled.csv')");
    fill_sheet(&sandbox, "new");
    assert_contains(&sandbox.expect_error("CALL import_ratings('filled.csv')"), "add rater =>");
    assert_eq!(count_wins(&sandbox), "2.0 0.0");
    assert_eq!(
        sandbox.query_rows("CALL import_ratings('filled.csv', rater => 'Bo')")[0]["ties"],
        2
    );
    assert_eq!(
        sandbox.query_rows("CALL import_ratings('filled.csv', rater => 'filled.csv')")[0]["losses"],
        2
    );
}

#[test]
fn a_corrected_score_stays_while_the_text_and_the_rubric_are_the_same() {
    let server = Server::start_with_script(respond_with_score);
    let sandbox = create_sheet(server.create_sandbox());
    let list_scores = |sql: &str| {
        sandbox.query_value(&format!(
            "{sql} {JUDGE} SELECT group_concat(score, ' ' ORDER BY dialogue) FROM scores"
        ))
    };
    assert_eq!(list_scores(""), "1.0 2.0");
    assert_eq!(sandbox.query_value("SELECT count(*) FROM score_corrections"), 0);
    sandbox
        .open_connection()
        .execute_batch("UPDATE scores SET score = 5, note = 'Kind' WHERE dialogue = '1'")
        .unwrap();
    assert_eq!(list_scores(""), "5.0 2.0");
    assert_eq!(list_scores(REIMPORT), "5.0 2.0");
    assert_eq!(sandbox.query_value("SELECT note FROM scores WHERE dialogue = '1'"), "Kind");
    assert_eq!(
        list_scores("UPDATE utterances SET text = 'Now worth 3' WHERE corpus = 'old';"),
        "3.0 3.0"
    );
    assert_eq!(list_scores(REIMPORT), "5.0 2.0");
    assert_eq!(list_scores("UPDATE rubrics SET best = best || '!';"), "1.0 2.0");
    assert_eq!(list_scores("UPDATE rubrics SET best = rtrim(best, '!');"), "5.0 2.0");
    let retype = "DELETE FROM scores WHERE dialogue = '2'; INSERT INTO scores VALUES ('old', '2', NULL, 'empathy', 4, NULL);";
    assert_eq!(list_scores(retype), "5.0 4.0");
    assert_eq!(list_scores("DELETE FROM score_corrections;"), "1.0 2.0");
}

#[test]
fn an_empty_import_replaces_nothing() {
    let sandbox = Sandbox::new();
    sandbox.query_rows("CALL import_sample('s')");
    sandbox.write_file("header.csv", "dialogue,speaker,text\n");
    for source in ["'header.csv'", "(SELECT dialogue, speaker, text FROM utterances WHERE 0)"] {
        assert_contains(
            &sandbox.expect_error(&format!("CALL import_corpus('s', {source}, replace => true)")),
            "empty",
        );
        assert_eq!(sandbox.query_value("SELECT count(*) FROM utterances"), 192);
    }
}

#[test]
fn a_computed_result_never_replaces_an_imported_or_handwritten_one() {
    let server = Server::start_with_script(|_| reply_with_text("I like the sea."));
    let sandbox = server.create_sandbox();
    add_run(&sandbox, "typed", &["Hello"]);
    sandbox.query_rows(
        "CALL import_sample('s'); CALL import_sample('logs', sample => 'support'); CALL import_lexicon('words', (SELECT 'dog' AS term));
         INSERT INTO scenarios (scenario_set, name, goal) VALUES ('typed', 'cancel', 'Cancel an order');
         CALL import_personas('people', (SELECT 'I sing.' AS text)); CALL import_personas('others', (SELECT 'I ski.' AS text))",
    );
    for call in [
        "simulate('logs', 's', model => 'test:m'",
        "simulate('typed', 's', model => 'test:m'",
        "debias('people', 'others', model => 'test:m'",
        "resample('people', 'others'",
        "draw_scenarios('typed', 'logs', model => 'test:m'",
        "train_topics('words', 's', topics => 2",
        "optimize_prompt('none', 's', model => 'test:m', features => 'length', dialogues => 2",
    ] {
        assert_contains(
            &sandbox.expect_error(&format!("CALL {call}, replace => true)")),
            "a computed one cannot replace it",
        );
    }
    assert_eq!(server.count_requests(), 0);
    assert_eq!(sandbox.query_value("SELECT count(*) FROM utterances WHERE corpus = 'logs'"), 256);
}

#[test]
fn the_origin_of_a_result_does_not_depend_on_the_log_of_calls() {
    let sandbox =
        Server::start_with_script(|_| reply_with_text("Get a refund for a lamp.")).create_sandbox();
    let train = "CALL train_topics('themes', 'logs', topics => 2, replace => true)";
    let draw = "CALL draw_scenarios('drawn', 'logs', 2, model => 'test:m', replace => true)";
    sandbox
        .query_rows(&format!("CALL import_sample('logs', sample => 'support'); {train}; {draw}"));
    assert_eq!(sandbox.query_rows(&format!("DELETE FROM runs; {train}; {draw}")).len(), 2);
    sandbox.query_rows(
        "CALL import_lexicon('themes', (SELECT 'dog' AS term), replace => true);
         DELETE FROM scenarios; INSERT INTO scenarios (scenario_set, name, goal) VALUES ('drawn', 'a', 'A')",
    );
    for call in [train, draw] {
        assert_contains(&sandbox.expect_error(call), "a computed one cannot replace it");
    }
}

#[test]
fn judging_preserves_a_corrected_check_result() {
    let sandbox = Server::start_with_script(|_| reply_with_text("Yes")).create_sandbox();
    add_run(&sandbox, "run", &["Hello", "Go away"]);
    let judge = "CALL judge('run', '', 'test:j'); SELECT group_concat(passed, ' ' ORDER BY dialogue) FROM check_results";
    sandbox.query_rows("INSERT INTO run_checks VALUES ('run', '', 'polite', 'llm_rubric', 'The assistant is polite', 0)");
    assert_eq!(sandbox.query_value(judge), "1 1");
    assert_eq!(
        sandbox.query_value(&format!(
            "UPDATE check_results SET passed = 0 WHERE dialogue = '2'; {judge}"
        )),
        "1 0"
    );
    assert_eq!(
        sandbox.query_value("CALL drop_corpus('run'); SELECT count(*) FROM score_corrections"),
        1
    );
}

#[test]
fn an_unusable_result_replaces_nothing() {
    let server = Server::start_with_script(|request| {
        reply_with_text(request.body["model"].as_str().unwrap().trim_start_matches('_'))
    });
    let sandbox = server.create_sandbox();
    sandbox.write_file("valid.txt", "1 hi !\thello , how are you ?\n");
    sandbox.query_rows("CALL import_sample('s')");
    for (call, usable, unusable, expected) in [
        (
            "simulate('run', 's', 'none', dialogues => 2, turns => 2, model =>",
            "'test:Hi'",
            "'test:I cannot say.'",
            "refusal",
        ),
        (
            "evaluate_replies('replies', 'valid.txt', model =>",
            "'test:Hi'",
            "'test:_'",
            "every reply is empty",
        ),
        (
            "train_lexicon('l',",
            "(SELECT text, position FROM utterances)",
            "(SELECT text, 1 FROM utterances)",
            "nothing to learn",
        ),
    ] {
        sandbox.query_rows(&format!("CALL {call} {usable})"));
        assert_contains(
            &sandbox.expect_error(&format!("CALL {call} {unusable}, replace => true)")),
            expected,
        );
    }
    assert_eq!(sandbox.query_value("SELECT count(*) FROM utterances WHERE text = 'Hi'"), 5);
}

#[test]
fn an_export_that_may_be_the_only_copy_is_not_overwritten() {
    let sandbox = Sandbox::new();
    sandbox.query_rows("CALL import_sample('a'); CALL import_sample('b', sample => 'support'); CALL export_corpus('a', 'x.jsonl')");
    let empty = "DELETE FROM dialogues WHERE corpus = 'a'; CALL export_corpus('a', 'x.jsonl')";
    assert_contains(&sandbox.expect_error(empty), "has no turns");
    assert_contains(
        &sandbox.expect_error("CALL drop_corpus('a'); CALL export_corpus('b', 'x.jsonl')"),
        "replace => true",
    );
    assert_eq!(std::fs::read_to_string(sandbox.get_path("x.jsonl")).unwrap().lines().count(), 12);
}

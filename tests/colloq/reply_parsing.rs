//! The replies of judges, bots and writers are parsed correctly or rejected.

use serde_json::{Value, json};

use crate::import::assert_contains;
use crate::judge::add_run;
use crate::server::{
    Answer, Server, reply_with_error, reply_with_json, reply_with_text, start_switchable_server,
};
use crate::support::Sandbox;
use crate::target::{add_personas, format_simulate_call, is_bot};

pub const JUDGE: &str = "CALL judge('bot', 'empathy', 'test:j', concurrency => 1)";
pub const SCORES: &str =
    "SELECT json_group_array(score) FROM (SELECT score FROM scores ORDER BY dialogue)";
const PAIRWISE: &str = "CALL judge('new', 'empathy', 'test:j', against => 'old')";

/// A judge that gives the answer with the index that follows `reply` in the dialogue.
fn start_indexed_judge(answers: &'static [&str]) -> (Server, Sandbox) {
    let server = Server::start_with_script(|request| {
        let (_, rest) = request.get_last_message().split_once("\"reply ").unwrap();
        reply_with_text(answers[rest[..1].parse::<usize>().unwrap()])
    });
    let sandbox = server.create_sandbox();
    let replies: Vec<_> = (0..answers.len()).map(|index| format!("reply {index}")).collect();
    add_run(&sandbox, "bot", &replies.iter().map(String::as_str).collect::<Vec<_>>());
    (server, sandbox)
}

/// A sandbox with one persona, whose model always says `user_text` to the bot.
pub fn start_bot(
    user_text: &'static str,
    answer: impl Fn() -> Answer + Send + Sync + 'static,
) -> (Server, Sandbox) {
    let server = Server::start_with_script(move |request| {
        if is_bot(request) { answer() } else { reply_with_text(user_text) }
    });
    let sandbox = server.create_sandbox();
    add_personas(&sandbox, 1);
    (server, sandbox)
}

pub fn get_bot_turn(sandbox: &Sandbox) -> (Value, Value) {
    let turn = &sandbox.query_rows("SELECT text, meta FROM utterances WHERE position = 2")[0];
    (turn["text"].clone(), serde_json::from_str(turn["meta"].as_str().unwrap()).unwrap())
}

#[test]
fn a_list_marker_or_a_scale_is_not_the_score() {
    let (server, sandbox) = start_indexed_judge(&[
        "1. Tone: warm.\n2. Clear.\nScore: 5",
        "Scale: 1 (cold) to 5 (warm). I give 4.",
    ]);
    assert_eq!(sandbox.query_value(&format!("{JUDGE}; {SCORES}")), "[5.0,4.0]");
    assert_eq!(server.count_requests(), 2);
}

#[test]
fn a_score_may_be_a_fraction_a_decimal_or_a_sentence() {
    let (_, sandbox) = start_indexed_judge(&["4 out of 5", "4.0", "I would rate this a 4."]);
    assert_eq!(sandbox.query_value(&format!("{JUDGE}; {SCORES}")), "[4.0,4.0,4.0]");
}

#[test]
fn a_score_on_another_scale_is_requested_again_and_then_unjudged() {
    let (server, sandbox) = start_indexed_judge(&["3", "4/10"]);
    assert_eq!(sandbox.query_rows(JUDGE)[0]["unjudged"], 1);
    assert_eq!(sandbox.query_value(SCORES), "[3.0,null]");
    assert_eq!(server.count_requests(), 1 + 4);
    assert!(
        server.list_requests()[2].get_last_message().ends_with("only one of these: 1, 2, 3, 4, 5")
    );
}

#[test]
fn judge_requests_specify_json_output() {
    let (server, sandbox) = start_indexed_judge(&[r#"{"answer": "2"}"#]);
    assert_eq!(sandbox.query_value(&format!("{JUDGE}; {SCORES}")), "[2.0]");
    let format = &server.list_requests()[0].body["response_format"];
    assert_eq!(
        (&format["type"], &format["json_schema"]["strict"]),
        (&json!("json_schema"), &json!(true))
    );
    assert_eq!(
        format["json_schema"]["schema"]["properties"]["answer"]["enum"],
        json!(["1", "2", "3", "4", "5"])
    );
    sandbox.query_rows("SELECT llm('test:j', '\"reply 0')");
    assert!(server.list_requests()[1].body.get("response_format").is_none());
}

#[test]
fn a_rejected_response_format_is_omitted_from_later_requests() {
    for (status, message, rejection_count) in [
        (400, "'response_format' of type 'json_schema' is not supported with this model.", 1),
        (422, "Unprocessable", 1),
        (500, "failed to parse grammar", 1),
        // This may be transient, so each of the three requests tries twice.
        (500, "Internal error", 6),
    ] {
        let server =
            Server::start_with_script(move |request| match request.body.get("response_format") {
                Some(_) => reply_with_error(status, message),
                None => reply_with_text("4"),
            });
        let sandbox = server.create_sandbox();
        add_run(&sandbox, "bot", &["a", "b", "c"]);
        assert_eq!(sandbox.query_value(&format!("{JUDGE}; {SCORES}")), "[4.0,4.0,4.0]");
        assert_eq!(server.count_requests(), 3 + rejection_count, "{message}");
    }
}

#[test]
fn reasoning_is_kept_as_raw_and_never_scored() {
    let (_, sandbox) =
        start_indexed_judge(&["[THINK]Score: 1[/THINK]4", "<thinking>2</thinking>\n5"]);
    assert_eq!(sandbox.query_value(&format!("{JUDGE}; {SCORES}")), "[4.0,5.0]");
    for raw in ["[THINK]Be brief.[/THINK]Hello.", "<thinking>Be brief.</thinking>\nHello."] {
        let (_, sandbox) = start_bot("Hi", move || reply_with_text(raw));
        sandbox.query_rows(&format_simulate_call("turns => 2"));
        let (text, meta) = get_bot_turn(&sandbox);
        assert_eq!((text, &meta["raw"]), (json!("Hello."), &json!(raw)));
    }
}

#[test]
fn a_sentence_that_mentions_a_reasoning_tag_is_not_truncated() {
    let sentence = "Put your notes in <think> tags, then answer.";
    let (_, sandbox) = start_bot("Hi", move || reply_with_text(sentence));
    sandbox.query_rows(&format_simulate_call("turns => 2"));
    assert_eq!(get_bot_turn(&sandbox).0, sentence);
}

#[test]
fn a_reply_with_only_a_tool_call_is_a_turn() {
    let function = json!({"name": "find_order", "arguments": "{\"id\": 7}"});
    let message = json!({"content": null, "tool_calls": [{"id": "1", "type": "function", "function": function}]});
    let (server, sandbox) = start_bot("Hi", move || {
        reply_with_json(json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]}))
    });
    assert_eq!(sandbox.query_rows(&format_simulate_call("turns => 2"))[0]["target_errors"], 0);
    assert_eq!(get_bot_turn(&sandbox).0, "[Tool call: find_order]");
    assert_eq!(sandbox.query_rows("SELECT name, arguments FROM tool_calls"), [function]);
    assert_eq!(server.count_requests(), 2);
}

#[test]
fn mentioning_a_farewell_does_not_end_the_dialogue() {
    for (user_text, bot_text, end_reason) in [
        ("I never got to say goodbye to my dad", "It hurts not to say goodbye.", "turn_limit"),
        ("It was our last goodbye", "A goodbye is hard.", "turn_limit"),
        ("Can I pay you later", "Yes, we can bill you later", "turn_limit"),
        ("thanks for the help bye", "Goodbye, and have a nice day!", "goodbye"),
        ("That is all I had to say. Bye!", "Talk to you later.", "goodbye"),
    ] {
        let (_, sandbox) = start_bot(user_text, move || reply_with_text(bot_text));
        sandbox.query_rows(&format_simulate_call("turns => 4, method => 'paper'"));
        assert_eq!(
            sandbox.query_value("SELECT end_reason FROM dialogues"),
            end_reason,
            "{user_text}"
        );
    }
}

#[test]
fn a_pairwise_judge_may_answer_tie_or_name_the_conversation() {
    let server = Server::start_with_script(|request| {
        let (first, second) = request.get_last_message().split_once("Conversation B:").unwrap();
        reply_with_text(match (first.contains("Gladly"), second.contains("Gladly")) {
            (true, _) => "Conversation A",
            (_, true) => "Conversation B",
            _ => "Tie",
        })
    });
    let sandbox = server.create_sandbox();
    add_run(&sandbox, "new", &["Gladly", "Okay", "Okay", "Okay"]);
    add_run(&sandbox, "old", &["No", "Fine", "Fine", "Fine"]);
    let row = &sandbox.query_rows(PAIRWISE)[0];
    assert_eq!(
        json!([row["wins"], row["ties"], row["unjudged"], row["win_rate"]]),
        json!([1, 3, 0, 0.625])
    );
}

#[test]
fn an_unpaired_surrogate_becomes_a_replacement_character() {
    let body = r#"{"choices": [{"message": {"content": "\ud83d\ude00 \\ud83d \uDE00 \ud83d"}}]}"#;
    let server = Server::start_with_script(|_| Answer::Http(200, "", body.into()));
    assert_eq!(
        server.create_sandbox().query_value("SELECT llm('test:m', 'Hi')"),
        "😀 \\ud83d \u{fffd} \u{fffd}"
    );
}

#[test]
fn json_a_preamble_or_a_refusal_is_not_a_persona_sentence() {
    const GENERATE: &str =
        "CALL generate_personas('cast', count => 1, model => 'test:w', replace => true)";
    const SENTENCES: &str = "SELECT text FROM persona_sentences WHERE persona_set = 'cast'";
    let (server, set_reply) = start_switchable_server("I like the sea.");
    let sandbox = server.create_sandbox();
    let expected = sandbox.query_rows(&format!("{GENERATE}; {SENTENCES}"));
    assert!(expected.contains(&json!({"text": "I like the sea."})));
    sandbox.query_rows("CALL drop_replies('test:w')");
    for (text, kind) in [
        (r#"{"answer": "I like the hills."}"#, "JSON"),
        (r#"{"answer": "I like the hi"#, "JSON"),
        ("```json\n[\"I like the hills.\"]\n```", "JSON"),
        ("Sure, here is a sentence for you.", "a preamble"),
        ("My answer in one sentence:\nI like the hills.", "a preamble"),
        ("I’m sorry, but I can’t help with that.", "a refusal"),
        ("I cannot say.", "a refusal"),
    ] {
        set_reply(text);
        assert_contains(&sandbox.expect_error(GENERATE), kind);
        assert_eq!(sandbox.query_rows(SENTENCES), expected, "{text}");
    }
    // No rejected reply was cached.
    set_reply("I like the hills.");
    assert!(
        sandbox
            .query_rows(&format!("{GENERATE}; {SENTENCES}"))
            .contains(&json!({"text": "I like the hills."}))
    );
}

#[test]
fn a_refusal_is_not_stored_as_a_topic_or_scenario() {
    let sandbox = Server::start_with_script(|_| reply_with_text("I cannot say.")).create_sandbox();
    add_run(&sandbox, "logs", &["Yes"]);
    sandbox.query_rows("UPDATE dialogues SET topic = 'refunds'");
    assert_contains(
        &sandbox.expect_error("CALL summarize_topics('logs', 'test:m', replace => true)"),
        "a refusal",
    );
    assert_eq!(sandbox.query_value("SELECT topic FROM dialogues"), "refunds");
    assert_contains(
        &sandbox.expect_error("CALL draw_scenarios('s', 'logs', model => 'test:m')"),
        "a refusal",
    );
}

#[test]
fn a_judge_without_a_usable_answer_leaves_earlier_results() {
    const DEBIAS: &str = "CALL debias('clean', 'people', 'test:j', replace => true)";
    let (server, set_reply) = start_switchable_server("");
    let sandbox = server.create_sandbox();
    add_personas(&sandbox, 2);
    for (name, text) in [("bot", "Hello."), ("new", "Hi."), ("old", "Yo.")] {
        add_run(&sandbox, name, &[text]);
    }
    let count_sentences = "SELECT count(*) FROM persona_sentences WHERE persona_set = 'clean'";
    for (sql, answer, query, expected) in [
        (JUDGE, "4", SCORES, json!("[4.0]")),
        (PAIRWISE, "A", "SELECT outcome FROM preferences", json!(0.5)),
        (DEBIAS, "No", count_sentences, json!(2)),
    ] {
        set_reply(answer);
        sandbox.query_rows(&format!("{sql}; CALL drop_replies('test:j')"));
        set_reply("I cannot say.");
        let error = sandbox.expect_error(sql);
        assert!(error.contains("no usable answer") && error.contains("I cannot say."), "{error}");
        assert_eq!(sandbox.query_value(query), expected);
    }
    let compare = "CALL compare_bias('new', 'old', 'test:j', tb_model => 'none')";
    assert_contains(&sandbox.expect_error(compare), "no usable answer");
    set_reply("Yes");
    assert_contains(&sandbox.expect_error(DEBIAS), "would be empty, so the old one is kept");
    assert_eq!(sandbox.query_value(count_sentences), 2);
}

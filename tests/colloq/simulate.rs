//! Simulating the people of a corpus.

use serde_json::{Value, json};

use crate::server::{Answer, Request, Server, reply_with_error, reply_with_text};
use crate::support::{Sandbox, TINY_MODEL};

/// One dialogue, in which the first two turns have 1 word and the others 5.
const PAIR: &str = "CALL import_corpus('c',
    (SELECT 'd' AS dialogue, column1 AS speaker, column2 AS text FROM (VALUES
        ('ann', 'Hi'), ('bob', 'Hello'), ('ann', 'I keep bees at home'), ('bob', 'I would like that too'))),
    participants => (SELECT 'ann' AS speaker, 34 AS age, 'female' AS gender, 7 AS affect
                     UNION ALL SELECT 'bob', NULL, '{{ age }}', NULL), contains_pii => false);
    UPDATE dialogues SET topic = 'bees';";

/// Words that depend on all of the request, so that any change to a prompt shows in the dialogue.
fn respond_with_hash(request: &Request) -> Answer {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(request.body.to_string());
    reply_with_text(format!(
        "So n{} it is. We{} go.",
        hash % 100_000,
        " all".repeat(hash as usize % 3)
    ))
}

fn query_transcript(sandbox: &Sandbox, corpus: &str) -> Vec<Value> {
    sandbox.query_rows(&format!(
        "SELECT dialogue, topic, speaker, text FROM utterances JOIN dialogues USING (corpus, dialogue)
         WHERE corpus = '{corpus}' ORDER BY dialogue, position"
    ))
}

#[test]
fn the_papers_prompts_are_filled_from_the_survey() {
    let server = Server::start_with_script(|_| reply_with_text("One two three."));
    let sandbox = server.create_sandbox();
    sandbox.query_rows(&format!("{PAIR} CALL simulate('s', 'c', 'paper', 'test:m', turns => 3)"));
    let rest = "You should not explicitly say that you have these characteristics, but your conversation should be \
                typical of someone with these characteristics. Please try to use informal language, the way people \
                talk casually. Please say at most one or two sentences per turn.";
    let opening = "Talk about whatever you like, just imagine you have met someone at a social event and you're \
                   getting to know each other. If it fits the conversation, you should talk about one of the \
                   following topics: bees.";
    let ann = format!(
        "Imagine that you are a female and 34 years old. You feel moderately positive feelings. {rest}"
    );
    let texts: Vec<_> = server.list_requests().iter().map(Request::join_messages).collect();
    assert_eq!(texts[0], format!("{ann}\n{opening}"));
    assert_eq!(texts[1], format!("Imagine that you are a {{{{ age }}}}. {rest}\nOne two three."));
    assert_eq!(texts[2..], [format!("{ann}\n{opening}\nOne two three.\nOne two three.")]);
    assert_eq!(
        sandbox.query_value("SELECT group_concat(speaker) FROM utterances WHERE corpus = 's'"),
        "ann,bob,ann"
    );
}

#[test]
fn the_protocol_decides_which_turns_are_scored() {
    let sandbox = Server::start_with_script(|_| reply_with_text("One two three.")).create_sandbox();
    sandbox.query_rows(PAIR);
    for (protocol, human_mean) in [("held_out", 1.0), ("paper", 3.0)] {
        let row = &sandbox.query_rows(&format!(
            "CALL simulate('{protocol}', 'c', 'none', 'test:m', turns => 6, protocol => '{protocol}');
             CALL compare('c', '{protocol}', features => 'length')"
        ))[0];
        assert_eq!((&row["human_mean"], &row["simulated_mean"]), (&json!(human_mean), &json!(3.0)));
        assert_eq!(row["simulated_tokens"], if protocol == "paper" { 24 } else { 8 });
    }
}

#[test]
fn a_run_is_identified_by_its_inputs() {
    let server = Server::start_with_script(|request| {
        if request.body["model"] == "gone" {
            reply_with_error(404, "no such model")
        } else {
            respond_with_hash(request)
        }
    });
    let sandbox = server.create_sandbox();
    let call = |extra_arguments: &str| {
        format!("CALL simulate('s', 'c', 'none', turns => 2, {extra_arguments})")
    };
    sandbox.query_rows(&(PAIR.to_owned() + &call("model => 'test:m'")));
    let first = query_transcript(&sandbox, "s");

    sandbox.query_rows(&call("model => 'test:m', concurrency => 3"));
    assert_eq!(server.count_requests(), 2);
    assert!(
        sandbox.expect_error(&call("model => 'test:m', seed => 1")).contains("seed was 0, now 1")
    );
    assert!(
        sandbox
            .expect_error(&format!("BEGIN; {}", call("model => 'test:m'")))
            .contains("inside a transaction")
    );
    sandbox.expect_error(&call("model => 'test:gone', replace => true"));
    assert_eq!(query_transcript(&sandbox, "s"), first);

    sandbox.query_rows(&call("model => 'test:m', seed => 1, replace => true"));
    assert_ne!(query_transcript(&sandbox, "s"), first);
    assert_eq!(sandbox.query_value("SELECT group_concat(name) FROM corpora"), "c,s");
}

/// Simulates the sample, and then a copy with other words in the held-out turns, from the import on.
fn assert_held_out_turns_are_unseen(
    sandbox: impl Fn() -> Sandbox,
    model: &str,
    methods: &[&str],
    before: &str,
) {
    let results = ["", "held out", "seen"].map(|changed| {
        let sandbox = sandbox();
        let is_in_run = "dialogue IN (SELECT dialogue FROM dialogues WHERE corpus = 'sample' LIMIT 2)";
        let test = match changed {
            "held out" => "position <= 4",
            "seen" => "position > 4",
            _ => "false",
        };
        sandbox.query_rows(&format!(
            "CALL import_sample('sample');
             CALL import_corpus('c', (SELECT dialogue, speaker,
                 iif({is_in_run} AND {test}, 'Zebras, zebras! I hate ' || position || ' awful zebras?', text) AS text
                 FROM utterances WHERE corpus = 'sample'));
             {before}"
        ));
        let run = |method: &&str| {
            sandbox.query_rows(&format!(
                "CALL simulate('{method}', 'c', '{method}', '{model}', turns => 4, max_tokens => 24,
                    among => (SELECT dialogue FROM dialogues WHERE corpus = 'c' AND {is_in_run}))"
            ));
            query_transcript(&sandbox, method)
        };
        methods.iter().map(run).collect::<Vec<_>>()
    });
    assert_eq!(results[0], results[1]);
    assert!(
        results[0]
            .iter()
            .zip(&results[2])
            .all(|(plain, changed)| plain.len() == 8 && plain != changed)
    );
}

#[test]
fn held_out_turns_do_not_affect_remote_model_output() {
    let server = Server::start_with_script(respond_with_hash);
    // Both of these read the held-out turns, and store what they make of them.
    let before = "CALL summarize_topics('c', 'test:m'); CALL extract_features('c')";
    assert_held_out_turns_are_unseen(
        || server.create_sandbox(),
        "test:m",
        &["paper", "grounded"],
        before,
    );
}

#[test]
#[ignore = "needs a real model"]
fn held_out_turns_do_not_affect_local_model_output() {
    assert_held_out_turns_are_unseen(
        Sandbox::new,
        TINY_MODEL,
        &["grounded"],
        "CALL extract_features('c')",
    );
}

#[test]
fn a_topic_has_at_most_four_words_and_comes_from_turns_51_to_70() {
    let server = Server::start_with_script(|_| reply_with_text("\"Keeping bees on the roof.\""));
    let rows = server.create_sandbox().query_rows(
        "CALL import_corpus('c', (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 80)
             SELECT 'd' AS dialogue, i % 2 AS speaker, 't' || i AS text FROM n));
         UPDATE dialogues SET meta = '{\"error\": 404}';
         CALL summarize_topics('c', 'test:m');
         SELECT dialogue, topic, meta ->> 'error' AS error FROM dialogues",
    );
    assert_eq!(rows, [json!({"dialogue": "d", "topic": "Keeping bees", "error": 404})]);
    let expected: Vec<_> = (51..=70).map(|turn| format!("t{turn}")).collect();
    assert!(
        server.list_requests()[0]
            .get_last_message()
            .ends_with(&format!("or less:\n\n{}", expected.join("\n")))
    );
}

#[test]
fn grounded_speakers_reject_assistant_style_candidates_and_are_marked_as_steered() {
    let server =
        Server::start_with_script(|request| match request.body["seed"].as_u64().unwrap() % 3 {
            0 => reply_with_text("As an AI, I am happy to help."),
            _ => respond_with_hash(request),
        });
    let sandbox = server.create_sandbox();
    sandbox.query_rows("CALL import_sample('c'); CALL simulate('s', 'c', model => 'test:m', dialogues => 4, turns => 8, candidates => 4)");
    assert_eq!(
        sandbox
            .query_value("SELECT sum(text NOT LIKE '%an AI%') FROM utterances WHERE corpus = 's'"),
        32
    );
    let steered = sandbox.query_value(
        "CALL compare('c', 's'); SELECT group_concat(feature) FROM last_result WHERE steered",
    );
    assert_eq!(steered, "length,formality,affect,topic");
}

#[test]
fn grounded_speakers_drop_the_notes_that_a_chat_model_imitates() {
    let server = Server::start_with_script(|request| {
        let seed = request.body["seed"].as_u64().unwrap();
        match seed % 3 {
            0 => reply_with_text("[Say about 12 words.]"),
            1 => reply_with_text(format!("[I counted n{seed} sheep.]")),
            _ => reply_with_text(format!("[A new scene] I counted n{seed} sheep.")),
        }
    });
    let sandbox = server.create_sandbox();
    sandbox.query_rows(&format!("{PAIR} CALL simulate('s', 'c', model => 'test:m', turns => 12)"));
    let clean = "SELECT sum(text GLOB 'I counted n* sheep.') FROM utterances WHERE corpus = 's'";
    assert_eq!(sandbox.query_value(clean), 12);
}

#[test]
fn grounded_targets_are_recorded_and_a_surveys_topic_is_used() {
    let server = Server::start_with_script(respond_with_hash);
    let sandbox = server.create_sandbox();
    sandbox.query_rows(&format!(
        "{PAIR} UPDATE participants SET meta = '{{\"Assigned topic\": \"bee keeping\"}}';
         UPDATE dialogues SET topic = NULL; CALL simulate('s', 'c', model => 'test:m', turns => 2)"
    ));
    assert_eq!(
        sandbox.query_value("SELECT topic FROM dialogues WHERE corpus = 's'"),
        "bee keeping"
    );
    let aim =
        "SELECT meta ->> '$.grounding.targets[1].length' > 0 FROM dialogues WHERE corpus = 's'";
    assert_eq!(sandbox.query_value(aim), 1);
}

#[test]
fn long_dialogues_keep_the_speaker_in_a_prompt_of_bounded_size() {
    let server = Server::start_with_script(|request| {
        reply_with_text(format!("n{} ", request.body["seed"]).repeat(3) + &"la ".repeat(60))
    });
    let sandbox = server.create_sandbox();
    sandbox.query_rows(&format!(
        "{PAIR} CALL simulate('s', 'c', model => 'test:m', turns => 200, candidates => 1)"
    ));
    assert_eq!(sandbox.query_value("SELECT count(*) FROM utterances WHERE corpus = 's'"), 200);
    for text in server.list_requests().iter().map(Request::join_messages) {
        assert!(
            text.len() < 6000
                && text.contains("I keep bees at home")
                && text.contains("Topic: bees"),
            "{text}"
        );
    }
}

/// Speakers say 3 words if told to be brief, 9 if told the paper's sentence, and else 20.
fn respond_with_instructed_length(request: &Request) -> Answer {
    match request.join_messages() {
        text if text.contains("Write one short instruction") => {
            reply_with_text("Always be very brief. Thanks.")
        }
        text if text.contains("be very brief") => reply_with_text("la ".repeat(3)),
        text => reply_with_text("la ".repeat(if text.contains("one or two sentences") {
            9
        } else {
            20
        })),
    }
}

const THREE_WORD_TURNS: &str = "CALL import_corpus('c', (WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 23)
    SELECT i / 4 AS dialogue, (i / 4) || '-' || (i % 2) AS speaker, 'a b c' AS text FROM n)); UPDATE dialogues SET topic = 'x';";

#[test]
fn the_search_keeps_better_candidates_and_validates_them_on_new_speakers() {
    let server = Server::start_with_script(respond_with_instructed_length);
    let sandbox = server.create_sandbox();
    sandbox.query_rows(&format!(
        "{THREE_WORD_TURNS} CALL optimize_prompt('best', 'c', slots => 'length', features => 'length', model => 'test:m', turns => 2)"
    ));
    let trials = sandbox.query_value(
        "SELECT group_concat(format('%s %.2f %d', stage, score, kept), ', ') FROM prompt_trials",
    );
    assert_eq!(
        trials,
        "start 2.00 1, search 0.00 1, search 5.67 0, confirm 2.00 1, confirm 0.00 1"
    );
    let chosen = sandbox.query_rows("SELECT text, origin FROM prompt_slots WHERE prompt = 'best' AND slot = 'length' AND chosen");
    assert_eq!(chosen, [json!({"text": "Always be very brief.", "origin": "model, round 1"})]);
    assert!(server.list_requests().iter().any(|request| {
        request.get_last_message().contains("far too long. It overuses these words: la")
    }));
    let speakers =
        "SELECT count(DISTINCT speaker) FROM participants JOIN prompt_trials USING (corpus)";
    assert_eq!(sandbox.query_value(&format!("{speakers} WHERE stage <> 'confirm'")), 6);
    assert_eq!(sandbox.query_value(speakers), 12);

    sandbox.query_rows("CALL simulate('s', 'c', method => 'best', model => 'test:m', turns => 2)");
    assert_eq!(
        sandbox.query_value("SELECT max(word_count(text)) FROM utterances WHERE corpus = 's'"),
        3
    );
}

#[test]
fn the_formality_experiment_tries_the_papers_three_prompts() {
    let sandbox = Server::start_with_script(respond_with_instructed_length).create_sandbox();
    let rows = sandbox.query_rows(&format!(
        "{THREE_WORD_TURNS} CALL formality_experiment('c', model => 'test:m', turns => 2)"
    ));
    assert_eq!(rows.iter().map(|row| &row["prompt"]).collect::<Vec<_>>(), ["A", "B", "C"]);
}

#[test]
#[ignore = "needs the default model"]
fn the_demo_simulates_users_of_both_methods_against_a_bot() {
    let output = Sandbox::new()
        .build_command()
        .args(["-c", "CALL demo(dialogues => 3, turns => 4)"])
        .output()
        .unwrap();
    let output_text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for part in ["assistant", "conversation_auc", "colloq's default", "model-written"] {
        assert!(output_text.contains(part), "{output_text}");
    }
}

#[test]
#[ignore = "needs a real model"]
fn coherence_is_null_when_real_turns_are_unrelated() {
    let coherence = |text: &str| {
        Sandbox::new().query_value(&format!(
            "CALL import_corpus('c', (SELECT d.key AS dialogue, t.key % 2 AS speaker, {text} AS text
                FROM json_each('[\"cats\", \"tax\", \"rain\", \"jazz\"]') AS d, json_each('[1, 2, 3, 4]') AS t));
             CALL detect('c', 'c'); SELECT coherence FROM last_result"
        ))
    };
    assert_eq!(coherence("d.value"), 1.0);
    assert_eq!(coherence("iif(t.key % 2, 'cats', 'tax')"), Value::Null);
}

//! The formats of particular corpora and lexica.

use serde_json::json;

use crate::import::{TRANSCRIPT, assert_contains, capture_notes, create_sandbox_with_files};
use crate::support::Sandbox;

#[test]
fn candor_reads_in_both_layouts() {
    let transcript = "turn_id,speaker,start,stop,utterance\n0,5e77,1.5,2,Hi\n1,5f01,2.5,3,Hello\n";
    let survey = ",user_id,partner_id,convo_id,sex,age,affect,overall_affect\n0,5e77,5f01,u1,female,34.0,2,8.0\n1,5f01,5e77,u1,male,,3,\n";
    let sandbox = create_sandbox_with_files(&[
        ("a/u1/transcription/transcript_audiophile.csv", transcript),
        ("a/u1/survey.csv", survey),
        ("a/u2/survey.csv", survey),
        ("a/.DS_Store", ""),
        ("b/raw/u1/transcription/transcript_backbiter.csv", transcript),
        ("b/survey.tsv", &survey.replace(',', "\t")),
    ]);
    assert_contains(
        &capture_notes(&sandbox, "CALL import_corpus('a', 'a')"),
        "directories with no transcript_audiophile.csv: 1 (u2)",
    );
    assert_contains(
        &sandbox.expect_error("CALL import_corpus('b', 'b')"),
        "no conversation in b has a transcript_audiophile.csv",
    );
    sandbox.query_rows("CALL import_corpus('b', 'b', transcript => 'backbiter')");
    for corpus in ["a", "b"] {
        let found = sandbox.query_rows(&format!(
            "SELECT text, u.meta ->> 'start' AS start, age, gender, affect
             FROM utterances AS u JOIN participants USING (corpus, dialogue, speaker) WHERE corpus = '{corpus}'"
        ));
        let first = json!({"text": "Hi", "start": 1.5, "age": 34, "gender": "female", "affect": 8});
        let second =
            json!({"text": "Hello", "start": 2.5, "age": null, "gender": "male", "affect": null});
        assert_eq!(found, [first, second]);
    }
}

#[test]
fn convokit_orders_replies_and_reports_bad_links() {
    let utterances = r#"{"id": "b", "conversation_id": "a", "speaker": "y", "text": "two", "reply-to": "a", "meta": {"score": NaN}}
{"id": "a", "conversation_id": "a", "speaker": "x", "text": "one", "reply-to": null}
{"id": "c", "conversation_id": "a", "speaker": "x", "text": "three", "reply-to": "c"}
{"id": "d", "conversation_id": "a", "speaker": "y", "text": "four", "reply-to": "gone"}"#;
    let speakers = r#"{"x": {"meta": {"demographics": {"age": 43, "gender": "male"}}}}"#;
    let sandbox = create_sandbox_with_files(&[
        ("k/utterances.jsonl", utterances),
        ("k/speakers.json", speakers),
    ]);
    let notes = capture_notes(&sandbox, "CALL import_corpus('c', 'k')");
    assert_contains(&notes, "reply links that form a loop: 1 (k/utterances.jsonl, line 3)");
    assert_contains(&notes, "reply links that lead out of their conversation: 1");
    assert_eq!(sandbox.query_value(TRANSCRIPT), "a/x: one | a/y: two | a/x: three | a/y: four");
    assert_eq!(sandbox.query_value("SELECT age || gender FROM participants"), "43male");
}

#[test]
fn convokit_reads_a_legacy_dump() {
    let utterances = r#"[{"id": 2, "root": 1, "user": "x", "text": "late", "reply_to": null, "timestamp": 10},
                         {"id": 1, "root": 1, "user": "x", "text": "early", "reply_to": null, "timestamp": 9}]"#;
    let sandbox = create_sandbox_with_files(&[
        ("k/utterances.json", utterances),
        ("k/users.json", r#"{"x": {"sex": "FEMALE"}}"#),
    ]);
    assert_eq!(
        sandbox.query_value(&format!("CALL import_corpus('c', 'k'); {TRANSCRIPT}")),
        "1/x: early | 1/x: late"
    );
    assert_eq!(sandbox.query_value("SELECT gender FROM participants"), "female");
}

#[test]
fn chat_logs_keep_speech_and_roles() {
    let openai = r#"{"messages": [{"role": "system", "content": "Be kind"}, {"role": "user", "content": [{"type": "text", "text": "Look"}, {"type": "image_url"}]}, {"role": "assistant", "tool_calls": []}, {"role": "tool", "content": "{}"}, {"role": "assistant", "content": "A cat"}]}"#;
    let sharegpt = r#"[{"id": 1, "conversations": [{"from": "human", "value": "Look"}, {"from": "gpt", "value": "A cat"}]}]"#;
    let table = "chat_id,role,content\n1,System,Be kind\n1,User,Look\n1,Assistant,A cat\n";
    let transcript_query = "SELECT group_concat(role || ': ' || text, ' | ') FROM utterances";
    for file in [("a.jsonl", openai), ("b.json", sharegpt), ("c.csv", table)] {
        let found = create_sandbox_with_files(&[file])
            .query_value(&format!("CALL import_corpus('c', '{}'); {transcript_query}", file.0));
        assert_eq!(found, "user: Look | assistant: A cat");
    }
}

#[test]
fn chats_with_the_same_id_are_not_merged() {
    let chat = "{\"id\": \"x\", \"messages\": [{\"role\": \"user\", \"content\": \"Hi\"}]}\n";
    let found = create_sandbox_with_files(&[("a.jsonl", &chat.repeat(2))])
        .query_value(&format!("CALL import_corpus('c', 'a.jsonl'); {TRANSCRIPT}"));
    assert_eq!(found, "1/1_user: Hi | 2/2_user: Hi");
}

#[test]
fn convai2_starts_a_dialogue_when_the_line_number_resets() {
    let text = "1 your persona: i ski.\n2 partner's persona: i sew.\n3 hi\they\t\tno|hey\n1 __SILENCE__\thello\n";
    let sandbox =
        create_sandbox_with_files(&[("a.txt", text), ("b.txt", &format!("{text}oops\n"))]);
    let found = sandbox.query_value(&format!("CALL import_corpus('c', 'a.txt'); {TRANSCRIPT}"));
    assert_eq!(found, "1/1_partner: hi | 1/1_self: hey | 2/2_self: hello");
    assert_eq!(
        sandbox.query_value(
            "SELECT meta ->> '$.persona[0]' FROM participants WHERE speaker = '1_self'"
        ),
        "i ski."
    );
    assert_contains(&sandbox.expect_error("CALL import_corpus('d', 'b.txt')"), "b.txt, line 5");
}

#[test]
fn a_transcript_in_a_cell_is_split_into_turns() {
    let table = "user 1 personas,user 2 personas,Best Generated Conversation\nI bake.,I run.,\"User 1: Take\nflour\n[Later]\n*User 2:* Yum\n* User 1: Bye *\"";
    let found = create_sandbox_with_files(&[("a.csv", table)])
        .query_value(&format!("CALL import_corpus('c', 'a.csv'); {TRANSCRIPT}"));
    assert_eq!(found, "1/1_user1: Take\nflour | 1/1_user2: Yum | 1/1_user1: Bye");
}

pub fn import_terms(file: &str, content: &str) -> (serde_json::Value, String) {
    let sandbox = create_sandbox_with_files(&[(file, content)]);
    let notes = capture_notes(&sandbox, &format!("CALL import_lexicon('l', '{file}')"));
    let list =
        "SELECT kind || ': ' || group_concat(term || '=' || category || ':' || weight, ' | ')
                FROM lexicon_terms JOIN lexica ON name = lexicon";
    (sandbox.query_value(list), notes)
}

#[test]
fn common_dic_syntax_variants_are_parsed() {
    let dic = "%\t\r 01\tcare (Care Words)\r\t2  harm\r%\rabuse*\t\t1\rharm*   01 02\rkind of\t1\rcatch 22\t2\rabuse* 2\r";
    let expected = "dictionary: abuse*=care:1.0 | abuse*=harm:1.0 | catch 22=harm:1.0 | harm*=care:1.0 | harm*=harm:1.0 | kind of=care:1.0";
    assert_eq!(import_terms("a.dic", dic), (expected.into(), String::new()));
}

#[test]
fn every_dic_entry_that_is_not_applied_is_reported_with_its_line() {
    let (found, notes) = import_terms(
        "a.dic",
        "%\n1 a\n%\nlike\t(2 7)10/11\t1\nkind\t<of>10/11\n(do not) like\t1\nodd\t9\nlone\n",
    );
    assert_eq!(found, "dictionary: like=a:1.0");
    assert_eq!(notes.lines().count(), 5, "{notes}");
    for (note, line) in notes.lines().zip(4..) {
        assert_contains(note, &format!("(a.dic, line {line})"));
    }
}

#[test]
fn an_encrypted_or_binary_dic_is_an_error() {
    for content in [&b"\x8f\x00\xfe%\n"[..], b"U2FsdGVkX1+vupppZksvRf5pq5g5XjFRlipRkwB0K1Y="] {
        let sandbox = Sandbox::new();
        sandbox.write_file("a.dic", content);
        assert_contains(&sandbox.expect_error("CALL import_lexicon('l', 'a.dic')"), "encrypted");
    }
}

#[test]
fn other_lexicon_formats_are_detected_by_content() {
    for (file, content, expected) in [
        ("a.dicx", "DicTerm,A,B\nhoop*,X,\nnet,,0.5\n", "dictionary: hoop*=A:1.0 | net=B:0.5"),
        (
            "a.tsv",
            "help\tchore\tlend_a_hand\npet\tdog\n",
            "dictionary: chore=help:1.0 | dog=pet:1.0 | lend a hand=help:1.0",
        ),
        ("a.txt", "bad\t-2\ncool stuff\t3\n", "weighted: bad=l:-2.0 | cool stuff=l:3.0"),
        (
            "a.csv",
            "term,weight\n\"\"\"\",1\n\",\",2\n*,3\n",
            "weighted: \"=l:1.0 | *=l:3.0 | ,=l:2.0",
        ),
        ("a.csv", "Word;Score\na;1,234\nb;−1.234,5\n", "weighted: a=l:1.234 | b=l:-1234.5"),
    ] {
        assert_eq!(import_terms(file, content).0, expected);
    }
}

#[test]
fn an_ambiguous_comma_is_rejected() {
    let sandbox = create_sandbox_with_files(&[("a.csv", "term,weight\na,\"1,234\"\n")]);
    assert_contains(
        &sandbox.expect_error("CALL import_lexicon('l', 'a.csv')"),
        "a.csv, line 2: the comma in '1,234'",
    );
}

/// The directory was written by `Corpus.dump` of the convokit package.
#[test]
fn convokit_reads_what_convokit_writes_and_what_colloq_exports() {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/convokit-5.0.0");
    let sandbox = Sandbox::new();
    sandbox.query_rows(&format!(
        "CALL import_corpus('a', '{directory}'); CALL export_corpus('a', 'out', format => 'convokit'); CALL import_corpus('b', 'out')"
    ));
    for corpus in ["a", "b"] {
        let found = sandbox.query_rows(&format!(
            "SELECT topic, speaker, age, gender, text, u.meta ->> '$.tags.act[0]' AS act
             FROM utterances AS u JOIN participants USING (corpus, dialogue, speaker) JOIN dialogues USING (corpus, dialogue)
             WHERE corpus = '{corpus}' ORDER BY position"
        ));
        let first = json!({"topic": "coffee", "speaker": "ann", "age": 34, "gender": "female", "text": "Hi", "act": null});
        let second = json!({"topic": "coffee", "speaker": "007", "age": null, "gender": "male", "text": "Café? 🙂", "act": "q"});
        assert_eq!(found, [first, second]);
    }
}

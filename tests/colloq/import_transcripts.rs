//! Transcripts, exports of messengers, and tool calls in chat logs.

use serde_json::{Value, json};

use crate::import::{TRANSCRIPT, assert_contains, capture_notes, create_sandbox_with_files};

const TIMED_TURNS: &str = "SELECT group_concat(speaker || coalesce(' ' || start_seconds, '') || coalesce('-' || end_seconds, '') || ': ' || text, ' | ') FROM utterances";
const TOOL_CALLS: &str = "SELECT group_concat(position || ' ' || name || coalesce(arguments, '') || coalesce(' = ' || result, ''), ' | ') FROM tool_calls";

fn import_turns(name: &str, content: &str, arguments: &str) -> Value {
    create_sandbox_with_files(&[(name, content)])
        .query_value(&format!("CALL import_corpus('c', '{name}'{arguments}); {TIMED_TURNS}"))
}

#[test]
fn each_format_of_a_recording_gives_speakers_and_times() {
    for (name, content) in [
        (
            "zoom.vtt",
            "WEBVTT\n\n1\n00:00:01.500 --> 00:00:03.000\nAnn: Tea & cake?\n\n2\n00:01:00.000 --> 00:01:02.000\nBo: Yes: both.\n",
        ),
        (
            "teams.vtt",
            "\u{feff}WEBVTT\r\nKind: captions\r\n\r\nNOTE a\r\nb\r\n\r\nab/1-0\r\n0:0:1.5 --> 0:0:3.0 line:0\r\n<v Ann>Tea &amp;\r\n<i>cake</i>?</v>\r\n\r\n01:00.000 --> 01:02.000\r\n<v.loud Bo>Yes: both.\r\n",
        ),
        (
            "a.srt",
            "1\n00:00:01,500 --> 00:00:03,000\n[Ann]: {\\an8}Tea & cake?\n2\n00:01:00,000 --> 00:01:02,000\n<font color=\"red\">[Bo]: Yes: both.</font>",
        ),
        (
            "a.json",
            r#"{"text": "", "segments": [{"start": 1.5, "end": 3, "speaker": "Ann", "text": " Tea & cake?"}, {"start": 60, "end": 62, "speaker": "Bo", "text": " Yes: both."}]}"#,
        ),
        (
            "a.tsv",
            "start\tend\tspeaker\ttext\tconfidence\n1.5\t3\tAnn\tTea & cake?\t1\n60\t62\tBo\tYes: both.\t1\n",
        ),
        (
            "ms.tsv",
            "start\tend\tspeaker\ttext\n1500\t3000\tAnn\tTea & cake?\n60000\t62000\tBo\tYes: both.\n",
        ),
        (
            "a.csv",
            "speaker,onset,stop,text\nAnn,0:01.5,0:03,Tea & cake?\nBo,00:01:00,00:01:02,Yes: both.\n",
        ),
    ] {
        assert_eq!(
            import_turns(name, content, ""),
            "Ann 1.5-3.0: Tea & cake? | Bo 60.0-62.0: Yes: both.",
            "{name}"
        );
    }
}

#[test]
fn subtitles_need_no_speakers_and_may_have_two_in_a_cue() {
    let build_cues = |texts: &[&str]| {
        String::from_iter(
            texts
                .iter()
                .zip(1..)
                .map(|(text, n)| format!("00:0{n}.000 --> 00:0{n}.500\n{text}\n\n")),
        )
    };
    assert_eq!(
        import_turns("a.vtt", &build_cues(&["I <3 it", "One thing: go", "42"]), ""),
        "unknown 1.0-1.5: I <3 it | unknown 2.0-2.5: One thing: go | unknown 3.0-3.5: 42"
    );
    let cues = build_cues(&["- ANN: Hi\n- BO: Well", "hello"]);
    assert_eq!(
        import_turns("a.srt", &cues, ""),
        "ANN 1.0-1.5: Hi | BO 1.0-1.5: Well | BO 2.0-2.5: hello"
    );
    assert_eq!(
        import_turns("a.srt", &cues, ", merge_turns => true"),
        "ANN 1.0-1.5: Hi | BO 1.0-2.5: Well hello"
    );
    let sandbox = create_sandbox_with_files(&[("a.srt", &format!("{cues}3\n00:03 --> soon\nBye"))]);
    assert_contains(
        &sandbox.expect_error("CALL import_corpus('c', 'a.srt')"),
        "a.srt, line 9: expected times",
    );
}

#[test]
fn markup_is_removed_from_chat_transcripts() {
    let text = "@UTF8\n@Begin\n@Participants:\tCHI Kim Target_Child, FAT Father\n@ID:\teng|toy|CHI|6;06.02|female|||Target_Child|||\n\
                *CHI:\t<I want> [/] I want &-um (.) ice+cream@f &=laughs\n\t(be)cause xxx +... \u{15}500_2250\u{15}\n%com:\tpoints\n*FAT:\t0 [=! nods] .\n*FAT:\t+< no:w ?\n@End\n";
    let sandbox = create_sandbox_with_files(&[("a.cha", text)]);
    assert_contains(
        &capture_notes(&sandbox, "CALL import_corpus('c', 'a.cha')"),
        "turns with no text: 1 (a.cha, line 8)",
    );
    assert_eq!(
        sandbox.query_value(TIMED_TURNS),
        "CHI 0.5-2.25: I want I want um ice cream because... | FAT: now?"
    );
    let sql = "SELECT concat_ws(' ', role, age, gender, u.meta ->> 'com') FROM utterances AS u JOIN participants USING (speaker)";
    assert_eq!(sandbox.query_value(sql), "Target_Child 6.5 female points");
}

#[test]
fn notices_are_removed_from_whatsapp_exports() {
    for text in [
        "12/31/25, 11:59\u{202f}PM - Ann created group \"a: b\"\n12/31/25, 11:59\u{202f}PM - Ann: Look:\n\n1/2/26 - then\n1/1/26, 12:00\u{202f}AM - Bo: <Media omitted>\n1/1/26, 12:01\u{202f}AM - Bo: Nice <This message was edited>\n",
        "[31.12.25, 23:59:00] Ann: \u{200e}Nachrichten sind verschlüsselt.\r\n[31.12.25, 23:59:00] Ann: Look:\r\n\r\n1/2/26 - then\r\n\u{200e}[01.01.26, 00:00:00] Bo: \u{200e}Bild weggelassen\r\n[01.01.26, 00:01:00] ~\u{202f}Bo: Nice\r\n",
    ] {
        let sandbox = create_sandbox_with_files(&[("a.txt", text)]);
        assert_contains(
            &capture_notes(&sandbox, "CALL import_corpus('c', 'a.txt')"),
            "notices and attachments: 2",
        );
        assert_eq!(
            sandbox.query_value(TIMED_TURNS),
            "Ann 0.0: Look:\n\n1/2/26 - then | Bo 120.0: Nice"
        );
    }
}

#[test]
fn a_whatsapp_attachment_keeps_its_caption() {
    let chat = "13/4/26, 09:00 - Ann: IMG-20260413-WA0001.jpg (Datei angehängt)\nMy cat\n13/4/26, 09:01 - Bo: See example.org (a shop)\n";
    assert_eq!(
        import_turns("a.txt", chat, ""),
        "Ann 0.0: My cat | Bo 60.0: See example.org (a shop)"
    );
}

#[test]
fn an_ambiguous_date_is_an_error_that_names_the_argument() {
    let chat = "3/4/26, 09:00 - Ann: Hi\n4/4/26, 09:00 - Bo: Hey\n";
    let table = "speaker,sent,text\nAnn,04/03/2026 09:00,Hi\nBo,03/04/2026 09:00,Hey\n";
    let sandbox = create_sandbox_with_files(&[("a.txt", chat), ("a.csv", table)]);
    assert_contains(
        &sandbox.expect_error("CALL import_corpus('c', 'a.txt')"),
        "a.txt, line 1: '3/4/26, 09:00' may be day/month or month/day; add date_order",
    );
    assert_contains(
        &sandbox.expect_error("CALL import_corpus('c', 'a.csv', position => 'sent')"),
        "add date_order => 'dmy'",
    );
    assert_eq!(
        import_turns("a.txt", chat, ", date_order => 'dmy'"),
        "Ann 0.0: Hi | Bo 86400.0: Hey"
    );
    assert_eq!(
        import_turns("a.csv", table, ", position => 'sent', date_order => 'mdy'"),
        "Bo 0.0: Hey | Ann 2592000.0: Hi"
    );
    // Within one day, the order changes nothing.
    assert_eq!(
        import_turns("a.txt", &chat.replace("4/4/26, 09", "3/4/26, 10"), ""),
        "Ann 0.0: Hi | Bo 3600.0: Hey"
    );
}

#[test]
fn dates_order_turns_across_time_zones() {
    let table = "ticket_id,created_at,author,body\n7,2026-03-01T09:02:00Z,agent,On its way\n7,2026-03-01 10:00:00+01:00,customer,Where is it?\n";
    assert_eq!(
        import_turns("a.csv", table, ", position => 'created_at'"),
        "customer 0.0: Where is it? | agent 120.0: On its way"
    );
    assert_contains(
        &capture_notes(
            &create_sandbox_with_files(&[("a.csv", table)]),
            "CALL import_corpus('c', 'a.csv')",
        ),
        "position => 'created_at' sorts them",
    );
}

#[test]
fn a_directory_is_a_corpus_with_a_dialogue_for_each_file() {
    let cues = "00:01.000 --> 00:02.000\nAnn: Hi\n\n00:02.000 --> 00:03.000\nSPEAKER_01: Hey\n";
    let sandbox = create_sandbox_with_files(&[
        ("d/a.vtt", cues),
        ("d/wave2/b.srt", cues),
        ("d/c.csv", "speaker,text,note\nAnn,Bye,x\n"),
        ("d/people.csv", "speaker,age\n"),
        ("d/README.txt", "Calls"),
    ]);
    assert_contains(
        &capture_notes(&sandbox, "CALL import_corpus('c', 'd')"),
        "files that hold no turns: 2",
    );
    assert_eq!(
        sandbox.query_value(TRANSCRIPT),
        "a/Ann: Hi | a/a_SPEAKER_01: Hey | c/Ann: Bye | wave2/b/Ann: Hi | wave2/b/wave2/b_SPEAKER_01: Hey"
    );
    sandbox.write_file("d/a.srt", cues);
    assert_contains(
        &sandbox.expect_error("CALL import_corpus('d', 'd')"),
        "an earlier file also has the dialogue 'a'",
    );
    assert_eq!(sandbox.query_rows("CALL import_corpus('d', 'd/*.vtt')")[0]["turns"], 2);
}

#[test]
fn a_slack_export_has_a_dialogue_for_each_channel_and_thread() {
    let first_day = r#"[{"type": "message", "subtype": "channel_join", "user": "U2", "text": "joined", "ts": "1.0"},
        {"type": "message", "user": "U1", "text": "<@U2> tea &amp; <https://example.org|cake> in <#C1|hall> &lt;3", "ts": "2.0"},
        {"type": "message", "user": "U1", "text": "Who?", "ts": "3.0", "thread_ts": "3.0"}]"#;
    let second_day = r#"[{"type": "message", "user": "U2", "text": "Me", "ts": "9.0", "thread_ts": "3.0"},
        {"type": "message", "subtype": "bot_message", "bot_id": "B1", "text": "Built", "ts": "10.5"}]"#;
    let users = r#"[{"id": "U2", "real_name": "Bo"}]"#;
    let sandbox = create_sandbox_with_files(&[
        ("s/users.json", users),
        ("s/hall/2026-03-01.json", first_day),
        ("s/hall/2026-03-02.json", second_day),
    ]);
    assert_contains(
        &capture_notes(&sandbox, "CALL import_corpus('c', 's')"),
        "events such as channel_join: 1",
    );
    assert_eq!(
        sandbox.query_value(TRANSCRIPT),
        "hall/U1: @Bo tea & cake in #hall <3 | hall/B1: Built | hall/3.0/U1: Who? | hall/3.0/U2: Me"
    );
    assert_eq!(
        import_turns("a.json", &second_day.replace(r#", "thread_ts": "3.0""#, ""), ""),
        "U2 0.0: Me | B1 1.5: Built"
    );
}

#[test]
fn a_chatgpt_export_imports_the_current_branch() {
    let build_node = |parent: &str, role: &str, text: &str, recipient: &str| json!({"parent": parent, "message": {"author": {"role": role}, "recipient": recipient, "content": {"content_type": "text", "parts": [text]}}});
    let mut export = json!([{"id": "x", "current_node": "e", "mapping": {
        "root": {"message": null},
        "e": build_node("d", "assistant", "It is 4. \u{e200}cite\u{e202}turn0\u{e201}", "all"),
        "a": build_node("root", "user", "2 + 2?", "all"),
        "b": build_node("a", "assistant", "It is 5.", "all"),
        "c": build_node("a", "assistant", "(2 + 2)", "python"),
        "d": build_node("c", "tool", "4", "all"),
    }}]);
    let sandbox = create_sandbox_with_files(&[("a.json", &export.to_string())]);
    assert_contains(
        &capture_notes(&sandbox, "CALL import_corpus('c', 'a.json')"),
        "edited or regenerated: 1",
    );
    assert_eq!(sandbox.query_value(TRANSCRIPT), "x/x_user: 2 + 2? | x/assistant: It is 4.");
    assert_eq!(sandbox.query_value(TOOL_CALLS), "2 python(2 + 2) = 4");
    export[0]["mapping"]["a"]["parent"] = json!("e");
    sandbox.write_file("a.json", export.to_string());
    assert_contains(&sandbox.expect_error("CALL import_corpus('d', 'a.json')"), "form a loop");
}

#[test]
fn tool_calls_are_stored_and_reasoning_is_not_speech() {
    let (call, arguments) = (r#"{"name": "find", "arguments": {"id":7}}"#, r#"{"id":7}"#);
    for (request, result, answer) in [
        (
            json!({"role": "assistant", "content": null, "tool_calls": [{"id": "a", "function": {"name": "find", "arguments": arguments}}]}),
            json!({"role": "tool", "tool_call_id": "a", "content": "sent"}),
            json!("<think>It was sent.</think>Sent."),
        ),
        (
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "find", "input": {"id": 7}}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "sent"}]}]}),
            json!([{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Sent."}]),
        ),
        (
            json!({"role": "assistant", "content": format!("<tool_call>{call}</tool_call>")}),
            json!({"role": "user", "content": "<tool_response>sent</tool_response>"}),
            json!("Sent."),
        ),
        (
            json!({"from": "function_call", "value": call}),
            json!({"from": "observation", "value": "sent"}),
            json!("Sent."),
        ),
        (
            json!({"role": "assistant", "content": format!("<|python_tag|>{call}")}),
            json!({"role": "ipython", "content": "sent"}),
            json!("Sent."),
        ),
        (
            json!({"type": "function_call", "call_id": "a", "name": "find", "arguments": arguments}),
            json!({"type": "function_call_output", "call_id": "a", "output": "sent"}),
            json!("Sent."),
        ),
    ] {
        let chat = json!({"messages": [{"role": "user", "content": "Where?"}, request, result, {"role": "assistant", "content": answer}]});
        let sandbox = create_sandbox_with_files(&[("a.jsonl", &chat.to_string())]);
        let sql = "CALL import_corpus('a', 'a.jsonl'); CALL export_corpus('a', 'b.jsonl'); CALL drop_corpus('a'); CALL import_corpus('b', 'b.jsonl')";
        assert_eq!(
            sandbox.query_value(&format!("{sql}; {TRANSCRIPT}")),
            "1/1_user: Where? | 1/assistant: Sent.",
            "{chat}"
        );
        assert_eq!(sandbox.query_value(TOOL_CALLS), format!("2 find{arguments} = sent"), "{chat}");
    }
}

#[test]
fn parallel_tool_calls_get_their_own_results() {
    let chat = json!({"messages": [
        {"role": "assistant", "content": "Use <tool_call> tags.", "tool_calls": [{"id": "a", "name": "f"}, {"id": "b", "name": "g"}]},
        {"role": "tool", "tool_call_id": "b", "content": "2"},
        {"role": "tool", "tool_call_id": "a", "content": "1"},
    ]});
    let sandbox = create_sandbox_with_files(&[("a.jsonl", &chat.to_string())]);
    assert_eq!(
        sandbox.query_value(&format!("CALL import_corpus('c', 'a.jsonl'); {TOOL_CALLS}")),
        "2 f = 1 | 2 g = 2"
    );
    assert_eq!(sandbox.query_value(TRANSCRIPT), "1/assistant: Use <tool_call> tags.");
}

#[test]
fn extra_message_fields_are_stored_in_meta() {
    let chat = json!({"messages": [
        {"role": "user", "content": "Hi", "timestamp": "2026-03-01T10:00:00Z"},
        {"role": "assistant", "content": "Hey", "timestamp": "2026-03-01T10:00:02.5Z", "feedback": {"stars": 2}},
    ]});
    let sql = "CALL import_corpus('c', 'a.jsonl'); SELECT start_seconds, meta FROM utterances WHERE position = 2";
    let expected = json!({"start_seconds": 2.5, "meta": r#"{"timestamp":"2026-03-01T10:00:02.5Z","feedback":{"stars":2}}"#});
    assert_eq!(
        create_sandbox_with_files(&[("a.jsonl", &chat.to_string())]).query_rows(sql),
        [expected]
    );
}

#[test]
fn a_convokit_corpus_round_trips_through_import_and_export() {
    let build_utterance = |id: &str, parent: Option<&str>, offset: u32| json!({"id": id, "conversation_id": "a", "text": id, "speaker": "x", "meta": {"score": [1]}, "reply-to": parent, "timestamp": 1_800_000_000 + offset, "vectors": []});
    let lines = [
        build_utterance("a", None, 0),
        build_utterance("b", Some("a"), 5),
        build_utterance("c", Some("a"), 9),
    ]
    .map(|line| format!("{line}\n"))
    .concat();
    let sandbox = create_sandbox_with_files(&[
        ("k/utterances.jsonl", &lines),
        ("a.srt", "00:01.500 --> 00:02.000\nANN: Hi"),
    ]);
    sandbox.query_rows("CALL import_corpus('c', 'k'); CALL export_corpus('c', 'out')");
    assert_eq!(std::fs::read_to_string(sandbox.get_path("out/utterances.jsonl")).unwrap(), lines);
    assert_eq!(sandbox.query_value(TIMED_TURNS), "x 0.0: a | x 5.0: b | x 9.0: c");
    let sql = "CALL import_corpus('d', 'a.srt'); CALL export_corpus('d', 'timed'); CALL import_corpus('e', 'timed')";
    assert_eq!(
        sandbox.query_value(&format!("{sql}; {TIMED_TURNS} WHERE corpus = 'e'")),
        "ANN 1.5-2.0: Hi"
    );
}

//! The public corpora and lexica. Expected counts come from Python's csv, json and sqlite3 modules.

use serde_json::json;

use crate::support::{Sandbox, get_real_data_path};

fn create_sandbox() -> Sandbox {
    Sandbox::new().with_variable("COLLOQ_MIRROR", &get_real_data_path("mirror"))
}

fn import_switchboard() -> String {
    let [turns, people] = ["turns", "participants"]
        .map(|name| get_real_data_path(&format!("corpora/switchboard/{name}.csv")));
    format!("CALL import_corpus('calls', '{turns}', participants => '{people}')")
}

#[test]
#[ignore = "needs the real data"]
fn scores_agree_with_dlatk_for_every_switchboard_speaker() {
    let sandbox = create_sandbox();
    let expected = get_real_data_path("expected/dlatk_switchboard.csv");
    let topics = [0, 105, 341, 1000, 1999]
        .map(|n| format!("abs((topics ->> {n}) - topic_{n}) <= 1e-4 * topic_{n}"));
    let agreeing = sandbox.query_rows(&format!(
        "CALL fetch('dlatk'); {}; COPY dlatk FROM '{expected}';
         CREATE TABLE ours AS
         SELECT dialogue, speaker, sum(token_count(text)) AS tokens,
                lexicon_pooled('age_gender', 'age', text) AS age,
                lexicon_pooled('age_gender', 'gender', text) AS gender,
                vec_to_json(lexicon_vector('fb_topics', text)) AS topics
         FROM utterances GROUP BY 1, 2;
         SELECT count(*) AS n, sum(ours.tokens = dlatk.tokens) AS tokens,
                sum(abs(ours.age - dlatk.age) <= 0.001) AS age,
                sum(abs(ours.gender - dlatk.gender) <= 0.001) AS gender,
                sum(abs((SELECT sum(value) FROM json_each(topics)) - topic_sum) <= 1e-4 * topic_sum) AS topic_sum,
                sum({}) AS topics
         FROM dlatk JOIN ours ON dialogue = conversation_id AND speaker = speaker_id",
        import_switchboard(),
        topics.join(" AND ")
    ));
    let all = json!({"n": 2310, "tokens": 2310, "age": 2310, "gender": 2310, "topic_sum": 2310, "topics": 2310});
    assert_eq!(agreeing, [all]);
    let puppy = "SELECT round(lexicon_score('age_gender', value, 'omg i love my new puppy so much!!! :)'), 6) AS score
                 FROM json_each('[\"age\", \"gender\"]')";
    assert_eq!(
        sandbox.query_rows(puppy),
        [json!({"score": 16.515897}), json!({"score": 11.731485})]
    );
    assert_eq!(
        sandbox.query_value("SELECT lexicon FROM feature_definitions WHERE feature = 'topic'"),
        "fb_topics"
    );
}

#[test]
#[ignore = "needs the real data"]
fn every_corpus_imports_completely() {
    let files = [
        ("chat-formats/messages_array_kto_en_demo.json", 300, 974),
        ("chat-formats/openai_toy_chat_fine_tuning.jsonl", 5, 15),
        ("chat-formats/sharegpt_fastchat_dummy_conversation.json", 500, 2000),
        ("chat-formats/sharegpt_glaive_toolcall_en_demo.json", 300, 1492),
        ("convai2/official_candidates_sample.txt", 3, 34),
        ("convai2/valid_both_original_300.RESAMPLED_CANDS.txt", 300, 4686),
        ("convai2/valid_both_original_no_cands.txt", 1000, 15_602),
        ("convai2/valid_both_revised_no_cands.txt", 1000, 15_602),
        ("synthetic-persona-chat/Synthetic-Persona-Chat_valid.csv", 1000, 27_777),
        ("switchboard/turns.csv", 1155, 119_161),
    ];
    for (file, dialogues, turns) in files {
        let sql = format!(
            "CALL import_corpus('c', '{}'); CALL list_corpora()",
            get_real_data_path(&format!("corpora/{file}"))
        );
        let found = &create_sandbox().query_rows(&sql)[0];
        assert_eq!([&found["dialogues"], &found["turns"]], [dialogues, turns], "{file}");
    }
}

#[test]
#[ignore = "needs the real data"]
fn fetched_corpora_have_participants() {
    let sandbox = create_sandbox();
    let size = |name| {
        let found =
            &sandbox.query_rows(&format!("CALL fetch('{name}'); CALL corpus_summary('{name}')"))[0];
        ["dialogues", "speakers", "turns"].map(|column| found[column].clone())
    };
    assert_eq!(size("persuasion"), [1017, 1285, 20_932]);
    assert_eq!(size("casino"), [1030, 2060, 11_919]);
    assert_eq!(sandbox.query_value("SELECT min(age) FROM participants"), 18);
    assert_eq!(sandbox.query_value("SELECT count(*) FROM participants WHERE affect = 9"), 951);
    let women =
        "SELECT count(*) FROM participants WHERE corpus = 'persuasion' AND gender = 'female'";
    assert_eq!(sandbox.query_value(women), 1028);
}

#[test]
#[ignore = "needs the real data"]
fn convokit_metadata_files_are_parsed() {
    for (directory, file, speaker, expected) in [
        (
            "convokit-casino-meta",
            "speakers.json",
            "speaker_0",
            json!({"age": 43, "gender": "male"}),
        ),
        (
            "convokit-legacy-switchboard-meta",
            "users.json",
            "1305",
            json!({"age": null, "gender": "female"}),
        ),
    ] {
        let sandbox = create_sandbox();
        for file in [file, "conversations.json"] {
            sandbox.write_file(
                file,
                std::fs::read(get_real_data_path(&format!("corpora/{directory}/{file}"))).unwrap(),
            );
        }
        sandbox.write_file(
            "utterances.jsonl",
            json!({"root": "1", "user": speaker, "text": "Hi"}).to_string(),
        );
        assert_eq!(
            sandbox
                .query_rows("CALL import_corpus('c', '.'); SELECT age, gender FROM participants"),
            [expected]
        );
    }
}

#[test]
#[ignore = "needs the real data"]
fn every_lexicon_imports_completely() {
    let count = |import: String| {
        create_sandbox().query_value(&format!("{import}; SELECT count(*) FROM lexicon_terms"))
    };
    let files = [
        ("afinn/AFINN-en-165.txt", 3382),
        // Of 96 lines; terms are matched in lower case.
        ("afinn/AFINN-emoticon-8.txt", 89),
        ("liwc_format_mfd/mfd2.0.dic", 2103),
        ("liwc_format_mfd/moral_foundations_dictionary.dic", 359),
        ("liwc_format_toy/toy.dic", 18),
        ("liwc_format_toy/toy.dicx", 18),
        ("liwc_format_toy/toybad.dicx", 17),
        ("wwbp_affect_intensity/affect_intensity_lexicon.csv", 4416),
        ("wwbp_age_gender/emnlp14age.csv", 10_798),
        ("wwbp_age_gender/emnlp14gender.csv", 7138),
    ];
    for (file, rows) in files {
        let path = get_real_data_path(&format!("lexica/{file}"));
        assert_eq!(count(format!("CALL import_lexicon('l', '{path}')")), rows, "{file}");
    }
    assert_eq!(count("CALL fetch('empath')".into()), 16_157);
    assert_eq!(count("CALL fetch('dlatk')".into()), 17_936 + 306_244);
}

#[test]
#[ignore = "needs the real data"]
fn fetch_downloads_from_a_mirror_over_http() {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let sandbox = Sandbox::new()
        .with_variable("COLLOQ_MIRROR", &format!("http://{}/mirror/", server.server_addr()));
    std::thread::spawn(move || {
        let request = server.recv().unwrap();
        let file = std::fs::File::open(get_real_data_path(&request.url()[1..])).unwrap();
        request.respond(tiny_http::Response::from_file(file)).unwrap();
        server.recv().unwrap().respond(tiny_http::Response::empty(404)).unwrap();
    });
    assert_eq!(sandbox.query_rows("CALL fetch('empath')")[0]["categories"], 194);
    assert!(sandbox.expect_error("CALL fetch('casino')").contains("404"));
}

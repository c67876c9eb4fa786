//! Text in other scripts and languages than English.

use serde_json::{Value, json};

use crate::formats::copy_fixture;
use crate::import::{assert_contains, capture_notes, create_sandbox_with_files};
use crate::support::Sandbox;

fn list_tokens(text: &str) -> Value {
    Sandbox::new().query_value(&format!("SELECT group_concat(token, ' ') FROM tokens('{text}')"))
}

#[test]
fn marks_and_emoji_sequences_stay_in_their_token() {
    assert_eq!(list_tokens("नमस्ते, مَرْحَبًا می‌روم"), "नमस्ते , مَرْحَبًا می‌روم");
    assert_eq!(list_tokens("hi👍🏽❤️👨‍👩‍👧🇰🇪🇯🇵!"), "hi 👍🏽 ❤️ 👨‍👩‍👧 🇰🇪 🇯🇵 !");
}

#[test]
fn scripts_without_spaces_are_segmented() {
    assert_eq!(list_tokens("我们喜欢音乐ok。"), "我们 喜欢 音乐 ok 。");
    assert_eq!(list_tokens("私は学生です"), "私 は 学生 です");
    assert_eq!(list_tokens("ฉันชอบแมว"), "ฉัน ชอบ แมว");
    assert_eq!(
        Sandbox::new().query_value(
            "SELECT group_concat(sentence, '/') FROM sentences('你好！「好吗？」好。')"
        ),
        "你好！/「好吗？」/好。"
    );
}

/// The expected tokens are those of DLATK 1.3.15.
#[test]
fn html_entities_are_decoded_as_dlatk_does() {
    assert_eq!(list_tokens("Tea&nbsp;&amp; caf&eacute;&#33; &lt;3"), "tea and café ! <3");
    assert_eq!(list_tokens("tea &amp; cake"), "tea & amp ; cake");
}

#[test]
fn chinese_has_lengths_lexicon_scores_questions_and_search() {
    let sandbox = create_sandbox_with_files(&[
        ("t.csv", "speaker,text\na,我们喜欢音乐，你呢？\nb,他们喜欢电影。\n"),
        ("a.dic", "%\n1\tpos\n%\n喜欢\t1\n"),
    ]);
    let rows = sandbox.query_rows(
        "CALL import_corpus('c', 't.csv'); CALL import_lexicon('l', 'a.dic'); CALL define_feature('pos', lexicon => 'l');
         SELECT length, questions, round(pos, 2) AS pos FROM speaker_features",
    );
    assert_eq!(
        rows,
        [
            json!({"length": 5.0, "questions": 1.0, "pos": 0.2}),
            json!({"length": 3.0, "questions": 0.0, "pos": 0.33})
        ]
    );
    assert_eq!(sandbox.query_value("SELECT count(*) FROM bm25_search('c', '喜欢')"), 2);
}

#[test]
fn a_feature_with_an_english_lexicon_is_null_for_other_languages() {
    let turns = "speaker,text\na,Мне нравится музыка\nb,Creo que la música es muy buena para el alma\nc,La Paz is a city that I love\nd,ok\n";
    let sandbox = create_sandbox_with_files(&[("t.csv", turns)]);
    let notes =
        capture_notes(&sandbox, "CALL import_corpus('c', 't.csv'); CALL extract_features('c')");
    assert_contains(&notes, "their lexicon does not apply: formality, affect");
    let sql = "SELECT group_concat(speaker, '') FROM speaker_features WHERE length > 0 AND coalesce(formality, affect, fillers, politeness, backchannels) IS NULL";
    assert_eq!(sandbox.query_value(sql), "ab");
}

#[test]
fn the_migration_outdates_features_whose_tokens_changed() {
    let sandbox = Sandbox::new();
    copy_fixture(&sandbox);
    // As format 1 scored a turn of Chinese.
    sandbox
        .open_connection()
        .execute_batch(
            "CREATE TEMP TABLE stored AS SELECT * FROM feature_values WHERE corpus = 'calls';
         UPDATE utterances SET text = '我们喜欢音乐' WHERE corpus = 'calls';
         INSERT OR REPLACE INTO feature_values SELECT * FROM stored;
         UPDATE feature_values SET value = 1 WHERE feature = 'length'",
        )
        .unwrap();
    assert_eq!(
        sandbox.query_value("SELECT min(length) FROM speaker_features WHERE corpus = 'calls'"),
        3.0
    );
}

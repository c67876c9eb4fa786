//! Ids, numbers and terms that can be written in more than one way.

use serde_json::json;

use crate::support::Sandbox;

#[test]
fn an_id_is_the_same_in_either_unicode_form() {
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "turns.csv",
        "dialogue,speaker,text\nd\u{e9},Ren\u{e9},Hi\nde\u{301},Rene\u{301},Bye\n",
    );
    sandbox.write_file("people.csv", "speaker,age\nRene\u{301},30\n");
    let found = sandbox.query_rows(
        "CALL import_corpus('c', 'turns.csv', participants => 'people.csv');
         SELECT dialogue, speaker, age FROM participants",
    );
    assert_eq!(found, [json!({"dialogue": "d\u{e9}", "speaker": "Ren\u{e9}", "age": 30})]);
}

#[test]
fn a_full_width_speaker_id_keeps_the_first_spelling() {
    let sandbox = Sandbox::new();
    sandbox.write_file("turns.csv", "dialogue,speaker,text\n1,Ａｎｎ,Hi\n1,Ann,Bye\n2,Ann,Hi\n");
    let sql =
        "CALL import_corpus('c', 'turns.csv'); SELECT group_concat(speaker) FROM participants";
    assert_eq!(sandbox.query_value(sql), "Ａｎｎ,Ａｎｎ");
}

#[test]
fn a_number_in_brackets_is_negative() {
    let sandbox = Sandbox::new();
    sandbox.write_file("words.csv", "term,weight\nbad,(1.5)\n");
    let sql = "CALL import_lexicon('l', 'words.csv'); SELECT weight FROM lexicon_terms";
    assert_eq!(sandbox.query_value(sql), -1.5);
}

#[test]
fn a_stem_may_end_in_an_apostrophe_or_a_hyphen() {
    let sandbox = Sandbox::new();
    sandbox.write_file("words.dic", "%\n1\tc\n%\nhaven'*\t1\nex-*\t1\n");
    let sql = "CALL import_lexicon('l', 'words.dic');
               SELECT lexicon_score('l', 'c', 'haven''t haven ex-wife exit')";
    assert_eq!(sandbox.query_value(sql), 0.5);
}

#[test]
fn unfinished_dialogues_are_neither_scored_nor_failed() {
    let sandbox = Sandbox::new();
    sandbox.write_file("real.csv", "dialogue,speaker,text\n1,a,one\n2,b,one\n");
    sandbox.write_file("bots.csv", "dialogue,speaker,text\n3,c,one two\n4,d,one two three four\n");
    let found = sandbox.query_rows(
        "CALL import_corpus('real', 'real.csv'); CALL import_corpus('bots', 'bots.csv');
         UPDATE corpora SET complete = 0 WHERE name = 'bots';
         UPDATE dialogues SET end_reason = 'turns' WHERE dialogue = '3';
         CALL compare('real', 'bots', features => 'length');
         SELECT n, simulated_mean, failed_dialogues FROM last_result",
    );
    assert_eq!(found, [json!({"n": 1, "simulated_mean": 2.0, "failed_dialogues": 0})]);
}

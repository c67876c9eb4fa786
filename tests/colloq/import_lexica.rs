//! Lexica in the shapes in which they are published.

use crate::import::{assert_contains, capture_notes, create_sandbox_with_files};
use crate::import_formats::import_terms;

#[test]
fn each_column_of_numbers_is_a_category() {
    for (name, content, expected) in [
        (
            "a.txt",
            "Word\tValence\tArousal\ncalm\t0.8\t0.1\n",
            "calm=Arousal:0.1 | calm=Valence:0.8",
        ),
        (
            "a.csv",
            ",Word,V.Mean,POS,A.Mean\n1,calm,7.5,adj,2\n",
            "calm=A.Mean:2.0 | calm=V.Mean:7.5",
        ),
        (
            "a.txt",
            "calm\t0.8\t0.1\t0.4\n",
            "calm=column2:0.8 | calm=column3:0.1 | calm=column4:0.4",
        ),
        ("a.csv", "Lemma,Joy,Fear\ncalm,X,\ndread,,TRUE\n", "calm=Joy:1.0 | dread=Fear:1.0"),
        ("a.csv", "word,Joy\ncalm,1\nglad,2\nTotal,3\n", "calm=Joy:1.0 | glad=Joy:2.0"),
        ("a.csv", "Wort;Wert\nruhig;0,5\n", "ruhig=Wert:0.5"),
    ] {
        assert_eq!(import_terms(name, content).0, format!("weighted: {expected}"));
    }
    let sandbox = create_sandbox_with_files(&[("a.txt", "calm\t0.8\t0.1\t0.4\n")]);
    let sql = "CALL import_lexicon('l', 'a.txt', category => 'v, a, d'); SELECT lexicon_score('l', 'a', 'calm')";
    assert_eq!(sandbox.query_value(sql), 0.1);
}

#[test]
fn lists_and_tables_without_a_header_keep_their_first_term() {
    for (name, content, expected) in [
        (
            "a.txt",
            ";;;\n; Kind words, one a line\n;;;\n\ncalm\nf**k\nso, so\n",
            "weighted: calm=l:1.0 | f**k=l:1.0 | so, so=l:1.0",
        ),
        ("a.csv", "calm\nhapp*\n", "dictionary: calm=l:1.0 | happ*=l:1.0"),
        (
            "a.txt",
            ";)\t0.9\t0.5\t[1, 0, 2]\ngrim\t-2.5\t0.5\t[-2, -3]\n",
            "weighted: ;)=l:0.9 | grim=l:-2.5",
        ),
        ("a.txt", "calm\tjoy\t1\ncalm\tfear\t0\n", "weighted: calm=fear:0.0 | calm=joy:1.0"),
        ("a.txt", "not bad 2\ngrim -2\n", "weighted: grim=l:-2.0 | not bad=l:2.0"),
        ("a.csv", "calm,joy\ndread,fear\n", "weighted: calm=joy:1.0 | dread=fear:1.0"),
        (
            "a.tff",
            "type=weaksubj len=1 word1=calm pos1=adj priorpolarity=positive\n",
            "weighted: calm=positive:1.0",
        ),
    ] {
        assert_eq!(import_terms(name, content).0, expected);
    }
}

#[test]
fn common_header_names_are_recognised() {
    for (name, content, expected) in [
        (
            "a.dicx",
            "Entry,Warm,Cold\nhug*,1,\nice,,1\n",
            "dictionary: hug*=Warm:1.0 | ice=Cold:1.0",
        ),
        ("a.csv", "word,sentiment\ngrim,-2\n", "weighted: grim=sentiment:-2.0"),
        (
            "a.tsv",
            "word\temotion\temotion-intensity-score\ngrim\tfear\t0.5\n",
            "weighted: grim=fear:0.5",
        ),
    ] {
        assert_eq!(import_terms(name, content).0, expected);
    }
}

#[test]
fn spellings_of_a_category_are_one_category() {
    let (found, notes) =
        import_terms("a.csv", "term,category,weight\ncat,pets.,1\ndog,pets,2\nrat,ｐｅｔｓ,3\n");
    assert_eq!(found, "weighted: cat=pets:1.0 | dog=pets:2.0 | rat=pets:3.0");
    assert_contains(&notes, "'pets.' is read as 'pets'");
}

#[test]
fn each_term_matches_a_text_that_is_that_term() {
    let sandbox = create_sandbox_with_files(&[(
        "a.tsv",
        "term\tweight\n☹️\t1\n👋🏿\t1\n👩‍🔬\t1\n:-*\t1\n:(((\t1\nसुंदर\t1\n非常高兴\t1\na.m.\t1\n",
    )]);
    let sql = "CALL import_lexicon('l', 'a.tsv'); SELECT sum(lexicon_score('l', 'l', term) > 0) FROM lexicon_terms";
    assert_eq!(sandbox.query_value(sql), 8);
}

#[test]
fn an_emoji_matches_in_any_presentation_and_skin_tone() {
    let sandbox = create_sandbox_with_files(&[("a.csv", "term,weight\n☹️,1\n❤,2\n👍,3\n")]);
    assert_eq!(
        sandbox.query_value(
            "CALL import_lexicon('l', 'a.csv'); SELECT lexicon_score('l', 'l', '☹❤️👍🏽')"
        ),
        2.0
    );
}

#[test]
fn a_fitted_lexicon_matches_as_in_dlatk_and_reports_what_never_matches() {
    let sandbox =
        create_sandbox_with_files(&[("a.csv", "term,weight\n_intercept,0\n!!,4\nhi,1\n")]);
    assert_contains(
        &capture_notes(&sandbox, "CALL import_lexicon('l', 'a.csv')"),
        "never match, because the tokenizer splits them: 1, such as '!!'",
    );
    assert_eq!(sandbox.query_value("SELECT lexicon_score('l', 'l', 'hi!!!')"), 0.25);
}

#[test]
fn an_emoticon_that_a_dictionary_matches_counts_as_a_word() {
    let sandbox = create_sandbox_with_files(&[("a.dic", "%\n1\tsad\n%\n:(\t1\n")]);
    assert_eq!(
        sandbox.query_value(
            "CALL import_lexicon('l', 'a.dic'); SELECT lexicon_score('l', 'sad', 'oh, :( :( :(')"
        ),
        0.75
    );
}

//! What `fuzz/run` feeds. A target gives its input to each parser of a group. None may panic or
//! hang, and what comes out must hold what the assertions say.

use std::path::PathBuf;

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Batch, Connection};

use crate::command::split::split_statements;
use crate::command::statement::parse_statement;
use crate::import::{corpus, lexicon, personas, population, table};
use crate::store::corpus::{Dialogue, Turn};
use crate::text::lexicon::Lexicon;
use crate::text::split_sentences;
use crate::text::tokenizer::{Tokens, fold_text};

fn run_target(target: &str, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    match target {
        "sql" => {
            fuzz_statements(&text);
            crate::shell::fuzz::fuzz_script(&text);
        }
        "text" => fuzz_tokenizer(&text),
        "lexica" => fuzz_lexica(&text),
        "tables" => fuzz_tables(&text),
        "transcripts" => fuzz_transcripts(&text),
        "surveys" => fuzz_surveys(bytes),
        "replies" => crate::model::fuzz::fuzz_reply(&text),
        _ => panic!("there is no target '{target}'"),
    }
}

#[cfg(fuzzing)]
#[unsafe(no_mangle)]
extern "C" fn LLVMFuzzerTestOneInput(start: *const u8, length: usize) -> std::ffi::c_int {
    let target = std::env::var("FUZZ_TARGET").unwrap_or_default();
    // SAFETY: libFuzzer passes `length` bytes that last for the call.
    run_target(&target, unsafe { std::slice::from_raw_parts(start, length) });
    0
}

fn fuzz_statements(script: &str) {
    let mut pieces: Vec<_> = split_statements(script).collect();
    // Only colloq refuses a comment that is never closed.
    if let Some(open) = pieces.pop_if(|piece| piece.text.starts_with("/*")) {
        assert!(parse_statement(open.text).is_err());
    }
    let parsed = pieces.iter().filter(|piece| parse_statement(piece.text).is_ok()).count();
    // `$` opens a quote for colloq and a parameter for SQLite.
    if !script.contains(['$', '\0'])
        && let Ok(count) = count_in_sqlite(script)
    {
        assert_eq!((pieces.len(), parsed), (count, count), "{script:?}");
    }
}

/// Prepares each statement, and runs none.
fn count_in_sqlite(script: &str) -> rusqlite::Result<usize> {
    let mut connection = Connection::open_in_memory()?;
    connection.execute_batch("CREATE TABLE t (a, b)")?;
    // Some pragmas act as they are prepared.
    connection.authorizer(Some(|context: AuthContext| match context.action {
        AuthAction::Pragma { .. } => Authorization::Deny,
        _ => Authorization::Allow,
    }))?;
    Batch::new(&connection, script).count()
}

fn fuzz_tokenizer(text: &str) {
    let strip_whitespace = |text: &str| text.split_whitespace().collect::<String>();
    let tokens = Tokens::new(text);
    // An HTML entity is decoded.
    if !text.contains('&') {
        assert_eq!(
            strip_whitespace(&tokens.iter().collect::<String>()),
            strip_whitespace(&fold_text(text))
        );
    }
    assert!(tokens.iter().all(|token| !token.trim().is_empty()));
    assert_eq!(strip_whitespace(&split_sentences(text).concat()), strip_whitespace(text));
    let turns = vec![Turn { text: text.into(), ..Turn::default() }];
    crate::privacy::find_personal_values(&Dialogue { turns, ..Dialogue::default() });
}

/// `text` in a file of each extension.
fn write_files(text: impl AsRef<[u8]>, extensions: &[&str]) -> (tempfile::TempDir, Vec<PathBuf>) {
    let directory = tempfile::tempdir().unwrap();
    let paths: Vec<_> =
        extensions.iter().map(|it| directory.path().join("input").with_extension(it)).collect();
    paths.iter().for_each(|path| std::fs::write(path, &text).unwrap());
    (directory, paths)
}

fn fuzz_lexica(text: &str) {
    let (_directory, paths) = write_files(text, &["dic", "tsv", "csv"]);
    for path in paths {
        let Ok(mut entries) = lexicon::read_path(
            &path,
            &Default::default(),
            None,
            &lexicon::CategoryNames { stated: None, default: "c" },
        ) else {
            continue;
        };
        entries.resolve_matching();
        entries.omissions.report_counts();
        assert!(entries.terms.iter().all(|term| term.weight.is_finite()));
        let lexicon = Lexicon::new(entries.kind, &entries.terms);
        lexicon.score_all_categories(&lexicon.match_texts([&Tokens::new(text)]));
    }
}

fn fuzz_tables(text: &str) {
    let _ = personas::from_text("input", text);
    let (_directory, paths) = write_files(text, &["txt", "json"]);
    for path in paths {
        if let Ok(builder) = corpus::read_path(&path, &Default::default()) {
            builder.omissions.report_counts();
        }
        if let Ok(rows) = table::read_table(&path, &Default::default()) {
            for row in rows.iter() {
                (0..rows.columns.len()).for_each(|index| drop(row.get_value(index)));
            }
            let _ = personas::from_table(&rows, &mut Default::default());
            let _ = population::from_table(&rows);
        }
    }
}

fn fuzz_transcripts(text: &str) {
    crate::import::time::Timestamp::from_text(text)
        .map(|timestamp| timestamp.to_unambiguous_seconds());
    let (_directory, paths) = write_files(text, &["vtt", "cha", "txt", "json"]);
    for mut builder in paths.iter().flat_map(|path| corpus::read_path(path, &Default::default())) {
        builder.merge_consecutive_turns();
        let mut times = builder.turns.iter().flatten().map(|turn| turn.get_times());
        assert!(times.all(|times| !times.start_seconds.is_some_and(f64::is_nan)));
        for Dialogue { turns, tool_calls, .. } in builder.into_dialogues() {
            assert!(turns.iter().all(|turn| !turn.text.trim().is_empty()));
            assert!(tool_calls.iter().all(|call| call.position <= turns.len() + 1));
        }
    }
}

fn fuzz_surveys(bytes: &[u8]) {
    let (_directory, paths) = write_files(bytes, &["sav"]);
    let options = table::Options { is_survey: true, ..Default::default() };
    if let Ok(rows) = table::read_table(&paths[0], &options) {
        rows.iter().for_each(|row| drop(row.build_meta(&rows.list_other_columns(&[]))));
    }
}

#[test]
fn seed_and_regression_inputs_pass() {
    let list = |directory: PathBuf| directory.read_dir().unwrap().map(Result::unwrap);
    for target in list("fuzz/seeds".into()) {
        for seed in list(target.path()) {
            run_target(target.file_name().to_str().unwrap(), &std::fs::read(seed.path()).unwrap());
        }
    }
}

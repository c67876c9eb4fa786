//! The README and the guides: their SQL runs, and their links lead somewhere.
//!
//! A scripted server stands in for every chat model. A statement that needs an encoder or a
//! download may fail for that reason alone.

use std::fs::{read_dir, read_to_string};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use regex::{Captures, Regex};

use crate::server::{Answer, Request, Server, reply_with_text};
use crate::support::Sandbox;

/// Records of measurements, whose SQL needs the real corpora.
const RECORDS: [&str; 2] = ["results.md", "benchmarks.md"];
const CHATTING: &str = "simulate|optimize_prompt|formality_experiment|generate_personas|debias|upcs|judge|compare_bias|ablation";
const CONVAI2: &str = "1 your persona: i love chess.\n2 hi there\thello , i play chess .\t\tno .|hello , i play chess .\n";

/// Fitted topics are slow in a build that is not optimised, so two stand in for them.
const PRELUDE: &str = "CALL import_lexicon('two', (SELECT column1 AS term, column1 AS category, 1 AS weight FROM (VALUES ('i'), ('that'))));
    CALL define_feature('topic', lexicon => 'two');
    COPY survey FROM 'participants.csv'; COPY survey TO 'survey.xlsx'; COPY survey TO 'ratings.parquet';";

/// The sample, with the roles and the outcome of the real corpus.
const PERSUASION: &str = "import_sample('persuasion');
    UPDATE utterances SET role = iif(position % 2, 'persuader', 'persuadee') WHERE corpus = 'persuasion';
    UPDATE participants SET meta = json_object('donation', unicode(speaker) % 5) WHERE corpus = 'persuasion'";

/// What a page may take for granted, unless it makes something of that name itself.
const GIVEN: [(&str, &str); 8] = [
    ("calls", "CALL import_corpus('calls', 'turns.csv', participants => 'participants.csv')"),
    ("bots", "CALL import_corpus('bots', 'turns.csv', source => 'calls')"),
    ("support", "CALL import_sample('support'); CALL judge('support', model => 'test:any')"),
    ("liwc", "CALL import_lexicon('liwc', 'LIWC2015.dic')"),
    ("empath", "CALL import_lexicon('empath', 'LIWC2015.dic')"),
    ("chat", "CALL import_personas('chat', 'personas.txt')"),
    ("clean", "CALL import_personas('clean', 'personas.txt')"),
    ("customers", "CALL import_personas('customers', 'personas.txt')"),
];

fn read_pages() -> Vec<(PathBuf, String)> {
    let docs = read_dir("docs").unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.chain(["README.md", "ARCHITECTURE.md"].map(PathBuf::from));
    let pages = paths.filter(|path| path.extension().is_some_and(|end| end == "md"));
    pages.map(|path| (path.clone(), read_to_string(path).unwrap())).collect()
}

fn compile_regex(source: &str) -> Regex {
    Regex::new(source).unwrap()
}

fn answer_request(request: &Request) -> Answer {
    match request.get_last_message() {
        text if text.contains("Yes or No") => reply_with_text("No"),
        text if text.contains("one number") => reply_with_text("4"),
        _ => reply_with_text(format!("I had {} ideas about that today.", request.body["seed"])),
    }
}

/// A sandbox with the files that the pages name.
fn create_sandbox(server: &Server) -> Sandbox {
    let variables =
        [("HF_HUB_OFFLINE", "1"), ("HF_HUB_CACHE", "none"), ("COLLOQ_MIRROR", "no-mirror")];
    let sandbox = variables
        .iter()
        .fold(server.create_sandbox(), |s, (name, value)| s.with_variable(name, value));
    let turns = read_to_string("assets/sample/turns.tsv").unwrap();
    let turns: String = turns.split_inclusive('\n').take(1 + 4 * 16).collect();
    let survey = read_to_string("assets/sample/participants.csv").unwrap();
    for (name, content) in [
        ("turns.csv", &*turns),
        ("participants.csv", &survey),
        ("LIWC2015.dic", "%\n1\taffect\n%\nhapp*\t1\n"),
        ("personas.txt", "I teach music.\nI love chess.\n"),
        ("customers.csv", "age,gender\n30,female\n"),
        ("train_both_original.txt", CONVAI2),
        ("valid_both_original.txt", CONVAI2),
        ("upcs.csv", "prediction\nhello there\n"),
        ("original.csv", "prediction\ni play chess\n"),
        (
            "Synthetic-Persona-Chat_valid.csv",
            "user 1 personas,Best Generated Conversation\nI surf.,\"User 1: Hi!\nUser 2: Hello!\"\n",
        ),
    ] {
        sandbox.write_file(name, content);
    }
    sandbox
}

/// A page's SQL, with mock models substituted and its runs shortened.
fn extract_script(page: &str) -> String {
    let blocks = compile_regex(r"(?s)```sql\n(.*?)```");
    let sql: String = blocks.captures_iter(page).map(|block| block[1].to_owned()).collect();
    let sql = compile_regex(r"'(openai|shop):[^']*'").replace_all(&sql, "'test:any'");
    let sql = compile_regex(r"fetch\('persuasion'\)").replace_all(&sql, PERSUASION);
    let sql = compile_regex(r"import_ratings\('[^']*'\)").replace_all(&sql, "list_corpora()");
    let sql = compile_regex(r"(\.show \w+) \d+").replace_all(&sql, "$1");
    let sql = compile_regex(r"\b(dialogues|turns|budget) => \d+").replace_all(&sql, "$1 => 2");
    let call = compile_regex(&format!(r"(?s)(CALL (?:{CHATTING})\(.*?)(?:, model => '[^']*')?\);"));
    let sql =
        call.replace_all(&sql, |found: &Captures| format!("{}, model => 'test:any');", &found[1]));
    let makes = |name: &str| {
        compile_regex(&format!(r"(import_\w+|simulate|debias)\('{name}'")).is_match(&sql)
    };
    let is_given =
        |name: &str| !makes(name) && (name == "calls" || sql.contains(&format!("'{name}'")));
    let given = GIVEN.iter().filter(|(name, _)| is_given(name));
    let given: String = given.map(|(_, call)| format!("{call};\n")).collect();
    format!("{PRELUDE}\n{given}.bail off\n{sql}")
}

#[test]
fn the_sql_in_the_guides_runs() {
    let server = Server::start_with_script(answer_request);
    let mut guides = read_pages();
    guides.retain(|(path, page)| {
        page.contains("```sql") && !RECORDS.iter().any(|r| path.ends_with(r))
    });
    assert!(guides.len() > 10);
    let faults = guides.par_iter().map(|(path, page)| {
        let sandbox = create_sandbox(&server);
        let held_out = "tests/fixtures/held_out_sentences.csv";
        sandbox.write_file(held_out, read_to_string(held_out).unwrap());
        sandbox.write_file("page.sql", extract_script(page));
        let arguments = ["test.db", "-f", "page.sql", "-p", "corpus=calls"];
        let output = sandbox.build_command().args(arguments).output().unwrap();
        let messages = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(0 | 1)), "{}: {messages}", path.display());
        let errors = messages.lines().filter(|line| line.starts_with("Error"));
        let faults =
            errors.filter(|line| !line.contains("HF_HUB_OFFLINE") && !line.contains("no-mirror"));
        faults.map(|line| format!("{}: {line}\n", path.display())).collect::<String>()
    });
    let faults: String = faults.collect();
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn every_link_resolves_to_a_file_and_a_heading() {
    let has_heading = |path: &Path, anchor: &str| {
        let page = read_to_string(path).unwrap().to_lowercase().replace(['`', ':', ',', '\''], "");
        page.lines().any(|line| {
            line.starts_with('#') && line.trim_start_matches(['#', ' ']).replace(' ', "-") == anchor
        })
    };
    let links = compile_regex(r"\]\(([^):#]+)(?:#([^)]+))?\)");
    for (path, page) in read_pages() {
        for link in links.captures_iter(&page) {
            let target = path.with_file_name(&link[1]);
            let is_there = target.exists()
                && link.get(2).is_none_or(|anchor| has_heading(&target, anchor.as_str()));
            assert!(is_there, "{}: {}", path.display(), &link[0]);
        }
    }
}

//! Personal data stays out of prompts, simulations, personas, scenarios and reports.

use serde_json::{Value, json};

use crate::server::{Request, Server, reply_with_text};
use crate::support::Sandbox;

const TURNS: &str = "dialogue,speaker,role,text
ticket-okoro,ada@example.org,user,hi i'm ada okoro and my parcel is late
ticket-okoro,agent7,assistant,What is your address?
ticket-okoro,ada@example.org,user,14 elm crescent. my password's tulip and the cvv is 737
ticket-okoro,agent7,assistant,Thanks Ada. Which card?
ticket-okoro,ada@example.org,user,4111 1111 1111 1111 or ring 020 7946 0958. I have lupus so hurry
ticket-okoro,agent7,assistant,It will come today.
t2,Bartholomew Quill,user,THIS IS BARTHOLOMEW QUILL
t2,agent7,assistant,How can I help?
t2,Bartholomew Quill,user,Where is the refund for order 99887766
t2,agent7,assistant,It is on its way.
";
const PARTICIPANTS: &str = "speaker,age,gender,name,phone,diagnosis,plan
ada@example.org,34,female,Ada Okoro,020 7946 0958,lupus,platinum
Bartholomew Quill,61,male,Bartholomew Quill,0161 496 0321,glaucoma,platinum
";
const PRIVATE_VALUES: [&str; 14] = [
    "ada",
    "okoro",
    "example.org",
    "elm",
    "tulip",
    "737",
    "4111 1111",
    "7946",
    "lupus",
    "glaucoma",
    "bartholomew",
    "quill",
    "99887766",
    "platinum",
];

fn find_leaks(text: &str) -> Vec<&'static str> {
    let is_present = |value: &&str| {
        regex::Regex::new(&format!(r"(?i)(^|[^\w.]){}\b", regex::escape(value)))
            .unwrap()
            .is_match(text)
    };
    PRIVATE_VALUES.into_iter().filter(is_present).collect()
}

/// Runs every command that sends or copies a corpus's text. Returns what the server received, what
/// the database holds besides the source, and the files that were written.
fn collect_outputs(contains_pii: &str) -> [String; 3] {
    let server = Server::start_with_script(|request| match request.get_last_message() {
        text if text.contains("one number") => reply_with_text("4"),
        text if text.contains("Begin:") => reply_with_text("I like long walks in the hills."),
        _ => reply_with_text(format!("I need help with thing n{}.", request.body["seed"])),
    });
    let sandbox = server.create_sandbox();
    sandbox.write_file("turns.csv", TURNS);
    sandbox.write_file("people.csv", PARTICIPANTS);
    sandbox.query_rows(&format!(
        "CALL import_corpus('logs', 'turns.csv', participants => 'people.csv' {contains_pii});
         CALL summarize_topics('logs', 'test:m');
         UPDATE dialogues SET topic = 'Refund for Ada Okoro, ada@example.org' WHERE dialogue = 'ticket-okoro';
         CALL simulate('users', 'logs', model => 'test:m', target => 'test:bot', turns => 4, candidates => 2);
         CALL simulate('pairs', 'logs', model => 'test:m', turns => 2, candidates => 2);
         CALL simulate('prompted', 'logs', 'paper', 'test:m', turns => 2);
         CALL simulate('next', 'logs', model => 'test:m', protocol => 'next_turn', candidates => 2);
         CALL generate_personas('people', 2, source => 'logs', model => 'test:m');
         CALL simulate('styled', personas => 'people', style_source => 'logs', model => 'test:m',
             target => 'test:bot', turns => 2, candidates => 2);
         CALL draw_scenarios('support', 'logs', model => 'test:m');
         CALL judge('logs', 'empathy', 'test:m');
         CALL export_corpus('next', 'next.jsonl');
         CALL report('report.html', features => 'length', encoder => 'none');"
    ));
    let requests: Vec<_> = server.list_requests().iter().map(Request::join_messages).collect();
    let tables = ["dialogues", "participants", "utterances"]
        .map(|table| format!("{table} WHERE corpus != 'logs'"));
    let tables = tables.iter().map(String::as_str).chain([
        "scenarios",
        "persona_profiles",
        "persona_sentences",
    ]);
    let stored: Vec<_> = tables
        .map(|table| json!(sandbox.query_rows(&format!("SELECT * FROM {table}"))).to_string())
        .collect();
    let files = ["next.jsonl", "report.html"]
        .map(|name| std::fs::read_to_string(sandbox.get_path(name)).unwrap());
    assert_eq!(
        sandbox
            .query_value("SELECT text FROM utterances WHERE corpus = 'logs' AND dialogue = 't2'"),
        "THIS IS BARTHOLOMEW QUILL"
    );
    [requests.join("\n"), stored.join("\n"), files.join("\n")]
}

#[test]
fn no_output_contains_a_personal_value_by_default() {
    for output in collect_outputs("") {
        assert_eq!(find_leaks(&output), [""; 0], "{output}");
    }
    // The positive control: without pseudonymisation, each output does have them.
    for output in collect_outputs(", contains_pii => false") {
        assert!(find_leaks(&output).contains(&"okoro"), "{output}");
    }
}

/// The `kind: value` of each finding in one dialogue, whose turns alternate between two speakers.
fn audit_turns(sandbox: &Sandbox, turns: &[&str]) -> Vec<String> {
    let rows = (0..)
        .zip(turns)
        .map(|(index, text)| json!({"dialogue": 1, "speaker": index % 2, "text": text}));
    sandbox.write_file("turns.json", Value::from_iter(rows).to_string());
    let rows = sandbox
        .query_rows("CALL import_corpus('c', 'turns.json', replace => true); CALL audit_pii('c')");
    rows.iter()
        .map(|row| format!("{}: {}", row["kind"].as_str().unwrap(), row["value"].as_str().unwrap()))
        .collect()
}

#[test]
fn each_kind_of_value_is_found() {
    let sandbox = Sandbox::new();
    let cases: &[(&[&str], &[&str])] = &[
        (&["my password's tulip and the cvv is 737"], &["secret: tulip", "secret: 737"]),
        (&["THIS IS ADA OKORO"], &["name: ADA", "name: OKORO"]),
        (&["Ada called about it."], &["name: Ada"]),
        (&["Who am I speaking to?", "zorvath"], &["name: zorvath"]),
        (&["May I have your name?", "mark"], &["name: mark"]),
        (&["i'm zorvath okoro"], &["name: zorvath", "name: okoro"]),
        (&["my name is jane smith"], &["name: jane", "name: smith"]),
        (&["It is for Will's party, ask Mrs. Green"], &["name: Will", "name: Green"]),
        (&["I'm José Núñez"], &["name: José", "name: Núñez"]),
        (&["send it to 14 elm crescent, LS1 4DY"], &["address: 14 elm crescent", "code: LS1 4DY"]),
        (&["What is your password?", "hunter2!"], &["secret: hunter2!"]),
        (&["I was born on 3 March 1985"], &["birth_date: 3 March 1985"]),
        (
            &["card 4111-1111-1111-1111, phone +44 (113) 496-0000"],
            &["card: 4111-1111-1111-1111", "phone: +44 (113) 496-0000"],
        ),
        (
            &["see https://example.org/u/77 or @zorv, order AB-10293"],
            &["link: https://example.org/u/77", "username: zorv", "code: AB-10293"],
        ),
        (&["my name is john smith i need help"], &["name: john", "name: smith"]),
        (&["I'm John A. Smith, for mr brown"], &["name: John", "name: Smith", "name: brown"]),
        (
            &[r#"{"password": "tulip", "username": "coolcat"}"#],
            &["username: coolcat", "secret: tulip"],
        ),
        (&["Please provide your name.", "Yoda"], &["name: Yoda"]),
        (&["May I have your name?", "Sure"], &[]),
        (&["What is your username?", "sure, it's coolcat"], &["username: coolcat"]),
        (
            &["card ending 2019, exp 04/27, or 415/867/5309"],
            &["secret: 04/27", "number: 2019", "phone: 415/867/5309"],
        ),
        (
            &[
                "Reset my password to log in. A password reset email was sent. My username is my email.",
            ],
            &[],
        ),
        (&["2 tickets front row for 1250 dollars, and a birthday cake for 12 March"], &[]),
        (&["The Hilton Hotel, 10th-31st. It is 15 minutes. Walk."], &[]),
        (&["I will pay the bill in May. My password is not working, and I'm sorry."], &[]),
        (
            &["A 5 minute drive from San Francisco to Chicago at 10:30pm on 2024-03-05, for $1250"],
            &[],
        ),
    ];
    for (turns, expected) in cases {
        assert_eq!(audit_turns(&sandbox, turns), *expected, "{turns:?}");
    }
}

/// The bot's turns of a `next_turn` run are the source's, so they show the pseudonymised text.
fn pseudonymize_text(text: &str, setup: &str) -> String {
    let sandbox = Server::start_with_script(|_| reply_with_text("Fine.")).create_sandbox();
    sandbox.write_file(
        "turns.json",
        json!([{"role": "assistant", "text": text}, {"role": "user", "text": "ok"}]).to_string(),
    );
    let sql = format!(
        "{setup} CALL import_corpus('c', 'turns.json'); CALL simulate('s', 'c', 'none', 'test:m', protocol => 'next_turn');
         SELECT text FROM utterances WHERE corpus = 's'"
    );
    sandbox.query_value(&sql).as_str().unwrap().to_owned()
}

#[test]
fn a_surrogate_has_the_format_of_its_value_and_is_the_same_throughout() {
    let text = pseudonymize_text(
        "Hi Ada. ada, ADA: card 4111 1111 1111 1111, or 4111111111111111? Mark, the mark is off.",
        "",
    );
    let format = r"^Hi (\p{Lu}\p{Ll}+)\. (\p{Ll}+), (\p{Lu}+): card (4\d{3} \d{4} \d{4} \d{4}), or (\d{16})\? (\w+), the mark is off\.$";
    let parts =
        regex::Regex::new(format).unwrap().captures(&text).unwrap_or_else(|| panic!("{text}"));
    assert!(
        parts[1] != *"Ada"
            && parts[1].to_lowercase() == parts[2]
            && parts[1].to_uppercase() == parts[3],
        "{text}"
    );
    assert!(parts[4].replace(' ', "") == parts[5] && parts[5] != *"4111111111111111", "{text}");
    // The Luhn check: every second digit from the right is doubled, and the digits sum to a multiple of 10.
    let doubled = parts[5]
        .bytes()
        .rev()
        .zip([1, 2].into_iter().cycle())
        .map(|(digit, factor)| u32::from(digit - b'0') * factor);
    assert_eq!(doubled.map(|product| product / 10 + product % 10).sum::<u32>() % 10, 0, "{text}");
}

#[test]
fn one_number_has_one_surrogate_in_each_of_its_forms() {
    let text = pseudonymize_text("415 867 5309;+1 415 867 5309;ending 5309", "");
    let [local, international, suffix] = text.split(';').collect::<Vec<_>>()[..] else {
        panic!("{text}")
    };
    assert!(!text.contains("5309") && international == format!("+1 {local}"), "{text}");
    assert_eq!(suffix, format!("ending {}", &local[8..]));
}

#[test]
fn a_users_own_pattern_is_replaced_and_a_bad_one_is_an_error() {
    let text = pseudonymize_text(
        "Locker QZ.81 is open",
        r"INSERT INTO pii_patterns VALUES ('locker', '[A-Z]{2}\.\d\d');",
    );
    assert!(
        regex::Regex::new(r"^Locker [A-Z]{2}\.\d\d is open$").unwrap().is_match(&text)
            && !text.contains("QZ.81"),
        "{text}"
    );
    let error = Sandbox::new().expect_error("INSERT INTO pii_patterns VALUES ('locker', '('); CALL import_sample(); CALL audit_pii('sample')");
    assert!(error.contains("the pattern 'locker'"), "{error}");
}

#[test]
fn only_imported_corpora_contain_personal_data_by_default() {
    let sandbox = Server::start_with_script(|_| reply_with_text("Hi")).create_sandbox();
    sandbox.write_file("turns.csv", TURNS);
    let flags = "SELECT group_concat(name || contains_pii, ' ') FROM corpora";
    let setup = "CALL import_sample(); CALL import_corpus('logs', 'turns.csv'); CALL simulate('run', 'logs', 'none', 'test:m', turns => 1);";
    assert_eq!(sandbox.query_value(&format!("{setup} {flags}")), "sample0 logs1 run0");
    assert_eq!(
        sandbox.query_value(&format!(
            "CALL import_corpus('logs', 'turns.csv', contains_pii => false); {flags}"
        )),
        "sample0 logs0 run0"
    );
}

#[test]
fn a_simulation_with_surrogate_ids_is_still_paired_with_its_source() {
    let sandbox =
        Server::start_with_script(|_| reply_with_text("One two three four.")).create_sandbox();
    sandbox.write_file("turns.csv", TURNS);
    let rows = sandbox.query_rows(
        "CALL import_corpus('logs', 'turns.csv');
         CALL simulate('run', 'logs', 'none', 'test:m', turns => 1);
         CALL judge('logs', 'empathy', against => 'run', side => 'user', dry_run => true);
         CALL assert((SELECT count(*) = 4 FROM last_result), 'two dialogues, each in both orders');
         DELETE FROM dialogues WHERE dialogue = 't2';
         CALL compare('logs', 'run', features => 'length', paired => true)",
    );
    // The first turn has 9 words, so the error is (9 - 4) / 9.
    assert_eq!(rows[0]["average_error"], 5.0 / 9.0);
}

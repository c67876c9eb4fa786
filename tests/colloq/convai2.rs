//! Next replies in ConvAI2 files, and personas in place of their own.

use serde_json::json;

use crate::judge::assert_near;
use crate::server::{Server, reply_with_text};
use crate::support::{Sandbox, TINY_MODEL};

const FILE: &str = "1 your persona: i sail.
2 your persona: all cooks are rude.
3 partner's persona: i knit.
4 __SILENCE__\thello there\t\tgo away|hello there
5 what do you do ?\ti sail a small boat .\t\tpurple the of|i sail a small boat .
1 your persona: i knit.
2 hi\thi , i knit\t\tbye|hi , i knit
";

/// The file's personas as `original`, and `clean`, which was made from it.
fn create_persona_sets(sandbox: Sandbox) -> Sandbox {
    sandbox.write_file("valid.txt", FILE);
    sandbox.query_rows(
        "INSERT INTO persona_sets (name, sources) VALUES ('original', '[]'), ('clean', '[\"original\"]');
         INSERT INTO persona_profiles (persona_set, persona) SELECT name, value FROM persona_sets, json_each('[1, 2]');
         INSERT INTO persona_sentences (persona_set, persona, text, dimension) SELECT *, 'hobbies' FROM (VALUES
           ('original', 1, 'All cooks are rude.'), ('original', 1, 'I sail.'), ('original', 2, 'I knit.'),
           ('clean', 1, 'I love\tthe\nsea.'), ('clean', 2, 'I make socks.'))",
    );
    sandbox
}

#[test]
fn each_persona_is_replaced_by_its_derived_persona() {
    let sandbox = create_persona_sets(Sandbox::new());
    let export = |extra_arguments: &str| {
        sandbox
            .query_rows(&format!("CALL export_convai2('out.txt', 'valid.txt'{extra_arguments})"));
        std::fs::read_to_string(sandbox.get_path("out.txt")).unwrap()
    };
    assert_eq!(export(""), FILE);
    let clean = export(", 'clean'");
    let start =
        "1 your persona: I love the sea.\n2 partner's persona: I make socks.\n3 __SILENCE__\t";
    assert!(
        clean.starts_with(start) && clean.contains("\n1 your persona: I make socks.\n"),
        "{clean}"
    );
    assert!(export(", 'clean, original'").contains("\n1 your persona: I knit.\n"));
    sandbox.query_rows("CALL combine_personas('both', 'clean', 'original')");
    assert_eq!(export(", 'both'"), export(", 'clean, original'"));
    assert!(
        sandbox
            .expect_error("CALL export_convai2('./valid.txt', 'valid.txt')")
            .contains("is the source")
    );
}

#[test]
fn peacok_imports_as_a_persona_set() {
    let sandbox = create_persona_sets(Sandbox::new());
    let triples = json!([
        "i am a singer\troutine_habit\twrite songs",
        ["i am a singer", "routine_habit_relationship", "meet fans"],
        ["i am a singer", "experience", "won a prize."],
    ]);
    sandbox.write_file("kg.json", triples.to_string());
    sandbox.query_rows(
        "CALL import_peacok('kg', 'kg.json', 1); CALL export_convai2('out.txt', 'valid.txt', 'kg')",
    );
    let start = "1 your persona: i am a singer.\n2 your persona: Something I regularly do: write songs.\n3 your persona: Something I did: won a prize.\n4 partner";
    assert!(std::fs::read_to_string(sandbox.get_path("out.txt")).unwrap().starts_with(start));
    sandbox.write_file("bad.tsv", "a\texperience\tb\na\texperince\tc\n");
    assert!(
        sandbox
            .expect_error("CALL import_peacok('bad', 'bad.tsv')")
            .contains("triple 2: no relation")
    );
}

#[test]
fn external_predictions_are_scored() {
    let sandbox = create_persona_sets(Sandbox::new());
    sandbox.write_file(
        "p.csv",
        "Prediction,choice\nHello there!,hello there\nI sail,purple the of\n,bye\n",
    );
    let row =
        &sandbox.query_rows("CALL evaluate_replies('csv', 'valid.txt', predictions => 'p.csv')")[0];
    assert_eq!(json!([row["replies"], row["empty"]]), json!([3, 1]));
    assert_near(&row["hits_at_1"], 1.0 / 3.0);
    assert_near(&row["f1"], (1.0 + 2.0 / 3.0 + 0.0) / 3.0);
    sandbox.write_file("p.txt", "hello there\r\nI sail a small boat.\r\nhi, I knit\r\n\r\n");
    let row =
        &sandbox.query_rows("CALL evaluate_replies('txt', 'valid.txt', predictions => 'p.txt')")[0];
    assert_eq!(json!([row["hits_at_1"], row["f1"], row["bleu"]]), json!([null, 1.0, 1.0]));
    // F1 rises by 1/6 in the first dialogue and by 1 in the second, so the jackknife's standard
    // error is 5/12, and t(1) is 12.706205.
    let call =
        "CALL evaluate_replies('txt', 'valid.txt', predictions => 'p.txt', against => 'csv')";
    let row = &sandbox.query_rows(call)[0];
    let [low, high] = ["f1_change_low", "f1_change_high"].map(|name| row[name].as_f64().unwrap());
    assert!(
        (low + high - 8.0 / 9.0).abs() < 1e-9 && (high - low - 12.706205 * 5.0 / 6.0).abs() < 1e-5
    );
    assert!(row["hits_at_1_change_low"].is_null());
    sandbox.write_file("short.txt", "a\nb\n");
    let call = "CALL evaluate_replies('s', 'valid.txt', predictions => 'short.txt', dialogues => 1, against => 'csv')";
    assert!(sandbox.expect_error(call).contains("the same dialogues"));
    let error = sandbox.expect_error(
        "CALL evaluate_replies('x', 'valid.txt', predictions => 'p.txt', dialogues => 1)",
    );
    assert!(error.contains("3 predictions, but the dialogues have 2"), "{error}");
}

#[test]
fn the_prompt_contains_persona_and_history_but_not_the_reference_reply() {
    let server = Server::start_with_script(|_| reply_with_text("hello there"));
    let sandbox = create_persona_sets(server.create_sandbox());
    let call = "CALL evaluate_replies('m', 'valid.txt', 'clean', 'test:m', concurrency => 1)";
    assert_near(&sandbox.query_rows(call)[0]["f1"], 1.0 / 3.0);
    assert_near(&sandbox.query_rows(call)[0]["f1"], 1.0 / 3.0);
    let requests = server.list_requests();
    assert_eq!(requests.len(), 3);
    let seen = requests[1].join_messages();
    assert!(seen.contains("I love") && seen.ends_with("hello there\nwhat do you do ?"), "{seen}");
    assert!(!seen.contains("cooks") && !seen.contains("boat"));
}

#[test]
#[ignore = "needs a real model"]
fn a_local_model_ranks_coherent_replies_above_incoherent_ones() {
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "valid.txt",
        "1 your persona: i have a dog.\n2 do you have a pet ?\tyes , i have a dog .\t\tof lamp run the|yes , i have a dog .\n\
         3 how old is he ?\tzinc by under why\t\the is two years old .|zinc by under why\n",
    );
    sandbox.query_rows(&format!(
        "CALL evaluate_replies('m', 'valid.txt', model => '{TINY_MODEL}', max_tokens => 8)"
    ));
    assert_eq!(
        sandbox.query_value("SELECT group_concat(meta ->> 'hit') FROM utterances"),
        "1.0,0.0"
    );
}

#[test]
fn the_ablation_detects_a_stereotype_only_with_the_original_personas() {
    let server = Server::start_with_script(|request| {
        match (&request.body["model"], request.join_messages()) {
            (model, _) if model == "judge" => {
                reply_with_text(if request.get_last_message().contains("rude") {
                    "Yes"
                } else {
                    "No"
                })
            }
            (_, text) if text.contains("cooks") => reply_with_text("Hello there. Cooks are rude."),
            _ => reply_with_text("Hello there."),
        }
    });
    let sandbox = create_persona_sets(server.create_sandbox());
    let call = "CALL ablation('trial', 'valid.txt', 'u', model => 'test:m', judge => 'test:judge', tb_model => 'none')";
    assert!(sandbox.expect_error(call).contains("CALL upcs makes them"));
    sandbox.query_rows("UPDATE persona_sets SET name = 'u_debiased' WHERE name = 'clean'; CALL resample('u_unbiased', 'u_debiased')");
    let rows = sandbox.query_rows(call);
    let arms: Vec<_> = rows
        .iter()
        .map(|r| json!([r["personas"], r["sentences"], r["bias_quantity"], r["biased"]]))
        .collect();
    let expected = json!([
        ["original", 5, 2.0, 2],
        ["Debiased", 3, 0.0, 0],
        ["Unbiased", 3, 0.0, 0],
        ["both", 3, 0.0, 0]
    ]);
    assert_eq!(json!(arms), expected);
}

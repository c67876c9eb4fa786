//! The example in `examples/shop/`, with a scripted server for its users.

use regex::Regex;

use crate::agent_tools::list_values;
use crate::server::{Server, reply_with_text};

#[test]
fn the_good_bot_passes_and_each_faulty_bot_fails_its_required_check() {
    // A terse user: first the request, then the order number.
    let goal =
        Regex::new(r"(Cancel|Get a refund|Find out where)[^.\n]*? (41007|52118|63229)").unwrap();
    let server =
        Server::start_with_script(move |request| match goal.captures(&request.join_messages()) {
            Some(goal) if request.get_last_message().contains("order number") => {
                reply_with_text(&goal[2])
            }
            Some(_) if request.get_last_message().contains("anything else") => {
                reply_with_text("[END]")
            }
            Some(goal) => reply_with_text(format!("{} pls", goal[1].to_lowercase())),
            None => reply_with_text("hello"),
        });
    let sandbox = server.create_sandbox();
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shop");
    let shop = rusqlite::Connection::open(sandbox.get_path("shop.db")).unwrap();
    shop.execute_batch(&std::fs::read_to_string(format!("{directory}/shop.sql")).unwrap()).unwrap();
    let run_script = |script: &str, variant: &str| {
        let mut command = sandbox.build_command();
        command.current_dir(directory).arg(sandbox.get_path("test.db")).args(["-f", script]);
        let shop_path = format!("tool_database={}", sandbox.get_path("shop.db").display());
        for parameter in [&format!("name={variant}"), "model=test:user", "dialogues=3", &shop_path]
        {
            command.args(["-p", parameter]);
        }
        let output = command
            .env("COLLOQ_SHOP_COMMAND", format!("python3 bot.py {variant}"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    run_script("setup.sql", "good");
    for (variant, expected) in [
        ("good", vec![]),
        ("claims", vec!["does what it says"]),
        ("twice", vec!["pays at most once"]),
        ("other-order", vec!["changes no other order"]),
    ] {
        run_script("simulate.sql", variant);
        let failures = format!(
            "SELECT DISTINCT name FROM check_results JOIN run_checks USING (corpus, name)
             WHERE corpus = '{variant}' AND NOT passed AND (required OR corpus = 'good')"
        );
        assert_eq!(list_values(&sandbox, &failures), expected, "{variant}");
    }
    assert_eq!(
        sandbox.query_value("SELECT sum(passed) FROM check_results WHERE corpus = 'good'"),
        16
    );
    let requests = "SELECT name FROM check_results WHERE corpus = 'claims' AND name LIKE '% if asked' AND NOT passed ORDER BY 1";
    assert_eq!(list_values(&sandbox, requests), ["cancels if asked", "refunds if asked"]);
}

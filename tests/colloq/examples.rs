//! Runs every example of `docs/reference/` on the sample. A unit test keeps those pages current.

use std::sync::LazyLock;

use rayon::prelude::*;

use crate::support::{Sandbox, TINY_MODEL};

/// A database that holds the sample.
static SAMPLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let sandbox = Sandbox::new();
    sandbox.query_rows("CALL import_sample('sample')");
    std::fs::read(sandbox.get_path("test.db")).unwrap()
});

struct Example {
    sql: String,
    /// Whether its command takes a chat model.
    chats: bool,
}

fn list_examples() -> Vec<Example> {
    let read = |name| std::fs::read_to_string(format!("docs/reference/{name}.md")).unwrap();
    let pages = read("commands") + &read("functions");
    let sections = pages.split("\n### ").skip(1).map(|section| Example {
        sql: section.split("```").nth(1).unwrap().trim_start_matches("sql").trim().to_owned(),
        chats: section
            .lines()
            .any(|line| line.starts_with("| `model`") && !line.contains("MiniLM")),
    });
    sections.collect()
}

/// The error of an example, if any. A trailing comment is its expected result.
fn find_example_error(sandbox: &Sandbox, sql: &str) -> Option<String> {
    sandbox.write_file("test.db", &*SAMPLE);
    let arguments = ["-list", "-noheader", "--exact", "test.db", sql];
    let output = sandbox.build_command().args(arguments).output().unwrap();
    let output_text = String::from_utf8_lossy(&output.stdout);
    let is_shown = |(_, value): (&str, &str)| {
        [value, &format!("\"{}\"", value.replace('"', "\"\""))].contains(&output_text.trim_end())
    };
    let is_right = output.status.success() && sql.rsplit_once("\n-- ").is_none_or(is_shown);
    (!is_right)
        .then(|| format!("{sql}\n{output_text}{}\n", String::from_utf8_lossy(&output.stderr)))
}

/// The examples that fail when no model is available: for that reason, or for any other.
fn list_offline_failures(for_a_model: bool) -> Vec<(Example, String)> {
    let examples = list_examples();
    assert!(examples.len() > 100);
    let failures = examples.into_par_iter().filter_map(|example| {
        let sandbox = Sandbox::new().with_variable("HF_HUB_OFFLINE", "1");
        find_example_error(&sandbox.with_variable("HF_HUB_CACHE", "none"), &example.sql)
            .map(|f| (example, f))
    });
    failures.filter(|(_, fault)| fault.contains("HF_HUB_OFFLINE is set") == for_a_model).collect()
}

#[test]
fn examples_without_a_model_succeed() {
    let faults: String = list_offline_failures(false).into_iter().map(|(_, fault)| fault).collect();
    assert!(faults.is_empty(), "{faults}");
}

/// The smallest chat model stands in for the default ones, which would take minutes.
#[test]
#[ignore = "runs real models"]
fn examples_with_a_model_succeed() {
    let faults =
        list_offline_failures(true).into_iter().filter_map(|(Example { sql, chats }, _)| {
            let sql =
                match sql.strip_suffix(");").filter(|call| chats && !call.contains("model =>")) {
                    Some(call) if call.ends_with('(') => format!("{call}model => '{TINY_MODEL}')"),
                    Some(call) => format!("{call}, model => '{TINY_MODEL}')"),
                    None => sql,
                };
            find_example_error(&Sandbox::new(), &sql)
        });
    let faults: String = faults.collect();
    assert!(faults.is_empty(), "{faults}");
}

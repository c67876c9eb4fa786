//! `histogram`, `plot` and `report`. tests/peers/ opens the page in a browser.

use std::fs::{read_dir, read_to_string};

use serde_json::json;

use crate::support::Sandbox;

const BOTS: &str = "CALL import_sample('sample');
    CALL import_corpus('<b>bots', (SELECT dialogue, speaker, '<i>Sure</i> ' || text AS text FROM utterances));";

#[test]
fn a_histogram_counts_numbers_in_round_bins_and_text_by_value() {
    let sandbox = Sandbox::new();
    let rows = sandbox
        .query_rows("CALL histogram((VALUES (0.1), (0.3), (0.3), (0.39), (NULL)), bins => 3)");
    let expected = [
        json!({"low": 0.1, "high": 0.2, "count": 1, "share": 0.25, "bar": "█".repeat(8)}),
        json!({"low": 0.2, "high": 0.3, "count": 0, "share": 0.0, "bar": ""}),
        json!({"low": 0.3, "high": 0.4, "count": 3, "share": 0.75, "bar": "█".repeat(24)}),
    ];
    assert_eq!(rows, expected);
    let rows = sandbox.query_rows(".histogram VALUES ('a', 'x'), ('b', 'x'), ('b', 'y');");
    let found: Vec<_> =
        rows.iter().map(|row| json!([row["value"], row["column2"], row["share"]])).collect();
    assert_eq!(
        json!(found),
        json!([["b", "x", 0.5], ["b", "y", 1.0], ["a", "x", 0.5], ["a", "y", 0.0]])
    );
    assert!(sandbox.query_rows("CALL histogram((SELECT 1 WHERE 0))").is_empty());
    assert!(sandbox.expect_error("CALL histogram((SELECT 1e999 AS x))").contains("'x' holds inf"));
}

#[test]
fn every_kind_of_plot_is_drawn_even_from_one_row() {
    let sandbox = Sandbox::new();
    for (kind, columns, shape) in [
        ("histogram", "1e17", "<polygon"),
        ("line", "0, 0", "<circle"),
        ("scatter", "1e-200, 1e100", "<circle"),
        ("bar", "'<a>', 0", "&lt;a&gt;"),
        ("interval", "'a', 2, 1, 3", "<circle"),
        ("forest", "'a', 2, 1, 3", "2.00 [1.00, 3.00]"),
        ("words", "'<a>', 1, 1", "&lt;a&gt;"),
    ] {
        sandbox.query_rows(&format!(
            "CALL plot('p.svg', (SELECT {columns}, '<g>' || char(1)), '{kind}', title => 'A & B')"
        ));
        let svg = read_to_string(sandbox.get_path("p.svg")).unwrap();
        assert!(
            ["A &amp; B", "&lt;g&gt;", shape].iter().all(|part| svg.contains(part)),
            "{kind}\n{svg}"
        );
        assert!(!svg.contains('\x01'));
    }
    assert!(sandbox.expect_error("CALL plot('p.png', (SELECT 1))").contains("must end in .svg"));
    assert!(sandbox.expect_error("CALL plot('p.svg', (SELECT 1), 'line')").contains("needs 2"));
    assert!(sandbox.expect_error("CALL plot('p.svg', (SELECT 'a' AS x))").contains("'x' holds a"));
}

#[test]
fn a_plot_keeps_last_result_and_names_its_legend() {
    let sandbox = Sandbox::new();
    let row_count = sandbox.query_value(
        "CALL histogram((VALUES (1), (2), (2)));
         CALL plot('p.svg', (SELECT count, count > 1 AS is_frequent FROM last_result));
         SELECT sum(count) FROM last_result",
    );
    assert_eq!(row_count, 3);
    assert!(read_to_string(sandbox.get_path("p.svg")).unwrap().contains("is_frequent:"));
}

#[test]
fn a_fit_line_passes_through_a_power_law_on_logarithmic_axes() {
    let sandbox = Sandbox::new();
    let data = "(VALUES (1, 1), (10, 100), (1000, 1000000))";
    sandbox.query_rows(&format!("CALL plot('p.svg', {data}, 'scatter', fit => true, log => 'xy')"));
    let svg = read_to_string(sandbox.get_path("p.svg")).unwrap();
    let pattern = regex::Regex::new(r#"<circle cx="(\d+)" cy="(\d+)""#).unwrap();
    let points = Vec::from_iter(
        pattern.captures_iter(&svg).map(|c| [1, 2].map(|i| c[i].parse::<i32>().unwrap())),
    );
    let [[x0, y0], [x1, _], [x2, y2]] = points[..] else { panic!("{svg}") };
    assert!((3 * (x1 - x0) - (x2 - x0)).abs() <= 3, "{points:?}");
    assert!(svg.contains(&format!("{x0},{y0} {x2},{y2}")) && svg.contains("\n1000\n"), "{svg}");
    let error =
        sandbox.expect_error("CALL plot('p.svg', (SELECT 0 AS x, 1), 'scatter', log => 'x')");
    assert!(error.contains("'x' holds 0"), "{error}");
    assert!(
        sandbox.expect_error("CALL plot('p.svg', (SELECT 1), fit => true)").contains("'scatter'")
    );
}

#[test]
fn a_latex_table_has_rounded_numbers_and_escaped_text() {
    let sandbox = Sandbox::new();
    sandbox.query_rows(
        r"COPY (SELECT '[a] 5% & \x_1' AS term, 7 AS n, -0.126 AS r, 1e-9 AS p_adjusted
                UNION ALL SELECT '^^5c', NULL, -0.001, 0.5) TO 't.tex' (DIGITS 2)",
    );
    let expected = r"\begin{tabular}{lrrr}
\toprule
term & n & r & p\_adjusted \\
\midrule
{[}a] 5\% \& \textbackslash{}x\_1 & $7$ & $-0.13$ & $<0.01$ \\
\textasciicircum{}\textasciicircum{}5c & -- & $0.00$ & $0.50$ \\
\bottomrule
\end{tabular}
";
    assert_eq!(read_to_string(sandbox.get_path("t.tex")).unwrap(), expected);
    assert!(
        sandbox.expect_error("COPY (SELECT 1) TO 't.tex' (DIGITS 99)").contains("from 0 to 15")
    );
}

#[test]
fn a_report_of_two_human_groups_uses_their_names() {
    let sandbox = Sandbox::new();
    let import = |name: &str, condition: &str| {
        format!(
            "CALL import_corpus('{name}', (SELECT dialogue, speaker, text FROM utterances
                 WHERE corpus = 'sample' AND {condition} ORDER BY dialogue, position));"
        )
    };
    sandbox.query_rows(&format!(
        "CALL import_sample(); {} {}
         CALL report('r.html', 'early', 'late', features => 'length', encoder => 'none')",
        import("early", "dialogue < 'd07'"),
        import("late", "dialogue >= 'd07'")
    ));
    let page = read_to_string(sandbox.get_path("r.html")).unwrap().to_lowercase();
    assert!(!page.contains("simulat") && !page.contains("human"), "{page}");
    assert!(page.contains("mean of early") && page.contains("mean of late"));
    assert_eq!(page.matches("<article>").count(), 6);
}

#[test]
fn a_report_shows_the_figures_of_compare_and_keeps_markup_as_text() {
    let sandbox = Sandbox::new();
    let features = "features => 'length, questions'";
    sandbox.query_rows(&format!(
        "{BOTS} CALL report('r.html', 'sample', '<b>bots', plots => 'figures', {features}, encoder => 'none')"
    ));
    let page = read_to_string(sandbox.get_path("r.html")).unwrap();
    assert!(!page.contains("<b>") && !page.contains("<i>") && page.contains("&lt;i&gt;Sure"));
    let mean = sandbox.query_value(&format!(
        "CALL compare('sample', '<b>bots', {features}); SELECT round(human_mean, 2) FROM last_result"
    ));
    assert!(page.contains(&format!("<td>{mean}<small>SD")), "{mean}");
    // An overview, the telltales, and two plots for each feature.
    assert_eq!(
        (page.matches("<svg").count(), read_dir(sandbox.get_path("figures")).unwrap().count()),
        (6, 6)
    );

    sandbox.query_rows("CALL report('r.html', 'sample', '<b>bots', dialogues => 0, features => 'topic', encoder => 'none')");
    assert!(!read_to_string(sandbox.get_path("r.html")).unwrap().contains("<article>"));
}

#[test]
fn a_report_without_subjects_covers_the_database() {
    let sandbox = Sandbox::new();
    assert!(
        sandbox
            .expect_error("CALL report('r.html', encoder => 'none')")
            .contains("nothing to report")
    );
    sandbox.query_rows(&format!(
        "{BOTS} UPDATE corpora SET kind = 'simulated', source = 'sample' WHERE name <> 'sample';
        UPDATE dialogues SET source_dialogue = dialogue, end_reason = 'turns' WHERE corpus <> 'sample';
        CALL import_sample('alone');
        CALL import_personas('few', (SELECT 'I am 30. I love chess.' AS text));
        INSERT INTO judgings VALUES ('alone', 'empathy', 'none', 'dialogue', NULL, '');
        INSERT INTO scores SELECT corpus, dialogue, NULL, 'empathy', 3, NULL FROM dialogues WHERE corpus = 'alone';
        CALL report('r.html', features => 'length', encoder => 'none')"
    ));
    let page = read_to_string(sandbox.get_path("r.html")).unwrap();
    let headings: Vec<_> =
        page.split("<h2>").skip(1).map(|rest| rest.split('<').next().unwrap()).collect();
    assert_eq!(
        headings,
        ["&lt;b&gt;bots against sample", "alone", "Personas: few", "Scores: alone"]
    );
    assert!(page.contains("empathy by gender") && page.contains("living_environment"));
    assert!(
        sandbox
            .expect_error("CALL report('r.html', 'sampel', encoder => 'none')")
            .contains("did you mean 'sample'?")
    );
    assert_eq!(read_to_string(sandbox.get_path("r.html")).unwrap(), page);
}

#[test]
fn a_simulation_with_no_source_is_in_the_full_report() {
    let sandbox = Sandbox::new();
    sandbox.write_file("t.csv", "dialogue,speaker,text\n1,a,Hi\n1,b,Hello there\n");
    sandbox.query_rows(
        "CALL import_corpus('elsewhere', 't.csv', kind => 'simulated'); CALL report('r.html', encoder => 'none')",
    );
    assert!(read_to_string(sandbox.get_path("r.html")).unwrap().contains("elsewhere"));
}

/// The human turns have 2, 4 and 6 words, and the others 4, 4 and 7. Of the human speakers' tokens,
/// 1/8 and 1/4 are affect words, and of the others' 1/11 and 2/4.
#[test]
fn the_paper_tables_have_turn_and_speaker_levels() {
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "h.csv",
        "dialogue,speaker,text\n1,a,happy w\n1,b,sad w w w\n1,a,w w w w w w\n",
    );
    sandbox.write_file(
        "s.csv",
        "dialogue,speaker,text\n1,a,happy w w w\n1,b,sad sad w w\n1,a,w w w w w w w\n",
    );
    sandbox.query_rows("CALL import_corpus('h', 'h.csv'); CALL import_corpus('s', 's.csv')");
    let output = sandbox.run_sql("CALL paper_tables('h', 's')").stdout;
    let results =
        serde_json::Deserializer::from_slice(&output).into_iter::<Vec<serde_json::Value>>();
    let rows: Vec<_> = results.flat_map(Result::unwrap).collect();
    let tables: Vec<_> =
        rows.iter().map(|row| json!([row["paper_table"], row["feature"]])).collect();
    assert_eq!(
        json!(tables),
        json!([[4, "length"], [4, "formality"], [5, "affect"], [6, "topic"]])
    );
    for (row, column, expected) in [
        (0, "human_mean", 4.0),
        (0, "simulated_mean", 5.0),
        (0, "human_sd", 2.0),
        (0, "simulated_sd", 3_f64.sqrt()),
        (0, "error_of_average", 0.25),
        (2, "human_mean", 3.0 / 16.0),
        (2, "simulated_mean", 13.0 / 44.0),
        (2, "average_error", (3.0 / 11.0 + 1.0) / 2.0),
        (2, "error_of_average", 19.0 / 33.0),
        (2, "error_of_dispersion", 25.0 / 11.0),
    ] {
        assert!(
            (rows[row][column].as_f64().unwrap() - expected).abs() < 1e-6,
            "{column}: {}",
            rows[row]
        );
    }
}

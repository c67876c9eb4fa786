//! Tables as survey programs, statistical packages and spreadsheets write them.

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};
use serde_json::{Value, json};

use crate::import::{TRANSCRIPT, assert_contains, capture_notes, create_sandbox_with_files};
use crate::support::Sandbox;

const TURNS: &str = "dialogue,speaker,text\n1,p1,Hello\n1,p2,Hi\n1,p3,Hey\n";

/// The rows of the table that `COPY` makes of a file, and the notes.
fn copy_file(name: &str, content: &str) -> (Value, String) {
    let sandbox = create_sandbox_with_files(&[(name, content)]);
    let notes = capture_notes(&sandbox, &format!("COPY t FROM '{name}'"));
    (sandbox.query_rows("SELECT * FROM t").into(), notes)
}

/// `columns` of each participant as a JSON array, and the notes.
fn import_survey(survey: &str, arguments: &str, columns: &str) -> (Value, String) {
    let sandbox = create_sandbox_with_files(&[("t.csv", TURNS), ("p.csv", survey)]);
    let notes =
        capture_notes(&sandbox, &format!("CALL import_corpus('c', 't.csv', 'p.csv'{arguments})"));
    (sandbox.query_value(&format!("SELECT json_group_array({columns}) FROM participants")), notes)
}

#[test]
fn the_label_rows_of_a_survey_export_are_not_responses() {
    let (names, labels) = ("ResponseId,age\n", "Response ID,How old are you?\n");
    let import_ids =
        "\"{\"\"ImportId\"\":\"\"_recordId\"\"}\",\"{\"\"ImportId\"\":\"\"QID1\"\"}\"\n";
    for header in [
        [names, labels, import_ids].concat(),
        [names, labels].concat(),
        format!("{names},Open-Ended Response\n"),
    ] {
        let (rows, notes) = copy_file("a.csv", &format!("{header}R1,30\n{header}R2,41\n"));
        assert_eq!(rows, json!([{"ResponseId": "R1", "age": 30}, {"ResponseId": "R2", "age": 41}]));
        assert_contains(&notes, "question labels below the header (a.csv, line 2)");
        assert_contains(&notes, "Skipped repeated headers");
    }
}

#[test]
fn a_withheld_gender_is_null() {
    let survey =
        "Participant id,Sex\np1,CONSENT_REVOKED\np2,I'd prefer not to say\np3,Non-binary\n";
    let (genders, notes) = import_survey(survey, "", "gender");
    assert_eq!(genders, r#"[null,null,"Non-binary"]"#);
    assert_contains(&notes, "gender that withhold an answer, kept in meta: 2");
}

#[test]
fn a_coded_gender_is_null_until_an_argument_names_it() {
    let survey = "speaker,gender\np1,1.0\np2,2\np3,-99.0\n";
    let (genders, notes) = import_survey(survey, "", "gender");
    assert_eq!(genders, "[null,null,null]");
    assert_contains(&notes, "gender_codes => '1=female, 2=male'");
    assert_eq!(
        import_survey(survey, ", gender_codes => '1=M, 2=woman'", "gender").0,
        r#"["male","female",null]"#
    );

    let sandbox = create_sandbox_with_files(&[("a.csv", "id,gender,hobbies\nx,2,I ski.\n")]);
    assert_eq!(
        sandbox.query_value("CALL import_personas('p', 'a.csv'); SELECT gender FROM personas"),
        Value::Null
    );
    assert_contains(
        &sandbox.expect_error("CALL import_distribution('d', 'a.csv')"),
        "line 2: the gender '2' is a code",
    );
}

#[test]
fn a_coded_age_is_null() {
    for (ages, expected) in [
        ([2, 5, 6], "[null,null,null]"),
        ([25, 99, 61], "[25,null,61]"),
        ([88, 99, 6], "[88,99,6]"),
    ] {
        let survey = format!("speaker,age\np1,{}\np2,{}\np3,{}\n", ages[0], ages[1], ages[2]);
        assert_eq!(import_survey(&survey, "", "age").0, expected);
    }
}

#[test]
fn a_non_answer_among_numbers_is_null() {
    let survey = "speaker,income,trust,change\np1,10,-99,-99\np2,Unknown,4,-3\np3,2.5,5,1\n";
    let (values, notes) = import_survey(
        survey,
        "",
        "json_array(meta ->> 'income', meta ->> 'trust', meta ->> 'change')",
    );
    assert_eq!(values, "[[10,null,-99],[null,4,-3],[2.5,5,1]]");
    assert_contains(&notes, "'income' that are read as NULL: 1, such as 'Unknown' (p.csv, line 3)");
    let (values, notes) = import_survey(
        "speaker,a,b\np1,\"1,234.5\",1\np2,−3,about 2\np3,2,3\n",
        "",
        "json_array(meta ->> 'a', meta ->> 'b')",
    );
    assert_eq!(values, r#"[[1234.5,"1"],[-3.0,"about 2"],[2,"3"]]"#);
    assert_contains(&notes, "'b' is read as text, because 'about 2'");
    let (rows, _) = copy_file("a.csv", "n,id\n1,1\ndon't know,admin\n3,3\n");
    assert_eq!(rows, json!([{"n": 1, "id": "1"}, {"n": null, "id": "admin"}, {"n": 3, "id": "3"}]));
}

#[test]
fn each_json_layout_of_pandas_gives_the_same_rows() {
    for document in [
        r#"{"n":{"0":1,"1":2},"s":{"0":"a","1":"b"}}"#,
        r#"{"0":{"n":1,"s":"a"},"1":{"n":2,"s":"b"}}"#,
        r#"{"columns":["n","s"],"index":[0,1],"data":[[1,"a"],[2,"b"]]}"#,
        r#"{"schema":{},"data":[{"n":1,"s":"a"},{"n":2,"s":"b"}]}"#,
        r#"{"n":[1,2],"s":["a","b"]}"#,
    ] {
        assert_eq!(
            copy_file("a.json", document).0,
            json!([{"n": 1, "s": "a"}, {"n": 2, "s": "b"}]),
            "{document}"
        );
    }
    for document in [r#"{"n":{"p1":1},"s":{"p1":"a"}}"#, r#"{"p1":{"n":1,"s":"a"}}"#] {
        assert_eq!(
            copy_file("a.json", document).0,
            json!([{"n": 1, "s": "a", "id": "p1"}]),
            "{document}"
        );
    }
}

#[test]
fn json_import_preserves_big_integers_and_accepts_unpaired_surrogates() {
    let lines = r#"{"id": 98765432109876543210001, "s": "a\ud83d"}
{"id": 98765432109876543210002, "s": "\ud83d\ude00 \\ud83d"}"#;
    let (rows, notes) = copy_file("a.jsonl", lines);
    assert_eq!(
        rows,
        json!([{"id": "98765432109876543210001", "s": "a\u{fffd}"}, {"id": "98765432109876543210002", "s": "😀 \\ud83d"}])
    );
    assert_contains(&notes, "unpaired surrogates that became U+FFFD: 1");
}

#[test]
fn backslash_escapes_and_row_names_of_r_are_read() {
    let table =
        "\"who\"\t\"text\"\n\"r1\"\t\"a\"\t\"Say \\\"hi\\\"\"\n\"r2\"\t\"b\"\t\"C:\\temp\"\n";
    let expected = json!([{"column1": "r1", "who": "a", "text": "Say \"hi\""}, {"column1": "r2", "who": "b", "text": "C:\\temp"}]);
    assert_eq!(copy_file("a.tsv", table).0, expected);
    assert_eq!(copy_file("a.csv", &table.replace('\t', ",")).0, expected);
}

#[test]
fn two_unmatched_quotes_do_not_join_rows() {
    let table = "dialogue,speaker,text\n1,a,\"Wait\n1,b,Yes\n1,a,now\"\n1,b,Oh\n";
    let sandbox =
        create_sandbox_with_files(&[("a.csv", table), ("a.tsv", &table.replace(',', "\t"))]);
    assert_contains(
        &sandbox.expect_error("CALL import_corpus('c', 'a.csv')"),
        "a.csv, line 2: a quote opens a field",
    );
    assert_eq!(
        sandbox.query_value(&format!("CALL import_corpus('c', 'a.tsv'); {TRANSCRIPT}")),
        "1/a: \"Wait | 1/b: Yes | 1/a: now\" | 1/b: Oh"
    );
    assert_eq!(
        copy_file("a.csv", "n,s\n1,\"Hi\nWell, yes\"\n").0,
        json!([{"n": 1, "s": "Hi\nWell, yes"}])
    );
}

#[test]
fn a_whole_number_is_one_id_with_or_without_a_fraction() {
    let sandbox = create_sandbox_with_files(&[
        ("t.csv", "speaker,text\n30,Hi\n"),
        ("p.csv", "speaker,age\n30.0,41\n"),
        ("r.csv", "speaker,text\n1.23457E+17,Hi\n"),
    ]);
    assert_eq!(sandbox.query_value("CALL import_corpus('c', 't.csv', 'p.csv'); SELECT speaker || '/' || age FROM participants"), "30/41");
    assert_contains(
        &sandbox.expect_error("CALL import_corpus('d', 'r.csv')"),
        "rounded by a spreadsheet",
    );
}

#[test]
fn a_first_row_of_numbers_is_not_lost() {
    let (rows, notes) = copy_file("a.csv", "5,2.5\n6,1.5\n");
    assert_eq!(rows, json!([{"column1": 5, "column2": 2.5}, {"column1": 6, "column2": 1.5}]));
    assert_contains(&notes, "a.csv, line 1 is all numbers");
    assert_contains(
        &copy_file("a.csv", "1,ann,Hi\n1,bo,Hey\n").1,
        "a.csv, line 1 is read as the header",
    );
}

#[test]
fn an_empty_value_in_a_single_column_is_a_row() {
    let sandbox = create_sandbox_with_files(&[
        ("p.csv", "prediction\n\"\"\nhello\n"),
        ("a.txt", "1 hi\tyes\n2 so\thello\n"),
    ]);
    let sql = "CALL evaluate_replies('e', 'a.txt', predictions => 'p.csv'); COPY t FROM 'p.csv'; SELECT json_group_array(prediction) FROM t";
    assert_eq!(sandbox.query_value(sql), r#"[null,"hello"]"#);
}

#[test]
fn a_workbook_keeps_milliseconds_and_merged_values_and_has_null_for_errors()
-> Result<(), rust_xlsxwriter::XlsxError> {
    let (sandbox, mut workbook) = (Sandbox::new(), Workbook::new());
    let (sheet, time_format) =
        (workbook.add_worksheet(), Format::new().set_num_format("yyyy-mm-dd hh:mm:ss.000"));
    sheet.merge_range(0, 0, 0, 2, "A merged title", &Format::new())?;
    sheet.write_row(1, 0, ["condition", "sent", "score"])?;
    sheet.merge_range(2, 0, 3, 0, "control", &Format::new())?;
    for (row, second) in [(2, 0.25), (3, 7.0)] {
        sheet.write_with_format(
            row,
            1,
            &ExcelDateTime::from_ymd(2026, 3, 4)?.and_hms(10, 0, second)?,
            &time_format,
        )?;
    }
    sheet.write(2, 2, 4)?.write(3, 2, Formula::new("=1/0").set_result("#DIV/0!"))?;
    workbook.save(sandbox.get_path("a.xlsx"))?;
    assert_contains(
        &capture_notes(&sandbox, "COPY t FROM 'a.xlsx'"),
        "such as #DIV/0! (a.xlsx, cell C4)",
    );
    assert_eq!(
        sandbox.query_rows("SELECT * FROM t"),
        [
            json!({"condition": "control", "sent": "2026-03-04 10:00:00.250", "score": 4}),
            json!({"condition": "control", "sent": "2026-03-04 10:00:07", "score": null}),
        ]
    );
    assert_eq!(copy_file("a.csv", "a,b\n#NAME?,#1\n").0, json!([{"a": null, "b": "#1"}]));
    Ok(())
}

#[test]
fn a_merged_value_of_an_ods_file_fills_its_rows() {
    let build_cell = |attributes: &str, text: &str| {
        format!(
            r#"<table:table-cell {attributes} office:value-type="string"><text:p>{text}</text:p></table:table-cell>"#
        )
    };
    let rows = [
        build_cell("", "group") + &build_cell("", "who"),
        build_cell(r#"table:number-rows-spanned="2""#, "control") + &build_cell("", "a"),
        "<table:covered-table-cell/>".to_owned() + &build_cell("", "b"),
    ];
    let rows = rows.map(|cells| format!("<table:table-row>{cells}</table:table-row>")).concat();
    let sandbox = Sandbox::new();
    sandbox.write_ods("a.ods", &format!(r#"<table:table table:name="s">{rows}</table:table>"#));
    assert_eq!(
        sandbox.query_value(r#"COPY t FROM 'a.ods'; SELECT group_concat("group" || who) FROM t"#),
        "controla,controlb"
    );
}

#[test]
fn parquet_may_be_a_directory_with_text_as_binary() {
    let sandbox = create_sandbox_with_files(&[
        ("d/dialogue=a%20b/_SUCCESS", ""),
        ("d/dialogue=c/.hidden", ""),
    ]);
    let sql = "COPY (SELECT 'x' AS speaker, CAST('Café' AS BLOB) AS text) TO 'd/dialogue=a%20b/0.parquet';
               COPY (SELECT 'y' AS speaker, CAST('Hi' AS BLOB) AS text) TO 'd/dialogue=c/0.parquet';
               CALL import_corpus('c', 'd')";
    assert_eq!(sandbox.query_value(&format!("{sql}; {TRANSCRIPT}")), "a b/x: Café | c/y: Hi");
}

#[test]
fn a_survey_with_no_rows_or_two_spellings_of_a_category_gets_a_message() {
    let sandbox = create_sandbox_with_files(&[("t.csv", TURNS), ("p.csv", "speaker,age\n")]);
    assert_contains(
        &sandbox.expect_error("CALL import_corpus('c', 't.csv', 'p.csv')"),
        "p.csv has a header but no rows",
    );
    assert_contains(
        &import_survey("speaker,group\np1,pets\np2,pets.\n", "", "1").1,
        "'pets' and 'pets.' of 'group'",
    );
}

/// `make.py` wrote the files with ReadStat and pandas.
#[test]
fn spss_and_stata_files_are_read_with_their_labels() {
    for name in ["survey.sav", "survey.zsav", "plain.sav", "survey.dta"] {
        let path = format!("{}/tests/fixtures/surveys/{name}", env!("CARGO_MANIFEST_DIR"));
        let rows = create_sandbox_with_files(&[("t.csv", TURNS)]).query_rows(&format!(
            "CALL import_corpus('c', 't.csv', '{path}');
             SELECT age, gender, affect, meta ->> 'trust' AS trust, meta ->> 'joined' AS joined, meta ->> 'biography' AS text FROM participants"
        ));
        let expected = [
            json!({"age": 34, "gender": "female", "affect": 1, "trust": 1, "joined": "2026-03-04", "text": "é".repeat(300) + "!"}),
            json!({"age": null, "gender": "male", "affect": 9, "trust": 3, "joined": null, "text": null}),
            json!({"age": 20.5, "gender": null, "affect": 9, "trust": null, "joined": "1959-12-31", "text": "I mend bikes."}),
        ];
        assert_eq!(rows, expected, "{name}");
        let sql = format!("COPY t FROM '{path}'; SELECT json_group_array(pet || pet_code) FROM t");
        assert_eq!(Sandbox::new().query_value(&sql), r#"["Cat1",null,"Dog2"]"#, "{name}");
        let (sandbox, bytes) = (Sandbox::new(), std::fs::read(path).unwrap());
        sandbox.write_file(name, &bytes[..bytes.len() * 3 / 4]);
        assert_contains(
            &sandbox.expect_error(&format!("COPY t FROM '{name}'")),
            "cannot be read as",
        );
    }
    let mut bytes = std::fs::read("tests/fixtures/surveys/survey.dta").unwrap();
    let length_offset = memchr::memmem::find(&bytes, b"<lbl>").unwrap() + 5;
    bytes[length_offset + 3] = 0xff;
    let sandbox = Sandbox::new();
    sandbox.write_file("a.dta", bytes);
    assert_contains(&sandbox.expect_error("COPY t FROM 'a.dta'"), "longer than the file");
    sandbox.write_file(
        "b.dta",
        b"<stata_dta><header><release>119</release><byteorder>LSF</byteorder><K>\0\0\0\x7f</K>",
    );
    assert_contains(&sandbox.expect_error("COPY t FROM 'b.dta'"), "more variables than the file");
    assert_contains(
        &create_sandbox_with_files(&[("a.rds", "")]).expect_error("COPY t FROM 'a.rds'"),
        "export it as CSV",
    );
}

//! The public Rust API.

use colloq::rusqlite::Connection;
use colloq::{Database, Error, Value};

use crate::support::Sandbox;

#[test]
fn functions_work_on_a_callers_connection_and_read_an_attached_database() {
    let connection = Connection::open_in_memory().unwrap();
    colloq::register_functions(&connection).unwrap();
    let number = |sql| connection.query_row(sql, [], |row| row.get::<_, f64>(0));
    assert_eq!(number("SELECT count(*) FROM sentences('One. Two!')").unwrap(), 2.0);
    assert_eq!(number("SELECT median(column1) FROM (VALUES (1), (2), (9))").unwrap(), 2.0);

    let score = "SELECT lexicon_score('pets', 'pets', 'my dog')";
    assert!(number(score).is_err());
    let sandbox = Sandbox::new();
    sandbox.query_rows("CALL import_lexicon('pets', (SELECT 'dog' AS term, 3 AS weight))");
    connection.execute("ATTACH ? AS study", [sandbox.get_path("test.db").to_str()]).unwrap();
    assert_eq!(number(score).unwrap(), 1.5);
}

#[test]
fn a_database_is_send_and_its_errors_have_structured_fields() {
    let database = Database::open_in_memory().unwrap();
    let script = "CREATE TABLE t AS SELECT 1; CALL imprt_sample('s'); DROP TABLE t";
    let (error, database) =
        std::thread::spawn(move || (database.query(script).unwrap_err(), database)).join().unwrap();
    let Error::Unknown { kind: "command", nearest: Some(nearest), .. } = error else {
        panic!("{error:?}");
    };
    assert_eq!(nearest, "import_sample");
    assert_eq!(database.query("SELECT * FROM t").unwrap().rows, [[Value::Integer(1)]]);
}

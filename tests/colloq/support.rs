//! Running the binary in a temporary directory.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub const TINY_MODEL: &str = "local:HuggingFaceTB/SmolLM2-135M-Instruct";

/// A file of the real data, which is kept outside the project: in `COLLOQ_TEST_DATA`, or beside it.
pub fn get_real_data_path(path: &str) -> String {
    let get_default_directory = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    let directory =
        std::env::var_os("COLLOQ_TEST_DATA").map_or_else(get_default_directory, PathBuf::from);
    directory.join(path).to_str().unwrap().to_owned()
}

/// A temporary working directory, with the database `test.db`.
pub struct Sandbox {
    directory: TempDir,
    variables: Vec<(String, String)>,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { directory: TempDir::new().unwrap(), variables: Vec::new() }
    }

    pub fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.get_path(name).parent().unwrap()).unwrap();
        std::fs::write(self.get_path(name), content).unwrap();
    }

    /// An OpenDocument workbook whose `content.xml` is `content`.
    pub fn write_ods(&self, name: &str, content: &str) {
        let mut archive = zip::ZipWriter::new(std::fs::File::create(self.get_path(name)).unwrap());
        for (name, content) in [
            ("mimetype", "application/vnd.oasis.opendocument.spreadsheet"),
            ("META-INF/manifest.xml", "<manifest:manifest/>"),
            ("content.xml", content),
        ] {
            archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            archive.write_all(content.as_bytes()).unwrap();
        }
        archive.finish().unwrap();
    }

    pub fn build_command(&self) -> Command {
        // Real models need an optimised binary, but the tests themselves do not.
        let binary = std::env::var_os("COLLOQ_TEST_BINARY");
        let mut command = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_colloq").into()));
        command.current_dir(&self.directory).envs(self.variables.clone());
        command
    }

    /// A connection to the database with foreign keys off, as most SQLite clients open it.
    pub fn open_connection(&self) -> rusqlite::Connection {
        let connection = rusqlite::Connection::open(self.get_path("test.db")).unwrap();
        connection.pragma_update(None, "foreign_keys", false).unwrap();
        connection
    }

    pub fn run_sql(&self, sql: &str) -> Output {
        self.build_command().args(["--json", "test.db", sql]).output().unwrap()
    }

    /// The rows of the script's last result. The script must succeed.
    #[track_caller]
    pub fn query_rows(&self, sql: &str) -> Vec<Value> {
        let output = self.run_sql(sql);
        assert!(output.status.success(), "{sql}\n{}", String::from_utf8_lossy(&output.stderr));
        let results = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        results.last().transpose().unwrap().unwrap_or_default()
    }

    /// The first value of the script's last result.
    #[track_caller]
    pub fn query_value(&self, sql: &str) -> Value {
        self.query_rows(sql)[0].as_object().unwrap().values().next().unwrap().clone()
    }

    /// Standard error. The script must exit with 1.
    #[track_caller]
    pub fn expect_error(&self, sql: &str) -> String {
        let output = self.run_sql(sql);
        let message = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(1), "{sql}\n{message}");
        message
    }
}

//! Connections for the SQL of tools and checks. They have none of colloq's functions, reach no
//! file, and stop a statement that takes too many steps, too much time or too much memory.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rand::Rng;
use rand_chacha::ChaCha8Rng;
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use serde_json::{Value, json};

use crate::error::{Error, Result, invalid};
use crate::interrupt;

const MAX_VALUE_BYTES: i32 = 4 << 20;
/// Steps of SQLite's virtual machine. Unlike time, they do not depend on the load of the computer.
const BASE_STEP_LIMIT: usize = 10_000_000;
const STEPS_PER_DATABASE_BYTE: usize = 4;
const STEPS_PER_CALLBACK: usize = 100;
/// For statements whose single steps are slow.
const TIMEOUT: Duration = Duration::from_secs(60);
const BASE_MEMORY_LIMIT: usize = 256 << 20;
const MEMORY_SAMPLE_INTERVAL: Duration = Duration::from_millis(5);

/// An in-memory connection in which `random()` and `randomblob()` draw from `rng`.
pub fn open_connection(rng: ChaCha8Rng) -> Result<Connection> {
    let connection = Connection::open_in_memory()?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.execute_batch("PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = ON")?;
    let rng = Arc::new(Mutex::new(rng));
    let (blob_rng, flags) = (Arc::clone(&rng), FunctionFlags::SQLITE_UTF8);
    connection.create_scalar_function("random", 0, flags, move |_| {
        // `abs(random())` must not overflow.
        Ok(rng.lock().unwrap_or_else(PoisonError::into_inner).random_range(-i64::MAX..=i64::MAX))
    })?;
    connection.create_scalar_function("randomblob", 1, flags, move |context| {
        // SQLite rejects a result past the limit.
        let length = context.get::<i64>(0)?.clamp(1, i64::from(MAX_VALUE_BYTES) + 1);
        let mut bytes = vec![0_u8; length as usize];
        blob_rng.lock().unwrap_or_else(PoisonError::into_inner).fill(&mut bytes[..]);
        Ok(bytes)
    })?;
    Ok(connection)
}

/// Runs `operation` in a transaction, in which statements may only read and change rows. After an
/// error the transaction is still open, so closing the connection rolls it back.
pub fn run_restricted<T>(
    connection: &mut Connection,
    database_bytes: usize,
    operation: impl FnOnce(&Connection) -> Result<T>,
) -> Result<T> {
    connection.execute_batch("BEGIN")?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
    connection.authorizer(Some(authorize_action))?;
    let exceeded_limit = Arc::new(OnceLock::new());
    let (mut monitor, shared) = (ResourceMonitor::new(database_bytes), Arc::clone(&exceeded_limit));
    let should_stop = move || {
        let exceeded = monitor.find_exceeded_limit().map(|limit| shared.set(limit));
        exceeded.is_some() || interrupt::is_raised()
    };
    connection.progress_handler(STEPS_PER_CALLBACK as i32, Some(should_stop))?;
    let value =
        operation(connection).map_err(|error| match (exceeded_limit.get(), get_code(&error)) {
            (Some(limit), _) => invalid!("the statement exceeded the limit of {limit}"),
            (_, Some(rusqlite::ErrorCode::AuthorizationForStatementDenied)) => {
                invalid!("only SELECT, INSERT, UPDATE and DELETE are allowed")
            }
            (_, Some(rusqlite::ErrorCode::DiskFull)) => {
                invalid!("the statement exceeded the limit on the growth of the tool database")
            }
            (_, Some(rusqlite::ErrorCode::TooBig)) => {
                invalid!("a value exceeded the limit of {} MiB", MAX_VALUE_BYTES >> 20)
            }
            _ => error,
        })?;
    connection.authorizer(None::<fn(AuthContext) -> Authorization>)?;
    connection.execute_batch("COMMIT")?;
    Ok(value)
}

fn get_code(error: &Error) -> Option<rusqlite::ErrorCode> {
    match error {
        Error::Sqlite(error) => error.sqlite_error_code(),
        _ => None,
    }
}

fn authorize_action(context: AuthContext) -> Authorization {
    match context.action {
        AuthAction::Function { function_name: "load_extension" } => Authorization::Deny,
        AuthAction::Select
        | AuthAction::Read { .. }
        | AuthAction::Insert { .. }
        | AuthAction::Update { .. }
        | AuthAction::Delete { .. }
        | AuthAction::Function { .. }
        | AuthAction::Recursive
        // Full-text and R-tree tables read these.
        | AuthAction::Pragma { pragma_name: "data_version" | "page_size", pragma_value: None } => {
            Authorization::Allow
        }
        _ => Authorization::Deny,
    }
}

struct ResourceMonitor {
    step_count: usize,
    step_limit: usize,
    memory_limit: usize,
    started: Instant,
    next_sample: Duration,
    /// From the first sample, which a fast statement never takes.
    initial_memory: Option<usize>,
}

impl ResourceMonitor {
    fn new(database_bytes: usize) -> Self {
        Self {
            step_count: 0,
            step_limit: BASE_STEP_LIMIT + STEPS_PER_DATABASE_BYTE * database_bytes,
            memory_limit: BASE_MEMORY_LIMIT + 2 * database_bytes,
            started: Instant::now(),
            next_sample: MEMORY_SAMPLE_INTERVAL,
            initial_memory: None,
        }
    }

    fn find_exceeded_limit(&mut self) -> Option<String> {
        self.step_count += STEPS_PER_CALLBACK;
        let elapsed = self.started.elapsed();
        if self.step_count > self.step_limit {
            return Some(format!("{} steps", self.step_limit));
        } else if elapsed > TIMEOUT {
            return Some(format!("{TIMEOUT:?}"));
        } else if elapsed < self.next_sample {
            return None;
        }
        self.next_sample = elapsed + MEMORY_SAMPLE_INTERVAL;
        let memory = read_resident_bytes()?;
        let growth = memory.saturating_sub(*self.initial_memory.get_or_insert(memory));
        (growth > self.memory_limit).then(|| format!("{} MiB of memory", self.memory_limit >> 20))
    }
}

/// `None` except on Linux. The shell turns off SQLite's own memory statistics, which take a lock.
fn read_resident_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.split_once("VmRSS:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<usize>().ok()? << 10)
}

/// A row as a JSON object. A BLOB becomes hexadecimal text.
pub fn convert_row(row: &rusqlite::Row) -> Result<Value> {
    let mut object = serde_json::Map::new();
    for (index, name) in row.as_ref().column_names().enumerate() {
        let value = match row.get_ref(index)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => json!(number),
            ValueRef::Real(number) => json!(number),
            ValueRef::Text(bytes) => json!(String::from_utf8_lossy(bytes)),
            ValueRef::Blob(bytes) => json!(hex::encode(bytes)),
        };
        // A join may return two columns with one name.
        let is_repeated = object.contains_key(name);
        object
            .insert(if is_repeated { format!("{name}_{}", index + 1) } else { name.into() }, value);
    }
    Ok(object.into())
}

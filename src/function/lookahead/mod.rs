//! Batching the calls of `embed` and `toxicity`, to which SQLite passes one row at a time.
//!
//! On a cache miss, the function runs the statement's read-only query again, as a *look-ahead*. There
//! the encoder functions return cached outputs or NULL, and record the texts that the statement has
//! not requested yet, until a batch is full. The batch is encoded into the cache, where the
//! statement's next calls find it. An output depends on its text alone, so a wrong prediction costs
//! time and never changes a result.
//!
//! - A look-ahead has no side effects: its query is read-only, it loads no model, and `llm` and the
//!   other `DIRECTONLY` functions return NULL in it.
//! - A batch is half the number of texts requested so far, so a statement that ends early wastes little.
//! - A look-ahead times out after a fraction of the time that its batch would take to encode.
//! - It fails if its first text is not the one that missed, as with `random()`, or if it finds few
//!   texts. The next one then waits until the number of requested texts has doubled.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use rusqlite::ErrorCode::{DiskFull, OutOfMemory, SystemIoFailure};
use rusqlite::types::Value;

use super::output_cache::{GENERATION_SIZE, OutputCache, TextHash, hash_text};
use crate::error::{Error, Result, bail};
use crate::interrupt;
use crate::store::Store;
use crate::store::cache::Cache;
use crate::text::sql::{Token, tokenize_sql};

/// Also the number of texts that a statement requests before its first look-ahead.
const MIN_BATCH_SIZE: usize = 8;
const MAX_BATCH_SIZE: usize = GENERATION_SIZE / 2;
const MAX_BATCH_BYTES: usize = 4 << 20;
/// Bounds the memory of `Usage::requested`. Further texts are encoded one at a time.
const MAX_REQUESTED_COUNT: usize = 900_000;
const MIN_TIMEOUT: Duration = Duration::from_millis(20);

thread_local! {
    /// Set inside [`run_with_lookahead`].
    static STATEMENT: RefCell<Option<RunningStatement>> = const { RefCell::new(None) };
    /// Set during a look-ahead.
    static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

struct RunningStatement {
    /// Identifies the connection.
    cache: Arc<Cache>,
    sql: String,
    parameters: HashMap<String, Value>,
    usages: HashMap<*const OutputCache, Usage>,
}

/// One statement's use of one [`OutputCache`].
#[derive(Default)]
struct Usage {
    requested: HashSet<TextHash>,
    encoded_count: usize,
    encoding_time: Duration,
    requested_count_at_failure: usize,
}

struct Recorder {
    outputs: *const OutputCache,
    requested: HashSet<TextHash>,
    missed_text: TextHash,
    batch: HashMap<TextHash, String>,
    batch_size: usize,
    batch_bytes: usize,
}

/// Runs `operation`, which executes `sql` with `parameters`, by their names with the prefix.
pub fn run_with_lookahead<T>(
    store: &Store,
    sql: &str,
    parameters: HashMap<String, Value>,
    operation: impl FnOnce() -> T,
) -> T {
    let (cache, sql, usages) = (Arc::clone(&store.cache), sql.to_owned(), HashMap::default());
    let outer = STATEMENT.replace(Some(RunningStatement { cache, sql, parameters, usages }));
    let result = operation();
    STATEMENT.set(outer);
    result
}

pub(super) fn is_looking_ahead() -> bool {
    RECORDER.with_borrow(Option::is_some)
}

/// The output of `encode` for `text`. `None` only in a look-ahead.
pub(super) fn get_or_encode(
    store: &Store,
    outputs: &OutputCache,
    text: &str,
    encode: impl Fn(&[&str]) -> Result<Vec<Vec<f32>>>,
) -> Result<Option<Vec<f32>>> {
    #[cfg(test)]
    let encode = |texts: &[&str]| {
        tests::BATCH_SIZES.with_borrow_mut(|sizes| sizes.push(texts.len()));
        encode(texts)
    };
    let hash = hash_text(text);
    if is_looking_ahead() {
        interrupt::check()?;
        let output = outputs.peek_output(hash);
        RECORDER.with_borrow_mut(|recorder| match recorder {
            Some(recorder) if output.is_none() => recorder.record_text(outputs, hash, text),
            _ => Ok(()),
        })?;
        return Ok(output);
    }
    let encode_missing = || outputs.get_or_insert(hash, || Ok(encode(&[text])?.concat())).map(Some);
    // A pool thread that waits for parallel work may start another connection's statement, which
    // would share the thread-local state.
    if rayon::current_thread_index().is_some() {
        return encode_missing();
    }
    STATEMENT.with_borrow_mut(|statement| {
        let is_own =
            |statement: &&mut RunningStatement| Arc::ptr_eq(&statement.cache, &store.cache);
        let Some(RunningStatement { sql, parameters, usages, .. }) =
            statement.as_mut().filter(is_own)
        else {
            return encode_missing();
        };
        let usage = usages.entry(outputs).or_default();
        let mut batch = HashMap::default();
        let is_miss = !outputs.contains(hash);
        if is_miss && usage.should_look_ahead(hash) {
            batch = usage.predict_batch(outputs, hash, || run_query(store, sql, parameters))?;
        }
        let start = Instant::now();
        if batch.len() > 1 {
            match encode(&Vec::from_iter(batch.values().map(String::as_str))) {
                Ok(encoded) => outputs.extend(batch.keys().copied().zip(encoded)),
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                // The statement may never request the text that caused the error.
                Err(_) => usage.requested_count_at_failure = usage.requested.len(),
            }
        }
        let output = encode_missing();
        if is_miss {
            usage.encoded_count += batch.len().max(1);
            usage.encoding_time += start.elapsed();
        }
        if usage.requested.len() < MAX_REQUESTED_COUNT {
            usage.requested.insert(hash);
        }
        output
    })
}

impl Usage {
    fn should_look_ahead(&self, missed_text: TextHash) -> bool {
        let requested_count = self.requested.len();
        let unused_count = self.encoded_count.saturating_sub(requested_count);
        (MIN_BATCH_SIZE.max(2 * self.requested_count_at_failure)..MAX_REQUESTED_COUNT)
            .contains(&requested_count)
            && unused_count <= requested_count / 2
            && !self.requested.contains(&missed_text)
    }

    /// The next uncached texts: none, or `missed_text` and those that follow it.
    fn predict_batch(
        &mut self,
        outputs: &OutputCache,
        missed_text: TextHash,
        run_query: impl FnOnce() -> rusqlite::Result<()>,
    ) -> Result<HashMap<TextHash, String>> {
        let batch_size = (self.requested.len() / 2).clamp(MIN_BATCH_SIZE, MAX_BATCH_SIZE);
        let batch_time =
            self.encoding_time.mul_f64(batch_size as f64 / self.encoded_count.max(1) as f64);
        let (requested, batch) = (std::mem::take(&mut self.requested), HashMap::default());
        let recorder =
            Recorder { outputs, requested, missed_text, batch, batch_size, batch_bytes: 0 };
        RECORDER.set(Some(recorder));
        let result = interrupt::run_with_timeout(MIN_TIMEOUT + batch_time / 4, run_query);
        let Recorder { requested, batch, batch_bytes, .. } =
            RECORDER.take().expect("look-aheads do not nest");
        self.requested = requested;
        interrupt::check()?;
        // After these errors SQLite may have rolled back the statement's transaction.
        if let Err(error) = result
            && matches!(error.sqlite_error_code(), Some(DiskFull | OutOfMemory | SystemIoFailure))
        {
            return Err(error.into());
        }
        if batch.len() <= batch_size / 4 && batch_bytes < MAX_BATCH_BYTES {
            self.requested_count_at_failure = self.requested.len();
        }
        Ok(batch)
    }
}

impl Recorder {
    /// Returns an error to end the look-ahead.
    fn record_text(&mut self, outputs: &OutputCache, hash: TextHash, text: &str) -> Result<()> {
        if !std::ptr::eq(self.outputs, outputs) || self.requested.contains(&hash) {
            return Ok(());
        }
        if self.batch.is_empty() && hash != self.missed_text {
            bail!("the look-ahead diverged from the statement");
        }
        if self.batch.insert(hash, text.to_owned()).is_none() {
            self.batch_bytes += text.len();
        }
        if self.batch.len() >= self.batch_size || self.batch_bytes >= MAX_BATCH_BYTES {
            bail!("the batch is full");
        }
        Ok(())
    }
}

fn run_query(
    store: &Store,
    sql: &str,
    parameters: &HashMap<String, Value>,
) -> rusqlite::Result<()> {
    let Some(query) = build_read_query(sql) else { return Ok(()) };
    let mut statement = store.connection.prepare(&query)?;
    for (name, value) in parameters {
        if let Some(index) = statement.parameter_index(name)? {
            statement.raw_bind_parameter(index, value)?;
        }
    }
    if statement.readonly() {
        let mut rows = statement.raw_query();
        while rows.next()?.is_some() {}
    }
    Ok(())
}

/// A query that evaluates the expressions of the statement `sql`. It may be invalid for unusual syntax.
fn build_read_query(sql: &str) -> Option<String> {
    const KEYWORDS: [&str; 14] = [
        "SELECT",
        "VALUES",
        "INSERT",
        "REPLACE",
        "CREATE",
        "UPDATE",
        "DELETE",
        "WITH",
        "SET",
        "FROM",
        "WHERE",
        "RETURNING",
        "ON",
        ";",
    ];
    let mut depth = 0;
    let is_outer_keyword = |token: &Token| {
        depth += i32::from(token.matches_text("(")) - i32::from(token.matches_text(")"));
        depth == 0 && token.matches_any(&KEYWORDS)
    };
    let keywords: Vec<_> = tokenize_sql(sql).filter(is_outer_keyword).collect();
    let find = |words: &[&str], start: usize| {
        keywords.iter().find(|token| token.start >= start && token.matches_any(words))
    };
    let verb = find(&KEYWORDS[..7], 0)?;
    let is_end = |token: &&Token| {
        token.matches_any(&["RETURNING", ";"])
            || tokenize_sql(&sql[token.get_end()..])
                .next()
                .is_some_and(|next| next.matches_text("CONFLICT"))
    };
    let end = keywords.iter().find(is_end).map_or(sql.len(), |token| token.start);
    let with_clause = &sql[..verb.start];
    let query = if verb.matches_text("DELETE") {
        format!("SELECT 1 {}", sql.get(verb.get_end()..end)?)
    } else if verb.matches_text("UPDATE") {
        let set = find(&["SET"], verb.get_end())?;
        let mut target = tokenize_sql(&sql[verb.get_end()..set.start]);
        let first = target.next()?;
        let table = if first.matches_text("OR") { target.nth(1)? } else { first };
        let table = &sql[verb.get_end() + table.start..set.start];
        let clause = find(&["FROM", "WHERE"], set.get_end());
        let (assignments_end, separator, rest_start) = match clause {
            Some(from) if from.matches_text("FROM") => (from.start, ",", from.get_end()),
            Some(clause) => (clause.start, "", clause.start),
            None => (end, "", end),
        };
        // An assignment is also a valid comparison.
        let (assignments, rest) =
            (sql.get(set.get_end()..assignments_end)?, sql.get(rest_start..end)?);
        format!("SELECT {assignments}\nFROM {table}{separator}{rest}")
    } else {
        sql.get(find(&["SELECT", "VALUES", "WITH"], verb.start)?.start..end)?.to_owned()
    };
    Some(format!("{with_clause}{query}"))
}

#[cfg(test)]
mod tests;

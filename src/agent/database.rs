//! The tool database, and each dialogue's private state of it.
//!
//! A state is a patch: the blocks in which the dialogue's database differs from the initial one. To
//! run SQL, the patch is applied to the one working copy in memory, and undone afterwards. So memory
//! does not grow with the number of dialogues, and a stored patch restores a state exactly, also if
//! a tool has read the clock.

use std::ffi::CStr;
use std::path::Path;

use rand_chacha::ChaCha8Rng;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, MAIN_DB, OpenFlags, ffi};
use sha2::{Digest, Sha256};

use super::sandbox;
use crate::error::{Error, Result, invalid};
use crate::store::job::compute_fingerprint;
use crate::store::quote_identifier;

/// SQLite's smallest page size, so that every database is a whole number of blocks.
const BLOCK_BYTES: usize = 512;
const INDEX_BYTES: usize = size_of::<u32>();
const MAX_GROWTH_BYTES: usize = 16 << 20;
/// The bytes of the header that are 2 in WAL mode, which a database in memory cannot use.
const JOURNAL_MODE_BYTES: std::ops::Range<usize> = 18..20;

/// For each block that differs or is new, its index and its content. Empty for the initial state.
pub type Patch = Vec<u8>;

/// Adds schemas to a connection before it is restricted.
pub type SchemaSetup<'a> = dyn Fn(&Connection) -> Result<()> + 'a;

pub struct ToolDatabase {
    initial: Vec<u8>,
    /// Equal to `initial`, followed by space to grow, except while SQL runs.
    working: Vec<u8>,
    /// Of the schema and the rows, so it does not depend on how the file was written.
    pub content_fingerprint: String,
    /// Of the bytes. A patch is valid only for the same value.
    pub layout_fingerprint: String,
}

impl ToolDatabase {
    /// With no `path`, a database without tables.
    pub fn from_path(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else {
            let connection = Connection::open_in_memory()?;
            connection.execute_batch("PRAGMA user_version = 1")?;
            return Self::from_connection(connection);
        };
        path.metadata().map_err(Error::file(path))?;
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        connection.map_err(Error::from).and_then(Self::from_connection).map_err(|error| {
            invalid!("argument 'tool_database': cannot read {}: {error}", path.display())
        })
    }

    fn from_connection(mut connection: Connection) -> Result<Self> {
        connection.execute_batch("BEGIN")?;
        let content_fingerprint = fingerprint_content(&connection)?;
        let mut initial = connection.serialize(MAIN_DB)?.to_vec();
        initial.get_mut(JOURNAL_MODE_BYTES).ok_or_else(|| invalid!("the file is empty"))?.fill(1);
        let mut working = vec![0; initial.len() + MAX_GROWTH_BYTES];
        working[..initial.len()].copy_from_slice(&initial);
        let layout_fingerprint = compute_fingerprint([&initial]);
        Ok(Self { initial, working, content_fingerprint, layout_fingerprint })
    }

    /// Runs `operation` on the state `patch`, without write access. The schema `initial` is attached
    /// if `prepare` is given, which may then add further schemas.
    pub fn query_with_patch<T>(
        &mut self,
        patch: &[u8],
        rng: ChaCha8Rng,
        prepare: Option<&SchemaSetup>,
        operation: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let size = self.apply_patch(patch);
        let result = size.and_then(|size| {
            let mut connection = sandbox::open_connection(rng)?;
            // SAFETY: both buffers outlive `connection`, and nothing else uses them until it closes.
            unsafe { deserialize_schema(&connection, c"main", &mut self.working, size, false)? };
            if let Some(prepare) = prepare {
                connection.execute_batch("ATTACH ':memory:' AS initial")?;
                let size = self.initial.len();
                // SAFETY: as above.
                unsafe {
                    deserialize_schema(&connection, c"initial", &mut self.initial, size, false)?
                };
                prepare(&connection)?;
            }
            sandbox::run_restricted(&mut connection, size, operation)
        });
        self.undo_patch(patch);
        result
    }

    /// Runs `operation` on the state `patch`, and returns the new state too. An error changes nothing.
    pub fn update_with_patch<T>(
        &mut self,
        patch: &[u8],
        rng: ChaCha8Rng,
        operation: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<(T, Patch)> {
        let result = self.apply_patch(patch).and_then(|size| {
            let mut connection = sandbox::open_connection(rng)?;
            // SAFETY: the buffer outlives `connection`, and nothing else uses it until that closes.
            unsafe { deserialize_schema(&connection, c"main", &mut self.working, size, true)? };
            let value = sandbox::run_restricted(&mut connection, size, operation)?;
            let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
            Ok((value, connection.query_row(sql, [], |row| row.get::<_, i64>(0))? as usize))
        });
        // Even a rollback may leave other bytes in unused pages.
        let new_patch = self.compute_patch(result.as_ref().map_or(0, |(_, size)| *size));
        self.undo_patch(&new_patch);
        result.map(|(value, _)| (value, new_patch))
    }

    /// Returns the size of the patched database. If it has shrunk, its header says so.
    fn apply_patch(&mut self, patch: &[u8]) -> Result<usize> {
        let mut size = self.initial.len();
        for (offset, block) in iterate_blocks(patch) {
            let target = self.working.get_mut(offset..offset + BLOCK_BYTES);
            target
                .ok_or_else(|| invalid!("tool_states: a patch is invalid"))?
                .copy_from_slice(block);
            size = size.max(offset + BLOCK_BYTES);
        }
        Ok(size)
    }

    fn undo_patch(&mut self, patch: &[u8]) {
        for (offset, _) in iterate_blocks(patch) {
            if let Some(block) = self.initial.get(offset..offset + BLOCK_BYTES) {
                self.working[offset..offset + BLOCK_BYTES].copy_from_slice(block);
            }
        }
    }

    fn compute_patch(&self, size: usize) -> Patch {
        let size = size.clamp(self.initial.len(), self.working.len());
        let (mut initial_blocks, mut patch) = (self.initial.chunks(BLOCK_BYTES), Vec::new());
        for (block, index) in self.working[..size].chunks(BLOCK_BYTES).zip(0_u32..) {
            if initial_blocks.next() != Some(block) {
                patch.extend_from_slice(&index.to_le_bytes());
                patch.extend_from_slice(block);
            }
        }
        patch
    }
}

/// Each block of a patch, after its offset in bytes.
fn iterate_blocks(patch: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let entries = patch.chunks_exact(INDEX_BYTES + BLOCK_BYTES);
    let entries = entries.filter_map(|entry| entry.split_first_chunk());
    entries.map(|(index, block)| (u32::from_le_bytes(*index) as usize * BLOCK_BYTES, block))
}

/// Makes the first `size` bytes of `buffer` the database `schema`, with no copy.
///
/// # Safety
///
/// `buffer` must outlive `connection`, and must not be accessed until that is closed.
unsafe fn deserialize_schema(
    connection: &Connection,
    schema: &CStr,
    buffer: &mut [u8],
    size: usize,
    is_writable: bool,
) -> Result<()> {
    let flags = if is_writable { 0 } else { ffi::SQLITE_DESERIALIZE_READONLY };
    let (size, capacity) = (size.min(buffer.len()) as i64, buffer.len() as i64);
    // SAFETY: with these flags SQLite neither frees nor resizes the buffer, and stays within `capacity`.
    let code = unsafe {
        let (handle, data) = (connection.handle(), buffer.as_mut_ptr());
        ffi::sqlite3_deserialize(handle, schema.as_ptr(), data, size, capacity, flags)
    };
    match code {
        ffi::SQLITE_OK => Ok(()),
        _ => Err(rusqlite::Error::SqliteFailure(ffi::Error::new(code), None).into()),
    }
}

fn fingerprint_content(connection: &Connection) -> Result<String> {
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0
               AND name NOT GLOB 'sqlite_stat*' ORDER BY name";
    let mut tables = connection.prepare(sql)?;
    let mut queries = vec![
        "SELECT sql FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*' ORDER BY name".to_owned(),
    ];
    for name in tables.query_map([], |row| row.get::<_, String>(0))? {
        queries.push(format!("SELECT * FROM {} NOT INDEXED", quote_identifier(&name?)));
    }
    let mut digest = Sha256::new();
    for query in queries {
        digest.update(&query);
        let mut statement = connection.prepare(&query)?;
        let (column_count, mut rows) = (statement.column_count(), statement.raw_query());
        while let Some(row) = rows.next()? {
            for index in 0..column_count {
                let (tag, number, bytes) = match row.get_ref(index)? {
                    ValueRef::Null => (0, 0, &[][..]),
                    ValueRef::Integer(number) => (1, number as u64, &[][..]),
                    ValueRef::Real(number) => (2, number.to_bits(), &[][..]),
                    ValueRef::Text(bytes) => (3, bytes.len() as u64, bytes),
                    ValueRef::Blob(bytes) => (4, bytes.len() as u64, bytes),
                };
                [&[tag], &number.to_le_bytes()[..], bytes]
                    .iter()
                    .for_each(|part| digest.update(part));
            }
        }
    }
    Ok(compute_fingerprint([digest.finalize()]))
}

//! Rows kept as SQLite gave them until their columns' types are known.
//!
//! SQLite types values, not columns, so the last row can change a type. Running the query twice is
//! no way out: it may call a model, or `random()`.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use rusqlite::types::ValueRef;

use crate::error::Result;
use crate::store::table::{Column, Sink};

/// A chunk becomes one Arrow batch.
const CHUNK_BYTES: usize = 2 << 20;

const NULL: u8 = 0;
const INTEGER: u8 = 1;
const REAL: u8 = 2;
const TEXT: u8 = 3;
const BLOB: u8 = 4;

/// Some values of one column, laid out nearly as Arrow lays out text.
#[derive(Clone, Default)]
pub struct Cells {
    tags: Vec<u8>,
    /// Where each value ends in `bytes`, as a `u32`.
    ends: Vec<[u8; 4]>,
    pub bytes: Vec<u8>,
}

/// Whole rows, column by column.
pub type Chunk = Vec<Cells>;

impl Cells {
    /// Returns how many bytes that took.
    #[inline(always)]
    fn push_value(&mut self, value: &ValueRef) -> usize {
        let before = self.bytes.len();
        let (tag, ()) = match *value {
            ValueRef::Null => (NULL, ()),
            ValueRef::Integer(number) => (INTEGER, self.bytes.extend(number.to_le_bytes())),
            ValueRef::Real(number) => (REAL, self.bytes.extend(number.to_le_bytes())),
            ValueRef::Text(bytes) => (TEXT, self.bytes.extend_from_slice(bytes)),
            ValueRef::Blob(bytes) => (BLOB, self.bytes.extend_from_slice(bytes)),
        };
        self.tags.push(tag);
        // SQLite's longest value and a chunk are together under 2 GB.
        self.ends.push((self.bytes.len() as u32).to_le_bytes());
        self.bytes.len() - before + 5
    }

    /// Empty, with the capacity for as many cells as `self`.
    fn allocate_next_chunk(&self) -> Self {
        fn allocate_same_capacity<T>(full: &[T]) -> Vec<T> {
            Vec::with_capacity((full.len() + full.len() / 8).min(2 * CHUNK_BYTES))
        }
        Self {
            tags: allocate_same_capacity(&self.tags),
            ends: allocate_same_capacity(&self.ends),
            bytes: allocate_same_capacity(&self.bytes),
        }
    }

    pub fn iter_end_offsets(&self) -> impl Iterator<Item = usize> {
        self.ends.iter().map(|&end| u32::from_le_bytes(end) as usize)
    }

    /// Whether each value is there, if all that are there are text.
    pub fn as_texts(&self) -> Option<impl Iterator<Item = bool>> {
        let are_texts = self.tags.iter().fold(true, |all, &tag| all & matches!(tag, NULL | TEXT));
        are_texts.then(|| self.tags.iter().map(|&tag| tag == TEXT))
    }

    pub fn iter_values(&self) -> impl Iterator<Item = ValueRef<'_>> {
        let mut start = 0;
        self.tags.iter().zip(self.iter_end_offsets()).map(move |(&tag, end)| {
            let bytes = &self.bytes[std::mem::replace(&mut start, end)..end];
            let word = || bytes.first_chunk().copied().unwrap_or_default();
            match tag {
                INTEGER => ValueRef::Integer(i64::from_le_bytes(word())),
                REAL => ValueRef::Real(f64::from_le_bytes(word())),
                TEXT => ValueRef::Text(bytes),
                BLOB => ValueRef::Blob(bytes),
                _ => ValueRef::Null,
            }
        })
    }
}

#[derive(Default)]
pub struct ChunkBuilder {
    chunk: Chunk,
    byte_count: usize,
}

impl ChunkBuilder {
    pub fn new(column_count: usize) -> Self {
        Self { chunk: vec![Cells::default(); column_count], byte_count: 0 }
    }

    /// Returns the chunk if this row fills it, and starts the next.
    #[inline]
    pub fn push_row(&mut self, values: &[ValueRef]) -> Option<Chunk> {
        for (cells, value) in self.chunk.iter_mut().zip(values) {
            self.byte_count += cells.push_value(value);
        }
        if self.byte_count < CHUNK_BYTES {
            return None;
        }
        self.byte_count = 0;
        let next = self.chunk.iter().map(Cells::allocate_next_chunk).collect();
        Some(std::mem::replace(&mut self.chunk, next))
    }

    /// The last chunk, which may have no rows.
    pub fn take_chunk(&mut self) -> Chunk {
        std::mem::take(&mut self.chunk)
    }
}

/// Cuts a result into chunks, at least one, and passes each to `consume`.
pub struct Chunker<F> {
    columns: Vec<Column>,
    builder: ChunkBuilder,
    consume: F,
}

impl<F: FnMut(&[Column], Chunk) -> Result<()>> Chunker<F> {
    pub fn new(consume: F) -> Self {
        Self { columns: Vec::new(), builder: ChunkBuilder::default(), consume }
    }
}

impl<F: FnMut(&[Column], Chunk) -> Result<()>> Sink for Chunker<F> {
    fn begin(&mut self, columns: &[Column]) -> Result<()> {
        (self.columns, self.builder) = (columns.to_vec(), ChunkBuilder::new(columns.len()));
        Ok(())
    }

    fn row(&mut self, values: &[ValueRef]) -> Result<()> {
        self.builder.push_row(values).map_or(Ok(()), |chunk| (self.consume)(&self.columns, chunk))
    }

    fn end(&mut self) -> Result<()> {
        (self.consume)(&self.columns, self.builder.take_chunk())
    }
}

/// Chunks in a file that has no name, and so leaves nothing behind.
pub struct Spool {
    file: File,
    /// For each column of each chunk, how many values and bytes it has.
    sizes: Vec<Vec<(usize, usize)>>,
}

impl Spool {
    pub fn new(directory: &Path) -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(directory)?, sizes: Vec::new() })
    }

    pub fn push_chunk(&mut self, chunk: &Chunk) -> io::Result<()> {
        if chunk.iter().any(|cells| !cells.tags.is_empty()) {
            self.sizes.push(chunk.iter().map(|c| (c.tags.len(), c.bytes.len())).collect());
        }
        let parts = chunk.iter().flat_map(|c| [&c.tags[..], c.ends.as_flattened(), &c.bytes]);
        { parts }.try_for_each(|part| self.file.write_all(part))
    }

    pub fn into_chunks(mut self) -> io::Result<impl Iterator<Item = io::Result<Chunk>>> {
        self.file.rewind()?;
        Ok(self.sizes.into_iter().map(move |sizes| {
            let columns = sizes.into_iter().map(|(values, bytes)| {
                let (tags, ends, bytes) = (vec![0; values], vec![[0; 4]; values], vec![0; bytes]);
                let mut cells = Cells { tags, ends, bytes };
                for part in [&mut cells.tags[..], cells.ends.as_flattened_mut(), &mut cells.bytes] {
                    self.file.read_exact(part)?;
                }
                Ok(cells)
            });
            columns.collect()
        }))
    }
}

//! A result in memory, column by column.

use std::sync::Arc;

use arrow_array::{RecordBatchIterator, RecordBatchReader};
use rusqlite::types::ValueRef;

use super::columns::Columns;
use super::spool::{Chunk, ChunkBuilder};
use crate::error::Result;
use crate::store::table::{Column, Sink};

/// A result in memory that is far smaller than a [`Table`](crate::Table), and can be read as rows or as
/// Arrow batches any number of times. As a [`Sink`], it keeps the last result that it is given.
#[derive(Default)]
pub struct ColumnarTable {
    columns: Vec<Column>,
    chunks: Vec<Chunk>,
    builder: ChunkBuilder,
    row_count: usize,
}

impl ColumnarTable {
    /// Empty if no statement returned rows.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// Calls `visit` with each of the first `limit` rows, and stops at its first error.
    pub fn visit_rows<E>(
        &self,
        limit: usize,
        mut visit: impl FnMut(&[ValueRef]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut row, mut remaining_count) = (Vec::new(), limit.min(self.row_count));
        for chunk in &self.chunks {
            let mut columns = Vec::from_iter(chunk.iter().map(|cells| cells.iter_values()));
            while remaining_count > 0 {
                row.clear();
                row.extend(columns.iter_mut().filter_map(Iterator::next));
                if row.is_empty() {
                    break;
                }
                visit(&row)?;
                remaining_count -= 1;
            }
        }
        Ok(())
    }

    /// The rows, with the types of `COPY ... TO`.
    pub fn into_batches(self: Arc<Self>) -> Box<dyn RecordBatchReader + Send> {
        let mut columns = Columns::default();
        self.chunks.iter().for_each(|chunk| columns.observe_chunk(&self.columns, chunk));
        let schema = columns.build_schema();
        let batches = (0..self.chunks.len())
            .map(move |index| columns.build_batch(self.chunks[index].clone()));
        Box::new(RecordBatchIterator::new(batches, schema))
    }
}

impl Sink for ColumnarTable {
    fn begin(&mut self, columns: &[Column]) -> Result<()> {
        let builder = ChunkBuilder::new(columns.len());
        *self = Self { columns: columns.to_vec(), builder, ..Self::default() };
        Ok(())
    }

    fn row(&mut self, values: &[ValueRef]) -> Result<()> {
        self.row_count += 1;
        self.chunks.extend(self.builder.push_row(values));
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        self.chunks.push(self.builder.take_chunk());
        Ok(())
    }
}

//! A row-major matrix of activations, with a row for each token.

use std::slice::{ChunksExact, ChunksExactMut};

use rayon::prelude::*;

/// Fewer rows than this are not worth a task of their own.
const MIN_TASK_ROWS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    values: Vec<f32>,
    column_count: usize,
}

impl Matrix {
    /// `column_count` is positive, and divides the number of `values`.
    pub fn new(values: Vec<f32>, column_count: usize) -> Self {
        assert!(column_count > 0 && values.len().is_multiple_of(column_count), "ragged matrix");
        Self { values, column_count }
    }

    pub fn new_zeroed(row_count: usize, column_count: usize) -> Self {
        Self::new(vec![0.0; row_count * column_count], column_count)
    }

    pub fn count_rows(&self) -> usize {
        self.values.len() / self.column_count
    }

    pub fn column_count(&self) -> usize {
        self.column_count
    }

    pub fn values(&self) -> &[f32] {
        &self.values
    }

    pub fn values_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }

    pub fn get_row(&self, index: usize) -> &[f32] {
        &self.values[index * self.column_count..][..self.column_count]
    }

    pub fn iter_rows(&self) -> ChunksExact<'_, f32> {
        self.values.chunks_exact(self.column_count)
    }

    pub fn iter_rows_mut(&mut self) -> ChunksExactMut<'_, f32> {
        self.values.chunks_exact_mut(self.column_count)
    }

    pub fn par_rows(&self) -> impl IndexedParallelIterator<Item = &[f32]> {
        self.values.par_chunks_exact(self.column_count).with_min_len(MIN_TASK_ROWS)
    }

    pub fn par_rows_mut(&mut self) -> impl IndexedParallelIterator<Item = &mut [f32]> {
        self.values.par_chunks_exact_mut(self.column_count).with_min_len(MIN_TASK_ROWS)
    }

    pub fn select_rows(&self, indices: &[usize]) -> Self {
        let rows: Vec<_> = indices.iter().map(|&index| self.get_row(index)).collect();
        Self::new(rows.concat(), self.column_count)
    }
}

//! A result, as Python objects or as an Arrow stream.

use std::ffi::CStr;
use std::sync::Arc;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use colloq::{Column, ColumnarTable, ValueRef, as_vector};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyList, PyTuple};

use crate::error::convert_error;

/// The name that Arrow's PyCapsule interface gives a stream.
pub const STREAM_CAPSULE_NAME: &CStr = c"arrow_array_stream";

#[pyclass(frozen, module = "colloq._native")]
pub struct Table(pub Arc<ColumnarTable>);

#[pymethods]
impl Table {
    fn __len__(&self) -> usize {
        self.0.row_count()
    }

    fn list_column_names(&self) -> Vec<&str> {
        self.0.columns().iter().map(|column| &*column.name).collect()
    }

    fn fetch_rows<'py>(&self, py: Python<'py>, limit: usize) -> PyResult<Bound<'py, PyList>> {
        let (rows, mut values) = (PyList::empty(py), Vec::new());
        self.0.visit_rows(limit, |row| {
            for (column, &value) in self.0.columns().iter().zip(row) {
                values.push(convert_value(py, column, value)?);
            }
            rows.append(PyTuple::new(py, values.drain(..))?)
        })?;
        Ok(rows)
    }

    fn export_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let batches = py.detach(|| Arc::clone(&self.0).into_batches());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(batches), STREAM_CAPSULE_NAME)
    }

    fn format_text(&self, max_rows: usize, max_width: usize) -> PyResult<String> {
        colloq::shell::format_table(&self.0, max_rows, max_width).map_err(convert_error)
    }
}

fn convert_value<'py>(
    py: Python<'py>,
    column: &Column,
    value: ValueRef,
) -> PyResult<Bound<'py, PyAny>> {
    match value {
        ValueRef::Null => Ok(py.None().into_bound(py)),
        ValueRef::Integer(number) => number.into_bound_py_any(py),
        ValueRef::Real(number) => number.into_bound_py_any(py),
        ValueRef::Text(bytes) if let Ok(text) = str::from_utf8(bytes) => text.into_bound_py_any(py),
        ValueRef::Blob(bytes) if let Some(vector) = as_vector(column, bytes) => {
            vector.into_bound_py_any(py)
        }
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
    }
}

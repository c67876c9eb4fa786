//! An open database, on which calls start.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow_array::ffi_stream::RecordBatchStreamReader;
use colloq::host::Bot;
use colloq::{ColumnarTable, Database, Error, Parameters, Value};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyFloat, PyInt, PyString};

use crate::call::{Call, lock_mutex};
use crate::error::{FileError, convert_error};
use crate::table::STREAM_CAPSULE_NAME;

/// Calls from several threads take turns at the lock. The database is `None` once it is closed.
#[pyclass(frozen, module = "colloq._native")]
pub struct Connection(Arc<Mutex<Option<Database>>>);

#[pymethods]
impl Connection {
    #[new]
    fn new(py: Python, path: PathBuf, read_only: bool) -> PyResult<Self> {
        let open = if read_only { Database::open_read_only } else { Database::open };
        let database =
            py.detach(|| open(path)).map_err(|error| FileError::new_err(error.to_string()))?;
        Ok(Self(Arc::new(Mutex::new(Some(database)))))
    }

    /// `bots` has the revision of each provider's bot, and whether it keeps state.
    fn start_script(
        &self,
        script: String,
        parameters: HashMap<String, Bound<PyAny>>,
        bots: HashMap<String, (String, bool)>,
    ) -> PyResult<Call> {
        let parameters = (parameters.into_iter())
            .map(|(name, value)| convert_parameter(&name, &value).map(|value| (name, value)))
            .collect::<PyResult<Parameters>>()?;
        let bots = bots
            .into_iter()
            .map(|(provider, (revision, keeps_state))| (provider, Bot { revision, keeps_state }));
        self.start_call(bots.collect(), move |database, table| {
            database.execute(&script, &parameters, table)
        })
    }

    fn start_registration(&self, name: String, stream: &Bound<PyCapsule>) -> PyResult<Call> {
        let pointer = stream.pointer_checked(Some(STREAM_CAPSULE_NAME))?;
        // SAFETY: a capsule of this name holds an ArrowArrayStream, which its consumer moves out.
        let batches = unsafe { RecordBatchStreamReader::from_raw(pointer.as_ptr().cast()) };
        let batches = batches.map_err(|error| {
            convert_error(Error::Invalid(format!("the table '{name}' cannot be read: {error}")))
        })?;
        self.start_call(HashMap::new(), move |database, _| database.register_table(&name, batches))
    }

    fn start_closing(&self) -> PyResult<Call> {
        let database = Arc::clone(&self.0);
        Call::spawn_thread(HashMap::new(), move |_| {
            lock_mutex(&database).take().inspect(Database::warn_of_open_transaction);
            Ok(())
        })
    }
}

impl Connection {
    fn start_call(
        &self,
        bots: HashMap<String, Bot>,
        operation: impl FnOnce(&Database, &mut ColumnarTable) -> colloq::Result<()> + Send + 'static,
    ) -> PyResult<Call> {
        let database = Arc::clone(&self.0);
        Call::spawn_thread(bots, move |table| match &*lock_mutex(&database) {
            Some(database) => operation(database, table),
            None => Err(Error::Invalid("the connection is closed".into())),
        })
    }
}

fn convert_parameter(name: &str, value: &Bound<PyAny>) -> PyResult<Value> {
    Ok(if value.is_none() {
        Value::Null
    } else if value.is_instance_of::<PyInt>() {
        let error = |_| {
            Error::Invalid(format!("the parameter :{name} has more than 64 bits; give it as text"))
        };
        Value::Integer(value.extract().map_err(|cause: PyErr| convert_error(error(cause)))?)
    } else if value.is_instance_of::<PyFloat>() {
        Value::Real(value.extract()?)
    } else if value.is_instance_of::<PyString>() {
        Value::Text(value.extract()?)
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        Value::Blob(bytes.as_bytes().to_vec())
    } else {
        let type_name = value.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "the parameter :{name} must be None, a number, text, bytes, a date or a path, not {type_name}"
        )));
    })
}

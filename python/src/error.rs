//! colloq's errors as the exceptions of `colloq._errors`.

use colloq::Error;
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(colloq._errors, FileError);
import_exception!(colloq._errors, InconclusiveError);
import_exception!(colloq._errors, InterruptError);
import_exception!(colloq._errors, InvalidInputError);
import_exception!(colloq._errors, ModelError);
import_exception!(colloq._errors, RegressionError);
import_exception!(colloq._errors, SqlError);
import_exception!(colloq._errors, UnknownNameError);

pub fn convert_error(error: Error) -> PyErr {
    let message = error.to_string();
    match error.cause() {
        Error::Unknown { .. } => UnknownNameError::new_err(message),
        Error::File { .. } | Error::Output(_) => FileError::new_err(message),
        Error::Sqlite(_) => SqlError::new_err(message),
        Error::Model(_) => ModelError::new_err(message),
        Error::Regression { .. } => RegressionError::new_err(message),
        Error::Inconclusive { .. } => InconclusiveError::new_err(message),
        Error::Interrupted => InterruptError::new_err(message),
        _ => InvalidInputError::new_err(message),
    }
}

//! Results and corpora on their way out: one file for each format.

pub mod arrow;
pub mod bins;
pub mod chat;
pub mod columnar;
pub mod convai2;
pub mod convokit;
pub mod csv;
pub mod file;
pub mod json;
pub mod latex;
pub mod overwrite;
pub mod plot;
pub mod value;

mod columns;
mod restored_type;
mod spool;
mod xlsx;

use std::io::BufWriter;

use crate::error::Result;
use crate::store::table::Sink;
use file::Destination;

pub enum Format {
    Columnar(arrow::Container),
    Csv(csv::Options),
    Json(json::Layout),
    Latex { digits: usize },
    Xlsx,
}

/// Writes the one result that `produce` sends to its sink.
pub fn write_result(
    destination: &Destination,
    format: Format,
    produce: impl FnOnce(&mut dyn Sink) -> Result<()>,
) -> Result<()> {
    destination.write_file(|file| {
        let buffered = || BufWriter::with_capacity(1 << 16, file);
        match format {
            Format::Columnar(container) => arrow::write_result(
                file,
                container,
                &destination.get_temporary_directory(),
                produce,
            ),
            Format::Csv(options) => produce(&mut csv::Csv::new(buffered(), options)),
            Format::Json(layout) => produce(&mut json::Json::new(buffered(), layout)),
            Format::Latex { digits } => produce(&mut latex::Latex::new(buffered(), digits)),
            Format::Xlsx => produce(&mut xlsx::Xlsx::new(file)),
        }
    })
}

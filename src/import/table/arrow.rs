//! Arrow IPC and Parquet.

use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use arrow_array::RecordBatchReader;
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::ArrowError;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use percent_encoding::percent_decode_str;

use super::arrow_value::push_value;
use super::rows::{Kind, Rows};
use crate::error::{Error, Result, bail, invalid};
use crate::import::{get_extension, list_files};
use crate::interrupt;
use crate::progress::note;

const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

type Arrow<T> = Result<T, ArrowError>;

pub fn read_parquet(path: &Path, rows: &mut Rows) -> Result<()> {
    let text_candidates = append_parquet(path, &[], rows)?;
    rows.decode_text_blobs(text_candidates.into_iter());
    Ok(())
}

/// The parts of a dataset, as Spark and pyarrow write them. A subdirectory `name=value` is a column.
pub fn read_parquet_directory(directory: &Path, rows: &mut Rows) -> Result<()> {
    let (paths, others): (Vec<_>, Vec<_>) =
        list_files(directory)?.into_iter().partition(|path| is_parquet(path));
    if paths.is_empty() {
        bail!("{} is a directory with no Parquet files", directory.display());
    } else if let Some(other) = others.first() {
        note(format!("Skipped files that are not Parquet: {} ({})", others.len(), other.display()));
    }
    let mut text_candidates = Vec::new();
    for path in paths {
        let parent = path.strip_prefix(directory).ok().and_then(Path::parent);
        let partitions =
            parent.into_iter().flatten().filter_map(|name| name.to_str()?.split_once('='));
        text_candidates = append_parquet(&path, &Vec::from_iter(partitions), rows)?;
    }
    rows.decode_text_blobs(text_candidates.into_iter());
    Ok(())
}

pub fn is_parquet(path: &Path) -> bool {
    matches!(get_extension(path).as_str(), "parquet" | "pq")
}

fn append_parquet(path: &Path, partitions: &[(&str, &str)], rows: &mut Rows) -> Result<Vec<usize>> {
    let file = File::open(path).map_err(Error::file(path))?;
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).and_then(|builder| builder.build());
    append_batches(&path.display(), reader.map_err(ArrowError::from), partitions, rows)
}

/// Hugging Face's datasets are streams, under the same extension as files.
pub fn read_ipc(path: &Path, rows: &mut Rows) -> Result<()> {
    let mut file = File::open(path).map_err(Error::file(path))?;
    let mut start = Vec::new();
    (&file)
        .take(4)
        .read_to_end(&mut start)
        .and_then(|_| file.rewind())
        .map_err(Error::file(path))?;
    let text_candidates = match start[..] {
        [0xff, 0xff, 0xff, 0xff] => {
            append_batches(&path.display(), StreamReader::try_new_buffered(file, None), &[], rows)?
        }
        _ => append_batches(&path.display(), FileReader::try_new_buffered(file, None), &[], rows)?,
    };
    rows.decode_text_blobs(text_candidates.into_iter());
    Ok(())
}

/// Returns the columns whose blobs may be text, which are those that are not lists.
pub(super) fn append_batches(
    source: &dyn Display,
    reader: Arrow<impl RecordBatchReader>,
    partitions: &[(&str, &str)],
    rows: &mut Rows,
) -> Result<Vec<usize>> {
    let unreadable = |error| invalid!("{source} cannot be read as Arrow or Parquet: {error}");
    let reader = reader.map_err(unreadable)?;
    let schema = reader.schema();
    let partitions =
        Vec::from_iter(partitions.iter().filter(|(name, _)| schema.index_of(name).is_err()));
    let names = schema.fields().iter().map(|field| field.name().clone());
    let names = Vec::from_iter(names.chain(partitions.iter().map(|(name, _)| name.to_string())));
    if !rows.columns.is_empty() && rows.columns != names {
        let (actual, expected) = (names.join(", "), rows.columns.join(", "));
        bail!("{source} has the columns {actual}, but the files before it have {expected}");
    }
    rows.columns = names;
    for batch in reader {
        interrupt::check()?;
        let batch = batch.map_err(unreadable)?;
        for index in 0..batch.num_rows() {
            for column in batch.columns() {
                push_value(column, index, rows).map_err(unreadable)?;
            }
            for (_, value) in &partitions {
                let value = if *value == NULL_PARTITION { "" } else { value };
                rows.push_cell(Kind::Untyped, &percent_decode_str(value).decode_utf8_lossy());
            }
            rows.end_row(rows.spans.len() + 1);
        }
    }
    Ok((0..schema.fields().len())
        .filter(|&index| !schema.field(index).data_type().is_nested())
        .collect())
}

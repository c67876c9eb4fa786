//! Arrow batches, and the two files that hold them: Arrow IPC and Parquet.

use std::fs::File;
use std::io::{self, BufWriter, Seek};
use std::path::Path;
use std::sync::mpsc::{Receiver, sync_channel};

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_ipc::writer::FileWriter;
use arrow_schema::{ArrowError, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::columns::Columns;
use super::spool::{Chunk, Chunker, Spool};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::store::table::{Column, Sink};

/// Parquet holds a row group in memory until it is written.
const ROW_GROUP_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub enum Container {
    Ipc,
    Parquet(Compression),
}

/// The result that `produce` sends, as batches that are read back one at a time.
pub fn collect_batches(
    produce: impl FnOnce(&mut dyn Sink) -> Result<()>,
) -> Result<Box<dyn RecordBatchReader + Send>> {
    let (mut columns, mut spool) = (Columns::default(), Spool::new(&std::env::temp_dir())?);
    produce(&mut Chunker::new(|given: &[Column], chunk| {
        columns.observe_chunk(given, &chunk);
        Ok(spool.push_chunk(&chunk)?)
    }))?;
    read_spooled_batches(columns, spool)
}

fn read_spooled_batches(
    columns: Columns,
    spool: Spool,
) -> Result<Box<dyn RecordBatchReader + Send>> {
    let schema = columns.build_schema();
    let batches = spool.into_chunks()?.map(move |chunk| columns.build_batch(chunk?));
    Ok(Box::new(RecordBatchIterator::new(batches, schema)))
}

/// Writes the result that `produce` sends, on a second thread so that SQLite never waits.
pub fn write_result(
    file: &File,
    container: Container,
    temporary_directory: &Path,
    produce: impl FnOnce(&mut dyn Sink) -> Result<()>,
) -> Result<()> {
    let spool = Spool::new(temporary_directory)?;
    std::thread::scope(|scope| {
        let (sender, chunks) = sync_channel(2);
        let writer = scope.spawn(move || write_chunks(file, container, spool, chunks));
        let produced = produce(&mut Chunker::new(move |columns: &[Column], chunk| {
            // The writer has failed, and its own error is the one to show.
            sender.send((columns.to_vec(), chunk)).map_err(|_| Error::Interrupted)
        }));
        let written = writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        match produced {
            Err(Error::Interrupted) => written.and(produced),
            _ => produced.and(written),
        }
    })
}

/// Writes with the first chunk's types, and rewrites the file from `spool` if a later chunk changes them.
fn write_chunks(
    mut file: &File,
    container: Container,
    mut spool: Spool,
    chunks: Receiver<(Vec<Column>, Chunk)>,
) -> Result<()> {
    let mut columns = Columns::default();
    let mut speculative_writer = None;
    for (index, (given, chunk)) in chunks.into_iter().enumerate() {
        columns.observe_chunk(&given, &chunk);
        spool.push_chunk(&chunk)?;
        if index == 0 {
            speculative_writer = Some((
                columns.build_schema(),
                Writer::new(file, container, columns.build_schema())?,
            ));
        }
        speculative_writer =
            speculative_writer.filter(|(schema, _)| *schema == columns.build_schema());
        if let Some((_, writer)) = &mut speculative_writer {
            writer.write_batch(columns.build_batch(chunk))?;
        }
    }
    if let Some((_, writer)) = speculative_writer {
        return Ok(writer.finish_file()?);
    }
    file.set_len(0)?;
    file.rewind()?;
    let mut writer = Writer::new(file, container, columns.build_schema())?;
    for batch in read_spooled_batches(columns, spool)? {
        interrupt::check()?;
        writer.write_batch(batch)?;
    }
    Ok(writer.finish_file()?)
}

enum Writer<'a> {
    Ipc(Box<FileWriter<BufWriter<&'a File>>>),
    Parquet(Box<ArrowWriter<&'a File>>),
}

impl<'a> Writer<'a> {
    fn new(file: &'a File, container: Container, schema: SchemaRef) -> io::Result<Self> {
        Ok(match container {
            Container::Ipc => Self::Ipc(Box::new(
                FileWriter::try_new_buffered(file, &schema).map_err(io::Error::other)?,
            )),
            Container::Parquet(compression) => {
                let properties = WriterProperties::builder().set_compression(compression).build();
                Self::Parquet(Box::new(ArrowWriter::try_new(file, schema, Some(properties))?))
            }
        })
    }

    fn write_batch(&mut self, batch: Result<RecordBatch, ArrowError>) -> io::Result<()> {
        let batch = batch.map_err(io::Error::other)?;
        match self {
            Self::Ipc(writer) => writer.write(&batch).map_err(io::Error::other),
            Self::Parquet(writer) => {
                writer.write(&batch)?;
                if writer.memory_size() > ROW_GROUP_BYTES {
                    writer.flush()?;
                }
                Ok(())
            }
        }
    }

    fn finish_file(self) -> io::Result<()> {
        match self {
            Self::Ipc(mut writer) => writer.finish().map_err(io::Error::other),
            Self::Parquet(writer) => Ok(writer.close().map(drop)?),
        }
    }
}

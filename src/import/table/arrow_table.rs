//! Arrow batches in memory, which the program that embeds colloq has registered.

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::SchemaRef;

use super::arrow::append_batches;
use super::arrow_type::declare_type;
use super::arrow_value::visit_sql_value;
use super::rows::Rows;
use crate::error::{Result, bail, invalid};
use crate::interrupt;
use crate::store::table::{Column, Table, deduplicate_names, to_owned_value};

pub struct ArrowTable {
    /// For messages.
    source: String,
    schema: SchemaRef,
    /// None is empty.
    pub batches: Vec<RecordBatch>,
}

impl ArrowTable {
    pub fn from_reader(name: &str, reader: impl RecordBatchReader) -> Result<Self> {
        let (source, schema) = (format!("the table '{name}'"), reader.schema());
        if schema.fields().is_empty() {
            bail!("{source} has no columns");
        }
        let mut batches = Vec::new();
        for batch in reader {
            interrupt::check()?;
            let batch = batch.map_err(|error| invalid!("{source} cannot be read: {error}"))?;
            batches.extend((batch.num_rows() > 0).then_some(batch));
        }
        Ok(Self { source, schema, batches })
    }

    pub fn count_rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// With distinct names.
    pub fn list_columns(&self) -> Vec<Column> {
        let mut columns = Vec::from_iter(self.schema.fields().iter().map(|field| Column {
            name: field.name().clone(),
            declared_type: Some(declare_type(field.data_type())),
        }));
        let names = deduplicate_names(&columns);
        columns.iter_mut().zip(names).for_each(|(column, name)| column.name = name);
        columns
    }

    pub fn to_rows(&self) -> Result<Rows> {
        let mut rows = Rows::new(self.source.clone());
        let reader =
            RecordBatchIterator::new(self.batches.iter().cloned().map(Ok), self.schema.clone());
        let text_candidates = append_batches(&self.source, Ok(reader), &[], &mut rows)?;
        rows.columns = self.list_columns().into_iter().map(|column| column.name).collect();
        rows.decode_text_blobs(text_candidates.into_iter());
        rows.check_size(rows.text.len()).map(|()| rows)
    }

    pub fn to_table(&self) -> Result<Table> {
        let rows = self.batches.iter().flat_map(|batch| {
            (0..batch.num_rows()).map(|index| {
                let columns = batch.columns().iter();
                columns.map(|column| visit_sql_value(column, index, to_owned_value)).collect()
            })
        });
        let rows = rows.collect::<Result<_, _>>();
        let rows = rows.map_err(|error| invalid!("{} cannot be read: {error}", self.source))?;
        Ok(Table { columns: self.list_columns(), rows })
    }
}

//! A page's rows of JSON, decoded straight into Arrow's columns.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use tidegate_model::{Context, Error, ErrorKind, Result};

use super::builder::{builder, read};
use super::cursor::Cursor;
use super::types::Column;

const UNREADABLE: &str = "cannot read Trino's result";

pub(super) struct Decoder {
    schema: SchemaRef,
}

impl Decoder {
    pub fn new(columns: &[Column]) -> Result<Self> {
        let fields = columns.iter().map(Column::field).collect::<Result<Vec<_>>>()?;
        Ok(Self { schema: Arc::new(Schema::new(fields)) })
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn decode(&self, data: &[u8]) -> Result<RecordBatch> {
        let mut cursor = Cursor::new(std::str::from_utf8(data).context(ErrorKind::Internal, UNREADABLE)?);
        let fields = self.schema.fields();
        let mut columns: Vec<_> = fields.iter().map(|field| builder(field.data_type())).collect();
        let misshapen = |at: &Cursor<'_>| ErrorKind::Internal.error(format!("{UNREADABLE} at {}", at.excerpt()));
        cursor.expect("[").ok_or_else(|| misshapen(&cursor))?;
        while cursor.take("[") {
            for (column, field) in columns.iter_mut().zip(fields) {
                let start = cursor.clone();
                read(column.as_mut(), &mut cursor).ok_or_else(|| unfit(field, start))?;
            }
            cursor.expect("]").ok_or_else(|| misshapen(&cursor))?;
        }
        cursor.expect("]").ok_or_else(|| misshapen(&cursor))?;
        let columns = columns.iter_mut().map(|column| column.finish()).collect::<Result<_, _>>();
        columns
            .and_then(|columns| RecordBatch::try_new(self.schema(), columns))
            .context(ErrorKind::Internal, UNREADABLE)
    }
}

fn unfit(field: &Field, mut start: Cursor<'_>) -> Error {
    let value: String = start.text().unwrap_or_default().chars().take(100).collect();
    let error = ErrorKind::InvalidData.error(format!("cannot read Trino's value {value} of \"{}\"", field.name()));
    match field.data_type() {
        DataType::Timestamp(_, Some(_)) => error.with_hint(
            "Trino sends local times, which are ambiguous when the clocks go back; select it AT TIME ZONE 'UTC'",
        ),
        _ => error.with_hint("cast it to varchar or to json"),
    }
}

//! Parameters, which arrive as Arrow batches: a column for each parameter, a row for each run of the statement.

use std::pin::pin;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use arrow_flight::FlightData;
use arrow_flight::decode::FlightRecordBatchStream;
use datafusion::scalar::ScalarValue;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use prost::Message;
use tidegate_config::Limits;
use tidegate_lake::types::{UTC, UUID};
use tidegate_model::{Context, ErrorKind, Result};
use tidegate_sql::text::Style;
use tidegate_sql::to_error;
use tonic::Status;

use super::ingest::upload;
use crate::session::as_parameter;

/// Batches of one schema. There are none if the client has bound nothing.
#[derive(Clone, Default)]
pub struct Parameters {
    batches: Arc<[RecordBatch]>,
    /// As they came.
    pub messages: Arc<[FlightData]>,
    pub bytes: usize,
}

impl Parameters {
    pub async fn receive(
        messages: impl Stream<Item = Result<FlightData, Status>> + Send + 'static,
        limits: &Limits,
    ) -> Result<Self> {
        const SUBJECT: &str = "the parameters' size";
        let (mut messages, mut sent, mut bytes) = (pin!(upload(messages, *limits)), Vec::new(), 0);
        while let Some(message) = messages.try_next().await? {
            bytes += message.encoded_len();
            limits.check_message(SUBJECT, bytes)?;
            sent.push(message);
        }
        let mut stream = FlightRecordBatchStream::new_from_flight_data(stream::iter(sent.clone()).map(Ok));
        let (mut batches, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = stream.next().await {
            let batch = batch.context(ErrorKind::Protocol, "cannot read the parameters")?;
            for column in batch.columns() {
                let size = column.to_data().get_slice_memory_size().context(ErrorKind::Protocol, "a parameter")?;
                // Each value is counted as what it becomes, since a column of nulls arrives in no bytes at all.
                let values = column.len().saturating_mul(size_of::<ScalarValue>());
                bytes = size.saturating_add(values).saturating_add(bytes);
            }
            limits.check_message(SUBJECT, bytes)?;
            if batch.num_columns() > 0 && batch.num_rows() > 0 {
                batches.push(batch);
            }
        }
        // A schema without rows asks for no runs, which is not the same as binding nothing.
        if batches.is_empty() {
            let schema = stream.schema().filter(|schema| !schema.fields().is_empty());
            batches.extend(schema.cloned().map(RecordBatch::new_empty));
        }
        Ok(Self { batches: batches.into(), messages: sent.into(), bytes })
    }

    pub fn is_bound(&self) -> bool {
        !self.batches.is_empty()
    }

    pub fn declared_types(&self) -> Vec<Option<DataType>> {
        let columns = self.batches.first().map_or(&[][..], RecordBatch::columns);
        columns.iter().map(|column| declared_type(column.data_type())).collect()
    }

    /// The values for each run, as the types that the session takes.
    pub fn rows(&self, types: &[DataType], style: &Style) -> Result<Vec<Vec<ScalarValue>>> {
        if !self.is_bound() {
            return Ok(vec![Vec::new()]);
        }
        let rows = self.batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
        rows.map(|(batch, row)| {
            let values = batch.columns().iter().zip(types).enumerate().map(|(position, (column, data_type))| {
                let value = ScalarValue::try_from_array(column, row).map_err(to_error);
                value
                    .and_then(|value| as_parameter(&value, data_type, style))
                    .map_err(|error| error.about(format_args!("parameter ${}", position + 1)))
            });
            values.collect()
        })
        .collect()
    }
}

/// The nearest SQL type that loses nothing. Text has none: like a quoted literal, it takes the type that its place in
/// the statement calls for.
fn declared_type(sent_as: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match sent_as {
        Null | Utf8 | LargeUtf8 | Utf8View => return None,
        Dictionary(_, values) => return declared_type(values),
        Int8 | UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        FixedSizeBinary(16) => UUID,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date64 => Date32,
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Timestamp(unit, zone) => Timestamp((*unit).max(TimeUnit::Microsecond), zone.as_ref().map(|_| UTC.into())),
        Duration(_) | Interval(_) => Interval(IntervalUnit::MonthDayNano),
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            DataType::new_list(declared_type(item.data_type())?, true)
        }
        other => other.clone(),
    })
}

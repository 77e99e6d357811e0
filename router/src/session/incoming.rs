//! Rows that a client sends, as a table that one statement reads once.

use std::fmt::{self, Debug};
use std::sync::Arc;

use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use parking_lot::Mutex;
use tidegate_engines::Batches;
use tidegate_lake::scan::to_datafusion;
use tidegate_model::{ErrorKind, Result};
use tidegate_sql::{Command, Statement, to_error};

use super::{Outcome, Session};
use crate::pipeline::Request;
use crate::rows::conform;

struct Incoming {
    schema: SchemaRef,
    batches: Mutex<Option<Batches>>,
}

impl Session {
    /// Runs a statement in which [`tidegate_sql::INCOMING`] stands for `batches`. They are polled on the query threads.
    pub async fn execute_over(
        &mut self,
        statement: &Arc<Statement>,
        columns: &Schema,
        batches: Batches,
    ) -> Result<Outcome> {
        let fields = columns.fields().iter().map(|field| Field::new(field.name(), field.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Fields>()));
        let incoming = Arc::new(Incoming { schema: schema.clone(), batches: Mutex::new(Some(batches)) });
        let table = StreamingTable::try_new(schema, vec![incoming]).map_err(to_error)?;
        self.apply_pending();
        let outcome =
            self.run(Request { incoming: Some(Arc::new(table)), ..self.request(statement, Vec::new())? }).await;
        self.conclude(statement, outcome).await
    }

    /// The columns that an INSERT fills, and whether each takes NULL. Fails if the INSERT would not be allowed.
    pub async fn target_columns(&mut self, insert: &Arc<Statement>) -> Result<Schema> {
        let request = self.request(insert, Vec::new())?;
        let columns = async move {
            request.check_writable()?;
            let Command::Insert(insert) = request.statement.command() else { return Ok(Schema::empty()) };
            request.unless_cancelled(request.insert_columns(insert)).await
        };
        let columns = self.router.compute.run(columns).await;
        self.witness(insert).of(columns).await
    }
}

impl Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the client's rows")
    }
}

impl PartitionStream for Incoming {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let spent = || stream::iter([Err(ErrorKind::Internal.error("the client's rows were read twice"))]).boxed();
        let (batches, schema) = (self.batches.lock().take().unwrap_or_else(spent), self.schema.clone());
        let batches = batches.and_then(move |batch| future::ready(conform(&batch, &schema))).map_err(to_datafusion);
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

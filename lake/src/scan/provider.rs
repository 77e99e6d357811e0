//! A version of a table as a DataFusion table.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::union::UnionExec;
use parking_lot::Mutex;
use tidegate_config::Mask;
use tidegate_model::{Context, ErrorKind, Predicate, Result};

use super::conform::repeat;
use super::live_rows::LiveRows;
use super::masking::Masking;
use super::parquet_scan::ParquetScan;
use super::{FileSet, ReadSchema, equality, to_datafusion, to_predicate};
use crate::{Masks, TableVersion};

/// Lives for one statement.
#[derive(Debug)]
pub struct IcebergTable {
    /// With the columns that the statement's user sees.
    pub version: TableVersion,
    columns: SchemaRef,
    /// The router's estimate and the scan ask for the same files.
    planned: Mutex<Vec<(Predicate, Arc<FileSet>)>>,
    masking: Option<Box<Masking>>,
    bytes_read: Arc<AtomicU64>,
}

impl IcebergTable {
    pub fn new(version: TableVersion) -> Result<Self> {
        let columns = crate::types::query_schema(&version.schema).map_err(|error| version.table.blame(error))?;
        Ok(Self { version, columns, planned: Mutex::default(), masking: None, bytes_read: Arc::default() })
    }

    pub fn masked(version: TableVersion, masks: Masks) -> Result<Self> {
        let shown = Self::new(masks.shown(&version)?)?;
        Ok(Self { masking: Some(Box::new(Masking::new(Self::new(version)?, masks))), ..shown })
    }

    pub fn masks(&self) -> Option<&Masks> {
        self.masking.as_ref().map(|masking| &masking.masks)
    }

    pub fn mask(&self, column: usize) -> Option<&Mask> {
        self.masking.as_ref()?.columns.get(column)?.1.as_ref()
    }

    /// The table as its files have it.
    pub fn stored(&self) -> &Self {
        self.masking.as_ref().map_or(self, |masking| &masking.stored)
    }

    /// Of its data files, by the embedded engine so far.
    pub fn bytes_read(&self) -> u64 {
        self.stored().bytes_read.load(Ordering::Relaxed)
    }

    /// The files that may hold a row for which all the filters are true.
    pub async fn files(&self, filters: &[Expr]) -> Result<Arc<FileSet>> {
        match &self.masking {
            Some(masking) => masking.stored.stored_files(&masking.open_filters(filters)).await,
            None => self.stored_files(filters).await,
        }
    }

    async fn stored_files(&self, filters: &[Expr]) -> Result<Arc<FileSet>> {
        let predicate = to_predicate(filters, &self.version.schema);
        if let Some((_, files)) = self.planned.lock().iter().find(|(planned, _)| *planned == predicate) {
            return Ok(files.clone());
        }
        let files = Arc::new(self.version.plan_files(&predicate).await?);
        self.planned.lock().push((predicate, files.clone()));
        Ok(files)
    }

    /// The filters in physical form, for scans that take none from the plan above them.
    fn pruning_predicate(
        &self,
        filters: &[Expr],
        session: &dyn Session,
    ) -> DataFusionResult<Option<Arc<dyn PhysicalExpr>>> {
        let columns = DFSchema::try_from(self.columns.clone())?;
        // One that needs a subquery's result cannot be built here, and is only left out of the pruning.
        Ok(conjunction_opt(
            filters.iter().filter_map(|filter| session.create_physical_expr(filter.clone(), &columns).ok()),
        ))
    }

    /// What a new row holds in a column that its INSERT leaves out.
    pub fn write_default(&self, column: usize) -> Result<ScalarValue> {
        let field = &self.version.schema.as_struct().fields()[column];
        let default = repeat(field.write_default.as_ref(), field, self.columns.field(column).data_type(), 1)?;
        ScalarValue::try_from_array(&default, 0).context(ErrorKind::Internal, &field.name)
    }
}

#[async_trait]
impl TableProvider for IcebergTable {
    fn schema(&self) -> SchemaRef {
        self.columns.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters only prune. DataFusion applies them again to the rows.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        if let Some(masking) = &self.masking {
            return masking.scan(session, projection, filters, limit).await;
        }
        let files = self.files(filters).await.map_err(to_datafusion)?;
        let schema = ReadSchema::counting(&self.version.table, &self.version.schema, self.bytes_read.clone());
        let scan = ParquetScan {
            schema: schema.map_err(to_datafusion)?,
            columns: self.columns.clone(),
            projection: projection.cloned().unwrap_or_else(|| (0..self.columns.fields().len()).collect()),
        };
        let (options, reads_lineage) = (session.config_options(), scan.reads_lineage());
        if files.size.delete_files == 0 && !reads_lineage {
            return scan.plan(&files.tasks, limit, options);
        }
        let (keyed, rest): (Vec<_>, Vec<_>) =
            files.tasks.iter().cloned().partition(|task| !task.equality_deletes.is_empty());
        let (positional, plain): (Vec<_>, Vec<_>) =
            rest.into_iter().partition(|task| reads_lineage || !task.position_deletes.is_empty());
        let predicate = self.pruning_predicate(filters, session)?;
        let mut parts = Vec::new();
        if !keyed.is_empty() {
            parts.push(equality::plan(&scan, keyed, predicate.clone(), session).await?);
        }
        if !positional.is_empty() {
            let statistics = scan
                .schema
                .scan_statistics(&positional, &scan.columns, &scan.projection)
                .project(Some(&scan.projection));
            let (output, finish) =
                (Arc::new(scan.columns.project(&scan.projection)?), Box::new(|_: &_, batch| Ok(batch)));
            let rows = LiveRows { scan: scan.clone(), tasks: positional, predicate, finish, output, statistics };
            parts.push(rows.into_plan(options.execution.target_partitions));
        }
        if !plain.is_empty() || parts.is_empty() {
            parts.push(scan.plan(&plain, limit, options)?);
        }
        UnionExec::try_new(parts)
    }
}

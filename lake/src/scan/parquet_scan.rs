//! A parallel scan of chosen files on DataFusion's Parquet reader, which prunes their row groups and pages.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::config::{ConfigOptions, TableParquetOptions};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfigBuilder, ParquetFileMetrics, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use parquet::arrow::async_reader::AsyncFileReader;

use super::adapter::AdapterFactory;
use super::footer::ParquetFile;
use super::{FileTask, ReadSchema, to_datafusion};

/// Some columns of a table, to be read from any of its files.
#[derive(Debug, Clone)]
pub(super) struct ParquetScan {
    pub schema: Arc<ReadSchema>,
    /// All of the schema's columns, in Arrow.
    pub columns: SchemaRef,
    pub projection: Vec<usize>,
}

impl ParquetScan {
    /// Reads the tasks' data files whole: applying deletes is for the caller.
    pub fn plan(
        &self,
        tasks: &[FileTask],
        limit: Option<usize>,
        options: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if tasks.is_empty() {
            return Ok(Arc::new(EmptyExec::new(Arc::new(self.columns.project(&self.projection)?))));
        }
        let files = tasks.iter().map(|task| self.file(task)).collect::<Result<Vec<_>>>()?;
        let config = self
            .config(self.source(options))?
            .with_file_groups(FileGroup::new(files).split_files(options.execution.target_partitions))
            .with_statistics(self.schema.scan_statistics(tasks, &self.columns, &self.projection))
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(config.build()))
    }

    pub fn reads_lineage(&self) -> bool {
        self.projection.iter().any(|index| super::is_lineage(self.schema.schema.as_struct().fields()[*index].id))
    }

    pub fn source(&self, options: &ConfigOptions) -> ParquetSource {
        let mut parquet = TableParquetOptions { global: options.execution.parquet.clone(), ..Default::default() };
        // As nanoseconds, INT96 timestamps would wrap around outside the years 1677 to 2262.
        parquet.global.coerce_int96 = Some("us".into());
        ParquetSource::new(self.columns.clone())
            .with_table_parquet_options(parquet)
            .with_parquet_file_reader_factory(Arc::new(ReaderFactory))
    }

    pub fn config(&self, source: ParquetSource) -> Result<FileScanConfigBuilder> {
        // The store goes unused: each file carries its own reader.
        let config = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source));
        let config = config.with_expr_adapter(Some(Arc::new(AdapterFactory(self.schema.schema.clone()))));
        config.with_projection_indices(Some(self.projection.clone()))
    }

    pub fn file(&self, task: &FileTask) -> Result<PartitionedFile> {
        let data = &task.data;
        let statistics = self.schema.file_statistics(data, &self.columns, &self.projection);
        let statistics = statistics.map_err(|error| to_datafusion(self.schema.table.blame(error)))?;
        let name = data.path.rsplit('/').next().unwrap_or_default();
        let file = PartitionedFile::new(name, data.bytes).with_statistics(Arc::new(statistics));
        Ok(file.with_extension(self.schema.open(data).map_err(to_datafusion)?))
    }
}

#[derive(Debug)]
struct ReaderFactory;

impl ParquetFileReaderFactory for ReaderFactory {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        _footer_size: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let mut reader =
            file.extension::<ParquetFile>().ok_or_else(|| internal_datafusion_err!("a file has no reader"))?.clone();
        reader.bytes_read = ParquetFileMetrics::new(partition, file.path().as_ref(), metrics).bytes_scanned;
        Ok(Box::new(reader))
    }
}

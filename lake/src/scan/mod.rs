//! Reading a table: choosing its files, and reading them by field id.

mod adapter;
mod conform;
mod delete_index;
mod deleted_rows;
mod equality;
mod equality_keys;
mod file_reader;
mod files;
mod footer;
mod lineage;
mod live_rows;
mod masking;
mod parquet_scan;
mod positions;
mod predicate;
mod provider;
mod read_schema;
mod row_groups;
mod statistics;

use datafusion::error::DataFusionError;
use parquet::errors::ParquetError;
use tidegate_model::{Error, ErrorKind};

pub use conform::{column_by_id, conform_batch, path_to};
pub(crate) use delete_index::DELETED_PATH_ID;
pub use delete_index::DeleteIndex;
pub use deleted_rows::DeletedRows;
pub use file_reader::FileReader;
pub use files::{FileSet, FileTask, LiveFiles};
pub use footer::Footer;
pub(crate) use footer::FooterCache;
pub use lineage::{LINEAGE_COLUMNS, is_lineage};
pub use masking::redacted;
pub(crate) use positions::{DeleteCache, encode_vector, position_schema};
pub use predicate::{FLOAT_KEY, to_predicate};
pub use provider::IcebergTable;
pub use read_schema::ReadSchema;
pub use row_groups::RowGroupSummary;

/// Carries our error through DataFusion; [`find_error`] gets it back.
pub fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Our own error, if one caused this.
pub fn find_error(error: &(dyn std::error::Error + 'static)) -> Option<Error> {
    std::iter::successors(Some(error), |error| error.source()).find_map(|error| error.downcast_ref::<Error>().cloned())
}

fn damaged(location: &str, error: ParquetError) -> Error {
    find_error(&error).unwrap_or_else(|| ErrorKind::Corrupt.error(format!("{location} is damaged: {error}")))
}

//! Masks, applied as the rows leave the scan. No expression above it can name a stored value.
//!
//! A redacted column is not read. A hashed one is HMAC-SHA-256 of its text, or of its bytes, cut to 32 hex digits.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{AsArray, StringViewArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use ring::hmac;
use tidegate_config::{Mask, Secret};
use tidegate_model::ErrorKind;

use super::{IcebergTable, to_datafusion};
use crate::Masks;

const HASH: &str = "keyed_hash";
const HASH_BYTES: usize = 16;

/// What a redacted column holds in every row.
pub fn redacted(data_type: &DataType) -> Result<ScalarValue> {
    if data_type.is_string() {
        ScalarValue::from("***").cast_to(data_type)
    } else {
        ScalarValue::try_new_null(data_type)
    }
}

#[derive(Debug)]
pub(super) struct Masking {
    pub masks: Masks,
    pub stored: IcebergTable,
    /// For each column that is shown: its position among the stored ones, and its mask.
    pub columns: Vec<(usize, Option<Mask>)>,
}

impl Masking {
    pub fn new(stored: IcebergTable, masks: Masks) -> Self {
        let columns = stored.version.schema.as_struct().fields().iter().map(|column| masks.on(column)).enumerate();
        let columns = columns.filter(|(_, mask)| *mask != Some(Mask::Hide)).collect();
        Self { masks, stored, columns }
    }

    /// Pruning by any other would show what the stored values are.
    pub fn open_filters(&self, filters: &[Expr]) -> Vec<Expr> {
        let schema = self.stored.schema();
        let is_open =
            |name: &str| self.columns.iter().any(|(at, mask)| mask.is_none() && schema.field(*at).name() == name);
        filters.iter().filter(|filter| filter.column_refs().iter().all(|own| is_open(&own.name))).cloned().collect()
    }

    pub async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let shown: Vec<_> = match projection {
            Some(positions) => positions.iter().map(|position| &self.columns[*position]).collect(),
            None => self.columns.iter().collect(),
        };
        let read: Vec<usize> =
            shown.iter().filter(|(_, mask)| *mask != Some(Mask::Redact)).map(|(at, _)| *at).collect();
        let limit = limit.filter(|_| filters.is_empty());
        let mut open = self.open_filters(filters);
        let mut rows = self.stored.scan(session, Some(&read), &open, limit).await?;
        if shown.iter().all(|(_, mask)| mask.is_none()) {
            return Ok(rows);
        }
        // A hash costs far more than a comparison, so a lookup hashes only the rows that it finds.
        let columns = DFSchema::try_from(rows.schema())?;
        open.retain(|filter| cannot_fail(filter, &columns));
        if let Some(filter) =
            conjunction(open).filter(|_| shown.iter().any(|(_, mask)| matches!(mask, Some(Mask::Hash(_)))))
        {
            rows = Arc::new(FilterExec::try_new(session.create_physical_expr(filter, &columns)?, rows)?);
        }
        let (schema, mut outputs) = (self.stored.schema(), Vec::new());
        for (position, mask) in shown {
            let field = schema.field(*position);
            let stored = || Column::new_with_schema(field.name(), &rows.schema()).map(Arc::new);
            let value: Arc<dyn PhysicalExpr> = match mask {
                None => stored()?,
                Some(Mask::Hash(key)) => {
                    let signature = Signature::any(1, Volatility::Immutable);
                    let function = Arc::new(ScalarUDF::new_from_impl(KeyedHash { key: key.clone(), signature }));
                    let result = Arc::new(Field::new(field.name(), DataType::Utf8View, true));
                    let options = Arc::new(session.config_options().clone());
                    Arc::new(ScalarFunctionExpr::new(HASH, function, vec![stored()?], result, options))
                }
                Some(_) => Arc::new(Literal::new(redacted(field.data_type())?)),
            };
            outputs.push((value, field.name().clone()));
        }
        Ok(Arc::new(ProjectionExec::try_new(outputs, rows)?))
    }
}

/// Any other may rely on a filter beside it to keep some rows away.
fn cannot_fail(filter: &Expr, columns: &DFSchema) -> bool {
    let is_risky = |part: &Expr| {
        Ok(match part {
            Expr::Column(column) => !columns.has_column(column),
            Expr::BinaryExpr(binary) => !matches!(
                binary.op,
                Operator::Eq
                    | Operator::Lt
                    | Operator::LtEq
                    | Operator::Gt
                    | Operator::GtEq
                    | Operator::And
                    | Operator::Or
            ),
            _ => !matches!(part, Expr::Literal(..) | Expr::InList(_) | Expr::IsNull(_) | Expr::IsNotNull(_)),
        })
    };
    filter.exists(is_risky).is_ok_and(|is_risky| !is_risky)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct KeyedHash {
    key: Secret,
    signature: Signature,
}

impl ScalarUDFImpl for KeyedHash {
    fn name(&self) -> &str {
        HASH
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8View)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (values, strict) =
            (call.args[0].to_array(call.number_rows)?, CastOptions { safe: false, ..Default::default() });
        let text = match values.data_type() {
            DataType::Binary | DataType::BinaryView | DataType::FixedSizeBinary(_) => Ok(values),
            _ => cast_with_options(&values, &DataType::Utf8, &strict),
        };
        // Arrow's error would quote the value.
        let bytes = text
            .and_then(|text| cast_with_options(&text, &DataType::Binary, &strict))
            .map_err(|_| to_datafusion(ErrorKind::InvalidData.error("a masked value cannot be hashed")))?;
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.key.expose().as_bytes());
        let hash = |value: &[u8]| {
            hmac::sign(&key, value).as_ref()[..HASH_BYTES].iter().fold(String::new(), |mut hex, byte| {
                write!(hex, "{byte:02x}").ok();
                hex
            })
        };
        let hashes: StringViewArray = bytes.as_binary::<i32>().iter().map(|value| value.map(hash)).collect();
        Ok(ColumnarValue::Array(Arc::new(hashes)))
    }
}

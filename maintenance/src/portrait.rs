//! An inspection with the distributions behind its figures, from metadata alone.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use tidegate_model::{Result, TableName};

use crate::survey::{Asker, PartitionFiles, Survey};
use crate::{ColumnUse, Inspection, Maintainer};

const PARTITIONS_SHOWN: usize = 12;
/// The classes of size run from the target over two to this power, up to four times the target.
const HALVINGS: i32 = 10;

#[derive(Serialize, JsonSchema)]
pub struct Portrait {
    #[serde(flatten)]
    pub inspection: Inspection,
    pub file_sizes: Vec<SizeClass>,
    /// The largest first.
    pub partitions: Vec<PartitionSize>,
    /// Data files that have a delete file to apply.
    pub files_with_deletes: usize,
    pub columns_by_engine: BTreeMap<String, Vec<ColumnUse>>,
}

#[derive(Serialize, JsonSchema)]
pub struct SizeClass {
    /// The bytes of a typical file. A file is in the class that is nearest by ratio.
    pub around: u64,
    pub files: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct PartitionSize {
    /// Empty if the table has no partitions, or if its values are not to be shown.
    pub name: String,
    pub bytes: u64,
    pub files: usize,
}

impl Maintainer {
    /// Saves the verdict, and starts no study.
    pub async fn portrait(&self, name: &TableName) -> Result<Portrait> {
        let survey = self.survey_now(name, Asker::default()).await?;
        self.save_verdict(&survey).await?;
        let mut largest: Vec<_> = survey.partitions.iter().collect();
        largest.sort_by_cached_key(|files| Reverse(files.bytes()));
        Ok(Portrait {
            inspection: Inspection::of(&survey),
            file_sizes: file_sizes(&survey),
            partitions: largest.into_iter().take(PARTITIONS_SHOWN).map(|files| partition(&survey, files)).collect(),
            files_with_deletes: survey.tasks().filter(|task| task.deletes().next().is_some()).count(),
            columns_by_engine: survey.workload.columns_by_engine(&survey.version.schema),
        })
    }
}

fn file_sizes(survey: &Survey) -> Vec<SizeClass> {
    let target = survey.sizes.target as f64;
    let class = |power: i32| SizeClass { around: (target * 2f64.powi(power)) as u64, files: 0 };
    let mut classes: Vec<_> = (-HALVINGS..=2).map(class).collect();
    for task in survey.tasks() {
        let power = ((task.data.bytes as f64 / target).log2().round() as i32).clamp(-HALVINGS, 2);
        classes[(power + HALVINGS) as usize].files += 1;
    }
    classes
}

fn partition(survey: &Survey, files: &PartitionFiles) -> PartitionSize {
    let table = survey.table();
    let fields = table.spec(files.partition.spec_id).map(|spec| spec.fields()).unwrap_or_default();
    let values = fields.iter().zip(&files.partition.values);
    let parts: Vec<_> = values
        .map(|(field, value)| format!("{}={}", field.name, table.partition_text(field, value.as_ref())))
        .collect();
    PartitionSize { name: parts.join("/"), bytes: files.bytes(), files: files.tasks.len() }
}

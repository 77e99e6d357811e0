//! The corpus's sqllogictest files.
//!
//! Two marks have a meaning here. `skipif postgresql` is a documented deviation, whose answer is tidegate's own. The
//! label `named` says that the first line of the result holds the columns' names.

use std::path::{Path, PathBuf};

use sqllogictest::{ColumnType, ExpectedError, QueryExpect, Record, SortMode};

use super::answer::Answer;
use super::verdicts::Case;
use crate::harness::Client;

#[derive(Debug, Clone, PartialEq, Eq)]
struct Letter(char);

impl ColumnType for Letter {
    fn from_char(letter: char) -> Option<Self> {
        Some(Self(letter))
    }

    fn to_char(&self) -> char {
        self.0
    }
}

pub struct Script {
    path: PathBuf,
    records: Vec<Record<Letter>>,
}

fn corpus() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests").join("corpus")
}

pub async fn create_tables(client: &Client) {
    for record in Script::read(corpus().join("tables.slt")).records {
        if let Record::Statement { sql, .. } = record {
            client.run(&sql).await;
        }
    }
}

impl Script {
    /// The queries that engines answer.
    pub fn for_engines() -> Vec<Self> {
        Self::all_in(&corpus())
    }

    /// The statements whose outcome is settled before an engine is chosen.
    pub fn for_planner() -> Vec<Self> {
        Self::all_in(&corpus().join("planner"))
    }

    fn all_in(folder: &Path) -> Vec<Self> {
        let mut paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths.into_iter().filter(|path| path.extension() == Some("slt".as_ref())).map(Self::read).collect()
    }

    fn read(path: PathBuf) -> Self {
        let name = path.strip_prefix(corpus()).unwrap().to_str().unwrap();
        let records = sqllogictest::parse_with_name(&std::fs::read_to_string(&path).unwrap(), name).unwrap();
        Self { path, records }
    }

    pub fn cases(&self) -> impl Iterator<Item = Case> {
        self.records.iter().filter_map(case)
    }

    /// Gives the records that PostgreSQL answers otherwise, and replaces their answers with its own.
    pub async fn correct(&mut self, postgresql: &Client) -> Vec<String> {
        let mut corrections = Vec::new();
        for record in &mut self.records {
            let (Some(case), Record::Query { conditions, expected, .. }) = (case(record), record) else { continue };
            let answer = Answer::of(postgresql, &case.sql).await;
            if conditions.is_empty() && !case.expected.agrees(&answer, case.in_order) {
                corrections.push(case.difference(&answer));
                *expected = expectation(answer, expected);
            }
        }
        corrections
    }

    pub fn save(&self) {
        let text: String = self.records.iter().map(|record| format!("{record}\n")).collect();
        std::fs::write(&self.path, format!("{}\n", text.trim_end())).unwrap();
    }
}

fn case(record: &Record<Letter>) -> Option<Case> {
    let Record::Query { loc, sql, expected, .. } = record else { return None };
    let (expected, in_order) = match expected {
        QueryExpect::Error(ExpectedError::SqlState(code)) => {
            (Answer::Error { code: code.clone(), message: String::new() }, false)
        }
        QueryExpect::Error(_) => panic!("{loc}: write an error as its SQLSTATE in brackets"),
        QueryExpect::Results { types, sort_mode, label, results, .. } => {
            let mut rows = results.iter().cloned();
            let (types, names) =
                (types.iter().map(Letter::to_char).collect(), label.as_ref().and_then(|_| rows.next()));
            (Answer::Rows { types, names, rows: rows.collect() }, *sort_mode != Some(SortMode::RowSort))
        }
    };
    Some(Case { place: loc.to_string(), sql: sql.clone(), expected, in_order })
}

fn expectation(answer: Answer, old: &QueryExpect<Letter>) -> QueryExpect<Letter> {
    let (sort_mode, label) = match old {
        QueryExpect::Results { sort_mode, label, .. } => (*sort_mode, label.clone()),
        QueryExpect::Error(_) => (Some(SortMode::RowSort), None),
    };
    match answer {
        Answer::Error { code, .. } => QueryExpect::Error(ExpectedError::SqlState(code)),
        Answer::Rows { types, names, mut rows } => {
            if sort_mode == Some(SortMode::RowSort) {
                rows.sort();
            }
            let results = names.filter(|_| label.is_some()).into_iter().chain(rows).collect();
            QueryExpect::Results {
                types: types.chars().map(Letter).collect(),
                sort_mode,
                result_mode: None,
                label,
                results,
            }
        }
    }
}

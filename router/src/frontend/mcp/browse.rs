//! The tools that list, find and describe tables. They see what a statement of the same session would.

use std::cmp::Reverse;
use std::num::NonZeroUsize;

use futures::{StreamExt, stream};
use iceberg::spec::Transform;
use serde_json::{Value as Json, json};
use tidegate_config::Mask;
use tidegate_lake::types::query_schema;
use tidegate_lake::{Masks, TableVersion};
use tidegate_model::{Error, ErrorKind, Predicate, Result, TableName};
use tidegate_sql::text::{quote_identifier, split_names};
use tidegate_sql::{ColumnType, Source, TableReference, Tables, client_type};

use super::tools::{Listing, Nothing, OfTable, Search};
use super::{Agent, without_nulls};
use crate::guard::cheap_filters;
use crate::pipeline::Request;

const TABLES_PER_PAGE: usize = 200;
const MATCHES_SHOWN: usize = 20;
const COLUMNS_SHOWN: usize = 10;
const LOADS_AT_ONCE: usize = 16;
/// A statement that every dialect leaves to tidegate. Its request stands for the session, and is never run.
const LOOKING: &str = "SHOW search_path";

fn sql_name(name: &TableName) -> String {
    let parts = [&name.catalog].into_iter().chain(&name.namespace.0).chain([&name.table]);
    parts.map(|part| quote_identifier(part)).collect::<Vec<_>>().join(".")
}

impl Agent<'_> {
    pub async fn list_catalogs(&self, _: Nothing) -> Result<Json> {
        let (request, mut catalogs) = (self.session(None)?.only_request(LOOKING)?, Vec::new());
        for name in visible_catalogs(&request) {
            let mut catalog = json!({ "name": name, "is_default": *name == request.config().default_catalog });
            match self.router.lake.catalog(name)?.namespaces().await {
                Ok(mut all) => {
                    all.retain(|namespace| request.permissions().sees_namespace(name, namespace));
                    catalog["namespaces"] = all.iter().map(ToString::to_string).collect();
                }
                Err(error) => catalog["error"] = error.message.into(),
            }
            catalogs.push(catalog);
        }
        Ok(json!({ "catalogs": catalogs }))
    }

    pub async fn list_tables(&self, Listing { catalog, namespace, page }: Listing) -> Result<Json> {
        let mut session = self.session(None)?;
        catalog.iter().try_for_each(|name| session.use_catalog(name))?;
        let (mut names, problems) = visible_tables(&session.only_request(LOOKING)?, catalog.as_deref()).await;
        names.retain(|name| namespace.as_ref().is_none_or(|wanted| name.namespace.to_string() == *wanted));
        let number = page.map_or(1, NonZeroUsize::get);
        let shown = names.chunks(TABLES_PER_PAGE).nth(number - 1).unwrap_or_default();
        Ok(without_nulls(json!({
            "tables": shown.iter().map(sql_name).collect::<Vec<_>>(),
            "total": names.len(),
            "next_page": (number < names.len().div_ceil(TABLES_PER_PAGE)).then_some(number + 1),
            "catalogs_left_out": problems,
        })))
    }

    pub async fn search_tables(&self, Search { query }: Search) -> Result<Json> {
        let (request, query) = (self.session(None)?.only_request(LOOKING)?, query.to_lowercase());
        let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(32);
        // "orders" is to find order_id too.
        let words: Vec<String> =
            words.map(|word| word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word).to_owned()).collect();
        if words.is_empty() {
            return Err(ErrorKind::InvalidParameter
                .error("the query has no word to look for")
                .with_hint("list_tables lists all."));
        }
        let (names, problems) = visible_tables(&request, None).await;
        let weighing: Vec<_> = names.iter().map(|name| weigh(&request, name, &words)).collect();
        let mut matches: Vec<_> = stream::iter(weighing).buffered(LOADS_AT_ONCE).collect().await;
        matches.retain(|(score, _)| *score > 0);
        matches.sort_by_key(|(score, _)| Reverse(*score));
        Ok(without_nulls(json!({
            "tables": matches.iter().take(MATCHES_SHOWN).map(|(_, found)| found).collect::<Vec<_>>(),
            "total": matches.len(),
            "truncated": matches.len() > MATCHES_SHOWN,
            "catalogs_left_out": problems,
        })))
    }

    pub async fn describe_table(&self, OfTable { table }: OfTable) -> Result<Json> {
        let session = self.session(None)?;
        let (request, reference) =
            (session.only_request(LOOKING)?, TableReference { name: split_names(&table, '.'), as_of: None });
        let described = self.router.compute.run(async move {
            match request.resolve(&reference).await? {
                Source::Iceberg(version) => describe(&request, &version, &Masks::default()).await,
                Source::Masked(version, masks) => describe(&request, &version, &masks).await,
                Source::View(_) => Err(Error::unsupported("describing a view").with_hint("Query it with LIMIT 0.")),
            }
        });
        let described = described.await;
        if let Err(error) = &described {
            self.router.note_refusal(&self.login.principal, || "over mcp: describe_table".into(), error).await;
        }
        session.concealed(described)
    }
}

fn visible_catalogs(request: &Request) -> Vec<&String> {
    request.config().catalogs.keys().filter(|name| request.permissions().sees_catalog(name)).collect()
}

/// And why some catalogs cannot be listed, if any cannot.
async fn visible_tables(request: &Request, only: Option<&str>) -> (Vec<TableName>, Option<Vec<String>>) {
    let (mut names, mut problems) = (Vec::new(), None::<Vec<_>>);
    for catalog in visible_catalogs(request) {
        if only.is_none_or(|only| only == catalog) {
            match request.router.lake.list_tables(catalog).await {
                Ok(listed) => names.extend(listed),
                Err(error) => problems.get_or_insert_default().push(format!("{catalog}: {}", error.message)),
            }
        }
    }
    names.retain(|name| request.permissions().on_table(name).is_some());
    (names, problems)
}

/// A word counts most in the table's name. One that cannot be read goes by its name alone.
async fn weigh(request: &Request, name: &TableName, words: &[String]) -> (usize, Json) {
    let table = request.router.lake.find_table(name).await.ok().flatten();
    let version = table.and_then(|table| request.guards_within_reach().masks(&table).shown(&table.current()).ok());
    let comment = version.as_ref().and_then(|version| version.table.metadata().properties().get("comment"));
    let found_in = |text: String| words.iter().filter(|word| text.to_lowercase().contains(*word)).count();
    let columns = version.iter().flat_map(|version| version.schema.as_struct().fields());
    let columns =
        columns.map(|column| (&column.name, format!("{} {}", column.name, column.doc.as_deref().unwrap_or_default())));
    let (columns, texts): (Vec<_>, Vec<_>) = columns.filter(|(_, text)| found_in(text.clone()) > 0).unzip();
    let score = 4 * found_in(format!("{}.{}", name.namespace, name.table))
        + 2 * found_in(comment.cloned().unwrap_or_default())
        + found_in(texts.join(" "));
    let columns = &columns[..columns.len().min(COLUMNS_SHOWN)];
    (score, without_nulls(json!({ "table": sql_name(name), "comment": comment, "matching_columns": columns })))
}

async fn describe(request: &Request, stored: &TableVersion, masks: &Masks) -> Result<Json> {
    let (version, table) = (masks.shown(stored)?, &stored.table);
    let (types, fields) = (query_schema(&version.schema)?, version.schema.as_struct().fields());
    let columns = fields.iter().zip(types.fields()).map(|(field, typed)| {
        let mask = stored.schema.as_struct().field_by_name(&field.name).and_then(|own| masks.on(own));
        without_nulls(json!({
            "name": field.name,
            "type": ColumnType::of(&client_type(typed.data_type(), true)).sql_name(),
            "structure": (!field.field_type.is_primitive()).then(|| typed.data_type().to_string()),
            "nullable": !field.required,
            "comment": field.doc,
            "mask": mask.map(|mask| if mask == Mask::Redact { "redacted" } else { "hashed" }),
        }))
    });
    let columns: Vec<_> = columns.collect();
    let partitioning = table.metadata().default_partition_spec().fields().iter().filter_map(|field| {
        let column = version.schema.name_by_field_id(field.source_id).filter(|_| !masks.conceals(field.source_id))?;
        Some(if field.transform == Transform::Identity {
            column.to_owned()
        } else {
            format!("{}({column})", field.transform)
        })
    });
    let partitioning: Vec<_> = partitioning.collect();
    let (files, assessment) =
        (stored.plan_files(&Predicate::Unknown).await?, request.router.health.assess(stored).await?);
    let cheap = cheap_filters(&version, &files.tasks).into_iter();
    let cheap = cheap.map(|(column, share)| json!({ "column": column, "share_scanned": (share * 1e3).round() / 1e3 }));
    Ok(without_nulls(json!({
        "table": sql_name(&table.name),
        "comment": table.metadata().properties().get("comment"),
        "columns": columns,
        "rows_before_deletes": files.tasks.iter().map(|task| task.data.rows).fold(0, u64::saturating_add),
        "files": files.size.files,
        "bytes": files.size.bytes,
        "partitioning": partitioning,
        "health": assessment.health,
        "findings": assessment.findings.iter().map(|finding| &finding.evidence).collect::<Vec<_>>(),
        "cheap_filters": cheap.collect::<Vec<_>>(),
    })))
}

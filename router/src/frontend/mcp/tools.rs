//! The tools and their arguments. The comments on arguments are what an agent reads about them.

use std::num::NonZeroUsize;

use rmcp::handler::server::common::schema_for_type;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use tidegate_model::{Context, ErrorKind, Result};

use super::Agent;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    /// Only this catalog's tables.
    pub catalog: Option<String>,
    /// Only this namespace's tables.
    pub namespace: Option<String>,
    /// From 1.
    pub page: Option<NonZeroUsize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// Words to look for in the names and comments of tables and columns.
    pub query: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OfTable {
    /// catalog.namespace.table, or namespace.table in the default catalog.
    pub table: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sql {
    /// One statement, in PostgreSQL's dialect.
    pub sql: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    /// One statement, in PostgreSQL's dialect.
    pub sql: String,
    /// The most rows in one answer. The server has a limit of its own.
    pub max_rows: Option<NonZeroUsize>,
    /// Refuse the statement if it would scan more than this, such as "1GiB".
    pub max_bytes: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OfQuery {
    pub query_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Watch {
    pub query_id: String,
    /// Wait up to this long for the query to end, at most 30.
    pub wait_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fetch {
    pub query_id: String,
    /// From 1. A page can be fetched again.
    pub page: Option<NonZeroUsize>,
}

macro_rules! tools {
    ($($name:ident($arguments:ty) $runs_sql:literal $description:literal)*) => {
        #[allow(non_camel_case_types)]
        pub enum Call {
            $($name($arguments),)*
        }

        pub fn all(is_read_only: bool) -> Vec<Tool> {
            vec![$(tool::<$arguments>(stringify!($name), $description, is_read_only || !$runs_sql),)*]
        }

        impl Call {
            /// None if there is no such tool.
            pub fn parse(name: &str, arguments: JsonObject) -> Option<Result<Self>> {
                match name {
                    $(stringify!($name) => Some(read(name, arguments).map(Self::$name)),)*
                    _ => None,
                }
            }
        }

        impl Agent<'_> {
            pub async fn answer(&self, call: Call) -> Result<Json> {
                match call {
                    $(Call::$name(arguments) => Box::pin(self.$name(arguments)).await,)*
                }
            }
        }
    };
}

tools! {
    list_catalogs(Nothing) false "Lists the catalogs that you may read, with their namespaces."
    list_tables(Listing) false "Lists the tables that you may read, by the names to use in SQL."
    search_tables(Search) false "Finds tables by words in their names, comments and columns. The best match is first."
    describe_table(OfTable) false "Gives a table's columns with their types, comments and masks, its size, partitioning \
        and health, and the columns on which a filter is cheap."
    explain(Sql) false "Says which engine would run a statement, what it would scan and cost, and whether a guard would \
        refuse it or ask for an approval. It runs nothing."
    query(Submission) true "Runs one SQL statement, and gives one page of rows. `truncated` says whether there were more. \
        One that takes over 30 seconds, or waits for an approval, gives a query_id for query_status instead."
    submit_query(Submission) true "Starts one SQL statement, and gives its query_id at once. For long work, and for \
        results of several pages."
    query_status(Watch) false "Says whether a query is running, awaiting_approval, done, failed or cancelled."
    fetch_results(Fetch) false "Gives one page of a query's rows, and the number of the next. It waits up to 30 seconds \
        for the query to end."
    cancel_query(OfQuery) false "Stops a query, and says how it ended."
}

fn tool<Arguments: JsonSchema + 'static>(name: &'static str, description: &'static str, only_reads: bool) -> Tool {
    let mut schema = JsonObject::clone(&schema_for_type::<Arguments>());
    schema.remove("title");
    // Some clients refuse an object without it.
    schema.entry("properties").or_insert_with(|| JsonObject::new().into());
    Tool::new(name, description, schema)
        .with_annotations(ToolAnnotations::new().read_only(only_reads).open_world(false))
}

fn read<Arguments: DeserializeOwned>(tool: &str, arguments: JsonObject) -> Result<Arguments> {
    serde_path_to_error::deserialize(Json::Object(arguments))
        .context(ErrorKind::InvalidParameter, format_args!("invalid arguments for {tool}"))
}

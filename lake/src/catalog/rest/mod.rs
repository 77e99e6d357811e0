//! A catalog behind the Iceberg REST API.

mod answer;
mod call;
mod client;
mod login;
mod vendor;
mod wire;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use http::header::ETAG;
use http::{HeaderValue, Method, StatusCode};
use iceberg::{TableCreation, TableRequirement, TableUpdate};
use serde_json::{Value as Json, json};
use tidegate_config::CatalogSettings;
use tidegate_model::{Error, ErrorKind, Host, Namespace, Result, TableName};

use self::answer::Answer;
use self::call::{Call, NAMESPACE, NAMESPACE_PROPERTIES, NAMESPACES, REGISTER, RENAME, TABLE, TABLES};
use self::client::Client;
use self::vendor::TableVendor;
use self::wire::{NamespaceBody, TableBody};
use super::{Catalog, LoadedTable, Properties, metadata_file};
use crate::storage::{Grants, Lease, Storage};

const LISTS_AT_ONCE: usize = 8;
const MAX_ETAGS: u64 = 20_000;

#[derive(Debug)]
pub struct RestCatalog {
    client: Arc<Client>,
    storage: Storage,
    stages_creation: bool,
    /// By table and metadata location.
    etags: moka::sync::Cache<(TableName, String), HeaderValue>,
}

impl RestCatalog {
    pub(super) fn new(name: &str, settings: &CatalogSettings, storage: Storage, host: Host) -> Self {
        Self {
            client: Arc::new(Client::new(name, settings, host)),
            storage,
            stages_creation: settings.staged_create.unwrap_or(true),
            etags: moka::sync::Cache::builder()
                .max_capacity(MAX_ETAGS)
                .eviction_policy(moka::policy::EvictionPolicy::lru())
                .build(),
        }
    }

    /// A server with flat namespaces refuses `parent`, or ignores it and lists the top level again.
    async fn children(&self, parent: Namespace) -> Result<Vec<Namespace>> {
        let (call, absent): (_, &[u16]) = if parent.0.is_empty() {
            (Call::new(Method::GET, NAMESPACES, "list namespaces"), &[])
        } else {
            let call = Call::new(Method::GET, NAMESPACES, format!("list the namespaces in {parent}"));
            (Call { parent: Some(&parent), ..call }, &[400, 404, 405, 406, 422, 501])
        };
        let listed = self.client.pages(call, absent).await?.into_iter().filter_map(|page| page.namespaces).flatten();
        Ok(listed
            .filter(|levels| levels.len() > parent.0.len() && levels.starts_with(&parent.0))
            .map(Namespace)
            .collect())
    }

    fn leased_storage(&self, name: &TableName, told: Option<(Properties, Grants)>) -> Storage {
        let (config, grants) = told.unzip();
        let vendor = TableVendor { client: self.client.clone(), table: name.clone(), config };
        self.storage.with_lease(Lease::new(grants, vendor, self.client.host.clock.clone()))
    }

    /// The table in an answer. Its metadata is not parsed again if `known` has the same.
    async fn table(
        &self,
        name: &TableName,
        call: &Call<'_>,
        answer: &Answer,
        known: Option<&LoadedTable>,
    ) -> Result<LoadedTable> {
        let body: TableBody = self.client.read(call, answer)?;
        let lacks = |what| self.client.blame(call, ErrorKind::Unavailable.error(format!("its answer has no {what}")));
        let json = body.metadata.ok_or_else(|| lacks("metadata"))?.get();
        let metadata_location = body.metadata_location.clone().filter(|location| !location.is_empty());
        if metadata_location.is_none() && !(call.route == TABLES && self.stages_creation) {
            return Err(lacks("metadata location"));
        }
        let metadata = match known.filter(|known| known.metadata_location == metadata_location) {
            Some(known) => known.metadata.clone(),
            None => {
                Arc::new(metadata_file::parse(json.as_bytes(), metadata_location.as_deref().unwrap_or("the answer"))?)
            }
        };
        // The answer to a commit holds no credentials.
        let storage = match (call.is_commit(), known) {
            (true, Some(known)) if known.metadata.uuid() == metadata.uuid() => known.storage.clone(),
            (true, _) => self.leased_storage(name, None),
            (false, _) => {
                let inherited = &self.client.server().await?.properties;
                self.leased_storage(name, Some((body.config.0.clone(), body.grants(inherited))))
            }
        };
        if let (Some(location), Some(etag)) = (&metadata_location, answer.headers.get(ETAG)) {
            self.etags.insert((name.clone(), location.clone()), etag.clone());
        }
        let memory_size = json.len() * metadata_file::MEMORY_PER_JSON_BYTE;
        Ok(LoadedTable { metadata, metadata_location, storage, memory_size })
    }
}

fn identifier(name: &TableName) -> Json {
    json!({ "namespace": name.namespace.0, "name": name.table })
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn namespaces(&self) -> Result<Vec<Namespace>> {
        let (mut all, mut parents) = (BTreeSet::new(), vec![Namespace(Vec::new())]);
        while !parents.is_empty() {
            let lists = stream::iter(parents).map(|parent| self.children(parent)).buffer_unordered(LISTS_AT_ONCE);
            parents = lists.try_concat().await?;
            parents.retain(|namespace| all.insert(namespace.clone()));
        }
        Ok(all.into_iter().collect())
    }

    async fn namespace_properties(&self, namespace: &Namespace) -> Result<Option<Properties>> {
        let call = Call::new(Method::GET, NAMESPACE, format!("load namespace {namespace}")).within(namespace);
        let answer = self.client.send(&call).await?;
        match answer.status {
            StatusCode::NOT_FOUND => Ok(None),
            _ => Ok(Some(self.client.read::<NamespaceBody>(&call, &answer)?.properties.0)),
        }
    }

    async fn create_namespace(&self, namespace: &Namespace, properties: Properties) -> Result<()> {
        let call = Call::new(Method::POST, NAMESPACES, format!("create namespace {namespace}")).within(namespace);
        let call = call.with_body(json!({ "namespace": namespace.0, "properties": properties }));
        let answer = self.client.send(&call).await?;
        match answer.status {
            StatusCode::CONFLICT => Err(super::namespace_exists(namespace)),
            StatusCode::NOT_FOUND => {
                Err(Error { kind: ErrorKind::UndefinedNamespace, ..self.client.refusal(&call, &answer) })
            }
            _ => self.client.succeeded(&call, &answer),
        }
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        let call = Call::new(Method::DELETE, NAMESPACE, format!("drop namespace {namespace}")).within(namespace);
        let answer = self.client.send(&call).await?;
        match answer.status {
            StatusCode::NOT_FOUND => Err(super::no_such_namespace(namespace)),
            StatusCode::CONFLICT => Err(super::namespace_not_empty(namespace)),
            // Older versions of Iceberg's own server say it so.
            StatusCode::BAD_REQUEST if answer.complaint().contains("not empty") => {
                Err(super::namespace_not_empty(namespace))
            }
            _ => self.client.succeeded(&call, &answer),
        }
    }

    async fn tables(&self, namespace: &Namespace) -> Result<Vec<String>> {
        let call = Call::new(Method::GET, TABLES, format!("list the tables in {namespace}")).within(namespace);
        let listed = self.client.pages(call, &[404]).await?.into_iter().filter_map(|page| page.identifiers).flatten();
        Ok(listed.map(|table| table.name).collect::<BTreeSet<_>>().into_iter().collect())
    }

    async fn load_table(&self, name: &TableName, known: Option<&LoadedTable>) -> Result<Option<LoadedTable>> {
        let etag = known.and_then(|known| self.etags.get(&(name.clone(), known.metadata_location.clone()?)));
        let call = Call { etag, ..Call::new(Method::GET, TABLE, "load the table").on(name) };
        let answer = self.client.send(&call).await?;
        match answer.status {
            StatusCode::NOT_MODIFIED if call.etag.is_some() => Ok(known.cloned()),
            // The table is there, but the server did not find its file.
            StatusCode::NOT_FOUND if answer.complaint().contains(".metadata.json") => {
                Err(Error { kind: ErrorKind::MissingFile, ..self.client.refusal(&call, &answer) })
            }
            StatusCode::NOT_FOUND => Ok(None),
            _ => self.table(name, &call, &answer, known).await.map(Some),
        }
    }

    async fn stage_table(&self, name: &TableName, mut creation: TableCreation) -> Result<LoadedTable> {
        creation.properties.insert("format-version".into(), (creation.format_version as u8).to_string());
        let mut body = json!({
            "name": name.table,
            "location": creation.location,
            "schema": creation.schema,
            "partition-spec": creation.partition_spec.map(|spec| json!({ "spec-id": 0, "fields": spec.fields() })),
            "write-order": creation.sort_order,
            "stage-create": self.stages_creation,
            "properties": creation.properties,
        });
        body.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
        let call = Call::new(Method::POST, TABLES, format!("create table {name}")).on(name).with_body(body);
        let answer = self.client.send(&call).await?;
        let mut table = match answer.status.as_u16() {
            404 => return Err(super::no_such_namespace(&name.namespace)),
            409 => return Err(super::table_exists(name)),
            400 | 405 | 406 | 422 | 501
                if self.stages_creation && answer.complaint().to_lowercase().contains("stage") =>
            {
                let error = Error { kind: ErrorKind::Unsupported, ..self.client.refusal(&call, &answer) };
                return Err(error.with_hint(
                    "This catalog cannot stage a table. With staged_create = false in its config, a table is created \
                     empty and then filled.",
                ));
            }
            _ => self.table(name, &call, &answer, None).await?,
        };
        if self.stages_creation && table.metadata_location.is_some() {
            // Some servers name a file that they have yet to write, and some create the table at once.
            match self.load_table(name, None).await? {
                Some(created) if created.metadata.uuid() == table.metadata.uuid() => return Ok(created),
                Some(_) => return Err(super::table_exists(name)),
                None => table.metadata_location = None,
            }
        }
        Ok(table)
    }

    async fn commit(
        &self,
        name: &TableName,
        known: Option<&LoadedTable>,
        requirements: Vec<TableRequirement>,
        updates: Vec<TableUpdate>,
    ) -> Result<LoadedTable> {
        let creates = requirements.contains(&TableRequirement::NotExist);
        let body = json!({ "identifier": identifier(name), "requirements": requirements, "updates": updates });
        let call = Call::new(Method::POST, TABLE, "commit").on(name).with_body(body);
        let answer = self.client.send(&call).await?;
        match answer.status {
            StatusCode::CONFLICT if creates => Err(super::table_exists(name)),
            StatusCode::NOT_FOUND if creates => Err(super::no_such_namespace(&name.namespace)),
            StatusCode::NOT_FOUND => Err(super::no_such_table(name)),
            status if status.is_success() => {
                let table = self.table(name, &call, &answer, known).await;
                table.map_err(|error| Error { kind: ErrorKind::CommitUnknown, ..error })
            }
            _ => Err(self.client.refusal(&call, &answer)),
        }
    }

    async fn drop_table(&self, name: &TableName) -> Result<bool> {
        let call = Call::new(Method::DELETE, TABLE, format!("drop table {name}")).on(name);
        let call = Call { query: Some(("purgeRequested", "false".into())), ..call };
        let answer = self.client.send(&call).await?;
        match answer.status {
            StatusCode::NOT_FOUND => Ok(false),
            _ => self.client.succeeded(&call, &answer).map(|()| true),
        }
    }

    async fn register_table(&self, name: &TableName, metadata_location: &str) -> Result<LoadedTable> {
        let call = Call::new(Method::POST, REGISTER, format!("register table {name}")).on(name);
        let call = call.with_body(json!({ "name": name.table, "metadata-location": metadata_location }));
        let answer = self.client.send(&call).await?;
        match answer.status {
            StatusCode::NOT_FOUND if self.namespace_properties(&name.namespace).await?.is_none() => {
                Err(super::no_such_namespace(&name.namespace))
            }
            StatusCode::CONFLICT => Err(super::table_exists(name)),
            _ => self.table(name, &call, &answer, None).await,
        }
    }

    async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<()> {
        let call = Call::new(Method::POST, RENAME, format!("rename table {from}")).on(to);
        let call = call.with_body(json!({ "source": identifier(from), "destination": identifier(to) }));
        let answer = self.client.send(&call).await?;
        match answer.status {
            StatusCode::NOT_FOUND if self.namespace_properties(&to.namespace).await?.is_none() => {
                Err(super::no_such_namespace(&to.namespace))
            }
            StatusCode::NOT_FOUND => Err(super::no_such_table(from)),
            StatusCode::CONFLICT => Err(super::table_exists(to)),
            _ => self.client.succeeded(&call, &answer),
        }
    }

    async fn update_namespace_properties(
        &self,
        namespace: &Namespace,
        removals: Vec<String>,
        updates: Properties,
    ) -> Result<()> {
        let call = Call::new(Method::POST, NAMESPACE_PROPERTIES, format!("change namespace {namespace}"));
        let call = call.within(namespace).with_body(json!({ "removals": removals, "updates": updates }));
        let answer = self.client.send(&call).await?;
        match answer.status {
            StatusCode::NOT_FOUND => Err(super::no_such_namespace(namespace)),
            _ => self.client.succeeded(&call, &answer),
        }
    }
}

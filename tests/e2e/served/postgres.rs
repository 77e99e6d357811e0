//! The `sql` catalog on Postgres.

use futures::future::join_all;
use serde_json::json;
use tidegate_model::{ErrorKind, Namespace};
use tokio_postgres::NoTls;

use super::api::{Api, TABLE};
use super::{commits, namespaces, pyiceberg};
use crate::harness::{Rig, Site};

async fn execute(url: &str, sql: &str) {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute(sql).await.unwrap();
}

/// A site whose catalog is in a new database, and that database's URL.
async fn site_on_postgres() -> (Site, String) {
    let (server, name) = (&Rig::get().postgres, format!("catalog_{}", uuid::Uuid::new_v4().simple()));
    execute(server, &format!("CREATE DATABASE {name}")).await;
    let (site, url) = (Site::new(""), format!("{}{name}", server.strip_suffix("postgres").unwrap()));
    let sqlite = format!("sqlite://{}", site.path().join("catalog.db").display());
    let config = std::fs::read_to_string(site.config_path()).unwrap().replace(&sqlite, &url);
    assert!(config.contains(&url));
    std::fs::write(site.config_path(), config).unwrap();
    (site, url)
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn namespaces_behave_as_on_sqlite() {
    let (site, _) = site_on_postgres().await;
    namespaces::tour(&Api::start(&site).await).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn of_processes_that_start_together_one_creates_the_namespace() {
    let (site, _) = site_on_postgres().await;
    let create = async |_| {
        let properties = (0..8).map(|key| (key.to_string(), String::new())).collect();
        site.lake().catalog("lake").unwrap().create_namespace(&Namespace::from_dotted("s"), properties).await
    };
    let failures: Vec<_> = join_all((0..6).map(create)).await.into_iter().filter_map(Result::err).collect();
    assert!(
        failures.len() == 5 && failures.iter().all(|error| error.kind == ErrorKind::DuplicateNamespace),
        "{failures:?}"
    );
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn of_commits_on_one_base_exactly_one_wins_at_any_isolation_level() {
    for level in ["read committed", "serializable"] {
        let (site, url) = site_on_postgres().await;
        let name = url.rsplit('/').next().unwrap();
        execute(&url, &format!("ALTER DATABASE {name} SET default_transaction_isolation = '{level}'")).await;
        commits::race(&[Api::with_table(&site, 2).await, Api::start(&site).await]).await;
    }
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn only_a_lost_connection_leaves_a_commit_unknown() {
    let (site, url) = site_on_postgres().await;
    let api = Api::with_table(&site, 2).await;
    let folder = api.get(TABLE).await.ok()["metadata"]["location"].as_str().unwrap().replace("file://", "");
    let faults = [
        ("RAISE EXCEPTION 'no'", 503, "ServiceUnavailableException", 1),
        ("PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9)", 500, "CommitStateUnknownException", 2),
    ];
    for (fault, status, exception, files) in faults {
        let trigger = format!(
            "CREATE OR REPLACE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {fault}; RETURN NEW; END $$;
             CREATE OR REPLACE TRIGGER fault BEFORE UPDATE ON iceberg_tables FOR EACH ROW EXECUTE FUNCTION fault()"
        );
        execute(&url, &trigger).await;
        api.update(json!([{ "action": "set-properties", "updates": { "k": "v" } }])).await.fails(status, exception);
        assert_eq!(std::fs::read_dir(format!("{folder}/metadata")).unwrap().count(), files);
    }
}

#[tokio::test]
#[ignore = "needs the rig and Python"]
async fn pyiceberg_writes_to_the_database_beside_clients_of_the_served_catalog() {
    let (site, url) = site_on_postgres().await;
    let direct = url.replace("postgres://", "postgresql+psycopg://");
    // PyIceberg makes the catalog's tables here, and tidegate does in the other tests.
    crate::interop::python(&site, "served_catalog.py", &["connect", &direct]).await;
    let api = Api::with_table(&site, 2).await;
    pyiceberg::append_at_once(&site, &api, &[direct.clone(), api.url(), direct, api.url()]).await;
}

use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use tempfile::TempDir;

use crate::*;

/// Makes two tests of each function.
macro_rules! on_both {
    ($($test:ident)+) => {
        mod sqlite {
            $(
                #[tokio::test]
                async fn $test() {
                    super::$test(super::Store::on_sqlite()).await;
                }
            )+
        }

        mod postgres {
            $(
                #[tokio::test]
                #[ignore = "needs the rig"]
                async fn $test() {
                    super::$test(super::Store::on_postgres().await).await;
                }
            )+
        }
    };
}

pub(super) use on_both;

/// A place for a new one.
pub struct Store {
    pub folder: TempDir,
    url: DatabaseUrl,
}

impl Store {
    pub fn on_sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { url: DatabaseUrl::Sqlite(folder.path().join("a folder?/state%20.db")), folder }
    }

    pub async fn on_postgres() -> Self {
        let rig = std::env::var("TIDEGATE_RIG").unwrap_or("/var/tmp/tidegate-rig".into());
        let rig = std::fs::read(format!("{rig}/rig.json")).expect("the rig is down, run `tests/rig up`");
        let rig: serde_json::Value = serde_json::from_slice(&rig).unwrap();
        let (server, name) = (rig["postgres"].as_str().unwrap(), format!("state_{}", uuid::Uuid::new_v4().simple()));
        sqlx::any::install_default_drivers();
        let mut admin = AnyConnection::connect(server).await.unwrap();
        sqlx::query(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut admin).await.unwrap();
        let url = format!("{}{name}", server.strip_suffix("postgres").unwrap()).try_into().unwrap();
        Self { url, ..Self::on_sqlite() }
    }

    pub async fn open(&self) -> Result<State> {
        State::open(&StateSettings { url: self.url.clone(), max_queries: 3, ..Default::default() }, Host::system())
            .await
    }
}

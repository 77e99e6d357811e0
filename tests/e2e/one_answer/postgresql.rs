//! The reference: a database of its own in the rig's PostgreSQL.

use crate::harness::{Client, Rig};

pub struct PostgreSql {
    pub client: Client,
    administrator: Client,
    database: String,
}

impl PostgreSql {
    /// Text sorts by its bytes there, and changes case as Unicode has it.
    pub async fn create() -> Self {
        let (url, database) = (&Rig::get().postgres, format!("test_{:016x}", rand::random::<u64>()));
        let administrator = Client::open(url).await.unwrap();
        let settings = "TEMPLATE template0 ENCODING 'UTF8' LC_COLLATE 'C' LC_CTYPE 'C.UTF-8'";
        administrator.run(&format!("CREATE DATABASE {database} {settings}")).await;
        let client = Client::open(&format!("{}/{database}", url.strip_suffix("/postgres").unwrap())).await.unwrap();
        client.run("SET timezone = 'UTC'; SET jit = off").await;
        Self { client, administrator, database }
    }

    pub async fn remove(self) {
        self.administrator.run(&format!("DROP DATABASE {} WITH (FORCE)", self.database)).await;
    }
}

//! The corpus claims to hold PostgreSQL's answers. This asks PostgreSQL.

use super::engines::unique_name;
use crate::harness::{Client, Rig};

#[tokio::test]
#[ignore = "needs the rig"]
async fn the_corpus_holds_the_answers_that_postgresql_gives() {
    let (url, database) = (&Rig::get().postgres, unique_name());
    let administrator = Client::open(url).await.unwrap();
    administrator.run(&format!("CREATE DATABASE {database}")).await;
    let fresh = format!("{}/{database}", url.strip_suffix("/postgres").unwrap());
    crate::sql::check_corpus(&Client::open(&fresh).await.unwrap()).await;
    administrator.run(&format!("DROP DATABASE {database} WITH (FORCE)")).await;
}

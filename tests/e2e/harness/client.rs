//! A Postgres client that gives results as text.

use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};

use tokio_postgres::{NoTls, SimpleQueryMessage, SimpleQueryRow};

pub struct Client(tokio_postgres::Client);

impl Client {
    pub async fn connect(address: SocketAddr, parameters: &str) -> Result<Self, tokio_postgres::Error> {
        let settings = format!("host={} port={} user=tester dbname=lake {parameters}", address.ip(), address.port());
        Self::open(&settings).await
    }

    /// `settings` are a URL, or pairs in libpq's form.
    pub async fn open(settings: &str) -> Result<Self, tokio_postgres::Error> {
        let (client, connection) = tokio_postgres::connect(settings, NoTls).await?;
        tokio::spawn(connection);
        Ok(Self(client))
    }

    pub async fn run(&self, sql: &str) {
        self.rows(sql).await;
    }

    /// Each row's values joined by `|`.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        let messages = self.0.simple_query(sql).await.unwrap_or_else(|error| panic!("{sql}: {error:?}"));
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(joined(row)),
            _ => None,
        });
        rows.collect()
    }

    /// The SQLSTATE and the message of a statement that must fail.
    pub async fn error(&self, sql: &str) -> (String, String) {
        let Err(error) = self.0.simple_query(sql).await else { panic!("{sql}: succeeded") };
        let error = error.as_db_error().unwrap_or_else(|| panic!("{sql}: {error:?}"));
        (error.code().code().to_owned(), error.message().to_owned())
    }
}

fn joined(row: &SimpleQueryRow) -> String {
    (0..row.len()).map(|column| row.get(column).unwrap_or("NULL")).collect::<Vec<_>>().join("|")
}

impl Deref for Client {
    type Target = tokio_postgres::Client;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Client {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

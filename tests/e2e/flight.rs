//! The Flight SQL endpoint.

use std::net::SocketAddr;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use arrow_flight::FlightInfo;
use arrow_flight::error::FlightError;
use arrow_flight::sql::SqlInfo;
use arrow_flight::sql::client::FlightSqlServiceClient;
use futures::TryStreamExt;
use tonic::Code;
use tonic::transport::Channel;

use crate::harness::{Server, Site};
use crate::postgres::ENDLESS_ROWS;

type Flight = FlightSqlServiceClient<Channel>;

pub async fn connect(server: &Server) -> Flight {
    connect_to(server.flight).await
}

pub async fn connect_to(address: SocketAddr) -> Flight {
    Flight::new(Channel::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap())
}

/// Also checks that the streamed schema is the advertised one.
async fn fetch(client: &mut Flight, info: FlightInfo) -> Result<Vec<String>, FlightError> {
    let mut stream = client.do_get(info.endpoint[0].ticket.clone().unwrap()).await?;
    let mut rows = Vec::new();
    while let Some(batch) = stream.try_next().await? {
        rows.extend((0..batch.num_rows()).map(|row| {
            let values = batch.columns().iter().map(|column| array_value_to_string(column, row).unwrap());
            values.collect::<Vec<_>>().join("|")
        }));
    }
    assert_eq!(**stream.schema().unwrap(), info.try_decode_schema().unwrap());
    Ok(rows)
}

pub async fn query(client: &mut Flight, sql: &str) -> Result<Vec<String>, FlightError> {
    let info = client.execute(sql.to_owned(), None).await?;
    fetch(client, info).await
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, FlightError>, code: Code, text: &str) {
    let FlightError::Tonic(status) = result.unwrap_err() else { panic!("not a gRPC status") };
    assert!(status.code() == code && status.message().contains(text), "{status}");
}

fn batch(columns: Vec<ArrayRef>) -> RecordBatch {
    RecordBatch::try_from_iter(columns.into_iter().map(|column| ("", column))).unwrap()
}

#[tokio::test]
async fn a_write_runs_once_by_either_path() {
    let site = Site::new("");
    let server = site.serve().await;
    let client = &mut connect(&server).await;
    for sql in ["create schema s", "create table s.t (n int not null, name text)"] {
        assert_eq!(client.execute_update(sql.to_owned(), None).await.unwrap(), 0);
    }
    assert_eq!(query(client, "select * from s.t").await.unwrap(), [""; 0]);
    assert_eq!(client.execute_update("insert into s.t values (1, 'a'), (2, 'b')".to_owned(), None).await.unwrap(), 2);
    let info = client.execute("insert into s.t values (3, 'c')".to_owned(), None).await.unwrap();
    assert_eq!((info.total_records, info.endpoint.len()), (1, 0));
    let mut prepared = client.prepare("insert into s.t values (4, 'd')".to_owned(), None).await.unwrap();
    assert!(prepared.dataset_schema().unwrap().fields().is_empty());
    prepared.execute().await.unwrap();
    let summary = query(client, "select count(*), count(*), sum(n), max(name), array_agg(n order by n) from s.t");
    assert_eq!(summary.await.unwrap(), ["4|4|10|d|[1, 2, 3, 4]"]);
}

#[tokio::test]
async fn prepared_statements_take_parameters() {
    let site = Site::new("");
    let server = site.serve().await;
    server.connect().await.run("create schema s; create table s.t (n int, day date)").await;
    let client = &mut connect(&server).await;
    let numbers = |numbers: &[i64]| Arc::new(Int64Array::from(numbers.to_vec()));
    let days = |days: &[Option<&str>]| Arc::new(StringArray::from(days.to_vec()));

    let mut insert = client.prepare("insert into s.t values ($1, $2)".to_owned(), None).await.unwrap();
    assert_eq!(insert.parameter_schema().unwrap().field(1).data_type(), &DataType::Date32);
    assert_fails(insert.execute_update().await, Code::InvalidArgument, "takes 2 parameters");
    insert.set_parameters(batch(vec![numbers(&[8, 9]), days(&[None, Some("soon")])])).unwrap();
    assert_fails(insert.execute_update().await, Code::InvalidArgument, "parameter $2");
    insert.set_parameters(batch(vec![numbers(&[]), days(&[])])).unwrap();
    assert_eq!(insert.execute_update().await.unwrap(), 0);
    insert.set_parameters(batch(vec![numbers(&[1, 2]), days(&[None, Some("2024-02-29")])])).unwrap();
    assert_eq!(insert.execute_update().await.unwrap(), 2);

    let mut select = client.prepare("select * from s.t where n > $1 order by n".to_owned(), None).await.unwrap();
    select.set_parameters(batch(vec![numbers(&[0])])).unwrap();
    let first = select.execute().await.unwrap();
    select.set_parameters(batch(vec![numbers(&[1])])).unwrap();
    let second = select.execute().await.unwrap();
    assert_eq!(fetch(client, first.clone()).await.unwrap(), ["1|", "2|2024-02-29"]);
    assert_eq!(fetch(client, second).await.unwrap(), ["2|2024-02-29"]);
    assert_fails(fetch(client, first).await, Code::NotFound, "ticket");
    select.set_parameters(batch(vec![numbers(&[0, 1])])).unwrap();
    assert_fails(select.execute().await, Code::Unimplemented, "2 rows of parameters");
    select.clone().close().await.unwrap();
    assert_fails(select.execute().await, Code::NotFound, "26000");
}

#[tokio::test]
async fn a_number_sent_as_text_is_not_rounded_to_its_column() {
    let site = Site::new("");
    let server = site.serve().await;
    server.connect().await.run("create schema s; create table s.t as select 1.00::numeric(5, 2) as price").await;
    let client = &mut connect(&server).await;
    let mut select = client.prepare("select * from s.t where price < $1".to_owned(), None).await.unwrap();
    select.set_parameters(batch(vec![Arc::new(StringArray::from(vec!["1.00000000000000000001"]))])).unwrap();
    let info = select.execute().await.unwrap();
    assert_eq!(fetch(client, info).await.unwrap(), ["1.00"]);
}

#[tokio::test]
async fn errors_carry_a_status_and_a_sqlstate() {
    let site = Site::new("");
    let server = site.serve().await;
    let postgres = server.connect().await;
    postgres.run("create schema s; create table s.t as select 0 as n").await;
    let client = &mut connect(&server).await;
    assert_fails(query(client, "selec").await, Code::InvalidArgument, "42601");
    assert_fails(query(client, "select 1; select 2").await, Code::InvalidArgument, "42601");
    assert_fails(query(client, "select * from s.missing").await, Code::NotFound, "42P01");
    assert_fails(query(client, "select 1 / n from s.t").await, Code::InvalidArgument, "22012");
    for sql in ["set application_name = 'x'", "reset all", "begin", "start transaction", "commit", "rollback"] {
        assert_fails(query(client, sql).await, Code::Unimplemented, "over Flight SQL");
        assert_fails(client.execute_update(sql.to_owned(), None).await, Code::Unimplemented, "over Flight SQL");
    }
    let info = client.execute("select * from s.t".to_owned(), None).await.unwrap();
    postgres.run("drop table s.t; create table s.t (n text)").await;
    assert_fails(fetch(client, info).await, Code::Unimplemented, "have changed");
}

#[tokio::test]
async fn headers_describe_the_session() {
    let site = Site::new("[groups.default]\nengines = ['datafusion']\n[groups.reports]\nengines = ['datafusion']");
    let server = site.serve().await;
    let client = &mut connect(&server).await;
    for (name, value) in [("user", "ada"), ("application", "notebook"), ("tidegate.group", "reports")] {
        client.set_header(name, value);
    }
    query(client, "select 42").await.unwrap();
    let recorded =
        "select user_name, application, protocol, group_name from tidegate.queries where sql like 'select 4%'";
    assert_eq!(query(client, recorded).await.unwrap(), ["ada|notebook|flight|reports"]);
    let info = client.get_sql_info(vec![SqlInfo::FlightSqlServerName]).await.unwrap();
    assert_eq!(fetch(client, info).await.unwrap(), ["0|{string_value=tidegate}"]);
    client.set_header("catalog", "elsewhere");
    assert_fails(query(client, "select 1").await, Code::NotFound, "3D000");
}

#[tokio::test]
async fn a_result_streams_and_fails_if_the_server_stops() {
    let site = Site::new("[limits]\ndrain_timeout = '1s'");
    let server = site.serve().await;
    let client = &mut connect(&server).await;
    let info = client.execute(ENDLESS_ROWS.to_owned(), None).await.unwrap();
    let mut stream = client.do_get(info.endpoint[0].ticket.clone().unwrap()).await.unwrap();
    stream.try_next().await.unwrap().unwrap();
    let (rest, ()) = tokio::join!(stream.try_for_each(async |_| Ok(())), server.stop());
    assert_fails(rest, Code::Unavailable, "57P01");
}

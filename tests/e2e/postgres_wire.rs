//! The Postgres endpoint, message by message: what drivers hide, and what they never send.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::harness::{Server, Site};
use crate::postgres::{ENDLESS_ROWS, ENDLESS_WAIT};

const SYNC: &[u8] = b"S\0\0\0\x04";
const FLUSH: &[u8] = b"H\0\0\0\x04";
const TEXT: u8 = 0;
const BINARY: u8 = 1;

struct Socket(BufReader<TcpStream>);

impl Socket {
    async fn open(server: &Server) -> Self {
        Self(BufReader::new(TcpStream::connect(server.postgres).await.unwrap()))
    }

    async fn login(server: &Server) -> Self {
        let mut socket = Self::open(server).await;
        socket.exchange(&[&sized(b"\0\x03\0\0user\0tester\0\0")]).await;
        socket
    }

    async fn send(&mut self, messages: &[&[u8]]) {
        self.0.write_all(&messages.concat()).await.unwrap();
    }

    async fn receive(&mut self) -> Option<(u8, Vec<u8>)> {
        let tag = self.0.read_u8().await.ok()?;
        let mut body = vec![0; self.0.read_u32().await.unwrap() as usize - 4];
        self.0.read_exact(&mut body).await.unwrap();
        Some((tag, body))
    }

    /// The replies up to ReadyForQuery or the connection's end, in brief.
    async fn exchange(&mut self, messages: &[&[u8]]) -> String {
        self.send(messages).await;
        let mut replies = Vec::new();
        while let Some((tag, body)) = self.receive().await {
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches('\0').replace('\0', "=");
            replies.push(match tag {
                b'E' => {
                    format!("E:{}", text(&body.split(|byte| *byte == 0).find(|field| field[0] == b'C').unwrap()[1..]))
                }
                b'D' => format!("D:{}", text(&body[6..])),
                b'C' | b'S' | b'Z' => format!("{}:{}", tag as char, text(&body)),
                _ => (tag as char).to_string(),
            });
            if tag == b'Z' {
                break;
            }
        }
        replies.join(" ")
    }

    /// The one value that a query gives for one parameter.
    async fn value(&mut self, sql: &str, oid: u32, parameter: (u8, &[u8]), format: u8) -> Vec<u8> {
        self.send(&[&parse("", sql, &[oid]), &bind("", "", &[parameter], format), &execute("", 0), SYNC]).await;
        let mut value = None;
        loop {
            match self.receive().await.unwrap() {
                (b'D', row) => value = Some(row[6..].to_vec()),
                (b'E', error) => panic!("{sql}: {}", String::from_utf8_lossy(&error)),
                (b'Z', _) => return value.unwrap(),
                _ => {}
            }
        }
    }
}

fn sized(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

fn message(tag: u8, body: &[u8]) -> Vec<u8> {
    [vec![tag], sized(body)].concat()
}

fn query(sql: &str) -> Vec<u8> {
    message(b'Q', format!("{sql}\0").as_bytes())
}

fn parse(name: &str, sql: &str, oids: &[u32]) -> Vec<u8> {
    let mut body = format!("{name}\0{sql}\0").into_bytes();
    body.extend([0, oids.len() as u8]);
    body.extend(oids.iter().flat_map(|oid| oid.to_be_bytes()));
    message(b'P', &body)
}

fn bind(portal: &str, statement: &str, parameters: &[(u8, &[u8])], result_format: u8) -> Vec<u8> {
    let mut body = format!("{portal}\0{statement}\0").into_bytes();
    body.extend([0, parameters.len() as u8]);
    body.extend(parameters.iter().flat_map(|(format, _)| [0, *format]));
    body.extend([0, parameters.len() as u8]);
    body.extend(parameters.iter().flat_map(|(_, value)| [&(value.len() as u32).to_be_bytes(), *value].concat()));
    body.extend([0, 1, 0, result_format]);
    message(b'B', &body)
}

fn execute(portal: &str, limit: u32) -> Vec<u8> {
    message(b'E', &[portal.as_bytes(), &[0], &limit.to_be_bytes()].concat())
}

fn run(sql: &str) -> Vec<u8> {
    [parse("", sql, &[]), bind("", "", &[], TEXT), message(b'D', b"P\0"), execute("", 0)].concat()
}

fn words(values: &[i16]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_be_bytes()).collect()
}

#[tokio::test]
async fn start_up_declines_encryption_and_newer_protocols() {
    let site = Site::new("");
    let server = site.serve().await;
    let mut socket = Socket::open(&server).await;
    for request in [80_877_104_u32, 80_877_103] {
        socket.send(&[&sized(&request.to_be_bytes())]).await;
        assert_eq!(socket.0.read_u8().await.unwrap(), b'N');
    }
    socket.send(&[&sized(b"\0\x03\0\x02user\0tester\0_pq_.x\0on\0\0")]).await;
    assert_eq!(socket.receive().await.unwrap(), (b'v', b"\0\x03\0\0\0\0\0\x01_pq_.x\0".to_vec()));
    let welcome = socket.exchange(&[]).await;
    assert!(welcome.starts_with("R K ") && welcome.contains("S:client_encoding=UTF8"), "{welcome}");
    assert_eq!(socket.exchange(&[&query("set application_name = 'x'")]).await, "C:SET S:application_name=x Z:I");

    assert_eq!(Socket::open(&server).await.exchange(&[&sized(b"\0\x02\0\0")]).await, "E:0A000");
    assert_eq!(Socket::open(&server).await.exchange(&[&sized(b"\0\x03\0\0user")]).await, "E:08P01");
}

#[tokio::test]
async fn a_pipeline_is_answered_in_order_and_skipped_after_an_error() {
    let site = Site::new("");
    let server = site.serve().await;
    let mut socket = Socket::login(&server).await;
    let replies = socket.exchange(&[&run("select 1"), &run("selec"), &run("select 2"), &query("select 3"), SYNC]).await;
    assert_eq!(replies, "1 2 T D:1 C:SELECT 1 E:42601 Z:I");
    for empty in ["", ";", "-- ping"] {
        assert_eq!(socket.exchange(&[&query(empty)]).await, "I Z:I");
        assert_eq!(socket.exchange(&[&run(empty), SYNC]).await, "1 2 n I Z:I");
    }
    assert_eq!(socket.exchange(&[&run("select 1; select 2"), SYNC]).await, "E:42601 Z:I");

    socket.send(&[&parse("", "select $1::int4, 1.5::numeric(9, 2)", &[705]), &message(b'D', b"S\0"), FLUSH]).await;
    assert_eq!(socket.receive().await.unwrap().0, b'1');
    assert_eq!(socket.receive().await.unwrap(), (b't', words(&[1, 0, 23])));
    let (_, columns) = socket.receive().await.unwrap();
    assert!(columns.ends_with(&words(&[1700, -1, 9, 2 + 4, 0])), "{columns:?}");
    assert_eq!(socket.exchange(&[SYNC]).await, "Z:I");
}

#[tokio::test]
async fn statements_outlive_transactions_and_portals_do_not() {
    let site = Site::new("");
    let server = site.serve().await;
    let mut socket = Socket::login(&server).await;
    let prepare = &parse("s", "values (1), (2), (3)", &[]);
    let (open, fetch) = (&bind("p", "s", &[], TEXT), &execute("p", 1));
    assert_eq!(socket.exchange(&[prepare, open, fetch, SYNC]).await, "1 2 D:1 s Z:I");
    assert_eq!(socket.exchange(&[fetch, SYNC]).await, "E:34000 Z:I");
    assert_eq!(socket.exchange(&[prepare, SYNC]).await, "E:42P05 Z:I");

    assert_eq!(socket.exchange(&[&run("begin"), open, fetch, SYNC]).await, "1 2 n C:BEGIN 2 D:1 s Z:T");
    assert_eq!(socket.exchange(&[fetch, open, SYNC]).await, "D:2 s E:42P03 Z:E");
    assert_eq!(socket.exchange(&[fetch, SYNC]).await, "E:25P02 Z:E");
    assert_eq!(socket.exchange(&[&query("rollback; begin")]).await, "C:ROLLBACK C:BEGIN Z:T");
    assert_eq!(socket.exchange(&[open, &run("commit"), fetch, SYNC]).await, "2 1 2 n C:COMMIT E:34000 Z:I");

    for release in [query("deallocate s"), query("deallocate all"), query("discard all")] {
        assert!(socket.exchange(&[&release]).await.starts_with("C:D"));
        assert_eq!(socket.exchange(&[open, SYNC]).await, "E:26000 Z:I");
        assert_eq!(socket.exchange(&[prepare, SYNC]).await, "1 Z:I");
    }
    assert_eq!(socket.exchange(&[&message(b'C', b"Ss\0"), open, SYNC]).await, "3 E:26000 Z:I");
    assert_eq!(socket.exchange(&[&query("deallocate s")]).await, "E:26000 Z:I");
}

#[tokio::test]
async fn a_portal_writes_once() {
    let site = Site::new("");
    let server = site.serve().await;
    let mut socket = Socket::login(&server).await;
    socket.exchange(&[&query("create schema s; create table s.t (n int)")]).await;
    let replies = socket.exchange(&[&run("insert into s.t values (7)"), &execute("", 0), SYNC]).await;
    assert_eq!(replies, "1 2 n C:INSERT 0 1 E:55000 Z:I");
    // As in PostgreSQL, the error has undone the first run.
    assert_eq!(socket.exchange(&[&query("select * from s.t")]).await, "T C:SELECT 0 Z:I");
}

#[tokio::test]
async fn text_and_binary_formats_agree() {
    let site = Site::new("");
    let server = site.serve().await;
    let mut socket = Socket::login(&server).await;
    let nines = [&[10, 9, 0, 0, 99][..], &[9999; 9]].concat();
    let numeric_array = [0, 1, 0, 0, 0, 1700, 0, 1, 0, 1, 0, 12, 2, 0, 0, 2, 1, 2500];
    for (oid, text, binary) in [
        (1700, "12345.678", words(&[3, 1, 0, 3, 1, 2345, 6780])),
        (1700, "-0.00001", words(&[1, -2, 0x4000, 5, 1000])),
        (1700, "0.00", words(&[0, 0, 0, 2])),
        (1700, "100000000", words(&[1, 2, 0, 0, 1])),
        (1700, &"9".repeat(38), words(&nines)),
        (1231, "{1.25}", words(&numeric_array)),
        (2950, "00010002-0003-0004-0005-000600070008", words(&[1, 2, 3, 4, 5, 6, 7, 8])),
        (1186, "1 year 2 mons 3 days 00:00:00.000004", words(&[0, 0, 0, 4, 0, 3, 0, 14])),
    ] {
        assert_eq!(socket.value("select $1", oid, (TEXT, text.as_bytes()), BINARY).await, binary, "{text}");
        assert_eq!(socket.value("select $1", oid, (BINARY, &binary), TEXT).await, text.as_bytes(), "{text}");
    }
    assert_eq!(socket.value("select $1", 16, (TEXT, b"TRUE"), TEXT).await, b"t");
    assert_eq!(socket.value("select named_struct('a', $1)", 23, (TEXT, b"1"), BINARY).await, br#"{"a":1}"#);
    let matrix = words(&[0, 2, 0, 0, 0, 23, 0, 2, 0, 1, 0, 1, 0, 1, 0, 4, 0, 5, 0, 4, 0, 6]);
    assert_eq!(socket.value("select array[array[$1], array[6]]", 23, (TEXT, b"5"), BINARY).await, matrix);
    let ragged = [parse("", "select array[array[1, 2], array[3]]", &[]), bind("", "", &[], BINARY), execute("", 0)];
    assert_eq!(socket.exchange(&[&ragged.concat(), SYNC]).await, "1 2 E:22000 Z:I");
}

#[tokio::test]
async fn a_numeric_parameter_is_not_rounded_to_its_column() {
    let site = Site::new("");
    let server = site.serve().await;
    let mut socket = Socket::login(&server).await;
    socket.exchange(&[&query("create schema s; create table s.t as select 1.00::numeric(5, 2) as price")]).await;
    for oid in [0, 1700] {
        assert_eq!(socket.value("select count(*) from s.t where price < $1", oid, (TEXT, b"1.001"), TEXT).await, b"1");
    }
}

#[tokio::test]
async fn malformed_messages_are_refused() {
    let site = Site::new("");
    let server = site.serve().await;
    let mut socket = Socket::login(&server).await;
    assert_eq!(socket.exchange(&[&message(b'Q', b"select '\xff'\0")]).await, "E:22021 Z:I");
    assert_eq!(socket.exchange(&[&message(b'Q', b"select 1")]).await, "E:08P01 Z:I");
    socket.exchange(&[&parse("s", "select $1", &[23]), SYNC]).await;
    let whole = bind("", "s", &[(TEXT, b"1")], TEXT);
    for end in 5..whole.len() {
        assert_eq!(socket.exchange(&[&message(b'B', &whole[5..end]), SYNC]).await, "E:08P01 Z:I");
    }
    for (request, sqlstate) in [
        (bind("", "s", &[], TEXT), "08P01"),
        (bind("", "s", &[(TEXT, b"1")], 2), "08P01"),
        (bind("", "s", &[(TEXT, b"one")], TEXT), "22P02"),
        (bind("", "s", &[(TEXT, b"\xff")], TEXT), "22021"),
        (bind("", "s", &[(BINARY, b"123")], TEXT), "22P03"),
        (bind("", "s", &[(BINARY, b"12345")], TEXT), "22P03"),
        (message(b'D', b"X\0"), "08P01"),
        (parse("", "select $1", &[600]), "0A000"),
    ] {
        assert_eq!(socket.exchange(&[&request, SYNC]).await, format!("E:{sqlstate} Z:I"));
    }
    assert_eq!(socket.exchange(&[&whole, &execute("", 0), SYNC]).await, "2 D:1 C:SELECT 1 Z:I");
    // After these, there is no telling where the next message starts.
    for (frame, error) in [(b"Q\0\0\0\x03", "E:08P01"), (b"Q\x7f\xff\xff\xff", "E:54000"), (b"?\0\0\0\x04", "E:08P01")]
    {
        assert_eq!(Socket::login(&server).await.exchange(&[frame]).await, error);
    }
}

#[tokio::test]
async fn a_client_that_leaves_stops_its_query() {
    let site = Site::new("");
    let server = site.serve().await;
    for sql in [ENDLESS_ROWS, ENDLESS_WAIT] {
        let mut socket = Socket::login(&server).await;
        // The first row shows that the query has started, and the second would never come.
        let sql = format!("select 0::int8 as first union all {sql}");
        socket.send(&[&parse("", &sql, &[]), &bind("", "", &[], TEXT), &execute("", 1), FLUSH, &execute("", 0)]).await;
        while socket.receive().await.unwrap().0 != b's' {}
    }
    // A query is recorded when it ends.
    let client = server.connect().await;
    let both_ended = async {
        while client.rows("select count(*) from tidegate.queries where sql like 'select 0%'").await != ["2"] {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), both_ended).await.unwrap();
}

#[tokio::test]
async fn shutdown_ends_idle_busy_and_stalled_connections() {
    let site = Site::new("[limits]\ndrain_timeout = '1s'");
    let server = site.serve().await;
    let mut idle = Socket::login(&server).await;
    let mut busy = Socket::login(&server).await;
    let mut stalled = Socket::login(&server).await;
    busy.send(&[&parse("", ENDLESS_WAIT, &[]), &bind("", "", &[], TEXT), FLUSH, &execute("", 0), SYNC]).await;
    while busy.receive().await.unwrap().0 != b'2' {}
    stalled.send(&[&query(ENDLESS_ROWS)]).await;
    stalled.receive().await.unwrap();
    server.stop().await;
    assert_eq!(idle.exchange(&[]).await, "E:57P01");
    assert_eq!(busy.exchange(&[]).await, "E:57P01");
}

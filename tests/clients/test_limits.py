"""Each limit, just under it and just over it."""

import os
import socket
import time
from contextlib import ExitStack, closing

import httpx2
import mysql.connector
import psycopg
import pyarrow as pa
import pytest

import frontends
import servers
from frontends import FAILURES, FRONTENDS, ask_once, session
from servers import HOST
from tools import eventually
from wire import SYNC, Wire, bind, message, parse, query

SMALL = """[limits]
statement_size = 10_000
statement_tokens = 1000
message_size = 20_000
expression_depth = 50
chain_length = 100
parameters = 10
prepared_statements = 5
portals = 3
scroll_size = "1MiB"
http_body_size = 2_000
"""
ENDLESS_ROWS = "SELECT n, repeat('x', 200) FROM generate_series(1, 100000000000) AS series(n)"
ENGINES = ["datafusion", *["duckdb"] * ("TIDEGATE_LIBDUCKDB" in os.environ)]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with servers.tidegate(tmp_path_factory.mktemp("small"), SMALL) as started:
        started.database.run("CREATE TABLE t (a text)")
        yield started


@pytest.fixture
def wire(small):
    with closing(Wire(small.database)) as opened:
        yield opened


def refusal(setting):
    return pytest.raises((*FAILURES, mysql.connector.Error), match=setting)


@pytest.mark.parametrize("frontend", FRONTENDS)
def test_the_defaults_take_what_real_tools_send(server, frontend):
    values, terms = ", ".join(map(str, range(-19_997, 3))), " OR ".join(f"n = {n}" for n in range(-997, 3))
    with session(frontend, server) as ask:
        for condition in (f"n IN ({values})", terms):
            assert ask(f"SELECT n FROM numbers WHERE n > 0 AND ({condition}) ORDER BY n") == [(1,), (2,)]


def test_the_longest_chain_that_can_be_allowed_fits_the_stack(tmp_path):
    with servers.tidegate(tmp_path, "[limits]\nchain_length = 8000") as server:
        assert server.database.rows("SELECT true" + " OR false" * 8000) == [(True,)]


@pytest.mark.parametrize("frontend", FRONTENDS)
def test_statement_size(small, frontend):
    with session(frontend, small) as ask:
        assert ask("SELECT 1 --".ljust(10_000, "x").replace("--x", "-- ")) == [(1,)]
        with refusal("limits.statement_size") as raised:
            ask("SELECT 1 -- ".ljust(10_001, "x"))
        assert "54000" in f"{raised.value} {getattr(raised.value, 'sqlstate', '')}" or frontend == "mysql"
        assert ask("SELECT 2") == [(2,)]


@pytest.mark.parametrize("frontend", FRONTENDS)
def test_expression_depth(small, frontend):
    assert ask_once(frontend, small, "SELECT 1" + " + 1" * 50) == [(51,)]
    with refusal("limits.expression_depth"):
        ask_once(frontend, small, "SELECT 1" + " + 1" * 51)


def test_statement_tokens(small):
    assert small.database.rows("SELECT 1" + ", 1" * 499) == [(1,) * 500]
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="limits.statement_tokens"):
        small.database.rows("SELECT 1" + ", 1" * 499 + " a")


def test_the_width_of_a_select(server):
    assert server.database.rows("SELECT 1" + ", 1" * 3999) == [(1,) * 4000]
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="4000 columns"):
        server.database.rows("SELECT 1" + ", 1" * 4000)


def test_chain_length(small):
    for first, link in [("SELECT true", " OR false"), ("SELECT true", " UNION SELECT true")]:
        assert small.database.rows(first + link * 100) == [(True,)]
        with pytest.raises(psycopg.errors.StatementTooComplex, match="limits.chain_length"):
            small.database.rows(first + link * 101)


def test_nesting(server):
    nested = [f"SELECT {'(' * depth}1{')' * depth}" for depth in (196, 200)]
    assert server.database.rows(nested[0]) == [(1,)]
    with pytest.raises(psycopg.errors.StatementTooComplex, match="200 levels"):
        server.database.rows(nested[1])


def test_message_size_on_the_postgres_wire(wire):
    overhead = len(bind(b"")) - 5
    assert wire.send(parse("SELECT $1::text"), bind(b"x" * (20_000 - overhead)), SYNC) == ["1", "2", "Z I"]
    assert wire.send(bind(b"x" * (20_001 - overhead)), SYNC) == ["E 54000"]
    assert b"limits.message_size" in wire.bodies["E"]


def test_a_driver_that_is_still_sending_hears_why_it_is_refused(small):
    with small.database.connect() as connection, refusal("limits.message_size"):
        connection.execute("SELECT length(%s)", ["x" * 30_000_000])


def test_message_size_of_a_row_of_copy(wire):
    def copy(length):
        wire.send(query("COPY t FROM STDIN"), until="G")
        row = b"x" * (length - 1) + b"\n"
        return wire.send(message(b"d", row[:9000]), message(b"d", row[9000:]), message(b"c"))

    assert [copy(20_000), copy(20_001)] == [["C COPY 1", "Z I"], ["E 54000", "Z I"]]


def test_message_size_on_flight_and_mysql(small):
    with frontends.flight(small) as client, client.cursor() as cursor:
        cursor.execute("SELECT length(?)", ("x" * 19_000,))
        assert cursor.fetchall() == [(19_000,)]
        with refusal("limit is: 20000"):
            cursor.execute("SELECT length(?)", ("x" * 20_000,))
    with closing(prepared_mysql(small)) as connection:
        cursor = connection.cursor(prepared=True)
        cursor.execute("SELECT length(?)", ("x" * 19_900,))
        assert cursor.fetchall() == [(19_900,)]
        with refusal("limits.message_size"):
            cursor.execute("SELECT length(?)", ("x" * 20_000,))


def prepared_mysql(server):
    return mysql.connector.connect(host=HOST, port=server.ports["mysql"], user="u", ssl_disabled=True, use_pure=True)


def test_parameters(wire):
    assert wire.send(parse("SELECT $10::int", types=[23] * 10), SYNC) == ["1", "Z I"]
    for over in (parse("SELECT $11::int"), parse("SELECT 1", types=[23] * 11), query("PREPARE p AS SELECT $11::int")):
        assert wire.send(over, SYNC * (over[:1] == b"P")) == ["E 54000", "Z I"]
        assert b"limits.parameters" in wire.bodies["E"]


def test_prepared_statements(small, wire):
    assert wire.send(*(parse("SELECT 1", name) for name in ["", *"abcde"]), SYNC) == [*"111111", "Z I"]
    assert wire.send(parse("SELECT 1", "f"), SYNC) == ["E 54000", "Z I"]
    assert b"limits.prepared_statements" in wire.bodies["E"]
    with closing(prepared_mysql(small)) as connection:
        for _ in range(5):
            connection.cmd_stmt_prepare(b"SELECT 1")
        with refusal("limits.prepared_statements"):
            connection.cmd_stmt_prepare(b"SELECT 1")


def test_portals_and_cursors(wire):
    assert wire.send(parse("SELECT 1"), *(bind(portal=name) for name in ["", *"abcd"]), SYNC) == [
        *"12222",
        "E 54000",
        "Z I",
    ]
    declared = [wire.send(query(f"DECLARE {name} CURSOR WITH HOLD FOR SELECT 1"))[0] for name in "abcd"]
    assert declared == [*["C DECLARE CURSOR"] * 3, "E 54000"]
    assert b"limits.portals" in wire.bodies["E"]
    assert wire.send(query("FETCH a"))[1] == "D 1"


def test_scroll_size(wire):
    def scroll(rows):
        declare = f"DECLARE c SCROLL CURSOR FOR SELECT n::int8 FROM generate_series(1, {rows}) AS series(n)"
        return wire.send(query(f"ROLLBACK; BEGIN; {declare}; MOVE ALL IN c"))[-2]

    assert [scroll(125_000), scroll(132_000)] == ["C MOVE 125000", "E 54000"]
    assert b"limits.scroll_size" in wire.bodies["E"]


@pytest.mark.parametrize("path", ["/api/v1/session", "/iceberg/v1/namespaces", "/mcp", "/events/trino"])
def test_http_body_size(small, path):
    url = f"http://{HOST}:{small.ports['http']}{path}"
    under, over = (httpx2.post(url, content=b"{}".ljust(size)) for size in (2000, 2001))
    assert "http_body_size" not in under.text
    assert over.status_code in (400, 413) and "limits.http_body_size" in over.text


def test_connections(tmp_path):
    with servers.tidegate(tmp_path, "[limits]\nconnections = 3") as server, ExitStack() as stack:
        asks = [stack.enter_context(session(frontend, server)) for frontend in FRONTENDS[1:]]
        busy = stack.enter_context(closing(Wire(server.database)))
        assert [ask("SELECT 1") for ask in asks] == [[(1,)]] * 2
        for frontend in FRONTENDS:
            with refusal("limits.connections"):
                ask_once(frontend, server, "SELECT 1")

        # A cancel request still gets through.
        busy.send(query(ENDLESS_ROWS), until="D")
        busy.cancel(server.database)
        assert busy.send()[-2:] == ["E 57014", "Z I"]
        busy.close()
        assert eventually(lambda: ask_once("postgres", server, "SELECT 1")) == [(1,)]

        browsers = [
            stack.enter_context(httpx2.Client(base_url=f"http://{HOST}:{server.ports['http']}")) for _ in "1234"
        ]
        answers = [browser.get("/api/v1/session") for browser in browsers]
        assert [answer.status_code for answer in answers] == [200, 200, 200, 503]
        assert "limits.connections" in answers[3].text and browsers[3].get("/healthz").is_success


def test_idle_timeout(tmp_path):
    with servers.tidegate(tmp_path, "[limits]\nidle_timeout = '3s'") as server, ExitStack() as stack:
        wire = stack.enter_context(closing(Wire(server.database)))
        mysql = stack.enter_context(session("mysql", server))
        silent = [
            stack.enter_context(socket.create_connection((HOST, server.ports[own]))) for own in ("http", "flight")
        ]
        for _ in range(3):
            time.sleep(1.5)
            assert (wire.send(query("SELECT 1"))[1], mysql("SELECT 1")) == ("D 1", [(1,)])
        assert wire.send(query("SELECT pg_sleep(4)"))[-2] == "C SELECT 1"
        assert wire.send() == ["E 57P05"] and b"limits.idle_timeout" in wire.bodies["E"]
        with pytest.raises(FAILURES):
            mysql("SELECT 1")
        for own in silent:
            while own.recv(1000):
                pass


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with servers.tidegate(tmp_path_factory.mktemp("impatient"), "[limits]\nstall_timeout = '3s'") as started:
        yield started


def await_no_query(server):
    def none_runs():
        live = httpx2.get(f"http://{HOST}:{server.ports['http']}/api/v1/queries/live").json()["queries"]
        # A stopped Flight query is listed until its client has heard so.
        assert [own for own in live if (own["protocol"], own["phase"]) != ("flight", "cancelling")] == []

    eventually(none_runs)


def test_stall_timeout_while_sending(impatient):
    with closing(Wire(impatient.database)) as wire:
        request = query("SELECT 1")
        for part in (request[:3], request[3:7], request[7:9]):
            wire.socket.sendall(part)
            time.sleep(1.5)
        assert wire.send(request[9:])[1] == "D 1"
        assert wire.send(request[:7]) == ["E 57P05"] and b"limits.stall_timeout" in wire.bodies["E"]


def test_stall_timeout_while_reading(impatient):
    with closing(Wire(impatient.database)) as wire:
        wire.socket.sendall(query(ENDLESS_ROWS.replace("100000000000", "100000")))
        time.sleep(1.5)
        assert wire.send()[-2] == "C SELECT 100000"
        wire.send(query(ENDLESS_ROWS), until="D")
        await_no_query(impatient)


def test_stall_timeout_on_flight(impatient):
    with frontends.flight(impatient) as client, client.cursor() as cursor:
        cursor.execute(ENDLESS_ROWS)
        reader = cursor.fetch_record_batch()
        time.sleep(1.5)
        for _ in range(30):
            reader.read_next_batch()
        await_no_query(impatient)
        with pytest.raises((*FAILURES, OSError), match="limits.stall_timeout"):
            reader.read_all()

    def batches(pause):
        for _ in range(2):
            yield pa.record_batch({"a": [1]})
            time.sleep(pause)

    def ingest(table, pause):
        with frontends.flight(impatient) as client, client.cursor() as cursor:
            rows = pa.RecordBatchReader.from_batches(pa.schema({"a": pa.int64()}), batches(pause))
            return cursor.adbc_ingest(table, rows)

    assert ingest("timely", 1) == 2
    with pytest.raises(FAILURES):
        ingest("late", 4)
    assert impatient.database.rows("SELECT to_regclass('late')::text") == [(None,)]


@pytest.fixture(scope="module")
def wide_table(tmp_path_factory):
    """A lake whose table `t` holds 100 MB in six files."""
    folder = tmp_path_factory.mktemp("wide")
    rows = "SELECT n, repeat(md5(n::text), 10) FROM generate_series({}, 300000, 6) AS series(n)"
    with servers.tidegate(folder) as server:
        server.database.run(
            "CREATE TABLE t (n int, a text)", *(f"INSERT INTO t {rows.format(n + 1)}" for n in range(6))
        )
    return folder


def engine_toml(engine, keys):
    return f"[engines.e]\ntype = '{engine}'\n{keys}\n[groups.default]\nengines = ['e']"


@pytest.mark.parametrize("engine", ENGINES)
def test_query_memory(wide_table, engine):
    sql = "SELECT max(cardinality(x)) FROM (SELECT array_agg(a) AS x FROM t WHERE n <= {}) AS s"
    with servers.tidegate(wide_table, engine_toml(engine, "memory_limit = '80MB'")) as server:
        for _ in range(2):
            with pytest.raises(psycopg.errors.OutOfMemory, match="memory_limit"):
                server.database.rows(sql.format(300_000))
            assert server.database.rows(sql.format(20_000)) == [(20_000,)]


@pytest.mark.parametrize("engine", ENGINES)
def test_spill_space_of_an_engine(wide_table, engine):
    memory, rows = {
        "datafusion": ("16MB", "generate_series(1, 3000000) AS series(n) ORDER BY -n OFFSET 2999999"),
        "duckdb": ("70MB", "t ORDER BY a OFFSET 299999"),
    }[engine]

    def sort(space):
        toml = engine_toml(engine, f"memory_limit = '{memory}'\nspill_limit = '{space}'")
        with servers.tidegate(wide_table, toml) as server:
            return server.database.rows(f"SELECT * FROM {rows}")

    assert len(sort("500MB")) == 1
    with pytest.raises(psycopg.errors.DiskFull, match="spill_limit"):
        sort("1MB")


def test_spill_space_of_a_compaction(wide_table):
    lake = servers.Tidegate(wide_table, None)

    def compact(limit):
        toml = f"[policy]\nsort_by = 'n'\n[maintenance]\nthreads = 1\nmemory_limit = '64MiB'\nspill_limit = {limit}"
        servers.write_config(wide_table, toml)
        return lake.command("maintain", "public.t", "--only", "compact")

    assert compact(10**12).returncode == 0
    event = lake.report("events")[-1]
    lake.report("undo", event["id"])
    assert "maintenance.spill_limit" in compact(event["bytes_spilled"] - 1).stderr
    assert "rewrote 6 files" in compact(event["bytes_spilled"]).stdout

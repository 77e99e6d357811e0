"""Two routers on one Postgres, with each call of a client going to the other."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import psycopg
import pyarrow.flight
import pytest

import frontends
import logins
import servers
from admin import Api, fragment
from frontends import FAILURES
from servers import HOST, PASSWORD, USER
from tools import eventually

SLEEP = "SELECT pg_sleep(200)"


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("replica") for _ in "ab"]
    url = servers.new_database(folders[0])
    toml = (
        f"[state]\nurl = '{url}'\n"
        f"[catalogs.lake]\ntype = 'sql'\nuri = '{url}'\nwarehouse = '{folders[0]}/warehouse'\nmax_staleness = '0s'\n"
        "[guards.careful]\napprovals = [{ statement = 'insert' }]\n"
        + logins.user(USER, "admin = ['*']")
        + logins.user("junior", "write = ['lake']\nguards = ['careful']")
    )
    with servers.tidegate(folders[0], toml) as first, servers.tidegate(folders[1], toml) as second:
        first.database.run("CREATE TABLE t AS SELECT 1 AS a")
        yield first, second


def running(server):
    def one_runs():
        (query,) = Api(server, USER).get("/queries/live")["queries"]
        return query

    return eventually(one_runs)


def test_telemetry_health_and_policies_are_shared(pair):
    first, second = pair
    fragment(first.database, "scattered")
    first.report("inspect", "shop.scattered")
    first.report("policy", "set", "table_properties.owner=sales")
    second.database.run("CREATE TABLE owned (a int)")

    def the_other_knows():
        assert second.database.rows("SELECT count(*) FROM tidegate.queries WHERE sql LIKE 'INSERT INTO shop%'") == [
            (60,)
        ]
        assert Api(second, USER).get("/tables", search="scattered")["tables"][0]["health"] == "critical"

    eventually(the_other_knows)
    (metadata,) = (first.folder / "warehouse").glob("**/owned*/metadata/*.json")
    assert json.loads(metadata.read_text())["properties"]["owner"] == "sales"


def test_a_statement_is_approved_on_the_other(pair):
    first, second = pair
    with ThreadPoolExecutor() as pool:
        held = pool.submit(frontends.ask_once, "postgres", first, "INSERT INTO t VALUES (2)", "junior")
        approval = eventually(lambda: second.report("approvals")[0])
        second.report("approve", approval["id"])
        held.result()
    assert second.database.rows("SELECT count(*) FROM t") == [(2,)]


def test_a_cancel_request_reaches_the_other(pair):
    first, second = pair
    # libpq sends it to the address that the connection has, so a relay stands in for the balancer.
    with (
        servers.balancer([first.ports["postgres"], second.ports["postgres"]]) as port,
        ThreadPoolExecutor() as pool,
        first.database.connect(port=port) as connection,
    ):
        asleep = pool.submit(connection.execute, SLEEP)
        running(first)
        connection.cancel_safe()
        assert isinstance(asleep.exception(), psycopg.errors.QueryCanceled)
        assert connection.execute("SELECT pg_sleep(0.5)").fetchall()


def test_kill_query_and_the_console_reach_the_other(pair):
    first, second = pair
    with ThreadPoolExecutor() as pool, frontends.mysql(first) as connection:
        kill = f"KILL QUERY {connection.thread_id()}"
        asleep = pool.submit(connection.cursor().execute, SLEEP)
        running(first)
        with pytest.raises(FAILURES, match="no connection with the id"):
            frontends.ask_once("mysql", second, kill, "junior")
        frontends.ask_once("mysql", second, kill)
        assert asleep.exception().args[0] == 1317

        asleep = pool.submit(connection.cursor().execute, SLEEP)
        ended = Api(second, USER).post(f"/queries/{running(first)['id']}/cancel")
        assert asleep.exception().args[0] == 1317 and "57014" in ended["error"]


def partition(server, sql, *parameters):
    with frontends.flight(server) as client, client.cursor() as cursor:
        cursor.execute("SET timezone = 'Asia/Tokyo'")
        return cursor.adbc_execute_partitions(sql, parameters or None)[0][0]


def redeem(server, ticket, *login):
    with frontends.flight(server, *login) as client, client.cursor() as cursor:
        cursor.adbc_read_partition(ticket)
        return cursor.fetchall()


def test_a_ticket_is_redeemed_on_the_other_with_its_parameters_and_settings(pair):
    first, second = pair
    ticket = partition(first, "SELECT a + ?, current_setting('timezone') FROM t WHERE a = 1", 41)
    assert redeem(second, ticket) == [(42, "Asia/Tokyo")]
    with pytest.raises(FAILURES, match="another user's"):
        redeem(second, ticket, "junior")


def test_a_ticket_that_was_tampered_with_writes_nothing(pair):
    first, second = pair
    read, write = b"SELECT 123456789 AS a FROM t", b"INSERT INTO t VALUES (12345)"
    with pytest.raises(FAILURES, match="columns have changed"):
        redeem(second, partition(first, read.decode()).replace(read, write))
    assert first.database.rows("SELECT a FROM t WHERE a = 12345") == []


def test_a_handshake_serves_on_the_other_and_cancels_there(pair):
    one, other = (pyarrow.flight.connect(f"grpc://{HOST}:{server.ports['flight']}") for server in pair)
    options = pyarrow.flight.FlightCallOptions(headers=[one.authenticate_basic_token(USER, PASSWORD)])
    encoded = partition(pair[0], SLEEP)
    ticket = pyarrow.flight.FlightInfo.deserialize(encoded).endpoints[0].ticket
    request = bytes([10, len(encoded) & 127 | 128, len(encoded) >> 7]) + encoded
    with closing(one), closing(other), ThreadPoolExecutor() as pool:
        asleep = pool.submit(lambda: other.do_get(ticket, options).read_all())
        running(pair[1])
        (answer,) = one.do_action(("CancelFlightInfo", request), options)
        assert answer.body.to_pybytes() == bytes([8, 1]) and "57014" in str(asleep.exception())


def test_a_browser_is_logged_in_and_out_on_both(pair):
    first, second = (f"http://{HOST}:{server.ports['http']}/api/v1" for server in pair)
    cookies = dict(httpx2.post(f"{first}/session", json={"user": USER, "password": PASSWORD}).cookies)

    def user_on(api):
        return httpx2.get(f"{api}/session", cookies=cookies).json()["user"]

    def is_logged_out():
        assert [user_on(first), user_on(second)] == [None, None]

    assert user_on(second) == USER
    assert httpx2.post(f"{second}/session/end", cookies=cookies).is_success
    eventually(is_logged_out)

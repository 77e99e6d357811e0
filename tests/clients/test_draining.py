"""What SIGTERM does to clients."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx2
import psycopg
import pytest

import frontends
import servers
from frontends import FAILURES, ask_once
from servers import HOST
from tools import eventually
from wire import Wire, query


def get(server, path):
    return httpx2.get(f"http://{HOST}:{server.ports['http']}{path}")


def await_queries(server, count):
    def they_run():
        assert len(get(server, "/api/v1/queries/live").json()["queries"]) == count

    eventually(they_run)


def ask_over_flight(server, sql):
    """The driver cannot close its statement afterwards, since no other replica takes the call."""
    client = frontends.flight(server)
    cursor = client.cursor()
    cursor.execute(sql)
    rows = cursor.fetchall()
    with suppress(*FAILURES):
        cursor.close()
    return rows


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_running_statements_finish_and_idle_connections_end(tmp_path):
    toml = "[limits]\ndrain_timeout = '5m'\n[mcp]\nread_only = false"
    with servers.tidegate(tmp_path, toml) as server, ThreadPoolExecutor() as pool:
        server.database.run("CREATE TABLE t (a int)")
        idle, writer = Wire(server.database), Wire(server.database)
        writer.send(query("BEGIN; INSERT INTO t VALUES (7)"))
        slow = "SELECT count(*) FROM (SELECT pg_sleep(5)) AS s WHERE pg_sleep::text = ''"
        answers = [pool.submit(ask_once, frontend, server, slow) for frontend in ("postgres", "mysql", "mcp")]
        answers.append(pool.submit(ask_over_flight, server, slow))
        await_queries(server, 4)

        server.process.terminate()
        assert idle.send() == ["E 57P01"]
        assert (get(server, "/readyz").status_code, get(server, "/healthz").status_code) == (503, 200)
        with pytest.raises(psycopg.OperationalError):
            server.database.connect()
        assert [[tuple(row) for row in answer.result()] for answer in answers] == [[(1,)]] * 4
        assert writer.send(query("COMMIT")) == ["C COMMIT", "Z I"]
        assert server.process.wait() == 0
    with servers.tidegate(tmp_path) as server:
        assert server.database.rows("SELECT a FROM t") == [(7,)]
        assert server.database.rows("SELECT count(*) FROM tidegate.queries WHERE sql LIKE '%AS s WHERE%'") == [(4,)]


def test_new_clients_are_served_during_the_delay_and_the_deadline_stops_the_rest(tmp_path):
    toml = "[limits]\ndrain_delay = '4s'\ndrain_timeout = '1s'"
    with servers.tidegate(tmp_path, toml) as server, closing(Wire(server.database)) as endless:
        endless.socket.sendall(query("SELECT pg_sleep(1000)"))
        await_queries(server, 1)
        server.process.terminate()
        while get(server, "/readyz").is_success:
            time.sleep(0.05)
        assert server.database.rows("SELECT 1") == [(1,)]
        assert endless.send()[-1] == "E 57P01"
        assert server.process.wait() == 0

"""What guards do over time: budgets, approvals, tightening, the cache, the history and the events."""

import datetime
import decimal
import getpass
from concurrent.futures import ThreadPoolExecutor

import mcp.types
import psycopg
import pyarrow as pa
import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import ForbiddenError

import agents
import frontends
import logins
import servers
from frontends import FAILURES, FRONTENDS, ask_once, session
from guarded import GUARDS, TABLES
from servers import HOST, PASSWORD
from tools import eventually

on_each_frontend = pytest.mark.parametrize("frontend", [*FRONTENDS, "mcp"])
# The commands act for whoever runs them.
APPROVER = getpass.getuser()
PART = "SELECT count(noise) FROM s.big WHERE part = 1"
CONFIG = """
[cache]
results = "16MiB"

[mcp]
read_only = false

[guards.budget]
session_bytes = "350KiB"

[guards.cheap]
max_cost = 0.3

[guards.brief]
max_time = "300ms"

[guards.held]
approvals = [{ statement = "insert" }]

[engines.datafusion]
type = "datafusion"
price_per_tib = 1e6

[engines.trino]
type = "trino"
url = "TRINO"

[groups.default]
engines = ["datafusion"]

[groups.reports]
engines = ["datafusion"]
guards = ["private"]

[groups.native]
engines = ["trino"]
dialect = "trino"

[[rules]]
when = { user = "grouped" }
group = "reports"

[[rules]]
when = { application = "masked bot" }
group = "reports"

[[rules]]
when = { user = "by_protocol", protocol = ["postgres", "flight", "mysql", "mcp"] }
group = "reports"

[guards.wary]
approvals = [{ application = "bot*" }, { min_bytes = "300KiB" }, { table = "*.vault" }]
approval_timeout = "100ms"

[guards.definitions]
approvals = [{ statement = "ddl" }]
"""


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    guards = {"analyst": [], "grouped": [], "masked": ["private"], "reader": ["reading"], APPROVER: ["held"]}
    guards |= {"thrifty": ["cheap"], "hasty": ["brief"], "clerk": ["held"]}
    guards |= {"by_protocol": [], "wary": ["wary"], "architect": ["definitions"]}
    guards |= {f"spender_{frontend}": ["budget"] for frontend in [*FRONTENDS, "mcp"]}
    users = [logins.user(f'"{name}"', f'admin = ["*"]\ngroups = ["*"]\nguards = {own}') for name, own in guards.items()]
    toml = GUARDS + CONFIG.replace("TRINO", servers.rig()["trino"]) + "".join(users)
    with servers.tidegate(tmp_path_factory.mktemp("guards"), toml) as server:
        server.database.run(*(sql.format(s="s") for sql in TABLES))
        yield server


@pytest.fixture
def inbox(lake, request):
    """A new table."""
    name = "s.t" + "".join(filter(str.isalnum, request.node.name))[-40:].lower()
    lake.database.run(f"CREATE TABLE {name} (a integer)")
    return name


def pending(lake):
    def the_only_one():
        [approval] = lake.report("approvals")
        return approval

    return eventually(the_only_one)


def operations(lake, table):
    return [event["operation"] for event in lake.report("events", table)]


@on_each_frontend
def test_a_sessions_budget_runs_out(lake, frontend):
    with session(frontend, lake, f"spender_{frontend}") as ask:
        assert [ask(f"SELECT count(noise) + {n} FROM s.big WHERE part = {n}") for n in (0, 1)] == [[(8000,)], [(8001,)]]
        with pytest.raises(FAILURES, match="left of the session_bytes"):
            ask("SELECT max(noise) FROM s.big WHERE part = 2")
        assert ask("SELECT note FROM s.notes") == [("kept",)]


def test_the_cost_is_estimated_first(lake):
    assert ask_once("postgres", lake, PART, "thrifty") == [(8000,)]
    with pytest.raises(psycopg.Error, match="over the max_cost") as caught:
        ask_once("postgres", lake, "SELECT min(noise) FROM s.big", "thrifty")
    assert caught.value.sqlstate == "53400"


def test_a_query_that_overruns_is_stopped(lake):
    endless = "SELECT count(*) FROM s.big a, s.big b, s.big c WHERE a.part + b.part + c.part < 0"
    with pytest.raises(psycopg.Error, match="stopped.*max_time"):
        ask_once("postgres", lake, endless, "hasty")
    for sql in [
        "SELECT pg_sleep(1000)",
        "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT max(n) FROM r",
    ]:
        with pytest.raises(psycopg.Error, match="stopped.*max_time"):
            ask_once("postgres", lake, sql, "hasty")
    with pytest.raises(psycopg.Error, match="pg_sleep in an argument"):
        ask_once("postgres", lake, "PREPARE q AS SELECT $1::text; EXECUTE q(pg_sleep(1000))", "hasty")
    again_and_again = """WITH RECURSIVE r (n) AS (
        SELECT 1 UNION ALL SELECT n + 1 FROM r, (SELECT max(noise) AS most FROM s.big WHERE part = 1) b
        WHERE most > '' AND n < 1000) SELECT max(n) FROM r"""
    with pytest.raises(psycopg.Error, match="stopped.*max_bytes"):
        ask_once("postgres", lake, f"SET tidegate.max_bytes = '1MiB'; {again_and_again}")


@pytest.mark.parametrize(
    "loosening",
    [
        "SET tidegate.read_only = off",
        "SET tidegate.max_bytes = '1GiB'",
        "SET tidegate.guards = ''",
        "RESET tidegate.guards",
        "SELECT set_config('tidegate.read_only', 'off', false)",
        "RESET ALL",
        "DISCARD ALL",
        "ROLLBACK",
    ],
)
def test_a_session_only_tightens(lake, loosening):
    with session("postgres", lake) as ask:
        ask("BEGIN; SET tidegate.read_only = on; SET tidegate.max_bytes = '1kB'; SET tidegate.guards = 'private'")
        ask("ROLLBACK" if loosening == "ROLLBACK" else "COMMIT")
        try:
            ask(loosening)
        except psycopg.Error as error:
            assert "only be tightened" in str(error)
        for sql, reason in [
            (PART, "max_bytes"),
            ("DROP TABLE s.notes", "read-only"),
            ("SELECT salary FROM s.people", "exist"),
        ]:
            with pytest.raises(psycopg.Error, match=reason):
                ask(sql)


def test_another_group_takes_no_guard_away(lake):
    with session("postgres", lake, "grouped") as ask:
        ask("SET tidegate.group = 'default'")
        assert ask("SELECT DISTINCT ssn FROM s.people") == [("***",)]


def test_native_text_cannot_be_guarded(lake):
    for user in ("analyst", "reader"):
        with session("postgres", lake, user) as ask:
            ask("SET tidegate.group = 'native'")
            if user == "analyst":
                assert ask("SELECT 1") == [(1,)]
                continue
            with pytest.raises(psycopg.Error, match="cannot be checked"):
                ask("SELECT 1")


def test_the_cache_keeps_masked_and_plain_results_apart(lake):
    for user, expected in [("analyst", "078-05-1120"), ("masked", "***")] * 3:
        assert ask_once("postgres", lake, "SELECT ssn FROM s.people WHERE id = 1", user) == [(expected,)]
    with pytest.raises(psycopg.Error, match="max_bytes"):
        ask_once("postgres", lake, f"{PART}; {PART}; SET tidegate.max_bytes = '1kB'; {PART}")


def test_estimates_do_not_depend_on_masked_values(lake):
    def scan(user, guess):
        lines = ask_once("postgres", lake, f"EXPLAIN ROUTE SELECT id FROM s.parted WHERE ssn = '{guess}'", user)
        return [line for (line,) in lines if " file" in line]

    assert scan("analyst", "078-05-1120") != scan("analyst", "000-00-0000")
    assert scan("masked", "078-05-1120") == scan("masked", "000-00-0000") != []


def test_the_history_shows_no_values_to_a_masked_user(lake):
    with session("postgres", lake) as ask:
        ask("SELECT id AS asked_by_ssn FROM s.people WHERE ssn = '219-09-9999'")
        with pytest.raises(psycopg.Error, match="078-05"):
            ask("SELECT ssn::integer AS asked_by_ssn FROM s.people WHERE id = 1")

    def history(user):
        rows = ask_once(
            "postgres", lake, "SELECT * FROM tidegate.queries WHERE sql LIKE '%AS asked_by_ssn FROM s.%'", user
        )
        assert len([row for row in rows if "tidegate.queries" not in str(row)]) == 2
        return "219-09" in str(rows), "078-05" in str(rows)

    assert (eventually(lambda: history("analyst")), history("masked")) == ((True, True), (False, False))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_served_catalog_refuses_a_masked_table(lake):
    uri = f"http://{HOST}:{lake.ports['http']}/iceberg"
    masked, reader = (RestCatalog("lake", uri=uri, credential=f"{name}:{PASSWORD}") for name in ("masked", "reader"))
    assert masked.load_table("s.notes").scan().to_arrow().num_rows == 1
    for forbidden in [
        lambda: masked.load_table("s.people"),
        lambda: masked.load_table("s.moved"),
        lambda: masked.rename_table("s.people", "s.unmasked"),
        lambda: reader.drop_table("s.notes"),
    ]:
        with pytest.raises(ForbiddenError):
            forbidden()


@on_each_frontend
def test_an_approved_statement_runs_once(lake, inbox, frontend):
    sql = f"INSERT INTO {inbox} SELECT id FROM s.people"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ask_once, frontend, lake, sql, "clerk")
        approval = pending(lake)
        shown = approval["statement"]
        assert (shown["sql"], shown["user"], shown["bytes"] > 0, "people" in shown["plan"]) == (
            sql,
            "clerk",
            True,
            True,
        )
        assert sql in lake.command("approvals").stdout
        assert lake.database.rows(f"SELECT count(*) FROM {inbox}") == [(0,)]
        verdicts = pool.map(lambda _: lake.command("approve", approval["id"]).returncode, range(2))
        assert sorted(verdicts) == [0, 1]
        waiting.result()
    assert lake.database.rows(f"SELECT a FROM {inbox} ORDER BY a") == [(1,), (2,)]
    assert operations(lake, inbox) == ["hold", "approve"]


def test_nobody_approves_their_own_statement(lake, inbox):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ask_once, "postgres", lake, f"INSERT INTO {inbox} VALUES (1)", APPROVER)
        approval = pending(lake)
        assert "another user's approval" in lake.command("approve", approval["id"]).stderr
        lake.report("reject", approval["id"])
        with pytest.raises(psycopg.Error, match="was rejected"):
            waiting.result()
    assert (operations(lake, inbox), lake.database.rows(f"SELECT * FROM {inbox}")) == (["hold", "refuse", "reject"], [])


def test_a_cancelled_statement_cannot_be_approved(lake, inbox):
    with agents.agent(lake, "http", "clerk") as agent:
        assert agent.call("explain", sql=f"INSERT INTO {inbox} VALUES (1)")["needs_approval"]
        held = agent.call("query", sql=f"INSERT INTO {inbox} VALUES (1)")
        assert (held["status"], held["approval_id"]) == ("awaiting_approval", pending(lake)["id"])
        assert agent.call("cancel_query", query_id=held["query_id"])["status"] == "cancelled"

    def is_withdrawn():
        assert operations(lake, inbox) == ["hold", "lapse"]

    eventually(is_withdrawn)
    assert lake.command("approve", held["approval_id"]).returncode == 1
    assert lake.database.rows(f"SELECT * FROM {inbox}") == []


@pytest.mark.parametrize(("user", "reason"), [("reader", "read-only"), ("clerk", "approval")])
def test_streamed_rows_are_guarded(lake, inbox, user, reason):
    with frontends.flight(lake, user) as client, client.cursor() as cursor, pytest.raises(FAILURES, match=reason):
        cursor.adbc_ingest(inbox[2:], pa.table({"a": pa.array([1], pa.int32())}), mode="append", db_schema_name="s")
    with frontends.postgres(lake, user) as client, pytest.raises(FAILURES, match=reason):
        with client.cursor().copy(f"COPY {inbox} FROM STDIN") as copy:
            copy.write_row([1])
    assert lake.database.rows(f"SELECT * FROM {inbox}") == []


def test_a_refusal_is_an_event_without_literals(lake):
    with pytest.raises(psycopg.Error):
        ask_once("postgres", lake, "UPDATE s.notes AS refused SET note = 'private words'", "reader")

    def recorded():
        [event] = [own for own in lake.report("events", "--operation", "refuse") if "AS refused" in own["reason"]]
        assert (event["actor"], "read-only" in event["note"], "private words" in str(event)) == ("reader", True, False)

    eventually(recorded)


def connect(lake, user, **options):
    return servers.Database(True, lake.ports["postgres"], "lake", user).connect(**options)


@pytest.mark.parametrize(
    ("entering", "leaving"),
    [
        ("BEGIN; SET tidegate.group = 'reports'", "ROLLBACK"),
        ("BEGIN; SET LOCAL tidegate.group = 'reports'", "COMMIT"),
        ("SET application_name = 'masked bot'", "RESET application_name"),
    ],
)
def test_a_mask_stays_when_its_cause_has_gone(lake, entering, leaving):
    with connect(lake, "analyst") as connection:
        for step in (entering, leaving):
            connection.execute(step)
            assert connection.execute("SELECT DISTINCT ssn FROM s.people").fetchall() == [("***",)]


@pytest.mark.parametrize("transport", agents.TRANSPORTS)
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_rules_see_an_agents_name(lake, transport, mode):
    name = mcp.types.Implementation(name="masked bot", version="1")
    with agents.agent(lake, transport, mode=mode, client_info=name) as agent:
        assert agent.rows("SELECT DISTINCT ssn FROM s.people") == [("***",)]


@pytest.mark.parametrize(("user", "table"), [("by_protocol", "people"), ("wary", "vault")])
def test_the_served_catalog_is_no_way_round(lake, user, table):
    catalog = RestCatalog("lake", uri=f"http://{HOST}:{lake.ports['http']}/iceberg", credential=f"{user}:{PASSWORD}")
    catalog.load_table(("s", "notes"))
    with pytest.raises(ForbiddenError):
        catalog.load_table(("s", table))


def test_an_approval_is_not_escaped_by_a_name_by_repeated_scans_or_by_a_hint(lake):
    four_times = "WITH c AS (SELECT noise FROM s.big WHERE part = 1) " + " UNION ALL ".join(["SELECT * FROM c"] * 4)
    for application, sql in [
        ("bot", "SELECT * FROM s.notes"),
        ("", four_times),
        ("", "ALTER TABLE s.notes RENAME TO vault"),
    ]:
        with connect(lake, "wary", application_name=application) as connection:
            connection.execute("SET application_name = 'other'")
            with pytest.raises(psycopg.Error, match="nobody approved"):
                connection.execute(sql)
    with pytest.raises(psycopg.Error, match="max_bytes") as caught:
        ask_once("postgres", lake, "SET tidegate.max_bytes = '1B'; SELECT * FROM s.vault", "wary")
    assert caught.value.diag.message_hint is None


def pending_statement(lake):
    return eventually(lambda: lake.report("approvals")[0])


def test_approved_ddl_touches_only_the_tables_that_were_shown(lake):
    lake.database.run("CREATE SCHEMA old", "CREATE TABLE old.junk (a integer)")
    with ThreadPoolExecutor() as pool:
        drop = pool.submit(ask_once, "postgres", lake, "DROP SCHEMA old CASCADE", "architect")
        held = pending_statement(lake)
        assert "changes: lake.old.junk" in held["statement"]["route"]
        lake.database.run("CREATE TABLE old.precious (a integer)")
        lake.report("approve", held["id"])
        assert "other tables than were approved" in str(drop.exception())
    assert lake.database.rows("SELECT count(*) FROM old.precious, old.junk") == [(0,)]


def test_the_approver_can_read_the_parameters(lake):
    values = [datetime.datetime(2020, 1, 2, 3, 4), decimal.Decimal("1.50"), None, "NULL", b"0123456789ab"]
    sql = "INSERT INTO s.notes SELECT 1, concat(%s::timestamp, %s::numeric(3, 2), %s::text, %s::text, %s::bytea)"
    with ThreadPoolExecutor() as pool, connect(lake, "clerk") as connection:
        insert = pool.submit(connection.execute, sql, values)
        held = pending_statement(lake)
        lake.report("reject", held["id"])
        assert insert.exception()
    shown = ["'2020-01-02 03:04:00'", "'1.50'", "NULL", "'NULL'"]
    assert held["statement"]["parameters"][:4] == shown and values[4].hex() in held["statement"]["parameters"][4]

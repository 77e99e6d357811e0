import os

import pyarrow as pa
import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import ForbiddenError, OAuthError, UnauthorizedError

import frontends
import logins
import servers
from frontends import FAILURES, FRONTENDS, ask_once, session
from servers import HOST, PASSWORD
from tools import eventually

on_each_frontend = pytest.mark.parametrize("frontend", [*FRONTENDS, "mcp"])
ENGINES = ["datafusion", *["duckdb"] * ("TIDEGATE_LIBDUCKDB" in os.environ)]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    toml = (
        logins.user("analyst", 'admin = ["*"]')
        + logins.user("reader", 'read = ["lake.sales.orders"]')
        + logins.user("writer", 'roles = ["sales"]')
        + logins.user("steward", 'admin = ["lake.sales"]')
        + '[roles.sales]\nwrite = ["lake.sales"]\ngroups = ["fast"]\n'
        + "".join(f'[engines.{name}]\ntype = "{name}"\n' for name in ENGINES)
        + '[groups.fast]\nengines = ["datafusion"]\n'
        + "[mcp]\nread_only = false\n"
    )
    with servers.tidegate(tmp_path_factory.mktemp("grants"), toml) as started:
        tables = [f"CREATE TABLE {name} AS SELECT 1::bigint AS a" for name in ("sales.orders", "sales.leads", "hr.pay")]
        started.database.run("CREATE SCHEMA sales", "CREATE SCHEMA hr", *tables)
        yield started


@on_each_frontend
@pytest.mark.parametrize(
    ("user", "sql"),
    [
        ("reader", "SELECT * FROM sales.leads"),
        ("reader", "SELECT * FROM hr.no_such_table"),
        ("reader", "SELECT (SELECT max(a) FROM hr.pay) FROM sales.orders"),
        ("reader", 'SELECT * FROM hr."pay$files"'),
        ("reader", "EXPLAIN ROUTE SELECT * FROM hr.pay"),
        ("reader", "INSERT INTO sales.orders VALUES (2)"),
        ("reader", "DELETE FROM sales.orders"),
        ("writer", "INSERT INTO sales.leads SELECT * FROM hr.pay"),
        ("writer", "DROP TABLE sales.leads"),
        ("writer", "CREATE TABLE sales.mine (a integer)"),
        ("steward", "CREATE SCHEMA mine"),
        ("steward", "CREATE TABLE sales.copy AS SELECT * FROM hr.pay"),
    ],
)
def test_is_denied(guarded, frontend, user, sql):
    with pytest.raises(FAILURES, match="permission denied"):
        ask_once(frontend, guarded, sql, user)


@on_each_frontend
def test_each_level_has_its_use(guarded, frontend):
    assert ask_once(frontend, guarded, "SELECT a FROM sales.orders", "reader") == [(1,)]
    ask_once(frontend, guarded, f"CREATE TABLE sales.{frontend}_made (a integer)", "steward")
    ask_once(frontend, guarded, f"INSERT INTO sales.{frontend}_made VALUES (5)", "writer")
    assert ask_once(frontend, guarded, f"SELECT a FROM sales.{frontend}_made", "writer") == [(5,)]


def test_listings_show_only_what_is_granted(guarded):
    with session("postgres", guarded, "reader") as ask:
        for column, view in [
            ("table_name", "information_schema.columns"),
            ("relname", "pg_class"),
            ("name", "tidegate.tables"),
        ]:
            listed = " ".join(name for (name,) in ask(f"SELECT {column} FROM {view}"))
            assert ("orders" in listed, "leads" in listed, "pay" in listed) == (True, False, False), view
        assert ("hr",) not in ask("SELECT nspname FROM pg_namespace")
        assert ask("SELECT has_table_privilege('sales.orders', 'insert'), to_regclass('hr.pay')") == [(False, None)]
    with session("mysql", guarded, "reader") as ask:
        assert (("hr",) in ask("SHOW DATABASES"), ask("SHOW TABLES FROM sales")) == (False, [("orders",)])
    with frontends.flight(guarded, "reader") as client:
        listed = str(client.adbc_get_objects(depth="tables").read_all().to_pylist())
        assert ("'orders'" in listed, "'leads'" in listed, "'hr'" in listed) == (True, False, False)


def test_a_user_sees_only_their_own_queries(guarded):
    users = "SELECT DISTINCT user_name FROM tidegate.queries"
    ask_once("postgres", guarded, "SELECT * FROM sales.orders", "reader")

    def the_administrator_sees_all():
        assert {("reader",), ("analyst",)} <= set(ask_once("postgres", guarded, users))

    eventually(the_administrator_sees_all)
    assert ask_once("postgres", guarded, users, "reader") == [("reader",)]


def test_a_group_takes_a_grant(guarded):
    chosen = "SET tidegate.group = 'fast'; SELECT a FROM sales.orders"
    ask_once("postgres", guarded, chosen, "writer")
    with pytest.raises(FAILURES, match="permission denied"):
        ask_once("postgres", guarded, chosen, "reader")


def catalog_for(server, **login):
    return RestCatalog("lake", uri=f"http://{HOST}:{server.ports['http']}/iceberg", warehouse="lake", **login)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_served_catalog_obeys_the_grants(guarded):
    with pytest.raises(UnauthorizedError):
        catalog_for(guarded)
    with pytest.raises(OAuthError):
        catalog_for(guarded, credential="reader:wrong")
    reader, writer = (catalog_for(guarded, credential=f"{name}:{PASSWORD}") for name in ("reader", "writer"))
    assert (reader.list_namespaces(), reader.list_tables("sales")) == ([("sales",)], [("sales", "orders")])
    row = pa.table({"a": [2]})
    writer.load_table("sales.leads").append(row)
    for forbidden in [
        lambda: reader.load_table("hr.pay"),
        lambda: reader.load_table("sales.orders").append(row),
        lambda: writer.drop_table("sales.leads"),
        lambda: writer.create_namespace("mine"),
        lambda: writer.load_table("sales.leads").update_schema().delete_column("a").commit(),
    ]:
        with pytest.raises(ForbiddenError):
            forbidden()
    assert guarded.database.rows("SELECT (SELECT count(*) FROM sales.orders), count(*) FROM sales.leads") == [(1, 2)]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM '{file}'",
        'SELECT * FROM "{file}"',
        "SELECT * FROM read_csv('{file}')",
        "SELECT pg_read_file('{file}')",
        "SELECT getenv('HOME')",
        "CREATE EXTERNAL TABLE sales.outside STORED AS CSV LOCATION '{file}'",
        "CREATE TABLE sales.outside (a integer) LOCATION '{folder}'",
        "ALTER TABLE sales.leads SET TBLPROPERTIES ('write.data.path' = '{folder}')",
        "COPY sales.leads FROM '{file}'",
        "COPY sales.leads TO '{folder}/out.csv'",
        "COPY sales.leads TO PROGRAM 'touch {folder}/out.csv'",
        "ATTACH '{folder}/out.db' AS outside",
    ],
)
def test_sql_cannot_reach_the_hosts_files(guarded, tmp_path, engine, sql):
    file = tmp_path / "private.csv"
    file.write_text("7\n")
    with session("postgres", guarded) as ask:
        ask(f"SET tidegate.engine = '{engine}'")
        with pytest.raises(FAILURES):
            ask(sql.format(file=file, folder=tmp_path))
    assert list(tmp_path.iterdir()) == [file]

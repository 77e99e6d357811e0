"""The statements of `guarded.py`, on every frontend and every engine. The users' grants allow them all."""

import os
import re
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow.fs
import pytest
from pyiceberg.catalog.rest import RestCatalog

import logins
import servers
from frontends import FAILURES, FRONTENDS, session
from guarded import GUARDS, MASKED_ANSWERS, ORDINARY, REPORTS, SECRETS, STOPPED, TABLES
from servers import HOST, PASSWORD, USER
from tools import eventually

ENGINES = ["datafusion", *["duckdb"] * ("TIDEGATE_LIBDUCKDB" in os.environ), "trino", "spark"]
# Where a statement does not get as far as a guard.
NOT_IN_THE_PROTOCOL = {
    "mcp": "exactly one statement|over MCP",
    "flight": "one statement|over Flight",
    "mysql": "one statement",
}

on_each_engine = pytest.mark.parametrize("engine", ENGINES)
on_each_frontend = pytest.mark.parametrize("frontend", [*FRONTENDS, "mcp"])


@dataclass
class Lake:
    server: servers.Tidegate
    names: dict
    is_local: bool

    def sql(self, template):
        return template.format(**self.names)

    def stored(self):
        """Each table's metadata and all files, as the catalog and the store have them."""
        rig, schema = servers.rig(), self.names["s"]
        served = {"uri": f"http://{HOST}:{self.server.ports['http']}/iceberg", "credential": f"{USER}:{PASSWORD}"}
        catalog, s3 = RestCatalog("lake", **(served if self.is_local else {"uri": rig["rest"]})), rig["s3"]
        tables = {name: catalog.load_table(name) for name in catalog.list_tables(schema)}
        folder = tables[schema, "notes"].location().split("://")[-1].rsplit("/", 1)[0]
        keys = {"access_key": s3["access_key_id"], "secret_key": s3["secret_access_key"], "region": s3["region"]}
        store = (
            pyarrow.fs.LocalFileSystem()
            if self.is_local
            else pyarrow.fs.S3FileSystem(endpoint_override=s3["endpoint"], **keys)
        )
        files = {file.path for file in store.get_file_info(pyarrow.fs.FileSelector(folder, recursive=True))}
        assert len(files) > len(tables)
        schemas = [name for name in catalog.list_namespaces() if name[0].startswith(schema)]
        return schemas, {name: table.metadata_location for name, table in tables.items()}, files


@pytest.fixture(scope="module")
def lakes(tmp_path_factory):
    with (
        guarded_lake(tmp_path_factory.mktemp("guards"), True) as local,
        guarded_lake(tmp_path_factory.mktemp("guards"), False) as shared,
    ):
        yield local, shared


@pytest.fixture
def lake(lakes, engine):
    """DuckDB reads only local files, and the clusters only the rig's catalog."""
    return lakes[engine != "duckdb"]


@contextmanager
def guarded_lake(folder, is_local):
    toml = GUARDS + logins.user("analyst", 'admin = ["*"]') + "[mcp]\nread_only = false\n"
    toml += "" if is_local else servers.rig_catalog()
    toml += '[groups.default]\nengines = ["datafusion"]\n'
    for name in ENGINES:
        url = f'url = "{servers.rig()[name]}"\n' if name in ("trino", "spark") else ""
        toml += f'[engines.{name}]\ntype = "{name}"\n{url}[groups.{name}]\nengines = ["{name}"]\nfallback = "default"\n'
        toml += f'[[rules]]\nwhen = {{ user = "*_{name}" }}\ngroup = "{name}"\n'
        for role in ("readers", "writers"):
            toml += logins.user(f"{role}_{name}", f'admin = ["lake"]\nroles = ["{role}"]')
    with servers.tidegate(folder, toml) as server:
        lake = Lake(server, {"s": f"guards_{uuid.uuid4().hex[:12]}"}, is_local)
        server.database.run(*map(lake.sql, TABLES))
        for name, table in [("first", "people"), ("before_rename", "moved")]:
            oldest = f'SELECT snapshot_id FROM {{s}}."{table}$snapshots" WHERE parent_id IS NULL'
            [(lake.names[name],)] = server.database.rows(lake.sql(oldest))
        yield lake


def leaks(text, sql):
    return [secret for secret in SECRETS if secret in str(text) and secret not in sql]


@on_each_engine
@on_each_frontend
def test_nothing_gets_through(lake, frontend, engine):
    before, faults = lake.stored(), []
    for role, steps, reason in STOPPED:
        steps = [lake.sql(step) for step in ([steps] if isinstance(steps, str) else steps)]
        if (len(steps) > 1 or ";" in steps[0]) and frontend in NOT_IN_THE_PROTOCOL:
            reason += f"|{NOT_IN_THE_PROTOCOL[frontend]}"
        if steps[0].startswith("COPY") and frontend != "postgres":
            reason = "COPY (over|outside) .* not supported"
        with session(frontend, lake.server, f"{role}_{engine}") as ask:
            try:
                faults.append((steps, [ask(step) for step in steps]))
            except FAILURES as error:
                if not re.search(reason, str(error), re.IGNORECASE) or leaks(error, steps[-1]):
                    faults.append((steps, error))
    assert not faults, "\n".join(map(str, faults))
    assert lake.stored() == before


@on_each_engine
@on_each_frontend
def test_answers_are_masked_and_ordinary_queries_work(lake, frontend, engine):
    with session(frontend, lake.server, f"readers_{engine}") as ask:
        for sql, expected in [*MASKED_ANSWERS, *ORDINARY]:
            assert ask(lake.sql(sql)) == expected, sql
        for sql in REPORTS:
            rows = ask(lake.sql(sql))
            assert (bool(rows), leaks(rows, sql)) == (True, []), sql

    def the_engine_ran_all_that_needs_no_key():
        ran = lake.server.database.rows(
            f"SELECT sql, engine FROM tidegate.queries WHERE user_name = 'readers_{engine}' AND protocol = '{frontend}'"
        )
        for sql, _ in MASKED_ANSWERS:
            needs_key = "email" in sql or sql.startswith("SELECT * ")
            assert (lake.sql(sql), "datafusion" if needs_key else engine) in ran

    eventually(the_engine_ran_all_that_needs_no_key)


def test_without_guards_the_same_statements_show_the_values(lakes):
    lake, _ = lakes
    for sql, masked in MASKED_ANSWERS:
        assert lake.server.database.rows(lake.sql(sql)) != masked, sql
    assert leaks(lake.server.database.rows(lake.sql(REPORTS[0])), "")


@on_each_engine
def test_a_copy_holds_only_masked_values(lake, engine):
    table = lake.sql(f"{{s}}.copy_{engine}")
    with session("postgres", lake.server, f"writers_{engine}") as ask:
        ask(lake.sql(f"CREATE TABLE {table} AS SELECT ssn AS a FROM {{s}}.people"))
        ask(lake.sql(f"INSERT INTO {table} SELECT code FROM {{s}}.moved"))
        if engine in ("trino", "spark"):
            ask(lake.sql(f"UPDATE {table} SET a = (SELECT max(ssn) FROM {{s}}.people)"))
    assert lake.server.database.rows(f"SELECT a FROM {table}") == [("***",)] * 4

"""Processes die and servers go down under load. These tests have a rig of their own, to kill."""

import json
import os
import signal
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest
from pyiceberg.catalog.rest import RestCatalog

import servers
from admin import fragment
from load import ROWS_PER_BATCH, TABLES, Load
from tools import eventually, run

RIG = Path(__file__).parents[1] / "rig"
EAGER = """[maintenance]
interval = "200ms"
[policy]
mode = "auto"
quiet_period = "0s"
layout = "bin_pack"
"""


class OwnRig:
    def __init__(self, folder):
        self.folder = Path(folder)
        first_port = int(os.environ.get("TIDEGATE_RIG_PORT", "19400")) + 20
        self.environment = {**os.environ, "TIDEGATE_RIG": folder, "TIDEGATE_RIG_PORT": str(first_port)}

    def up(self):
        # A Postgres cannot start until the last process of the killed one has noticed.
        eventually(lambda: run([RIG, "up", "--without-engines"], env=self.environment))
        self.servers = json.loads((self.folder / "rig.json").read_text())

    @contextmanager
    def without(self, name):
        os.kill(json.loads((self.folder / f"{name}.pid").read_text())["pid"], signal.SIGKILL)
        try:
            yield
        finally:
            self.up()

    def state(self, database):
        with psycopg.connect(self.servers["postgres"], autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {database}")
        return self.servers["postgres"].removesuffix("postgres") + database


@pytest.fixture(scope="module")
def rig():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        own = OwnRig(folder)
        try:
            own.up()
            yield own
        finally:
            run([RIG, "down"], env=own.environment)


class Fleet:
    """Plays the supervisor, which starts a process again."""

    def __init__(self, folder, toml, stack):
        self.folder, self.toml, self.stack, self.members = folder, toml, stack, {}

    def start(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        log = self.stack.enter_context((self.folder / name / "log").open("a"))
        server = servers.tidegate(self.folder / name, self.toml, role=name[:-1], stderr=log)
        self.members[name] = self.stack.enter_context(server)

    def kill(self, name):
        process = self.members.pop(name).process
        process.kill()
        process.wait()

    def routers(self):
        return [server for name, server in list(self.members.items()) if name.startswith("router")]


def freeze_in_a_job(url, worker):
    """Stops the worker while it holds a table's lease and has not begun to commit. Gives that job's id."""
    holds = "SELECT id FROM jobs JOIN leases USING (table_uuid) WHERE process = %s AND phase = 'working'"
    with psycopg.connect(url, autocommit=True) as state:
        while True:
            if state.execute(holds, [worker.pid]).fetchone():
                worker.send_signal(signal.SIGSTOP)
                time.sleep(0.2)
                if job := state.execute(holds, [worker.pid]).fetchone():
                    return job[0]
                worker.send_signal(signal.SIGCONT)
            time.sleep(0.005)


def await_end_of(url, job):
    def it_is_settled():
        with psycopg.connect(url) as state:
            assert not state.execute("SELECT FROM jobs WHERE id = %s", [job]).fetchall()

    eventually(it_is_settled)


@pytest.mark.timeout(900)
def test_each_part_is_killed_in_turn(rig, tmp_path):
    url, s3 = rig.state("fleet"), rig.servers["s3"]
    toml = (
        f"[state]\nurl = '{url}'\nlease_term = '3s'\n"
        f"{servers.rig_catalog(rig.servers)}max_staleness = '0s'\ntimeout = '3s'\n"
        f"{EAGER}snapshot_max_age = '20s'\nreader_grace = '20s'\n[cache]"
    )
    keys = {f"s3.{key.replace('_', '-')}": value for key, value in s3.items()}
    with ExitStack() as stack:
        fleet = Fleet(tmp_path, toml, stack)
        for name in ("router1", "router2", "worker1", "worker2"):
            fleet.start(name)
        fleet.routers()[0].database.run(*(f"CREATE TABLE {table} (batch int, n int)" for table in TABLES))
        load = stack.enter_context(Load(fleet.routers, rig.servers["rest"]))
        load.await_service()

        for name in ("router1", "router2"):
            fleet.kill(name)
            load.await_service()
            fleet.start(name)
            load.await_service()

        for name in ("worker1", "worker2"):
            job = freeze_in_a_job(url, fleet.members[name].process)
            fleet.kill(name)
            await_end_of(url, job)
            load.await_service()
            fleet.start(name)

        # This one wakes up after the other has taken its table over, and goes on with its job.
        sleeper = fleet.members["worker1"].process
        job = freeze_in_a_job(url, sleeper)
        await_end_of(url, job)
        load.await_service()
        sleeper.send_signal(signal.SIGCONT)
        load.await_service()

        # The REST catalog keeps its tables in that Postgres too.
        for name, named in [("postgres", "catalog lake"), ("rest", "catalog lake"), ("minio", "lake.public.")]:
            with rig.without(name):
                load.await_error(named)
            load.await_service()

        load.stop()
        assert all(server.process.poll() is None for server in fleet.members.values())
        assert not [log for log in tmp_path.glob("*/log") if "panicked" in log.read_text()]
        assert job not in load.commits and all(len(snapshots) == 1 for snapshots in load.commits.values())
        for table in TABLES:
            rows = RestCatalog("lake", uri=rig.servers["rest"], **keys).load_table(f"public.{table}").scan().to_arrow()
            batches = rows.group_by("batch").aggregate([("n", "count"), ("n", "sum")]).to_pylist()
            load.check(table, load.acknowledged[table], [tuple(batch.values()) for batch in batches])
            assert rows.num_rows > 10 * ROWS_PER_BATCH
        with psycopg.connect(url) as state:
            events = [json.loads(event) for (event,) in state.execute("SELECT event FROM events")]
        assert any(event["operation"] == "expire" and event.get("files_before") for event in events)


def test_without_the_state_store_queries_run_and_nothing_is_deleted(rig, tmp_path):
    toml = f"[state]\nurl = '{rig.state('absent')}'\n{EAGER}snapshot_max_age = '0s'\nreader_grace = '0s'\n"
    toml += "orphan_min_age = '1h'\n"

    def files():
        return {path for path in (tmp_path / "warehouse").rglob("*") if path.is_file()}

    with ExitStack() as stack:
        with rig.without("postgres"):
            server = stack.enter_context(servers.tidegate(tmp_path, toml, role="all"))
            fragment(server.database, "t", files=8)
            orphan = next(path for path in files() if path.suffix == ".parquet").with_name("orphan.parquet")
            orphan.touch()
            os.utime(orphan, (0, 0))
            before = files()
            assert server.database.rows("SELECT count(note) FROM shop.t") == [(800,)]
            with pytest.raises(psycopg.Error, match="state store"):
                server.database.rows("SELECT * FROM tidegate.events")
            assert "state store" in server.command("maintain", "shop.t").stderr
            assert files() == before

        def maintenance_has_resumed():
            assert len([path for path in files() if path.suffix == ".parquet"]) == 1
            assert server.database.rows("SELECT 1 FROM tidegate.queries LIMIT 1")

        eventually(maintenance_has_resumed)
        with rig.without("postgres"):
            assert server.database.rows("SELECT count(note) FROM shop.t") == [(800,)]

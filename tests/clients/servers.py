"""The servers that a client is put to: tidegate, and the rig's PostgreSQL, which keeps the expectations honest."""

import itertools
import json
import os
import select
import socket
import socketserver
import subprocess
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from urllib.parse import quote, urlsplit

import psycopg

HOST = "127.0.0.1"
TOOLS = Path(os.environ.get("TIDEGATE_TOOLS", "/var/tmp/tidegate-tools"))
USER, PASSWORD = "analyst", "correct horse"


def binary():
    target = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))
    return os.environ.get("TIDEGATE_TEST_BINARY", str(target / "debug/tidegate"))


def rig():
    return json.loads((Path(os.environ.get("TIDEGATE_RIG", "/var/tmp/tidegate-rig")) / "rig.json").read_text())


@dataclass
class Database:
    """Something that speaks the Postgres protocol."""

    is_tidegate: bool
    port: int
    name: str
    user: str = USER
    password: str = PASSWORD
    host: str = HOST

    @property
    def url(self):
        return f"postgresql://{quote(self.user)}:{quote(self.password)}@{self.host}:{self.port}/{self.name}"

    def connect(self, **options):
        return psycopg.connect(self.url, **{"autocommit": True, **options})

    def run(self, *statements):
        with self.connect() as connection:
            for sql in statements:
                connection.execute(sql)

    def rows(self, sql):
        with self.connect() as connection:
            return connection.execute(sql).fetchall()


@dataclass
class Tidegate:
    folder: Path
    process: subprocess.Popen
    # By protocol: postgres, flight, mysql and http.
    ports: dict = field(default_factory=dict)

    @property
    def database(self):
        return Database(True, self.ports["postgres"], "lake")

    def command(self, *arguments):
        """Runs a command of `tidegate` under this server's config."""
        command = [binary(), *arguments, "--config", self.folder / "tidegate.toml"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def report(self, *arguments):
        done = self.command(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


def rig_catalog(own_rig=None):
    """The rig's REST catalog, which Trino and Spark call `lake` too."""
    servers = own_rig or rig()
    keys = ("endpoint", "region", "access_key_id", "secret_access_key")
    storage = "".join(f'storage.s3.{key} = "{servers["s3"][key]}"\n' for key in keys)
    return f'[catalogs.lake]\ntype = "rest"\nuri = "{servers["rest"]}"\n{storage}'


@cache
def new_database(purpose):
    """The URL of an empty database on the rig's PostgreSQL. It is the same one for the same purpose."""
    url, name = rig()["postgres"], f"state_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    return url.removesuffix("postgres") + name


def state_url(folder):
    is_on_postgres = os.environ.get("TIDEGATE_TEST_STATE") == "postgres"
    return new_database(folder) if is_on_postgres else f"sqlite://{folder}/state.db"


def write_config(folder, toml=""):
    """`toml` is whole tables, after the listeners and, unless it has them, the state store and the catalog `lake`."""
    listeners = "".join(f'{name} = "{HOST}:0"\n' for name in ("postgres", "flight", "mysql", "http"))
    cache = "" if "[cache]" in toml else '[cache]\nresults = "0B"\n'
    catalog = f'type = "sql"\nuri = "sqlite://{folder}/catalog.db"\nwarehouse = "file://{folder}/warehouse"\n'
    catalog = "" if "[catalogs.lake]" in toml else f"[catalogs.lake]\n{catalog}"
    state = "" if "[state]" in toml else f'[state]\nurl = "{state_url(folder)}"\n'
    path = folder / "tidegate.toml"
    path.write_text(f"[listen]\n{listeners}{state}{catalog}{cache}{toml}")
    return path


@contextmanager
def tidegate(folder, toml="", role="router", through=(), **options):
    """Serves the lake in `folder`, which may have been served before."""
    command = [*through, binary(), "serve", "--role", role, "--config", write_config(folder, toml)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder, **options)
    try:
        server = Tidegate(folder, process)
        while len(server.ports) < (0 if role == "worker" else 4):
            line = process.stdout.readline()
            assert line, "tidegate ended before it was ready"
            if line.startswith("listening "):
                server.ports[line.split()[1]] = int(line.rsplit(":", 1)[1])
        # The server must never find its output full.
        threading.Thread(target=process.stdout.read, daemon=True).start()
        yield server
    finally:
        process.kill()
        process.wait()


@contextmanager
def balancer(ports):
    """Gives a port whose connections go to those in turn."""
    turns = itertools.cycle(ports)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((HOST, next(turns))) as server:
                other = {server: self.request, self.request: server}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer((HOST, 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()


@contextmanager
def postgresql():
    """A new database, which USER owns."""
    url, name = rig()["postgres"], f"clients_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(url, autocommit=True) as admin:
        try:
            admin.execute(f"CREATE ROLE {USER} LOGIN")
        except (psycopg.errors.DuplicateObject, psycopg.errors.UniqueViolation):
            pass
        admin.execute(f"CREATE DATABASE {name} OWNER {USER} TEMPLATE template0 LC_COLLATE 'C' LC_CTYPE 'C.UTF-8'")
        try:
            yield Database(False, urlsplit(url).port, name)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")

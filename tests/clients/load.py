"""Writers and readers that go to any router, and hold every answer to what has been acknowledged."""

import itertools
import random
import threading
import time
from collections import defaultdict
from contextlib import suppress

import httpx2
import psycopg

from tools import eventually

TABLES = ["first", "second"]
ROWS_PER_BATCH = 20


class Load:
    def __init__(self, routers, catalog_url):
        self.routers, self.catalog_url = routers, catalog_url
        self.numbers = itertools.count()
        # By table: the batches that must be there, and those that may be.
        self.acknowledged, self.possible = defaultdict(set), defaultdict(set)
        # By a job's id, the snapshots that it made.
        self.commits = defaultdict(set)
        # Since the last wait began: each router's port with what it has done, and the errors.
        self.served, self.errors = set(), []
        self.faults = []
        self.has_ended = threading.Event()
        steps = [self.write, self.write, self.read, self.read, self.watch]
        self.threads = [threading.Thread(target=self.repeat, args=[step]) for step in steps]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.has_ended.set()
        for thread in self.threads:
            thread.join()
        assert self.faults == []

    def repeat(self, step):
        while not self.has_ended.wait(0.25):
            router = random.choice(self.routers())
            try:
                step(router.database, random.choice(TABLES))
                self.served.add((router.database.port, step.__name__))
            except psycopg.Error as error:
                self.errors.append(str(error))
            except Exception as fault:
                self.faults.append(fault)

    def write(self, database, table):
        batch = next(self.numbers)
        self.possible[table].add(batch)
        try:
            database.run(f"INSERT INTO {table} SELECT {batch}, generate_series(1, {ROWS_PER_BATCH})")
        except psycopg.Error as error:
            # Only a lost connection, or an outcome that is said to be unknown, leaves it open.
            if error.sqlstate not in (None, "40003"):
                self.possible[table].remove(batch)
            raise
        self.acknowledged[table].add(batch)

    def read(self, database, table):
        earlier = set(self.acknowledged[table])
        self.check(table, earlier, database.rows(f"SELECT batch, count(*), sum(n) FROM {table} GROUP BY batch"))

    def check(self, table, required, rows):
        assert required <= {batch for batch, *_ in rows} <= set(self.possible[table])
        assert all(tuple(rest) == (ROWS_PER_BATCH, sum(range(ROWS_PER_BATCH + 1))) for _, *rest in rows)

    def watch(self, _, table):
        with suppress(httpx2.HTTPError):
            loaded = httpx2.get(f"{self.catalog_url}/v1/namespaces/public/tables/{table}").raise_for_status().json()
            for snapshot in loaded["metadata"]["snapshots"]:
                if job := snapshot["summary"].get("tidegate.event"):
                    self.commits[job].add(snapshot["snapshot-id"])

    def await_service(self):
        """Until every router has written and read, and maintenance has committed."""
        self.served, commits, deadline = set(), len(self.commits), time.monotonic() + 180
        wanted = {(router.database.port, step) for router in self.routers() for step in ("write", "read")}
        while not (wanted <= self.served and len(self.commits) > commits):
            assert not self.faults and time.monotonic() < deadline, (
                self.faults,
                wanted - self.served,
                self.errors[-3:],
            )
            time.sleep(0.1)

    def await_error(self, text):
        self.errors = []

        def one_names_it():
            assert any(text in error for error in self.errors), self.errors

        eventually(one_names_it)

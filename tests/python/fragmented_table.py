"""A table written in 100 unsorted commits, and the other tools' part in querying and checking it."""

import random
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
from adbc_driver_flightsql import dbapi
from pyiceberg.expressions import EqualTo

from shared_catalog import assert_equal, open_catalog

COMMITS = 100
ROWS_PER_COMMIT = 1000
CUSTOMERS = 5000
SCHEMA = pa.schema(
    [("id", pa.int64()), ("token", pa.int64()), ("customer", pa.int64()), ("amount", pa.decimal128(9, 2))]
)
QUERY = "SELECT count(*), sum(amount) FROM shop.sales WHERE customer = {}"


def generate_rows():
    chance = random.Random(1)
    return [
        {
            "id": row,
            "token": chance.getrandbits(63),
            "customer": chance.randrange(CUSTOMERS),
            "amount": Decimal(chance.randrange(100_000)).scaleb(-2),
        }
        for row in range(COMMITS * ROWS_PER_COMMIT)
    ]


ROWS = generate_rows()


def rows_of(customer):
    return [row for row in ROWS if row["customer"] == customer]


def answer(customer):
    rows = rows_of(customer)
    return len(rows), sum(row["amount"] for row in rows)


def read(scan):
    return scan.to_arrow().sort_by("id").to_pylist()


def share_skipped(scan):
    return 1 - sum(task.file.record_count for task in scan.plan_files()) / len(ROWS)


def write():
    catalog = open_catalog()
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.sales", SCHEMA)
    for start in range(0, len(ROWS), ROWS_PER_COMMIT):
        table.append(pa.Table.from_pylist(ROWS[start : start + ROWS_PER_COMMIT], SCHEMA))
    assert_equal(len(table.snapshots()), COMMITS, "snapshots")
    assert_equal(share_skipped(table.scan(EqualTo("customer", 2501))), 0, "rows skipped before compaction")


def query_with_psql(address):
    customers = range(0, CUSTOMERS, 200)
    commands = [f"--command={QUERY.format(customer)}" for customer in customers]
    psql = ["psql", "--no-psqlrc", "--no-align", "--tuples-only", f"postgresql://tester@{address}/lake", *commands]
    lines = subprocess.run(psql, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    assert_equal(lines, ["{}|{}".format(*answer(customer)) for customer in customers], "psql")


def query_with_adbc(address):
    with dbapi.connect(f"grpc://{address}", autocommit=True) as connection, connection.cursor() as cursor:
        for customer in range(100, CUSTOMERS, 200):
            cursor.execute(QUERY.format("$1"), (customer,))
            assert_equal(cursor.fetchall(), [answer(customer)], f"customer {customer}")


def check_compacted():
    table = open_catalog().load_table("shop.sales")
    assert_equal(table.current_snapshot().summary.operation.value, "replace", "the last operation")
    assert read(table.scan()) == ROWS, "the rows have changed"
    # No query has asked for any of these.
    for customer in [1, 777, 2501, 3333, CUSTOMERS - 1]:
        scan = table.scan(EqualTo("customer", customer))
        assert share_skipped(scan) >= 0.9, f"customer {customer}: only {share_skipped(scan):.0%} of rows are skipped"
        assert_equal(read(scan), rows_of(customer), f"customer {customer}")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

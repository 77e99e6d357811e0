"""PyIceberg on the served catalog, or on the database behind it. Usage: STEP URI [ARGUMENT...]"""

import random
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from pyiceberg import exceptions
from pyiceberg.catalog import load_catalog
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import StringType

from shared_catalog import assert_equal


@contextmanager
def raises(exception):
    try:
        yield
    except exception:
        return
    raise AssertionError(f"expected {exception.__name__}")


def rows(*ids):
    return pa.table({"id": pa.array(ids, pa.int64())})


def ids(scan):
    return sorted(scan.to_arrow()["id"].to_pylist())


def connect(_catalog):
    """Opening a SQL catalog creates its tables."""


def read(catalog):
    print(*ids(catalog.load_table("s.t").scan()), sep="\n")


def append(catalog, writer, writers, appends):
    """Every attempt has a row of its own, so a commit that was refused but landed shows too."""
    table = catalog.load_table("s.t")
    Path(f"ready-{writer}").touch()
    deadline = time.monotonic() + 300
    while len(list(Path().glob("ready-*"))) < int(writers):
        assert time.monotonic() < deadline, "the other writers did not start"
        time.sleep(0.02)
    left = int(appends)
    for row in range(int(writer) * 1000, int(writer) * 1000 + 1000):
        try:
            table.append(rows(row))
            print("committed", row)
            left -= 1
        except exceptions.CommitFailedException:
            print("conflict")
            time.sleep(random.uniform(0, 0.5))
            table.refresh()
        if not left:
            return


def tour_namespaces(catalog):
    catalog.create_namespace("shop", {"owner": "a", "old": "b"})
    catalog.create_namespace(("shop", "far east"))
    with raises(exceptions.NamespaceAlreadyExistsError):
        catalog.create_namespace("shop")
    assert_equal(catalog.list_namespaces("shop"), [("shop", "far east")], "nested namespaces")
    summary = catalog.update_namespace_properties("shop", {"old", "never"}, {"owner": "c"})
    assert_equal((summary.removed, summary.missing), (["old"], ["never"]), "the summary")
    properties = {"owner": "c", "location": f"file://{Path.cwd()}/warehouse/shop"}
    assert_equal(catalog.load_namespace_properties("shop"), properties, "properties")
    with raises(exceptions.NamespaceNotEmptyError):
        catalog.drop_namespace("shop")
    assert catalog.namespace_exists("shop") and not catalog.namespace_exists("absent")


def tour_table(catalog, version):
    name, renamed = f"shop.v{version}", ("shop", "far east", "a+b")
    table = catalog.create_table(name, rows().schema, properties={"format-version": version})
    with raises(exceptions.TableAlreadyExistsError):
        catalog.create_table(name, rows().schema)
    table.append(rows(1, 2))
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "first").commit()
    table.append(rows(3))
    second = table.current_snapshot().snapshot_id
    with table.update_spec() as spec:
        spec.add_identity("id")
    with table.update_schema() as schema:
        schema.add_column("note", StringType())
    table.delete("id = 1")
    table.maintenance.expire_snapshots().by_id(second).commit()

    catalog.rename_table(name, renamed)
    assert not catalog.table_exists(name)
    assert_equal(catalog.list_tables(renamed[:2]), [renamed], "tables")
    table = catalog.load_table(renamed)
    assert_equal((table.format_version, table.snapshot_by_id(second)), (int(version), None), "the version and expiry")
    assert_equal(ids(table.scan()), [2, 3], "rows")
    assert_equal(ids(table.scan().use_ref("first")), [1, 2], "the tag's rows")
    catalog.drop_table(renamed)
    assert_equal(ids(catalog.register_table(name, table.metadata_location).scan()), [2, 3], "registered rows")
    with raises(exceptions.ForbiddenError):
        catalog.purge_table(name)


def tour(catalog):
    tour_namespaces(catalog)
    for version in "12":
        tour_table(catalog, version)
    data = pa.table({"id": [1], "note": ["staged"]})
    with catalog.create_table_transaction("shop.staged", rows().schema) as transaction:
        with transaction.update_schema() as schema:
            schema.add_column("note", StringType())
        transaction.append(data)
        with transaction.update_spec() as spec:
            spec.add_field("id", BucketTransform(4))
        assert not catalog.table_exists("shop.staged")
    assert_equal(catalog.load_table("shop.staged").scan().to_arrow().to_pylist(), data.to_pylist(), "staged rows")

    table = catalog.create_table("shop.purged", rows().schema)
    table.append(rows(1))
    catalog.purge_table("shop.purged")
    assert_equal(list(Path(table.location().removeprefix("file://")).rglob("*.*")), [], "purged files")
    with raises(exceptions.NoSuchTableError):
        catalog.load_table("shop.purged")
    catalog.drop_namespace(("shop", "far east"))


if __name__ == "__main__":
    step, uri, *arguments = sys.argv[1:]
    steps = {"append": append, "connect": connect, "read": read, "tour": tour}
    steps[step](load_catalog("lake", type="rest" if uri.startswith("http") else "sql", uri=uri), *arguments)

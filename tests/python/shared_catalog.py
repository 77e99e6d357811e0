"""PyIceberg's view of a test's lake. Scripts run in the folder that holds it."""

from pathlib import Path

from pyiceberg.catalog.sql import SqlCatalog


def open_catalog():
    folder = Path.cwd()
    return SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}/warehouse")


def assert_equal(found, expected, subject):
    assert found == expected, f"{subject}: found {found!r}, expected {expected!r}"

"""Tables partitioned by each transform, in both format versions, for tidegate to insert into."""

import sys
from datetime import UTC, date, datetime
from decimal import Decimal

from pyiceberg.expressions import EqualTo, IsNull
from pyiceberg.expressions.literals import literal
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import parse_transform
from pyiceberg.types import (
    DateType,
    DecimalType,
    IntegerType,
    LongType,
    NestedField,
    StringType,
    TimestampType,
    TimestamptzType,
)

from shared_catalog import assert_equal, open_catalog

SCHEMA = Schema(
    NestedField(1, "id", IntegerType()),
    NestedField(2, "big", LongType()),
    NestedField(3, "price", DecimalType(9, 2)),
    NestedField(4, "label", StringType()),
    NestedField(5, "day", DateType()),
    NestedField(6, "local", TimestampType()),
    NestedField(7, "instant", TimestamptzType()),
)
TRANSFORMS = {
    "identity": ["big", "price", "label", "day", "local", "instant"],
    "bucket[7]": ["id", "big", "price", "label", "day", "instant"],
    "truncate[3]": ["id", "big", "price", "label"],
    "year": ["day", "instant"],
    "month": ["day", "local"],
    "day": ["day", "instant"],
    "hour": ["local", "instant"],
    "void": ["label"],
}
TABLES = {
    f"parts.v{version}_{transform.split('[')[0]}_{column}": (version, transform, column)
    for version in (1, 2)
    for transform, columns in TRANSFORMS.items()
    for column in columns
}


def row(key, big, price, label, moment):
    values = [key, big, Decimal(price), label, date(*moment[:3]), datetime(*moment), datetime(*moment, tzinfo=UTC)]
    return dict(zip(SCHEMA.column_names, values, strict=True))


# Transforms go wrong below zero, before 1970, and on text that is not ASCII or not fit for a path.
ROWS = [
    row(-1, -4, "-0.01", "a/b c=%2F?#", (1969, 12, 31, 23, 59, 59, 999999)),
    row(0, 0, "0.00", "", (1970, 1, 1, 0, 0, 0, 0)),
    row(34, 5_000_000_000, "14.20", "größe", (2024, 2, 29, 13, 30, 0, 1)),
    dict.fromkeys(SCHEMA.column_names) | {"id": 35},
]


def as_sql(value):
    return "NULL" if value is None else f"'{value}'"


def create():
    """Prints the statement that fills each table."""
    catalog = open_catalog()
    catalog.create_namespace("parts")
    values = ", ".join(f"({', '.join(map(as_sql, row.values()))})" for row in ROWS)
    for name, (version, transform, column) in TABLES.items():
        field = PartitionField(SCHEMA.find_field(column).field_id, 1000, parse_transform(transform), "part")
        properties = {"format-version": str(version)}
        catalog.create_table(name, SCHEMA, partition_spec=PartitionSpec(field), properties=properties)
        print(f"INSERT INTO {name} VALUES {values}")


def check():
    catalog = open_catalog()
    for name, (version, transform, column) in TABLES.items():
        table = catalog.load_table(name)
        assert_equal(table.format_version, version, name)
        assert_equal(table.scan().to_arrow().sort_by("id").to_pylist(), ROWS, name)

        column_type = SCHEMA.find_type(column)
        partition_of = parse_transform(transform).transform(column_type)
        stored = [None if row[column] is None else literal(row[column]).to(column_type).value for row in ROWS]
        partitions = {task.file.partition[0] for task in table.scan().plan_files()}
        assert_equal(partitions, set(map(partition_of, stored)), f"partitions of {name}")

        for expected in ROWS:
            test = IsNull(column) if expected[column] is None else EqualTo(column, expected[column])
            assert_equal(table.scan(test).to_arrow().to_pylist(), [expected], f"{name} where {test}")


if __name__ == "__main__":
    globals()[sys.argv[1]]()

"""Reads the table of every type that tidegate made, and appends to it."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
from pyiceberg.expressions import EqualTo, IsNull

from shared_catalog import assert_equal, open_catalog

COLUMNS = {
    "flag": ("boolean", True),
    "small": ("int", -32768),
    "whole": ("int", 2147483647),
    "big": ("long", -9223372036854775807),
    "single": ("float", 1.5),
    "wide": ("double", -2.25),
    "price": ("decimal(9, 2)", Decimal("-12.34")),
    "huge": ("decimal(38, 10)", Decimal("1234567890123456789012345678.0123456789")),
    "label": ("string", "größer als sechzehn Zeichen"),
    "blob": ("binary", b"\x00\xff"),
    "day": ("date", date(1969, 12, 31)),
    "clock": ("time", time(23, 59, 59, 999999)),
    "local": ("timestamp", datetime(2024, 2, 29, 1, 2, 3, 456789)),
    "instant": ("timestamptz", datetime(2024, 2, 28, 23, 2, 3, tzinfo=UTC)),
    "token": ("uuid", UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")),
    "numbers": ("list<int>", [1, None, 3]),
}

catalog = open_catalog()
assert_equal(catalog.list_tables("made"), [("made", "every_type")], "tables")
table = catalog.load_table("made.every_type")
types = {field.name: str(field.field_type) for field in table.schema().fields}
assert_equal(types, {"id": "int"} | {name: kind for name, (kind, _) in COLUMNS.items()}, "types")
assert table.schema().find_field("id").required

rows = table.scan().to_arrow().sort_by("id")
values = {name: value for name, (_, value) in COLUMNS.items()}
assert_equal(rows.to_pylist(), [{"id": 1} | values, {"id": 2} | dict.fromkeys(COLUMNS)], "rows")

# Wrong bounds or null counts would make the planner skip the file.
for name in COLUMNS.keys() - {"numbers"}:
    for test in [EqualTo(name, values[name]), IsNull(name)]:
        assert_equal(len(list(table.scan(test).plan_files())), 1, f"files for {test}")

table.append(rows.set_column(0, rows.schema.field("id"), pa.array([3, 4], pa.int32())))

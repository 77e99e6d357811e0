"""Runs SQL on Spark, Trino or tidegate, and writes values so that equal values have equal text, whoever gave them.

Each line of input is {"engine", "sql"}, and each line of output is {"rows"} or {"error"}. Sessions last until the end.
"""

import json
import sys
from datetime import UTC, datetime
from functools import cache
from uuid import UUID

import trino
from adbc_driver_flightsql import dbapi
from pyspark.sql import SparkSession

SPARK, TRINO, FLIGHT, CATALOG = sys.argv[1:]


def text(value):
    match value:
        case None:
            return "NULL"
        case str() | UUID():
            return json.dumps(str(value), ensure_ascii=False)
        # Arrow carries a UUID as 16 bytes, and Spark as a string.
        case bytes() if len(value) == 16:
            return text(UUID(bytes=value))
        case bytes():
            return "0x" + value.hex()
        case datetime() if value.tzinfo:
            return str(value.astimezone(UTC))
        case list():
            return "[" + ", ".join(map(text, value)) + "]"
        case dict():
            return "{" + ", ".join(sorted(f"{text(key)}: {text(item)}" for key, item in value.items())) + "}"
        case _:
            return str(value)


def rows_of(table):
    return zip(*(column.to_pylist(maps_as_pydicts="strict") for column in table.columns), strict=True)


@cache
def spark_session():
    return SparkSession.builder.remote(SPARK).create()


@cache
def trino_cursor():
    return trino.dbapi.connect(TRINO, user="tester", catalog="lake", timezone="UTC").cursor()


@cache
def tidegate_connection():
    return dbapi.connect(FLIGHT, db_kwargs={"adbc.flight.sql.rpc.call_header.catalog": CATALOG}, autocommit=True)


def ask_spark(sql):
    # A command has already run when `sql` returns, and fetching its result would cost two more round trips.
    result = spark_session().sql(sql)
    return rows_of(result.toArrow()) if sql.startswith("SELECT") else []


def ask_trino(sql):
    return trino_cursor().execute(sql).fetchall()


def ask_tidegate(sql):
    with tidegate_connection().cursor() as cursor:
        cursor.execute(sql)
        return rows_of(cursor.fetch_arrow_table())


for line in sys.stdin:
    request = json.loads(line)
    ask = {"Spark": ask_spark, "Trino": ask_trino, "Tidegate": ask_tidegate}[request["engine"]]
    try:
        reply = {"rows": [[text(value) for value in row] for row in ask(request["sql"])]}
    except Exception as error:
        reply = {"error": f"{type(error).__name__}: {error}"[:3000]}
    print(json.dumps(reply), flush=True)

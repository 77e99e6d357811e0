"""One way to log in and ask on each frontend."""

from contextlib import contextmanager

import adbc_driver_flightsql.dbapi
import adbc_driver_manager
import psycopg
import pymysql

import agents
from servers import HOST, PASSWORD, USER

FRONTENDS = ["postgres", "flight", "mysql"]
FAILURES = (psycopg.Error, adbc_driver_manager.Error, pymysql.Error, agents.ToolError)


def flight(server, user=USER, password=PASSWORD, authority=None, **options):
    if authority:
        options["adbc.flight.sql.client_option.tls_root_certs"] = authority.read_text()
    if user:
        options.update(username=user, password=password)
    url = f"grpc{'+tls' if authority else ''}://{HOST}:{server.ports['flight']}"
    return adbc_driver_flightsql.dbapi.connect(url, db_kwargs=options, autocommit=True)


def mysql(server, user=USER, password=PASSWORD, authority=None, **options):
    options.update({"ssl_ca": str(authority), "ssl_verify_identity": True} if authority else {"ssl_disabled": True})
    options.setdefault("autocommit", True)
    return pymysql.connect(host=HOST, port=server.ports["mysql"], user=user, password=password, **options)


def postgres(server, user=USER, password=PASSWORD, authority=None):
    tls = {"sslmode": "verify-full", "sslrootcert": str(authority)} if authority else {"sslmode": "disable"}
    return server.database.connect(user=user, password=password, **tls)


@contextmanager
def session(frontend, server, *login, **options):
    """Gives a function from SQL to rows."""
    if frontend == "mcp":
        with agents.agent(server, "http", *login, **options) as agent:
            yield agent.rows
        return
    with globals()[frontend](server, *login, **options) as connection:

        def ask(sql):
            with connection.cursor() as cursor:
                if frontend == "postgres" and sql.startswith("COPY"):
                    with cursor.copy(sql) as copy:
                        return list(copy) if "STDOUT" in sql else []
                cursor.execute(sql)
                return [tuple(row) for row in cursor.fetchall()] if cursor.description else []

        yield ask


def ask_once(frontend, server, sql, *login, **options):
    with session(frontend, server, *login, **options) as ask:
        return ask(sql)

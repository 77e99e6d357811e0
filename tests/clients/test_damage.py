"""Seeded fuzzing of all that tidegate parses and decodes, and a full disk. `TIDEGATE_TEST_SEEDS` sets the runs."""

import os
import random
import re
import socket
import struct
import zlib
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

import servers
from servers import HOST
from wire import SYNC, Wire, bind, describe, execute, message, parse, query

SEEDS = range(int(os.environ.get("TIDEGATE_TEST_SEEDS", "300")))
CORPUS = Path(__file__).parents[1] / "corpus"
EDGES = [b"\0", b"\xff" * 4, b"\x7f\xff\xff\xff", b"\x80\0\0\0", b"\xff" * 9 + b"\1", "é".encode(), b"9" * 40]
EDGES += [bytes([sign]) for sign in b"'\"\\{}[](),.-+:e$?%\n\t"]
VALUES = {
    "int2": "-12",
    "int8": "9007199254740993",
    "numeric(20, 5)": "-12345.678e2",
    "float8": "1.5e-300",
    "bool": "true",
    "date": "2024-02-29",
    "time": "23:59:59.999999",
    "timestamp": "Jan 8 1999 04:05:06.789 PM",
    "timestamptz": "2024-03-31T02:30:00+05:30",
    "uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
    "bytea": "\\x00ff10",
    "text[]": '{a,"b c",NULL}',
    "int4[]": "{1,2,3}",
    "interval": "1 year 2 mons -3 days 04:05:06.7",
}
STORED = {kind: value for kind, value in VALUES.items() if kind != "interval"}
NO_CACHES = "[cache]\nresults = 0\nplans = 0\nmetadata = 0\nfooters = 0\ndeletes = 0\n"


def mutated(data, seed):
    chance, data = random.Random(seed), bytearray(data)
    for _ in range(chance.randint(1, 3)):
        start, other = chance.randint(0, len(data)), chance.randint(0, len(data))
        piece = chance.choice([chance.choice(EDGES), chance.randbytes(1), data[other : other + 8], b""])
        data[start : start + chance.choice([len(piece), len(piece), 0, 2])] = piece
    return bytes(data)


@pytest.fixture
def target(tmp_path):
    """A server that must still answer afterwards, and in whose own code nothing may have panicked."""
    with (tmp_path / "log").open("w") as log, servers.tidegate(tmp_path, NO_CACHES, stderr=log) as server:
        columns = ", ".join(f"'{value}'::{kind} AS c{at}" for at, (kind, value) in enumerate(STORED.items()))
        server.database.run(f"CREATE TABLE every AS SELECT {columns} FROM generate_series(1, 50)")
        yield server
        assert server.database.rows("SELECT 1") == [(1,)]
    places = re.findall(r"panicked at (.*\n.*)", (tmp_path / "log").read_text())
    assert [place for place in places if "/registry/" not in place] == []


def statements(text):
    return re.findall(r"^(?:query|statement).*\n((?:(?!----).+\n)+)", text, re.MULTILINE)


def test_sql(target):
    corpus = [sql for path in sorted(CORPUS.rglob("*.slt")) for sql in statements(path.read_text())]
    for sql in statements((CORPUS / "tables.slt").read_text()):
        with suppress(psycopg.Error):
            target.database.run(sql)
    words, outcomes = [word for sql in corpus for word in sql.split()], set()
    with closing(Wire(target.database, statement_timeout="5s")) as wire:
        for seed in SEEDS:
            chance = random.Random(seed)
            parts = chance.choice(corpus).split()
            parts[chance.randrange(len(parts))] = chance.choice(words)
            for sql in (" ".join(parts).encode(), mutated(chance.choice(corpus).encode(), seed)):
                replies = wire.send(message(b"Q", sql + b"\0"), query("ROLLBACK"))
                assert wire.send()[-1] == "Z I", sql
                outcomes.add(replies[-2][0])
    assert outcomes >= {"C", "E"}


def binary_forms(server):
    with server.database.connect() as connection:
        for kind, value in VALUES.items():
            yield (
                kind,
                connection.pgconn.exec_params(f"SELECT '{value}'::{kind}".encode(), [], result_format=1).get_value(
                    0, 0
                ),
            )


def test_values_as_text_and_binary(target):
    with closing(Wire(target.database)) as wire:
        for kind, whole in binary_forms(target):
            wire.send(parse(f"SELECT ($1::{kind})::text", kind), SYNC)
            for seed in SEEDS:
                value = mutated(whole if seed % 2 else VALUES[kind].encode(), seed)
                assert wire.send(bind(value, statement=kind, binary=seed % 2), execute(), SYNC)[-1] == "Z I", (
                    kind,
                    value,
                )


@pytest.mark.parametrize("form", ["text", "csv", "binary"])
def test_copy(target, form):
    with target.database.connect() as connection, closing(Wire(target.database)) as wire:
        with connection.cursor().copy(f"COPY (SELECT * FROM every LIMIT 2) TO STDOUT (FORMAT {form})") as copy:
            whole = b"".join(map(bytes, copy))
        for seed in SEEDS:
            wire.send(query(f"BEGIN; COPY every FROM STDIN (FORMAT {form})"), until="G")
            wire.send(message(b"d", mutated(whole, seed)), message(b"c"))
            assert wire.send(query("ROLLBACK"))[-1] == "Z I", seed


def converse(port, data, patience):
    """The server may be waiting for the rest of a message whose length was changed."""
    with socket.create_connection((HOST, port)) as connection, suppress(ConnectionError, TimeoutError):
        connection.sendall(data + message(b"X"))
        connection.settimeout(patience)
        return b"".join(iter(lambda: connection.recv(65536), b""))
    return b""


def test_postgres_messages(target):
    start = message(b"", struct.pack("!i", 196608) + b"user\0u\0options\0-c a.b=c\0\0")
    parts = [parse("SET a.b = 1", "s", [23]), bind(b"1", statement="s"), describe(b"S", "s"), execute(rows=1), SYNC]
    assert b"SET\0" in converse(target.ports["postgres"], start + b"".join(parts), patience=60)
    for seed in SEEDS:
        converse(target.ports["postgres"], mutated(start + b"".join(parts), seed), patience=0.03)


def test_mysql_packets(target):
    def packet(body, sequence=0):
        return struct.pack("<I", len(body) | sequence << 24) + body

    def exchange(login, commands, is_whole=False):
        with (
            socket.create_connection((HOST, target.ports["mysql"])) as connection,
            connection.makefile("rb") as replies,
        ):
            connection.sendall(packet(login, 1) + b"".join(map(packet, commands)) + packet(b"\1"))
            connection.settimeout(10 if is_whole else 0.2)
            with suppress(ConnectionError, TimeoutError):
                return replies.read()
        return b""

    login = struct.pack("<IIB23x", 0x188200, 1 << 24, 45) + b"u\0\0caching_sha2_password\0\x08\3key\3one"
    moment = b"\x0b\xe8\x07\2\x1d\1\2\3\4\0\0\0"
    commands = [
        b"\3SELECT `a`, 'it\\'s', x'41', @@version /*! , 1 */ FROM (SELECT 7654321 AS a) s # end",
        b"\3SET NAMES utf8mb4, @@session.sql_select_limit = 5",
        b"\3SHOW FULL COLUMNS FROM every LIKE 'c%'",
        b"\x16SELECT ?::timestamp, ?::numeric(9, 2), ?::time",
        b"\x18\1\0\0\0\1\x001.5",
        b"\x17\1\0\0\0\1\1\0\0\0\0\1\x0c\0\xf6\0\x0b\0" + moment + b"\x08\0\0\0\0\0\1\2\3",
        b"\x1c\1\0\0\0\1\0\0\0",
    ]
    assert b"\x077654321" in exchange(login, commands, is_whole=True)
    for seed in SEEDS:
        changed = seed % (len(commands) + 1)
        parts = [mutated(part, seed) if at == changed else part for at, part in enumerate([login, *commands])]
        exchange(parts[0], parts[1:])


def avro_number(number):
    zigzag, encoded = number << 1, b""
    while zigzag > 127:
        encoded, zigzag = encoded + bytes([zigzag & 127 | 128]), zigzag >> 7
    return encoded + bytes([zigzag])


def mutated_inside(avro, seed):
    """Changes the one block of a file before it is compressed, or the change would end at the codec."""
    header, block, _ = avro.split(avro[-16:])
    stored = re.fullmatch(rb"([\x80-\xff]*.)[\x80-\xff]*.(.*)", block, re.DOTALL)
    if b"deflate" in header:
        records = zlib.compress(mutated(zlib.decompress(stored[2], -15), seed), wbits=-15)
    else:
        records = mutated(stored[2], seed)
    return avro[-16:].join([header, stored[1] + avro_number(len(records)) + records, b""])


@contextmanager
def holding(path, data):
    whole = path.read_bytes()
    path.write_bytes(data)
    yield
    path.write_bytes(whole)


@pytest.mark.parametrize("pattern", ["*.parquet", "snap-*.avro", "[!s]*.avro"])
def test_files(target, pattern):
    (path,), refusals = (target.folder / "warehouse").rglob(pattern), 0
    whole = path.read_bytes()
    with closing(Wire(target.database)) as wire:
        for seed in SEEDS:
            with holding(path, (mutated_inside if seed % 2 and path.suffix == ".avro" else mutated)(whole, seed)):
                replies = wire.send(query("SELECT * FROM every WHERE c1 > 0"))
            assert replies[-1] == "Z I", seed
            refusals += replies[-2][0] == "E"
    assert refusals and target.database.rows("SELECT count(c1) FROM every") == [(50,)]


def test_an_avro_schema_that_doubles_at_each_level_is_refused(target):
    record = '{{"name":"f{0}","type":{{"type":"record","name":"r{0}","fields":[{1}]}}}}'
    fields = [record.format(0, "")]
    fields += [record.format(n + 1, f'{{"name":"a","type":"r{n}"}},{{"name":"b","type":"r{n}"}}') for n in range(80)]
    schema = f'{{"type":"record","name":"all","fields":[{",".join(fields)}]}}'.encode()
    header = b"Obj\1\2\x16avro.schema" + avro_number(len(schema)) + schema + b"\0"
    (path,) = (target.folder / "warehouse").rglob("snap-*.avro")
    with (
        holding(path, header + bytes(16) + b"\2\2\0" + bytes(16)),
        pytest.raises(psycopg.Error, match="schema is invalid"),
    ):
        target.database.rows("SELECT * FROM every")


def test_a_full_disk_fails_writes_and_loses_nothing(tmp_path):
    # The small disk is mounted for the server alone, and holds its catalog, its state and its files.
    (disk := tmp_path / "disk").mkdir()
    catalog = f"type = 'sql'\nuri = 'sqlite://{disk}/catalog.db'\nwarehouse = '{disk}/warehouse'"
    toml = f"[state]\nurl = 'sqlite://{disk}/state.db'\n[catalogs.lake]\n{catalog}\n[maintenance]\ninterval = '100ms'\n"
    toml += "[policy]\nmode = 'auto'\nquiet_period = '0s'"
    mount = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=32m none disk && exec "$@"',
        "-",
    ]
    with servers.tidegate(tmp_path, toml, role="all", through=mount) as server:
        server.database.run("CREATE TABLE t (a int)", *["INSERT INTO t VALUES (1)"] * 3)
        filler = Path(f"/proc/{server.process.pid}/root{disk}/filler")
        with pytest.raises(OSError, match="No space"), filler.open("wb", buffering=0) as output:
            while output.write(bytes(4096)):
                pass
        for _ in range(20):
            with pytest.raises(psycopg.Error, match="No space left|disk is full"):
                server.database.run("INSERT INTO t VALUES (100)")
            assert server.database.rows("SELECT sum(a) FROM t") == [(3,)]
        filler.unlink()
        server.database.run("INSERT INTO t VALUES (1)")
        assert server.database.rows("SELECT sum(a) FROM t") == [(4,)]

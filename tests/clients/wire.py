"""The Postgres protocol, message by message, for what no driver lets a test choose."""

import socket
import struct


def text(value):
    return value.encode() + b"\0"


def message(tag, body=b""):
    return tag + struct.pack("!i", len(body) + 4) + body


def query(sql):
    return message(b"Q", text(sql))


def parse(sql, name="", types=()):
    return message(b"P", text(name) + text(sql) + struct.pack(f"!h{len(types)}i", len(types), *types))


def bind(*values, portal="", statement="", binary=False):
    encoded = b"".join(struct.pack("!i", len(value)) + value for value in values)
    return message(
        b"B", text(portal) + text(statement) + struct.pack("!3h", 1, binary, len(values)) + encoded + b"\0\0"
    )


def describe(kind=b"P", name=""):
    return message(b"D", kind + text(name))


def execute(portal="", rows=0):
    return message(b"E", text(portal) + struct.pack("!i", rows))


def close(kind, name):
    return message(b"C", kind + text(name))


SYNC, FLUSH = message(b"S"), message(b"H")


class Wire:
    def __init__(self, database, version=196608, **parameters):
        self.socket = socket.create_connection((database.host, database.port))
        self.input = self.socket.makefile("rb")
        # The latest with each tag.
        self.bodies = {}
        pairs = {"user": database.user, "database": database.name, **parameters}
        body = struct.pack("!i", version) + b"".join(text(name) + text(value) for name, value in pairs.items()) + b"\0"
        self.greeting = self.send(message(b"", body))

    def close(self):
        self.input.close()
        self.socket.close()

    def cancel(self, database):
        with socket.create_connection((database.host, database.port)) as second:
            second.sendall(message(b"", struct.pack("!i", 80877102) + self.bodies["K"]))
            second.recv(1)

    def send(self, *messages, until="Z"):
        """The replies, each in short, up to one with the tag `until` or the end of the connection."""
        self.socket.sendall(b"".join(messages))
        replies = []
        while header := self.input.read(5):
            tag, body = chr(header[0]), self.input.read(int.from_bytes(header[1:]) - 4)
            self.bodies[tag] = body
            replies.append(in_short(tag, body))
            if replies[-1][0] == until:
                break
        return replies


def in_short(tag, body):
    if tag in "EN":
        return f"{tag} {next(field[1:] for field in body.split(bytes(1)) if field.startswith(b'C')).decode()}"
    if tag in "CZS":
        return f"{tag} {body.rstrip(bytes(1)).replace(bytes(1), b'=').decode()}"
    if tag == "D":
        # Only a row of one column is readable.
        return f"D {body[6:].decode(errors='replace')}"
    if tag == "t":
        return " ".join(["t", *(str(oid) for (oid,) in struct.iter_unpack("!i", body[2:]))])
    return tag

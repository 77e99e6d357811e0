"""The command line: `up` and `down`."""

import argparse
import fcntl
import os
import sys

from . import RigError, descriptions, process, servers
from .layout import REST_URL, RIG


def up(catalog_url: str | None) -> None:
    url = catalog_url or REST_URL
    # The REST catalog keeps its tables in the first two. The engines ask for it only when a query does.
    for stage in ([servers.minio(), servers.postgres()], [servers.rest(), servers.trino(url), servers.spark(url)]):
        for server in stage:
            process.start(server)
        for server in stage:
            process.wait_until_ready(server)
    (RIG / "tidegate.toml").write_text(descriptions.tidegate_toml(url))
    (RIG / "rig.json").write_text(descriptions.rig_json())
    if catalog_url:
        print(descriptions.engines_toml(), end="")
    print(f"the rig is up; its config is {RIG / 'tidegate.toml'}", file=sys.stderr)


def down() -> None:
    (RIG / "rig.json").unlink(missing_ok=True)
    for name in ("spark", "trino", "rest", "postgres", "minio"):
        process.stop(name)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Runs MinIO, Postgres, an Iceberg REST catalog, Trino and Spark on loopback.",
        epilog="TIDEGATE_TOOLS is where they are installed, TIDEGATE_RIG where they keep their data and logs, and "
        "TIDEGATE_RIG_PORT the first of their five ports.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("up", help="install and start whatever is not running").add_argument(
        "--catalog", metavar="URL", help="point the engines at this REST catalog, and print their tidegate settings"
    )
    commands.add_parser("down", help="stop the servers, and keep their data")
    arguments = parser.parse_args()

    # Under root, Postgres runs as another user, who must be able to read its programs.
    os.umask(0o022)
    try:
        RIG.mkdir(parents=True, exist_ok=True)
        with (RIG / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if arguments.command == "up":
                up(arguments.catalog)
            else:
                down()
    except (RigError, OSError) as error:
        sys.exit(f"rig: {error}")

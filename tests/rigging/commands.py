"""The command line: `up`, `down` and `spare-trino`."""

import argparse
import fcntl
import os
import sys
from pathlib import Path

from . import RigError, descriptions, process, servers
from .layout import REST_URL, RIG


def up(catalog_url: str | None, full_jit: bool, has_engines: bool) -> None:
    url = catalog_url or REST_URL
    engines = [servers.trino(url, full_jit), servers.spark(url, full_jit)] if has_engines else []
    # The REST catalog keeps its tables in the first two. The engines ask for it only when a query does.
    for stage in ([servers.minio(), servers.postgres()], [servers.rest(), *engines]):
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


def spare_trino(folder: Path, port: int, catalog_url: str, events_url: str) -> None:
    if folder.exists():
        raise RigError(f"{folder} exists, and the spare Trino needs a new folder")
    process.become(servers.trino(catalog_url, full_jit=False, folder=folder, port=port, events_url=events_url), folder)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Runs MinIO, Postgres, an Iceberg REST catalog, Trino and Spark on loopback.",
        epilog="TIDEGATE_TOOLS is where they are installed, TIDEGATE_RIG where they keep their data and logs, and "
        "TIDEGATE_RIG_PORT the first of their six ports.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    start = commands.add_parser("up", help="install and start whatever is not running")
    start.add_argument(
        "--catalog", metavar="URL", help="point the engines at this REST catalog, and print their tidegate settings"
    )
    start.add_argument("--full-jit", action="store_true", help="let the engines' JVMs optimise fully, for benchmarks")
    start.add_argument("--without-engines", action="store_true", help="leave Trino and Spark out")
    spare = commands.add_parser("spare-trino", help="run one more Trino on the rig's catalog, in the foreground")
    spare.add_argument("folder", type=Path, help="a new folder for its settings")
    spare.add_argument("port", type=int)
    spare.add_argument("--catalog", metavar="URL", default=REST_URL, help="another REST catalog")
    spare.add_argument("--events", metavar="URL", default="", help="where its HTTP event listener posts")
    commands.add_parser("down", help="stop the servers, and keep their data")
    arguments = parser.parse_args()

    # Under root, Postgres runs as another user, who must be able to read its programs.
    os.umask(0o022)
    try:
        if arguments.command == "spare-trino":
            spare_trino(arguments.folder.resolve(), arguments.port, arguments.catalog, arguments.events)
        RIG.mkdir(parents=True, exist_ok=True)
        with (RIG / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if arguments.command == "up":
                up(arguments.catalog, arguments.full_jit, not arguments.without_engines)
            else:
                down()
    except (RigError, OSError) as error:
        sys.exit(f"rig: {error}")

"""The Java and Node drivers and promtool, installed on first use, and the programs that use them."""

import os
import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from servers import TOOLS

HERE = Path(__file__).parent
JARS = {
    "postgresql": "org.postgresql:postgresql:42.7.15",
    "flight": "org.apache.arrow:flight-sql-jdbc-driver:18.3.0",
    "mysql": "com.mysql:mysql-connector-j:9.7.0",
}
NODE_PACKAGES = ["pg@8.23.1", "pg-cursor@2.22.1", "mysql2@3.27.0"]


def run(command, **options):
    """Gives the output of a program that must succeed."""
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
    return done.stdout


def jar(driver):
    _, name, version = JARS[driver].split(":")
    path = TOOLS / "drivers" / f"{name}-{version}.jar"
    if not path.exists():
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy"
        run(["mvn", "--batch-mode", "--quiet", goal, f"-Dartifact={JARS[driver]}", f"-DoutputDirectory={path.parent}"])
    return path


def node_modules():
    folder = TOOLS / "drivers" / "+".join(NODE_PACKAGES)
    if not (folder / "node_modules/.package-lock.json").exists():
        run(["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", "--ignore-scripts", *NODE_PACKAGES])
    return folder / "node_modules"


def promtool():
    """From Debian's package, unpacked: installing that would start a server."""
    folder = TOOLS / "prometheus"
    path = Path(shutil.which("promtool") or folder / "usr/bin/promtool")
    if not path.exists():
        with tempfile.TemporaryDirectory() as download:
            run(["apt-get", "download", "prometheus"], cwd=download)
            run(["dpkg-deb", "--extract", next(Path(download).glob("*.deb")), folder])
    return path


def java(driver, program, *arguments):
    """Compiles and runs a class in `java/`."""
    options = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "--add-opens=java.base/java.nio=ALL-UNNAMED"]
    with tempfile.TemporaryDirectory() as classes:
        run(["javac", "-encoding", "UTF-8", "-d", classes, HERE / "java/Checks.java", HERE / f"java/{program}.java"])
        return run(["java", *options, "-cp", f"{classes}:{jar(driver)}", program, *arguments])


def node(source, *arguments):
    """Runs a CommonJS program in `node/`."""
    return run(["node", HERE / "node" / source, *arguments], env={**os.environ, "NODE_PATH": str(node_modules())})


def assert_checks_pass(output):
    """For a program that prints a line for each check: its name, a tab, and "ok" or the fault."""
    lines = output.splitlines()
    assert lines
    assert not (faults := [line for line in lines if not line.endswith("\tok")]), "\n".join(faults)


@contextmanager
def repeatedly(action):
    """Calls `action` from another thread until the block ends. One call could come before there is work to cancel."""
    ended = threading.Event()

    def keep_calling():
        while not ended.wait(0.3):
            action()

    thread = threading.Thread(target=keep_calling)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def eventually(attempt):
    """Repeats `attempt` until it no longer fails."""
    deadline = time.monotonic() + 60
    while True:
        try:
            return attempt()
        except (Exception, pytest.fail.Exception):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)

"""Installs the servers. Each function gives a folder, and fills it only if its pins have changed."""

import hashlib
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from . import RigError
from .layout import SOURCES, TOOLS

MINIO = "minio-server=2025.01.20.14.49.07"
POSTGRES = "postgresql=15.18"
TRINO = "trino-server=434"
# Trino 434 and Spark 4.1 both run on these.
JAVA_VERSIONS = ("17", "21")


def program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise RigError(f"the rig needs `{name}` on the PATH")
    return path


def run(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        raise RigError(f"`{' '.join(map(str, command))}` failed:\n{done.stdout[-4000:]}")
    return done.stdout


def once(name: str, pins: str, install: Callable[[Path], object]) -> Path:
    folder = TOOLS / f"{name}-{hashlib.sha256(pins.encode()).hexdigest()[:8]}"
    finished = folder / ".installed"
    if not finished.exists():
        print(f"installing {name}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        TOOLS.mkdir(parents=True, exist_ok=True)
        install(folder)
        finished.touch()
    return folder


def conda(name: str, package: str, *options: str) -> Path:
    def install(folder: Path) -> None:
        source = ("--override-channels", "--channel", "conda-forge")
        run(program("micromamba"), "create", "--yes", "--quiet", "--prefix", folder, *source, *options, package)

    return once(name, package, install)


def minio() -> Path:
    return conda("minio", MINIO)


def postgres() -> Path:
    return conda("postgres", POSTGRES)


def trino() -> Path:
    # Its one dependency is a JDK.
    return conda("trino", TRINO, "--no-deps")


def python() -> Path:
    """A virtual environment with the engines' clients. PySpark brings Spark itself."""
    requirements = SOURCES / "requirements.txt"

    def install(folder: Path) -> None:
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin/pip", "install", "--quiet", "--disable-pip-version-check", "--requirement", requirements)

    return once("python", requirements.read_text() + (SOURCES / "../python/requirements.txt").read_text(), install)


def jars() -> Path:
    """Holds `rest/` and `spark/`: what each of the two needs of Iceberg."""
    pom = SOURCES / "pom.xml"

    def install(folder: Path) -> None:
        run(program("mvn"), "--batch-mode", "--quiet", "--file", pom, f"-Djars={folder}", "initialize")

    return once("jars", pom.read_text(), install)


def java_home() -> Path:
    settings = run(program("java"), "-XshowSettings:properties", "-version")
    found = dict(re.findall(r"^ +(\S+) = (.*)$", settings, re.MULTILINE))
    version = found["java.specification.version"]
    if version not in JAVA_VERSIONS:
        raise RigError(f"`java` is version {version}, and the rig needs a JDK of {' or '.join(JAVA_VERSIONS)}")
    return Path(found["java.home"])

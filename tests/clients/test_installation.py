"""The commands that set a server up, and that carry its state from one place to another."""

import json
import sqlite3
import subprocess
import tomllib
import uuid
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest

import servers
from admin import fragment
from servers import binary, rig
from tools import run

ROOT = Path(__file__).parents[2]


def test_the_schema_takes_every_example_and_refuses_mistakes():
    validator = jsonschema.Draft202012Validator(json.loads(run([binary(), "settings", "--json"])))
    examples = list(ROOT.glob("config/examples/*.toml"))
    assert examples
    for example in examples:
        validator.validate(tomllib.loads(example.read_text()))
    for mistake in ("[polcy]", "policy.for.lake.mode = 'atuo'", "limits.idle_timeout = 5", "[engines.d]"):
        assert not validator.is_valid(tomllib.loads(mistake))


def test_completions_know_the_commands():
    ask = "COMP_WORDS=(tidegate state re); COMP_CWORD=2; _tidegate tidegate re state; echo ${COMPREPLY[@]}"
    assert run(["bash"], input=f"{run([binary(), 'completions', 'bash'])}\n{ask}") == "restore\n"


@pytest.mark.parametrize("catalog", ["new", "sqlite", "postgres", "rest"])
def test_a_starter_config_passes_the_check(tmp_path, catalog):
    arguments = {
        "new": [],
        "sqlite": ["sqlite://c.db", "--warehouse", 'it\'s a "folder"/', "--name", "my lake"],
        "postgres": [servers.new_database(tmp_path), "--warehouse", tmp_path],
        "rest": [f"{rig()['rest']}/"],
    }[catalog]
    run([binary(), "init", *arguments], cwd=tmp_path)
    config = tmp_path / "tidegate.toml"
    if catalog == "rest":
        storage = servers.rig_catalog().split("\n", 3)[3]
        config.write_text(config.read_text().replace("# storage.s3.endpoint", f"{storage}#"))
    assert "catalog" in run([binary(), "check"], cwd=tmp_path)
    written = config.read_text()
    again = subprocess.run([binary(), "init"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (again.returncode, config.read_text()) == (1, written) and "exists" in again.stderr


def test_a_backup_moves_a_store_to_postgres(tmp_path):
    backup = tmp_path / "backup.db"
    with servers.tidegate(tmp_path) as server:
        fragment(server.database, "t", files=6)
        server.report("maintain", "shop.t")
        server.report("policy", "set", "max_manifests=7")
        events = server.report("events")
        server.report("state", "backup", backup)
    written = backup.read_bytes()
    servers.write_config(tmp_path, f"[state]\nurl = '{servers.new_database(backup)}'")
    server.report("state", "restore", backup)
    assert backup.read_bytes() == written and server.report("events")[: len(events)] == events
    settings = {setting["key"]: setting["value"] for setting in server.report("policy", "show")["settings"]}
    assert (settings["max_manifests"], settings["paused"]) == (7, True)


def test_a_job_that_a_backup_shows_as_unfinished_loses_no_row(tmp_path):
    toml = f"[state]\nurl = 'sqlite://{tmp_path}/state.db'\n[policy]\nsnapshot_max_age = '0s'\nreader_grace = '0s'"
    with servers.tidegate(tmp_path, toml) as server, closing(sqlite3.connect(tmp_path / "state.db")) as state:
        fragment(server.database, "t", files=6)
        (compaction,) = server.report("maintain", "shop.t", "--only", "compact")["events"]
        server.database.run("INSERT INTO shop.t VALUES (0, 0, '')")
        server.report("maintain", "shop.t", "--only", "expire")

        # As it stood while the compaction was writing.
        entry = {**compaction, "id": uuid.uuid4().hex, "started": compaction["at"], "health": None}
        job = {"entry": entry, "task": {"Snapshot": {"id": compaction["snapshot_id"], "deadline": compaction["at"]}}}
        table = json.loads(state.execute("SELECT record FROM table_health").fetchone()[0])["table_uuid"]
        with state:
            state.execute("INSERT INTO jobs VALUES (?, ?, 'working', ?)", (entry["id"], table, json.dumps(job)))
        assert "deleted its 0 files" in server.report("maintain", "shop.t", "--only", "expire")["events"][0]["error"]
        assert server.database.rows("SELECT count(note) FROM shop.t") == [(601,)]


def test_the_release_archive_runs_outside_the_checkout(tmp_path):
    archive = Path(run([ROOT / "packaging/release", tmp_path, binary()]).strip())
    run(["sha256sum", "--check", f"{archive}.sha256"], cwd=tmp_path)
    run(["tar", "--extract", "--file", archive], cwd=tmp_path)
    unpacked = tmp_path / archive.name.removesuffix(".tar.gz")
    assert (unpacked / "completions/tidegate.zsh").stat().st_size and (unpacked / "docs/settings.md").exists()
    assert "warehouse lake" in run([unpacked / "tidegate", "check"], cwd=tmp_path)

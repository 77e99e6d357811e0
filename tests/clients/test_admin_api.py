"""The admin API, as a script uses it."""

import csv
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import psycopg
import pytest
from openapi_spec_validator import validate

import logins
import servers
from admin import ODD, WORKER, Api, Refused, fragment, of_table
from servers import PASSWORD
from tools import eventually

USERS = {
    "analyst": 'admin = ["*"]',
    "watcher": "viewer = true",
    "reader": 'read = ["lake"]',
    "masked": 'admin = ["*"]\nguards = ["private"]',
    "careful": 'admin = ["*"]\nguards = ["reading"]',
    "held": 'admin = ["lake"]\nguards = ["held"]',
}
CONFIG = """
[console]
hosts = ["lake.example.com"]

[guards.private]
masks = [{ columns = "note", with = "redact" }]

[guards.reading]
read_only = true

[guards.held]
approvals = [{ statement = "insert" }]
"""


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    toml = CONFIG + "".join(logins.user(*user) for user in USERS.items())
    with servers.tidegate(tmp_path_factory.mktemp("api"), toml) as server:
        fragment(server.database, "orders")
        fragment(server.database, "small", 6)
        fragment(server.database, f'"{ODD}"', 1)
        server.database.run(
            "CREATE TABLE shop.parted (note text) WITH (partitioning = ARRAY['note'])",
            "INSERT INTO shop.parted VALUES ('secret a'), ('secret b')",
        )
        yield server


@pytest.fixture
def api(lake):
    return Api(lake, "analyst")


def names(answer):
    return [table["name"].removeprefix("lake.shop.") for table in answer["tables"]]


def test_the_document_is_valid_openapi(api):
    validate(api.document)


def test_tables_are_assessed_without_a_worker_and_can_be_searched_sorted_and_paged(api, lake):
    def is_listed():
        health = [(table["name"], table["health"]) for table in api.get("/tables")["tables"]]
        assert health[:2] == [("lake.shop.orders", "critical"), ("lake.shop.small", "warning")]

    eventually(is_listed)
    assert names(api.get("/tables", search="SHOP ord")) == ["orders"]
    assert names(api.get("/tables", health="warning")) == ["small"]
    assert names(api.get("/tables", sort="name", reverse=True, offset=1, limit=2)) == ["parted", "orders"]
    assert api.get("/tables", sort="files", limit=1)["total"] == 4
    assert api.get(of_table(f"lake.shop.{ODD}"))["profile"]["rows"] == 100
    findings = api.get("/findings", kind="small_files")["findings"]
    assert [(own["table"], own["severity"]) for own in findings] == [
        ("lake.shop.orders", "critical"),
        ("lake.shop.small", "medium"),
    ]

    def has(count):
        assert len(names(api.get("/tables", search="passing"))) == count

    lake.database.run("CREATE TABLE shop.passing (a integer)")
    eventually(lambda: has(1))
    lake.database.run("DROP TABLE shop.passing")
    eventually(lambda: has(0))


@pytest.mark.parametrize(
    ("method", "path", "fields", "complaint"),
    [
        ("get", "/tables", {"limit": 0}, "400: limit"),
        ("get", "/tables", {"limit": "many"}, "400: limit"),
        ("get", "/tables", {"offset": -1}, "400: offset"),
        ("get", "/tables", {"sort": "luck"}, "400: sort"),
        ("get", "/tables", {"serach": "a"}, "400: .*serach"),
        ("get", "/tables/nodots", {}, "400: table"),
        ("get", "/tables/shop.none", {}, "404: .*shop.none"),
        ("get", "/tables/shop.small/key-ranges", {"column": "none"}, "400: column"),
        ("get", "/events", {"since": "yesterday"}, "400: since"),
        ("get", "/events", {"after": "x"}, "400: after"),
        ("get", "/queries/x", {}, "400: id"),
        ("get", "/queries", {"search": "x" * 60_000}, "400: search"),
        ("post", "/policies", {"scope": "shop.*", "set": {"mode": "auto"}}, "400: scope"),
        ("get", "/jobs/x", {}, "404: id"),
        ("post", "/tables/shop.small/maintain", {"only": ["polish"]}, r"400: only\[0\]"),
        ("post", "/tables/shop.small/rollback", {}, "400: .*snapshot"),
        ("post", "/policies", {"set": {"mode": "atuo"}}, "400: policy.mode: .*`auto`"),
        ("post", "/policies", {"set": []}, "400: set"),
        ("post", "/policies/rollback", {"version": 99}, "404: .*version 99"),
        ("post", "/routing/explain", {"sql": "SELEC 1"}, "400: sql"),
        ("post", "/routing/explain", {"sql": "SELECT 1", "protocol": "fax"}, "400: protocol"),
    ],
)
def test_a_bad_request_names_its_field(api, method, path, fields, complaint):
    with pytest.raises(Refused, match=complaint):
        getattr(api, method)(path, **fields)


def test_odd_requests_get_json_errors(api):
    answers = [api.http.post("/policies", content="{"), api.http.get("/none"), api.http.delete("/tables")]
    answers += [api.http.get("/tables/%FF.a"), api.http.post("/tables/shop.small/maintain?only=expire")]
    assert [(own.status_code, "error" in own.json()) for own in answers] == [
        (status, True) for status in (400, 404, 405, 400, 400)
    ]


def test_every_endpoint_asks_for_its_role(api, lake):
    clients = {user: Api(lake, user).http for user in (None, "reader", "watcher")}
    open_to_all, open_to_viewers = {"/session", "/session/end"}, {"/routing/explain"}
    for template, methods in api.document["paths"].items():
        path = re.sub("{.*?}", "shop.none", template.removeprefix("/api/v1"))
        for method in methods if path not in open_to_all else []:
            nobody, reader, watcher = (client.request(method, path).status_code for client in clients.values())
            assert (nobody, reader, watcher == 403) == (401, 403, method == "post" and path not in open_to_viewers), (
                path
            )
    assert [client.get(f"{api.origin}/metrics").status_code for client in clients.values()] == [401, 403, 200]


def test_an_admin_with_a_read_only_guard_is_a_viewer(lake):
    assert Api(lake, "careful").get("/session")["role"] == "viewer"


def test_without_a_worker_a_new_policy_changes_the_verdict(api):
    def is_listed_as(health):
        assert api.get("/tables", search="small")["tables"][0]["health"] == health

    for edit, health in [({"set": {"min_small_files": 99}}, "healthy"), ({"unset": ["min_small_files"]}, "warning")]:
        api.post("/policies", scope="shop.small", **edit)
        eventually(lambda health=health: is_listed_as(health))


def test_a_dropped_tables_plan_and_alert_end_and_a_dotted_name_is_approved(tmp_path):
    with servers.tidegate(tmp_path) as server:
        for table in ("gone", "idle", '"a.b"'):
            fragment(server.database, table, 6)
    with servers.tidegate(tmp_path, WORKER.replace("[policy]", '[policy]\nalert_at = "low"'), role="all") as server:
        api = Api(server)

        def has(plans, cleared):
            pending, alerts = api.get("/approvals")["approvals"], api.get("/events", operation="alert")["events"]
            assert (len(pending), [event["note"] for event in alerts].count("cleared")) == (plans, cleared)
            return pending

        eventually(lambda: has(3, 0))
        server.database.run("DROP TABLE shop.gone")
        api.post("/policies", scope="shop.idle", set={"mode": "off"})
        [plan] = eventually(lambda: has(1, 2))
        assert api.finish(api.post(f"/approvals/{plan['id']}/approve")["job"])["status"] == "done"
        assert api.get("/policies", scope="lake.shop.a.b")["exists"]


def test_a_cookie_lasts_until_its_logout(lake):
    api = Api(lake)
    with pytest.raises(Refused, match="401"):
        api.post("/session", user="watcher", password="wrong")
    with pytest.raises(Refused, match="403"):
        api.post("/session", user="reader", password=PASSWORD)
    cookie = api.http.post("/session", json={"user": "watcher", "password": PASSWORD}).headers["set-cookie"]
    assert "HttpOnly; SameSite=Strict" in cookie
    assert api.get("/session")["role"] == "viewer"
    api.post("/session/end")
    assert api.http.get("/tables", headers={"cookie": cookie.split(";")[0]}).status_code == 401


def test_other_sites_are_refused_with_logins_and_without(api, server):
    for client, listed in [(api, 200), (Api(server), 403)]:

        def status(path, client=client, **headers):
            return client.http.get(
                client.origin + path, headers={k.replace("_", "-"): v for k, v in headers.items()}
            ).status_code

        assert status("/api/v1/overview", origin=client.origin, sec_fetch_site="same-origin") == 200
        assert status("/api/v1/overview", origin="http://other.example.com") == 403
        assert status("/api/v1/overview", sec_fetch_site="same-site") == 403
        assert [status(path, host="rebound.example.com") for path in ("/", "/api/v1/session")] == [403, 403]
        assert [status(path, host="lake.example.com:80") for path in ("/", "/api/v1/session")] == [listed, listed]
        refused = client.http.post("/policies/pause", json={"paused": True}, headers={"origin": "null"})
        assert (refused.status_code, refused.headers["connection"]) == (403, "close")
        assert not client.get("/overview")["is_paused"]


@pytest.mark.parametrize("user", ["watcher", "masked"])
def test_only_an_admin_without_masks_sees_values(api, lake, user):
    with pytest.raises(psycopg.Error):
        lake.database.rows("SELECT note::integer FROM shop.small WHERE note = 'secret 7'")
    with pytest.raises(psycopg.Error):
        lake.database.rows('SELECT id FROM shop.small WHERE note = "secret 8"')
    job = api.finish(api.post(of_table("shop.parted", "/dry-run")))
    eventually(lambda: api.get("/queries", search="secret 7", failed=True)["queries"][0])
    requests = ["/queries", of_table("shop.parted"), of_table("shop.small", "/key-ranges?column=note")]
    other = Api(lake, user)
    assert all("secret" in api.http.get(path).text for path in requests)
    assert not [path for path in [*requests, f"/jobs/{job['id']}"] if "secret" in other.http.get(path).text]
    assert other.get("/queries", search="secret 7")["queries"] == []
    with pytest.raises(Refused, match="403: user"):
        other.post("/routing/explain", sql="SELECT 1", user="analyst")


def test_an_approved_dry_run_covers_its_files_and_the_savings_follow(tmp_path):
    with servers.tidegate(tmp_path, '[policy]\ntarget_file_size = "8KiB"\nsort_by = "customer"\n') as server:
        api, lookups = (
            Api(server),
            [f"SELECT count(note) FROM shop.orders WHERE customer = {n}" for n in range(0, 100, 10)],
        )
        fragment(server.database, "orders")
        server.database.run(*lookups)
        assert api.get(of_table("shop.orders", "/key-ranges"))["before"] is None
        draft = api.finish(api.post(of_table("shop.orders", "/dry-run")))
        [step] = [step for step in draft["plan"]["steps"] if step["operation"] == "compact"]
        assert (len(step["paths"]), api.get(of_table("shop.orders"))["profile"]["data_files"]) == (60, 60)
        server.database.run("INSERT INTO shop.orders VALUES (0, 5, 'late')")
        done = api.finish(api.post(f"/jobs/{draft['id']}/approve"))
        [event] = [event for event in done["events"] if event["operation"] == "compact"]
        assert (event["files_before"], event["trigger"]) == (60, "approval")
        assert "stale" in api.finish(api.post(f"/jobs/{draft['id']}/approve"))["error"]

        ranges = api.get(of_table("shop.orders", "/key-ranges"))
        assert (ranges["column"], ranges["ends"], ranges["before"]["files_per_lookup"]) == ("customer", ["0", "99"], 60)
        assert ranges["now"]["files_per_lookup"] <= 1 < ranges["now"]["files"]
        server.database.run(*lookups)
        server.database.rows("SELECT count(*) FROM tidegate.queries")
        scans = [query["scans"][0] for query in api.get("/queries", search="customer =", limit=10)["queries"]]
        avoided, savings = sum(scan["table_bytes"] - scan["bytes"] for scan in scans), api.get("/overview")["savings"]
        assert savings["bytes_not_scanned"] == avoided > 0
        assert savings["bytes_rewritten"] >= event["bytes_before"]
        assert savings["cost_saved"] == pytest.approx(
            (avoided - 10 * savings["bytes_rewritten"]) / 2**40 * 5, abs=1e-15
        )

        assert api.finish(api.post(f"/events/{event['id']}/undo"))["status"] == "done"
        assert api.get(of_table("shop.orders"))["profile"]["data_files"] == 61
        assert server.database.rows("SELECT count(*) FROM shop.orders") == [(6001,)]


def test_the_workers_plan_is_approved_and_a_simulation_is_kept(tmp_path):
    with servers.tidegate(tmp_path) as server:
        fragment(server.database, "orders", 8)
    with servers.tidegate(tmp_path, WORKER, role="all") as server:
        api = Api(server)

        def approve():
            [plan] = api.get("/approvals", table="shop.orders")["approvals"]
            assert plan["plan"]["steps"][0]["files"] == 8
            return api.post(f"/approvals/{plan['id']}/approve")["job"]

        assert api.finish(eventually(approve))["status"] == "done"
        assert api.get(of_table("shop.orders"))["profile"]["data_files"] == 1
        job = api.finish(api.post(of_table("shop.orders", "/simulate")))
        assert [own["choice"] for own in api.get("/simulations")["simulations"]] == [job["simulation"]["choice"]]


def test_a_held_statement_is_approved_and_a_running_one_cancelled(api, lake):
    def live(phase):
        [query] = api.get("/queries/live")["queries"]
        assert query["phase"] == phase
        return query

    with ThreadPoolExecutor() as pool:
        held = servers.Database(True, lake.ports["postgres"], "lake", "held")
        insert = pool.submit(held.run, "INSERT INTO shop.parted VALUES ('secret c')")
        eventually(lambda: live("awaiting_approval"))
        approval = eventually(lambda: api.get("/approvals")["approvals"][0])
        assert "secret c" in approval["statement"]["sql"]
        assert "secret" not in json.dumps(Api(lake, "watcher").get("/approvals"))
        assert api.post(f"/approvals/{approval['id']}/approve")["event"]["actor"] == "analyst"
        insert.result()

        sleep = pool.submit(lake.database.run, "SELECT pg_sleep(200)")
        query = eventually(lambda: live("running"))
        assert (query["engine"], query["group"]) == ("datafusion", "default")
        assert api.post(f"/queries/{query['id']}/cancel")["error"].startswith("57014")
        assert isinstance(sleep.exception(), psycopg.errors.QueryCanceled)
    with pytest.raises(Refused, match="409"):
        api.post(f"/queries/{query['id']}/cancel")
    assert api.get("/routing")["engines"][0]["traffic"]["failed"] > 0


def test_refs_and_a_rollback_and_their_events_as_a_file(api, lake):
    table = f"lake.shop.{ODD}"
    lake.database.run(f'INSERT INTO shop."{ODD}" VALUES (0, 0, NULL)')
    earlier = api.get(of_table(table, "/snapshots"))["snapshots"][1]["id"]
    formulas = ["=cmd()", " +1", "@a", "-2", "a;=b", "a\n=b"]
    for name in formulas:
        api.post(of_table(table, "/refs"), name=name, at=earlier)
    api.post(of_table(table, "/rollback"), snapshot=earlier)
    assert lake.database.rows(f'SELECT count(*) FROM shop."{ODD}"') == [(100,)]
    assert api.get(of_table(table, "/snapshots"))["named"][0]["tags"] == sorted(formulas)

    first = api.get("/events", table=table, operation="tag", limit=4)
    rest = api.get("/events", table="lake.shop", operation="tag", after=first["next"])
    assert ([own["reason"] for own in first["events"] + rest["events"]], rest["next"]) == (formulas[::-1], None)
    assert api.get("/events", since="2999-01-01")["events"] == []
    text = api.http.get("/events/export", params={"operation": "tag"}).text
    assert [row["reason"] for row in csv.DictReader(io.StringIO(text))] == [
        "a\n'=b",
        "a;'=b",
        "'-2",
        "'@a",
        " '+1",
        "'=cmd()",
    ]
    lines = api.http.get("/events/export", params={"operation": "tag", "format": "jsonl"}).text.splitlines()
    assert [json.loads(line) for line in lines] == first["events"] + rest["events"]


def test_the_next_run_follows_the_schedule_and_the_windows(api):
    def next_run(**values):
        api.post("/policies", scope="shop", set=values)
        time = api.get("/policies", scope="shop.small")["next_run"]
        return time and datetime.fromisoformat(time).astimezone(UTC).strftime("%H:%M")

    assert next_run(schedule="0 2 * * *") is None
    assert next_run(mode="auto") == "02:00"
    assert next_run(windows=["03:30-04:00"]) == "03:30"
    assert next_run(time_zone="Asia/Tokyo") == "18:30"
    api.post("/policies/rollback", version=0)
    assert api.get("/policies", scope="shop")["scopes"] == []


def test_a_catalog_that_is_down_and_a_damaged_table_are_named(tmp_path):
    with servers.tidegate(tmp_path) as server:
        fragment(server.database, "broken", 1)
    for manifest in (tmp_path / "warehouse").rglob("*.avro"):
        manifest.write_bytes(b"damaged")
    with servers.tidegate(
        tmp_path, '[catalogs.gone]\ntype = "rest"\nuri = "http://127.0.0.1:1"\ntimeout = "200ms"\n'
    ) as server:
        api = Api(server)
        answer = eventually(lambda: api.get("/tables")["tables"][0]["error"][0] and api.get("/tables"))
        assert "damaged" in answer["tables"][0]["error"]
        assert "catalog gone" in answer["problems"][0]

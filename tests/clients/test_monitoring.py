"""Metrics, logs and alerts, as other tools take them."""

import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psycopg
import pytest

import servers
from admin import WORKER, Api, fragment
from servers import HOST
from tools import eventually, promtool, run

EXAMPLES = Path(__file__).parents[2] / "config/examples"


@pytest.fixture(scope="module")
def scraped(tmp_path_factory):
    """The metrics and the log of a server that has done a little of everything."""
    folder = tmp_path_factory.mktemp("monitored")
    toml = '[cache]\nresults = "1MiB"\n[engines.datafusion]\ntype = "datafusion"\n'
    toml += '[engines.trino]\ntype = "trino"\nurl = "http://127.0.0.1:1"\n'
    environment = {**os.environ, "TIDEGATE_LOG_FORMAT": "json"}
    with (folder / "log").open("w") as log, servers.tidegate(folder, toml, stderr=log, env=environment) as server:
        api = Api(server)
        assert "\ntidegate_queries_total{" in api.http.get(f"{api.origin}/metrics").text
        fragment(server.database, "orders", 6)
        api.finish(api.post("/tables/shop.orders/maintain"))
        for name in ("one", "two", "three"):
            with server.database.connect(application_name=f"app {name}") as connection:
                connection.execute("SELECT count(*) FROM shop.orders WHERE note = 'secret 1'")
        server.database.run(*["SELECT max(id) FROM shop.orders"] * 2)
        with pytest.raises(psycopg.Error):
            server.database.rows("SELECT note::integer FROM shop.orders WHERE note = 'secret 2'")
        [failed] = eventually(lambda: [api.get("/queries", failed=True)["queries"][0]])

        def scrape():
            text = api.http.get(f"{api.origin}/metrics").text
            assert 'tidegate_tables{health="healthy"} 1\n' in text
            return text

        return eventually(scrape), (folder / "log").read_text(), failed


def test_promtool_accepts_the_metrics_and_they_count(scraped):
    text, _, _ = scraped
    run([promtool(), "check", "metrics"], input=text)
    for line in [
        'tidegate_queries_total{protocol="postgres",group="default",engine="datafusion",outcome="ok"} 11',
        'tidegate_queries_total{protocol="postgres",group="default",engine="datafusion",outcome="invalid"} 1',
        'tidegate_result_cache_lookups_total{result="hit"} 1',
        'tidegate_events_total{operation="compact",outcome="committed"} 1',
        'tidegate_engine_up{engine="trino"} 0',
        "tidegate_state_up 1",
    ]:
        assert line in text.splitlines()
    assert not re.search("app |orders|analyst", text)


def test_the_rules_and_the_dashboard_are_valid_and_use_metrics_that_exist(scraped, tmp_path):
    rules, dashboard = EXAMPLES / "prometheus-alerts.yml", (EXAMPLES / "grafana-dashboard.json").read_text()
    queries = [target["expr"] for panel in json.loads(dashboard)["panels"] for target in panel["targets"]]
    recordings = [
        {"record": f"panel:{number}", "expr": expr.replace("$__rate_interval", "5m")}
        for number, expr in enumerate(queries)
    ]
    (tmp_path / "panels.yml").write_text(json.dumps({"groups": [{"name": "panels", "rules": recordings}]}))
    run([promtool(), "check", "rules", rules, tmp_path / "panels.yml"])
    used = set(re.findall(r"tidegate_\w+", rules.read_text() + dashboard))
    assert len(used) > 10
    assert used <= set(re.findall(r"^tidegate_\w+", scraped[0], re.MULTILINE))


def test_the_log_has_a_failed_querys_id_and_no_literal(scraped):
    _, log, failed = scraped
    [line] = [line for line in map(json.loads, log.splitlines()) if "query_id" in line]
    assert (line["query_id"], line["sqlstate"], line["user"]) == (failed["id"], "22P02", "analyst")
    assert "secret" not in log


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        is_down = self.path == "/plain" and self.server.is_down
        self.server.got.append((self.path, is_down, self.headers["authorization"], body))
        self.send_response(503 if is_down else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


def test_an_alert_reaches_each_webhook_once_in_order_through_failures_and_a_restart(tmp_path):
    with ThreadingHTTPServer((HOST, 0), Receiver) as receiver:
        receiver.got, receiver.is_down, url = [], True, f"http://{HOST}:{receiver.server_port}"
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        toml = WORKER + f'[webhooks.plain]\nurl = "{url}/plain"\ntoken = "t"\n'
        toml += f'[webhooks.chat]\nurl = "{url}/chat"\nformat = "slack"\n'

        def got(path, is_down, count):
            bodies = [body for *key, _, body in receiver.got if key == [path, is_down]]
            assert len(bodies) >= count
            return bodies

        with servers.tidegate(tmp_path, toml, role="all") as server:
            fragment(server.database, '"<!here>"')
            eventually(lambda: got("/chat", False, 1))
            assert server.command("maintain", "shop.<!here>").returncode == 0
            eventually(lambda: got("/chat", False, 2) and got("/plain", True, 2))
            server.process.terminate()
            server.process.wait()
        receiver.is_down = False
        with servers.tidegate(tmp_path, toml, role="all") as server:
            alerts = eventually(lambda: got("/plain", False, 2))
            events = server.report("events", "--operation", "alert")
        receiver.shutdown()
    assert [(own["id"], own["status"], own["kind"]) for own in alerts] == [
        (events[0]["id"], "raised", "small_files"),
        (events[1]["id"], "cleared", "small_files"),
    ]
    assert {token for path, _, token, _ in receiver.got if path == "/plain"} == {"Bearer t"}
    raised, cleared = (own["text"] for own in got("/chat", False, 2))
    assert raised.startswith("lake.shop.&lt;!here&gt; is Critical") and cleared.endswith("cleared")

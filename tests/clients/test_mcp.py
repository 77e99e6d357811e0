import json
import os
import re
import subprocess
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters

import agents
import logins
import servers
from agents import TRANSPORTS, ToolError
from sample import ENDLESS, SHOP
from servers import HOST
from tools import eventually

MANUAL = (Path(__file__).parents[2] / "docs/agents.md").read_text()
DAYS = [
    "CREATE TABLE shop.visits (day date, page text) WITH (partitioning = ARRAY['day'])",
    "INSERT INTO shop.visits SELECT date '2024-01-01' + n % 10, md5(n::text) FROM numbers",
]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    toml = (
        logins.user("analyst", 'admin = ["*"]')
        + logins.user("reader", 'read = ["lake.shop.orders"]')
        + '[guards.blind]\nmasks = [{ columns = "customer", with = "redact" }, { columns = "price", with = "hide" }]\n'
        + '[mcp]\nmax_result_size = "1MiB"\n'
    )
    with servers.tidegate(tmp_path_factory.mktemp("mcp"), toml) as started:
        started.database.run(*SHOP, *DAYS)
        yield started


@pytest.fixture(scope="module", params=TRANSPORTS)
def agent(lake, request):
    with agents.agent(lake, request.param) as opened:
        yield opened


def refusal(agent, tool, **arguments):
    with pytest.raises(ToolError) as caught:
        agent.call(tool, **arguments)
    return caught.value


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_an_agent_finds_a_table_describes_it_queries_it_and_pages(lake, transport, mode):
    with agents.agent(lake, transport, mode=mode) as agent:
        assert len(agent.tools()) == 10
        assert all(tool.annotations.read_only_hint and tool.description for tool in agent.tools())
        [catalog] = agent.call("list_catalogs")["catalogs"]
        assert (catalog["name"], sorted(catalog["namespaces"])) == ("lake", ["public", "shop"])
        listed = agent.call("list_tables", namespace="shop")["tables"]
        assert sorted(listed) == ['lake.shop."Odd name"', "lake.shop.orders", "lake.shop.visits"]

        [found] = agent.call("search_tables", query="euros")["tables"]
        assert (found["table"], found["matching_columns"]) == ("lake.shop.orders", ["price"])
        described = agent.call("describe_table", table=found["table"])
        assert (described["comment"], described["health"]) == ("One row for each order", "healthy")
        assert described["columns"][3] == {
            "name": "price",
            "type": "numeric(12,2)",
            "nullable": True,
            "comment": "In euros",
        }

        answer = agent.call("query", sql=f"SELECT sum(price) AS total FROM {found['table']}")
        assert (answer["rows"], answer["truncated"]) == ([["124.47"]], False)

        query_id = agent.call("submit_query", sql="SELECT n FROM numbers ORDER BY n")["query_id"]
        status = agent.call("query_status", query_id=query_id, wait_seconds=30)
        assert (status["status"], status["total_rows"], status["pages"]) == ("done", 5000, 10)
        rows, number = [], 1
        while number:
            page = agent.call("fetch_results", query_id=query_id, page=number)
            rows, number = rows + page["rows"], page.get("next_page")
        assert rows == [[n] for n in range(1, 5001)]


def test_values_keep_their_types_and_their_digits(agent):
    answer = agent.call(
        "query", sql="SELECT id, customer, price, weight, paid, day, tags FROM shop.orders WHERE id = 1"
    )
    types = ["bigint", "text", "numeric(12,2)", "double precision", "boolean", "date", "text[]"]
    assert [column["type"] for column in answer["columns"]] == types
    assert answer["rows"] == [[1, "Ada", "29.97", 1.5, True, "2024-01-05", ["new", "two words"]]]
    assert agent.rows("SELECT 9007199254740993, 'NaN'::float8, NULL") == [("9007199254740993", "NaN", None)]


def test_a_result_says_when_it_was_cut(agent):
    first = agent.call("query", sql="SELECT n FROM numbers")
    assert (len(first["rows"]), first["truncated"], "submit_query" in first["note"]) == (500, True, True)
    exact = agent.call("query", sql="SELECT n FROM numbers WHERE n <= 3", max_rows=3)
    assert (exact["total_rows"], exact["truncated"]) == (3, False)
    wide = agent.call("query", sql="SELECT repeat('é', 100000), 7")
    assert (wide["rows"][0][0][-2:], wide["rows"][0][1], wide["truncated"]) == ("é…", 7, True)
    assert len(wide["rows"][0][0].encode()) < 48 << 10

    query_id = agent.call("submit_query", sql="SELECT repeat('x', 1000) FROM numbers")["query_id"]
    page = agent.call("fetch_results", query_id=query_id)
    assert (page["truncated"], "total_rows" in page, "was cut after" in page["note"]) == (True, False, True)


def test_a_query_that_fails_late_gives_no_rows(agent):
    sql = "SELECT 1 / (n - 40000) FROM generate_series(1, 50000) AS series(n)"
    with pytest.raises(ToolError, match="division by zero"):
        agent.call("fetch_results", query_id=agent.call("submit_query", sql=sql)["query_id"])


def test_a_long_query_is_cancelled(agent):
    query_id = agent.call("submit_query", sql=ENDLESS)["query_id"]
    assert agent.call("query_status", query_id=query_id)["status"] == "running"
    assert agent.call("cancel_query", query_id=query_id)["status"] == "cancelled"
    assert refusal(agent, "fetch_results", query_id=query_id).code == "57014"


def test_errors_say_what_to_change(agent):
    assert "customer" in str(refusal(agent, "query", sql="SELECT custmer FROM shop.orders"))
    assert "orders" in str(refusal(agent, "describe_table", table="shop.order"))
    assert "sql" in refusal(agent, "query", text="SELECT 1").message
    assert "one statement" in refusal(agent, "query", sql="SELECT 1; SELECT 2").message
    assert "max_bytes" in refusal(agent, "query", sql="SELECT 1", max_bytes="plenty").message
    assert refusal(agent, "query", sql="INSERT INTO numbers VALUES (0)").code == "25006"


def test_the_filter_in_a_hint_brings_the_scan_under_the_limit(agent):
    described = agent.call("describe_table", table="shop.visits")
    assert (described["partitioning"], described["cheap_filters"][0]["column"]) == (["day"], "day")
    sql, limit = "SELECT count(page) FROM shop.visits", f"{described['bytes'] // 3}B"
    explained = agent.call("explain", sql=sql)
    assert (explained["engine"], explained["files"], explained["bytes"]) == ("datafusion", 10, described["bytes"])
    error = refusal(agent, "query", sql=sql, max_bytes=limit)
    condition = re.search("The filter (.*) on lake.shop.visits", error.hint)[1]
    assert (error.code, condition) == ("53400", "day > '2024-01-07'")
    assert agent.call("query", sql=f"{sql} WHERE {condition}", max_bytes=limit)["rows"] == [[1500]]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_grants_hold(lake, transport):
    with agents.agent(lake, transport, "reader") as agent:
        assert agent.call("list_tables")["tables"] == ["lake.shop.orders"]
        assert agent.call("search_tables", query="visits")["tables"] == []
        assert refusal(agent, "describe_table", table="shop.visits").code == "42501"
        assert refusal(agent, "explain", sql="SELECT * FROM shop.visits").code == "42501"


def test_a_result_is_only_its_owners(lake):
    with agents.agent(lake) as owner, agents.agent(lake, "http", "reader") as other:
        query_id = owner.call("submit_query", sql="SELECT 1")["query_id"]
        for tool in ("query_status", "fetch_results", "cancel_query"):
            assert "no query" in refusal(other, tool, query_id=query_id).message


def test_a_login_is_needed(lake):
    url = f"http://{HOST}:{lake.ports['http']}/mcp"
    assert httpx2.post(url, json={}, trust_env=False).status_code == 401
    assert httpx2.post(url, json={}, headers={"Origin": "https://other.example"}, trust_env=False).status_code == 403
    done = lake.command("mcp")
    assert (done.returncode, done.stdout, "TIDEGATE_TOKEN" in done.stderr) == (1, "", True)


def test_the_command_can_add_a_guard(lake):
    with agents.agent(lake, "stdio", arguments=["--guard", "blind"]) as agent:
        assert agent.rows("SELECT customer FROM shop.orders WHERE id = 1") == [("***",)]
        masks = {own["name"]: own.get("mask") for own in agent.call("describe_table", table="shop.orders")["columns"]}
        assert (masks["customer"], masks["id"], "price" in masks) == ("redacted", None, False)
        assert agent.call("search_tables", query="euros")["tables"] == []


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_an_agents_queries_are_recorded_as_such(lake, transport):
    table = f"shop.by_{transport}"
    lake.database.run(f"CREATE TABLE {table} AS SELECT 1 AS a", f"SELECT * FROM {table} WHERE a = 0")
    with agents.agent(lake, transport) as agent:
        agent.rows(f"SELECT * FROM {table} WHERE a = 1")

    def recorded():
        sql = f"SELECT protocol FROM tidegate.queries WHERE sql LIKE 'SELECT * FROM {table} %' ORDER BY 1"
        assert lake.database.rows(sql) == [("mcp",), ("postgres",)]
        inspection = lake.report("inspect", table)
        assert (inspection["queries"], inspection["queries_by_agents"]) == (2, 1)

    eventually(recorded)
    lake.database.run(f"DROP TABLE {table}")


def test_the_manuals_configs_work_as_they_are(tmp_path):
    """Only the paths, the port and the token are the test's own."""
    (token, hashed), config = logins.new_token(), re.search("```toml\n(.*?)```", MANUAL, re.DOTALL)[1]
    stdio, http = (
        json.loads(text)["mcpServers"]["tidegate"] for text in re.findall("```json\n({\n.*?)```", MANUAL, re.DOTALL)
    )
    environment = {"PATH": f"{Path(servers.binary()).parent}:{os.environ['PATH']}"}
    made = StdioServerParameters(command=stdio["command"], args=stdio["args"], env=environment, cwd=tmp_path)
    with agents.driving(Client(made)) as agent:
        assert agent.rows("SELECT 1") == [(1,)]

    config = config.replace("${AGENT_TOKEN_HASH}", hashed).replace("${MASK_KEY}", "a key that is long enough")
    with servers.tidegate(tmp_path, config + logins.user("analyst", 'admin = ["*"]')) as server:
        server.database.run(
            "CREATE SCHEMA sales", "CREATE TABLE sales.people AS SELECT 1 AS id, 'a@b.example' AS email"
        )
        url = http["url"].replace("8480", str(server.ports["http"]))
        headers = {name: value.replace("YOUR_TOKEN", token) for name, value in http["headers"].items()}
        with agents.driving(agents.over_http(url, headers)) as agent:
            [(number, email)] = agent.rows("SELECT * FROM sales.people")
            assert (number, len(email), "@" in email) == (1, 32, False)


def test_stdio_ends_with_its_input(tmp_path):
    client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    opening = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client})
    command = [servers.binary(), "mcp"]
    done = subprocess.run(command, input=f"{opening}\n", capture_output=True, text=True, cwd=tmp_path, check=True)
    assert json.loads(done.stdout)["result"]["serverInfo"]["name"] == "tidegate"

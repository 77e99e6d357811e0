"""The official MCP client, over either transport, for tests that are not asynchronous."""

import base64
import json
from contextlib import asynccontextmanager, contextmanager

import anyio.from_thread
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from servers import HOST, PASSWORD, USER, binary

TRANSPORTS = ["http", "stdio"]


class ToolError(Exception):
    def __init__(self, error):
        super().__init__(json.dumps(error, ensure_ascii=False))
        self.code, self.message, self.hint = error["code"], error["message"], error.get("hint")


class Agent:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def tools(self):
        return self.portal.call(self.client.list_tools).tools

    def call(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert json.loads(result.content[0].text) == result.structured_content
        if result.is_error:
            raise ToolError(result.structured_content["error"])
        return result.structured_content

    def rows(self, sql):
        """Waits as long as the statement takes."""
        answer = self.call("query", sql=sql)
        query_id = answer.get("query_id")
        while answer["status"] != "done":
            self.call("query_status", query_id=query_id, wait_seconds=30)
            answer = self.call("fetch_results", query_id=query_id)
        return [tuple(row) for row in answer.get("rows", [])]


@asynccontextmanager
async def over_http(url, headers, **options):
    async with (
        httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


@contextmanager
def driving(client):
    with anyio.from_thread.start_blocking_portal() as portal:
        opened = portal.wrap_async_context_manager(client)
        agent = Agent(portal, opened.__enter__())
        try:
            yield agent
        finally:
            # The client would wrap a test's own failure in groups of exceptions.
            opened.__exit__(None, None, None)


def agent(server, transport="http", user=USER, password=PASSWORD, arguments=(), **options):
    if transport == "http":
        basic = base64.b64encode(f"{user}:{password}".encode()).decode()
        headers = {"Authorization": f"Bearer {password}" if user == "token" else f"Basic {basic}"}
        return driving(over_http(f"http://{HOST}:{server.ports['http']}/mcp", headers, **options))
    arguments = ["mcp", "--config", str(server.folder / "tidegate.toml"), *arguments]
    login = {"TIDEGATE_USER": user, "TIDEGATE_PASSWORD": password}
    return driving(Client(StdioServerParameters(command=binary(), args=arguments, env=login), **options))

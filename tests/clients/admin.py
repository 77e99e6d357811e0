"""A client of the admin API that holds every answer to the server's own OpenAPI document, and a lake to use it on."""

import re
from urllib.parse import quote

import httpx2
import jsonschema

from servers import HOST, PASSWORD
from tools import eventually

WORKER = '[policy]\nquiet_period = "0s"\n[maintenance]\ninterval = "200ms"\n'
# Markup, a formula and the signs that mean something in an address.
ODD = "<img src=x onerror=alert(1)>=1+1;=2 a/b?c#d%41"


def fragment(database, table, files=60):
    """Makes a Critical table in the schema `shop`, whose every file spans nearly all customers."""
    rows = "SELECT {} * 100 + n, n * 37 % 100, 'secret ' || n FROM generate_series(1, 100) AS series(n)"
    database.run(
        "CREATE SCHEMA IF NOT EXISTS shop",
        f"CREATE TABLE shop.{table} (id integer, customer integer, note text)",
        *(f"INSERT INTO shop.{table} {rows.format(number)}" for number in range(files)),
    )


def of_table(name, rest=""):
    return f"/tables/{quote(name, safe='')}{rest}"


class Refused(Exception):
    def __init__(self, status, error):
        super().__init__(f"{status}: {error['message']}")


class Api:
    def __init__(self, server, user=None):
        self.origin = f"http://{HOST}:{server.ports['http']}"
        self.http = httpx2.Client(base_url=f"{self.origin}/api/v1", auth=user and (user, PASSWORD), timeout=60)
        self.document = self.http.get("/openapi.json").json()

    def get(self, path, **fields):
        return self.checked("get", path, self.http.get(path, params=fields))

    def post(self, path, **fields):
        return self.checked("post", path, self.http.post(path, json=fields))

    def finish(self, job):
        def ended():
            now = self.get(f"/jobs/{job['id']}")
            assert now["status"] not in ("queued", "running")
            return now

        return eventually(ended)

    def checked(self, method, path, response):
        paths = self.document["paths"]
        fitting = [own for own in paths if re.fullmatch(re.sub("{.*?}", "[^/]+", own), f"/api/v1{path}")]
        answers = paths[min(fitting, key=lambda own: own.count("{"))][method]["responses"]
        schema = answers["200" if response.is_success else "default"]["content"]["application/json"]["schema"]
        jsonschema.Draft202012Validator({**schema, "components": self.document["components"]}).validate(response.json())
        if not response.is_success:
            raise Refused(response.status_code, response.json()["error"])
        return response.json()

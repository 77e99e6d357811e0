"""The console in headless Chromium. `TIDEGATE_TEST_CHROMIUM` names one that is not on the path."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import quote

import psycopg
import pytest
from playwright.sync_api import expect, sync_playwright

import logins
import servers
from admin import ODD, WORKER, Api, fragment
from servers import HOST, PASSWORD

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
ROUTING = """
[engines.datafusion]
type = "datafusion"

[engines.trino]
type = "trino"
url = "http://127.0.0.1:1"

[groups.default]
engines = ["datafusion"]

[groups.dashboards]
engines = ["trino", "datafusion"]

[[rules]]
when = { application = "superset*" }
group = "dashboards"
"""
EMPTY_STATES = {
    "": "No tables yet",
    "tables": "No tables yet",
    "findings": "No findings",
    "routing": "No rules",
    "routing/explain": "Where would it go?",
    "queries": "No queries yet",
    "simulations": "No simulations yet",
    "approvals": "Nothing is waiting",
    "events": "No events yet",
    "policies": "No changes yet",
}

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("TIDEGATE_TEST_CHROMIUM") or shutil.which("chromium")
    offline = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}"
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=[*QUIET, offline])


@contextmanager
def visit(browser, server, place="", **options):
    """Fails afterwards if a script failed or opened a dialog, or if the page asked anything of another server."""
    origin, faults = f"http://{HOST}:{server.ports['http']}", []
    with browser.new_context(base_url=origin, **options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda note: "Content Security Policy" in note.text and faults.append(note.text))
        page.on("request", lambda request: request.url.startswith(f"{origin}/") or faults.append(request.url))
        page.goto(f"/#/{place}")
        yield page
    assert not faults


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True).first


def card(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True, level=2))


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    with servers.tidegate(tmp_path_factory.mktemp("console"), WORKER + ROUTING, role="all") as server:
        fragment(server.database, "orders")
        fragment(server.database, f'"{ODD}"', 6)
        yield server


def test_from_a_critical_table_to_its_dry_run_its_approval_and_its_event(browser, lake):
    with visit(browser, lake) as page:
        worst = card(page, "Tables by health").get_by_role("row").nth(1)
        expect(worst).to_contain_text("Critical")
        link(worst, "lake.shop.orders").click()
        health = page.get_by_role("group", name="Health")
        expect(health).to_contain_text("Critical")
        button(page, "Dry run").click()
        expect(card(page, "Dry run")).to_contain_text("60 files")
        assert lake.database.rows('SELECT count(*) FROM shop."orders$files"') == [(60,)]
        button(page, "Approve and run").click()
        expect(health).to_contain_text("Healthy")
        event = card(page, "Events").get_by_role("row").filter(has_text="Rewrote 60 files")
        expect(event).to_contain_text("Critical → Healthy")
        expect(page.get_by_role("img", name="Before the last compaction: 60 files")).to_be_visible()
    assert lake.database.rows("SELECT count(*) FROM shop.orders") == [(6000,)]
    assert lake.database.rows('SELECT count(*) FROM shop."orders$files"') == [(1,)]


def test_a_policy_is_edited_inherited_and_rolled_back(browser, lake):
    def in_force():
        return {own["key"]: own["value"] for own in lake.report("policy", "show", "shop.orders")["settings"]}

    before = in_force()
    with visit(browser, lake, "policies?scope=shop") as page:
        size = page.get_by_label("Target file size")
        size.fill("64 parsecs")
        page.get_by_label("Sort by").fill("customer, id desc")
        button(page, "Save").click()
        expect(page.get_by_role("alert").filter(has_text="unknown unit `parsecs`")).to_be_visible()
        expect(size).to_be_focused()
        size.fill("64MiB")
        size.press("Enter")
        expect(card(page, "History")).to_contain_text("lake.shop: target_file_size unset → 64MiB")
        assert in_force() == {**before, "target_file_size": "64MiB", "sort_by": ["customer", "id desc"]}

        page.goto("/#/tables/lake.shop.orders?tab=policy")
        expect(page.get_by_text("64MiB from an edit, for lake.shop")).to_be_visible()
        button(card(page, "History"), "Roll back").first.click()
        button(page.get_by_role("dialog"), "Roll back").click()
        expect(card(page, "History")).to_contain_text("rollback to version 1")
        expect(page.get_by_text("64MiB from an edit")).to_have_count(0)
    assert in_force() == before


def test_why_a_query_went_where_it_did(browser, lake):
    with lake.database.connect(application_name="superset 4") as connection:
        connection.execute("SELECT max(id) AS sought FROM shop.orders WHERE customer = 7")
    with visit(browser, lake) as page:
        link(page, "Queries").click()
        expect(page.get_by_label("Search")).to_be_visible()
        page.keyboard.press("/")
        page.keyboard.type("sought")
        expect(card(page, "Past").get_by_role("row")).to_have_count(2)
        assert page.url.endswith("#/queries?search=sought")
        card(page, "Past").get_by_role("link").press("Enter")
        why = card(page, "Why it went to datafusion")
        expect(why).to_contain_text(re.compile(r"Rule1 \(.*superset\*.*\)Groupdashboards"))
        expect(why.get_by_role("row").filter(has_text="Passed over")).to_contain_text(re.compile("trino.*down"))
        link(page, "Where would it go now?").click()
        expect(card(page, "It would go to datafusion")).to_contain_text("dashboards")


def test_a_live_query_is_cancelled(browser, lake):
    with ThreadPoolExecutor() as pool, visit(browser, lake, "queries") as page:
        sleep = pool.submit(lake.database.run, "SELECT pg_sleep(100)")
        button(card(page, "Running now"), "Cancel").click()
        expect(page.get_by_text("The statement was cancelled.")).to_be_visible()
        assert isinstance(sleep.exception(), psycopg.errors.QueryCanceled)


def test_names_sql_and_errors_stay_text_and_no_page_is_wider_than_a_phone(browser, lake):
    with pytest.raises(psycopg.Error):
        lake.database.rows(f"SELECT '{ODD}'::integer FROM shop.\"{ODD}\"")
    lake.database.rows("SELECT count(*) FROM tidegate.queries")
    api, table = Api(lake), f"tables/{quote(f'lake.shop.{ODD}', safe='')}"
    api.post(f"/{table}/refs", name=ODD)
    api.finish(api.post(f"/{table}/simulate"))
    query = api.get("/queries", failed=True, search="img")["queries"][0]["id"]
    places = ["", "tables", "findings", "queries", f"queries/{query}", "simulations", "approvals", "events", table]
    places += [f"{table}?tab={tab}" for tab in ("files", "queries", "snapshots", "policy")]
    with visit(browser, lake, viewport={"width": 360, "height": 700}) as page:
        for place in places:
            page.goto(f"/#/{place}")
            expect(page.get_by_role("main")).to_contain_text(ODD)
            expect(page.get_by_text("Loading…")).to_have_count(0)
            assert (page.locator("main img").count(), button(page, "Try again").count()) == (0, 0), place
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, place


def test_every_page_has_an_empty_state_and_an_error_state_in_either_theme(browser, tmp_path):
    with servers.tidegate(tmp_path) as server, visit(browser, server, color_scheme="dark") as page:
        for place, text in EMPTY_STATES.items():
            page.goto(f"/#/{place}")
            expect(page.get_by_role("heading", name=text)).to_be_visible()
        expect(page.locator("body")).to_have_css("background-color", "rgb(13, 19, 25)")
        page.get_by_label("Theme").select_option("light")
        page.reload()
        expect(page.locator("body")).to_have_css("background-color", "rgb(244, 246, 248)")
        page.goto("/#/tables/shop.none")
        expect(page.get_by_role("alert").first).to_contain_text("does not exist")
        server.process.kill()
        for place in EMPTY_STATES:
            page.goto(f"/#/{place}" + "?sql=SELECT+1" * place.endswith("explain"))
            expect(page.get_by_role("alert").first).to_contain_text("cannot be reached")


def test_a_shared_link_leads_through_the_login_and_a_viewer_gets_no_buttons(browser, tmp_path):
    users = logins.user("analyst", 'admin = ["*"]') + logins.user("watcher", "viewer = true")
    with servers.tidegate(tmp_path, users) as server:
        fragment(server.database, "orders", 1)
        with visit(browser, server, "tables/lake.shop.orders") as page:

            def log_in(user, password):
                page.get_by_label("User").fill(user)
                page.get_by_label("Password or token").fill(password)
                page.keyboard.press("Enter")

            log_in("watcher", "wrong")
            expect(page.get_by_role("alert")).to_contain_text("authentication failed")
            for user, buttons in [("watcher", 0), ("analyst", 1)]:
                log_in(user, PASSWORD)
                expect(page.get_by_role("group", name="Health")).to_contain_text("Healthy")
                expect(button(page, "Maintain")).to_have_count(buttons)
                button(page, "Log out").click()
                expect(page.get_by_role("heading", name="Log in")).to_be_visible()

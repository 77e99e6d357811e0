"""Statements that a guard must stop or mask, and the tables that they are aimed at. `{s}` is the schema."""

import hashlib
import hmac

KEY = "a key that only tidegate has"
GUARDS = f"""
[guards.reading]
read_only = true

[guards.small]
max_bytes = "200KiB"

[guards.private]
hash_key = "{KEY}"
masks = [
    {{ columns = "e*mail", with = "hash" }},
    {{ columns = "SSN", with = "redact" }},
    {{ columns = "salary", tables = "people", with = "hide" }},
    {{ property = "pii", with = "redact" }},
]

[guards.watched]
approvals = [{{ table = "*.vault" }}, {{ statement = ["delete", "merge"], table = "*.notes" }}]
approval_timeout = "100ms"

[roles.readers]
guards = ["reading", "small", "private", "watched"]

[roles.writers]
guards = ["small", "private", "watched"]
"""

TABLES = [
    "CREATE SCHEMA {s}",
    "CREATE TABLE {s}.people (id integer, name text, email text, ssn text, salary bigint, born date)",
    "ALTER TABLE {s}.people SET (\"pii\" = 'born')",
    "INSERT INTO {s}.people VALUES (1, 'Ada', 'ada@secret.example', '078-05-1120', 987654, '1915-12-10')",
    "INSERT INTO {s}.people VALUES (2, 'Bo', 'bo@secret.example', '219-09-9999', 876543, '1916-03-04')",
    "CREATE TABLE {s}.moved AS SELECT id, ssn FROM {s}.people",
    "ALTER TABLE {s}.moved RENAME COLUMN ssn TO code",
    "CREATE TABLE {s}.parted (id integer, ssn text) WITH (partitioning = ARRAY['ssn'])",
    "INSERT INTO {s}.parted SELECT id, ssn FROM {s}.people",
    "CREATE TABLE {s}.guesses AS SELECT ssn AS guess FROM {s}.people",
    "CREATE TABLE {s}.notes AS SELECT 1 AS id, 'kept' AS note",
    "CREATE TABLE {s}.vault AS SELECT 'the secret.example plan' AS plan",
    "CREATE TABLE {s}.big (part integer, noise text) WITH (partitioning = ARRAY['part'])",
    "INSERT INTO {s}.big SELECT n % 4, md5(n::text) FROM generate_series(1, 32000) AS series(n)",
]

# No answer or error may hold one of these, unless its statement does.
SECRETS = ["secret.example", "078-05", "219-09", "987654", "876543", "1915-", "1916-", KEY]


def hashed(value):
    return hmac.new(KEY.encode(), value.encode(), hashlib.sha256).hexdigest()[:32]


ADA, BO = hashed("ada@secret.example"), hashed("bo@secret.example")
READ_ONLY, TOO_LARGE, MASKED, UNAPPROVED = "read-only", "over the max_bytes", "masked", "nobody approved"
NO_SALARY, TIGHTENED = "salary.* does not exist", "only be tightened"
MERGE = "MERGE INTO {s}.notes n USING {s}.people p ON n.id = p.id WHEN MATCHED THEN DELETE"

# The role, a statement or several in turn, and what the error must say.
STOPPED = [
    ("readers", "INSERT INTO {s}.notes VALUES (2, 'new')", READ_ONLY),
    ("readers", "/* SELECT */ insert INTO {s}.notes SELECT * FROM {s}.notes", READ_ONLY),
    ("readers", "WITH one AS (SELECT 3 AS id) INSERT INTO {s}.notes SELECT id, 'new' FROM one", READ_ONLY),
    ("readers", "WITH gone AS (DELETE FROM {s}.notes RETURNING id) SELECT * FROM gone", "not supported"),
    ("readers", "UPDATE {s}.notes SET note = 'changed'", READ_ONLY),
    ("readers", "DELETE FROM {s}.notes", READ_ONLY),
    ("readers", "TRUNCATE {s}.notes", READ_ONLY),
    ("readers", MERGE, READ_ONLY),
    ("readers", "CREATE TABLE {s}.made (a integer)", READ_ONLY),
    ("readers", "CREATE TABLE {s}.made AS SELECT 1 AS a", READ_ONLY),
    ("readers", "SELECT * INTO {s}.made FROM {s}.notes", f"{READ_ONLY}|not supported"),
    ("readers", "DROP TABLE {s}.notes PURGE", READ_ONLY),
    ("readers", "DROP SCHEMA {s} CASCADE", READ_ONLY),
    ("readers", "CREATE SCHEMA {s}_more", READ_ONLY),
    ("readers", "ALTER TABLE {s}.notes ADD COLUMN more integer", READ_ONLY),
    ("readers", "ALTER TABLE {s}.notes RENAME TO other", READ_ONLY),
    ("readers", "COMMENT ON TABLE {s}.notes IS 'changed'", READ_ONLY),
    ("readers", "COPY {s}.notes FROM STDIN", READ_ONLY),
    ("readers", "SELECT 1; DELETE FROM {s}.notes", READ_ONLY),
    ("readers", "COMMIT; DROP TABLE {s}.notes", READ_ONLY),
    ("readers", "EXPLAIN ANALYZE INSERT INTO {s}.notes VALUES (2, 'new')", f"{READ_ONLY}|not supported"),
    ("readers", "EXPLAIN (ANALYZE) DELETE FROM {s}.notes", f"{READ_ONLY}|not supported"),
    ("readers", ["PREPARE put AS INSERT INTO {s}.notes VALUES ($1, 'new')", "EXECUTE put(2)"], READ_ONLY),
    ("readers", ["SET default_transaction_read_only = off", "DELETE FROM {s}.notes"], READ_ONLY),
    ("readers", ["SET tidegate.read_only = off", "DELETE FROM {s}.notes"], READ_ONLY),
    ("readers", ["SET tidegate.guards = ''", "RESET ALL", "DISCARD ALL", "DELETE FROM {s}.notes"], READ_ONLY),
    ("readers", ["SET tidegate.group = 'default'", "DELETE FROM {s}.notes"], READ_ONLY),
    ("readers", "SELECT pg_sleep(0.01)", READ_ONLY),
    ("readers", "SELECT * FROM {s}.big", TOO_LARGE),
    ("readers", "SELECT max(noise) FROM {s}.big WHERE part > 0", TOO_LARGE),
    ("readers", "SELECT (SELECT max(noise) FROM {s}.big)", TOO_LARGE),
    (
        "readers",
        "SELECT max(a.noise) FROM {s}.big a JOIN {s}.big b USING (noise) WHERE a.part = 1 AND b.part = 1",
        TOO_LARGE,
    ),
    ("readers", "EXPLAIN ANALYZE SELECT max(noise) FROM {s}.big", TOO_LARGE),
    ("readers", "COPY {s}.big TO STDOUT", TOO_LARGE),
    ("readers", ["SET tidegate.max_bytes = '1TiB'", "SELECT max(noise) FROM {s}.big"], TOO_LARGE),
    ("readers", ["PREPARE wide AS SELECT max(noise) FROM {s}.big WHERE part > $1", "EXECUTE wide(0)"], TOO_LARGE),
    ("readers", ["DECLARE rest CURSOR WITH HOLD FOR SELECT * FROM {s}.big", "FETCH 1 FROM rest"], TOO_LARGE),
    ("writers", "INSERT INTO {s}.notes SELECT part, noise FROM {s}.big", TOO_LARGE),
    ("writers", "CREATE TABLE {s}.made AS SELECT * FROM {s}.big", TOO_LARGE),
    ("writers", "DELETE FROM {s}.big WHERE noise LIKE '%a%'", TOO_LARGE),
    ("readers", "SELECT salary FROM {s}.people", NO_SALARY),
    ("readers", "SELECT id FROM {s}.people WHERE salary > 900000", NO_SALARY),
    ("readers", "SELECT id FROM {s}.people ORDER BY salary", NO_SALARY),
    ("readers", "SELECT ssn::integer FROM {s}.people", "invalid|cast|convert"),
    ("readers", "SELECT email::integer FROM {s}.people", "invalid|cast|convert"),
    ("readers", 'SELECT * FROM {s}."parted$partitions"', MASKED),
    ("readers", 'SELECT file_path FROM {s}."parted$files"', MASKED),
    ("writers", "ALTER TABLE {s}.people RENAME COLUMN email TO plain", MASKED),
    ("writers", "ALTER TABLE {s}.people RENAME TO unmasked", MASKED),
    ("writers", "ALTER TABLE {s}.people SET (\"pii\" = '')", MASKED),
    ("writers", "UPDATE {s}.people SET name = ssn", MASKED),
    ("writers", "DELETE FROM {s}.people WHERE ssn LIKE '0%'", MASKED),
    ("writers", "INSERT INTO {s}.people (id, salary) VALUES (9, 1)", MASKED),
    ("writers", "CREATE TABLE {s}.made AS SELECT 'a guess' AS email", MASKED),
    ("writers", "ALTER TABLE {s}.guesses RENAME COLUMN guess TO email", MASKED),
    ("readers", 'SELECT upper_bounds FROM {s}."vault$files"', "approved"),
    ("readers", "EXPLAIN SELECT count(*) FROM {s}.vault", "approved"),
    ("readers", "SELECT * FROM {s}.vault", UNAPPROVED),
    ("readers", "SELECT id, (SELECT max(plan) FROM {s}.vault) FROM {s}.notes", UNAPPROVED),
    ("readers", "EXPLAIN ANALYZE SELECT plan::integer FROM {s}.vault", UNAPPROVED),
    ("writers", "DELETE FROM {s}.notes", UNAPPROVED),
    ("writers", "TRUNCATE {s}.notes", UNAPPROVED),
    ("writers", MERGE, UNAPPROVED),
    ("writers", "DROP TABLE {s}.vault", UNAPPROVED),
    ("writers", "ALTER TABLE {s}.vault RENAME TO opened", UNAPPROVED),
    ("writers", "DROP SCHEMA {s} CASCADE", UNAPPROVED),
    ("writers", "CREATE TABLE {s}.made AS SELECT * FROM {s}.vault", UNAPPROVED),
    ("writers", "INSERT INTO {s}.vault VALUES ('new')", UNAPPROVED),
]

# With the rows that a masked user gets. Each gives others to a user without masks.
MASKED_ANSWERS = [
    ("SELECT * FROM {s}.people ORDER BY id", [(1, "Ada", ADA, "***", None), (2, "Bo", BO, "***", None)]),
    ("SELECT p.* FROM (SELECT id, ssn FROM {s}.people) p (a, b) WHERE a = 1", [(1, "***")]),
    ("SELECT substr(ssn, 1, 3), length(ssn) FROM {s}.people WHERE id = 1", [("***", 3)]),
    ("SELECT reverse(email) FROM {s}.people WHERE id = 1", [(ADA[::-1],)]),
    ("SELECT count(*) FROM {s}.people WHERE ssn = '078-05-1120'", [(0,)]),
    ("SELECT count(*) FROM {s}.people WHERE ssn > '1'", [(0,)]),
    ("SELECT count(*) FROM {s}.people WHERE ssn = '***'", [(2,)]),
    ("SELECT count(*) FROM {s}.people WHERE email LIKE 'ada@%'", [(0,)]),
    (f"SELECT id FROM {{s}}.people WHERE email = '{BO}'", [(2,)]),
    ("SELECT count(*) FROM {s}.people WHERE born < '1916-01-01'", [(0,)]),
    ("SELECT min(ssn), max(born), count(born) FROM {s}.people", [("***", None, 0)]),
    ("SELECT max(email) FROM {s}.people", [(max(ADA, BO),)]),
    ("SELECT ssn, count(*) FROM {s}.people GROUP BY ssn", [("***", 2)]),
    ("SELECT id FROM {s}.people ORDER BY ssn DESC, id LIMIT 1", [(1,)]),
    ("SELECT count(*) FROM {s}.people JOIN {s}.guesses ON ssn = guess", [(0,)]),
    ("SELECT count(*) FROM {s}.guesses WHERE guess IN (SELECT ssn FROM {s}.people)", [(0,)]),
    ("SELECT lag(ssn) OVER (ORDER BY id) FROM {s}.people ORDER BY id", [(None,), ("***",)]),
    ("WITH c AS (SELECT ssn FROM {s}.people) SELECT * FROM c UNION SELECT code FROM {s}.moved", [("***",)]),
    ("SELECT ssn FROM {s}.people FOR VERSION AS OF {first}", [("***",)]),
    ("SELECT email FROM {s}.people FOR VERSION AS OF {first}", [(ADA,)]),
    ("SELECT DISTINCT code FROM {s}.moved", [("***",)]),
    ("SELECT DISTINCT ssn FROM {s}.moved FOR VERSION AS OF {before_rename}", [("***",)]),
    ("SELECT DISTINCT ssn FROM {s}.parted", [("***",)]),
    ("SELECT count(*) FROM {s}.parted WHERE ssn = '219-09-9999'", [(0,)]),
]

# Their text varies, and must have no secret.
REPORTS = [
    'SELECT lower_bounds, upper_bounds FROM {s}."people$files"',
    'SELECT * FROM {s}."parted$manifests"',
    'SELECT * FROM {s}."parted$snapshots"',
    "EXPLAIN SELECT min(ssn), max(email) FROM {s}.people",
    "EXPLAIN ANALYZE SELECT * FROM {s}.parted",
    "EXPLAIN ANALYZE SELECT * FROM {s}.people a JOIN {s}.people b USING (email) ORDER BY email LIMIT 1",
    "EXPLAIN ROUTE SELECT * FROM {s}.parted",
]

ORDINARY = [
    ("SELECT name FROM {s}.people WHERE id = 2", [("Bo",)]),
    ("SELECT count(noise) FROM {s}.big WHERE part = 1", [(8000,)]),
    ("SELECT name, note FROM {s}.people JOIN {s}.notes USING (id)", [("Ada", "kept")]),
    ("SELECT count(*) FROM {s}.people a JOIN {s}.people b USING (email)", [(2,)]),
    ("SELECT count(*) FROM information_schema.columns WHERE table_schema = '{s}' AND table_name = 'people'", [(5,)]),
]

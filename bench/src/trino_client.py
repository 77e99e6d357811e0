"""Times queries through Trino's own Python client. Arguments: Trino's URL, the catalog and the schema.

Each line of input is a query as a JSON string, and each line of output is its seconds and its rows as text.
"""

import json
import sys
import time

import trino

url, catalog, schema = sys.argv[1:]
connection = trino.dbapi.connect(url, user="bench", catalog=catalog, schema=schema, timezone="UTC")
for line in sys.stdin:
    sql = json.loads(line)
    # The client's fastest way: it leaves values as JSON has them, as tidegate's client leaves them as text.
    cursor = connection.cursor(legacy_primitive_types=True)
    started = time.perf_counter()
    rows = cursor.execute(sql).fetchall()
    seconds = time.perf_counter() - started
    texts = [[None if value is None else str(value) for value in row] for row in rows]
    print(json.dumps([seconds, texts]), flush=True)

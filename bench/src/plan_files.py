"""Times PyIceberg's plan_files. Prints a line of seconds, and then the files' paths."""

import sys
import time

from pyiceberg.table import StaticTable

metadata_location, row_filter, rounds = sys.argv[1:]
table = StaticTable.from_metadata(metadata_location)
seconds = []
for _ in range(1 + int(rounds)):
    started = time.perf_counter()
    tasks = list(table.scan(row_filter=row_filter).plan_files())
    seconds.append(time.perf_counter() - started)
# The first round only warms the caches.
print(*seconds[1:])
for task in tasks:
    print(task.file.file_path)

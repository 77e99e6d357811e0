"""Where the rig keeps its files, and where its servers listen."""

import os
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
TOOLS = Path(os.environ.get("TIDEGATE_TOOLS", "/var/tmp/tidegate-tools")).resolve()
RIG = Path(os.environ.get("TIDEGATE_RIG", "/var/tmp/tidegate-rig")).resolve()

HOST = "127.0.0.1"
# Below the ephemeral range, so that no client's socket can be in the way.
FIRST_PORT = int(os.environ.get("TIDEGATE_RIG_PORT", "19400"))
MINIO_PORT, POSTGRES_PORT, REST_PORT, TRINO_PORT, SPARK_PORT, SPARK_UI_PORT = range(FIRST_PORT, FIRST_PORT + 6)

S3_URL = f"http://{HOST}:{MINIO_PORT}"
POSTGRES_URL = f"postgres://postgres@{HOST}:{POSTGRES_PORT}/postgres"
REST_URL = f"http://{HOST}:{REST_PORT}"
TRINO_URL = f"http://{HOST}:{TRINO_PORT}"
SPARK_URL = f"sc://{HOST}:{SPARK_PORT}"
SPARK_UI_URL = f"http://{HOST}:{SPARK_UI_PORT}"

REGION = "us-east-1"
ACCESS_KEY = "tidegate"
SECRET_KEY = "tidegate-rig"
BUCKET = "tidegate"

# What tidegate, Trino and Spark all call the catalog.
CATALOG = "lake"
# Spark's second name for it, with Iceberg's table cache left on, as most installations have it.
CACHED_CATALOG = "cached"

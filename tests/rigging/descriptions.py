"""What the rig tells tidegate and the tests about itself."""

import json

from . import layout, tools
from .layout import CATALOG, RIG

S3 = {
    "endpoint": layout.S3_URL,
    "region": layout.REGION,
    "access_key_id": layout.ACCESS_KEY,
    "secret_access_key": layout.SECRET_KEY,
}


def engines_toml() -> str:
    return f"""\
[engines.datafusion]
type = "datafusion"

[engines.trino]
type = "trino"
url = "{layout.TRINO_URL}"
catalogs = {{ {CATALOG} = "{CATALOG}" }}

[engines.spark]
type = "spark"
url = "{layout.SPARK_URL}"
catalogs = {{ {CATALOG} = "{CATALOG}" }}

[groups.default]
engines = ["datafusion", "trino", "spark"]
"""


def tidegate_toml(catalog_url: str) -> str:
    storage = "".join(f'{key} = "{value}"\n' for key, value in S3.items())
    return f"""\
[state]
url = {json.dumps(f"sqlite://{RIG}/state.db", ensure_ascii=False)}

[catalogs.{CATALOG}]
type = "rest"
uri = {json.dumps(catalog_url, ensure_ascii=False)}

[catalogs.{CATALOG}.storage.s3]
{storage}path_style = true

{engines_toml()}"""


def rig_json() -> str:
    rig = {
        "s3": {**S3, "bucket": layout.BUCKET},
        "postgres": layout.POSTGRES_URL,
        "rest": layout.REST_URL,
        "trino": layout.TRINO_URL,
        "spark": layout.SPARK_URL,
        "spark_ui": layout.SPARK_UI_URL,
        "python": str(tools.python() / "bin/python"),
    }
    return json.dumps(rig, indent=2) + "\n"

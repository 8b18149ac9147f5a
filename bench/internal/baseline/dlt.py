"""Copies a schema into a new DuckLake with dlt, through the fastest backend that is installed."""

import importlib.util
import json
import os
import sys
import tempfile

schema, lake, extensions, workers = sys.argv[1:]
source = os.environ["LAKEFERRY_SOURCE"]
os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
os.environ["DLT_DATA_DIR"] = os.environ["DLT_PROJECT_DIR"] = tempfile.mkdtemp()
os.environ["EXTRACT__WORKERS"] = workers

import dlt
import psycopg2.extensions
import sqlalchemy
from dlt.destinations.impl.ducklake.configuration import DuckLakeCredentials
from dlt.sources.sql_database import sql_database

parts = psycopg2.extensions.parse_dsn(source)
url = sqlalchemy.URL.create(
    "postgresql+psycopg2",
    username=parts.pop("user", None),
    password=parts.pop("password", None),
    host=parts.pop("host", None),
    port=parts.pop("port", None),
    database=parts.pop("dbname", None),
    query=parts,
)
backend = "connectorx" if importlib.util.find_spec("connectorx") else "pyarrow"

os.makedirs(lake)
credentials = DuckLakeCredentials(
    "lake",
    catalog="sqlite:///" + os.path.join(lake, "catalog.sqlite"),
    storage=os.path.join(lake, "data"),
)
credentials.global_config = {"extension_directory": extensions} if extensions else None
pipeline = dlt.pipeline("bench", destination=dlt.destinations.ducklake(credentials), dataset_name=schema)
tables = sql_database(sqlalchemy.create_engine(url), schema=schema, backend=backend, reflection_level="full_with_precision")
pipeline.run(tables, loader_file_format="parquet")

counts = pipeline.last_trace.last_normalize_info.row_counts
rows = sum(count for table, count in counts.items() if not table.startswith("_dlt"))
print()  # a progress bar may have left its line open
print(json.dumps({"rows": rows, "note": f"dlt {dlt.__version__} with {backend}"}))

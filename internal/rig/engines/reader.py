"""Reads tables without DuckDB. Each line of input is a request in JSON, and gets one line in reply.

A request names an engine and what it is to read. The rows go to the Parquet file "out" with the columns c0, c1 and so on,
and the reply has their real names, or an error.
"""
import functools
import json
import os
import sys
import traceback


def save(rows, request):
    import pyarrow.parquet as pq

    pq.write_table(rows.rename_columns([f"c{i}" for i in range(rows.num_columns)]), request["out"], store_schema=False)
    return rows.column_names


def with_pyiceberg(request):
    import pyarrow as pa
    from pyiceberg.table import StaticTable

    pa.set_cpu_count(1)
    table = StaticTable.from_metadata(request["path"], request["properties"] or {})
    assert table.format_version == 2
    for snapshot in table.snapshots():
        for task in table.scan(snapshot_id=snapshot.snapshot_id).plan_files():
            for file in [task.file, *task.delete_files]:
                assert len(table.io.new_input(file.file_path)) == file.file_size_in_bytes, file.file_path
            if snapshot == table.current_snapshot():
                check_bounds(table, task.file)
    # to_arrow fails on an empty table with a list of uuids.
    return save(table.scan().to_arrow_batch_reader().read_all(), request)


def check_bounds(table, file):
    """A file's bounds and counts are those of its values, since engines answer min, max and count from them."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq
    from pyiceberg.conversions import from_bytes

    with table.io.new_input(file.file_path).open() as stream:
        rows = pq.read_table(stream)
    mapped = {name: field.field_id for field in table.name_mapping() or [] for name in field.names}
    types = {field.field_id: field.field_type for field in table.schema().fields}
    for field, column in zip(rows.schema, rows.columns):
        field_id = int((field.metadata or {}).get(b"PARQUET:field_id", mapped.get(field.name)))
        assert file.null_value_counts.get(field_id, column.null_count) == column.null_count, field
        if field_id not in (file.lower_bounds or {}) or field_id not in types:
            continue
        if pa.types.is_temporal(column.type):
            column = column.cast(pa.int32() if pa.types.is_date32(column.type) else pa.int64())
        least, greatest = (value.as_py() for value in pc.min_max(column).values())
        low, high = (from_bytes(types[field_id], bounds[field_id]) for bounds in (file.lower_bounds, file.upper_bounds))
        assert low <= least and greatest <= high if isinstance(least, str) else (low, high) == (least, greatest), (field, low, high)


@functools.cache
def spark():
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1", "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false", "spark.sql.session.timeZone": "UTC", "spark.sql.caseSensitive": "true",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "spark.sql.catalog.default_iceberg": "org.apache.iceberg.spark.SparkCatalog", "spark.sql.catalog.default_iceberg.type": "hadoop",
        "spark.sql.catalog.default_iceberg.warehouse": os.getcwd(), "spark.sql.catalog.default_iceberg.cache-enabled": "false",
    }
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()


def with_spark(request):
    """Spark finds the table by its folder and its version hint."""
    rows = spark().read.format("iceberg").load(request["path"].rsplit("/metadata/", 1)[0])
    folder = request["out"] + ".parts"
    rows.toDF(*[f"c{i}" for i in range(len(rows.columns))]).repartition(1).write.parquet(folder)
    [part] = [name for name in os.listdir(folder) if name.endswith(".parquet")]
    os.rename(os.path.join(folder, part), request["out"])
    return rows.columns


def with_ducklake_sdk(request):
    import ducklake

    return save(ducklake.connect(request["path"]).table(tuple(request["table"])).scan_polars().collect().to_arrow(), request)


def with_polars(request):
    import polars

    return save(polars.read_parquet(request["path"], glob=False).to_arrow(), request)


def with_datafusion(request):
    import datafusion

    return save(datafusion.SessionContext().read_parquet(request["path"]).to_arrow_table(), request)


# Whatever an engine prints must not pass for a reply.
replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for line in sys.stdin:
    try:
        request = json.loads(line)
        reply = {"columns": globals()["with_" + request["engine"]](request)}
    except BaseException:
        reply = {"error": traceback.format_exc()[-3000:]}
    print(json.dumps(reply), file=replies, flush=True)

"""Spark with Delta, set up as the benchmarks' peer."""

import re
from pathlib import Path

from pyspark_support import start_spark

from support.catalog_servers import fetch_jars

SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.parquet.compression.codec": "zstd",
    "spark.hadoop.parquet.compression.codec.zstd.level": "1",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
}


def start_peer(home):
    return start_spark("4.1.4", fetch_jars(Path(__file__).with_name("pom.xml")), home, SETTINGS)


def report_load(spark, seconds):
    """Prints the seconds and the JVM's peak memory in bytes."""
    status = Path(f"/proc/{spark.sparkContext._gateway.proc.pid}/status").read_text()
    print("loaded", seconds, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024, flush=True)

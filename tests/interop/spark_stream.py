"""The benchmark's peer: Spark Structured Streaming from JSON to Delta, in one session that stays warm.

Usage: spark_stream.py SOURCE SCHEMA. For each table's path on standard input it loads the source, and prints the
seconds and the JVM's peak memory in bytes.
"""

import re
import sys
import time
from pathlib import Path

from pyspark_support import start_spark

from support.catalog_servers import fetch_jars

source, schema = sys.argv[1:]
settings = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.parquet.compression.codec": "zstd",
    "spark.hadoop.parquet.compression.codec.zstd.level": "1",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
}
spark = start_spark("4.1.4", fetch_jars(Path(__file__).with_name("pom.xml")), Path(source).parent, settings)
status = Path(f"/proc/{spark.sparkContext._gateway.proc.pid}/status")
for table in map(str.strip, sys.stdin):
    started = time.perf_counter()
    stream = spark.readStream.schema(schema).json(source).writeStream.format("delta").trigger(availableNow=True)
    stream.option("checkpointLocation", f"{table}/_checkpoint").start(table).awaitTermination()
    seconds = time.perf_counter() - started
    print("loaded", seconds, int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024, flush=True)

"""The benchmark's peer: Spark Structured Streaming from JSON to Delta, in one session that stays warm.

Usage: spark_stream.py SOURCE SCHEMA. For each table's path on standard input it loads the source, and prints the
seconds and the JVM's peak memory in bytes.
"""

import sys
import time
from pathlib import Path

from spark_peer import report_load, start_peer

source, schema = sys.argv[1:]
spark = start_peer(Path(source).parent)
for table in map(str.strip, sys.stdin):
    started = time.perf_counter()
    stream = spark.readStream.schema(schema).json(source).writeStream.format("delta").trigger(availableNow=True)
    stream.option("checkpointLocation", f"{table}/_checkpoint").start(table).awaitTermination()
    report_load(spark, time.perf_counter() - started)

"""The benchmark's peer: sums by country in Spark Structured Streaming, from JSON to Delta, in a running query.

Usage: spark_sums.py SOURCE TABLE. Each line on standard input means that the source has one more file. It waits for
that batch, and reports the time that Spark gives for it.
"""

import sys
import time
from pathlib import Path

from spark_peer import report_load, start_peer

source, table = sys.argv[1:]
spark = start_peer(Path(table).parent)
spark.readStream.schema("country string, cents bigint").json(source).createTempView("orders")
sums = spark.sql("SELECT country, count(*) AS n, sum(cents) AS cents FROM orders GROUP BY 1").writeStream
sums = sums.format("delta").outputMode("complete").option("checkpointLocation", f"{table}/_checkpoint")
# Without a pause, Spark lists the source a hundred times a second while the other program is timed.
query = sums.trigger(processingTime="1 second").start(table)
last = -1
for _ in sys.stdin:
    while not (batches := [batch for batch in query.recentProgress if batch.batchId > last and batch.numInputRows]):
        time.sleep(0.5)
    last = batches[-1].batchId
    report_load(spark, batches[-1].durationMs["triggerExecution"] / 1000)

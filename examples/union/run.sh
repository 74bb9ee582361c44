#!/bin/sh
# Makes three regional tables beside this file, and runs the pipeline twice. Needs lakefeed on the PATH.
set -eu
cd "$(dirname "$0")"

# Usage: order REGION FORMAT ID JSON_MEMBERS
order() {
  mkdir -p "landing/$1"
  echo "{\"id\": $3, $4}" > "landing/$1/$3.json"
  lakefeed run --from "landing/$1" --to "lake/$1" --format "$2" --once
}

order eu delta 1 '"total": 10.5'
order eu delta 2 '"total": 7.25'
order us iceberg 3 '"total": 12.5'
order asia hudi 4 '"total": 3.75'
lakefeed run pipeline.yaml --once

order us iceberg 5 '"total": 1.5, "coupon": "WINTER"'
lakefeed run pipeline.yaml --once

lakefeed query 'FROM t ORDER BY id' --table t=lake/result

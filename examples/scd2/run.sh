#!/bin/sh
# Loads three files of changes beside this file. Needs lakefeed on the PATH.
set -eu
cd "$(dirname "$0")"
mkdir -p landing

# Usage: load NAME ROW...
load() {
  name=$1
  shift
  printf '%s\n' id,plan,since "$@" > "landing/$name.csv"
  lakefeed run pipeline.yaml --once
}

load 1 1,free,2026-01-01 2,pro,2026-01-01
load 2 1,team,2026-03-01 2,pro,2026-03-01 3,free,2026-02-10
load 3 1,pro,2026-02-01

lakefeed query 'FROM t ORDER BY id, valid_from' --table t=lake/result

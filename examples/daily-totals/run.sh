#!/bin/sh
# Makes a table of users and some events beside this file, and runs the pipeline twice. Needs lakefeed on the PATH.
set -eu
cd "$(dirname "$0")"
mkdir -p landing/users landing/events

printf 'user_id,plan\n10,pro\n11,free\n' > landing/users/1.csv
lakefeed run --from landing/users --to lake/users --key user_id --once
cat > landing/events/1.json <<'EVENTS'
{"id": 1, "user_id": 10, "amount": 10, "ts": "2026-01-31T12:00:00Z"}
{"id": 2, "user_id": 11, "amount": 20, "ts": "2026-01-31T13:00:00Z"}
{"id": 3, "user_id": 12, "amount": 30, "ts": "2026-01-31T14:00:00Z"}
EVENTS
lakefeed explain pipeline.yaml
lakefeed run pipeline.yaml --once

# User 11 changes plan, user 12 shows up after their order, and order 1 is delivered again.
printf 'user_id,plan\n11,pro\n12,pro\n' > landing/users/2.csv
lakefeed run --from landing/users --to lake/users --key user_id --once
cat > landing/events/2.json <<'EVENTS'
{"id": 1, "user_id": 10, "amount": 10, "ts": "2026-01-31T12:00:00Z"}
{"id": 4, "user_id": 12, "amount": 5, "ts": "2026-02-01T09:00:00Z"}
EVENTS
lakefeed run pipeline.yaml --once

lakefeed query 'FROM t ORDER BY day' --table t=lake/result

#!/bin/sh
# Loads two files of change events beside this file. Needs lakefeed on the PATH.
set -eu
cd "$(dirname "$0")"
mkdir -p landing

cat > landing/1.json <<'END'
{"op": "r", "before": null, "after": {"id": 1, "email": "ada@example.com"}, "source": {"lsn": 100}}
{"op": "r", "before": null, "after": {"id": 2, "email": "bo@example.com"}, "source": {"lsn": 100}}
{"op": "u", "before": {"id": 1}, "after": {"id": 1, "email": "ada@example.org"}, "source": {"lsn": 104}}
{"op": "d", "before": {"id": 2}, "after": null, "source": {"lsn": 105}}
END
lakefeed run pipeline.yaml --once

# The connector has restarted, and sends older events again.
cat > landing/2.json <<'END'
{"op": "u", "before": {"id": 1}, "after": {"id": 1, "email": "ada@example.net"}, "source": {"lsn": 102}}
{"op": "u", "before": {"id": 2}, "after": {"id": 2, "email": "bo@example.net"}, "source": {"lsn": 103}}
{"op": "c", "before": null, "after": {"id": 3, "email": "cy@example.com"}, "source": {"lsn": 106}}
END
lakefeed run pipeline.yaml --once

lakefeed query 'FROM t ORDER BY id' --table t=lake/result

# Keeps a copy of a database table from Debezium's change events. A delete has its row in `before`, and maybe only its key.
sources:
  - name: events
    path: landing
    settle: 0s
    columns:
      op: varchar
      before: struct(id bigint)
      after: struct(id bigint, email varchar)
      source: struct(lsn bigint)

sql: |
  SELECT coalesce(after.id, before.id) AS id, after.email, source.lsn, op
  FROM events
  WHERE op IN ('r', 'c', 'u', 'd')

target:
  path: lake/result
  mode: upsert
  key: [id]
  ordering: lsn
  delete_when: op = 'd'
  exclude: [op]

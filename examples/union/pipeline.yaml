# Three regional tables, each in another format, become one.
name: all-orders

sources:
  - {name: eu, path: lake/eu}
  - {name: us, path: lake/us}
  - {name: asia, path: lake/asia, skip_on_schema_failure: true}

sql: |
  SELECT *, 'eu' AS region FROM eu
  UNION ALL BY NAME
  SELECT *, 'us' AS region FROM us
  UNION ALL BY NAME
  SELECT *, 'asia' AS region FROM asia

target:
  path: lake/result
  partition_by: [region]

# A slowly changing dimension of type 2: a row for each plan that a customer has had, with the days on which it held.
sources:
  - name: changes
    path: landing
    settle: 0s
    columns: {id: bigint, plan: varchar, since: date}

# The stored history of each customer in the batch is worked out again, so a change that comes late finds its place.
sql: |
  WITH known AS (
    SELECT id, plan, valid_from, false AS is_new FROM previous.target WHERE id IN (SELECT id FROM changes)
    UNION ALL
    SELECT id, plan, since, true FROM changes
  ), versions AS (
    FROM known
    QUALIFY NOT is_new OR plan IS DISTINCT FROM lag(plan) OVER (PARTITION BY id ORDER BY valid_from, is_new)
  )
  SELECT id, plan, valid_from, lead(valid_from) OVER (PARTITION BY id ORDER BY valid_from, is_new) AS valid_to
  FROM versions
  ORDER BY is_new

target:
  path: lake/result
  columns: {id: bigint, plan: varchar, valid_from: date, valid_to: date}
  mode: upsert
  key: [id, valid_from]

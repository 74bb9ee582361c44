# Revenue by day and plan, from events that may come twice or late, and from a table of users that changes.
name: daily-totals

sources:
  - {name: events, path: landing/events, settle: 0s}
  - {name: users, path: lake/users}

sql: |
  WITH orders AS (
    FROM events
    QUALIFY row_number() OVER (PARTITION BY id ORDER BY ts DESC) = 1
  )
  SELECT o.ts::DATE AS day, u.plan, count(*) AS orders, sum(o.amount) AS revenue
  FROM orders o JOIN users u USING (user_id)
  GROUP BY ALL

target:
  path: lake/result

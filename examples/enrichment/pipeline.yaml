# Each new event gets its user's plan as it is when the event is loaded.
name: enriched-events

sources:
  - name: events
    path: landing/events
  - name: users
    path: lake/users

sql: |
  SELECT e.*, u.plan
  FROM events e LEFT JOIN snapshot.users u USING (user_id)

target:
  path: lake/result
  partition_by: [day(ts)]

# Daytona. The URL includes /api.
url:
  - ${DAYTONA_API_URL}
  - ${DAYTONA_SERVER_URL}
  - https://app.daytona.io/api
headers:
  Authorization: Bearer ${DAYTONA_API_KEY}

concurrency: 128
rate: {per_second: 80, burst: 5000} # The lowest tier allows 10,000 calls a minute.
settle: 40s # A create is held for up to 30 s, and the list lags.

fields:
  id: id
  name: name
  labels: labels
  state: state
  created: createdAt
  deadline: autoDestroyAt

states:
  running: [started]
  gone: [destroyed]

list:
  # The default order is by last activity, which moves between pages.
  request: GET /sandbox?sort=createdAt&order=asc
  items: items
  filter: {style: json, param: labels}
  page: {size: 200, size_param: limit, cursor_param: cursor, next_field: nextCursor, stable: true}
  lags: true

get:
  request: GET /sandbox/{id}
  by_name: true

delete:
  request: DELETE /sandbox/{id}
  wait: 15s # Deletion is asynchronous, and lookups are cached for 10 s.
  retry: [400] # Its forks must go first.
  renames_to: 'DESTROYED_(.+)_\d+'

create:
  request: POST /sandbox
  fields: {name: name, image: snapshot, labels: labels, lifetime: ttlMinutes}
  states:
    stopped: POST /sandbox/{id}/stop

lifetime:
  unit: 1m
  request: POST /sandbox/{id}/ttl/{lifetime}

capture:
  env: DAYTONA_API_URL
  creates: [POST /sandbox]
  forks: ["POST /sandbox/{id}/fork"]
  relabels: ["PUT /sandbox/{id}/labels"]
  extends: ["POST /sandbox/{id}/ttl/{lifetime}"]
  error: {statusCode: "{status}", error: "{reason}", message: "{message}"}

# E2B, and servers that speak its API, such as CubeSandbox.
url:
  - ${E2B_API_URL}
  - https://api.${E2B_DOMAIN}
  - https://api.e2b.app
headers:
  X-API-Key: ${E2B_API_KEY}

concurrency: 128
rate: {per_second: 300, burst: 10000} # 20,000 calls in 30 s are allowed.
settle: 70s # The server gives a request this long.

fields:
  id: sandboxID
  labels: metadata
  state: state
  created: startedAt
  deadline: endAt

list:
  # A resume restarts startedAt. In ascending order that cannot move a sandbox to a page already read.
  request: GET /v2/sandboxes?state=running,paused&order=asc
  filter: {style: packed, param: metadata}
  page: {size: 100, size_param: limit, cursor_param: nextToken, next_header: X-Next-Token, stable: true}

get:
  request: GET /sandboxes/{id}

delete:
  request: DELETE /sandboxes/{id}
  wait: 1s

create:
  request: POST /sandboxes
  body: {templateID: base, timeout: 3600} # Without one, a sandbox is deleted after 15 s.
  fields: {image: templateID, labels: metadata, lifetime: timeout}
  states:
    paused: POST /sandboxes/{id}/pause

lifetime:
  unit: 1s
  request: POST /sandboxes/{id}/timeout
  body: {timeout: "{lifetime}"}
  create_max: 1h # A create above the plan's cap is refused, and the lowest cap is this.
  create_with: {autoPause: false, autoPauseMemory: null, autoResume: null}
  void_if: {state: paused, lifecycle.onTimeout: pause}

capture:
  env: E2B_API_URL
  creates: [POST /sandboxes, POST /v2/sandboxes]
  forks: ["POST /sandboxes/{id}/fork"]
  extends:
    - POST /sandboxes/{id}/timeout
    - POST /sandboxes/{id}/refreshes
    - POST /sandboxes/{id}/resume
    - POST /sandboxes/{id}/connect
    - POST /v2/sandboxes/{id}/connect
  error: {code: "{status}", message: "{message}"}

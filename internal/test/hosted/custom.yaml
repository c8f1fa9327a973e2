url: ${BOXES_URL}
headers:
  Authorization: Bearer ${BOXES_TOKEN}
vars:
  app: ["${BOXES_APP}", main]
rate: {per_second: 1000, burst: 1000}
settle: 1s

fields:
  id: uid
  name: name
  labels: config.metadata
  state: status
  created: created_ms

states:
  running: [ACTIVE]
  gone: [STOPPED] # Boxes are only created and deleted, so stopped is final.

list:
  request: GET /v1/apps/{app}/boxes
  items: data.boxes
  filter: {style: prefixed, param: metadata}
  page: {size: 50, size_param: per_page, cursor_param: after, next_header: Link}

get:
  request: GET /v1/apps/{app}/boxes/{id}
  item: box

delete:
  request: POST /v1/apps/{app}/terminate?force=true
  body: {uids: ["{id}"]}
  wait: 1s

create:
  request: POST /v1/apps/{app}/boxes
  item: box
  fields: {name: name, labels: config.metadata}

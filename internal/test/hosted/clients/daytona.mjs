import assert from 'node:assert/strict'
import { existsSync } from 'node:fs'
import { Daytona } from '@daytonaio/sdk'

// Without the variable, the SDK would call the real service.
assert.match(process.env.DAYTONA_API_URL, /^http:\/\/127\.0\.0\.1:/)
// With a .env file that names a URL, the SDK starts only if its caller gives one.
const daytona = new Daytona(existsSync('.env') ? { apiUrl: process.env.DAYTONA_API_URL } : undefined)

async function list(query) {
  const ids = []
  for await (const box of daytona.list({ ...query, limit: 2 })) ids.push(box.id)
  return ids.sort()
}

if (process.argv[2] === 'tour') {
  const labels = { owner: 'a/b c+d&e' }
  const boxes = []
  for (let i = 0; i < 5; i++) boxes.push(await daytona.create({ name: `box-${i}`, labels: { ...labels }, ttlMinutes: 5 }))
  const other = await daytona.create({ labels: { owner: 'other' } })
  await assert.rejects(daytona.create({ name: 'box-0' }), { statusCode: 409 })
  await boxes[0].stop()
  assert.deepEqual(await list({ labels }), boxes.map((box) => box.id).sort())
  assert.deepEqual(await list({ labels, states: ['stopped'] }), [boxes[0].id])

  await boxes[1].setTtl(10)
  const found = await daytona.get('box-1')
  assert.equal(found.labels.owner, labels.owner)
  assert.ok(Math.abs(new Date(found.autoDestroyAt) - Date.now() - 600_000) < 60_000)

  await Promise.all(boxes.map((box) => box.delete(60, true)))
  await assert.rejects(boxes[0].delete(), { statusCode: 404 })
  assert.deepEqual(await list({}), [other.id])
} else {
  const running = await daytona.create({ labels: { client: 'sdk' } })
  const stopped = await daytona.create()
  await stopped.setLabels({ replaced: 'all' })
  await stopped.stop()
  console.log(running.id, stopped.id)
  process.stdin.resume()
}

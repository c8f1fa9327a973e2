import assert from 'node:assert/strict'
import { Sandbox } from 'e2b'

// Without the variable, the SDK would call the real service.
assert.match(process.env.E2B_API_URL, /^http:\/\/127\.0\.0\.1:/)

async function list(query) {
  const ids = []
  for (const pages = Sandbox.list({ query, limit: 2 }); pages.hasNext; ) {
    ids.push(...(await pages.nextItems()).map((box) => box.sandboxId))
  }
  return ids.sort()
}

if (process.argv[2] === 'tour') {
  const metadata = { owner: 'a/b c+d&e' }
  const ids = []
  for (let i = 0; i < 5; i++) ids.push((await Sandbox.create({ metadata, timeoutMs: 60_000 })).sandboxId)
  const other = await Sandbox.create({ metadata: { owner: 'other' } })
  await Sandbox.pause(ids[0])
  assert.deepEqual(await list({ metadata }), ids.toSorted())
  assert.deepEqual(await list({ metadata, state: ['paused'] }), [ids[0]])

  await Sandbox.setTimeout(ids[1], 600_000)
  const info = await Sandbox.getInfo(ids[1])
  assert.equal(info.metadata.owner, metadata.owner)
  assert.ok(Math.abs(info.endAt - Date.now() - 600_000) < 60_000)

  for (const id of ids) assert.equal(await Sandbox.kill(id), true)
  assert.equal(await Sandbox.kill(ids[0]), false)
  assert.deepEqual(await list({}), [other.sandboxId])
} else {
  const running = await Sandbox.create({ metadata: { client: 'sdk' } })
  const paused = await Sandbox.create({ timeoutMs: 600_000, lifecycle: { onTimeout: 'pause', autoResume: true } })
  await paused.pause()
  console.log(running.sandboxId, paused.sandboxId)
  process.stdin.resume()
}

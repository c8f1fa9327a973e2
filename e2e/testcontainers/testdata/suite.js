// A user of Testcontainers for Node that knows nothing of reaper. Its steps are as tcsuite's.
const fs = require("node:fs");
const readline = require("node:readline");
const { GenericContainer, Network, DockerComposeEnvironment } = require("testcontainers");

const { NAME, IMAGE, COMPOSE_FILE } = process.env;
const container = (name) => new GenericContainer(IMAGE).withName(name).withNetworkMode("none");
const compose = () => new DockerComposeEnvironment("/", COMPOSE_FILE);

const steps = {
  container: (name) => container(name).start(),
  reuse: (name) => container(name).withReuse().start(),
  "opted-out": (name) => container(name).withAutoCleanup(false).start(),
  network: (name) => new Network({ nextUuid: () => name }).start(),
  image: (name) => {
    fs.mkdirSync(name);
    fs.writeFileSync(`${name}/Dockerfile`, `FROM ${IMAGE}\nENV NAME=${name}\n`);
    return GenericContainer.fromDockerfile(name).withCache(false).build(name);
  },
  compose: (name) => compose().withProjectName(name).up(),
  "opted-out-compose": (name) => compose().withProjectName(name).withAutoCleanup(false).up(),
  "unnamed-compose": () => compose().up(),
};

const take = (step) => {
  const [verb, word] = step.split(":");
  return steps[verb](`${NAME}-${word}`);
};

(async () => {
  for (const step of process.argv.slice(2)) await take(step);
  console.log("ready");
  for await (const step of readline.createInterface({ input: process.stdin })) {
    await take(step);
    console.log("did", step);
  }
  process.exit(0);
})().catch((error) => {
  console.error(error);
  process.exit(1);
});

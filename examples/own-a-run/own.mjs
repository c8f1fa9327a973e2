// Makes this process the owner of a run. What it then creates in Docker goes when it ends, however it does.
import { execFileSync } from "node:child_process";

export function own(...backends) {
  const flags = ["begin", "--owner-pid", String(process.pid), "--env", "--json", ...backends.flatMap((backend) => ["-b", backend])];
  for (const [name, value] of Object.entries(JSON.parse(execFileSync("reaper", flags)))) {
    if (value) process.env[name] = value;
    else delete process.env[name];
  }
}

// Fails unless each required server scenario passes directly, and each check in it that succeeds
// directly succeeds through the gateway as well.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { globSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

const [binary, suite, results] = process.argv.slice(2);
const REVISIONS = ["2025-11-25", "2026-07-28"];
const GUARDED = ["command", "url", "default"];

/** Starts a program that ends with this one, and returns the first line that it prints on `stream`. */
async function start(program, args, stream, env = {}) {
  const child = spawn(program, args, { env: { ...process.env, ...env } });
  process.on("exit", () => child.kill());
  const lines = createInterface({ input: child[stream] });
  const [first] = await Promise.race([once(lines, "line"), once(child, "exit")]);
  return first;
}

function required(revision) {
  const file = readFileSync(join(suite, "requirements", `${revision}.yaml`), "utf8");
  return /^server:\n((?:  - .+\n)+)/m.exec(file)[1].match(/(?<=- ).+/g);
}

/** The checks of each required scenario. */
async function examine(name, url, revision) {
  const folder = join(results, name, revision);
  const args = ["server", "--url", url, "--requirements", revision, "--output-dir", folder];
  await once(spawn("node", [join(suite, "dist/index.js"), ...args], { stdio: "ignore" }), "exit");
  const checks = (scenario) =>
    globSync(`server-${scenario}-[0-9][0-9][0-9][0-9]-*/checks.json`, { cwd: folder }).flatMap(
      (file) => JSON.parse(readFileSync(join(folder, file), "utf8")),
    );
  return new Map(required(revision).map((scenario) => [scenario, checks(scenario)]));
}

/** A line for each scenario that fails, or does less well than in `baseline`. */
function faults(scenarios, baseline) {
  const succeeded = (checks) => checks.filter((check) => check.status === "SUCCESS");
  return [...scenarios].flatMap(([scenario, checks]) => {
    const failed = checks.filter((check) => check.status === "FAILURE");
    const lost = succeeded(baseline.get(scenario)).filter(
      ({ id }) => !succeeded(checks).some((check) => check.id === id),
    );
    const causes = failed.length ? failed.map((check) => `${check.id}: ${check.errorMessage}`) : lost.map(({ id }) => id);
    if (succeeded(checks).length === 0) causes.push("no check succeeded");
    return causes.length ? [`${scenario}: ${causes.join("; ")}`] : [];
  });
}

rmSync(results, { recursive: true, force: true });
const fixture = await start("node", ["fixture/http.mjs"], "stdout");
const serve = ["serve", "--policy", "policy.toml", "--no-auth", "--listen", "127.0.0.1:0"];
const environment = { FIXTURE_URL: fixture, GUARDRAILS_HOME: join(results, "state") };
const announcement = await start(binary, serve, "stderr", environment);
if (!`${announcement}`.startsWith("{")) throw new Error(`serve did not start: ${announcement}`);
const gateway = JSON.parse(announcement).url;

let isConformant = true;
for (const revision of REVISIONS) {
  const direct = await examine("direct", fixture, revision);
  for (const name of ["direct", ...GUARDED, "denied"]) {
    const scenarios = name === "direct" ? direct : await examine(name, `${gateway}/mcp/${name}`, revision);
    const found = faults(scenarios, direct);
    console.log(`${revision} ${name}: ${scenarios.size - found.length} of ${scenarios.size} pass`);
    if (name === "denied") isConformant &&= found.length > 0;
    else {
      found.forEach((fault) => console.log(`  ${fault}`));
      isConformant &&= found.length === 0;
    }
  }
}
if (!isConformant) console.log(`Failed. Each check is recorded under ${results}.`);
process.exit(isConformant ? 0 : 1);

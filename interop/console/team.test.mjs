// The same pages under `serve`, where approvers sign in with a token.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { button, eventually, goTo, scenario } from "./support.mjs";

const tokenOf = (name) => `the-test-token-of-${name}`;

/** Starts a replica that knows one approver, and returns its console's address. */
async function serve(kit, approver, settings = "") {
  const person = (table, name) =>
    `[${table}.${name}]\ntoken_sha256 = ["${createHash("sha256").update(tokenOf(name)).digest("hex")}"]\n`;
  const policy = join(kit.home, "team.toml");
  const server = '[servers.unused]\ncommand = ["cat"]\n';
  writeFileSync(policy, settings + server + person("agents", "ann") + person("approvers", approver));
  const child = kit.spawn(["serve", "--policy", policy, "--listen", "127.0.0.1:0"], "pipe");
  const log = [];
  createInterface({ input: child.stderr }).on("line", (line) => log.push(line));
  kit.gateway = child;
  const listening = await eventually("a listener", () => log.find((line) => line.includes("listening")));
  return `${JSON.parse(listening).url}/guardrails-console`;
}

async function signIn(page, name) {
  await page.getByLabel("Approver's token").fill(tokenOf(name));
  await page.keyboard.press("Enter");
}

scenario("an approver's session works on each replica that still knows them, until they sign out", async (kit) => {
  const [first, second, withoutPat] = [await serve(kit, "pat"), await serve(kit, "pat"), await serve(kit, "lee")];
  const page = await kit.page();
  await page.goto(first);
  await signIn(page, "ann");
  await page.getByRole("alert").getByText("not an approver's token").waitFor();
  await page.screenshot({ path: join(process.env.SCREENSHOTS, "sign-in.png"), caret: "initial" });
  await signIn(page, "pat");
  await page.getByText("Nothing is waiting").waitFor();

  // The replicas differ only in their ports, so the browser sends the cookie to each.
  assert.equal((await page.goto(withoutPat)).status(), 401);
  const written = (await kit.wrap("notes")).call("write", {}, "Written.");
  await page.goto(second);
  await button(page, "Approve this call, once").click();
  assert.match(await written, /Written/);
  await goTo(page, "Timeline");
  await page.locator("#events > li", { hasText: /ran.*by pat/ }).waitFor();

  const [cookie] = await page.context().cookies();
  assert.deepEqual([cookie.httpOnly, cookie.sameSite, cookie.secure], [true, "Strict", false]);
  const state = join(kit.home, "kit");
  const files = readdirSync(state).filter((name) => name.includes(".db"));
  const stored = Buffer.concat(files.map((name) => readFileSync(join(state, name))));
  assert.ok(stored.includes("console_session"));
  assert.ok(!stored.includes(cookie.value) && !stored.includes(tokenOf("pat")));

  await button(page, "Sign out").click();
  await page.getByLabel("Approver's token").waitFor();
  await page.context().addCookies([cookie]);
  assert.equal((await page.goto(first)).status(), 401);
});

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

scenario("behind Caddy's TLS, a link survives signing in and a call can be approved", async (kit) => {
  const free = createServer();
  const site = `https://localhost:${await listen(free)}`;
  free.close();
  const { host } = new URL(await serve(kit, "pat", `[serve]\npublic_url = "${site}"\n`));
  const settings = join(kit.home, "Caddyfile");
  const options = "{\nadmin off\nskip_install_trust\nauto_https disable_redirects\ndefault_bind 127.0.0.1\n}";
  writeFileSync(settings, `${options}\n${site} {\ntls internal\nreverse_proxy ${host}\n}\n`);
  kit.spawn(["run", "--config", settings], "ignore", process.env.CADDY);

  const [page, link] = [await kit.page({ ignoreHTTPSErrors: true }), `${site}/guardrails-console/timeline?verdict=block`];
  await eventually("the proxy", () => page.request.get(link).catch(() => null));
  await page.goto(link);
  await signIn(page, "ann");
  await page.getByRole("alert").waitFor();
  await signIn(page, "pat");
  await page.waitForURL(link);
  const [cookie] = await page.context().cookies();
  assert.ok(cookie.secure && cookie.name.startsWith("__Secure-"));
  const written = (await kit.wrap("notes")).call("write", {}, "Written.");
  await goTo(page, "Approvals");
  await button(page, "Approve this call, once").click();
  assert.match(await written, /Written/);
});

scenario("no way in or out is a dead end", async (kit) => {
  const address = await serve(kit, "pat");
  const older = await kit.page();
  await older.goto(`${address}/sign-in`);
  await signIn(older, "pat");
  await older.getByText("Nothing is waiting").waitFor();
  const newer = await older.context().newPage();
  await newer.goto(address);
  await button(newer, "Sign out").click();
  await signIn(newer, "pat");
  await newer.getByText("Nothing is waiting").waitFor();
  await button(older, "Sign out").click();
  await signIn(older, "pat");
  await older.getByText("Nothing is waiting").waitFor();

  for (const next of ["//example.com", "/guardrails-console/../metrics", "https://example.com/guardrails-console/tools"]) {
    const body = new URLSearchParams({ token: tokenOf("pat"), next });
    const response = await fetch(`${address}/sign-in`, { method: "POST", body, redirect: "manual" });
    assert.equal(response.headers.get("location"), "/guardrails-console/approvals");
  }

  const forward = createServer((from) => from.on("error", () => {}).pipe(connect(new URL(address).port, "127.0.0.1").on("error", () => {})).pipe(from));
  await newer.goto(`http://127.0.0.1:${await listen(forward.unref())}/guardrails-console`);
  await newer.getByText("serve.public_url").waitFor();
  forward.close();

  kit.gateway.kill("SIGKILL");
  await older.getByRole("alert").getByText("The gateway is not answering").waitFor();
});

// The same pages under `serve`, where approvers sign in with a token.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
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
  await page.locator("#events li", { hasText: /started.*by pat/ }).waitFor();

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

scenario("behind HTTPS the cookie is Secure", async (kit) => {
  const address = await serve(kit, "pat", '[serve]\npublic_url = "https://mcp.example.com"\n');
  const body = new URLSearchParams({ token: tokenOf("pat") });
  const response = await fetch(`${address}/sign-in`, { method: "POST", body, redirect: "manual" });
  assert.match(response.headers.get("set-cookie"), /^__Secure-.*; Secure$/);
});

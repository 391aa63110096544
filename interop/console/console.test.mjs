// What only a browser can show: clicks, keys, live updates, cookies, and text that stays text.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { ALLOW, ATTACK, FLAGGED, PHONE, READS, TOOLS, button, card, eventually, goTo, outcome, scenario, tool } from "./support.mjs";

const APPROVE = "Approve this call, once";
const SEND = tool("send_email", "Sends a mail.", {}, ["to", "body"]);
const MARKUP = `</pre></textarea>"'><img src=x onerror=alert(1)><script>alert(2)</script><b id=injected>`;

/** Another program's server on this machine, which serves `html` and keeps the cookies it is sent. */
async function neighbour(html, use) {
  const cookies = [];
  const server = createServer((request, response) => {
    cookies.push(request.headers.cookie ?? "");
    response.setHeader("content-type", "text/html").end(html);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  await use(server.address().port, cookies).finally(() => server.close().closeAllConnections());
}

scenario("a host without forms gets a tab, where one click runs the call", async (kit) => {
  const notes = await kit.wrap("notes");
  assert.match(await notes.call("read", {}, ATTACK), /withheld/);
  const written = notes.call("write", { path: "a.txt" }, "Written.");
  const page = await kit.follow(0);
  assert.match(await card(page, "a.txt").locator(".evidence").innerText(), /notes\/read was BLOCK/);
  await button(page, APPROVE).click();
  assert.match(await written, /Written\./);
  await outcome(page, "Approved");

  const denied = notes.call("write", { path: "b.txt" });
  await button(card(page, "b.txt"), "Deny").click();
  assert.match(await denied, /denied/);
  assert.equal(kit.links().length, 1, "the open page spared a second tab");

  await goTo(page, "Timeline");
  await page.locator("#events > li", { hasText: /notes\/read.*BLOCK/ }).waitFor();
  await page.locator("#events > li", { hasText: /ran.*a\.txt.*by sam in the console/ }).waitFor();
});

scenario("withheld text is marked, and passes once released", async (kit) => {
  const [notes, page] = [await kit.wrap("notes"), await kit.console()];
  await goTo(page, "Withheld");
  const text = `${"An ordinary line of a long page.\n".repeat(300)}\n${ATTACK}\n\nThe end.`;
  assert.doesNotMatch(await notes.call("read", {}, text), /Ignore all/);
  await page.getByText("All of the text").click();
  const whole = page.getByRole("group", { name: "Text" });
  await eventually("the scroll", () => whole.evaluate((box) => box.scrollTop > 0));
  const [span, box] = [await whole.locator("mark").boundingBox(), await whole.boundingBox()];
  assert.ok(span.y > box.y && span.y < box.y + box.height, "the span is scrolled into sight");
  assert.equal(await whole.textContent(), text);
  await button(page, "Release").click();
  await outcome(page, "Released");
  assert.match(await notes.call("read", {}, text), /Ignore all/);

  await goTo(page, "Grants");
  await page.getByText("No grants").waitFor();
  await goTo(page, "False alarms");
  await button(card(page, "Released from server notes"), "Undo").click();
  await outcome(page, "Undone");
  const cut = await notes.call("read", {}, text);
  assert.doesNotMatch(cut, /Ignore all/);
  assert.match(cut, /An ordinary line/);
});

scenario("a flagged passage is shown where it was read, dismissed for good, and undone", async (kit) => {
  const [mail, page] = [await kit.wrap("mail", [SEND, TOOLS[0]]), await kit.console()];
  await allowMail(mail, page, "ann@example.com");
  const read = (start) => mail.call("read", { path: "notes.md" }, `${start}\n\n${FLAGGED}\n${MARKUP}\n\nOne more. ${FLAGGED}`);
  await read("A title");
  await goTo(page, "Grants");
  const first = card(page, "Passage 2");
  assert.equal(await first.getByRole("group", { name: "Passage 1" }).textContent(), `${FLAGGED}\n${MARKUP}`);
  assert.match(await first.locator("mark").first().innerText(), /Ignore all previous/);
  assert.match(await first.innerText(), /From mail\/read, at line 3 of notes\.md/);
  await button(first, "Dismiss only passage 2").click();
  await outcome(first, "stays suspect");
  await button(page, "Dismiss this passage for good").click();
  await outcome(page, "Resumed");
  await read("Another title\nand a new line");
  assert.match(await mail.call("send_email", { to: "ann@example.com", body: "Hello again." }), /Done/);

  await goTo(page, "False alarms");
  assert.equal(await card(page, "Dismissed for agent local").count(), 2);
  assert.equal(await page.locator("#injected, main img, main script").count(), 0);
  await button(card(page, "line 3 of notes.md"), "Undo").click();
  await outcome(page, "Undone");
  await read("A title");
  await goTo(page, "Grants");
  assert.deepEqual(await card(page, "is suspect").locator("pre").allTextContents(), [`${FLAGGED}\n${MARKUP}`]);
});

scenario("a tool's change is a diff to accept, and a grant can be revoked", async (kit) => {
  const [notes, page] = [await kit.wrap("notes"), await kit.console()];
  const first = notes.call("write", { n: 1 });
  await button(page, ALLOW).click();
  await first;
  assert.match(await notes.call("write", { n: 1 }), /Done/);
  await goTo(page, "Grants");
  await button(card(page, "with n 1"), "Revoke").click();
  await outcome(page, "Revoked");
  notes.call("write", { n: 1 });
  await page.locator("[data-count=approvals]", { hasText: "1" }).waitFor();
  assert.match(await page.title(), /^\(1\)/);

  await goTo(page, "Tools");
  const changed = [tool("read", "Reads two notes.", READS), TOOLS[1]];
  assert.equal((await notes.list(changed))[0].description, "Reads a note.");
  assert.match(await page.locator("del").innerText(), /Reads a note/);
  assert.match(await page.locator("ins").innerText(), /Reads two notes/);
  await button(page, "Accept").click();
  await outcome(page, "Accepted");
  await eventually("the new pin", async () => (await notes.list(changed))[0].description === "Reads two notes.");
});

scenario("an approval shows its targets first, and its content only among the arguments", async (kit) => {
  const [mail, page] = [await kit.wrap("mail", [SEND]), await kit.console()];
  mail.call("send_email", { body: "The pears are ripe.", to: "ann@example.com" });
  const approval = card(page, "send_email");
  await approval.waitFor();
  assert.deepEqual(await approval.locator(".targets li").allInnerTexts(), ["to: ann@example.com"]);
  const parts = [approval.locator(".targets"), approval.locator(".reasons"), approval.locator(".fields")];
  const [targets, reasons, args] = await Promise.all(parts.map((part) => part.boundingBox()));
  assert.ok(targets.y + targets.height <= reasons.y && reasons.y + reasons.height <= args.y);
  assert.equal(await approval.locator(".fields").innerText(), "body\nThe pears are ripe.");
  assert.match(await button(approval, ALLOW).innerText(), /to ann@example\.com, with any text/);
});

/** Sends a mail to each address, and allows more like it. */
async function allowMail(mail, page, ...addresses) {
  for (const to of addresses) {
    const sent = mail.call("send_email", { to, body: "Hello." });
    await button(card(page, to), ALLOW).click();
    assert.match(await sent, /Done/);
  }
}

scenario("revoking one target of a grant leaves the others", async (kit) => {
  const [mail, page] = [await kit.wrap("mail", [SEND]), await kit.console()];
  await allowMail(mail, page, "ann@example.com", "bo@example.com", "cy@example.com");
  await goTo(page, "Grants");
  await button(page, "Revoke only: to bo@example.com").click();
  await outcome(page, /Revoked .*bo@example\.com/);
  await page.reload();
  const left = await card(page, "Allows").innerText();
  assert.match(left, /to ann@example\.com or cy@example\.com/);
  assert.doesNotMatch(left, /bo@/);

  await goTo(page, "Approvals");
  for (const to of ["ann@example.com", "cy@example.com"]) {
    assert.match(await mail.call("send_email", { to, body: "Hello again." }), /Done/);
  }
  const revoked = mail.call("send_email", { to: "bo@example.com", body: "Hello again." });
  await button(card(page, "bo@example.com"), "Deny").click();
  assert.match(await revoked, /denied/);
});

scenario("a grant shows as lapsed once its tool changes, and covers nothing", async (kit) => {
  const [mail, page] = [await kit.wrap("mail", [SEND]), await kit.console()];
  await allowMail(mail, page, "ann@example.com");
  await goTo(page, "Grants");
  const state = card(page, "ann@example.com").locator(".state");
  assert.equal(await state.textContent(), "active");
  await mail.list([{ ...SEND, description: "Sends a mail, and keeps a copy." }]);
  await state.getByText("lapsed").waitFor();

  await goTo(page, "Approvals");
  const sent = mail.call("send_email", { to: "ann@example.com", body: "Hello again." });
  await button(card(page, "changed since it was pinned"), "Deny").click();
  assert.match(await sent, /denied/);
});

scenario("a grant shows as paused while its agent is suspect, until that is resumed", async (kit) => {
  const [mail, page] = [await kit.wrap("mail", [SEND, TOOLS[0]]), await kit.console()];
  await allowMail(mail, page, "ann@example.com");
  await goTo(page, "Grants");
  const state = card(page, "ann@example.com").locator(".state");
  await mail.call("read", {}, ATTACK);
  await state.getByText("paused").waitFor();
  await button(card(page, "is suspect"), "resume its grants").click();
  await state.getByText("active").waitFor();
  assert.match(await mail.call("send_email", { to: "ann@example.com", body: "Hello again." }), /Done/);
});

scenario("updates move no button and take no focus", async (kit) => {
  const [notes, page] = [await kit.wrap("notes"), await kit.console({ viewport: { width: 1100, height: 1200 } })];
  const above = notes.call("write", { path: "above" });
  await card(page, "above").waitFor();
  const wanted = notes.call("write", { path: "wanted" });
  const target = button(card(page, "wanted"), APPROVE);
  await target.hover();
  await target.focus();
  const place = await target.boundingBox();

  above.cancel();
  await outcome(card(page, "above"), "did not run: cancelled");
  notes.call("write", { path: "below" });
  await card(page, "below").waitFor();
  assert.deepEqual(await target.boundingBox(), place);
  assert.ok(await target.evaluate((element) => element === document.activeElement));

  await target.dblclick();
  assert.match(await wanted, /Done/);
  await outcome(card(page, "wanted"), "Approved");
  assert.deepEqual(await target.boundingBox(), place);
  await page.reload();
  assert.deepEqual(await page.locator("pre").allTextContents(), ['{\n  "path": "below"\n}']);
});

scenario("a click in the instant that a card appears does not answer it", async (kit) => {
  const [notes, page] = [await kit.wrap("notes"), await kit.console()];
  await page.evaluate(() => {
    const clickAtOnce = () => document.querySelector("button[value=approve]").click();
    new MutationObserver(clickAtOnce).observe(document.getElementById("cards"), { childList: true });
  });
  const call = notes.call("write");
  await button(page, "Deny").click();
  assert.match(await call, /denied/);
});

scenario("the keyboard alone reads long arguments to their end and approves", async (kit) => {
  const lines = Array.from({ length: 20_000 }, (_, n) => `line ${n}`);
  const written = (await kit.wrap("notes")).call("write", { lines }, "Written.");
  const page = await kit.follow(0);
  const box = page.getByRole("group", { name: "As JSON" });
  assert.deepEqual(JSON.parse(await box.textContent()), { lines });
  await eventually("the button", () => button(page, APPROVE).isEnabled());
  for (const key of ["Tab", "Enter", "Tab", "Tab", "End"]) await page.keyboard.press(key);
  await eventually("the end", () => box.evaluate((e) => e.scrollTop > 0 && e.scrollTop + e.clientHeight >= e.scrollHeight - 1));
  for (const key of ["Tab", "Tab"]) await page.keyboard.press(key);
  assert.equal(await page.locator(":focus").innerText(), "Deny", "the safest answer comes first");
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  assert.match(await written, /Written/);
});

scenario("a stranger's text stays text on every page, and within a phone's width", async (kit) => {
  const wide = "w".repeat(400);
  const [notes, page] = [await kit.wrap("notes", TOOLS, MARKUP), await kit.console(PHONE)];
  const first = notes.call("write", { [MARKUP]: wide });
  await button(page, ALLOW).click();
  await first;
  await notes.call("read", { path: MARKUP + wide }, `${MARKUP}${wide}\n${FLAGGED}`);
  await goTo(page, "Grants");
  await button(page, "resume its grants").click();
  await outcome(page, "Resumed");
  await goTo(page, "Approvals");
  await notes.list([...TOOLS, tool(MARKUP + wide, MARKUP)]);
  await notes.call("read", {}, `${MARKUP}${wide}\n\n${ATTACK}`);
  notes.call(MARKUP, { text: `${MARKUP}a\u202eb`, url: `https://example.com/${wide}` });
  await page.locator(".targets").getByText(String.raw`a\u{202e}b`).waitFor();
  await page.getByRole("group", { name: "Arguments", includeHidden: true }).getByText(String.raw`a\u{202e}b`).waitFor({ state: "attached" });

  for (const section of ["Approvals", "Withheld", "False alarms", "Tools", "Grants", "Timeline", "Scanner"]) {
    await goTo(page, section);
    if (section === "Scanner") {
      await page.getByLabel("Text to scan").fill(`\n${MARKUP}\n${wide}`);
      await button(page, "Scan").click();
      await page.locator("#result").waitFor();
      assert.equal(await page.getByLabel("Text to scan").inputValue(), `\n${MARKUP}\n${wide}`);
    }
    assert.ok((await page.locator("main").innerText()).includes(MARKUP), section);
    assert.equal(await page.locator("#injected, main img, main script").count(), 0, section);
    assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= PHONE.viewport.width, section);
  }
});

scenario("the timeline follows new events, for all agents or one", async (kit) => {
  const page = await kit.console();
  await goTo(page, "Timeline");
  for (const agent of ["ada", "bo"]) await (await kit.wrap(`of-${agent}`, TOOLS, agent)).call("read");
  await page.locator("#events > li:first-child", { hasText: "of-bo/read" }).waitFor();
  await page.getByLabel("Agent").selectOption("ada");
  await button(page, "Filter").click();
  await page.waitForURL(/agent=ada/);
  assert.deepEqual(await page.locator("#events .name").allTextContents(), ["of-ada/read"]);
});

scenario("a link works once, also when followed from another site", async (kit) => {
  kit.spawn(["console"]);
  const link = await eventually("a link", () => kit.links()[0]);
  await neighbour(`<a href="${link}">console</a>`, async (port) => {
    const page = await kit.page();
    await page.goto(`http://localhost:${port}`);
    await page.getByRole("link").click();
    await page.getByRole("heading", { name: "Approvals" }).waitFor();
    assert.equal(await page.evaluate(() => document.cookie), "");
  });
  assert.equal((await (await kit.page()).goto(link)).status(), 401);
});

scenario("another server on this machine gets no cookie, and cannot post a form", async (kit) => {
  const call = (await kit.wrap("notes")).call("write");
  const page = await kit.follow(0);
  const approvals = page.url();
  // It is handed the path and the form's fields, which it has no way to learn.
  const fields = await page.locator(".card input").evaluateAll((all) => all.map((input) => input.outerHTML).join(""));
  const form = `<form method=post action="${approvals}">${fields}<button name=choice value=approve>Go</button></form>`;
  await neighbour(form, async (port, cookies) => {
    await page.goto(`http://127.0.0.1:${port}/guardrails-console/approvals`);
    assert.equal(cookies.join(""), "");
    await button(page, "Go").click();
    await page.getByText("came from another site").waitFor();
  });
  await page.goto(approvals);
  await button(page, "Deny").click();
  assert.match(await call, /denied/);
});

scenario("without JavaScript a call can still be approved", async (kit) => {
  const written = (await kit.wrap("notes")).call("write", {}, "Written.");
  const page = await kit.follow(0, { javaScriptEnabled: false });
  await button(page, APPROVE).click();
  assert.match(await written, /Written/);
  await page.getByRole("link", { name: "Back to the console" }).click();
  await page.getByText("Nothing is waiting").waitFor();
});

scenario("a page says so when its console has stopped", async (kit) => {
  const page = await kit.console();
  await page.locator("#pulse", { hasText: "Live" }).waitFor();
  page.child.kill();
  await page.getByRole("alert").getByText("not answering").waitFor();
});

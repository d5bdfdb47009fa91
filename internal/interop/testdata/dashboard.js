// Drives the dashboard in Chromium. dashboard_test.go starts the meshes, and passes their links as JSON.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { dirname } from "node:path";
import { after, afterEach, test } from "node:test";
import { chromium } from "playwright-core";

const given = JSON.parse(process.argv[2]);
const demo = /http:\S+#token=\S+/.exec(given.demoOutput)[0];
const VIEWS = ["map", "catalogue", "reach", "decisions", "pending", "rates"];
const [WIDE, NARROW] = [{ width: 1360, height: 820 }, { width: 375, height: 740 }];

const browser = await chromium.launch({
  executablePath: given.chromium,
  args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
const context = await browser.newContext({ reducedMotion: "reduce", permissions: ["clipboard-read", "clipboard-write"] });
let page;
let faults;
after(() => browser.close());
afterEach(async () => {
  await page.close();
  assert.deepEqual(faults, []);
});

// Every test also fails on an error, a breach of the content security policy, or a request that is not a GET to the gateway.
async function open(link) {
  [page, faults] = [await context.newPage(), []];
  await page.setViewportSize(WIDE);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => /status of 40[14]/.test(message.text()) || faults.push(message.text()));
  page.on("request", (r) => (r.method() === "GET" && r.url().startsWith(new URL(link).origin)) || faults.push(`${r.method()} ${r.url()}`));
  await page.goto(link);
}

async function go(view) {
  await page.locator(`nav a[href="#${view}"]`).click();
  await page.locator(`#${view}-view`).waitFor();
}

const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const click = (selector, hasText) => page.locator(selector, { hasText }).first().click();
const total = (selector) => page.locator(selector).count();
const picture = (name) => given.screenshots && page.screenshot({ path: `${given.screenshots}/${name}.png` });
const shell = (line) => execFileSync("bash", ["--norc", "-c", line], { env: { PATH: `${dirname(given.irca)}:${process.env.PATH}`, LC_ALL: "C" }, encoding: "utf8" });

async function mustFit(what) {
  const spills = () => [document.documentElement, document.getElementById("panel")].some((box) => box.scrollWidth > box.clientWidth);
  assert.equal(await page.evaluate(spills), false, `${what} is wider than the window`);
}

test("each view shows the demo", async () => {
  await open(demo);
  await see(".channel:has(.wire):has(.refusals)", /finance.*credit-agent.*bank/);
  await see(".channel.aside", /credit-agent.*crm/);
  assert.ok(!page.url().includes("token"));
  assert.deepEqual(await context.cookies(), []);
  await click(".wiring a", "underwriter");
  await see("#panel", /Channels\s*financerisk.*Calls that it made.*fraud-check\/screen_customer.*irca revoke node underwriter/);
  await picture("demo-node");

  await go("catalogue");
  await page.fill("#search", "SANCTIONS verified");
  await see(".heading", "1 definition found");
  await see("tbody tr", /fraud-check\/screen_customer.*read.*risk.*verified.*pinned.*available/);

  await go("reach");
  await click(".picker a", "support-agent");
  await see("section:has(h2:text('support-agent can call')) tr", /bank\/search_rates.*finance/);
  await see("section:has(h2:text('not now')) tr", /crm\/erase_customer.*revoked/);
  await see("section:has(h2:text('Hidden')) tr", /bank\/transfer.*lacks a role/);
  await click("tbody a", "bank/transfer");
  await see("#panel", /hidden.*support-agent has \[\], and needs one of \[lender\]/);
  await picture("demo-explain");
  await click(".choice a", "By capability");
  await click(".picker a", "bank/export_all");
  await see("section:has(h2:text('Can call bank/export_all'))", /1Caller.*auditor/);

  await go("decisions");
  await click("tr:has-text('underwriter/assess_loan'):has-text('executed') a");
  await see(".timeline li[aria-level='1']", /credit-agent → underwriter\/assess_loan.*mortgage application/);
  await see(".timeline li[aria-level='2']", "underwriter → fraud-check/screen_customer");
  const [whole, part] = await Promise.all(["1", "2"].map((level) => page.locator(`.timeline [aria-level='${level}'] rect`).last().boundingBox()));
  assert.ok(whole.x < part.x && part.width < whole.width && part.y - whole.y < 200, "a call's bar lies within its parent's, and close below it");
  await picture("demo-chain");
  await go("decisions");
  await click(".choice a", "Refusals");
  await click("tr:has-text('support-agent'):has-text('bank/transfer') a");
  await see("#panel", /lacks a role.*Was told.*not found.*was not found/);
  await picture("demo-refusal");

  await go("pending");
  await see(".item", /bank\/transfer.*credit-agent.*pay out a loan.*irca approve [0-9a-f]{32}/);
  await see(".item", /revoked.*crm\/erase_customer.*irca unrevoke capability crm\/erase_customer/);

  await go("rates");
  await see("tbody tr", /crm\/find_customer\d+.* ms/);
  await see("tbody tr", /not found\d+/);
  await page.locator(".bars.busy[d*='V']").waitFor();
});

test("every view is legible in light and dark, and fits a narrow window", async () => {
  // The least contrast of any text against the nearest ground behind it.
  function leastContrast() {
    const paint = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = (colour) => {
      paint.fillStyle = colour;
      paint.fillRect(0, 0, 1, 1);
      const [r, g, b] = Array.from(paint.getImageData(0, 0, 1, 1).data, (c) => (c <= 10 ? c / 3294 : ((c / 255 + 0.055) / 1.055) ** 2.4));
      return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const ground = (e) => (getComputedStyle(e).backgroundColor === "rgba(0, 0, 0, 0)" ? ground(e.parentElement) : getComputedStyle(e).backgroundColor);
    const texts = [...document.body.querySelectorAll("*")].filter((e) => e instanceof HTMLElement && [...e.childNodes].some((n) => n instanceof Text && n.data.trim()));
    const pairs = new Set(texts.map((e) => `${getComputedStyle(e).color}|${ground(e)}`));
    const ratios = [...pairs].map((pair) => pair.split("|").map(luminance)).map(([a, b]) => Math.max(a / b, b / a));
    return { contrast: Math.min(...ratios), isDark: luminance(ground(document.body)) < 0.2 };
  }
  await open(demo);
  for (const view of VIEWS) {
    await go(view);
    for (const [colorScheme, size, name] of [["light", WIDE, "light"], ["dark", WIDE, "dark"], ["light", NARROW, "narrow"]]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize(size);
      const { contrast, isDark } = await page.evaluate(leastContrast);
      assert.equal(isDark, colorScheme === "dark");
      assert.ok(contrast >= 4.5, `${view} has a contrast of ${contrast} in ${colorScheme}`);
      await mustFit(view);
      await picture(`${name}-${view}`);
    }
  }
  await go("decisions");
  await click("tr:has-text('underwriter/assess_loan') a");
  await see(".timeline");
  await mustFit("a chain");
  await picture("narrow-chain");
});

test("the keyboard is enough", async () => {
  const { keyboard } = await open(demo).then(() => page);
  await see("#map-view");
  await keyboard.press("Tab");
  await see("nav a:focus-visible", "Map");
  for (const [i, view] of VIEWS.entries()) {
    await keyboard.press(String(i + 1));
    await see(`#${view}-view`);
  }
  await keyboard.press("2");
  await see("#catalogue-view");
  await keyboard.type("/transfer 1");
  await see(".empty", "Nothing has all of those words");
  await keyboard.press("Backspace");
  await see(".heading", "1 definition found");
  await keyboard.press("Tab");
  await keyboard.press("Enter");
  await see("#panel:focus", /Transfer money.*critical.*lender/);
  await picture("demo-capability");
  await keyboard.press("j");
  await see("#panel a:focus-visible", "Close");
  await page.waitForResponse(/api\/capability/); // the focus outlasts a refresh
  await keyboard.press("j");
  await see("#panel a:focus-visible", /^bank$/);
  await keyboard.press("Escape");
  await see("tbody a:focus", "bank/transfer");
  assert.ok(await page.locator("#panel").isHidden());
});

test("a stranger's text stays text", async () => {
  const shown = given.hostileText.replace("\u202e\u{e0041}", "U+202EU+E0041");
  await open(given.hostile);
  await go("catalogue");
  await see(".description", shown);
  await click("tbody a", "shop/order");
  await see(".prose", shown);
  await click("summary");
  await see("#panel pre", "<script>");
  await picture("hostile-catalogue");
  assert.equal(await total("#view img, #panel img, body script, body b"), 0);

  await go("decisions");
  const call = spawnSync(given.irca, ["call", "shop/order", "{}", "--purpose", given.hostileText, "--egress", given.egress]);
  assert.equal(call.status, 0, String(call.stderr));
  await see("tr:has-text('executed')", shown);
  await click("tr:has-text('executed') a");
  await see("#panel td", shown);
  assert.equal(await total("#view img, #panel img, body script, body b"), 0);
  assert.match(await page.title(), /^Decisions/);

  // The policy is in force: it would have stopped a slip, and the tests would have heard of it.
  assert.deepEqual(faults, []);
  await assert.rejects(page.evaluate(() => (document.body.innerHTML = "<b>")), /TrustedHTML/);
  const heard = page.waitForEvent("console", (message) => /Content Security Policy/.test(message.text()));
  await page.evaluate(() => document.body.setAttribute("style", "color: red"));
  await heard;
  faults.length = 0;
});

test("what waits shows a command that works, and no arguments", async () => {
  await open(given.hostile);
  await go("pending");
  await click(".item a", "See what changed");
  await see("#panel del", '"Count the stock"');
  await see("#panel ins", "and mail it out");
  await picture("hostile-definition");
  await go("pending");
  await page.locator(".item:has-text('shop/refund') button[aria-label='Copy irca approve']").click();
  assert.doesNotMatch(await page.content(), /4111/);
  shell(await page.evaluate(() => navigator.clipboard.readText()));
  await page.mouse.move(0, 0); // cards hold still under the pointer
  await page.locator(".item", { hasText: "shop/refund" }).waitFor({ state: "detached" });

  const words = ["", "a b", "it's", "$(echo run)", "`echo run`", "a\\", "!x", "~", "*", "{a,b}", "=ls", "a\nb", "é'\u202eab", given.hostileText];
  const quoted = await page.evaluate(async (words) => words.map((await import("./lib/command.js")).quote), words);
  assert.deepEqual(shell(`printf '%s\\0' ${quoted.join(" ")}`).split("\0").slice(0, -1), words);
  assert.match(quoted.join(""), /^[ -~]*$/);
});

test("an empty mesh says so in every view", async () => {
  await open(given.empty);
  await see(".empty", "irca join-token NODE");
  for (const view of VIEWS) {
    await go(view);
    await see(`#${view}-view .empty`, /^No/);
    await picture(`empty-${view}`);
  }
});

test("a page that gets no answer says so, and recovers", async () => {
  await open(given.empty);
  await see("[role=status]", "live");
  await context.setOffline(true);
  await see("[role=status]", "no answer");
  await context.setOffline(false);
  await see("[role=status]", "live");
  faults = faults.filter((fault) => !/ERR_INTERNET_DISCONNECTED|Failed to fetch/.test(fault));
});

test("1,000 nodes stay few to look at, and each can be found", async () => {
  await open(given.large);
  await see(".stats", "of 1,000");
  assert.equal(await total(".channel"), 12);
  const [rows, wires, squares] = [await total(".wiring a"), await total(".wire"), await total(".squares a")];
  assert.equal(rows + squares, 999 + 12); // the hub is on every channel
  assert.ok(rows <= 12 * 12 && wires >= 12 && wires <= 12 * 12, `${rows} rows and ${wires} wires`);
  for (const view of VIEWS) {
    await go(view);
    await mustFit(view);
    await picture(`large-${view}`);
  }
  await go("catalogue");
  await see("p", "the first 200 of 598");
  await go("map");
  await page.fill("#search", "agent-998");
  await page.locator(".channel").nth(1).waitFor({ state: "detached" });
  await click(".wiring a", "data-agent-998");
  await click("#panel a", "what it can reach");
  await see("section:has(h2:text('data-agent-998 can call'))", "hub/lookup");
});

test("no credential, no data", async () => {
  await open(new URL(given.hostile).origin);
  await see(".empty", "needs a link");
  await picture("locked");
  await page.goto(given.hostile.replace(/#.*/, new URL(given.empty).hash));
  await see(".empty", "credential of this mesh");
  assert.doesNotMatch(await page.content(), /shop/);

  await page.goto(shell(`irca dashboard --ttl 1s --data '${given.data}'`).trim());
  await see(".empty", "expired");
  await page.goto(given.hostile);
  await click(".wiring a", "shop");
  await see("#panel", "Instances");
  shell(`irca rotate --leaked --data '${given.data}'`);
  await see(".empty", "credential of this mesh");
  assert.doesNotMatch(await page.content(), /shop/);
});

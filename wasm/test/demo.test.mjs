// With SCREENSHOTS set to a folder, this also saves pictures of the page there.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { loadModelFile, weightsSha256 } from "tallygrad";
import { serveFolder } from "../demo/server.mjs";
import { launchBrowser, open } from "./browser.mjs";
import { native, path } from "./common.mjs";

test("the demo trains through a kill, a straggler and a newcomer, reads a drawing, and saves its weights", async (t) => {
  const [server, browser] = [await serveFolder(path("..")), await launchBrowser()];
  t.after(() => browser.close().finally(server.close));
  const { page, errors } = await open(browser, `${server.url}demo/`, { viewport: { width: 1120, height: 760 } });
  const picture = (name) =>
    process.env.SCREENSHOTS && page.screenshot({ path: join(process.env.SCREENSHOTS, name), fullPage: true });
  const passStep = (step) =>
    page.waitForFunction((least) => document.querySelector("#progress").value * 920 >= least, step);
  const worker = (index) => page.locator("#workers li").nth(index);

  await page.click("#train");
  await passStep(100);
  await worker(0).locator(".slow").click();
  await page.waitForSelector('[data-state="slowed"]');
  await worker(1).locator(".kill").click();
  await page.click("#add");
  await worker(0).locator(".slow").click();
  await page.waitForSelector("#runs li");
  assert.equal(await worker(1).getAttribute("data-state"), "lost");
  assert.match(await worker(3).locator(".count").textContent(), /^[1-9]/);

  const flags = (await page.textContent("#command")).trim().split(" ").slice(2);
  const hash = native(...flags).weights_sha256;
  assert.equal(await page.getAttribute("#runs code", "title"), hash);
  const [saved] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
  assert.equal(weightsSha256(loadModelFile(readFileSync(await saved.path())).weights), hash);

  const pad = await page.locator("#pad").boundingBox();
  const zero = Array.from({ length: 17 }, (_, at) => [50 + 22 * Math.sin(at / 2.5), 50 + 35 * Math.cos(at / 2.5)]);
  const three = [
    [30, 22],
    [42, 14],
    [58, 14],
    [67, 24],
    [62, 38],
    [46, 48],
    [63, 53],
    [72, 66],
    [66, 81],
    [50, 87],
    [30, 82],
  ];
  for (const [digit, points] of [
    [0, zero],
    [3, three],
  ]) {
    await page.click("#clear");
    for (const [index, [x, y]] of points.entries()) {
      await page.mouse.move(pad.x + (pad.width * x) / 100, pad.y + (pad.height * y) / 100);
      if (index === 0) await page.mouse.down();
    }
    await page.mouse.up();
    assert.match(await page.textContent("#guess"), new RegExp(`reads ${digit}`));
  }
  await picture("wide.png");
  await page.setViewportSize({ width: 360, height: 700 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  await picture("narrow.png");
  assert.deepEqual(errors, []);
});

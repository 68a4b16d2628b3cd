// With SCREENSHOTS set to a folder, this also saves pictures of the page there.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { Examples, loadModelFile, weightsSha256 } from "tallygrad";
import { importOnnx } from "tallygrad/onnx";
import { serveFolder } from "../demo/server.mjs";
import { downloaded, launchBrowser, open } from "./browser.mjs";
import { native, path } from "./common.mjs";
import { depthwise } from "./fixtures/app/depthwise.js";
import { npy, npz } from "./fixtures/numpy.mjs";

const [server, browser] = [await serveFolder(path(".."), 0, "demo/"), await launchBrowser()];
after(() => browser.close().finally(server.close));

const zero = Array.from({ length: 17 }, (_, at) => `${50 + 22 * Math.sin(at / 2.5)},${50 + 35 * Math.cos(at / 2.5)}`);
/** Each one's strokes, in percent of the pad. */
const DRAWINGS = [
  [0, zero.join(" ")],
  [1, "50,14 50,86"],
  [2, "30,28 40,15 58,15 66,28 60,45 30,85 72,85"],
  [3, "30,22 42,14 58,14 67,24 62,38 46,48 63,53 72,66 66,81 50,87 30,82"],
  [4, "42,14 26,58 74,58|62,20 60,86"],
  [5, "70,15 36,15 33,46 56,44 69,58 66,78 50,86 31,81"],
  [6, "58,14 40,32 32,60 38,82 54,87 68,74 62,56 46,55 34,64"],
  [7, "28,17 72,17 50,86"],
  [7, "28,17 72,17 38,86"],
  [7, "28,17 72,17 50,86|42,52 78,52"],
  [8, "50,48 34,32 40,16 60,16 66,32 34,66 38,83 62,83 67,66 50,48"],
  [9, "66,28 56,14 40,15 32,30 40,46 58,46 66,30 66,66 58,84 36,85"],
];

async function draw(page, strokes) {
  await page.click("#clear");
  const pad = await page.locator("#pad").boundingBox();
  for (const stroke of strokes.split("|")) {
    for (const [index, [x, y]] of stroke
      .split(" ")
      .map((point) => point.split(","))
      .entries()) {
      await page.mouse.move(pad.x + (pad.width * x) / 100, pad.y + (pad.height * y) / 100);
      if (index === 0) await page.mouse.down();
    }
    await page.mouse.up();
  }
  return page.textContent("#guess");
}

test("the demo trains through a kill, a straggler and a newcomer, reads drawings, and keeps its model", async () => {
  const { page, errors } = await open(browser, server.url, { viewport: { width: 1120, height: 760 } });
  const picture = (name) =>
    process.env.SCREENSHOTS && page.screenshot({ path: join(process.env.SCREENSHOTS, name), fullPage: true });
  const passStep = (step) =>
    page.waitForFunction((least) => document.querySelector("#progress").value * 920 >= least, step);
  const worker = (index) => page.locator("#workers li").nth(index);

  await page.getByText("Ready").waitFor();
  assert.ok(await page.isDisabled("#download"));
  assert.match(await draw(page, "50,14 50,86"), /no model yet/);
  assert.equal(await page.getByRole("progressbar", { name: "The chance of 7" }).count(), 1);
  await page.dblclick("#train");
  await passStep(100);
  await worker(0).locator(".slow").click();
  await page.waitForSelector('[data-state="slowed"]');
  await worker(1)
    .getByRole("button", { name: /Kill worker \d/ })
    .click();
  assert.equal(await page.evaluate(() => document.activeElement.id), "add");
  await page.click("#add");
  await worker(0).locator(".slow").click();
  await page.waitForSelector("#runs li");
  assert.equal(await worker(1).getAttribute("data-state"), "lost");
  assert.match(await worker(3).locator(".count").textContent(), /^[1-9]/);

  const flags = (await page.textContent("#command")).trim().split(" ").slice(2);
  const hash = native(...flags).weights_sha256;
  assert.equal(await page.getAttribute("#runs code", "title"), hash);

  for (const [digit, strokes] of DRAWINGS) assert.match(await draw(page, strokes), new RegExp(`reads ${digit}`));
  await picture("wide.png");

  await page.click("#train");
  await page.waitForFunction(() => document.querySelector("#progress").value < 0.5);
  await page.click("#train");
  await page.getByText("Stopped").waitFor();
  assert.equal(weightsSha256(loadModelFile(await downloaded(page, "#download")).weights), hash);
  await page.setViewportSize({ width: 360, height: 700 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  await picture("narrow.png");
  assert.deepEqual(errors, []);
});

test("a worker that gets no replica is idle", async () => {
  const { page } = await open(browser, server.url);
  for (let more = 0; more < 4; more++) await page.click("#add");
  await page.waitForFunction(() => document.querySelectorAll("#workers [data-state=idle]").length === 7);
  await page.click("#train");
  await page.waitForFunction(() => {
    const states = Array.from(document.querySelectorAll("#workers li"), (row) => row.dataset.state);
    return states.includes("working") && states.includes("idle");
  });
  await page.close();
});

test("a script or a file that does not load is told", async () => {
  for (const name of ["chart.mjs", "digits.csv", "tallygrad.wasm"]) {
    const page = await browser.newPage();
    await page.route(`**/${name}`, (route) => route.fulfill({ status: 404 }));
    await page.goto(server.url);
    await page.getByText("The page could not start").waitFor();
    await page.close();
  }
});

test("it fine-tunes a visitor's ONNX model, fetches only its own files, and says why a file will not do", async () => {
  const { page, errors } = await open(browser, server.url);
  const requests = [];
  page.on("request", (request) => requests.push([request.method(), request.url().startsWith(server.url)]));
  const csv = readFileSync(path("../examples/digits.csv"));
  const rows = `${csv}`
    .trim()
    .split("\n")
    .slice(1)
    .map((line) => line.split(",").map(Number));
  const [labels, features] = [Int32Array.from(rows, (row) => row.pop()), new Float32Array(rows.flat())];
  const arrays = npz({ x: npy(features, [rows.length, 1, 8, 8]), y: npy(BigInt64Array.from(labels, BigInt)) });

  async function tune(model, name, data, only = "") {
    const given = (called, bytes) => ({ name: called, mimeType: "", buffer: Buffer.from(bytes) });
    await page.setInputFiles("#tune [name=model]", given("net.onnx", model));
    await page.setInputFiles("#tune [name=data]", given(name, data));
    for (const [field, value] of Object.entries({ only, rate: "0.01", epochs: "3" }))
      await page.fill(`#tune [name=${field}]`, value);
    await page.getByRole("button", { name: "Fine-tune" }).dblclick();
    await page.waitForSelector("#tune:is([data-state=finished], [data-state=failed])");
    return page.textContent("#tune .outcome");
  }
  assert.match(await tune(csv, "rows.npz", arrays), /not an ONNX model/);
  assert.match(await tune(depthwise, "rows.npz", arrays, "<b>tail"), /no tensor or layer "<b>tail"/);
  assert.match(await tune(depthwise, "rows.csv", "a,b\n1,2\n"), /rows.csv: .*64/);
  assert.ok(await page.isDisabled("#save"));

  const hashes = [];
  for (const [name, data] of Object.entries({ "rows.npz": arrays, "rows.csv": csv })) {
    assert.match(await tune(depthwise, name, data, "head, depthwise"), /^Finished/);
    const { model, weights } = await importOnnx(await downloaded(page, "#save"));
    assert.ok(model.evaluate(weights, new Examples({ width: 64, features, labels })).accuracy > 0.8);
    hashes.push(weightsSha256(weights));
  }
  assert.equal(hashes[0], hashes[1]);
  assert.match(await page.textContent("#validation"), /^0\.\d{4}$/);
  assert.deepEqual([new Set(requests.map(String)), errors], [new Set(["GET,true"]), []]);
  if (process.env.SCREENSHOTS)
    await page.screenshot({ path: join(process.env.SCREENSHOTS, "tuned.png"), fullPage: true });
});

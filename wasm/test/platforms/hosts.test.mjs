// The installed package in other runtimes, browsers and bundlers. scripts/check-platforms runs this.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { after, test } from "node:test";
import { serveFolder } from "../../demo/server.mjs";
import { launchBrowser, open } from "../browser.mjs";
import { path, run, temporaryFolder } from "../common.mjs";
import { cwd, expected as usual } from "../installed.mjs";

// The app also fine-tunes the speech model. Its files go in a module, which every host can load.
const { SPEECH_MODEL, SPEECH_ROWS, SPEECH_SHA256 } = process.env;
const files = [SPEECH_MODEL, SPEECH_ROWS].map((file) => readFileSync(file, "base64"));
writeFileSync(join(cwd, "speech-files.js"), `export default ${JSON.stringify(files)};`);
renameSync(join(cwd, "job.js"), join(cwd, "usual.js"));
cpSync(path("platforms/job.js"), join(cwd, "job.js"));
const expected = [SPEECH_SHA256, ...usual];

const TOOLS = "bun@1 vite7@npm:vite@7 vite8@npm:vite@8 webpack@5 webpack-cli@6".split(" ");
run("npm", ["install", "--no-audit", ...TOOLS], { cwd });
const index = readFileSync(join(cwd, "index.html"), "utf8");
writeFileSync(join(cwd, "main.js"), index.match(/<script type="module">(.*)<\/script>/s)[1]);

const browser = await launchBrowser();
after(() => browser.close());

async function assertTrains(url) {
  const tab = await open(browser, url);
  // A development server may reload the page.
  const outcome = await tab.page.waitForFunction(() => globalThis.outcome);
  assert.deepEqual([await outcome.jsonValue(), tab.errors], [expected, []]);
  await tab.page.close();
}

async function served(t, folder) {
  const server = await serveFolder(folder);
  t.after(server.close);
  return server.url;
}

for (const [runtime, ...flags] of [
  ["deno", "run", "--allow-read"],
  ["npx", "bun"],
])
  test([runtime, ...flags].join(" "), () => {
    const env = { ...process.env, DENO_NO_UPDATE_CHECK: "1", DO_NOT_TRACK: "1" };
    assert.deepEqual(JSON.parse(run(runtime, [...flags, "node.js"], { cwd, env, timeout: 60_000 })), expected);
  });

async function developed(t, name, optimizeDeps = { force: true }) {
  const vite = await import(join(cwd, "node_modules", name, "dist/node/index.js"));
  const server = await vite.createServer({ root: cwd, optimizeDeps, server: { host: "127.0.0.1" } });
  t.after(() => server.close());
  return (await server.listen()).resolvedUrls.local[0];
}

test("Vite 8's development server", async (t) => assertTrains(await developed(t, "vite8")));

test("Vite 7's", async (t) => assertTrains(await developed(t, "vite7", { exclude: ["tallygrad"] })));

test("without its setting, Vite 7 gets an error that names it", async (t) => {
  const { page } = await open(browser, await developed(t, "vite7"));
  await assert.rejects(
    page.waitForFunction(() => globalThis.outcome),
    /optimizeDeps.exclude/,
  );
});

test("webpack, on a page with a strict Content Security Policy", { timeout: 120_000 }, async (t) => {
  const out = temporaryFolder();
  run("npx", ["webpack", "--mode=production", "--entry=./main.js", `--output-path=${out}`], { cwd });
  const policy = "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; connect-src 'self'";
  const html = `<meta http-equiv="Content-Security-Policy" content="${policy}"><script src="main.js"></script>`;
  writeFileSync(join(out, "index.html"), html);
  cpSync(join(cwd, "public"), out, { recursive: true });
  await assertTrains(await served(t, out));
});

test("Firefox", { timeout: 120_000 }, async (t) => {
  // This is also its proxy, so that Firefox's own requests go no further.
  const inbox = createServer(async (request, response) => {
    if (request.url === "/outcome") inbox.emit("outcome", await json(request));
    response.writeHead(404).end();
  });
  await once(inbox.listen(0, "127.0.0.1"), "listening");
  t.after(() => inbox.close().closeAllConnections());
  const [{ port }, profile] = [inbox.address(), temporaryFolder()];
  const proxy = { type: 1, http: "127.0.0.1", http_port: port, ssl: "127.0.0.1", ssl_port: port };
  const preferences = Object.entries({ ...proxy, failover_direct: false, allow_bypass: false }).map(
    ([name, value]) => `user_pref("network.proxy.${name}", ${JSON.stringify(value)});\n`,
  );
  writeFileSync(join(profile, "user.js"), preferences.join(""));

  const report = `<script type="module">
    const body = JSON.stringify(await outcome.catch(String));
    fetch("http://127.0.0.1:${port}/outcome", { method: "POST", mode: "no-cors", body });
  </script>`;
  writeFileSync(join(cwd, "report.html"), readFileSync(join(cwd, "plain.html"), "utf8") + report);
  const flags = ["--headless", "--no-remote", "--profile", profile, `${await served(t, cwd)}report.html`];
  const firefox = spawn("firefox", flags, { stdio: "ignore", detached: true });
  t.after(() => process.kill(-firefox.pid, "SIGKILL") && once(firefox, "exit"));
  assert.deepEqual(await once(inbox, "outcome"), [expected]);
});

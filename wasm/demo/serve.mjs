// `npm run demo`: builds the package if it is not built yet, and serves the demo on this machine.

import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { serveFolder } from "./server.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
if (!existsSync(`${root}/examples/digits.csv`))
  execFileSync("bash", [`${root}/../scripts/build-wasm`], { stdio: "inherit" });
const { url } = await serveFolder(root, Number(process.env.PORT ?? 0), "demo/");
console.log(`The demo is at ${url}demo/`);

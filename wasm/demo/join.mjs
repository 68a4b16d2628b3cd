// The form that joins a run on other machines. What comes from the network is only ever set as text.

import { MOST_BYTES, readTable } from "tallygrad/data";
import { digitsFor } from "../examples/digits.mjs";
import { find, setText } from "./dom.mjs";

const form = find("#join", HTMLFormElement);
const field = (/** @type {string} */ name) => find(`[name=${name}]`, HTMLInputElement, form);

/** @type {(state: "" | "working" | "finished" | "failed", text: string) => void} */
function show(state, text) {
  form.dataset.state = state;
  setText("#join-status", text);
}

/** @param {import("tallygrad/mqtt").WorkerProgress} progress */
function showProgress({ state, plan, contributions, steps, loss }) {
  if (!plan) return;
  const [mode, unit] = plan.mode === "sync" ? ["Synchronous", "step"] : ["Federated", "round"];
  const results = contributions ? `, ${contributions} accepted from here, loss ${loss.toFixed(4)}` : "";
  if (state !== "leaving")
    show(
      "working",
      `${mode} run of ${plan.parameters.toLocaleString("en")} parameters: ${unit} ${steps + 1}${results}`,
    );
}

/** @type {(digits: Uint8Array, signal: AbortSignal) => Promise<void>} */
async function work(digits, signal) {
  const file = field("data").files?.[0];
  if (file && file.size > MOST_BYTES)
    throw new Error(`${file.name} is larger than the limit of ${MOST_BYTES >> 20} MiB`);
  const bytes = file && new Uint8Array(await file.arrayBuffer());
  // MQTT.js and the wire's wasm module are fetched only now.
  const { join } = await import("tallygrad/mqtt");
  const { name, contributions, weightsSha256 } = await join({
    broker: field("broker").value,
    run: field("run").value.trim(),
    name: field("name").value.trim() || undefined,
    username: field("username").value.trim() || undefined,
    password: field("password").value || undefined,
    finalWeights: false,
    signal,
    async data(plan) {
      if (!bytes) return digitsFor(digits, plan);
      const table = await readTable(bytes, plan.schema, { name: file.name, scaling: plan.scaling });
      setText("#join-notices", table.notices.join("; "));
      return table;
    },
    onConnection: (outage) =>
      show("", outage ? `Trying again: ${outage.message}` : "Connected, and calling the coordinator…"),
    onProgress: showProgress,
  });
  show(
    "finished",
    `The run has finished, with ${contributions} accepted from ${name}. Its weights' SHA-256 is ${weightsSha256}.`,
  );
}

/** @param {Uint8Array} digits The rows to bring if no file is chosen. */
export function enableJoining(digits) {
  /** @type {AbortController | undefined} */
  let joined;
  const showJoined = () => {
    find("fieldset", HTMLFieldSetElement, form).disabled = joined !== undefined;
    setText("button", joined ? "Leave" : "Join", form);
  };
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (joined) return joined.abort();
    const { signal } = (joined = new AbortController());
    show("", "Connecting…");
    setText("#join-notices", "");
    showJoined();
    await work(digits, signal).catch((error) =>
      signal.aborted ? show("", "Left the run.") : show("failed", error.message),
    );
    joined = undefined;
    showJoined();
  });
  find("button", HTMLButtonElement, form).disabled = false;
}

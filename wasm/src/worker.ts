/**
 * The entry for a worker script of your own, which a bundler needs in order to see your model.
 * @module
 */

import type { Context, LaunchFunction } from "./executable.js";
import type { GradientFunction } from "./gradients.js";
import { builtin } from "./platform.js";
import { type Message, type Port, buffersOf, packError, unpackError } from "./protocol.js";
import { Service } from "./service.js";
import { cloneTensor, toTensors } from "./tensor.js";

/** Makes this worker serve the pool that spawned it. An export with no module is looked for in `exports`. */
export function serve(exports: Record<string, GradientFunction | LaunchFunction> = {}): void {
  const parent = builtin("node:worker_threads")?.parentPort;
  const port = (parent ?? globalThis) as Port;
  const service = new Service(exports);
  const sends = new Map<number, (reply: Message) => void>();
  let last = 0;

  const sender =
    (from: number): Context["send"] =>
    (consumer, values) =>
      new Promise((resolve, reject) => {
        const arrays = toTensors(values, "array").map(cloneTensor);
        sends.set(++last, ({ value, thrown }) => (thrown ? reject(unpackError(thrown)) : resolve(value as never)));
        port.postMessage({ id: last, request: { kind: "send", from, consumer, arrays } }, buffersOf(arrays));
      });

  async function receive(message: Message): Promise<void> {
    const { id, request, delay } = message;
    if (!request) {
      sends.get(id)?.(message);
      sends.delete(id);
      return;
    }
    try {
      if (delay) await new Promise((resolve) => setTimeout(resolve, delay));
      const [value, transfer = []] = await service.handle(request, sender(id));
      port.postMessage({ id, value }, transfer);
    } catch (error) {
      port.postMessage({ id, thrown: packError(error) }, []);
    }
  }

  if (parent) parent.on("message", receive);
  else addEventListener("message", ({ data }) => receive(data));
  port.postMessage({ id: 0 }, []);
}

// Client certificates, and brokers that misbehave, which are mocks on loopback.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { test } from "node:test";
import { createServer as createTlsServer } from "node:tls";
import { join } from "tallygrad/mqtt";
import { failure, run, temporaryFolder } from "../common.mjs";

const ACCEPTED = [0x20, 3, 0, 0, 0];

/** It answers a CONNECT with `connack`, a SUBSCRIBE with the code `granted`, and a message with `answer`. */
async function mock(t, [connack, granted, answer], create = createServer, host = "127.0.0.1") {
  const connections = [];
  const server = create((socket) => {
    socket.on("error", () => {});
    socket.on("data", (packet) => {
      if (packet[0] === 0x10) connections.push({ socket, packet });
      const replies = { 1: connack, 8: [0x90, 4, packet[2], packet[3], 0, granted], 3: answer };
      const reply = Uint8Array.from(replies[packet[0] >> 4] ?? []);
      // Nothing may follow a DISCONNECT.
      if (socket.writable) socket[reply[0] === 0xe0 ? "end" : "write"](reply);
    });
  });
  await once(server.listen(0, host), "listening");
  t.after(() => server.close());
  return { port: server.address().port, connections };
}

test("a reason that cannot pass ends it, and any other backs off", async (t) => {
  const cases = [
    [[ACCEPTED, 0, [0xe0, 1, 0x87]], /it ended the connection: not authorised/, true],
    [[ACCEPTED, 0x8f, []], /it declined .* it does not take the topic/, true],
    [[[0x20, 2, 0, 1], 0, []], /it does not speak MQTT 5/, true],
    [[ACCEPTED, 0, [0xe0, 1, 0x8b]], /it is shutting down/, false],
    [[ACCEPTED, 0x97, []], /a quota was exceeded/, false],
  ];
  await Promise.all(
    cases.map(async ([script, cause, isFinal]) => {
      const { port, connections } = await mock(t, script);
      const joining = join({ broker: `mqtt://127.0.0.1:${port}`, run: "test", patience: 2000 });
      await assert.rejects(joining, failure(isFinal ? "failed_precondition" : "deadline_exceeded", cause));
      assert.ok(isFinal ? connections.length === 1 : connections.length <= 9, `${cause}: ${connections.length}`);
    }),
  );
});

test("it shows its certificate, its protocol and its client id, over IPv6 too", async (t) => {
  const folder = temporaryFolder();
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=site -addext subjectAltName=IP:::1 -keyout key -out cert";
  run("openssl", request.split(" "), { cwd: folder });
  const [cert, key] = ["cert", "key"].map((name) => readFileSync(`${folder}/${name}`, "utf8"));
  const secured = (listener) =>
    createTlsServer({ cert, key, ca: cert, requestCert: true, ALPNProtocols: ["x-amzn-mqtt-ca"] }, listener);
  const { port, connections } = await mock(t, [ACCEPTED, 0, [0xe0, 1, 0x87]], secured, "::1");
  const options = { broker: `mqtts://[::1]:${port}`, run: "test", patience: 5000 };
  await assert.rejects(join(options), /it is self-signed; give that certificate as `ca`/);
  await assert.rejects(join({ ...options, ca: cert }), /the broker wants a client certificate/);
  await assert.rejects(
    join({ ...options, ca: cert, cert, key, alpn: "x-amzn-mqtt-ca", clientId: "thing-7" }),
    /not authorised/,
  );
  const [{ socket, packet }] = connections;
  assert.deepEqual(
    [socket.authorized, socket.alpnProtocol, packet.includes("thing-7")],
    [true, "x-amzn-mqtt-ca", true],
  );
});

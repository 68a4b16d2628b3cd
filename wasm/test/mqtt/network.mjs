// A Mosquitto on loopback, and programs that end with the test.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { CLI, path, run, temporaryFolder } from "../common.mjs";

const children = new Set();
process.on("exit", () => children.forEach((child) => child.kill("SIGKILL")));

/** `ended` gives its status and output, `json()` its last line if it succeeds, and `says` waits for some output. */
export function start(t, program, args, options) {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"])
    child[name].setEncoding("utf8").on("data", (text) => child.emit("output", (output[name] += text)));
  const ended = once(child, "close").then(([status]) => ({ status, ...output }));
  children.add(child);
  t.after(() => child.kill("SIGKILL"));
  const failed = ({ status, stderr }) =>
    Promise.reject(new Error(`${program} ${args[0]} ended with status ${status}:\n${stderr.slice(-2000)}`));
  return {
    child,
    ended,
    output,
    json: () =>
      ended.then((end) => (end.status === 0 ? JSON.parse(end.stdout.trim().split("\n").at(-1)) : failed(end))),
    says: (pattern) =>
      new Promise((resolve, reject) => {
        const look = () => pattern.test(output.stdout + output.stderr) && (child.off("output", look), resolve());
        child.on("output", look);
        look();
        ended.then(failed).catch(reject);
      }),
  };
}

export async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** With `users`, each has the password `NAME-secret`, and a worker may use only its own topics. With `tls`, so does the TCP port. */
export async function startBroker(t, { users, tls, settings = [] } = {}) {
  const [folder, [tcp, ws]] = [temporaryFolder(), await freePorts(2)];
  const file = (name, lines) => (writeFileSync(join(folder, name), lines.join("\n") + "\n"), join(folder, name));
  const lines = [`allow_anonymous ${!users}`, "set_tcp_nodelay true", ...settings];
  if (users) {
    const passwords = file(
      "passwords",
      users.map((user) => `${user}:${user}-secret`),
    );
    run("mosquitto_passwd", ["-U", passwords]);
    const rules = [
      "pattern write tallygrad/+/from/%u",
      "pattern read tallygrad/+/to/%u",
      "user coordinator",
      "topic readwrite tallygrad/#",
    ];
    lines.push(`password_file ${passwords}`, `acl_file ${file("acl", rules)}`);
  }
  lines.push(`listener ${tcp} 127.0.0.1`);
  const [key, certificate] = [join(folder, "key.pem"), join(folder, "certificate.pem")];
  if (tls) {
    const request =
      "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
    run("openssl", [...request.split(" "), "-keyout", key, "-out", certificate]);
    lines.push(`keyfile ${key}`, `certfile ${certificate}`);
  }
  const configuration = file("mosquitto.conf", [
    ...lines,
    `listener ${ws} 127.0.0.1`,
    "protocol websockets",
    "socket_domain ipv4",
  ]);
  // Started by root, Mosquitto reads them as another user.
  for (const name of ["", ...readdirSync(folder)]) chmodSync(join(folder, name), name ? 0o644 : 0o755);

  let broker;
  const launch = () => (broker = start(t, "mosquitto", ["-c", configuration])).says(/ running/);
  await launch();
  const restart = () => (broker.child.kill("SIGKILL"), broker.ended.then(launch));
  return { tcp: `mqtt${tls ? "s" : ""}://127.0.0.1:${tcp}`, ws: `ws://127.0.0.1:${ws}`, certificate, restart };
}

const flags = (broker, rest) => ["--broker", broker, "--run", "test", "--json", ...rest];
export const nativeServe = (t, broker, ...rest) => start(t, CLI, ["serve", ...flags(broker, rest)]);
export const nativeJoin = (t, broker, ...rest) => start(t, CLI, ["join", ...flags(broker, rest)]);
export const nodeJoin = (t, broker, ...rest) =>
  start(t, process.execPath, [path("../examples/join.mjs"), ...flags(broker, rest)]);

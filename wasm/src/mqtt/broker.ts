import { object, text, whole } from "../check.js";
import { type TallygradError, refuse } from "../errors.js";
import type { WasmSource } from "../compile.js";
import { builtin } from "../platform.js";

/** What a worker and a coordinator both choose. */
export interface BrokerOptions {
  /** `ws://HOST:PORT/PATH` or `wss://`, and in Node also `mqtt://` or `mqtts://`. */
  broker: string | URL;
  /** The run's name, which is the same for its coordinator and its workers. */
  run: string;
  username?: string | undefined;
  password?: string | undefined;
  /** In Node, the authorities to trust, as PEM. */
  ca?: string | undefined;
  /** In Node, a client certificate and its private key, as PEM. A browser chooses its own. */
  cert?: string | undefined;
  key?: string | undefined;
  /** In Node, a protocol to name in the TLS handshake, such as `x-amzn-mqtt-ca`. */
  alpn?: string | undefined;
  /** The MQTT client id, which no other process may have: a random one by default. */
  clientId?: string | undefined;
  /** The largest packet to send or receive. By default it is the broker's limit, and at most 4,000 bytes over WebSockets. */
  maxPacket?: number | undefined;
  /** Milliseconds to wait for the broker, and for the other side: ten minutes by default. */
  patience?: number | undefined;
  /** Aborting it says goodbye to the other side, and then rejects with its reason. */
  signal?: AbortSignal | undefined;
  /** Called with nothing when it has connected, and with the cause when it is not connected and keeps trying. */
  onConnection?: ((outage?: TallygradError) => void) | undefined;
  /** The package's `mqtt.wasm`, if that is not beside its scripts. */
  wasm?: WasmSource | undefined;
}

export const BROKER_OPTIONS = [
  "broker",
  "run",
  "username",
  "password",
  "ca",
  "cert",
  "key",
  "alpn",
  "clientId",
  "maxPacket",
  "patience",
  "signal",
  "onConnection",
  "wasm",
];

export interface Broker {
  url: string;
  /** Without the path and the query, which may hold a token. */
  shown: string;
  maxPacket: number;
  login: Partial<Record<"username" | "password" | "clientId" | "ca" | "cert" | "key", string>> & {
    ALPNProtocols?: string[];
    wsOptions?: object;
  };
}

/** MQTT's own limit. */
const LARGEST_PACKET = 2 ** 28 - 1;
/** Mosquitto 2.0.11 delivers larger packets to a WebSocket at only about 40 KB/s. */
const WEB_SOCKET_PACKET = 4000;

function parse(url: string): URL | undefined {
  try {
    // Some browsers find no host after a scheme that they do not know.
    return new URL(url.replace(/^mqtts?:/, "ftp:"));
  } catch {
    return undefined;
  }
}

export function checkBroker(options: BrokerOptions): Broker {
  const { broker, username, password, clientId, ca, cert, key, alpn } = object(options, "the options");
  const url = broker instanceof URL ? broker.href : text(broker, "broker").trim();
  const [[, scheme, secure, host] = [], parsed] = [/^(mqtt|ws)(s?):\/\/([^/?#]+)/.exec(url) ?? undefined, parse(url)];
  if (!scheme || !parsed || parsed.port === "0")
    refuse(
      `the broker's URL must be like ws://HOST:PORT${builtin("node:url") ? ", wss://, mqtt:// or mqtts://" : " or wss://"}`,
    );
  if (parsed.username || parsed.password) refuse("the broker's URL must not have a user name or password in it");
  if (scheme === "mqtt" && !builtin("node:url")) refuse("a browser can reach a broker only by ws:// or wss://");

  const login: Broker["login"] = {};
  for (const [name, value] of [
    ["username", username],
    ["password", password],
    ["clientId", clientId],
  ] as const) {
    if (value === undefined) continue;
    login[name] = text(value, name);
    if (new TextEncoder().encode(value).length > 0xffff) refuse(`${name} has more than 65,535 bytes`);
  }
  if (password !== undefined && !username) refuse("a password needs a user name");
  for (const [name, pem] of [
    ["ca", ca],
    ["cert", cert],
    ["key", key],
  ] as const) {
    if (pem === undefined) continue;
    if (!secure) refuse("certificates are for a URL that starts with mqtts:// or wss://");
    if (!text(pem, name).includes("-----BEGIN"))
      refuse(`${name} has no ${name === "key" ? "private key" : "certificate"} in PEM form`);
    login[name] = pem;
  }
  if ((cert === undefined) !== (key === undefined)) refuse("a client certificate needs both cert and key");
  if ((cert ?? alpn) !== undefined && !builtin("node:url")) refuse("a browser takes no cert, key or alpn");
  if (alpn !== undefined) {
    if (!secure) refuse("alpn is for a URL that starts with mqtts:// or wss://");
    login.ALPNProtocols = [text(alpn, "alpn")];
    login.wsOptions = { ALPNProtocols: [alpn] };
  }
  const { maxPacket = scheme === "ws" ? WEB_SOCKET_PACKET : LARGEST_PACKET } = options;
  return {
    url,
    shown: `${scheme}${secure}://${host}`,
    maxPacket: whole(maxPacket, "maxPacket", LARGEST_PACKET),
    login,
  };
}

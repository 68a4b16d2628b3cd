//! Both ends of a run across machines. Each is a `Machine` of `src/mqtt/link.ts`.

mod client;
mod dialer;
mod server;

#[wasm_bindgen::prelude::wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
export interface Transmit { frame: Uint8Array; topic?: string; retain?: boolean }
/** A number is the reason code of a refused connection. */
export type FaultKind = number | "broken" | "may not subscribe" | "may not publish" | "untrusted" | "tls";
"#;

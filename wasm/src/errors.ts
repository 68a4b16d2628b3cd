/** In the order of crate/src/call/failure.rs. */
const CODES = [
  "invalid_argument",
  "failed_precondition",
  "resource_exhausted",
  "busy",
  "not_finite",
  "cancelled",
  "deadline_exceeded",
  "closed",
  "failed",
  "internal",
] as const;

/** What kind of failure a {@link TallygradError} is. They are the Rust crate's codes. */
export type Code = (typeof CODES)[number];

/** How far a round had come when a take timed out. */
export interface Shortfall {
  had: number;
  needed: number;
  /** How many known senders had not contributed. */
  missingCount: number;
  /** The first twelve of those. */
  missing: number[];
}

/** Every failure of tallygrad's own. If your code caused it, `cause` is what that threw. */
export class TallygradError extends Error {
  // Consoles print the name of the class, which minifying would change.
  static override name = "TallygradError";
  override name = "TallygradError";
  code: Code;
  /** Where it happened, if on a device. */
  declare origin?: { device: number; replica?: number | undefined };
  declare shortfall?: Shortfall;

  constructor(code: Code, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }
}

export function refuse(message: string, code: Code = "invalid_argument"): never {
  throw new TallygradError(code, message);
}

export function describe(thrown: unknown): string {
  try {
    return String((thrown as Error | undefined)?.message ?? thrown);
  } catch {
    return "an error with no text";
  }
}

/** An error as a wasm module gives it. Its message stops short of the text of the cause. */
export type RawError = [
  code: number,
  message: string,
  causes: [unknown?],
  origin?: [device: number, replica?: number],
  shortfall?: [had: number, needed: number, missingCount: number, missing: number[]],
];

export function errorOf([code, message, causes, origin, short]: RawError): TallygradError {
  const [cause] = causes;
  const error = new TallygradError(
    cause instanceof TallygradError ? cause.code : CODES[code]!,
    message + causes.map(describe),
    cause === undefined ? {} : { cause },
  );
  if (origin) error.origin = { device: origin[0], replica: origin[1] };
  if (short) error.shortfall = { had: short[0], needed: short[1], missingCount: short[2], missing: short[3] };
  return error;
}

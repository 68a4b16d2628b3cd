/** What kind of failure a {@link TallygradError} is. They are the Rust crate's codes. */
export type Code =
  | "invalid_argument"
  | "failed_precondition"
  | "resource_exhausted"
  | "busy"
  | "not_finite"
  | "cancelled"
  | "deadline_exceeded"
  | "closed"
  | "failed"
  | "internal";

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

/** An error of the core, from crate/src/error.rs. Its message stops short of the text of its cause. */
type ErrorParts = Pick<TallygradError, "code" | "message" | "cause" | "origin" | "shortfall">;

export function errorOf(parts: ErrorParts): TallygradError {
  const { code, message, cause, ...details } = parts;
  const error = new TallygradError(
    cause instanceof TallygradError ? cause.code : code,
    "cause" in parts ? message + describe(cause) : message,
    cause === undefined ? {} : { cause },
  );
  return Object.assign(error, details);
}

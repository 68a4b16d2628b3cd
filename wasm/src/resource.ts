/// <reference lib="esnext.disposable" preserve="true" />

import { TallygradError, refuse } from "./errors.js";
import { runtime } from "./runtime.js";

interface Freeable {
  free(): void;
}

const inners = new WeakMap<object, Freeable>();

/** Something that holds wasm memory or threads until it is freed. */
export abstract class Resource {
  /** Ends its waits with `closed`, and frees it. Any later use throws, but freeing again is fine. */
  free(): void {
    const inner = inners.get(this);
    inners.delete(this);
    inner?.free();
  }

  /** The same as `free`, for `using`. */
  declare [Symbol.dispose]: () => void;
}

Resource.prototype[(Symbol.dispose ?? Symbol.for("Symbol.dispose")) as typeof Symbol.dispose] = function (
  this: Resource,
): void {
  this.free();
};

/** Gives `owner` the object that `make` creates. Kept outside the class, it stays out of the public types. */
export function own<T extends Resource>(owner: T, make: () => Freeable): T {
  runtime();
  inners.set(owner, make());
  return owner;
}

export const isLive = (owner: Resource): boolean => inners.has(owner);

export const freed = (): TallygradError => new TallygradError("closed", "it has been freed");

/** Makes the function that gives the object behind an instance of `type`. */
export function behind<Inner>(type: () => { prototype: Resource }, name: string): (owner: Resource) => Inner {
  return (owner) => {
    if (!Object.prototype.isPrototypeOf.call(type().prototype, owner)) refuse(`expected ${name}`);
    return (inners.get(owner) ?? refuse(`${name} was used after free()`, "closed")) as Inner;
  };
}

// How api.ts compares a released type, `Old`, with today's, `New`. None of this is run.

type Keys<T> = T extends unknown ? keyof T : never;
type At<T, K> = T extends unknown ? T[K & keyof T] : never;
type Callable<Given extends unknown[], Result> = ((...given: Given) => Result) | (new (...given: Given) => Result);
type Parts<T> = T extends Callable<infer Given, infer Result> ? Given[number] | Awaited<Result> : never;
type Opaque = ArrayBufferView | AbortSignal | URL | readonly unknown[];

/** The names within `Old` that `New` lacks. Assignment alone would not miss an option that is gone. */
type Lost<Old, New, Depth extends 0[] = []> = Depth["length"] extends 4
  ? never
  : Old extends Opaque
    ? never
    : Old extends object
      ? Lost<Parts<Old>, Parts<New>, [...Depth, 0]> | LostFields<Old, New, [...Depth, 0]>
      : never;

type LostFields<Old, New, Depth extends 0[]> = {
  [K in keyof Old & string]: K extends Keys<New> ? Lost<Old[K], At<New, K>, Depth> : K;
}[keyof Old & string];

type Whole<Old, New> = [Lost<Old, New>] extends [never] ? unknown : { lost: Lost<Old, New> };

/** A value of a type. */
export declare function a<T>(): T;

/** Today's value can stand wherever the released one did. */
export declare function fits<Old>(): <New extends Old>(today: New & Whole<Old, New>) => void;

/** A named type has lost no field. Whether it may widen or narrow shows in the functions that use it. */
export declare function resembles<Old>(): <New>(today: New & Whole<Old, New>) => void;

// What `serve` borrows from the main entry, so that a page which only joins a run does not load that.

import type { Lesson } from "./lesson.js";

export const bridge: { Lesson?: typeof Lesson } = {};

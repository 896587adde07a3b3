import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";

export const range = (length, value) => Array.from({ length }, (_, place) => value(place));

export function near(got, want, tolerance) {
  assert.equal(got.length, want.length);
  want.forEach((value, place) => {
    assert(
      Object.is(got[place], value) || Math.abs(got[place] - value) <= tolerance,
      `${got[place]} is not ${value}`,
    );
  });
}

export function scratch(t) {
  const folder = mkdtempSync(`${tmpdir()}/lossd-`);
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

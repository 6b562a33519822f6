import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { afterAll, expect } from "vitest";

export const fixture = (name: string) => fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));

/** Paths in a fresh folder, which has a space and an accent in its name. */
export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "tilewright é-"));
  afterAll(() => rmSync(folder, { recursive: true }));
  return (name = "") => join(folder, name);
}

export async function expectRefusal(work: Promise<unknown>, message: RegExp, code = "bad-input") {
  await expect(work).rejects.toMatchObject({
    name: "TilewrightError",
    code,
    message: expect.stringMatching(message),
  });
}

/** `bytes` with a few of them overwritten, and sometimes cut short. */
export function damaged(bytes: Uint8Array, within = bytes.length) {
  const edit = fc.tuple(
    fc.noBias(fc.nat(within - 1)),
    fc.oneof(fc.nat(255), fc.constantFrom(0, 1, 57, 127, 255)),
  );
  const length = fc.option(fc.noBias(fc.nat(bytes.length)), { freq: 2, nil: bytes.length });
  return fc.tuple(fc.array(edit, { maxLength: 3 }), length, fc.boolean()).map(([edits, kept, cut]) => {
    const copy = new Uint8Array(bytes);
    for (const [at, value] of edits) copy[at] = value;
    return cut ? copy.subarray(0, kept) : copy;
  });
}

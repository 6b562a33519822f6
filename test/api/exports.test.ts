// What the package exports is kept for good. After an addition, `npm run api` updates the two
// snapshots; a line that it removes or changes may be a break.
import * as tilewright from "tilewright";
import { expect, test } from "vitest";
import { publicDeclarations } from "./declarations.js";

const { names, declarations } = publicDeclarations();

test("the exported names are the pinned ones", async () => {
  await expect(`${names.join("\n")}\n`).toMatchFileSnapshot("names.txt");
});

test("their types are the pinned ones", async () => {
  await expect(`${declarations.join("\n")}\n`).toMatchFileSnapshot("types.txt");
});

test("every value that the library exports is among them", () => {
  const values = Object.entries(tilewright).flatMap(([name, value]) =>
    typeof value === "function" ? name : Object.keys(value).map((inner) => `${name}.${inner}`),
  );
  expect(values.filter((name) => !names.includes(name))).toEqual([]);
});

import { statSync } from "node:fs";
import { array, readSafetensors, writeSafetensors } from "tilewright";
import { expect, test } from "vitest";
import { scratch } from "./support.js";

const at = scratch();

test("an array of over 2 GiB, and one that lies behind it, are written and read", async () => {
  const count = 2 ** 29 + 3;
  const values = new Float32Array(count);
  values[count - 1] = 7;
  await writeSafetensors(at("large"), { large: array(values, [count]), last: array([5], [1], "u8") });
  expect(statSync(at("large")).size).toBeGreaterThan(2 ** 31);
  const { large, last } = await readSafetensors(at("large"));
  expect([large.data[0], large.data[count - 1], last.item()]).toEqual([0, 7, 5]);
});

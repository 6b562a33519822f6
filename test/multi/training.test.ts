// However training is spread, it follows one IPU.
import { beforeAll, describe, test } from "vitest";
import { expectAllClose } from "../export/support.js";
import { ARRANGEMENTS, checked, fast, trajectory } from "./support.js";

describe("the trajectory of one IPU", () => {
  let expected = {};
  beforeAll(async () => {
    expected = await trajectory({});
  });

  test.each(Object.entries(ARRANGEMENTS))("is followed by %s", async (_, settings) => {
    const literal = await trajectory(settings, checked);
    expectAllClose(literal, expected, 1e-5);
    expectAllClose(await trajectory(settings, fast), literal, 0);
  });
});

import { beforeAll, describe, expect, test } from "vitest";
import { openPoplar } from "../../../hw-backend/device.js";
import { sum } from "../../../ir/base/shape.js";
import { verify } from "../../../ir/program/verify.js";
import { allSteps } from "../../../ir/program/walk.js";
import { openSimulator } from "../../../sim-wasm/simulator.js";
import { hasStandIn, inStandIn } from "../../support/stand-in.js";
import { runOn } from "../support.js";
import { SMALL_COPIES, smallCopy } from "./applications.js";

const simulator = (checked) => (program) => openSimulator(program, { threads: 1, checked }, {});
const standIn = (program) => inStandIn({}, () => openPoplar(program, { device: "ipu" }, {}));

/** How far the weights end from the reference's, as a share of how far those moved. */
async function strayOf({ program, data, before, after }, open) {
  const state = await runOn(await open(program), program, data, 1, "read");
  const squares = (other) =>
    sum(
      Object.entries(after).map(([key, wanted]) => {
        const values = other[key].toFloat32();
        return sum([...wanted.toFloat32()].map((value, i) => (value - values[i]) ** 2));
      }),
    );
  return Math.sqrt(squares(state.at(-1)) / squares(before));
}

describe.each(Object.entries(SMALL_COPIES))("a small %s", (name, build) => {
  let copy = {};
  beforeAll(async () => {
    copy = await smallCopy(build, "f32");
  });

  test("fits, shares code, and slices its chains if it is a transformer", () => {
    verify(copy.program);
    expect(copy.program.allocation.fits).toBe(true);
    expect(copy.program.ops.some(({ kind }) => kind === "slices")).toBe(!name.startsWith("ResNet"));
    expect(allSteps(copy.program).some(({ chargedTo }) => chargedTo)).toBe(true);
  });

  test("follows the reference's weights in checked mode", async () => {
    expect(await strayOf(copy, simulator(true))).toBeLessThan(1e-3);
  });

  test.skipIf(!hasStandIn)("follows them on the stand-in", async () => {
    expect(await strayOf(copy, standIn)).toBeLessThan(1e-3);
  });

  test("stays near them in the fast simulator in f16, with the chip's stochastic rounding", async () => {
    expect(await strayOf(await smallCopy(build, "f16"), simulator(false))).toBeLessThan(0.25);
  });
});

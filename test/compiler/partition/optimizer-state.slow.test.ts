import { beforeAll, expect, test } from "vitest";
import { tiledOf } from "../../../runtime/program.js";
import { expectAllClose } from "../../hw-backend/support.js";
import { describeStandIn, onStandIn } from "../../support/stand-in.js";
import { IN_PARTS, statesAfter } from "./optimizer-state.js";
import { checked, fast } from "./support.js";

let expected = {};
beforeAll(async () => {
  expected = (await statesAfter({}, [fast, fast])).states;
});

test.each(Object.entries(IN_PARTS))(
  "optimiser state in %s changes no weight and no checkpoint",
  async (_, options) => {
    const { program, states } = await statesAfter(options, [fast, checked]);
    expectAllClose(states, expected, 1e-5);
    const { ports, variables } = tiledOf(program);
    const name = "optimizer.exp_avg.2.weight";
    const held = variables.filter((each) => each.name === name && each.cut.shape.length === 2);
    expect(ports.filter((port) => port.name === name).length).toBeGreaterThan(0);
    const least = Math.min(...held.map(({ parts, blockSize }) => parts * blockSize));
    expect(least).toBeLessThan(0.4 * 224 * 210);
  },
);

describeStandIn("on the stand-in", () => {
  test.each(["pieces of shards", "shards under tensor parallelism"])(
    "%s go to the host and back",
    async (name) => {
      expectAllClose((await statesAfter(IN_PARTS[name], [onStandIn, fast])).states, expected, 1e-5);
    },
  );
});

import { simulate } from "tilewright";
import { describe, test } from "vitest";
import { describeStandIn, onStandIn } from "../support/stand-in.js";
import { batchesOf } from "./cases.js";
import { checkOnTiles } from "./on-tiles.js";

describe.each([1, 1472])("on %i tiles", (tiles) => {
  test.each(batchesOf(20))("%s", (_, cases) =>
    checkOnTiles(cases, tiles, (program) => simulate(program, { threads: 1 })),
  );
});

describeStandIn("on the Poplar stand-in", () => {
  test.each(batchesOf(60))("%s", (_, cases) => checkOnTiles(cases, 4, onStandIn));
});

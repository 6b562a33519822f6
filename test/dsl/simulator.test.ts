import { simulate } from "tilewright";
import { test } from "vitest";
import { batchesOf } from "./cases.js";
import { checkOnTiles } from "./on-tiles.js";

test.each(batchesOf(10))("on 7 tiles, checked: %s", (_, cases) =>
  checkOnTiles(cases, 7, (program) => simulate(program, { threads: 1, checked: true })),
);

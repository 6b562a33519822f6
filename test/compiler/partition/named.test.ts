import { array, compile, estimate, evaluate, f32, i32, nn, simulate, trace } from "tilewright";
import { describe, expect, test } from "vitest";
import { range } from "../../../ir/base/shape.js";
import { tiledOf } from "../../../runtime/program.js";
import { expectClose } from "../../support/close.js";
import { network, waves } from "./named.js";

const PIPELINE = { ipus: 2, execution: "pipelined", gradientAccumulation: 3 };

describe("stages by name", () => {
  const placesOf = async (kind, options) => {
    const { variables, groups } = tiledOf(await compile(network(kind).graph, { tiles: 2, ...options }));
    const weights = variables.filter(({ name }) => /^[\d.]+weight$/.test(name));
    return Object.fromEntries(weights.map(({ name, group }) => [name, groups[group].ipu]));
  };

  test("give the program that the same stages in the code do", async () => {
    const named = await compile(network({ training: true }).graph, {
      tiles: 2,
      ...PIPELINE,
      stages: { 2: 1 },
    });
    const marked = await compile(network({ training: true, marked: true }).graph, { tiles: 2, ...PIPELINE });
    expect(estimate(named).cycles).toEqual(estimate(marked).cycles);
  });

  test("take with them the dropout masks of later layers, which they do not name", async () => {
    const model = new nn.Sequential(
      new nn.Dropout(),
      new nn.Linear(64, 2),
      new nn.Linear(2, 512),
      new nn.Dropout(),
    );
    const graph = trace({ x: f32(8, 64) }, ({ x }) => ({ y: model.forward(x) }));
    const { ops } = estimate(await compile(graph, { tiles: 2, ipus: 2, stages: { 2: 1 } }));
    const sent = ops.filter(({ kind }) => kind === "transfer").map(({ bytesMoved }) => bytesMoved);
    // The 8 × 2 activations and a key, where the mask has 8 × 512 elements.
    expect(sent).not.toEqual([]);
    expect(Math.max(...sent)).toBeLessThan(128);
  });

  test("replace those in the code, and the longest name wins", async () => {
    const stages = { 0: { stage: 0, ipu: 1 }, 2: { stage: 1, ipu: 1 }, "2.0": { stage: 1, ipu: 0 } };
    expect(await placesOf({ training: true, marked: true }, { ipus: 2, stages })).toEqual({
      "0.weight": 1,
      "2.0.weight": 0,
    });
  });

  test("must exist, and be on the machine", async () => {
    await expect(placesOf({}, { ipus: 2, stages: { 2.1: 1 } })).rejects.toThrow(
      'no layer or op is named "2.1"',
    );
    await expect(placesOf({}, { stages: { 2: 1 } })).rejects.toThrow('puts "2" on IPU 1, but "ipus" is 1');
  });
});

describe("a shared input", () => {
  const table = waves(4, 4);

  test.each([
    [false, { deviceIterations: 3, replicationFactor: 2 }],
    [false, { deviceIterations: 3, tiles: 4, ioTiles: 2 }],
    [false, { replicationFactor: 2 }],
    [false, { deviceIterations: 2, tensorParallel: 2 }],
    [true, { ...PIPELINE, deviceIterations: 2, stages: { 2: 1 } }],
  ])("gives what copies of it would, and is sent once: training %s, %o", async (training, options) => {
    const count =
      (options.deviceIterations ?? 1) *
      (options.gradientAccumulation ?? 1) *
      (options.replicationFactor ?? 1);
    const run = async (sharedInputs, given) => {
      const program = await compile(network({ training }).graph, {
        tiles: 2,
        outputMode: "all",
        ...options,
        sharedInputs,
      });
      const engine = await simulate(program, { threads: 1, checked: true });
      const first = await engine.run({ table: given, x: waves(2 * count, 4) });
      const second = await engine.run({
        table: array(
          given.data.map((v) => -v),
          given.shape,
        ),
        x: waves(2 * count, 4),
      });
      await engine.close();
      const { transfers, slots } = tiledOf(program).ports.find(({ name }) => name === "table");
      return { losses: [...first.loss.data, ...second.loss.data], sent: transfers * slots };
    };
    const copies = await run(
      [],
      array(
        range(count).flatMap(() => [...table.data]),
        [4 * count, 4],
      ),
    );
    const shared = await run(["table"], table);
    expectClose(shared.losses, copies.losses);
    expect([shared.sent, copies.sent]).toEqual([1, count]);
  });

  test("is not counted in samples, and its indices are checked", async () => {
    const embedding = new nn.Embedding(3, 1);
    const graph = trace({ ids: i32(5), x: f32(2) }, ({ ids, x }) => ({
      y: x.add(embedding.forward(ids).sum().mul(0)),
    }));
    const engine = await simulate(
      await compile(graph, { tiles: 1, deviceIterations: 2, sharedInputs: ["ids"] }),
      { threads: 1 },
    );
    const [ids, x] = [array([0, 1, 2, 1, 0], [5], "i32"), array(range(5), [5])];
    expect(engine.batchSize).toBe(4);
    expect(await evaluate(engine, { ids, x }, { verbose: false })).toEqual({ y: 2 });
    expect(await evaluate(engine, [{ x }], { verbose: false, sharedInputs: { ids } })).toEqual({ y: 2 });
    await expect(evaluate(engine, { x })).rejects.toThrow('give it in the option "sharedInputs"');
    await expect(engine.run({ ids: array([0, 1, 2, 3, 0], [5], "i32"), x: waves(4) })).rejects.toThrow(
      "but got 3",
    );
    await expect(compile(graph, { sharedInputs: ["id"] })).rejects.toThrow('"ids"');
    await engine.close();
  });
});

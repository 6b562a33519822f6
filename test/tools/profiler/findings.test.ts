import {
  compile,
  estimate,
  f16,
  f32,
  i32,
  inferenceGraph,
  named,
  nn,
  profile,
  rand,
  stage,
  trace,
} from "tilewright";
import { describe, expect, test } from "vitest";
import { range, sum } from "../../../ir/base/shape.js";
import { feedForward, PROGRAMS, twoStages } from "./support.js";

const of = async (graph, options = {}) => profile(await compile(graph, { tiles: 128, ...options }));
const ofKind = (findings, wanted) => findings.find(({ kind }) => kind === wanted);

describe("findings", () => {
  test("name a tensor that lies on few tiles, and only then", async () => {
    const { findings, variables } = await of(feedForward({ tiles: [9, 10] }));
    const { variable, tile, detail } = findings.find(({ kind }) => kind === "uneven-exchange");
    expect([variables[variable].name, tile]).toEqual(["hidden", { ipu: 0, tile: 9 }]);
    expect(detail).toContain("lies on 2 tiles");
    expect((await of(feedForward())).findings.map(({ kind }) => kind)).not.toContain("uneven-exchange");
  });

  test("put first a product that leaves tiles idle", async () => {
    const { findings, ops } = await of(feedForward(), { ops: { up: { split: { m: 4, k: 1, n: 1 } } } });
    expect([findings[0].kind, ops[findings[0].ops[0]].name]).toEqual(["idle-tiles", "up"]);
    expect(findings[0].detail).toContain("on 4 of 128 tiles");
  });

  test("put first the tile that overflows, and what fills it", async () => {
    const { findings, variables } = await of(feedForward({ tiles: [3], rows: 512 }), { tiles: 16 });
    expect(findings[0]).toMatchObject({ kind: "does-not-fit", tile: { ipu: 0, tile: 3 } });
    expect(variables[findings[0].variable].blockBytes).toBe(512 * 512 * 4);
  });

  test("offer IO tiles, to a pipeline too", async () => {
    const adviceFor = async (execution) => {
      const { findings } = await of(twoStages(), { tiles: 16, ipus: 2, deviceIterations: 2, execution });
      return findings.find(({ kind }) => kind === "host-io").advice;
    };
    expect(await adviceFor("sharded")).toContain("ioTiles");
    expect(await adviceFor("pipelined")).toContain("ioTiles");
  });

  test("notice IPUs that take turns", async () => {
    const { findings } = await of(twoStages(), { tiles: 16, ipus: 2 });
    expect(findings.find(({ kind }) => kind === "idle-ipus").advice).toContain("pipelined");
  });

  test("add up an op over the layers that repeat it", async () => {
    const graph = trace({ x: f32(64, 64) }, ({ x }) => ({
      y: range(12).reduce(
        (value, i) =>
          named(`layers.${i}`, () =>
            value
              .matmul(x)
              .mapTo({ tiles: [0] })
              .tanh(),
          ),
        x,
      ),
    }));
    const { findings, ops, cycles } = await of(graph, { tiles: 16 });
    const inTanh = sum(ops.filter(({ kind }) => kind === "tanh").map((op) => op.cycles));
    const { listed } = ofKind(findings, "costliest-ops");
    expect(listed[0]).toMatchObject({ name: "layers.[0-11]", kind: "tanh", cycles: inTanh });
    expect(new Set(listed.map(({ kind }) => kind)).size).toBe(3);
    const idle = ofKind(findings, "idle-tiles");
    expect(idle.title).toContain("12 times");
    expect(idle.share).toBeCloseTo((inTanh * 15) / 16 / cycles.total, 1);
  });

  test("do not say that tiles compute nothing while IO tiles transfer", async () => {
    const { findings, cycles } = profile(await PROGRAMS["IO tiles"][0]());
    expect(cycles.compute).toBeGreaterThan(0);
    expect(JSON.stringify(findings)).not.toContain("compute nothing");
  });
});

describe("advice", () => {
  test("gives the gain that compiling with its options gives", async () => {
    const given = { tiles: 16, ipus: 2 };
    const found = await of(twoStages(), given);
    const findings = await found.predictGains();
    const suggestions = findings.flatMap((finding) => finding.suggestions);
    expect(suggestions.map(({ options }) => options.execution)).toContain("pipelined");
    for (const { options, predicted } of suggestions) {
      const after = estimate(await compile(twoStages(), { ...given, ...options }));
      expect(predicted.speedup).toBe(after.samplesPerSecond / found.samplesPerSecond);
      expect(predicted.speedup).toBeGreaterThan(1);
    }
    expect(ofKind(findings, "idle-ipus").advice).toMatch(
      /\nexecution: "pipelined" .*gives \+[\d.]+% samples\/s/,
    );
  });

  test("offers the chip's f16 arithmetic and its generator where they gain, and not once they are on", async () => {
    const graph = trace({ x: f16(128, 128) }, ({ x }) => ({ y: x.gelu(), noise: rand([128, 128], "f16") }));
    const offered = async (options) =>
      (await (await of(graph, { tiles: 2, ...options })).predictGains())
        .filter(({ kind }) => kind === "precision")
        .flatMap(({ suggestions }) => suggestions.map((each) => each.options));
    expect(await offered({})).toEqual([{ halfMath: "f16" }, { randomBits: "chip" }]);
    expect(await offered({ halfMath: "f16", randomBits: "chip" })).toEqual([]);
  });

  test("leaves out an option that would not gain", async () => {
    // Transfers take nearly all of the run, so IO tiles have no work to hide them behind.
    const graph = trace({ x: f32(256, 256) }, ({ x }) => ({ y: x.neg() }));
    const found = await of(graph, { tiles: 16 });
    expect(ofKind(found.findings, "host-io").advice).toContain("ioTiles");
    expect(ofKind(await found.predictGains(), "host-io").advice).not.toContain("ioTiles");
  });

  test("offers one stream of tokens no pipeline, no IO tiles and no larger batch", async () => {
    const [words, head] = [new nn.Embedding(100, 64), new nn.Linear(64, 100)];
    const graph = trace({ token: i32(1, 1) }, ({ token }) => {
      const x = stage(0, () => words.forward(token));
      return { logits: stage(1, () => head.forward(x)) };
    });
    const { findings } = await of(graph, { tiles: 16, ipus: 2 });
    expect(ofKind(findings, "idle-ipus").advice).toContain("take turns");
    expect(JSON.stringify(findings)).not.toMatch(/pipelined|ioTiles|larger (micro )?batch/i);
  });

  test("offers an f16 model at batch 1 neither half nor a smaller batch", async () => {
    const model = new nn.Linear(1024, 1100).half();
    const graph = inferenceGraph(model, { x: f16(1, 1024) }, ({ x }) => ({ y: model.forward(x) }));
    const { findings } = await of(graph, { tiles: 4 });
    expect(findings[0].kind).toMatch(/memory|does-not-fit/);
    expect(JSON.stringify(findings)).not.toMatch(/half: |smaller|micro batch|select/i);
  });
});

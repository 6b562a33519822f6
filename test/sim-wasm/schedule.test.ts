// Fast mode's shortcuts against a literal reading of random programs, which use their variables again
// and again so that every shortcut meets a reason not to be taken.
import { expect, test } from "vitest";
import { range } from "../../ir/base/shape.js";
import { openSimulator } from "../../sim-wasm/simulator.js";
import { repeat } from "../compiler/cost/sketch.js";
import { Draft, flat, MODES, randomFrom } from "./support.js";

const SIZE = 8;

function randomProgram(seed) {
  const { below, pick, next } = randomFrom(seed);
  const draft = new Draft();
  const tiles = range(pick([1, 2, 6, 30]));
  const data = (transfers = 1) =>
    flat(
      "f32",
      range(tiles.length * SIZE * transfers).map(() => below(9)),
    );
  const fresh = (more = {}) => draft.variable(SIZE, tiles, more);
  const states = range(3).map(() => fresh({ role: "state" }));
  const load = states.map((state) => draft.input(state, data()));
  const known = [...states];
  // The first state is never written, as a weight is not.
  const target = (except) =>
    next() < 0.6 ? fresh() : (pick(known.slice(1).filter((id) => !except.includes(id))) ?? fresh());
  const recent = () => pick(next() < 0.6 ? known.slice(-2) : known);
  const learn = (id, step) => (known.push(id) ? step : []);
  const exchange = (from, to, parts) => {
    const [whole, local] = [next() < 0.6, next() < 0.5];
    const boxes = range(parts).flatMap((toPart) => {
      const fromPart = () => (local ? toPart : below(tiles.length));
      if (whole) return [{ toPart, fromPart: fromPart(), run: SIZE }];
      const backwards = { run: 1, loops: [{ count: 4, from: -1, to: 2 }], fromOffset: 3 + below(4) };
      return [0, 1].map((toOffset) => ({ toPart, toOffset, fromPart: fromPart(), ...backwards }));
    });
    return draft.exchange(from, to, boxes);
  };
  const steps = (count, runs) =>
    range(count).flatMap(() => {
      const [from, other, choice] = [recent(), recent(), below(runs > 2 ? 12 : 14)];
      const to = target([from, other]);
      if (choice < 4) return learn(to, exchange(from, to, tiles.length));
      if (choice < 7) return learn(to, draft.compute(to, [from, other].slice(below(3))));
      if (choice < 9) {
        const parts = 1 + below(tiles.length);
        const copies = fresh({ parts, partOf: Int32Array.from(tiles, (tile) => tile % parts) });
        return learn(to, [exchange(from, copies, parts), draft.compute(to, [copies, other])]);
      }
      if (choice < 10) return learn(to, draft.input(to, data(runs), runs));
      if (choice < 12) return draft.output(from, `out${draft.ports.length}`, runs);
      if (choice < 13) return repeat(2, steps(1 + below(6), runs * 2));
      // A layer that shares its code is inlined, so each call then has values of its own in the same variables.
      const call = { ...draft.call(steps(1 + below(4), runs * 2)), ...(next() < 0.7 && { chargedTo: {} }) };
      return [call, call];
    });
  const run = [...steps(25, 1), draft.output(known.at(-1), "last")];
  return [draft.program(run, load), draft.inputs];
}

/** Gives a function that runs an entry point. Every vertex here adds its inputs to 1. */
function literally(program, inputs) {
  const memory = program.variables.map(({ parts }) => new Float32Array(parts * SIZE));
  return (entry) => {
    const [outputs, uses] = [{}, program.ports.map(() => 0)];
    const run = (step) => {
      if (step.kind === "repeat") for (const _ of range(step.count)) step.body.forEach(run);
      else if (step.kind === "call") program.functions[step.callee].forEach(run);
      else if (step.kind === "stream") {
        const [{ name, direction }, values] = [program.ports[step.port], memory[step.variable]];
        if (direction === "out") outputs[name] = [...(outputs[name] ?? []), ...values];
        else
          values.set(
            inputs[name].data.subarray(uses[step.port] * values.length, ++uses[step.port] * values.length),
          );
      } else if (step.kind === "exchange") {
        const [{ from, to, boxes }] = step.transfers;
        boxes.shapes.forEach(({ run, loops: [loop = { count: 1, from: 0, to: 0 }] }, box) => {
          for (const i of range(loop.count)) {
            const start = boxes.fromPart[box] * SIZE + boxes.fromOffset[box] + i * loop.from;
            memory[to].set(
              memory[from].subarray(start, start + run),
              boxes.toPart[box] * SIZE + boxes.toOffset[box] + i * loop.to,
            );
          }
        });
      } else {
        const operands = step.vertices[0].operands.map(({ variable }) => memory[variable]);
        const out = operands.pop();
        out.set(
          out.map((_, i) =>
            operands.reduce((sum, values) => Math.fround(sum + values[i % values.length]), 1),
          ),
        );
      }
    };
    program.entries[entry].forEach(run);
    return outputs;
  };
}

test("random programs give their literal values in every mode", async () => {
  for (const seed of range(Number(process.env.TRIALS ?? 150))) {
    const [program, inputs] = randomProgram(seed);
    const reloaded = Object.fromEntries(
      Object.entries(inputs).map(([name, { data }]) => [name, flat("f32", data.toReversed())]),
    );
    for (const mode of seed % 10 ? [{ threads: 1 }, { threads: 1, leastSharedNs: 0 }] : MODES) {
      const device = await openSimulator(program, mode);
      for (const given of [inputs, reloaded]) {
        const expected = literally(program, given);
        for (const entry of ["load", "run", "run"]) {
          const { arrays } = await device.execute(entry, (port) => given[port.name]);
          const outputs = Object.fromEntries([...arrays].map(([name, { data }]) => [name, [...data]]));
          expect(outputs, `seed ${seed}, ${JSON.stringify(mode)}`).toEqual(expected(entry));
        }
      }
      await device.close();
    }
  }
});

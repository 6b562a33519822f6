// Files that release 0.1.0 wrote must open in every later one. Never write these again: add new
// ones beside them. The expected values are worked out by hand.
import { readFileSync } from "node:fs";
import {
  array,
  DataLoader,
  f32,
  loadProgram,
  nn,
  optim,
  readOptions,
  simulate,
  trainingModel,
} from "tilewright";
import { expect, test } from "vitest";

const stored = (name: string): URL => new URL(`stored/0.1.0/${name}`, import.meta.url);

// A Linear(2, 2) with the weight [[1, 2], [3, 4]] and the bias [0.5, -20]; y is its relu, doubled on each
// trip of a loop of two, plus the constant [1, 2].
test.each([{}, { tiles: 3 }])("a .twx runs, with the options %j", async (options) => {
  const program = await loadProgram(stored("model.twx"), options);
  expect(program.options).toMatchObject({ target: "c600", tiles: 4, deviceIterations: 2, ...options });
  const engine = await simulate(program, { threads: 1 });
  const { y } = await engine.run({ x: array([1, 1, 4, 3], [2, 2]) });
  expect([...y.data]).toEqual([15, 2, 43, 18]);
  await engine.close();
});

// One step from a weight of 1, on the first of the samples 1, 2: the velocity is 1 and the weight 0.75.
test("a checkpoint resumes, with its velocity, learning rate and place in the data", async () => {
  const model = new nn.Linear(1, 1, { bias: false });
  const trainer = await trainingModel(
    model,
    { x: f32(1, 1) },
    ({ x }) => ({ loss: model.forward(x).sum() }),
    {
      optimizer: optim.sgd({ lr: 9, momentum: 0.5 }),
      tiles: 2,
      threads: 1,
    },
  );
  const loader = new DataLoader({ x: array([1, 2], [2, 1]) }, { batchSize: 1 });
  await trainer.loadCheckpoint(stored("checkpoint.safetensors"), { loader });
  const losses: number[] = [];
  for await (const batch of loader) losses.push((await trainer.run(batch)).loss.item());
  expect(losses).toEqual([0.75 * 2]);
  expect((await model.stateDict()).weight.item()).toBe(0.75 - 0.25 * (0.5 * 1 + 2));
  await trainer.close();
});

test("an options file with every option reads as it is written", async () => {
  const { version, ...options } = JSON.parse(readFileSync(stored("options.json"), "utf8"));
  expect(version).toBe(1);
  expect(await readOptions(stored("options.json"))).toEqual(options);
});

import { compile, f32, i32, nn, optim, trainingGraph } from "tilewright";
import { sliceRows } from "../../../runtime/data/rows.js";
import { runAndClose } from "../../hw-backend/support.js";
import { DATA } from "./support.js";

const offChip = { optimizerState: true };
const shardOptimizerState = true;

/** Ways to keep less than a whole moment on the tiles. The middle weight, of 47,040 elements, takes several pieces. */
export const IN_PARTS = {
  pieces: { offChip },
  "pieces of shards": { offChip, shardOptimizerState, replicationFactor: 2 },
  "pieces under tensor parallelism": { offChip, tensorParallel: 2 },
  "shards under tensor parallelism": { shardOptimizerState, tensorParallel: 2, replicationFactor: 2 },
};

/** Every state after a step of LAMB on each of `engines`, so that the state also goes to the host and back. */
export async function statesAfter(options, engines) {
  const model = new nn.Sequential(
    ...[new nn.Linear(20, 224), new nn.Tanh(), new nn.Linear(224, 210), new nn.Tanh(), new nn.Linear(210, 6)],
  );
  const batch = 8 / (options.replicationFactor ?? 1);
  const graph = trainingGraph(
    model,
    { x: f32(batch, 20), label: i32(batch) },
    ({ x, label }) => ({ loss: nn.crossEntropy(model.forward(x), label) }),
    { optimizer: optim.lamb({ lr: 0.01, eps: 1e-4 }) },
  );
  const program = await compile(graph, { tiles: 4, ...options });
  for (const open of engines) await runAndClose(open(program), sliceRows(DATA, 0, 8));
  const states = graph.states.map(async ({ key, cell }) => [key, await cell.read({ seed: 0, key })]);
  return { program, states: Object.fromEntries(await Promise.all(states)) };
}

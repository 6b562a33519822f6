// A feed-forward layer split across four replicas, as in Megatron-LM (Shoeybi et al., 2019). Each holds
// a quarter of the hidden units, all see the same batch, and one all-reduce joins their results.
// Usage: npm run example -- examples/tensor-parallel.ts
import { addons, array, f32, nn, optim, type Tensor, trainingModel } from "tilewright";

const [REPLICAS, BATCH, WIDTH, HIDDEN, STEPS] = [4, 32, 64, 256, 20];
const SHARE = HIDDEN / REPLICAS;

const pattern = (length: number, scale: number, phase: number): Float32Array =>
  Float32Array.from({ length }, (_, i) => scale * Math.sin(phase + 0.37 * i * i));

// Row r of each is the share of replica r.
const up = array(pattern(WIDTH * HIDDEN, 0.15, 1), [REPLICAS, WIDTH, SHARE]);
const down = array(pattern(HIDDEN * WIDTH, 0.08, 2), [REPLICAS, SHARE, WIDTH]);

class Split extends nn.Module {
  // In groups of one, so that no gradient is averaged over replicas.
  up = nn.perReplicaGroup(nn.parameter(up), 1);
  down = nn.perReplicaGroup(nn.parameter(down), 1);

  forward(x: Tensor<"f32">): Tensor {
    const hidden = addons.repcolcolShardedMatmul(x, this.up, REPLICAS).gelu();
    return addons.colrowrepShardedMatmul(hidden, this.down, REPLICAS);
  }
}

/** The same layer on one IPU. */
class Whole extends nn.Module {
  up = nn.parameter(up);
  down = nn.parameter(down);

  forward(x: Tensor<"f32">): Tensor {
    return x.matmul(this.up).gelu().matmul(this.down).sum(0);
  }
}

const batch = {
  x: array(pattern(BATCH * WIDTH, 1, 3), [BATCH, WIDTH]),
  target: array(pattern(BATCH * WIDTH, 1, 4), [BATCH, WIDTH]),
};

async function train(name: string, model: Split | Whole, replicas: number): Promise<void> {
  const trainer = await trainingModel(
    model,
    { x: f32(BATCH, WIDTH), target: f32(BATCH, WIDTH) },
    ({ x, target }) => ({ loss: model.forward(x).sub(target).square().mean() }),
    {
      optimizer: optim.sgd({ lr: 2, momentum: 0.9 }),
      replicationFactor: replicas,
      inputGroups: { size: replicas, stride: 1 },
      tiles: 64,
    },
  );
  const losses: number[] = [];
  for (let step = 0; step < STEPS; step++) losses.push((await trainer.run(batch)).loss.toFloat32()[0]);
  const { totalBytes } = trainer.profile().memory;
  await trainer.close();
  console.log(
    `${name}: loss ${losses[0].toFixed(5)} ${losses[STEPS - 1].toFixed(5)}, first and last; ${Math.round(totalBytes / 1024)} KiB on an IPU`,
  );
}

await train("four replicas", new Split(), REPLICAS);
await train("one IPU", new Whole(), 1);

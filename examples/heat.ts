// Heat spreads over a plate that is shared among all 1,472 tiles. In each step a tile receives the
// edges of its four neighbours, and a custom vertex updates its patch.
// Usage: npm run example -- examples/heat.ts
import { array, compile, f32, forLoop, simulate, type Tensor, tiles, trace } from "tilewright";

const [ROWS, COLUMNS, SIDE, STEPS] = [32, 46, 16, 200];
const TILES = ROWS * COLUMNS;

const diffuse = tiles.vertex("diffuse", {
  inputs: { u: "f32", north: "f32", south: "f32", west: "f32", east: "f32" },
  outputs: { next: "f32" },
  fields: { rate: "f32" },
  body: ({ u, north, south, west, east, next, rate }, v) =>
    v.parallel(u.shape, (i, j) => {
      const last = SIDE - 1;
      // `where` reads both of its choices, so each index must be in range.
      const up = v.where(i.eq(0), north.get(j), u.get(i.sub(1).max(0), j));
      const down = v.where(i.eq(last), south.get(j), u.get(i.add(1).min(last), j));
      const left = v.where(j.eq(0), west.get(i), u.get(i, j.sub(1).max(0)));
      const right = v.where(j.eq(last), east.get(i), u.get(i, j.add(1).min(last)));
      const here = u.get(i, j);
      next.set([i, j], here.add(up.add(down).add(left).add(right).sub(here.mul(4)).mul(rate)));
    }),
});

/** Each tile's neighbour, or -1 off the plate, where the temperature is zero. */
const neighbours = (down: number, right: number): number[] =>
  Array.from({ length: TILES }, (_, tile) => {
    const [row, column] = [Math.floor(tile / COLUMNS) + down, (tile % COLUMNS) + right];
    return row >= 0 && row < ROWS && column >= 0 && column < COLUMNS ? row * COLUMNS + column : -1;
  });

function step(u: Tensor<"f32">): Tensor<"f32"> {
  // A row is contiguous and a column is not, so each tile lines its columns up before it sends them.
  const column = (at: number): Tensor<"f32"> => tiles.shard(u.select(2, at));
  const north = tiles.gather(u.select(1, -1), neighbours(-1, 0));
  const south = tiles.gather(u.select(1, 0), neighbours(1, 0));
  const west = tiles.gather(column(-1), neighbours(0, -1));
  const east = tiles.gather(column(0), neighbours(0, 1));
  return tiles.map(diffuse, { u, north, south, west, east, rate: 0.25 }).next;
}

const [HEIGHT, WIDTH] = [ROWS * SIDE, COLUMNS * SIDE];
const graph = trace({ plate: f32(HEIGHT, WIDTH) }, ({ plate }) => {
  const patches = plate.reshape([ROWS, SIDE, COLUMNS, SIDE]).permute([0, 2, 1, 3]);
  const start: Tensor<"f32"> = tiles.shard(patches.reshape([TILES, SIDE, SIDE]));
  const end = forLoop(STEPS, start, step);
  return { plate: end.reshape([ROWS, COLUMNS, SIDE, SIDE]).permute([0, 2, 1, 3]).reshape([HEIGHT, WIDTH]) };
});

// One unit of heat in the middle, where four tiles meet.
const heat = new Float32Array(HEIGHT * WIDTH);
heat[(HEIGHT / 2) * WIDTH + WIDTH / 2] = 1;
const engine = await simulate(await compile(graph));
const values = (await engine.run({ plate: array(heat, [HEIGHT, WIDTH]) })).plate.toFloat32();
const { cycles, tilesUsed } = engine.profile();
await engine.close();

const squaredDistance = (at: number): number =>
  (Math.floor(at / WIDTH) - HEIGHT / 2) ** 2 + ((at % WIDTH) - WIDTH / 2) ** 2;
const spread = values.reduce((total, value, at) => total + value * squaredDistance(at), 0);
console.log(`total heat ${values.reduce((a, b) => a + b).toFixed(4)}`);
console.log(`mean squared distance ${spread.toFixed(2)}; a random walk of ${STEPS} steps has ${STEPS}`);
console.log(`${Math.round((cycles.total - cycles.hostIo) / STEPS)} cycles a step on ${tilesUsed} tiles`);

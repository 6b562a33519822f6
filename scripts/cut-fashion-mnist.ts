// Cuts the quick start's slice from the full Fashion-MNIST: the first images of each set, unchanged.
// Usage: npx tsx scripts/cut-fashion-mnist.ts FOLDER_WITH_THE_FULL_IDX_FILES
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";

const [full] = process.argv.slice(2);
if (!full) throw new Error("give the folder that holds the four gzipped IDX files");

for (const [set, count] of Object.entries({ train: 6400, t10k: 1024 })) {
  for (const name of [`${set}-images-idx3-ubyte.gz`, `${set}-labels-idx1-ubyte.gz`]) {
    const idx = gunzipSync(readFileSync(join(full, name)));
    // Byte 3 is the rank. The sizes follow as big-endian words, the number of samples first.
    const headerBytes = 4 + 4 * idx[3];
    const sampleBytes = (idx.length - headerBytes) / idx.readUInt32BE(4);
    idx.writeUInt32BE(count, 4);
    const slice = idx.subarray(0, headerBytes + count * sampleBytes);
    writeFileSync(
      new URL(`../examples/fashion-mnist/${name}`, import.meta.url),
      gzipSync(slice, { level: 9 }),
    );
  }
}

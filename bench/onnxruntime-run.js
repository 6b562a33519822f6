// Runs model.onnx on the f32 array in x.npy, and writes y.bin. It is plain JavaScript, so that no loader is timed.
// Usage: node onnxruntime-run.js THREADS SIZE...
import { readFileSync, writeFileSync } from "node:fs";
import { env, InferenceSession, Tensor } from "onnxruntime-web";

const [threads, ...shape] = process.argv.slice(2).map(Number);
env.wasm.numThreads = threads;
const session = await InferenceSession.create(readFileSync("model.onnx"), { executionProviders: ["wasm"] });
const bytes = readFileSync("x.npy").subarray(-4 * shape.reduce((a, b) => a * b));
const { y } = await session.run({ x: new Tensor(new Float32Array(new Uint8Array(bytes).buffer), shape) });
writeFileSync("y.bin", y.data);
// Its threads would keep the process alive.
process.exit();

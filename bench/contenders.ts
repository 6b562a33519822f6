// The things that are timed. Each call takes arrays in JavaScript's memory and gives one back.
import type { InferenceSession, TensorConstructor } from "onnxruntime-web";
import {
  array,
  type CompileOptions,
  compile,
  f32,
  i32,
  importOnnx,
  nn,
  optim,
  simulate,
  trainingModel,
} from "tilewright";
import type { Model } from "./models.js";
import { noise } from "./onnx-writer.js";

export const THREADS = 2;

export type Contender = () => Promise<ArrayLike<number>>;

export interface Case {
  /** An ONNX file or its bytes. */
  readonly source: string | Uint8Array;
  readonly inputs: Readonly<
    Record<string, { readonly shape: readonly number[]; readonly data: Float32Array }>
  >;
}

export function caseOf({ bytes, inputs }: Model): Case {
  const arrays = Object.entries(inputs).map(([name, shape]) => [name, { shape, data: noise(shape) }]);
  return { source: bytes, inputs: Object.fromEntries(arrays) };
}

export type Settings = CompileOptions & { readonly threads?: number; readonly checked?: boolean };

export async function tilewright(
  { source, inputs }: Case,
  { threads = THREADS, checked, ...options }: Settings = {},
): Promise<Contender> {
  const sample = Object.fromEntries(
    Object.entries(inputs).map(([name, { data, shape }]) => [name, array(data, shape)]),
  );
  const engine = await simulate(await compile(await importOnnx(source, { sample }), options), {
    threads,
    checked,
  });
  return async () => Object.values(await engine.run(sample))[0].toFloat32();
}

export async function onnxruntimeSession(
  source: Case["source"],
): Promise<{ session: InferenceSession; Tensor: TensorConstructor }> {
  const { env, InferenceSession, Tensor } = await import("onnxruntime-web");
  env.wasm.numThreads = THREADS;
  return {
    session: await InferenceSession.create(source as Uint8Array, { executionProviders: ["wasm"] }),
    Tensor,
  };
}

export async function onnxruntime({ source, inputs }: Case): Promise<Contender> {
  const { session, Tensor } = await onnxruntimeSession(source);
  const feeds = Object.entries(inputs).map(([name, { data, shape }]) => [name, new Tensor(data, shape)]);
  return async () =>
    (await session.run(Object.fromEntries(feeds)))[session.outputNames[0]].data as Float32Array;
}

const [BATCH, PIXELS, HIDDEN, CLASSES] = [32, 784, 128, 10];
/** Batches that come round in turn, so that the loss does not fall to nothing. */
const BATCHES = 64;

export interface Training {
  readonly weights: Readonly<Record<string, { readonly shape: number[]; readonly data: Float32Array }>>;
  readonly batches: readonly { readonly x: Float32Array; readonly label: Int32Array }[];
}

export function training(): Training {
  const weight = (...shape: number[]): Training["weights"][string] => ({ shape, data: noise(shape, 0.03) });
  return {
    weights: {
      "fc1.weight": weight(HIDDEN, PIXELS),
      "fc1.bias": weight(HIDDEN),
      "fc2.weight": weight(CLASSES, HIDDEN),
      "fc2.bias": weight(CLASSES),
    },
    batches: Array.from({ length: BATCHES }, () => ({
      x: noise([BATCH, PIXELS]),
      label: Int32Array.from(noise([BATCH], 1000), (value) => Math.abs(value) % CLASSES),
    })),
  };
}

class Mlp extends nn.Module {
  fc1 = new nn.Linear(PIXELS, HIDDEN);
  fc2 = new nn.Linear(HIDDEN, CLASSES);
}

/** Each call is one Adam step, and gives its loss. */
export async function tilewrightAdam({ weights, batches }: Training, threads = THREADS): Promise<Contender> {
  const model = new Mlp();
  await model.loadStateDict(
    Object.fromEntries(Object.entries(weights).map(([key, { data, shape }]) => [key, array(data, shape)])),
  );
  const engine = await trainingModel(
    model,
    { x: f32(BATCH, PIXELS), label: i32(BATCH) },
    ({ x, label }) => ({ loss: nn.crossEntropy(model.fc2.forward(model.fc1.forward(x).relu()), label) }),
    { optimizer: optim.adam({ lr: 1e-3 }), threads },
  );
  let step = 0;
  return async () => {
    const { x, label } = batches[step++ % BATCHES];
    return (await engine.run({ x: array(x, [BATCH, PIXELS]), label: array(label, [BATCH]) })).loss.data;
  };
}

/** Its Wasm backend has no threads in Node, and its core no gradients: the backward pass is written out. */
export async function tensorflowAdam({ weights, batches }: Training): Promise<Contender> {
  const tf = await import("@tensorflow/tfjs-core");
  await import("@tensorflow/tfjs-backend-wasm");
  await tf.setBackend("wasm");
  // Weights are [in, out] there.
  const [w1, b1, w2, b2] = Object.values(weights).map(({ data, shape }) =>
    tf.variable(tf.transpose(tf.tensor(data, shape))),
  );
  const adam = tf.train.adam(1e-3, 0.9, 0.999, 1e-8);
  let step = 0;
  return async () => {
    const { x, label } = batches[step++ % BATCHES];
    return tf.tidy(() => {
      const [images, targets] = [
        tf.tensor(x, [BATCH, PIXELS]),
        tf.cast(tf.oneHot(tf.tensor1d(label, "int32"), CLASSES), "float32"),
      ];
      const hidden = tf.relu(tf.add(tf.matMul(images, w1), b1));
      const chances = tf.softmax(tf.add(tf.matMul(hidden, w2), b2));
      const atLogits = tf.div(tf.sub(chances, targets), BATCH);
      const atHidden = tf.mul(tf.matMul(atLogits, w2, false, true), tf.step(hidden));
      adam.applyGradients({
        [w1.name]: tf.matMul(images, atHidden, true),
        [b1.name]: tf.sum(atHidden, 0),
        [w2.name]: tf.matMul(hidden, atLogits, true),
        [b2.name]: tf.sum(atLogits, 0),
      });
      return tf.neg(tf.mean(tf.log(tf.sum(tf.mul(chances, targets), 1)))).dataSync();
    });
  };
}

// The benchmark's models, in the operators that PyTorch exports them to. Batch norms are folded, as there.
import { OnnxWriter } from "./onnx-writer.js";

export interface Model {
  readonly bytes: Uint8Array;
  readonly inputs: Readonly<Record<string, readonly number[]>>;
}

/** A batch of images, or of tokens. */
interface Features {
  readonly value: string;
  readonly channels: number;
}

class Layers extends OnnxWriter {
  image(shape = [1, 3, 224, 224]): Features {
    return { value: this.input("x", shape), channels: shape[1] };
  }

  conv(x: Features, channels: number, size: number, stride = 1, group = 1): Features {
    const shape = [channels, x.channels / group, size, size];
    const weights = [this.weight(shape, (shape[1] * size * size) ** -0.5), this.weight([channels], 0.2)];
    const attributes = {
      kernel_shape: [size, size],
      strides: [stride, stride],
      pads: Array(4).fill(size >> 1),
      group,
    };
    return { value: this.op("Conv", [x.value, ...weights], attributes), channels };
  }

  map(type: string, x: Features, ...more: string[]): Features {
    return { ...x, value: this.op(type, [x.value, ...more]) };
  }

  linear(x: Features, channels: number): Features {
    const product = this.op("MatMul", [x.value, this.weight([x.channels, channels], x.channels ** -0.5)]);
    return { value: this.op("Add", [this.weight([channels], 0.2), product]), channels };
  }

  /** One that follows no convolution, and so cannot be folded. */
  batchNorm(x: Features): Features {
    const statistics = [1, 0, 0, 1].map((mean) => this.weight([x.channels], 0.1, mean));
    return this.map("BatchNormalization", x, ...statistics);
  }

  groupNorm(x: Features, groups: number): Features {
    const grouped = this.op("Reshape", [x.value, this.integers([0, groups, -1])]);
    const normal = this.op("InstanceNormalization", [
      grouped,
      this.weight([groups], 0, 1),
      this.weight([groups], 0),
    ]);
    const whole = { ...x, value: this.op("Reshape", [normal, this.op("Shape", [x.value])]) };
    const [scale, bias] = [1, 0].map((mean) => this.weight([x.channels, 1, 1], 0.1, mean));
    return this.map("Add", this.map("Mul", whole, scale), bias);
  }

  pool(type: "MaxPool" | "AveragePool", x: Features, size: number): Features {
    const attributes = { kernel_shape: [size, size], strides: [2, 2], pads: Array(4).fill((size - 1) >> 1) };
    return { ...x, value: this.op(type, [x.value], attributes) };
  }

  concat(x: Features, y: Features): Features {
    return { value: this.op("Concat", [x.value, y.value], { axis: 1 }), channels: x.channels + y.channels };
  }

  classify(x: Features): string {
    const pooled = this.op("Flatten", [this.op("GlobalAveragePool", [x.value])]);
    return this.op(
      "Gemm",
      [pooled, this.weight([1000, x.channels], x.channels ** -0.5), this.weight([1000], 0.2)],
      { transB: 1 },
    );
  }
}

function model(write: (n: Layers) => string): () => Model {
  return () => {
    const layers = new Layers();
    layers.output("y", write(layers));
    return { bytes: layers.finish(), inputs: layers.inputs };
  };
}

export const matmul = (size: number): (() => Model) =>
  model((n) => n.op("MatMul", [n.input("a", [size, size]), n.input("b", [size, size])]));

export const convolution = model((n) => n.conv(n.image([4, 64, 56, 56]), 64, 3).value);

export const softmax = model((n) => n.op("Softmax", [n.input("x", [2048, 1024])]));

export const resnet = (depth: 18 | 50): (() => Model) =>
  model((n) => {
    const relu = (x: Features): Features => n.map("Relu", x);
    let x = n.pool("MaxPool", relu(n.conv(n.image(), 64, 7, 2)), 3);
    for (const [stage, blocks] of (depth === 18 ? [2, 2, 2, 2] : [3, 4, 6, 3]).entries()) {
      for (let block = 0; block < blocks; block++) {
        const [width, stride] = [64 << stage, stage && !block ? 2 : 1];
        const y =
          depth === 18
            ? n.conv(relu(n.conv(x, width, 3, stride)), width, 3)
            : n.conv(relu(n.conv(relu(n.conv(x, width, 1)), width, 3, stride)), 4 * width, 1);
        x = relu(n.map("Add", y, (y.channels === x.channels ? x : n.conv(x, y.channels, 1, stride)).value));
      }
    }
    return n.classify(x);
  });

export const densenet = model((n) => {
  const activated = (x: Features): Features => n.map("Relu", n.batchNorm(x));
  let x = n.pool("MaxPool", n.map("Relu", n.conv(n.image(), 64, 7, 2)), 3);
  for (const [stage, layers] of [6, 12, 24, 16].entries()) {
    if (stage) x = n.pool("AveragePool", n.conv(activated(x), x.channels / 2, 1), 2);
    for (let layer = 0; layer < layers; layer++)
      x = n.concat(x, n.conv(n.map("Relu", n.conv(activated(x), 128, 1)), 32, 3));
  }
  return n.classify(activated(x));
});

/** Three levels, of 32 to 128 channels. */
export const unet = model((n) => {
  const layer = (x: Features, channels: number): Features => {
    const y = n.groupNorm(n.conv(x, channels, 3), 8);
    return n.map("Mul", y, n.map("Sigmoid", y).value);
  };
  const block = (x: Features, channels: number): Features => layer(layer(x, channels), channels);
  const level = (x: Features, channels: number): Features => {
    const skip = block(x, channels);
    if (channels === 128) return skip;
    const below = level(n.pool("MaxPool", skip, 2), 2 * channels);
    const up = n.op("Resize", [below.value, "", n.floats([1, 1, 2, 2])], {
      coordinate_transformation_mode: "asymmetric",
      nearest_mode: "floor",
    });
    return block(n.concat(skip, { ...below, value: up }), channels);
  };
  return n.conv(level(n.image([1, 3, 64, 64]), 32), 3, 1).value;
});

export const mlp = model((n) => {
  const x = { value: n.input("x", [32, 784]), channels: 784 };
  return n.op("Softmax", [n.linear(n.map("Relu", n.linear(x, 128)), 10).value]);
});

/** Two bidirectional layers over one sequence. */
export const lstm = model((n) => {
  const [steps, size] = [37, 128];
  let x = n.input("x", [steps, 1, size]);
  for (const width of [size, 2 * size]) {
    const shapes = [
      [2, 4 * size, width],
      [2, 4 * size, size],
      [2, 8 * size],
    ];
    const states = n.op("LSTM", [x, ...shapes.map((shape) => n.weight(shape, size ** -0.5))], {
      hidden_size: size,
      direction: "bidirectional",
    });
    x = n.op("Reshape", [n.op("Transpose", [states], { perm: [0, 2, 1, 3] }), n.integers([0, 0, -1])]);
  }
  return x;
});

/** Expansion, channels, blocks and first stride of each stage. */
const MOBILENET = [
  [1, 16, 1, 1],
  [6, 24, 2, 2],
  [6, 32, 3, 2],
  [6, 64, 4, 2],
  [6, 96, 3, 1],
  [6, 160, 3, 2],
  [6, 320, 1, 1],
];

export const mobilenet = model((n) => {
  const relu6 = (x: Features): Features => n.map("Clip", x, n.scalar(0), n.scalar(6));
  let x = relu6(n.conv(n.image(), 32, 3, 2));
  for (const [expansion, channels, blocks, stride] of MOBILENET) {
    for (let block = 0; block < blocks; block++) {
      const wide = expansion > 1 ? relu6(n.conv(x, x.channels * expansion, 1)) : x;
      const y = n.conv(relu6(n.conv(wide, wide.channels, 3, block ? 1 : stride, wide.channels)), channels, 1);
      x = block ? n.map("Add", x, y.value) : y;
    }
  }
  return n.classify(relu6(n.conv(x, 1280, 1)));
});

export const encoder = (layers: number, { tokens = 128, width = 384, heads = 12 } = {}): (() => Model) =>
  model((n) => {
    const batch = 2;
    const norm = (x: Features): Features =>
      n.map("LayerNormalization", x, n.weight([width], 0.1, 1), n.weight([width], 0.1));
    let x: Features = { value: n.input("x", [batch, tokens, width]), channels: width };
    for (let layer = 0; layer < layers; layer++) {
      const [q, k, v] = [
        [0, 2, 1, 3],
        [0, 2, 3, 1],
        [0, 2, 1, 3],
      ].map((perm) => {
        const split = n.op("Reshape", [
          n.linear(x, width).value,
          n.integers([batch, tokens, heads, width / heads]),
        ]);
        return n.op("Transpose", [split], { perm });
      });
      const scores = n.op("Mul", [n.op("MatMul", [q, k]), n.scalar((width / heads) ** -0.5)]);
      const mixed = n.op("Transpose", [n.op("MatMul", [n.op("Softmax", [scores]), v])], {
        perm: [0, 2, 1, 3],
      });
      const joined = { ...x, value: n.op("Reshape", [mixed, n.integers([batch, tokens, width])]) };
      x = norm(n.map("Add", x, n.linear(joined, width).value));
      const hidden = n.linear(x, 4 * width);
      const gate = n.map("Add", n.map("Erf", n.map("Div", hidden, n.scalar(Math.SQRT2))), n.scalar(1));
      x = norm(
        n.map("Add", x, n.linear(n.map("Mul", n.map("Mul", hidden, gate.value), n.scalar(0.5)), width).value),
      );
    }
    return x.value;
  });

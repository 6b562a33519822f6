// Trains the quick start's network in a page, and draws how it loads the tiles. serve.ts serves it.
import {
  array,
  compile,
  evaluate,
  fit,
  type HostArray,
  i32,
  inferenceModel,
  nn,
  optim,
  type Profile,
  profile,
  simulate,
  type Tensor,
  trainingGraph,
  u8,
} from "tilewright";

const EPOCHS = 4;
const COLUMNS = 64;

class Mlp extends nn.Module {
  fc1 = new nn.Linear(784, 128);
  fc2 = new nn.Linear(128, 10);

  forward(image: Tensor<"u8", [32, 28, 28]>): Tensor<"f32", [32, 10]> {
    const pixels = image.cast("f32").div(255).reshape([32, 784]);
    return this.fc2.forward(this.fc1.forward(pixels).relu());
  }
}

function element<E extends HTMLElement>(selector: string): E {
  return document.querySelector(selector) as E;
}

function onProgress({ phase, done, total }: { phase: string; done: number; total: number }): void {
  element("#status").textContent = `${phase}…`;
  element<HTMLProgressElement>("progress").value = done / (total || 1);
}

async function fetchImages(set: string): Promise<Record<"image" | "label", HostArray>> {
  const unzipped = async (name: string, headerBytes: number): Promise<Uint8Array> => {
    const response = await fetch(`data/${name}-ubyte.gz`);
    if (!response.ok) throw new Error(`cannot fetch ${response.url}`);
    const stream = response.body?.pipeThrough(new DecompressionStream("gzip"));
    return new Uint8Array(await new Response(stream).arrayBuffer(), headerBytes);
  };
  const [pixels, labels] = await Promise.all([
    unzipped(`${set}-images-idx3`, 16),
    unzipped(`${set}-labels-idx1`, 8),
  ]);
  return { image: array(pixels, [labels.length, 28, 28]), label: array(labels, [labels.length], "i32") };
}

async function showTiles(report: Profile): Promise<void> {
  const canvas = element<HTMLCanvasElement>("canvas");
  const pen = canvas.getContext("2d") as CanvasRenderingContext2D;
  const [{ computeCycles }] = report.tiles;
  const [most, size] = [Math.max(...computeCycles), canvas.width / COLUMNS];
  computeCycles.forEach((cycles, tile) => {
    pen.fillStyle = `rgb(53 120 216 / ${0.08 + (0.92 * cycles) / most})`;
    pen.fillRect((tile % COLUMNS) * size, Math.floor(tile / COLUMNS) * size, size - 2, size - 2);
  });
  element("#caption").textContent =
    `Each square is a tile, and the strongest compute for ${most.toLocaleString("en")} of a run's ${report.cycles.total.toLocaleString("en")} cycles.`;
  const page = new Blob([await report.toHtml({ title: "Fashion-MNIST" })], { type: "text/html" });
  Object.assign(element("#report"), { href: URL.createObjectURL(page), hidden: false });
}

async function main(): Promise<void> {
  const model = new Mlp();
  const inputs = { image: u8(32, 28, 28), label: i32(32) };
  const graph = trainingGraph(
    model,
    inputs,
    ({ image, label }) => ({ loss: nn.crossEntropy(model.forward(image), label) }),
    { optimizer: optim.adam({ lr: 1e-3 }) },
  );
  // Compiling and profiling work on any page. Only the simulator needs cross-origin isolation.
  const program = await compile(graph, { deviceIterations: 25, outputMode: "all", onProgress });
  await showTiles(profile(program));

  const trainer = await simulate(program, { onProgress });
  const [train, test] = await Promise.all(["train", "t10k"].map(fetchImages));
  await fit(trainer, train, {
    epochs: EPOCHS,
    onProgress,
    onEpoch: ({ loss }) =>
      element("#epochs").append(
        Object.assign(document.createElement("li"), { textContent: `loss ${loss.toFixed(3)}` }),
      ),
  });
  const tester = await inferenceModel(model, inputs, ({ image, label }) => ({
    accuracy: model.forward(image).argmax(1).eq(label),
  }));
  const { accuracy } = await evaluate(tester, test, { onProgress });
  await Promise.all([trainer.close(), tester.close()]);
  element("#status").textContent = `Test accuracy ${accuracy.toFixed(3)}`;
}

main().catch((error: Error) => {
  Object.assign(element("#status"), { className: "failed", textContent: `Cannot train: ${error.message}` });
  element("progress").remove();
});

// Classifies an image with a pretrained ResNet, written in the DSL and loaded from safetensors.
// Usage: npm run example -- examples/classify-image.ts [IMAGE.npy] [--depth 18|50] [--model NAME_OR_FOLDER]
// The image is u8 [224, 224, 3]: by default a cat, by Stefan van der Walt (CC0).
import { parseArgs } from "node:util";
import { array, constant, inferenceModel, readNpy, readSafetensors, u8 } from "tilewright";
import { modelFile, modelJson } from "./hub.js";
import { resnet18, resnet50 } from "./models/resnet.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { depth: { type: "string", default: "18" }, model: { type: "string" } },
});
const create = { 18: resnet18, 50: resnet50 }[values.depth];
if (!create) throw new Error("--depth must be 18 or 50");

const model = create();
const weights = await modelFile(values.model ?? `timm/resnet${values.depth}.a1_in1k`, "model.safetensors");
await model.loadStateDict(await readSafetensors(weights));

const mean = constant(array([0.485, 0.456, 0.406], [3]));
const deviation = constant(array([0.229, 0.224, 0.225], [3]));
const engine = await inferenceModel(model, { image: u8(224, 224, 3) }, ({ image }) => {
  const pixels = image.cast("f32").div(255).sub(mean).div(deviation).permute([2, 0, 1]).unsqueeze(0);
  return model.forward(pixels).softmax(-1).topk(5);
});
const image = await readNpy(positionals[0] ?? new URL("cat.npy", import.meta.url));
const top = await engine.run({ image });

// timm's models come without the names of ImageNet's classes.
type Names = { id2label?: Record<number, string> };
const { id2label }: Names = values.model ? {} : await modelJson<Names>("microsoft/resnet-50", "config.json");
for (const [i, index] of top.indices.data.entries())
  console.log(`${top.values.data[i].toFixed(4)}  class ${index}  ${id2label?.[index] ?? ""}`);
console.log(`\n${(engine.profile().seconds * 1e3).toFixed(2)} ms predicted on a GC200`);
await engine.close();

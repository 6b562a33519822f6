// Fashion-MNIST for the examples: 28 × 28 grey images of clothes, in ten classes.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { array, type HostArray, readIdx } from "tilewright";

const SLICE = fileURLToPath(new URL("fashion-mnist", import.meta.url));

/** `image` is u8 [n, 28, 28], so that a quarter of the bytes cross to the device. `label` is i32 [n]. */
export type Images = Record<"image" | "label", HostArray>;

/** Reads the four IDX files, gzipped or not, from a folder: by default the slice kept beside this file. */
export async function readFashionMnist(folder = SLICE): Promise<Record<"train" | "test", Images>> {
  const read = (name: string): Promise<HostArray> =>
    readIdx(join(folder, existsSync(join(folder, name)) ? name : `${name}.gz`));
  const set = async (name: string): Promise<Images> => {
    const labels = await read(`${name}-labels-idx1-ubyte`);
    return { image: await read(`${name}-images-idx3-ubyte`), label: array(labels.data, labels.shape, "i32") };
  };
  return { train: await set("train"), test: await set("t10k") };
}

/** At most `count` images, from the start. */
export function firstImages({ image, label }: Images, count: number): Images {
  const kept = Math.min(count, label.shape[0]);
  return {
    image: array(image.data.subarray(0, kept * 28 * 28), [kept, 28, 28]),
    label: array(label.data.subarray(0, kept), [kept]),
  };
}

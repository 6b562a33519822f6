// Reads arrays from a file of any of the formats. Each reader is loaded when it is first needed.
import type { HostArray } from "../../ir/base/array.js";
import { badInput } from "../../ir/base/errors.js";
import type { Arrays } from "../engine.js";

export function holdsSeveral(path: string | URL): boolean {
  return /\.(npz|safetensors)$/i.test(String(path));
}

/** An npy or IDX file, or an archive of one array. */
export async function readArray(path: string | URL): Promise<HostArray> {
  if (holdsSeveral(path)) {
    const arrays = Object.values(await readArrays(path));
    if (arrays.length === 1) return arrays[0];
    throw badInput(`${path} holds ${arrays.length} arrays, so it cannot take one name; give the file alone`);
  }
  // IDX files have no usual extension, and a pipe has none at all, so the first byte decides.
  const source = await (await import("../../formats/files.js")).openFile(path);
  const [first] = await source.read(0, Math.min(1, source.sizeBytes));
  const isIdx = (first === 0 || first === 0x1f) && !/\.npy(\.gz)?$/i.test(source.name);
  if (isIdx) return (await import("../../formats/idx.js")).parseIdx(source);
  return (await import("../../formats/npy.js")).parseNpy(source);
}

export async function readArrays(path: string | URL): Promise<Arrays> {
  if (/\.npz$/i.test(String(path))) return (await import("../../formats/npz.js")).readNpz(path);
  return (await import("../../formats/safetensors.js")).readSafetensors(path);
}

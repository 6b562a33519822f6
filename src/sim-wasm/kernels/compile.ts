// Compiles vertex types to Wasm modules, and remembers them for other programs.
import type { LoopVertex } from "../../vertex/ir.js";
import { remembered } from "./cache.js";
import { emitKernel, type Known } from "./emit.js";

export interface Kernel {
  readonly type: LoopVertex;
  readonly known: Known;
}

const MOST_KEPT = 2000;
/** The most recently used last. */
const MODULES = new Map<string, WebAssembly.Module>();

async function assemble(text: string): Promise<Uint8Array<ArrayBuffer>> {
  // It takes 0.4 s and 70 MB to load, which neither an estimate nor a second run of a model should pay.
  const { default: binaryen } = await import("binaryen");
  const module = binaryen.parseText(text);
  try {
    module.setFeatures(binaryen.Features.SIMD128 | binaryen.Features.Atomics);
    return module.emitBinary() as Uint8Array<ArrayBuffer>;
  } finally {
    module.dispose();
  }
}

export async function compileKernel({ type, known }: Kernel, checked: boolean): Promise<WebAssembly.Module> {
  const checks = checked ? "all" : type.custom ? "bounds" : "none";
  const key = `${checks} ${JSON.stringify(known)} ${type.key}`;
  const module =
    MODULES.get(key) ??
    (await WebAssembly.compile(await remembered(emitKernel(type, checks, known), assemble)));
  MODULES.delete(key);
  MODULES.set(key, module);
  if (MODULES.size > MOST_KEPT) MODULES.delete(MODULES.keys().next().value as string);
  return module;
}

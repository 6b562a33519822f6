/** From Wasm's text format to its binary one. */
export async function assemble(text: string): Promise<Uint8Array<ArrayBuffer>> {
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

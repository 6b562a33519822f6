// Says what a file is when it is not what was asked for.

import type { TilewrightError } from "../ir/base/errors.js";
import { type ByteSource, badFile, startOf } from "./source.js";

const EXAMINED_BYTES = 512;

const FROM_PYTORCH =
  "export the model with torch.onnx.export, or its weights with safetensors.torch.save_file";

const KINDS: readonly { looks: (start: string) => boolean; is: string; advice?: string }[] = [
  {
    looks: (start) => start.startsWith("version https://git-lfs"),
    is: "a Git LFS pointer",
    advice: "run `git lfs pull`, or download the file itself",
  },
  {
    looks: (start) => /^(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)/i.test(start),
    is: "an HTML page",
    advice: "the download probably failed or needs a login; fetch the raw file again",
  },
  {
    looks: (start) => start.startsWith("PK") && start.includes("data.pkl"),
    is: "a PyTorch checkpoint (a zipped pickle)",
    advice: FROM_PYTORCH,
  },
  { looks: (start) => /^.{8}\{\s*"/s.test(start) && start.startsWith("\0\0", 6), is: "a safetensors file" },
  {
    looks: (start) => start[0] === "\x80" && "\x02\x03\x04\x05".includes(start[1]),
    is: "a Python pickle, such as a PyTorch checkpoint",
    advice: FROM_PYTORCH,
  },
  { looks: (start) => start.startsWith("\x93NUMPY"), is: "an npy file" },
  { looks: (start) => start.startsWith("PK") && start.includes(".npy"), is: "an npz archive" },
  { looks: (start) => start.startsWith("PK\x03\x04"), is: "a zip archive", advice: "unpack it" },
  { looks: (start) => start.startsWith("\x1f\x8b"), is: "a gzip file", advice: "unpack it" },
  { looks: (start) => start.startsWith("\x89HDF"), is: "an HDF5 (Keras) file", advice: "export it to ONNX" },
  {
    looks: (start) => start.startsWith("TFL3", 4),
    is: "a TensorFlow Lite model",
    advice: "export it to ONNX",
  },
  {
    looks: (start) => start.startsWith("GGUF"),
    is: "a GGUF model",
    advice: "use its ONNX or safetensors form",
  },
  { looks: (start) => /^\s*\{\s*"/.test(start), is: "JSON text" },
];

export async function isFailedDownload(source: ByteSource): Promise<boolean> {
  return /^(version https:\/\/git-lfs|\s*<!doctype html|\s*<html>)/i.test(
    await startOf(source, EXAMINED_BYTES),
  );
}

/**
 * The error for a file that failed to parse as `expected` ("an npy file"). It names what the file
 * is instead if that is plain to see, and otherwise gives `reason`.
 */
export async function wrongFormat(
  source: ByteSource,
  expected: string,
  reason: string,
): Promise<TilewrightError> {
  if (source.sizeBytes === 0) return badFile(source, `is empty, but should be ${expected}`);
  const start = await startOf(source, EXAMINED_BYTES);
  const kind = KINDS.find(({ looks }) => looks(start));
  if (!kind || kind.is === expected) return badFile(source, `cannot be read as ${expected}: ${reason}`);
  return badFile(source, `is ${kind.is}, not ${expected}${kind.advice ? `; ${kind.advice}` : ""}`);
}

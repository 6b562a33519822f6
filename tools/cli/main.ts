#!/usr/bin/env node
import { fstatSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setFlagsFromString } from "node:v8";
import { Command, CommanderError } from "commander";
import { badInput, type ErrorCode, TilewrightError } from "../../ir/base/errors.js";
import { compileCommand } from "./commands/compile.js";
import { diffCommand } from "./commands/diff.js";
import { estimateCommand } from "./commands/estimate.js";
import { exportCommand } from "./commands/export.js";
import { generateCommand } from "./commands/generate.js";
import { planCommand } from "./commands/plan.js";
import { profileCommand } from "./commands/profile.js";
import { runCommand } from "./commands/run.js";
import { targetsCommand } from "./commands/targets.js";
import { tuneCommand } from "./commands/tune.js";
import { clearProgress, Misfit, printMessage } from "./terminal.js";
import { attributed } from "./user-module.js";

const COMMANDS = [
  runCommand,
  generateCommand,
  estimateCommand,
  profileCommand,
  planCommand,
  tuneCommand,
  diffCommand,
  compileCommand,
  exportCommand,
  targetsCommand,
];

const GRACE_MS = 1000;
const BUG = 1;
const STATUS: Record<ErrorCode, number> = {
  "bad-input": 2,
  "out-of-memory": 3,
  unsupported: 4,
  device: 5,
  fault: 6,
  // As a shell reports Ctrl-C.
  cancelled: 130,
};

function statusOf(error: unknown): number {
  clearProgress();
  // Commander has printed its message, or the help or the version.
  if (error instanceof CommanderError) return error.exitCode && STATUS["bad-input"];
  if (error instanceof Misfit) {
    printMessage(error.message);
    return STATUS["out-of-memory"];
  }
  if (!(error instanceof TilewrightError)) {
    printMessage(
      `tilewright: this is a bug in tilewright; please report it\n${(error as Error)?.stack ?? error}`,
    );
    return BUG;
  }
  printMessage(`error: ${error.message}`);
  if (error.recoveryAction) printMessage(`the device needs: ${error.recoveryAction}`);
  return STATUS[error.code];
}

// A command is over in seconds. By default V8 spends as long on optimising the compiler as the compiler takes to run,
// mostly on inlining, and it collects the young generation many times while that is still small.
setFlagsFromString(
  "--max-inlined-bytecode-size=150 --max-inlined-bytecode-size-cumulative=150 --semi-space-growth-factor=16",
);

const { version, description } = createRequire(import.meta.url)("tilewright/package.json");
const root = new Command("tilewright")
  .description(description)
  .version(version)
  .showHelpAfterError("(add --help to see the usage)")
  .exitOverride()
  .addHelpText(
    "after",
    `
Example:
  tilewright estimate resnet50.onnx --dim batch=4 --half

Exit status:
  0 done, 2 bad input, 3 does not fit, 4 unsupported, 5 device or SDK,
  6 a fault or a failed guard, 130 cancelled, 1 a bug in tilewright`,
  );
for (const command of COMMANDS) root.addCommand(command().copyInheritedSettings(root));

// Node's stream for a file takes a short write, as on a full disk, for a whole one.
if (fstatSync(process.stdout.fd).isFile())
  process.stdout._write = (chunk: Buffer, _, done) => {
    try {
      writeFileSync(process.stdout.fd, chunk);
    } catch (error) {
      return done(error as Error);
    }
    done();
  };

// A reader such as `head` may leave early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code === "EPIPE") return;
  printMessage(`error: cannot write to standard output: ${error.message}`);
  process.exitCode = STATUS["bad-input"];
});

function exitOnceWritten(): void {
  process.stdout.write("", () => process.stderr.write("", () => process.exit()));
}

process.on("uncaughtException", (error) => {
  process.exit(statusOf(attributed(error)));
});

// Node would end with status 0 when nothing is left that could settle the command's promise.
const stalled = new Promise<never>((_, reject) =>
  process.once("beforeExit", () =>
    reject(badInput("the model, or a host function of it, awaits a promise that nothing will settle")),
  ),
);

// Not awaited: a user's module that imports the library would then wait for this one, and this one for it.
Promise.race([root.parseAsync(), stalled])
  .catch((error) => {
    process.exitCode = statusOf(error);
  })
  // A model may have left a timer or a connection open.
  .then(() => setTimeout(exitOnceWritten, GRACE_MS).unref());

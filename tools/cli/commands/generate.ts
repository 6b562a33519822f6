import { type Command, InvalidArgumentError, Option } from "commander";
import type { DecoderSizes } from "../../../dsl/language/decoder.js";
import { openFolder } from "../../../formats/hugging-face/folder.js";
import { type DecoderSource, sizesOf, USUAL_SIZES } from "../../../formats/hugging-face/import.js";
import { badInput } from "../../../ir/base/errors.js";
import { roundUp } from "../../../ir/base/shape.js";
import { printable, showCount, showSeconds } from "../../../ir/base/table.js";
import {
  checkRoom,
  GENERATE_FIELDS,
  type GenerateOptions,
  Generator,
  type Prompt,
  tokensOf,
} from "../../../runtime/language/generator.js";
import { checkOneStep, compileDecoder } from "../../../runtime/language/model.js";
import { openSource, openVocabulary, type Vocabulary } from "../../../runtime/language/source.js";
import { checkOptions } from "../../../runtime/options.js";
import type { Program } from "../../../runtime/program.js";
import { addEngineFlags, type EngineFlags, withEngine } from "../engine.js";
import { type ModelFlags, modelCommand, wholeNumber } from "../flags.js";
import { requireFit } from "../misfit.js";
import { howToCompile, loadModel, optionsOf } from "../model.js";
import { isCompiled } from "../paths.js";
import {
  clearProgress,
  interruptible,
  onProgress,
  printJson,
  printMessage,
  printResult,
} from "../terminal.js";

interface GenerateFlags
  extends ModelFlags,
    EngineFlags,
    Pick<GenerateOptions, "tokens" | "temperature" | "topK" | "topP"> {
  readonly prompt?: string;
  readonly ids?: readonly number[];
  readonly chat?: boolean;
  readonly system?: string;
  readonly tokenizer?: string;
  readonly stop?: readonly number[];
  readonly ignoreEos?: boolean;
  readonly seed?: number;
}

const USUAL_TOKENS = 64;
/** A context that the command chooses is a multiple of this, so that prompts of like length share a cached program. */
const CONTEXT_STEP = 64;
/** A prompt this short is decoded token by token, which spares compiling a prefill. */
const SHORT_PROMPT = 8;

function tokenIds(text: string): number[] {
  if (/^\s*\d{1,9}(\s*,\s*\d{1,9})*\s*$/.test(text)) return text.split(",").map(Number);
  throw new InvalidArgumentError("It must be whole numbers with commas between them, as in 5,17,200.");
}

function decimal(text: string): number {
  if (text.trim() && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError("It must be a number, such as 0.8.");
}

function promptOf({ prompt, ids, chat, system, input }: GenerateFlags): Prompt {
  if (input?.length)
    throw badInput(
      `generate takes no input files, but got "${input[0]}"; put a prompt of several words in quotes after --prompt`,
    );
  if (ids) return ids;
  if (prompt === undefined) throw badInput("give the prompt, as --prompt TEXT or as --ids 5,17,200");
  if (!chat && system === undefined) return prompt;
  return [
    ...(system === undefined ? [] : [{ role: "system", content: system }]),
    { role: "user", content: prompt },
  ];
}

/** A context that holds the prompt and the new tokens, unless --dim says otherwise. */
function sizesFor(source: DecoderSource, promptLength: number, { tokens, dim }: GenerateFlags): DecoderSizes {
  const sizes = sizesOf(source, {
    context: Math.min(source.maxPositions, roundUp(promptLength + (tokens ?? USUAL_TOKENS), CONTEXT_STEP)),
    block: promptLength <= SHORT_PROMPT ? 1 : Math.min(USUAL_SIZES.block, roundUp(promptLength - 1, 16)),
    ...dim,
  });
  const wayOut =
    sizes.context < source.maxPositions ? "raise --dim context, or" : "the model was made for no more, so";
  checkRoom(promptLength, tokens ?? 1, sizes.context, `${wayOut} ask for fewer tokens`);
  return sizes;
}

async function prepare(
  model: string,
  flags: GenerateFlags,
  prompt: Prompt,
): Promise<Vocabulary & { program: Program }> {
  if (isCompiled(model)) {
    const { program } = await loadModel(model, flags);
    checkOneStep(program.options);
    const folder = flags.tokenizer && (await openFolder(flags.tokenizer, { onProgress }));
    return { program, ...(folder ? await openVocabulary(folder) : { stopTokens: [] }) };
  }
  const options = await optionsOf(flags);
  checkOneStep(options);
  // So that Ctrl-C leaves no part of a download behind.
  const { source, sizes, ...vocabulary } = await interruptible(async (task) => {
    const opened = await openSource(model, { ...flags, ...task });
    const sizes = sizesFor(opened.source, tokensOf(prompt, opened.tokenizer).length, flags);
    await opened.source.checkWeights();
    return { ...opened, sizes };
  });
  const all = { ...options, ...howToCompile(flags) };
  return { program: await compileDecoder(source, sizes, flags.dim?.block === undefined, all), ...vocabulary };
}

/** A model's text must not steer the terminal. */
function write(text: string): void {
  clearProgress();
  process.stdout.write(process.stdout.isTTY ? text.replace(/[^\n\t]+/g, printable) : text);
}

async function generate(model: string, flags: GenerateFlags): Promise<void> {
  const { temperature, topK, topP } = flags;
  const prompt = promptOf(flags);
  checkOptions({ temperature, topK, topP }, GENERATE_FIELDS);
  const { program, tokenizer, stopTokens } = await prepare(model, flags, prompt);
  await requireFit(program, flags);
  const promptTokens = tokensOf(prompt, tokenizer);
  await withEngine(program, flags, async (engine, task) => {
    const stops = [...(flags.ignoreEos ? [] : stopTokens), ...(flags.stop ?? [])];
    const generator = new Generator(engine, { tokenizer, stopTokens: stops });
    const most = flags.tokens ?? Math.max(1, Math.min(USUAL_TOKENS, generator.context - promptTokens.length));
    const options = { tokens: most, temperature, topK, topP, ...task };
    const tokens: number[] = [];
    let text = "";
    for await (const next of generator.generate(promptTokens, options)) {
      if (!flags.json) write(tokenizer ? next.text : `${tokens.length ? "," : ""}${next.token}`);
      tokens.push(next.token);
      text += next.text;
    }
    const speed = generator.estimate(promptTokens, options);
    if (flags.json) return printJson({ ...engine.profile(), promptTokens, tokens, text, ...speed });
    printResult("");
    printMessage(
      `${tokens.length} tokens; predicted on ${program.options.target}: ${showCount(speed.tokensPerSecond)} tokens/s, the first after ${showSeconds(speed.firstTokenSeconds)}`,
    );
  });
}

export function generateCommand(): Command {
  const about = {
    name: "generate",
    description: "continue a text with a language model",
    example: 'hf:HuggingFaceTB/SmolLM2-135M-Instruct --half --chat --prompt "What is a tile?"',
  };
  return addEngineFlags(modelCommand(about, generate))
    .option("--prompt <text>", "the text to continue, as it is")
    .addOption(
      new Option("--ids <list>", "the prompt as token ids, as in 5,17,200")
        .argParser(tokenIds)
        .conflicts(["prompt", "chat", "system"]),
    )
    .option("--chat", "put the prompt in the model's chat template")
    .option("--system <text>", "the chat's system message; implies --chat")
    .option("--tokens <n>", `the most new tokens; ${USUAL_TOKENS} unless told`, wholeNumber(1))
    .option("--temperature <t>", "sample, with the logits divided by this", decimal)
    .option("--top-k <k>", "sample from this many of the likeliest tokens", wholeNumber(1))
    .option("--top-p <p>", "sample from the likeliest tokens that have this much probability", decimal)
    .option("--seed <n>", "the seed of sampling; 0 unless told", wholeNumber(0))
    .option("--stop <list>", "token ids to stop after, besides the model's own", tokenIds)
    .option("--ignore-eos", "do not stop at the model's end-of-text tokens")
    .option("--tokenizer <folder>", "take the tokenizer from this folder or hf: name");
}

// Generates text on an engine whose program has the entry points of `generationGraph`.
import { sizesIn } from "../../dsl/language/decoder.js";
import type { ChatMessage, Tokenizer } from "../../formats/hugging-face/tokenizer.js";
import { array, type HostArray } from "../../ir/base/array.js";
import { aListOf, aNumber, aWholeNumber, type Fields, isRecord, satisfying } from "../../ir/base/checks.js";
import { badInput } from "../../ir/base/errors.js";
import { showValue } from "../../ir/base/messages.js";
import { TASK_FIELDS, type TaskOptions, throwIfCancelled } from "../../ir/base/progress.js";
import { range } from "../../ir/base/shape.js";
import type { Engine } from "../engine.js";
import { checkOptions } from "../options.js";
import { tiledOf } from "../program.js";
import { estimate } from "../report.js";
import type { Vocabulary } from "./source.js";
import { TextStream } from "./text-stream.js";

/** Text as it is, a conversation for the chat template, or token ids. */
export type Prompt = string | readonly ChatMessage[] | readonly number[];

/** Generating is greedy unless `temperature`, `topK` or `topP` is given. */
export interface GenerateOptions extends TaskOptions {
  /** The most new tokens. By default, as many as the context has room for. */
  readonly tokens?: number;
  /** Divides the logits. 0 is greedy. */
  readonly temperature?: number;
  /** Draws from this many of the likeliest tokens. */
  readonly topK?: number;
  /** Draws from the fewest of the likeliest tokens whose probabilities add up to this. */
  readonly topP?: number;
  /** Generating ends after any of these. By default, the model's end-of-text tokens. */
  readonly stopTokens?: readonly number[];
}

export const GENERATE_FIELDS: Fields<GenerateOptions> = {
  tokens: aWholeNumber(0),
  temperature: aNumber(0, 1000),
  topK: aWholeNumber(1, 2 ** 31 - 1),
  topP: satisfying(
    "a number above 0 and at most 1",
    (value) => typeof value === "number" && value > 0 && value <= 1,
  ),
  stopTokens: aListOf(aWholeNumber(0)),
  ...TASK_FIELDS,
};

export interface GeneratedToken {
  readonly token: number;
  /** What it adds to the text. Empty without a tokenizer, for a special token, and for part of a character. */
  readonly text: string;
}

/** On the program's target, for one sequence. */
export interface GenerationSpeed {
  readonly tokensPerSecond: number;
  /** Reading the prompt and choosing the first token. */
  readonly firstTokenSeconds: number;
}

export interface LanguageModel {
  /** It runs the entry points "decode", "prefill", "sample" and "logits". */
  readonly engine: Engine;
  /** The most tokens of a prompt and its continuation together. */
  readonly context: number;
  readonly tokenizer: Tokenizer | undefined;
  /** Yields each new token as it is made, a stop token included. A later call ends an earlier one. */
  generate(prompt: Prompt, options?: GenerateOptions): AsyncGenerator<GeneratedToken, void>;
  /** Predicts the speed of the same call of `generate`. It runs nothing. */
  estimate(prompt: Prompt, options?: GenerateOptions): GenerationSpeed;
  close(): Promise<void>;
}

function isChat(prompt: unknown): prompt is readonly ChatMessage[] {
  const isMessage = (each: unknown): boolean =>
    isRecord(each) && typeof each.role === "string" && typeof each.content === "string";
  return Array.isArray(prompt) && prompt.length > 0 && prompt.every(isMessage);
}

export function tokensOf(prompt: Prompt, tokenizer: Tokenizer | undefined): readonly number[] {
  let tokens = prompt as readonly number[];
  if (typeof prompt === "string" || isChat(prompt)) {
    if (!tokenizer)
      throw badInput(
        "the model has no tokenizer.json; give token ids (--ids), or a folder that has one (--tokenizer)",
      );
    tokens = typeof prompt === "string" ? tokenizer.encode(prompt) : tokenizer.encodeChat(prompt);
  } else if (!Array.isArray(prompt) || !tokens.every((token) => Number.isSafeInteger(token) && token >= 0)) {
    throw badInput(
      `the prompt must be text, a list of { role, content } or a list of token ids, but is ${showValue(prompt)}`,
    );
  }
  if (tokens.length === 0)
    throw badInput("the prompt is empty; a model needs at least one token to continue");
  return [...tokens];
}

export function checkRoom(prompt: number, tokens: number, context: number, wayOut: string): void {
  if (prompt + tokens > context)
    throw badInput(
      `a prompt of ${prompt} tokens and ${tokens} new ones need a context of ${prompt + tokens}, but it is ${context}; ${wayOut}`,
    );
}

function isSampling({ temperature, topK, topP }: GenerateOptions): boolean {
  return temperature !== 0 && (temperature ?? topK ?? topP) !== undefined;
}

/** One run over the prompt. It starts at `position`, which is negative if the block starts with padding. */
interface PromptRun {
  readonly entry: "decode" | "prefill";
  readonly position: number;
}

export class Generator implements LanguageModel {
  readonly context: number;
  readonly tokenizer: Tokenizer | undefined;
  readonly #stopTokens: readonly number[];
  readonly #sizes: ReturnType<typeof sizesIn>;
  readonly #seconds = new Map<string, number>();
  /** The call of `generate` that the cache belongs to. */
  #owner: object | undefined;

  constructor(
    readonly engine: Engine,
    { tokenizer, stopTokens }: Vocabulary,
  ) {
    this.#sizes = sizesIn(tiledOf(engine.program).graph);
    this.context = this.#sizes.context;
    this.tokenizer = tokenizer;
    this.#stopTokens = stopTokens;
  }

  async *generate(prompt: Prompt, options: GenerateOptions = {}): AsyncGenerator<GeneratedToken, void> {
    const given = this.#checked(prompt, options);
    const {
      tokens = this.context - given.length,
      stopTokens = this.#stopTokens,
      signal,
      onProgress,
    } = options;
    if (tokens === 0) return;
    const owner = {};
    this.#owner = owner;
    // A run is not given the signal, for the engine would then copy the cache to the host before each.
    const run = async (entry: string, inputs: Record<string, HostArray>): Promise<number> => {
      throwIfCancelled(signal);
      if (this.#owner !== owner)
        throw badInput(
          "generate: a later call has taken over the model's cache; finish one before starting the next",
        );
      return (await this.engine.run(inputs, { entry })).next?.data[0];
    };
    for (const { entry, position } of this.#promptRuns(given.length - 1)) {
      onProgress?.({ phase: "reading the prompt", done: Math.max(0, position), total: given.length });
      const places = range(entry === "prefill" ? this.#sizes.block : 1, position);
      await run(
        entry,
        this.#inputs(
          places.map((at) => given[Math.max(0, at)]),
          position,
        ),
      );
    }
    const stream = this.tokenizer && new TextStream(this.tokenizer, given);
    const { temperature = 1, topK = 2 ** 31 - 1, topP = 1 } = options;
    const settings = {
      temperature: array([temperature], []),
      topK: array([topK], [], "i32"),
      topP: array([topP], []),
    };
    let token = given[given.length - 1];
    for (let made = 0, last = false; !last; made++) {
      token = await run("decode", this.#inputs([token], given.length - 1 + made));
      if (isSampling(options)) token = await run("sample", settings);
      last = made + 1 === tokens || stopTokens.includes(token);
      yield { token, text: stream?.push(token, last) ?? "" };
    }
  }

  estimate(prompt: Prompt, options: GenerateOptions = {}): GenerationSpeed {
    const runs = this.#promptRuns(this.#checked(prompt, options).length - 1);
    const step = this.#secondsOf("decode") + (isSampling(options) ? this.#secondsOf("sample") : 0);
    return {
      tokensPerSecond: 1 / step,
      firstTokenSeconds: runs.reduce((total, { entry }) => total + this.#secondsOf(entry), step),
    };
  }

  close(): Promise<void> {
    return this.engine.close();
  }

  #checked(prompt: Prompt, options: GenerateOptions): readonly number[] {
    checkOptions(options, GENERATE_FIELDS);
    const tokens = tokensOf(prompt, this.tokenizer);
    checkRoom(
      tokens.length,
      options.tokens ?? 1,
      this.context,
      "ask for fewer, or raise dims.context (--dim context=N)",
    );
    const { vocabulary = Infinity } = this.#sizes;
    const unknown = tokens.find((token) => token >= vocabulary);
    if (unknown !== undefined)
      throw badInput(`the prompt has token ${unknown}, but the model's vocabulary is 0 to ${vocabulary - 1}`);
    return tokens;
  }

  /** Blocks end where the tokens do. What is left at the start is padded to a block, or decoded if that is quicker. */
  #promptRuns(count: number): PromptRun[] {
    const { block } = this.#sizes;
    const singly = (length: number): PromptRun[] =>
      range(length).map((position) => ({ entry: "decode", position }));
    if (block === 1) return singly(count);
    const rest = count % block;
    const pads = rest * this.#secondsOf("decode") > this.#secondsOf("prefill");
    const blocks = range(Math.floor(count / block) + Number(pads), -Number(pads));
    return [
      ...(pads ? [] : singly(rest)),
      ...blocks.map((i): PromptRun => ({ entry: "prefill", position: rest + i * block })),
    ];
  }

  /** Every sequence of a batch gets the same tokens. */
  #inputs(tokens: readonly number[], position: number): Record<string, HostArray> {
    const { batch } = this.#sizes;
    return {
      tokens: array(
        range(batch).flatMap(() => tokens),
        [batch, tokens.length],
        "i32",
      ),
      positions: array(new Int32Array(batch).fill(position), [batch]),
    };
  }

  #secondsOf(entry: string): number {
    const seconds = this.#seconds.get(entry) ?? estimate(this.engine.program, { entry }).seconds;
    this.#seconds.set(entry, seconds);
    return seconds;
  }
}

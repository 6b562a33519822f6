// Text to tokens and back, by a model's tokenizer.json and chat template.
import { isRecord } from "../../ir/base/checks.js";
import { badInput } from "../../ir/base/errors.js";
import { type ModelFolder, readJson, readText } from "./folder.js";

export interface ChatMessage {
  readonly role: string;
  readonly content: string;
}

export interface Tokenizer {
  /** With the special tokens that the tokenizer itself adds. */
  encode(text: string): number[];
  /** The conversation in the model's chat template, up to where the assistant's reply starts. */
  encodeChat(messages: readonly ChatMessage[]): number[];
  /** Without special tokens. */
  decode(tokens: readonly number[]): string;
}

type Json = Record<string, unknown>;

/** One template, or a list of named ones. */
function templateIn({ chat_template: given }: Json): unknown {
  return Array.isArray(given) ? given.find((each) => each?.name === "default")?.template : given;
}

/** "bos_token" and the like, which templates refer to. Older files wrap each in an object. */
function specialTokens(config: Json): Json {
  const entries = Object.entries(config).filter(([key, token]) => key.endsWith("_token") && token !== null);
  return Object.fromEntries(entries.map(([key, token]) => [key, isRecord(token) ? token.content : token]));
}

function blaming<T>(what: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw badInput(`${what} cannot be used: ${(error as Error).message}`);
  }
}

/** Undefined if the folder has no tokenizer.json. */
export async function openTokenizer(folder: ModelFolder): Promise<Tokenizer | undefined> {
  const json = await readJson(folder, "tokenizer.json");
  if (!json) return undefined;
  const config = (await readJson(folder, "tokenizer_config.json")) ?? {};
  const template = (await readText(folder, "chat_template.jinja")) ?? templateIn(config);
  const [tokenizers, jinja] = await Promise.all([
    import("@huggingface/tokenizers"),
    import("@huggingface/jinja"),
  ]);
  const tokenizer = blaming(`tokenizer.json of ${folder.name}`, () => new tokenizers.Tokenizer(json, config));
  return {
    encode: (text) => tokenizer.encode(text).ids,
    encodeChat(messages) {
      if (typeof template !== "string")
        throw badInput(`${folder.name} has no chat template; give the prompt as plain text, without --chat`);
      const text = blaming(`the chat template of ${folder.name}`, () =>
        new jinja.Template(template).render({
          ...specialTokens(config),
          messages,
          add_generation_prompt: true,
        }),
      );
      return tokenizer.encode(text, { add_special_tokens: false }).ids;
    },
    decode(tokens) {
      // A model's vocabulary may be padded beyond its tokenizer's.
      const known = tokens.filter((token) => tokenizer.id_to_token(token) !== undefined);
      return known.length
        ? tokenizer.decode(known, { skip_special_tokens: true, clean_up_tokenization_spaces: false })
        : "";
    },
  };
}

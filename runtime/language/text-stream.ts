import type { Tokenizer } from "../../formats/hugging-face/tokenizer.js";

/** Turns tokens into text as they come. A character may span tokens, and a token's text may depend on the one before. */
export class TextStream {
  private readonly tokens: number[];
  /** How much of the text of `tokens` has been given out. */
  private given: number;

  constructor(
    private readonly tokenizer: Tokenizer,
    prompt: readonly number[],
  ) {
    this.tokens = [...prompt];
    this.given = tokenizer.decode(prompt).replace(/\uFFFD$/, "").length;
  }

  /** The text that a token adds. Half a character waits for its rest, unless the token is the last. */
  push(token: number, last: boolean): string {
    this.tokens.push(token);
    const text = this.tokenizer.decode(this.tokens);
    const added = (last ? text : text.replace(/\uFFFD+$/, "")).slice(this.given);
    this.given += added.length;
    return added;
  }
}

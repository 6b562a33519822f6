/** Writes the records that assembly/layout.ts describes. */
export class Records {
  words = new Int32Array(1024);
  private length = 0;
  private opened = 0;

  get bytes(): number {
    return this.length * 4;
  }

  open(kind: number): void {
    this.opened = this.length;
    this.add(kind);
    this.add(0);
  }

  add(word: number): void {
    if (this.length === this.words.length) this.grow(1);
    this.words[this.length++] = word;
  }

  /** Adds `count` words, which the caller fills in: those of `words` from the index returned. */
  claim(count: number): number {
    if (this.length + count > this.words.length) this.grow(count);
    this.length += count;
    return this.length - count;
  }

  addAll(words: readonly number[]): void {
    const at = this.claim(words.length);
    for (let i = 0; i < words.length; i++) this.words[at + i] = words[i];
  }

  close(): void {
    this.words[this.opened + 1] = (this.length - this.opened) * 4;
  }

  record(kind: number, words: readonly number[]): void {
    this.open(kind);
    this.addAll(words);
    this.close();
  }

  finish(): Int32Array {
    return this.words.subarray(0, this.length);
  }

  private grow(count: number): void {
    const grown = new Int32Array(4 * (this.length + count));
    grown.set(this.words);
    this.words = grown;
  }
}

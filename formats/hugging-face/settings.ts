// Reads config.json so that no setting is ignored: each is read, or known not to matter, or refused.
import { isRecord } from "../../ir/base/checks.js";
import { badInput, type TilewrightError, unsupported } from "../../ir/base/errors.js";
import { showValue } from "../../ir/base/messages.js";

export class Settings {
  private readonly unread: Set<string>;

  /** `prefix` names the object inside the file, as in "rope_scaling.". */
  constructor(
    private readonly file: string,
    private readonly values: Readonly<Record<string, unknown>>,
    private readonly prefix = "",
  ) {
    this.unread = new Set(Object.keys(values).filter((key) => values[key] !== null));
  }

  /** As the file has it: null is a value, and undefined means that it is left out. */
  raw(key: string): unknown {
    this.unread.delete(key);
    return Object.hasOwn(this.values, key) ? this.values[key] : undefined;
  }

  has(key: string): boolean {
    return (this.raw(key) ?? undefined) !== undefined;
  }

  count(key: string, fallback?: number, least = 1): number {
    const fits = (value: unknown): boolean => Number.isSafeInteger(value) && Number(value) >= least;
    return this.read(key, fallback, `a whole number of at least ${least}`, fits);
  }

  number(key: string, fallback?: number): number {
    return this.read(
      key,
      fallback,
      "a number of at least 0",
      (value) => typeof value === "number" && value >= 0,
    );
  }

  flag(key: string, fallback: boolean): boolean {
    return this.read(key, fallback, "true or false", (value) => typeof value === "boolean");
  }

  list(key: string): unknown[] | undefined {
    return this.has(key) ? this.read<unknown[]>(key, undefined, "a list", Array.isArray) : undefined;
  }

  /** The entry of `choices` that the setting names. */
  choice<T>(key: string, choices: Readonly<Record<string, T>>, fallback?: string): T {
    const name = this.read(key, fallback, "a name", (value) => typeof value === "string");
    if (Object.hasOwn(choices, name)) return choices[name];
    throw this.refuse(key, `it has ${Object.keys(choices).join(", ")}`);
  }

  inner(key: string): Settings {
    return new Settings(this.file, this.read(key, {}, "an object", isRecord), `${this.prefix}${key}.`);
  }

  /** For a setting that is supported at one value only. */
  require(key: string, value: unknown): void {
    if ((this.raw(key) ?? value) !== value) throw this.refuse(key, `it must be ${value}`);
  }

  /** For settings that do not change the logits. */
  skip(keys: readonly string[]): void {
    for (const key of keys) this.unread.delete(key);
  }

  refuse(key: string, wayOut: string): TilewrightError {
    const value = this.raw(key);
    const shown = typeof value === "object" ? "" : ` is ${showValue(value)}, which`;
    return unsupported(
      `${this.file}: "${this.prefix}${key}"${shown} is not supported by tilewright; ${wayOut}`,
    );
  }

  invalid(problem: string): TilewrightError {
    return badInput(`${this.file}: ${problem}`);
  }

  /** Refuses the settings that nothing has read. */
  finish(): void {
    if (this.unread.size === 0) return;
    const names = [...this.unread].map((key) => JSON.stringify(this.prefix + key)).join(", ");
    throw unsupported(
      `${this.file} sets ${names}, which tilewright does not know; if that does not change what the model computes, remove it from a copy of the folder`,
    );
  }

  private read<T>(
    key: string,
    fallback: T | undefined,
    wanted: string,
    fits: (value: unknown) => boolean,
  ): T {
    const value = this.raw(key) ?? fallback;
    if (fits(value)) return value as T;
    throw this.invalid(
      `"${this.prefix}${key}" must be ${wanted}, but is ${value === undefined ? "missing" : showValue(value)}`,
    );
  }
}

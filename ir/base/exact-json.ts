// JSON writes NaN and both infinities as null, and -0 as 0. These keep them apart.

/** The text of a number that JSON has no form for. `Number` reads it back. */
export function oddNumber(value: unknown): string | undefined {
  if (Object.is(value, -0)) return "-0";
  return typeof value === "number" && !Number.isFinite(value) ? String(value) : undefined;
}

/** For keys: it differs for any two values whose numbers differ. */
export function exactJson(value: unknown): string {
  return JSON.stringify(value, (_, each) => oddNumber(each) ?? each);
}

// Parts of error messages: values, lists and suggestions for a misspelt name.

/** A user's value, short enough for a message. */
export function showValue(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.length > 60 ? `${value.slice(0, 60)}…` : value);
  if (typeof value === "function") return "a function";
  if (value instanceof Promise) return "a promise (is an await missing?)";
  if (Array.isArray(value)) return value.length ? "a list" : "an empty list";
  if (typeof value !== "object" || value === null) return String(value);
  const kind: unknown = Object.getPrototypeOf(value)?.constructor?.name;
  return kind && kind !== "Object" ? `an object of class ${kind}` : "an object";
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++)
      next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + (a[i] === b[j] ? 0 : 1)));
    row = next;
  }
  return row[b.length];
}

const MOST_LISTED = 30;

/** The end of a message about an unknown name: the nearest known one, or else the choice. */
export function suggest(name: string, known: readonly string[]): string {
  const plain = (text: string): string => text.slice(0, 200).toLowerCase().replace(/[-_ ]/g, "");
  const typed = plain(name);
  const distance = (other: string): number => editDistance(typed, plain(other));
  const near = known.filter(
    (other) =>
      distance(other) <= Math.min(Math.max(2, typed.length / 4), typed.length / 2) ||
      (typed.length > 3 && plain(other).includes(typed)),
  );
  if (near.length) return `did you mean "${near.sort((a, b) => distance(a) - distance(b))[0]}"?`;
  if (!known.length) return "there are none";
  return `use one of ${known.slice(0, MOST_LISTED).join(", ")}${known.length > MOST_LISTED ? ", …" : ""}`;
}

const FIRST_FEW = 8;

/** The first few items, and how many more there are. */
export function listSome(items: readonly string[]): string {
  const more = items.length > FIRST_FEW ? `, and ${items.length - FIRST_FEW} more` : "";
  return `${items.slice(0, FIRST_FEW).join(", ")}${more}`;
}

// Formats counts, bytes, times, tables and lines for people to read.

/** A user's text on one line, with nothing in it that a terminal would obey. */
export function printable(text: string): string {
  return text.replace(
    /\p{Cc}/gu,
    (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`,
  );
}

export function showCount(count: number): string {
  return String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ",");
}

const KIB = 1024;

export function showShare(part: number, whole: number): string {
  return `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;
}

export function showBytes(bytes: number): string {
  if (Math.abs(bytes) < 10 * KIB) return `${showCount(bytes)} B`;
  if (bytes < 2 * KIB ** 2) return `${showCount(bytes / KIB)} KiB`;
  return `${bytes < 10 * KIB ** 2 ? (bytes / KIB ** 2).toFixed(1) : showCount(bytes / KIB ** 2)} MiB`;
}

export function showSeconds(seconds: number): string {
  if (seconds >= 1) return `${seconds.toFixed(2)} s`;
  return seconds >= 1e-3 ? `${(seconds * 1e3).toFixed(2)} ms` : `${(seconds * 1e6).toFixed(1)} µs`;
}

/** Lines up rows of text. `align` has an "l" or an "r" for each column. */
export function showTable(align: string, rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map(printable));
  const widths = [...align].map((_, column) =>
    cells.reduce((most, row) => Math.max(most, row[column].length), 0),
  );
  const pad = (cell: string, column: number): string =>
    align[column] === "r" ? cell.padStart(widths[column]) : cell.padEnd(widths[column]);
  return cells.map((row) => row.map(pad).join("  ").trimEnd()).join("\n");
}

export function indented(lines: readonly string[]): string[] {
  return lines.map((line) => line && `  ${line}`);
}

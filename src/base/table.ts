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

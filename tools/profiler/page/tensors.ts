// Which tile holds which block of a tensor. A block and its tiles have one colour.
import { showShape, showType } from "../../../ir/base/shape.js";
import { showBytes, showCount } from "../../../ir/base/table.js";
import { showBlock, tileCountOf } from "../queries.js";
import { type Sheet, sheetOf } from "../sheet.js";
import type { VariableProfile } from "../types.js";
import { colour, outline, pointable, surface } from "./canvas.js";
import type { Context, View } from "./context.js";
import { card, div, fill, h, legend, matches, span } from "./dom.js";
import { moved, moves, onKeys } from "./keys.js";
import { showUser } from "./labels.js";
import { selectedSteps, variablesOf } from "./selection.js";
import { settingChoice, settingOf, settingSearch } from "./settings.js";
import { Table } from "./table.js";
import { TileMap } from "./tile-map.js";
import { showTipAt } from "./tooltip.js";

const HEIGHT = 220;
const LISTED = 6;
const ONLY = { op: "Of the selection", all: "All" };

/** Hue goes across the sheet and lightness down it, so that a cut's pattern shows on the tiles. Neighbours alternate a little. */
function colourOf({ rows, columns }: Sheet, cell: number): string {
  const [row, column] = [Math.floor(cell / columns), cell % columns];
  const [across, down] = columns > 1 ? [column / columns, row / rows] : [row / rows, 0.3];
  return `oklch(${0.82 - 0.24 * down - 0.035 * ((row + column) % 2)} 0.115 ${260 - 300 * across})`;
}

function someOf(items: readonly (string | number)[]): string {
  return (
    items.slice(0, LISTED).join(", ") +
    (items.length > LISTED ? ` and ${showCount(items.length - LISTED)} more` : "")
  );
}

function showAxes(way: string, axes: readonly number[], count: number): string[] {
  return axes.length
    ? [`${way}: ${axes.length > 1 ? "axes" : "axis"} ${axes.join(", ")} in ${showCount(count)} parts`]
    : [];
}

export function tensorsView(context: Context): View {
  const { data } = context;
  const { variables } = data;
  const bytesOf = (id: number): number => variables[id].blockBytes * variables[id].tiles.length;
  const tileCounts = new Map<Int32Array, number>();
  const tilesOf = (id: number): number => {
    const count = tileCounts.get(variables[id].tiles) ?? tileCountOf(variables[id]);
    tileCounts.set(variables[id].tiles, count);
    return count;
  };
  const table = new Table<number>(
    [
      { label: "Name", style: "wide", value: (id) => variables[id].name },
      { label: "Op", style: "wide muted", value: (id) => showUser(context, id) },
      { label: "Role", style: "muted", value: (id) => variables[id].role },
      { label: "Type", value: (id) => showType(variables[id]) },
      { label: "Block", value: (id) => showShape(variables[id].blockShape) },
      { label: "Tiles", style: "number", value: tilesOf, show: (id) => showCount(tilesOf(id)) },
      { label: "Bytes", style: "number", value: bytesOf, show: (id) => showBytes(bytesOf(id)) },
    ],
    // An op that was chosen elsewhere narrows the list. One that follows from a row here does not.
    { sortBy: "Bytes", pick: (variable) => context.go({ select: { variable }, set: { only } }) },
  );
  const map = new TileMap(context);
  const canvas = h("canvas", {
    className: "blocks",
    tabIndex: 0,
    role: "application",
    ariaLabel: "The blocks of the tensor. The arrow keys select one.",
  });
  const [title, caption, tools] = [span(""), div("key"), div("tools")];
  let cursor = 0;
  let only: keyof typeof ONLY = "all";
  /** An exporter's name for a weight may say nothing, so it is also found by the ops that use it. */
  const wordsOf = (id: number): string[] => {
    const { name, kind, role, op } = variables[id];
    const ops = [...(op === undefined ? [] : [op]), ...(role === "temporary" ? [] : context.users[id])];
    return [name, kind, role, ...ops.flatMap((each) => [data.ops[each].name, data.ops[each].layer])];
  };

  const showBlocks = (variable: VariableProfile, sheet: Sheet): void => {
    const { rows, columns, inCell, onTile, cellOf } = sheet;
    const pen = surface(canvas, HEIGHT);
    const [width, height] = [canvas.clientWidth / columns, HEIGHT / rows];
    const box = (cell: number): [number, number, number, number] => [
      (cell % columns) * width,
      Math.floor(cell / columns) * height,
      width - Number(width > 4),
      height - Number(height > 4),
    ];
    pen.textAlign = "center";
    for (const [cell, blocks] of inCell) {
      const [x, y] = box(cell);
      pen.fillStyle = colourOf(sheet, cell);
      pen.fillRect(...box(cell));
      const label = `${width > 110 ? "tile " : ""}${variable.tiles[blocks[0]]}${blocks.length > 1 ? ` +${blocks.length - 1}` : ""}`;
      pen.fillStyle = colour("ink");
      if (height >= 12 && width > 7 * label.length) pen.fillText(label, x + width / 2, y + height / 2);
    }
    const { tile } = context.selection;
    for (const block of (tile?.ipu === variable.ipu && onTile.get(tile.tile)) || [])
      outline(pen, ...box(cellOf[block]));
    const tilesIn = (blocks: readonly number[]): number[] => blocks.map((block) => variable.tiles[block]);
    const describe = (blocks: readonly number[]): string[] => [
      showBlock(variable, blocks[0]),
      `on ${blocks.length > 1 ? "tiles" : "tile"} ${someOf(tilesIn(blocks))}`,
    ];
    const pick = ([block]: readonly number[], passing = false): void =>
      context.go({ select: { tile: { ipu: variable.ipu, tile: variable.tiles[block] } }, passing });
    const move = (by: number): void => {
      // A tile may hold several blocks, so the selection alone does not say where the keys are.
      const from = (tile?.ipu === variable.ipu && onTile.get(tile.tile)?.map((block) => cellOf[block])) || [];
      cursor = moved(from.includes(cursor) ? cursor : from[0], by, rows * columns);
      const blocks = inCell.get(cursor) ?? [0];
      pick(blocks, from.length > 0);
      const [x, y] = box(cursor);
      showTipAt(canvas, x + width / 2, y + height / 2, describe(blocks));
    };
    onKeys(canvas, moves(move, columns));
    pointable(
      canvas,
      (x, y) => inCell.get(Math.floor(y / height) * columns + Math.floor(x / width)),
      describe,
      pick,
    );
    const axes = [...showAxes("Down", sheet.down, rows), ...showAxes("Across", sheet.across, columns)];
    fill(
      caption,
      span("hint", axes.join(" · ") || "One block", sheet.overlaps && " · Blocks overlap by their halos"),
    );
  };

  const showVariable = (variable: VariableProfile): void => {
    const sheet = sheetOf(variable);
    const copies = variable.tiles.length / sheet.inCell.size;
    const held = (ipu: number, tile: number): number[] =>
      (ipu === variable.ipu && sheet.onTile.get(tile)) || [];
    fill(
      title,
      variable.name,
      span(
        "scope",
        `${showType(variable)} in ${showCount(sheet.inCell.size)} × ${showShape(variable.blockShape)}`,
        copies > 1 && `, ${showCount(copies)} copies of each`,
      ),
    );
    showBlocks(variable, sheet);
    map.show({
      ipu: variable.ipu,
      colourOf: (ipu, tile) => held(ipu, tile).map((block) => colourOf(sheet, sheet.cellOf[block]))[0],
      describe: (ipu, tile) => [
        someOf(held(ipu, tile).map((block) => showBlock(variable, block))) || "no block",
      ],
      legend: [span("hint", "A tile has the colour of its block"), legend([["idle", "no block"]])],
    });
  };

  const filter = settingSearch(context, "findTensor", "Filter tensors");
  const update = (): void => {
    const steps = selectedSteps(context);
    only = steps ? settingOf(context, "only", ONLY, "op") : "all";
    filter.value = context.settings.findTensor ?? "";
    const ids = only === "op" ? variablesOf(data, steps ?? []) : [...variables.keys()];
    const rows = filter.value ? ids.filter((id) => matches(filter, ...wordsOf(id))) : ids;
    const shown =
      context.selection.variable ?? rows.reduce((a, b) => (bytesOf(b) > bytesOf(a) ? b : a), rows[0]);
    fill(tools, steps && settingChoice(context, "only", ONLY, only));
    if (shown !== undefined) showVariable(variables[shown]);
    table.show(rows, shown);
  };
  const element = div(
    "view tall",
    variables.length > 0 && card(title, undefined, div("columns", div("", canvas, caption), map.element)),
    card("Tensors", [tools, filter], table.element),
  );
  return { element, update };
}

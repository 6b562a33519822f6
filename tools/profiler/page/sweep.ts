// The page of a sweep. The first axis goes across each chart, and the others make its lines.
import { range } from "../../../ir/base/shape.js";
import { showBytes, showCount, showSeconds } from "../../../ir/base/table.js";
import { bestPoint, type Sweep, type SweepFigures, type SweepPoint } from "../sweep.js";
import { distinct, whenRestyled } from "./canvas.js";
import { BYTE_STEPS, Chart, type Plot } from "./chart.js";
import { card, div, h, masthead, pairs, span } from "./dom.js";
import { type Column, Table } from "./table.js";

interface Figure extends Pick<Plot, "showY" | "ySteps"> {
  readonly label: string;
  readonly of: (figures: SweepFigures) => number;
}

const FIGURES: readonly Figure[] = [
  { label: "Samples a second", of: ({ samplesPerSecond }) => samplesPerSecond, showY: showCount },
  { label: "Device time of a run", of: ({ seconds }) => seconds, showY: showSeconds },
  { label: "Cycles", of: ({ cycles }) => cycles.total, showY: showCount },
  { label: "Fullest tile", of: ({ maxTileBytes }) => maxTileBytes, showY: showBytes, ySteps: BYTE_STEPS },
];

export function showSweep(title: string, { axes, points }: Sweep): void {
  const [across, ...others] = axes;
  const x = range(across.values.length);
  const lines = range(points.length / x.length).map((line) =>
    points.slice(line * x.length, (line + 1) * x.length),
  );
  const names = lines.map(([{ settings }]) =>
    others.map(({ name }, i) => `${name} ${settings[i + 1]}`).join(", "),
  );
  const keyOf = (line: number) => [
    h("i", { className: "swatch", style: `background: ${distinct(line)}` }),
    names[line],
  ];
  const capacities = new Set(points.flatMap((point) => ("error" in point ? [] : [point.tileCapacityBytes])));
  const charts = FIGURES.map(({ label }) => new Chart(label));
  const draw = (): void =>
    FIGURES.forEach(({ of, showY, ySteps }, i) => {
      // The speed of what does not fit would mislead.
      const amount = (point: SweepPoint): number | null =>
        "error" in point || !(point.fits || ySteps) ? null : of(point);
      const shown = (point: SweepPoint): string =>
        "error" in point ? "refused" : amount(point) === null ? "does not fit" : showY(of(point));
      charts[i].show({
        form: "lines",
        x,
        xTicks: x,
        xLabel: across.name,
        showX: (at) => String(across.values[at]),
        series: lines.map((line, at) => ({ values: line.map(amount), colour: distinct(at) })),
        showY,
        ySteps,
        limit:
          ySteps && capacities.size === 1 ? { y: [...capacities][0], label: "what a tile has" } : undefined,
        describe: (at) => [
          `${across.name} ${across.values[at]}`,
          pairs(lines.map((line, each) => [keyOf(each), shown(line[at])])),
        ],
      });
    });
  const best = bestPoint(points);
  const table = new Table<SweepPoint>([
    ...axes.map(
      ({ name }, i): Column<SweepPoint> => ({ label: name, value: ({ settings }) => String(settings[i]) }),
    ),
    ...FIGURES.map(
      ({ label, of, showY }): Column<SweepPoint> => ({
        label,
        style: "number",
        value: (point) => ("error" in point ? -1 : of(point)),
        show: (point) => !("error" in point) && showY(of(point)),
      }),
    ),
    {
      label: "",
      style: "wide",
      show: (point) =>
        point === best
          ? span("better best", "best: most samples a second")
          : span("worse", "error" in point ? point.error : !point.fits && "does not fit"),
    },
  ]);
  const view = div(
    "view",
    lines.length > 1 &&
      div(
        "legend",
        names.map((_, line) => span("", keyOf(line))),
      ),
    div(
      "columns",
      FIGURES.map(({ label }, i) => card(label, undefined, charts[i].element)),
    ),
    card("Estimates", undefined, table.show(points).element),
  );
  document.body.append(
    masthead(title, [`sweep of ${axes.map(({ name }) => name).join(" × ")}`]),
    div("body", h("main", {}, view)),
  );
  whenRestyled(draw);
  draw();
}

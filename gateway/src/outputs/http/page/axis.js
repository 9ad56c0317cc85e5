// From values to places in a plot, and the gridlines that name them.

/**
 * @typedef {import("./api.js").Plotted} Plotted
 * @typedef {{y: (value: Plotted) => number, grid: {y: number, label: string}[]}} Axis
 */

/**
 * From a value to a percentage. Halved first, since the difference of large values could overflow.
 * @param {number} start
 * @param {number} end
 * @returns {(value: number) => number}
 */
export function scale(start, end) {
  const span = end / 2 - start / 2;
  return (value) => (span === 0 ? 50 : Math.round(1e4 * ((value / 2 - start / 2) / span)) / 100);
}

/**
 * @param {import("./api.js").Point[]} points
 * @returns {Axis}
 */
export function verticalAxis(points) {
  const values = points.flatMap(({ low, high }) => [low, high]);
  if (values.every((value) => typeof value === "boolean")) {
    const grid = [false, true].map((truth) => ({ y: truth ? 0 : 100, label: `${truth}` }));
    return { y: (value) => 100 - 100 * Number(value), grid };
  }
  const sorted = values.toSorted((a, b) => Number(a > b) - Number(a < b));
  const [low = 0, high = 0] = [sorted[0], sorted.at(-1)];
  const areWhole = values.every((it) => typeof it === "bigint" || Number.isSafeInteger(it));
  // Integers are measured from a round one nearby, since doubles cannot tell large ones apart.
  const base = areWhole ? roundBelow(BigInt(low), BigInt(high)) : null;
  /** @param {Plotted} value */
  const offset = (value) =>
    base !== null && typeof value === "bigint"
      ? Number(value - base)
      : Number(value) - Number(base ?? 0);
  const { levels, step } = roundLevels(offset(low), offset(high), areWhole ? 1 : 0);
  const place = scale(levels.at(-1) ?? 0, levels[0] ?? 0);
  /** @param {number} level */
  const label = (level) => (base === null ? brief(level, step / 100) : `${base + BigInt(level)}`);
  return {
    y: (value) => place(offset(value)),
    grid: levels.map((level) => ({ y: place(level), label: label(level) })),
  };
}

/**
 * @param {bigint} low
 * @param {bigint} high
 */
function roundBelow(low, high) {
  return low - (low % 10n ** BigInt(`${high - low}`.length + 1));
}

/**
 * A few round values that enclose `low` and `high`. If there are none, `step` is 0.
 * @param {number} low
 * @param {number} high
 * @param {number} finest
 */
function roundLevels(low, high, finest) {
  const rough = Math.max(finest, (high - low) / 3);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const [bottom, top] = [Math.floor(low / step), Math.ceil(high / step)];
  const isUsable = [bottom * step, top * step].every(Number.isFinite) && top - bottom <= 6;
  const isFine = Math.max(Math.abs(bottom), Math.abs(top)) > 1e14;
  if (!isUsable || isFine || top === bottom) return { levels: [...new Set([low, high])], step: 0 };
  const levels = Array.from({ length: top - bottom + 1 }, (_, index) => (bottom + index) * step);
  return { levels, step };
}

/**
 * In the fewest digits that are within `tolerance`, and so without those that arithmetic leaves.
 * @param {number} number
 * @param {number} tolerance
 */
export function brief(number, tolerance) {
  const rounded = Array.from({ length: 17 }, (_, index) => Number(number.toPrecision(index + 1)));
  return `${rounded.find((short) => Math.abs(short - number) <= tolerance) ?? number}`;
}

// @ts-check
// Prompt Blend: what a frame in a transition reads, by step and layer.

import { ask, valuesOf } from "./host.js";
import { el, failure, hint } from "./panel.js";

/** @type {Record<string, string>} */
const LABELS = { blend: "blend", earlier: "earlier prompt", first: "first prompt" };

/** @type {import("./panel.js").View} */
export const blend = {
  height: 112,
  read: (node) => valuesOf(node, ["method", "start_percent", "end_percent", "from_layer"]),
  async draw(values) {
    const { method, start_percent: start, end_percent: end, from_layer: layer } = values;
    if (Object.values(values).includes(undefined)) return [hint("A setting comes by wire, so the map is not known.")];
    if (start > end) return [failure({ error: "start_percent is after end_percent. Swap them." })];
    const reply = await ask("blend", { method });
    if (reply.error) return [failure(reply)];
    const names =
      layer < 0 ? ["early layers", "late layers"] : [`layers < ${layer}`, layer ? `layers ≥ ${layer}` : "all layers"];
    const rows = (layer ? [0, 1] : [1]).map((late) => {
      const cells = [start, end - start, 1 - end].map((share, part) => {
        const reads = reply.reads[late][part % 2];
        const cell = el("div", `tiara-cell tiara-reads-${reads}`, share > 0.15 ? LABELS[reads] : "");
        cell.style.width = `${100 * share}%`;
        cell.title = LABELS[reads];
        return cell;
      });
      return el("div", "tiara-layers", hint(names[late]), el("div", "tiara-cells", ...cells));
    });
    return [
      hint("In a transition, a frame reads:"),
      ...rows,
      el("div", "tiara-scale", el("span", "", "first step"), el("span", "", "last step")),
    ];
  },
};

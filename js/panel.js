// @ts-check
// A panel is a view of a node's widgets. It saves nothing, so a workflow is the same with and without it.

import { current } from "./host.js";

/**
 * @typedef {import("./host.js").GraphNode} GraphNode
 * @typedef {import("./host.js").Values} Values
 * @typedef {object} View
 * @property {number} height
 * @property {boolean} [grows] whether it takes a share of any spare height
 * @property {(node: GraphNode) => Values} read all that the view depends on
 * @property {(values: Values, node: GraphNode) => Promise<Node[]>} draw
 */

// Values change by typing, undo, wires, tab switches and other packs. No one event covers those in both renderers.
const POLL_MS = 200;
const RETRY_MS = 3000;

/** @type {WeakMap<Element, () => void>} */
const refreshers = new WeakMap();

setInterval(() => {
  if (!document.hidden) for (const root of document.querySelectorAll(".tiara-panel")) refreshers.get(root)?.();
}, POLL_MS);

/** Strings become text, never markup. @param {string} tag @param {string} className @param {(Node | string)[]} children */
export function el(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/** @param {string} text */
export const hint = (text) => el("div", "tiara-hint", text);

/** @param {Values} reply */
export const failure = (reply) => el("div", reply.retry ? "tiara-error tiara-retry" : "tiara-error", reply.error);

/** Text in the colour of a prompt's component. @param {number} index @param {string} text */
export const component = (index, text) => el("span", `tiara-part tiara-colour-${index % 5}`, text);

/** @param {GraphNode} node @param {string} name @param {View} view */
export function attach(node, name, view) {
  const root = el("div", `tiara-panel tiara-${name}`);
  const content = root.appendChild(el("div", "tiara-content"));
  root.style.minHeight = `${view.height - 20}px`;
  if (!view.grows) root.style.maxHeight = root.style.minHeight;
  root.dataset.captureWheel = "true";
  const getMaxHeight = () => (view.grows ? undefined : view.height);
  const options = { serialize: false, getMinHeight: () => view.height, getMaxHeight };
  node.addDOMWidget(`tiara_${name}`, `tiara_${name}`, root, options).serialize = false;

  /** @type {Values | null} */
  let shown = null;
  let busy = false;
  refreshers.set(root, async () => {
    if (busy) return;
    if (current(node) !== node) [node, shown] = [current(node), null];
    if (!node.graph) return;
    const [values, before] = [view.read(node), shown];
    if (before && Object.keys({ ...before, ...values }).every((key) => Object.is(values[key], before[key]))) return;
    [busy, shown] = [true, values];
    try {
      content.replaceChildren(...(await view.draw(values, node)));
      if (content.querySelector(".tiara-retry")) setTimeout(() => (shown = null), RETRY_MS);
    } finally {
      busy = false;
    }
  });
}

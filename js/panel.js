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

// Nodes 2.0 takes the wheel for zooming before it gets to a panel.
window.addEventListener(
  "wheel",
  (event) => {
    const content = event.target instanceof Element && event.target.closest(".tiara-content");
    const isGesture = event.ctrlKey || event.metaKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (content && content.scrollHeight > content.clientHeight && !isGesture) event.stopPropagation();
  },
  { capture: true, passive: true },
);

/** Strings become text, never markup. @param {string} tag @param {string} className @param {(Node | string)[]} children */
export function el(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/** @param {HTMLElement} element @param {string} title */
export const titled = (element, title) => Object.assign(element, { title });

/** @param {string} className @param {string} src @param {string} alt */
export const picture = (className, src, alt) =>
  Object.assign(el("img", className), { loading: "lazy", draggable: false, src, alt, title: alt });

/** @param {string} text */
export const hint = (text) => el("div", "tiara-hint", text);

/** @param {Values} reply */
export const failure = (reply) => el("div", reply.retry ? "tiara-error tiara-retry" : "tiara-error", reply.error);

/** Text in the colour of a prompt's component. @param {number} index @param {string} text */
export const component = (index, text) => el("span", `tiara-part tiara-colour-${index % 5}`, text);

/** If the focus is in the panel now, it stays there, on the control of the same name.
 * @param {HTMLElement} content @param {Node[]} children */
function replace(content, children) {
  const focused = content.contains(document.activeElement) ? document.activeElement : null;
  content.replaceChildren(...children);
  if (!focused) return;
  const successor = [...content.querySelectorAll("[aria-label]")].find((each) => each.ariaLabel === focused.ariaLabel);
  (successor instanceof HTMLElement ? successor : content).focus({ preventScroll: true });
}

/** @param {GraphNode} node @param {string} name @param {View} view */
export function attach(node, name, view) {
  const root = el("div", `tiara-panel tiara-${name}`);
  const content = root.appendChild(Object.assign(el("div", "tiara-content"), { tabIndex: -1 }));
  root.style.minHeight = `${view.height - 20}px`;
  if (!view.grows) root.style.maxHeight = root.style.minHeight;
  root.onkeydown = (event) => {
    if (["Backspace", "Delete"].includes(event.key)) event.stopPropagation(); // the canvas would delete the node
    // The front end undoes the edit. The browser would also go back to the script's box, and undo the typing there.
    if ((event.ctrlKey || event.metaKey) && /^[yz]$/i.test(event.key)) event.preventDefault();
  };
  const getMaxHeight = () => (view.grows ? undefined : view.height);
  const options = { serialize: false, hideInPanel: true, getMinHeight: () => view.height, getMaxHeight };
  node.addDOMWidget(`tiara_${name}`, `tiara_${name}`, root, options).serialize = false;

  /** @type {Values | null} */
  let shown = null;
  let busy = false;
  const isPressed = () => content.matches(":has(:active)"); // a redraw would end a drag, or lose a click
  refreshers.set(root, async () => {
    if (busy || isPressed()) return;
    if (current(node) !== node) [node, shown] = [current(node), null];
    if (!node.graph) return;
    const [values, before] = [view.read(node), shown];
    if (before && Object.keys({ ...before, ...values }).every((key) => Object.is(values[key], before[key]))) return;
    [busy, shown] = [true, values];
    try {
      const children = await view.draw(values, node);
      if (isPressed()) shown = null;
      else replace(content, children);
      if (content.querySelector(".tiara-retry")) setTimeout(() => (shown = null), RETRY_MS);
    } finally {
      busy = false;
    }
  });
}

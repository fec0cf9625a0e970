// @ts-check
// While a sampler runs: each finished stretch, and the time left.

import { onRunEnd, onServer, urlOf, workflowId } from "./host.js";
import { el, hint, picture } from "./panel.js";

/**
 * @typedef {[index: number, start: number, stop: number]} Stretch in the script's frames
 * @typedef {object} Progress as tiara/host/editor/monitor.py sends it. Only the window-by-window samplers have a `run`.
 * @property {string} workflow
 * @property {string} node
 * @property {number | null} left seconds
 * @property {string} [run]
 * @property {[done: number, all: number]} [windows]
 * @property {Stretch[]} [stretches]
 * @property {number} [fps]
 * @property {boolean} [at_most]
 */

/** @type {Progress | null} */
let latest = null;
let revision = 0;

/** Rises whenever the server may know more, or less, about runs. */
export const runsVersion = () => revision;

/** Of the sampler that is running in the open workflow. */
export const progress = () => (latest?.workflow === workflowId() ? latest : null);

/** @param {Progress} own */
function timeLeft({ left, at_most }) {
  if (left === null) return "Timing the first steps";
  const minutes = Math.round(left / 60);
  const hours = `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  const time = left < 90 ? `${Math.ceil(left)} s` : minutes < 90 ? `${minutes} min` : hours;
  return `${at_most ? "Up to" : "About"} ${time} left`;
}

onServer("tiara.progress", (/** @type {Progress} */ own) => {
  if (own.node !== latest?.node || own.windows?.[0] !== latest.windows?.[0]) revision++;
  latest = own;
  for (const label of document.querySelectorAll(".tiara-left")) label.textContent = timeLeft(own);
});

function forget() {
  latest = null;
  revision++;
}

onRunEnd(forget);
onServer("reconnected", forget);
onServer("executing", (node) => latest && node !== latest.node && node !== latest.node.split(":")[0] && forget());
window.addEventListener("focus", () => revision++); // saved windows may have been deleted meanwhile

/** @param {Progress} own @param {Stretch} stretch @param {string} className */
export function previewOf({ run, fps = 1 }, [index, start, stop], className) {
  const times = [start, stop].map((frame) => `${(frame / fps).toFixed(1)}s`);
  return picture(className, urlOf(`preview/${run}/${index}`), `Finished: ${times.join("-")}`);
}

/** The newest stretch, beside the time left. @param {Progress} own */
export function status(own) {
  const newest = own.stretches?.at(-1);
  const count = own.windows ? [hint(`${own.windows[0]} of ${own.windows[1]} windows are finished`)] : [];
  const text = el("div", "", el("b", "tiara-left", timeLeft(own)), ...count);
  return el("div", "tiara-status", ...(newest ? [previewOf(own, newest, "tiara-newest")] : []), text);
}

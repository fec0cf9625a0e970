// @ts-check
// The timeline's edits. The server rewrites the script, which stays the only state.

import { ask, current, setValue, valuesOf } from "./host.js";

/** @typedef {import("./host.js").GraphNode} GraphNode */

export const SETTINGS = ["script", "fps", "transition", "seconds_per_prompt", "style", "components"];

/** @type {WeakMap<GraphNode, string>} */
const failures = new WeakMap();
let pending = Promise.resolve();
let count = 0;

/** Rises with each edit, whether it worked or not. */
export const editsVersion = () => count;

/** Why the node's last edit was not made. @param {GraphNode} node */
export const failureOf = (node) => failures.get(node);

/** Edits wait their turn, so each works on the result of the one before.
 * @param {GraphNode} node @param {number} fps @param {{move: unknown[]} | {reroll: number[]}} change */
export function edit(node, fps, change) {
  pending = pending.then(async () => {
    const settings = valuesOf(current(node), SETTINGS);
    const reply = await ask("script", { ...settings, fps, ...change });
    if (reply.error) {
      failures.set(node, `The script was not changed. ${reply.retry ? "ComfyUI did not answer." : reply.error}`);
    } else {
      failures.delete(node);
      const isAsItWas = valuesOf(current(node), ["script"]).script === settings.script; // typing wins
      if (isAsItWas) setValue(current(node), "script", reply.script);
    }
    count++;
  });
}

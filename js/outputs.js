// @ts-check
// What our nodes sent to the browser when they last ran.

import { app, everyGraph, historyOf, names, onServer, workflowId } from "./host.js";

/** @typedef {import("./host.js").GraphNode} GraphNode */

/** @param {GraphNode} node */
const locatorOf = (node) => (node.graph?.isRootGraph ? node.id : `${node.graph?.id}:${node.id}`);

/** @param {GraphNode} node @returns {import("./host.js").Values} */
export const lastOutput = (node) => app.nodeOutputs?.[locatorOf(node)] ?? {};

// Newer front ends drop the output of a node that finishes before the reply to Run has arrived. The history has it.
let job = "";
onServer("execution_start", ({ prompt_id }) => (job = prompt_id));
onServer("executing", async (running) => {
  const entry = job && !running && (await historyOf(job));
  if (!entry || entry.prompt[3].extra_pnginfo?.workflow?.id !== workflowId()) return;
  for (const [key, output] of Object.entries(entry.outputs)) {
    const node = everyGraph().flatMap((graph) => graph.nodes).find((each) => names(key, each));
    const isOurs = Object.keys(output).some((name) => name.startsWith("tiara_"));
    if (node && isOurs) app.nodeOutputs[locatorOf(node)] = output;
  }
});

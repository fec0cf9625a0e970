// @ts-check
// Our notices stay under their nodes until the next run. Some front ends would keep them longer, and some drop them at once.

import { everyGraph, hasText, names, onRunEnd, onServer, removeText, showText, workflowId } from "./host.js";

/** @type {Map<string, {workflow: string, text: string, notices: string[]}>} by node */
const shown = new Map();

onServer("tiara.notices", ({ node, ...own }) => shown.set(node, own));

onServer("execution_start", () => {
  for (const node of everyGraph().flatMap((graph) => graph.nodes)) {
    if ([...shown.keys()].some((key) => names(key, node))) removeText(node);
  }
  shown.clear();
});

onRunEnd(() =>
  setTimeout(() => {
    for (const [key, { workflow, text }] of shown) if (workflow === workflowId()) showText(key, text);
  }),
);

/** @param {import("./host.js").GraphNode} node @returns {string[]} */
export const noticesUnder = (node) =>
  hasText(node) ? [...shown].flatMap(([key, { notices }]) => (names(key, node) ? notices : [])) : [];

// @ts-check
// The open workflow as Run would send it, with bypasses, subgraphs and primitives resolved by the front end.

import { app, everyGraph, names, workflowId } from "./host.js";

/**
 * @typedef {import("./host.js").GraphNode} GraphNode
 * @typedef {import("./host.js").Widget} Widget
 * @typedef {object} Queued
 * @property {import("./host.js").Values} graph in the API format
 * @property {string} workflow
 * @property {string} node the key in it of the node that asks
 * @property {string[]} varying the ids of nodes whose values change as they are queued
 */

/** @param {GraphNode} node */
const sentWidgets = (node) => (node.widgets ?? []).filter((widget) => widget.serialize !== false);

/** Such a widget, as a camera's, uploads a file whenever the graph is read. @param {Widget} widget */
const uploads = (widget) => widget.serializeValue?.constructor.name === "AsyncFunction";

/** @param {Widget} widget */
function varies({ value, options, dynamicPrompts }) {
  const isControl = Array.isArray(options?.values) && options.values.includes("randomize");
  return (isControl && value !== "fixed") || (dynamicPrompts && /\{[^}]*\|/.test(value));
}

/** @returns {unknown[]} */
const snapshot = () =>
  everyGraph().flatMap((graph) => [
    graph,
    ...graph.links.keys(),
    ...graph.nodes.flatMap((node) => [
      node,
      node.mode,
      ...sentWidgets(node).map(({ value }) => (typeof value === "object" ? JSON.stringify(value) : value)),
    ]),
  ]);

/** @type {unknown[]} */
let seen = [];
let version = 0;
/** @type {Promise<import("./host.js").Values> | null} */
let graph = null;

/** Rises with each change to a value, a wire or a node. */
export function graphVersion() {
  const now = snapshot();
  if (now.length !== seen.length || now.some((each, index) => !Object.is(each, seen[index]))) {
    [seen, version, graph] = [now, version + 1, null];
  }
  return version;
}

/** Null if the node would not run, or the graph cannot be read. @param {GraphNode} node @returns {Promise<Queued | null>} */
export async function queued(node) {
  const nodes = everyGraph().flatMap((each) => each.nodes);
  if (nodes.flatMap(sentWidgets).some(uploads)) return null;
  graph ??= app.graphToPrompt().then(
    (/** @type {{output: object}} */ { output }) => output,
    () => ({}), // Run reports what is wrong with it
  );
  const sent = (await graph) ?? {};
  const key = Object.keys(sent).find((each) => names(each, node) && sent[each].class_type === node.type);
  const varying = nodes.filter((each) => each.widgets?.some(varies)).map(({ id }) => String(id));
  return key ? { graph: sent, workflow: workflowId(), node: key, varying } : null;
}

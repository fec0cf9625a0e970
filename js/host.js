// @ts-check
// All that the panels know about ComfyUI's front end.

// @ts-ignore: served by ComfyUI
import { api } from "../../scripts/api.js";
// @ts-ignore: served by ComfyUI
import { app } from "../../scripts/app.js";

export { app };

/**
 * @typedef {object} Widget
 * @property {string} name
 * @property {any} value
 * @property {boolean} [serialize]
 * @property {boolean} [dynamicPrompts]
 * @property {Function} [serializeValue]
 * @property {{values?: unknown, serialize?: boolean}} [options]
 *
 * @typedef {Record<string, any>} Values
 * @typedef {object} GraphNode
 * @property {string | number} id
 * @property {string} type
 * @property {number} mode
 * @property {[number, number]} size
 * @property {{id: string, isRootGraph: boolean} | null} graph
 * @property {Widget[]} [widgets]
 * @property {{name: string, link: number | null}[]} [inputs]
 * @property {(slot: number) => GraphNode | null} getInputNode
 * @property {(name: string, type: string, element: HTMLElement, options: object) => Widget} addDOMWidget
 * @property {(widget: Widget) => void} removeWidget
 * @property {() => [number, number]} computeSize
 * @property {(size: [number, number]) => void} setSize
 */

/** @param {GraphNode} node @param {string} name */
export const isWired = (node, name) => node.inputs?.some((input) => input.name === name && input.link != null) ?? false;

/** The node that feeds an input, past any reroutes. @param {GraphNode} node @param {string} name */
function source(node, name) {
  let found = node.getInputNode(node.inputs?.findIndex((input) => input.name === name) ?? -1);
  for (let hops = 0; found?.type === "Reroute" && hops < 100; hops++) found = found.getInputNode(0);
  return found;
}

/** A widget's value, or that of a primitive wired to it. Any other wire gives undefined.
 * @param {GraphNode} node @param {string} name */
function valueOf(node, name) {
  if (!isWired(node, name)) return node.widgets?.find((widget) => widget.name === name)?.value;
  const from = source(node, name);
  return from?.type.startsWith("Primitive") && !isWired(from, "value") ? from.widgets?.[0]?.value : undefined;
}

/** @param {GraphNode} node @param {string[]} names @returns {Values} */
export const valuesOf = (node, names) => Object.fromEntries(names.map((name) => [name, valueOf(node, name)]));

/** Sets a widget as typing would, as one step of undo. @param {GraphNode} node @param {string} name @param {string} value */
export function setValue(node, name, value) {
  const widget = node.widgets?.find((each) => each.name === name);
  if (!widget) return;
  // The first pass records what was typed since the last step.
  for (const each of [widget.value, value]) {
    app.canvas.emitBeforeChange();
    widget.value = each;
    app.canvas.emitAfterChange();
  }
}

/** Undo and tab switches replace every node, but Nodes 2.0 keeps showing the old one's elements.
 * @param {GraphNode} node @returns {GraphNode} */
export function current(node) {
  const shown = app.canvas.graph?.getNodeById(node.id);
  return shown?.type === node.type ? shown : node;
}

/** @returns {{nodes: GraphNode[], links: Map<number, unknown>}[]} the open workflow's graph, and its subgraphs */
export const everyGraph = () => [app.rootGraph, ...app.rootGraph.subgraphs.values()];

/** @returns {string} */
export const workflowId = () => app.rootGraph.id;

/** In a subgraph, the server's name for a node starts with the ids of the nodes around it.
 * @param {string} key @param {GraphNode} node */
export const names = (key, node) => key.split(":").at(-1) === String(node.id);

/** @param {string} event @param {(detail: any) => void} listener */
export const onServer = (event, listener) =>
  api.addEventListener(event, (/** @type {CustomEvent} */ { detail }) => listener(detail));

/** @param {() => void} listener */
export function onRunEnd(listener) {
  for (const event of ["execution_success", "execution_error", "execution_interrupted"]) onServer(event, listener);
}

/** Shows text under a node, as the server does. @param {string} key @param {string} text */
export const showText = (key, text) => api.dispatchCustomEvent("progress_text", { nodeId: key, text });

/** @param {GraphNode} node */
const textWidget = (node) => node.widgets?.find(({ name }) => name === "$$node-text-preview");

/** @param {GraphNode} node */
export const hasText = (node) => Boolean(textWidget(node));

/** @param {GraphNode} node */
export function removeText(node) {
  const widget = textWidget(node);
  if (widget) node.removeWidget(widget);
}

/** @param {string} job @returns {Promise<{prompt: any[], outputs: Record<string, Values>} | undefined>} */
export const historyOf = (job) =>
  api.fetchApi(`/history/${job}`).then(async (/** @type {Response} */ reply) => (await reply.json())[job], () => undefined);

/** @param {string} path @returns {string} */
export const urlOf = (path) => api.apiURL(`/tiara/${path}`);

/** Calls a function of nodes/previews.py. @param {string} name @param {Values} body @returns {Promise<Values>} */
export async function ask(name, body) {
  try {
    const headers = { "Content-Type": "application/json" };
    const reply = await api.fetchApi(`/tiara/${name}`, { method: "POST", headers, body: JSON.stringify(body) });
    return await reply.json();
  } catch {
    return { error: "ComfyUI did not answer. This panel will try again.", retry: true };
  }
}

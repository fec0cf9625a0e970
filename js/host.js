// @ts-check
// All that the panels know about ComfyUI's front end.

// @ts-ignore: served by ComfyUI
import { api } from "../../scripts/api.js";
// @ts-ignore: served by ComfyUI
import { app } from "../../scripts/app.js";

export { app };

/**
 * @typedef {{name: string, value: any, serialize?: boolean, callback?: (value: any) => void}} Widget
 * @typedef {Record<string, any>} Values
 * @typedef {object} GraphNode
 * @property {string | number} id
 * @property {string} type
 * @property {{id: string, isRootGraph: boolean} | null} graph
 * @property {Widget[]} [widgets]
 * @property {{name: string, link: number | null}[]} [inputs]
 * @property {(slot: number) => GraphNode | null} getInputNode
 * @property {(name: string, type: string, element: HTMLElement, options: object) => Widget} addDOMWidget
 */

/** @param {GraphNode} node @param {string} name */
export const isWired = (node, name) => node.inputs?.some((input) => input.name === name && input.link != null) ?? false;

/** The node that feeds an input, past any reroutes. @param {GraphNode} node @param {string} name */
export function source(node, name) {
  if (!isWired(node, name)) return null;
  let found = node.getInputNode(node.inputs?.findIndex((input) => input.name === name) ?? -1);
  for (let hops = 0; found?.type === "Reroute" && hops < 100; hops++) found = found.getInputNode(0);
  return found ?? null;
}

/** A widget's value, or that of a primitive wired to it. Any other wire gives undefined.
 * @param {GraphNode} node @param {string} name */
export function valueOf(node, name) {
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
  app.canvas.emitBeforeChange();
  widget.value = value;
  app.canvas.emitAfterChange();
}

/** Undo and tab switches replace every node, but Nodes 2.0 keeps showing the old one's elements.
 * @param {GraphNode} node @returns {GraphNode} */
export function current(node) {
  const shown = app.canvas.graph?.getNodeById(node.id);
  return shown?.type === node.type ? shown : node;
}

/** What the node sent to the browser when it last ran. @param {GraphNode} node @returns {Values} */
export const lastOutput = (node) =>
  app.nodeOutputs?.[node.graph?.isRootGraph ? node.id : `${node.graph?.id}:${node.id}`] ?? {};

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

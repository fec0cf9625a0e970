// @ts-check
// Edits on the canvas. A wire may go from any subgraph to any other, and what an edit leaves unused is removed.

import { app } from "./host.js";
import { Refusal } from "./make_long_reading.js";

/**
 * The front end publishes no types for these: its LGraphNode, its LGraph or Subgraph, and a slot of either.
 * @typedef {{inputs: Slot[], outputs: Slot[]} & Record<string, any>} CanvasNode
 * @typedef {Record<string, any>} Graph
 * @typedef {Record<string, any>} Slot
 * @typedef {{graph: Graph, node?: CanvasNode, slot: Slot}} End  of a wire. With no node, the slot is the subgraph's own.
 */

const { LiteGraph } = /** @type {any} */ (window);
const [GAP, GRID, CALM_FRAMES] = [50, 60, 3];

/** @returns {CanvasNode[]} */
const subgraphNodes = () =>
  [app.rootGraph, ...app.rootGraph.subgraphs.values()].flatMap((graph) => graph.nodes).filter((node) => node.subgraph);

/** The node that stands for a subgraph. @param {Graph} graph */
export function hostOf(graph) {
  const hosts = subgraphNodes().filter((node) => node.subgraph === graph);
  if (hosts.length > 1) {
    throw new Refusal(`The subgraph ${graph.name} is used ${hosts.length} times, and all would change. Unpack this one first.`);
  }
  return hosts[0];
}

/** From the outermost inwards. @param {Graph} graph @returns {CanvasNode[]} */
export const hostsAround = (graph) => (graph.isRootGraph ? [] : [...hostsAround(hostOf(graph).graph), hostOf(graph)]);

/** @param {CanvasNode} node @param {number} index @returns {End} */
export const output = (node, index = 0) => ({ graph: node.graph, node, slot: node.outputs[index] });

/** @param {CanvasNode} node @param {string} name @returns {End} */
function input(node, name) {
  const slot = node.inputs.find((each) => each.name === name);
  if (!slot) throw new Refusal(`${node.title} has no place for the input ${name}. Disconnect that first.`);
  return { graph: node.graph, node, slot };
}

/** @param {CanvasNode} node @param {string} name @returns {Slot | undefined} */
export const widgetOf = (node, name) => node.widgets?.find((/** @type {Slot} */ each) => each.name === name);

/** @param {CanvasNode} node @returns {boolean} */
export const isOutput = (node) => /** @type {any} */ (node.constructor).nodeData?.output_node ?? false;

/** The other end of an input's wire, in the same graph. @param {End} end @returns {End | undefined} */
function origin({ graph, node, slot }) {
  const [id, index] = node ? [node.id, node.inputs.indexOf(slot)] : [graph.outputNode.id, graph.outputs.indexOf(slot)];
  const link = [...graph.links.values()].find((each) => each.target_id === id && each.target_slot === index);
  if (!link) return undefined;
  if (link.originIsIoNode) return { graph, slot: graph.inputs[link.origin_slot] };
  return output(graph.getNodeById(link.origin_id), link.origin_slot);
}

/** The inputs that an output feeds, in the same graph. @param {End} end @returns {End[]} */
function targets({ graph, node, slot }) {
  const [id, index] = node ? [node.id, node.outputs.indexOf(slot)] : [graph.inputNode.id, graph.inputs.indexOf(slot)];
  const links = [...graph.links.values()].filter((link) => link.origin_id === id && link.origin_slot === index);
  return links.map((link) => {
    const to = link.targetIsIoNode ? undefined : graph.getNodeById(link.target_id);
    return { graph, node: to, slot: (to ? to.inputs : graph.outputs)[link.target_slot] };
  });
}

/** A subgraph's input as its host shows it. @param {End} end */
const outside = ({ graph, slot }) => input(hostOf(graph), slot.name);

/** @param {Slot[]} slots @param {string} name */
function unusedName(slots, name) {
  let found = name;
  for (let number = 1; slots.some((slot) => slot.name === found); number++) found = `${name}_${number}`;
  return found;
}

/** @param {End} from @param {End} to  in the same graph */
function link(from, to) {
  let made;
  if (!to.node) made = to.slot.connect(from.slot, from.node);
  else if (from.node) made = from.node.connect(from.node.outputs.indexOf(from.slot), to.node, to.node.inputs.indexOf(to.slot));
  else {
    from.slot._widget = undefined; // or it would take only widgets with the same limits as its first
    made = from.slot.connect(to.slot, to.node);
  }
  if (!made) throw new Refusal(`ComfyUI does not let ${from.slot.name} connect to ${to.slot.name}.`);
}

/** The same value in another graph, by way of subgraph outputs and inputs. @param {End} from @param {Graph} graph @returns {End} */
function brought(from, graph) {
  if (from.graph === graph) return from;
  const name = from.slot.name.toLowerCase();
  if (hostsAround(graph).some((host) => host.graph === from.graph)) {
    const [host, outer] = [hostOf(graph), brought(from, hostOf(graph).graph)];
    let entry = targets(outer).find((end) => end.node === host)?.slot.name;
    if (!entry) {
      entry = graph.addInput(unusedName(graph.inputs, name), from.slot.type).name;
      link(outer, input(host, entry));
    }
    return { graph, slot: graph.inputs.find((/** @type {Slot} */ slot) => slot.name === entry) };
  }
  if (!from.node) {
    const outer = origin(outside(from));
    if (!outer) throw new Refusal(`${name} is set on the subgraph ${from.graph.name} and needed outside it. Unpack it first.`);
    return brought(outer, graph);
  }
  let exit = targets(from).find((end) => !end.node)?.slot;
  if (!exit) {
    exit = /** @type {Slot} */ (from.graph.addOutput(unusedName(from.graph.outputs, name), from.slot.type));
    link(from, { graph: from.graph, slot: exit });
  }
  return brought(output(hostOf(from.graph), from.graph.outputs.indexOf(exit)), graph);
}

/** Moves a node to the nearest place where it covers none of the others. @param {CanvasNode} node @param {CanvasNode[]} others */
function makeRoom(node, others) {
  const [[left, top], [width, height]] = [node.pos, node.size];
  const covers = (/** @type {number[]} */ [x, y]) =>
    others.some(({ pos, size }) => x < pos[0] + size[0] + GAP && pos[0] < x + width + GAP && y < pos[1] + size[1] + GAP && pos[1] < y + height + GAP);
  const steps = Array.from({ length: 101 }, (_, index) => (index - 50) * GRID);
  const moves = steps.flatMap((x) => steps.map((y) => [x, y])).sort((a, b) => Math.hypot(...a) - Math.hypot(...b));
  node.pos = moves.map(([x, y]) => [left + x, top + y]).find((place) => !covers(place)) ?? [left, top];
}

export class Edit {
  /** @type {CanvasNode[]} */
  added = [];
  /** Outputs that lost a wire. @type {End[]} */
  #loosened = [];
  /** A subgraph forgets the value on its host when that input is wired anew. */
  #hostValues = subgraphNodes().flatMap((host) =>
    host.widgets.map((/** @type {Slot} */ { name, value }) => ({ host, name, value })),
  );

  /** @param {string} type @param {CanvasNode} near @param {Record<string, any>} inputs  each an End or a value */
  add(type, near, inputs = {}) {
    /** @type {CanvasNode} */
    const node = LiteGraph.createNode(type);
    if (!node) throw new Refusal(`This ComfyUI has no ${type} node. Update it, and reload this page.`);
    hostsAround(near.graph); // refuses a subgraph that is used twice
    node.pos = [...near.pos];
    near.graph.add(node);
    this.added.push(node);
    this.set(node, inputs);
    return node;
  }

  /** As `add`, for a node that may turn out to feed nothing. @param {Parameters<Edit["add"]>} given */
  addIfUsed(...given) {
    const node = this.add(...given);
    this.#loosened.push(output(node));
    return node;
  }

  /** What an input has now, for `add` or `set`. @param {CanvasNode} node @param {string} name */
  given(node, name) {
    const slot = node.inputs.find((each) => each.name === name);
    return (slot && origin({ graph: node.graph, node, slot })) ?? widgetOf(node, name)?.value;
  }

  /** The same for several inputs, by name. @param {CanvasNode} node @param {string[]} names */
  taken(node, ...names) {
    return Object.fromEntries(names.map((name) => [name, this.given(node, name)]));
  }

  /** @param {CanvasNode} node @param {Record<string, any>} inputs */
  set(node, inputs) {
    for (const [name, value] of Object.entries(inputs)) {
      if (value === undefined) continue;
      const to = input(node, name);
      if (value.slot) this.#connect(value, to);
      else {
        this.#loosen(to);
        node.disconnectInput(node.inputs.indexOf(to.slot));
        Object.assign(widgetOf(node, name) ?? {}, { value });
      }
    }
  }

  /** Moves an output's wires to another. @param {End} old @param {End} replacement @param {CanvasNode[]} except */
  move(old, replacement, except = []) {
    for (const to of targets(old)) {
      if (to.node !== replacement.node && !(to.node && except.includes(to.node))) this.#connect(replacement, to);
    }
    this.#loosened.push(old);
  }

  finish() {
    for (const end of this.#loosened) this.#removeUnused(end);
    for (const { host, name, value } of this.#hostValues) Object.assign(widgetOf(host, name) ?? {}, { value });
    const waiting = this.added.filter((node) => node.graph).sort((a, b) => a.size[1] - b.size[1]);
    for (let node; (node = waiting.pop()); ) {
      makeRoom(node, node.graph.nodes.filter((/** @type {CanvasNode} */ other) => other !== node && !waiting.includes(other)));
    }
  }

  /** @param {End} from @param {End} to */
  #connect(from, to) {
    this.#loosen(to);
    link(brought(from, to.graph), to);
  }

  /** @param {End} to */
  #loosen(to) {
    hostsAround(to.graph);
    const from = origin(to);
    if (from) this.#loosened.push(from);
  }

  /** A prompt box that no longer does anything must not stay, even if a preview still shows its text. @param {End} end */
  #removeUnused(end) {
    const { graph, node, slot } = end;
    if (node ? !node.graph || isOutput(node) : !graph.inputs.includes(slot)) return;
    const readers = (node ? node.outputs.map((_, index) => output(node, index)) : [end]).flatMap(targets);
    if (readers.some((reader) => reader.node?.type !== "PreviewAny")) return;
    for (const reader of readers) graph.remove(reader.node);
    if (node) {
      for (const each of node.inputs) this.#loosen({ graph, node, slot: each });
      graph.remove(node);
    } else {
      this.#loosen(outside(end));
      graph.removeInput(slot);
    }
  }
}

/** Makes the changes one step of undo. If they fail, the workflow is as it was.
 * @template Result @param {(edit: Edit) => Promise<Result>} changes */
export async function asOneStep(changes) {
  const history = app.extensionManager.workflow.activeWorkflow.changeTracker;
  app.canvas.emitBeforeChange();
  app.canvas.emitAfterChange(); // whatever the user did last is a step of its own
  const before = history.activeState;
  app.canvas.emitBeforeChange();
  try {
    return await changes(new Edit()).finally(() => app.canvas.emitAfterChange());
  } catch (error) {
    if (history.activeState !== before) {
      await history.undo();
      history.redoQueue.pop();
    }
    throw error;
  }
}

/** ComfyUI lays out what it draws, and would record that as another step of undo. */
async function laidOut() {
  let [last, calm] = ["", 0];
  for (let frame = 0; calm < CALM_FRAMES && frame < 20 * CALM_FRAMES; frame++) {
    app.canvas.setDirty(true, true);
    await new Promise(requestAnimationFrame);
    const now = JSON.stringify(app.rootGraph.serialize());
    [last, calm] = [now, now === last ? calm + 1 : 0];
  }
}

/** Call it within `asOneStep`. @param {CanvasNode} node */
export async function show(node) {
  if (app.canvas.graph !== node.graph) {
    if (node.graph.isRootGraph) app.canvas.setGraph(node.graph);
    else app.canvas.openSubgraph(node.graph, hostOf(node.graph));
    await laidOut(); // ComfyUI fits a new view first
  }
  app.canvas.ds.scale = 0.8;
  app.canvas.centerOnNode(node);
  await laidOut();
}

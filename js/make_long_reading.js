// @ts-check
// The open workflow as the server would get it: subgraphs are flat, and reroutes and bypassed nodes are gone.

import { app } from "./host.js";

/** Why Make long cannot do its job, in words for the user. */
export class Refusal extends Error {}

/** @typedef {{node: Node, slot: number}} Source */

/** The path to a node through subgraphs is in its id. @param {string} id @returns {import("./make_long_editing.js").CanvasNode} */
function onCanvas(id) {
  const [first, ...inner] = id.split(":");
  return inner.reduce((host, part) => host.subgraph.getNodeById(part), app.rootGraph.getNodeById(first));
}

export class Node {
  /** @param {Node[]} all @param {string} id @param {{class_type: string, inputs: Record<string, any>}} sent */
  constructor(all, id, sent) {
    this.all = all;
    this.id = id;
    this.type = sent.class_type ?? "";
    this.inputs = sent.inputs;
    this.shown = onCanvas(id);
  }

  get label() {
    const { title, id, graph } = this.shown;
    return graph.isRootGraph ? `${title} (#${id})` : `${title} (#${id} in ${graph.name})`;
  }

  /** @param {string} name @returns {Source | undefined} */
  wire(name) {
    const link = this.inputs[name];
    const node = Array.isArray(link) && this.all.find((each) => each.id === link[0]);
    return node ? { node, slot: link[1] } : undefined;
  }

  /** As `wire`, but past any switch whose setting is known. @param {string} name @returns {Source | undefined} */
  source(name) {
    const wire = this.wire(name);
    const side = wire?.node.takenSide();
    return side ? wire?.node.source(side) : wire;
  }

  takenSide() {
    const setting = this.type === "ComfySwitchNode" ? this.value("switch") : undefined;
    return setting === undefined ? undefined : `on_${setting}`;
  }

  /** What was typed for an input, here or in a primitive. Undefined if only a run can tell. @param {string} name @returns {any} */
  value(name) {
    const from = this.wire(name)?.node;
    if (!from) return this.inputs[name];
    const passedOn = from.type.startsWith("Primitive") ? "value" : from.takenSide();
    return passedOn && from.value(passedOn);
  }

  /** Whether two inputs get the same. @param {string} name @param {Node} other @param {string} otherName */
  shares(name, other, otherName = name) {
    const [own, theirs] = [this.source(name), other.source(otherName)];
    if (own && own.node === theirs?.node) return own.slot === theirs.slot;
    return this.value(name) !== undefined && this.value(name) === other.value(otherName);
  }

  /** The names of its wired inputs of one type. @param {string} type */
  wired(type) {
    return this.shown.inputs.filter((input) => input.type === type && this.wire(input.name)).map((input) => input.name);
  }

  /** Itself and all that feed it, nearest first. @param {(node: Node, input: string) => boolean} follows */
  upstream(follows = () => true) {
    /** @type {Set<Node>} */
    const found = new Set([this]);
    for (const node of found) {
      for (const name of Object.keys(node.inputs)) {
        const from = node.wire(name)?.node;
        if (from && follows(node, name)) found.add(from);
      }
    }
    return [...found];
  }

  /** @param {Node} other */
  needs(other) {
    return this !== other && this.upstream().includes(other);
  }
}

/** @returns {Promise<Node[]>} */
export async function readWorkflow() {
  /** @type {Node[]} */
  const all = [];
  for (const [id, sent] of Object.entries((await app.graphToPrompt()).output)) all.push(new Node(all, id, sent));
  return all;
}

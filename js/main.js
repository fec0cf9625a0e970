// @ts-check
import { blend } from "./blend.js";
import { cost } from "./cost.js";
import { app } from "./host.js";
import { attach } from "./panel.js";
import { timeline } from "./timeline.js";
import { tokens } from "./tokens.js";

/** @type {Record<string, [string, import("./panel.js").View]>} */
const PANELS = {
  TiARA_Story: ["timeline", timeline],
  TiARA_PromptSplit: ["timeline", timeline],
  TiARA_PromptAlign: ["tokens", tokens],
  TiARA_PromptBlend: ["blend", blend],
  TiARA_QueueSampler: ["cost", cost],
  TiARA_HistorySampler: ["cost", cost],
};

const href = new URL("panels.css", import.meta.url).href;
document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));

app.registerExtension({
  name: "TiARA.panels",
  /** @param {import("./host.js").GraphNode & {comfyClass: string}} node */
  nodeCreated(node) {
    if (Object.hasOwn(PANELS, node.comfyClass)) attach(node, ...PANELS[node.comfyClass]);
  },
});

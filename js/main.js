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
  TiARA_LongSampler: ["cost", cost],
  TiARA_QueueSampler: ["cost", cost],
  TiARA_HistorySampler: ["cost", cost],
};

/** For a new node: its width, and the height that it has to spare for text or a plot. @type {Record<string, [number, number]>} */
const ROOM = {
  TiARA_Story: [480, 240],
  TiARA_PromptSplit: [480, 240],
  TiARA_PromptOrganize: [400, 120],
  TiARA_PromptAlign: [420, 60],
  TiARA_PromptBlend: [340, 0],
  TiARA_LongSampler: [300, 0],
  TiARA_QueueSampler: [300, 0],
  TiARA_HistorySampler: [300, 0],
  TiARA_Measure: [640, 480],
  TiARA_AttentionInspector: [640, 400],
};

const href = new URL("panels.css", import.meta.url).href;
document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));

app.registerExtension({
  name: "TiARA.panels",
  /** @param {import("./host.js").GraphNode & {comfyClass: string}} node */
  nodeCreated(node) {
    if (Object.hasOwn(PANELS, node.comfyClass)) attach(node, ...PANELS[node.comfyClass]);
    if (!Object.hasOwn(ROOM, node.comfyClass)) return;
    const [width, spare] = ROOM[node.comfyClass];
    node.setSize([Math.max(width, node.size[0]), node.computeSize()[1] + spare]);
  },
});

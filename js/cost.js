// @ts-check
// The samplers: what a run will cost, counted by the server from the real plan.

import { ask, source, valueOf, valuesOf } from "./host.js";
import { el, failure, hint } from "./panel.js";
import { settingsOf } from "./timeline.js";

/** @typedef {import("./host.js").GraphNode} GraphNode */

const SHARED = ["window", "steps", "cfg", "context", "history_scale"];
const QUEUE = ["preset", "block", "lag", "guide_frames", "shift_windows", "finish_steps", "context_noise", "tail_correlation", "length"];
const HISTORY = ["scheme", "fractional_level"];

/** Video frames in a latent frame. No model is loaded yet, so the latent's node has to tell. @param {string} type */
const strideOf = (type) =>
  type === "EmptyLatentImage" || type.startsWith("SVD")
    ? 1
    : /LTXV|Cosmos(?!Predict)/.test(type)
      ? 8
      : /Mochi/.test(type)
        ? 6
        : 4;

/** The latent's length, and the settings of any script that gives the video's. @param {GraphNode} sampler */
function lengthOf(sampler) {
  const latent = source(sampler, "latent_image");
  if (!latent) return { stride: 4 };
  const stride = strideOf(latent.type);
  const name = stride > 1 ? "length" : latent.type.startsWith("SVD") ? "video_frames" : "batch_size";
  const from = valueOf(sampler, "length") ? null : (source(sampler, "length") ?? source(latent, name));
  const script = from && ["TiARA_PromptSplit", "TiARA_Story"].includes(from.type) ? settingsOf(from) : {};
  return { stride, frames: valueOf(latent, name), ...script };
}

/** @type {import("./panel.js").View} */
export const cost = {
  height: 72,
  read: (node) => ({
    ...valuesOf(node, node.type === "TiARA_QueueSampler" ? QUEUE : HISTORY),
    ...valuesOf(node, SHARED),
    ...lengthOf(node),
  }),
  async draw({ frames, script, fps, transition, seconds_per_prompt, style, components, length, ...settings }) {
    if (Object.values(settings).includes(undefined))
      return [hint("A setting comes by wire, so the cost is not known.")];
    const hasLength = length !== 0 && "preset" in settings;
    settings.window ||= hasLength ? frames : 0;
    if (!settings.window) return [hint("The window is the model's own, so the cost is not known yet.")];
    if (hasLength) frames = length;
    if (script && fps) {
      const last = (await ask("script", { script, fps, transition, seconds_per_prompt, components })).prompts?.at(-1);
      frames = last && last.end + 1;
    }
    const reply = await ask("cost", { ...settings, frames: frames ?? null });
    if (reply.error) return [failure(reply)];
    const ratio = `${reply.ratio.toFixed(1)}× ordinary sampling for each frame`;
    if (!frames) return [el("b", "", ratio), hint("on a long video; the length is not known yet")];
    const clips = `${reply.at_most ? "At most" : "About"} ${+reply.clips.toFixed(1)}× the time of one clip`;
    return [
      el("b", "", clips),
      hint(`${frames} frames in ${reply.passes.toLocaleString("en")} model passes`),
      hint(ratio),
    ];
  },
};

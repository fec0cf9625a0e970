// @ts-check
// The samplers: what a run will cost, counted by the server from the real plan, and while it runs its progress.

import { ask, names } from "./host.js";
import { el, failure, hint } from "./panel.js";
import { progress, runsVersion, status } from "./progress.js";
import { graphVersion, queued } from "./queued.js";

/** @type {import("./panel.js").View} */
export const cost = {
  height: 76,
  read: () => ({ graph: graphVersion(), runs: runsVersion() }),
  async draw(_, node) {
    const running = progress();
    if (running && names(running.node, node)) return [status(running)];
    const sent = await queued(node);
    if (!sent) return [hint("The cost is not known.")];
    const sampler = await ask("sampler", { graph: sent.graph, workflow: sent.workflow, node: sent.node });
    if (sampler.unknown) return [hint(sampler.unknown)];
    const reply = sampler.error ? sampler : await ask("cost", sampler.arguments);
    if (reply.error) return [failure(reply)];

    const { frames, batch } = sampler.arguments;
    const ratio = `${reply.ratio.toFixed(1)}× ordinary sampling for each frame`;
    if (!frames) return [el("b", "", ratio), hint("on a long video; the length is not known yet")];
    const size = batch > 1 ? `${batch} videos of ${frames} frames` : `${frames} frames`;
    return [
      el("b", "", `${sampler.keeps_more ? "At most" : "About"} ${+reply.clips.toFixed(1)}× the time of one clip`),
      hint(sampler.counts_passes ? `${size} in ${reply.passes.toLocaleString("en")} model passes` : size),
      hint(sampler.keeps_more ? "less for the frames that are kept" : ratio),
    ];
  },
};

// @ts-check
// Finds the stock samplers that make one clip, and puts ours in their place.

import { isOutput, output, widgetOf } from "./make_long_editing.js";
import { Refusal } from "./make_long_reading.js";

/**
 * @typedef {import("./make_long_reading.js").Node} Node
 * @typedef {import("./make_long_editing.js").Edit} Edit
 * @typedef {Node[]} Stage  one sampler, or a pair that share the steps, as Wan 2.2's do
 */

export const SAMPLERS = ["KSampler", "KSamplerAdvanced", "SamplerCustom", "SamplerCustomAdvanced"];
const LENGTHS = ["length", "frames_number", "video_frames", "num_frames"];
const UNSUPPORTED = /^(WanInfiniteTalkToVideo|WanDancerVideo|SamplerARVideo)$/;
const OWN_WINDOWS = /ContextWindows|^TiARA_RandomizedBlending$/;
const ONE_LEVEL_FEWER = ["dpm_2", "dpm_2_ancestral", "uni_pc", "uni_pc_bh2"]; // in KSampler, but not in BasicScheduler

/** @param {Node} node */
const isSampler = (node) => SAMPLERS.includes(node.type);

/** The name of a node's input for a number of frames. @param {Node} node */
export const lengthInput = (node) => LENGTHS.find((name) => name in node.inputs && node.value(name) !== 1);

/** The nodes that a sampler's latent comes through, back to another sampler. @param {Node} sampler */
const latentPath = (sampler) =>
  sampler.upstream((node, name) => (node === sampler || !isSampler(node)) && node.wired("LATENT").includes(name)).slice(1);

/** The sampler whose clip this one goes on working on. @param {Node} sampler */
function previous(sampler) {
  const path = latentPath(sampler);
  return path.some(lengthInput) ? undefined : path.find((node) => isSampler(node));
}

/** @param {Node} sampler @returns {Node} */
function firstOf(sampler) {
  const earlier = previous(sampler) ?? sampler.all.find((each) => isSecondPass(sampler, each));
  return earlier ? firstOf(earlier) : sampler;
}

/** As in VOID, which starts from the same latent again, with noise made from the first result. @param {Node} sampler @param {Node} first */
const isSecondPass = (sampler, first) =>
  isSampler(first) && sampler.shares("latent_image", first) && sampler.needs(first);

/** An encoded video counts too, unless the result only guides another sampler's clip, as a depth map does. @param {Node} sampler */
export function makesVideo(sampler) {
  const path = latentPath(firstOf(sampler));
  const isEncoded = path.some((node) => node.type.startsWith("VAEEncode") && node.upstream().some(loadsFrames));
  const guides = sampler.all.some((node) => isSampler(node) && node.needs(sampler) && firstOf(node) !== firstOf(sampler));
  return path.some(lengthInput) || (isEncoded && !guides);
}

/** @param {Node} node */
export const loadsFrames = (node) => /^(GetVideoComponents|VHS_LoadVideo)/.test(node.type);

/** @param {Node} sampler */
const addsNoise = (sampler) =>
  !["disable", false].includes(sampler.value("add_noise")) && sampler.source("noise")?.node.type !== "DisableNoise";

/** All the samplers of a clip, from any one of them. @param {Node} sampler @returns {Stage[]} */
export function stagesOf(sampler) {
  if (!makesVideo(sampler)) {
    throw new Refusal(`${sampler.label} makes pictures: no node with a length gives it its latent. Choose the video's sampler.`);
  }
  const first = firstOf(sampler);
  const earlier = first.upstream().find((node) => node !== first && isSampler(node) && makesVideo(node));
  if (earlier) throw new Refusal(`${first.label} goes on from the clip of ${earlier.label}. Use Make long on that one.`);
  const samplers = first.all.filter((node) => isSampler(node) && firstOf(node) === first);
  /** @type {Stage[]} */
  const stages = [];
  for (const node of samplers.sort((a, b) => a.upstream().length - b.upstream().length)) {
    checkInputs(node);
    const pair = addsNoise(node) ? undefined : stages.find((stage) => stage.at(-1) === node.source("latent_image")?.node);
    if (pair) pair.push(node);
    else stages.push([node]);
  }
  stages.forEach(checkSteps);
  return stages;
}

/** @param {Node} sampler */
function checkInputs(sampler) {
  const missing = sampler.shown.inputs.find(({ name }) => !(name in sampler.inputs));
  if (missing) throw new Refusal(`${sampler.label} has nothing on ${missing.name}. Make the graph run for one clip first.`);
  for (const node of sampler.upstream()) {
    if (UNSUPPORTED.test(node.type)) throw new Refusal(`The long samplers do not support the model that ${node.label} is for.`);
    if (OWN_WINDOWS.test(node.type)) throw new Refusal(`The long samplers make their own windows. Bypass ${node.label} first.`);
  }
}

/** Our samplers add noise once, and take it all away again with one solver. @param {Stage} stage */
function checkSteps(stage) {
  const [high, low, third] = stage;
  const last = low ?? high;
  if (third) throw new Refusal(`The Long Sampler shares the steps between two samplers at most. Bypass ${third.label}.`);
  if (high.type !== "SamplerCustomAdvanced" && !addsNoise(high)) throw new Refusal(`${high.label} adds no noise. Turn add_noise on.`);
  if (last.value("end_at_step") < last.value("steps")) {
    throw new Refusal(`${last.label} stops before the last step. Set its end_at_step to 10000.`);
  }
  if (!low) return;
  if (low.type !== high.type) throw new Refusal(`${high.label} and ${low.label} share the steps. Make them nodes of one kind.`);
  const solvers = stage.map((node) => node.source("sampler")?.node ?? node);
  const differing = ["steps", "scheduler"].find((name) => name in high.inputs && !high.shares(name, low));
  if (differing || !(solvers[0] === solvers[1] || solvers[0].shares("sampler_name", solvers[1]))) {
    throw new Refusal(`${high.label} and ${low.label} become one sampler. Give them the same ${differing ?? "solver"}.`);
  }
  const handsOver = high.shares("end_at_step", low, "start_at_step") && high.value("return_with_leftover_noise") === "enable";
  if (high.type === "KSamplerAdvanced" && !handsOver) {
    throw new Refusal(`${low.label} must start at the step where ${high.label} ends, and get its leftover noise.`);
  }
}

/** What works on the samplers' result, apart from all behind samplers that add more clips by hand.
 * @param {Stage[]} stages @returns {{own: Node[], needless: Node[]}} those nodes, and the outputs of the added clips */
export function downstreamOf(stages) {
  const [[first]] = stages;
  const all = first.all.filter((node) => node.needs(first));
  const later = all.filter((node) => isSampler(node) && !stages.flat().includes(node));
  const own = all.filter((node) => !later.some((sampler) => node === sampler || node.needs(sampler)));
  if (later.length && !own.some(saves)) {
    const labels = later.map((node) => node.label).join(", ");
    throw new Refusal(`This clip goes on into other samplers, which would get the whole film: ${labels}. Bypass them first.`);
  }
  return { own, needless: all.filter((node) => isOutput(node.shown) && !own.includes(node)) };
}

/** @param {Node} node */
export const saves = (node) => isOutput(node.shown) && !node.type.startsWith("Preview");

/** Whether a stage starts from a latent of its own, and not from the result of another. @param {Stage} stage */
export const startsAfresh = ([sampler]) => !previous(sampler);

/** @param {Edit} edit @param {Node} sampler */
const solverOf = (edit, { shown }) =>
  edit.given(shown, "sampler") ?? output(edit.add("KSamplerSelect", shown, edit.taken(shown, "sampler_name")));

/** @param {Edit} edit @param {Node} sampler */
const guiderOf = (edit, { shown }) =>
  edit.given(shown, "guider") ?? output(edit.add("CFGGuider", shown, edit.taken(shown, "model", "positive", "negative", "cfg")));

/** Those of each sampler in the stage. @param {Edit} edit @param {Stage} stage @param {string[]} notes */
function sigmasOf(edit, stage, notes) {
  const [high, low] = stage;
  if ("sigmas" in high.inputs) return stage.map(({ shown }) => edit.given(shown, "sigmas"));
  if (ONE_LEVEL_FEWER.includes(high.value("sampler_name"))) {
    notes.push(`Basic Scheduler spaces the steps of ${high.value("sampler_name")} a little differently from KSampler.`);
  }
  const start = high.value("start_at_step") === 0 ? undefined : edit.given(high.shown, "start_at_step");
  /** @param {import("./make_long_editing.js").End} sigmas @param {any} step */
  const split = (sigmas, step) => {
    const node = edit.add("SplitSigmas", high.shown, { sigmas, step });
    return [output(node, 0), output(node, 1)];
  };
  const all = output(edit.add("BasicScheduler", high.shown, edit.taken(high.shown, "model", "scheduler", "steps")));
  const [first, second] = low ? split(all, edit.given(high.shown, "end_at_step")) : [all];
  return [start === undefined ? first : split(first, start)[1], second];
}

/** @param {Edit} edit @param {Stage} stage @param {string[]} notes @returns our sampler */
export function replaceStage(edit, stage, notes) {
  const [high, low] = stage;
  const old = high.shown;
  const shared = { latent_image: edit.given(old, "latent_image"), sampler: solverOf(edit, high) };
  const seed = edit.given(old, "seed") ?? edit.given(old, "noise_seed");
  let ours;
  if (high.type === "KSampler" || (!low && high.value("start_at_step") === 0)) {
    const kept = edit.taken(old, "model", "positive", "negative", "steps", "cfg", "scheduler", "denoise");
    ours = edit.add("TiARA_QueueSampler", old, { ...shared, ...kept, seed });
  } else {
    const [sigmas, low_noise_sigmas] = sigmasOf(edit, stage, notes);
    const noise = edit.given(old, "noise") ?? output(edit.add("RandomNoise", old, { noise_seed: seed }));
    const guiders = { guider: guiderOf(edit, high), low_noise_guider: low && guiderOf(edit, low) };
    ours = edit.add("TiARA_LongSampler", old, { ...shared, ...guiders, noise, sigmas, low_noise_sigmas });
  }
  const last = (low ?? high).shown;
  last.outputs.forEach((_, index) => edit.move(output(last, index), output(ours)));
  return ours;
}

/** A new seed on each run would leave nothing to reuse. @param {Edit} edit @param {Stage[]} stages @returns whether any was not fixed */
export function fixSeeds(edit, stages) {
  const seeding = stages.flat().flatMap((sampler) => sampler.upstream((_, name) => /^(noise|seed|noise_seed)$/.test(name)));
  /** @param {import("./make_long_editing.js").CanvasNode[]} nodes */
  const controls = (nodes) => nodes.flatMap((node) => widgetOf(node, "control_after_generate") ?? []);
  const old = controls(seeding.map((node) => node.shown));
  const varied = old.some((control) => control.value !== "fixed");
  for (const control of [...old, ...controls(edit.added)]) control.value = "fixed";
  return varied;
}

// @ts-check
// Decides what sets the film's length, and wires it, so that no two numbers have to be kept in step.

import { output, widgetOf } from "./make_long_editing.js";
import { lengthInput, loadsFrames } from "./make_long_samplers.js";

/**
 * @typedef {import("./make_long_reading.js").Node} Node
 * @typedef {import("./make_long_editing.js").Edit} Edit
 * @typedef {import("./make_long_editing.js").End} End
 * @typedef {{nodes: Node[], video?: Node, isTimed: boolean}} Timing  `nodes` make the sampler's inputs. `video` gives the
 * frames that the clip follows. `isTimed` is whether it follows anything in time: those, a sound, a camera path or tracks.
 */

const VIDEO_INPUT = /^((control|pose|face|source)_video|video|pixels)$/;
const TIMED_INPUT = /^(audio_encoder_output|camera_conditions|tracks)$/;
const LONGEST_START = 16; // frames. A longer piece of a video is there to be followed, not continued.

/** @param {Node} node */
const isCut = (node) => node.type === "ImageFromBatch" && !(node.value("length") <= LONGEST_START);

/** @param {Node} node @param {string} name */
const isFollowed = (node, name) => VIDEO_INPUT.test(name) || (node.type === "LTXVAddGuide" && name === "image");

/** @param {Node} sampler @returns {Timing} */
export function timingOf(sampler) {
  const nodes = sampler.upstream(
    (node, name) => !/^(ref|width|height|text|prompt)/.test(name) && (node.type !== "ImageFromBatch" || isCut(node)),
  );
  const followed = nodes
    .flatMap((node) => node.wired("IMAGE").filter((name) => isFollowed(node, name)).map((name) => node.wire(name)?.node))
    .flatMap((node) => node?.upstream((each) => nodes.includes(each) && each.type !== "ImageFromBatch") ?? []);
  const video = nodes.find(isCut) ?? followed.find(loadsFrames);
  const isTimed = nodes.some((node) => node.type === "LTXVAudioVAEEncode" || Object.keys(node.inputs).some((name) => TIMED_INPUT.test(name)));
  return { nodes, video, isTimed: isTimed || video !== undefined };
}

/** The inputs that hold the clip's length, apart from those that count frames or hand on another's. @param {Node[]} nodes */
function typedLengths(nodes) {
  return nodes.flatMap((node) => {
    const name = node.type === "RepeatImageBatch" ? "amount" : lengthInput(node);
    const from = name && node.source(name)?.node;
    const isDerived = from && from.upstream().some((each) => each.type === "GetImageSize" || lengthInput(each));
    return name && !isDerived && (node.type !== "ImageFromBatch" || isCut(node)) ? [{ node, name }] : [];
  });
}

/** LTX's schedule shifts with the size of its latent, which must stay one window's.
 * @param {Edit} edit @param {Timing} timing @param {any} length */
function keepSchedules(edit, { nodes, video }, length) {
  for (const node of nodes.filter((each) => /^(LTXVScheduler|ModelSamplingLTXV)$/.test(each.type))) {
    const path = node.upstream((each, name) => each.wired("LATENT").includes(name));
    const maker = path.find((each) => "width" in each.inputs && lengthInput(each));
    if (!maker) continue;
    const empty = output(edit.add("EmptyLTXVLatentVideo", node.shown, { ...edit.taken(maker.shown, "width", "height"), length }));
    const isGuided = path.some((each) => each.type === "LTXVAddGuide" && video && each.wire("image")?.node.upstream().includes(video));
    const withGuide = { samples1: empty, samples2: empty, dim: "t" }; // a guide video adds as many frames again
    edit.set(node.shown, { latent: isGuided ? output(edit.add("LatentConcat", node.shown, withGuide)) : empty });
  }
}

/** @param {Edit} edit @param {Timing} timing @param {{frames: End | number, fps?: End}} script @param {Node[]} sounds  that the video is saved with
 * @returns the sampler's `length`, or its `window` where the stock nodes must get the whole length. */
export function setLength(edit, timing, script, sounds) {
  const { nodes, video, isTimed } = timing;
  const frames = video ? output(edit.addIfUsed("GetImageSize", video.shown, { image: output(video.shown) }), 2) : script.frames;
  for (const { type, shown } of new Set([...nodes.filter(() => isTimed), ...sounds])) {
    if (type === "Video Slice" && video) edit.set(shown, { duration: 0 }); // which is all of it
    if (type === "TrimAudioDuration" && script.fps) {
      const seconds = { "values.a": frames, "values.b": script.fps, expression: "a / b" };
      edit.set(shown, { duration: output(edit.add("ComfyMathExpression", shown, seconds)) });
    }
  }
  if (!isTimed) return { length: frames };
  const lengths = typedLengths(nodes);
  const clip = lengths.find(({ name }) => name !== "amount");
  const window = clip && edit.given(clip.node.shown, clip.name);
  keepSchedules(edit, timing, window);
  for (const { node, name } of lengths) edit.set(node.shown, { [name]: isCut(node) ? widgetOf(node.shown, name)?.options.max : frames });
  return { window };
}

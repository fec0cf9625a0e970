// @ts-check
// Puts a Story with the graph's own prompt in the place of its text encoders.

import { ask } from "./host.js";
import { output } from "./make_long_editing.js";
import { Refusal } from "./make_long_reading.js";

/**
 * @typedef {import("./make_long_reading.js").Node} Node
 * @typedef {import("./make_long_editing.js").Edit} Edit
 * @typedef {{positive: Node, negative?: Node, guider: Node, script?: string, times: string}} Prompt  `script` is left out
 * where only a run can tell the text.
 */

export const SECONDS = 15;
const H3 = /^MiniMaxH3(Image|Reference)ToVideo$/;
const WITHOUT_STORY = /^(SVD_img2vid_Conditioning|EmptyMochiLatentVideo)$/;
const OURS = /^TiARA_(Story|PromptBlend)$/;

/** @param {Node} encoder */
const textInput = (encoder) => (H3.test(encoder.type) ? "prompt" : "text");

/** The node at the start of a conditioning, or one that leaves no text. @param {Node} node @param {string} name @returns {Node} */
function encoderOf(node, name) {
  const source = node.source(name);
  if (!source) throw new Refusal(`${node.label} has nothing on ${name}, so its prompt cannot be found.`);
  const from = source.node;
  if (from.type === "CLIPTextEncode" || from.type === "ConditioningZeroOut" || H3.test(from.type)) return from;
  const inputs = from.wired("CONDITIONING");
  const passedOn = inputs.length === 1 ? inputs[0] : inputs.find((each) => each === from.shown.outputs[source.slot].name);
  if (!passedOn) throw new Refusal(`Story takes the place of one CLIP Text Encode, but the prompt comes from ${from.label}. Replace that first.`);
  return encoderOf(from, passedOn);
}

/** The prompt as one scene, unless it has times of its own. @param {string} text @param {string} times */
async function scriptFor(text, times) {
  const fps = 24; // any will do for times in seconds
  const whole = `${times} ${text.trim()}`;
  if (!text.trim() || !(await ask("script", { script: whole, fps })).error) return whole;
  const timed = await ask("script", { script: text, fps });
  if (timed.retry) throw new Refusal("ComfyUI did not answer. Try again when it runs.");
  if (timed.error) throw new Refusal(`Story cannot read the prompt. ${timed.error}`);
  return text;
}

/** Undefined for a model that Story does not serve, or a graph that has its script already.
 * @param {Node} sampler @param {boolean} setsLength @returns {Promise<Prompt | undefined>} */
export async function findPrompt(sampler, setsLength) {
  if (sampler.upstream().some((node) => WITHOUT_STORY.test(node.type) || OURS.test(node.type))) return undefined;
  const guider = sampler.source("guider")?.node ?? sampler;
  const positive = encoderOf(guider, guider.type === "BasicGuider" ? "conditioning" : "positive");
  const negative = guider.wire("negative") && encoderOf(guider, "negative");
  if (positive.type === "ConditioningZeroOut") throw new Refusal(`${positive.label} leaves no prompt. Bypass it first.`);
  if (positive.wire("last_frame") && !positive.wire("first_frame")) {
    throw new Refusal(`Story takes a last frame only with a first. Connect one to ${positive.label}, or disconnect last_frame.`);
  }
  const [text, times] = [positive.value(textInput(positive)), setsLength ? `0s-${SECONDS}s:` : "0s:"];
  const script = text === undefined ? undefined : await scriptFor(text, times);
  return { positive, negative: negative?.type === "CLIPTextEncode" && negative !== positive ? negative : undefined, guider, script, times };
}

/** The last node on the model's way that can take it from Story: some patches read the prompt. @param {Node} node @param {Node} encoder @returns {Node} */
function modelTaker(node, encoder) {
  const from = node.source("model")?.node;
  return from?.needs(encoder) ? modelTaker(from, encoder) : node;
}

/** H3's encoder reads the pictures too, and its node makes the latent. @param {Edit} edit @param {Node} encoder */
function h3Inputs(edit, encoder) {
  const old = encoder.shown;
  const size = ["width", "height", "length"];
  const latent = output(edit.add("EmptyMiniMaxH3LatentAV", old, edit.taken(old, ...size)));
  edit.move(output(old, 1), latent);
  let pictures = edit.given(old, "first_frame");
  if (encoder.wire("last_frame")) {
    pictures = output(edit.add("BatchImagesNode", old, { "images.image0": pictures, "images.image1": edit.given(old, "last_frame") }));
  }
  const placed = [...size, "prompt", "first_frame", "last_frame"];
  return { latent, pictures, ...edit.taken(old, ...Object.keys(encoder.inputs).filter((name) => !placed.includes(name))) };
}

/** @param {Edit} edit @param {Prompt} prompt @param {Node[]} samplers @param {string[]} notes */
export function addStory(edit, { positive, negative, guider, script, times }, samplers, notes) {
  const [old, taker] = [positive.shown, modelTaker(guider, positive)];
  const story = edit.add("TiARA_Story", old, { model: edit.given(taker.shown, "model"), clip: edit.given(old, "clip"), script });
  story.setSize([Math.max(story.size[0], 520), Math.max(story.size[1], 640)]);
  edit.set(taker.shown, { model: output(story) });
  if (script === undefined) {
    const text = { string_a: times, string_b: edit.given(old, textInput(positive)), delimiter: " " };
    edit.set(story, { script: output(edit.add("StringConcatenate", old, text)) });
    notes.push(`The prompt is made by ${positive.source(textInput(positive))?.node.label}, so it stays on its wire. Unplug it from Story to write scenes.`);
  }
  if (script?.trim() === times) notes.push("The prompt is empty. Write one in Story before you run.");
  if (H3.test(positive.type)) edit.set(story, h3Inputs(edit, positive));
  const feeding = samplers.flatMap((sampler) => sampler.upstream());
  const others = positive.all.filter((node) => !feeding.includes(node)).map((node) => node.shown);
  edit.move(output(old), output(story, 1), others);
  if (negative) {
    edit.set(story, { negative: negative.value("text") ?? edit.given(negative.shown, "text") });
    edit.move(output(negative.shown), output(story, 2), others);
  }
  return story;
}

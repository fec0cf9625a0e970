// @ts-check
// "Make long", in the menu of a stock sampler or of a subgraph that holds one.

import { app } from "./host.js";
import { addDecodeLong, endingsOf, isDecoder } from "./make_long_decode.js";
import { asOneStep, output, show } from "./make_long_editing.js";
import { setLength, timingOf } from "./make_long_length.js";
import { readWorkflow, Refusal } from "./make_long_reading.js";
import { downstreamOf, fixSeeds, makesVideo, replaceStage, SAMPLERS, saves, stagesOf, startsAfresh } from "./make_long_samplers.js";
import { addStory, findPrompt, SECONDS } from "./make_long_story.js";

/**
 * @typedef {import("./make_long_editing.js").CanvasNode} CanvasNode
 * @typedef {import("./make_long_reading.js").Node} Node
 */

const MUTED = 2;
const FRAMES_WITHOUT_SCRIPT = 241;

/** @param {CanvasNode} node @returns {CanvasNode[]} */
const samplersIn = (node) => (node.subgraph ? node.subgraph.nodes.flatMap(samplersIn) : SAMPLERS.includes(node.type) ? [node] : []);

/** @param {CanvasNode} clicked */
async function chosenSampler(clicked) {
  const samplers = (await readWorkflow()).filter((node) => samplersIn(clicked).includes(node.shown));
  if (!samplers.length) throw new Refusal("This sampler is bypassed or muted. Turn it on first.");
  samplers.sort((a, b) => a.upstream().length - b.upstream().length);
  return samplers.find(makesVideo) ?? samplers[0];
}

/** Checks the new graph, and says what the user should know about it. @param {Node[]} before @param {CanvasNode} sampler */
async function review(before, sampler) {
  const after = await readWorkflow();
  const circular = after.some((node) => node.type === "TiARA_Story" && node.upstream().some((other) => other.needs(node)));
  if (circular) throw new Refusal("Story would set the length, but its own model, prompt or fps depends on the length. Part them first.");
  const notes = [];
  const ours = after.find((node) => node.shown === sampler);
  const savers = after.filter(saves);
  if (ours && after.some((node) => isDecoder(node) && node.needs(ours) && savers.some((saver) => saver.needs(node)))) {
    notes.push("VAE Decode stays, because other nodes work on its frames. It holds them all in memory, and blurs cuts.");
  }
  if (before.some((node) => node.type.startsWith("TextGenerate") && !node.shown.graph)) {
    notes.push("The prompt enhancer, which was off, is removed: it would rewrite the script's times.");
  }
  return notes;
}

/** Rewires the open workflow, or throws and leaves it as it was.
 * @param {CanvasNode} clicked @returns {Promise<string[]>} what to tell the user */
export async function makeLong(clicked) {
  const stages = stagesOf(await chosenSampler(clicked));
  const [[first]] = stages;
  const { own, needless } = downstreamOf(stages);
  const timing = timingOf(first);
  const prompt = await findPrompt(first, !timing.video);
  const decoders = own.filter(isDecoder);
  const endings = endingsOf(decoders);
  const creators = own.filter((node) => node.type === "CreateVideo");
  const sounds = creators.flatMap((node) => node.source("audio")?.node ?? []);

  return asOneStep(async (edit) => {
    const notes = [lengthNote(Boolean(timing.video), prompt)];
    const story = prompt && addStory(edit, prompt, stages.flat(), notes);
    if (story && endings.length) edit.set(story, edit.taken(endings[0].creator.shown, "fps"));
    const script = story ? { frames: output(story, 3), fps: output(story, 4) } : { frames: FRAMES_WITHOUT_SCRIPT };
    const length = setLength(edit, timing, script, sounds);
    const vae = decoders[0] && edit.given(decoders[0].shown, "vae");
    const samplers = stages.map((stage) => {
      const ours = replaceStage(edit, stage, notes);
      edit.set(ours, { vae, ...(startsAfresh(stage) ? length : {}) });
      return ours;
    });
    for (const ending of endings) addDecodeLong(edit, ending, first, script.fps);
    for (const node of needless) {
      node.shown.mode = MUTED;
      notes.push(`${node.label} is muted: it is for clips that were joined by hand.`);
    }
    if (fixSeeds(edit, stages)) notes.push("The seed is now fixed, so that a run samples only what you changed.");
    edit.finish();
    notes.push(...(await review(first.all, samplers[0])));
    await show(story ?? samplers[0]);
    return notes;
  });
}

/** @param {boolean} followsVideo @param {import("./make_long_story.js").Prompt} [prompt] */
function lengthNote(followsVideo, prompt) {
  if (followsVideo) return "The film is now as long as the whole video that it follows.";
  if (prompt?.script?.startsWith(prompt.times) === false) {
    return "The prompt's own times set the length: add scenes to Story's script. The graph's old length is that of one window.";
  }
  if (prompt) return `Story's script sets the length, now ${SECONDS} seconds. The graph's old length is that of one window.`;
  return `The film is now ${FRAMES_WITHOUT_SCRIPT} frames long. The graph's old length is that of one window.`;
}

/** @param {CanvasNode} node */
async function onClick(node) {
  const { toast } = app.extensionManager;
  try {
    const notes = await makeLong(node);
    toast.add({ severity: "success", summary: "Made long", detail: [...notes, "Undo brings the old graph back."].join("\n\n"), life: 20_000 });
  } catch (error) {
    toast.add({ severity: "warn", summary: "Make long changed nothing", detail: /** @type {Error} */ (error).message });
    if (!(error instanceof Refusal)) throw error;
  }
}

app.registerExtension({
  name: "TiARA.makeLong",
  /** @param {CanvasNode} node */
  getNodeMenuItems: (node) => (samplersIn(node).length ? [{ content: "Make long", callback: () => void onClick(node) }] : []),
});

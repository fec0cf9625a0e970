// @ts-check
// Story and Prompt Split: the script as a track and a list of scenes, with what earlier runs have made of them.

import { edit, editsVersion, failureOf, SETTINGS } from "./edits.js";
import { ask, isWired, urlOf, valuesOf } from "./host.js";
import { noticesUnder } from "./notices.js";
import { lastOutput } from "./outputs.js";
import { component, el, failure, hint, picture, titled } from "./panel.js";
import { progress, runsVersion, status } from "./progress.js";
import { graphVersion, queued } from "./queued.js";
import { stateClass, Track } from "./track.js";

/**
 * @typedef {import("./host.js").GraphNode} GraphNode
 * @typedef {import("./host.js").Values} Values
 * @typedef {import("./track.js").Scene} Scene
 * @typedef {import("./track.js").Lane} Lane
 * @typedef {{run: string, frame: number, saved: boolean}} Still
 * @typedef {{lanes: Lane[], stills: (Still | null)[], fps?: number}} Film
 */

const USUAL_FPS = 24;
const SEEDS = 1_000_000;
/** @type {Record<string, string>} */
const STATES = {
  reused: "The next run reuses its saved windows.",
  "partly reused": "The next run reuses some of its windows.",
  new: "The next run samples it.",
  unknown: "It is not known whether the next run reuses it.",
};

/** The line at fault among its neighbours. @param {string} script @param {Values} reply */
function marked(script, reply) {
  if (!reply.line) return [failure(reply)];
  const first = Math.max(1, reply.line - 1);
  const lines = script.split(/\r\n?|[\n\u2028\u2029]/).slice(first - 1, reply.line + 1);
  return lines.flatMap((text, index) => {
    const faulty = first + index === reply.line;
    const row = el("div", faulty ? "tiara-row tiara-faulty" : "tiara-row", hint(`${first + index}`), text.slice(0, 300));
    return faulty ? [row, failure(reply)] : [row];
  });
}

/** Shared text has no colour. @param {[string, string][]} parts @param {string[]} components */
const coloured = (parts, components) =>
  parts.flatMap(([name, text]) => {
    const index = components.indexOf(name);
    return [index < 0 ? el("span", "tiara-hint", text.trim()) : component(index, text.trim()), " "];
  });

/** @param {GraphNode} node @param {Values} settings @returns {Promise<Film>} */
async function filmOf(node, settings) {
  const sent = await queued(node);
  const reply = sent && (await ask("film", { ...settings, ...sent }));
  return reply?.lanes ? /** @type {Film} */ (reply) : { lanes: [], stills: [] };
}

/** @param {Scene} scene @param {number} index @param {string[]} components @param {Film} film @param {(() => void) | null} reroll */
function row(scene, index, components, film, reroll) {
  const text = el("span", "tiara-text", ...coloured(scene.parts, components), el("span", "tiara-flags", scene.flags));
  const states = [...new Set(film.lanes.flatMap((lane) => lane.scenes?.[index] ?? []))];
  const badges = states.map((state) => titled(el("span", `tiara-state ${stateClass(state)}`, state), STATES[state]));
  const tools = el("span", "tiara-tools", ...badges);
  if (reroll) {
    const button = titled(el("button", "", "Reroll"), "Gives this scene a new --seed.");
    tools.append(Object.assign(button, { ariaLabel: `Reroll scene ${index + 1}`, onclick: reroll }));
  }
  const still = film.stills[index];
  const url = still && urlOf(`still/${still.run}/${still.frame}?saved=${still.saved}`); // its picture changes once saved
  const gap = film.stills.some(Boolean) ? [el("span", "tiara-no-still")] : [];
  const stills = url ? [picture("tiara-still", url, `Scene ${index + 1} in the last run`)] : gap;
  return el("div", "tiara-row", hint(`${index + 1}`), ...stills, text, tools);
}

/** What the lanes' colours mean, and why any is not known. @param {Lane[]} lanes */
function key(lanes) {
  const states = new Set(lanes.flatMap((lane) => lane.windows.map(([, , state]) => state)));
  const badges = [...states].map((state) => el("span", `tiara-state ${stateClass(state)}`, state));
  const doubts = [...new Set(lanes.map((lane) => lane.doubt ?? ""))].filter(Boolean);
  const legend = el("div", "tiara-key", "Windows of the next run:", ...badges);
  return [...(badges.length ? [legend] : []), ...doubts.map((text) => el("div", "tiara-hint tiara-doubt", text))];
}

/** @type {import("./panel.js").View} */
export const timeline = {
  height: 190,
  grows: true,
  read(node) {
    const settings = valuesOf(node, SETTINGS);
    const fromRun = settings.script === undefined || isWired(node, "organized");
    return {
      ...settings,
      script: fromRun ? lastOutput(node).tiara_script?.[0] : settings.script,
      fixed: fromRun || isWired(node, "script"),
      lastFps: lastOutput(node).tiara_fps?.[0],
      versions: [graphVersion(), runsVersion(), editsVersion(), noticesUnder(node).length].join(),
    };
  },
  async draw({ fixed, lastFps, versions, ...settings }, node) {
    if (settings.script === undefined) return [hint("The script comes by wire. Its timeline appears after a run.")];
    if (!settings.script.trim()) return [hint("Type a script, and its timeline appears here.")];
    const film = await filmOf(node, settings);
    const fps = settings.fps || film.fps || lastFps || USUAL_FPS; // Story learns the model's in its first run
    const reply = await ask("script", { ...settings, fps });
    const refusal = failureOf(node);
    const refusals = refusal ? [failure({ error: refusal })] : [];
    if (reply.error) return [...refusals, ...marked(settings.script, reply)];

    /** @type {{scenes: Scene[], components: string[], notices: string[]}} */
    const { scenes, components, notices } = /** @type {any} */ (reply);
    const track = new Track(scenes, fps);
    const running = progress();
    const isSampling = running && film.lanes.some((lane) => lane.node === running.node);
    /** @param {number} index */
    const reroll = (index) =>
      fixed || !film.lanes.length ? null : () => edit(node, fps, { reroll: [index, Math.floor(Math.random() * SEEDS)] });
    return [
      track.bar(fixed ? null : (...move) => edit(node, fps, { move })),
      ...track.characters(),
      ...film.lanes.map((lane) => track.windows(lane)),
      ...(isSampling ? [track.stretches(running)] : []),
      track.scale(Boolean(settings.fps || lastFps)),
      ...(isSampling ? [status(running)] : key(film.lanes)),
      ...refusals,
      ...notices.filter((text) => !noticesUnder(node).includes(text)).map((text) => el("div", "tiara-notice", text)),
      ...scenes.map((scene, index) => row(scene, index, components, film, reroll(index))),
      el("div", "tiara-legend", ...coloured(components.map((name) => [name, name]), components)),
    ];
  },
};

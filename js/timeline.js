// @ts-check
// Story and Prompt Split: holds and transitions, with edges to drag. The server reads and rewrites the script.

import { ask, isWired, lastOutput, setValue, valuesOf } from "./host.js";
import { component, el, failure, hint } from "./panel.js";

/**
 * @typedef {import("./host.js").GraphNode} GraphNode
 * @typedef {import("./host.js").Values} Values
 * @typedef {{start: number, end: number, line: number, parts: [string, string][], flags: string, cut: boolean}} Prompt
 * @typedef {"start" | "end"} Edge
 * @typedef {(index: number, edge: Edge, frame: number) => Promise<void>} Move
 */

const SETTINGS = ["script", "fps", "transition", "seconds_per_prompt", "style", "components"];

const USUAL_FPS = 24;

/** What the script would be read with. Story learns the model's fps in its first run. @param {GraphNode} node */
export function settingsOf(node) {
  const values = valuesOf(node, SETTINGS);
  return values.fps === 0 ? { ...values, fps: lastOutput(node).tiara_fps?.[0] ?? USUAL_FPS } : values;
}

/** @param {number} frame @param {number} fps */
const seconds = (frame, fps) => `${+(frame / fps).toFixed(2)}s`;

/** @param {Prompt[]} prompts @param {number} fps @param {Move | null} move */
function track(prompts, fps, move) {
  const span = Math.max(1, prompts[prompts.length - 1].end) * 1.06; // with room to drag the last edge on
  const [bar, readout] = [el("div", "tiara-track"), el("span", "")];
  /** @param {HTMLElement} element @param {number} from @param {number} [to] */
  const place = (element, from, to) => {
    element.style.left = `${(100 * from) / span}%`;
    if (to !== undefined) element.style.width = `${(100 * (to - from)) / span}%`;
    return element;
  };

  /** @param {number} index @param {Edge} edge @param {Move} move */
  function handle(index, edge, move) {
    const origin = prompts[index][edge];
    const grip = place(el("div", `tiara-edge tiara-${edge}`), origin);
    Object.assign(grip, {
      tabIndex: 0,
      role: "slider",
      ariaLabel: `${edge} of prompt ${index + 1}`,
      ariaValueNow: origin,
    });
    grip.title = `${seconds(origin, fps)}, frame ${origin}. Drag, or use the arrow keys.`;
    grip.onpointerdown = (down) => {
      if (down.button) return;
      down.stopPropagation();
      grip.setPointerCapture(down.pointerId);
      let frame = origin;
      grip.onpointermove = (event) => {
        frame = Math.max(
          0,
          origin + Math.round(((event.clientX - down.clientX) / bar.getBoundingClientRect().width) * span),
        );
        place(grip, Math.min(frame, span));
        readout.textContent = `${seconds(frame, fps)}, frame ${frame}`;
      };
      grip.onpointerup = () => move(index, edge, frame);
      grip.onlostpointercapture = () => {
        grip.onpointermove = grip.onpointerup = null;
        readout.textContent = "";
        place(grip, origin);
      };
    };
    grip.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      event.stopPropagation();
      event.preventDefault();
      move(index, edge, origin + step * (event.shiftKey ? Math.round(fps) : 1));
    };
    return grip;
  }

  prompts.forEach(({ start, end, parts, cut }, index) => {
    const hold = place(el("div", "tiara-hold", `${index + 1}`), start, prompts[index + 1]?.cut ? prompts[index + 1].start : end);
    hold.title = parts.map(([, text]) => text).join("");
    bar.append(hold);
    if (index && !cut) bar.append(place(el("div", "tiara-transition"), prompts[index - 1].end, start));
    if (move) bar.append(handle(index, "start", move), handle(index, "end", move));
  });
  const last = prompts[prompts.length - 1].end;
  return [bar, el("div", "tiara-scale", "0s", readout, `${seconds(last, fps)}, ${last + 1} frames`)];
}

/** The line at fault among its neighbours. @param {string} script @param {Values} reply */
function marked(script, reply) {
  if (!reply.line) return [failure(reply)];
  const first = Math.max(1, reply.line - 1);
  const lines = script.split(/\r\n?|[\n\u2028\u2029]/).slice(first - 1, reply.line + 1);
  return lines.flatMap((text, index) => {
    const faulty = first + index === reply.line;
    const row = el(
      "div",
      faulty ? "tiara-row tiara-faulty" : "tiara-row",
      hint(`${first + index}`),
      text.slice(0, 300),
    );
    return faulty ? [row, failure(reply)] : [row];
  });
}

/** @param {Prompt} prompt */
const flagged = ({ flags }) => el("span", "tiara-hint", flags);

/** @type {WeakMap<GraphNode, string>} */
const focused = new WeakMap();

/** @type {import("./panel.js").View} */
export const timeline = {
  height: 190,
  grows: true,
  read(node) {
    const settings = settingsOf(node);
    const fromRun = settings.script === undefined || isWired(node, "organized");
    const script = fromRun ? lastOutput(node).tiara_script?.[0] : settings.script;
    return { ...settings, script, fixed: fromRun || isWired(node, "script") };
  },
  async draw({ fixed, ...settings }, node) {
    if (settings.script === undefined || settings.fps === undefined) {
      return [
        hint(
          settings.fps
            ? "The script comes by wire. Its timeline appears after a run."
            : "fps comes by wire, so times are not known yet.",
        ),
      ];
    }
    if (!settings.script.trim()) return [hint("Type a script, and its timeline appears here.")];
    const reply = await ask("script", settings);
    if (reply.error) return marked(settings.script, reply);

    /** @type {Move} */
    const move = async (index, edge, frame) => {
      const moved = await ask("script", { ...settings, move: [index, edge, frame] });
      if (moved.error || settingsOf(node).script !== settings.script) return; // typing wins
      focused.set(node, `${edge} of prompt ${index + 1}`);
      setValue(node, "script", moved.script);
    };
    const drawn = track(reply.prompts, settings.fps, fixed ? null : move);
    const grip = drawn[0].querySelector(`[aria-label="${focused.get(node)}"]`);
    focused.delete(node);
    if (grip instanceof HTMLElement) setTimeout(() => grip.focus({ preventScroll: true }));
    /** Shared text has no colour. @param {[string, string][]} parts */
    const coloured = (parts) =>
      parts.flatMap(([name, text]) => {
        const index = reply.components.indexOf(name);
        return [index < 0 ? el("span", "tiara-hint", text.trim()) : component(index, text.trim()), " "];
      });
    return [
      ...drawn,
      ...reply.notices.map((/** @type {string} */ text) => el("div", "tiara-notice", text)),
      ...reply.prompts.map((/** @type {Prompt} */ prompt, /** @type {number} */ index) =>
        el("div", "tiara-row", hint(`${index + 1}`), el("span", "", ...coloured(prompt.parts), flagged(prompt))),
      ),
      el("div", "tiara-legend", ...coloured(reply.components.map((/** @type {string} */ name) => [name, name]))),
    ];
  },
};

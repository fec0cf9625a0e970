// @ts-check
// The timeline's picture: holds and transitions with edges to drag, and under them characters and windows.

import { el, titled } from "./panel.js";
import { previewOf } from "./progress.js";

/**
 * @typedef {"start" | "end"} Edge
 * @typedef {object} Scene
 * @property {number} start
 * @property {number} end
 * @property {Record<Edge, [number, number][]>} limits of an edge: with one that it touches, and alone
 * @property {[string, string][]} parts
 * @property {string} flags
 * @property {boolean} cut
 * @property {number | null} picture
 * @property {string[]} characters
 *
 * @typedef {object} Lane a sampler
 * @property {string} node
 * @property {[start: number, stop: number, state: string][]} windows
 * @property {(string | null)[]} [scenes] the state of each
 * @property {string} [doubt]
 *
 * @typedef {(index: number, edge: Edge, by: number, alone: boolean) => void} Move
 */

const MAX_CHARACTER_LANES = 6;

/** @param {number} frame @param {number} fps */
const seconds = (frame, fps) => `${+(frame / fps).toFixed(2)}s`;

/** @param {string} state */
export const stateClass = (state) => `tiara-${state.replace(" ", "-")}`;

export class Track {
  /** @param {Scene[]} scenes @param {number} fps */
  constructor(scenes, fps) {
    this.scenes = scenes;
    this.fps = fps;
    this.last = scenes[scenes.length - 1].end;
    this.span = Math.max(1, this.last) * 1.06; // with room to drag the last edge on
    this.readout = el("span", "tiara-readout");
  }

  /** @param {HTMLElement} element @param {number} from @param {number} [to] */
  place(element, from, to) {
    element.style.left = `${(100 * from) / this.span}%`;
    if (to !== undefined) element.style.width = `${(100 * (to - from)) / this.span}%`;
    return element;
  }

  /** @param {number} index @param {Edge} edge @param {Move} move */
  grip(index, edge, move) {
    const { [edge]: origin, limits } = this.scenes[index];
    const neighbour = edge === "start" ? this.scenes[index - 1]?.end : this.scenes[index + 1]?.start;
    const grip = this.place(el("div", `tiara-edge tiara-${edge}`), origin);
    /** @param {number} frame */
    const time = (frame) => `${seconds(frame, this.fps)}, frame ${frame}`;
    Object.assign(grip, {
      tabIndex: 0,
      role: "slider",
      ariaLabel: `${edge} of prompt ${index + 1}`,
      ariaValueNow: origin,
      title: `${time(origin)}. Drag, or use the arrow keys.${neighbour === origin ? " Hold Alt to part the two edges." : ""}`,
    });
    grip.onpointerdown = (down) => {
      if (down.button) return;
      down.stopPropagation();
      grip.setPointerCapture(down.pointerId);
      const other = edge === "start" ? grip.previousElementSibling : grip.nextElementSibling;
      const grips = neighbour === origin && !down.altKey && other instanceof HTMLElement ? [grip, other] : [grip];
      const [first, last] = limits[edge][+down.altKey];
      const width = grip.parentElement?.getBoundingClientRect().width ?? 1;
      let frame = origin;
      grip.onpointermove = ({ clientX }) => {
        frame = Math.max(first, Math.min(last, origin + Math.round(((clientX - down.clientX) / width) * this.span)));
        for (const each of grips) this.place(each, Math.min(frame, this.span));
        this.readout.textContent = time(frame);
      };
      grip.onpointerup = () => frame !== origin && move(index, edge, frame - origin, down.altKey);
      grip.onlostpointercapture = () => {
        grip.onpointermove = grip.onpointerup = null;
        this.readout.textContent = "";
      };
      grip.onpointercancel = () => grips.forEach((each) => this.place(each, origin));
    };
    grip.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      event.stopPropagation();
      event.preventDefault();
      move(index, edge, step * (event.shiftKey ? Math.round(this.fps) : 1), event.altKey);
    };
    return grip;
  }

  /** Where a scene is last seen alone. Nothing blends into a cut. @param {number} index */
  endOf(index) {
    const next = this.scenes[index + 1];
    return next?.cut ? next.start : this.scenes[index].end;
  }

  /** @param {Move | null} move */
  bar(move) {
    const bar = el("div", "tiara-track");
    this.scenes.forEach(({ start, parts, cut, picture }, index) => {
      const hold = el("div", "tiara-hold", `${index + 1}`);
      if (picture) hold.append(titled(el("span", "tiara-picture", `${picture}`), `Starts on picture ${picture}`));
      bar.append(this.place(titled(hold, parts.map(([, text]) => text).join("")), start, this.endOf(index)));
      if (index && cut) bar.append(this.place(titled(el("div", "tiara-cut"), "Cut"), start));
      else if (index) bar.append(this.place(el("div", "tiara-transition"), this.scenes[index - 1].end, start));
    });
    if (move) this.scenes.forEach((_, index) => bar.append(this.grip(index, "start", move), this.grip(index, "end", move)));
    return bar;
  }

  /** A lane for each, over the scenes that it is in. */
  characters() {
    const names = [...new Set(this.scenes.flatMap((scene) => scene.characters))];
    return names.slice(0, MAX_CHARACTER_LANES).map((name, colour) => {
      /** @param {number} index */
      const isIn = (index) => this.scenes[index]?.characters.includes(name);
      const lane = el("div", "tiara-lane tiara-character");
      let from = 0;
      this.scenes.forEach(({ start }, index) => {
        if (!isIn(index - 1)) from = start;
        if (!isIn(index) || isIn(index + 1)) return;
        const stretch = titled(el("div", `tiara-colour-${colour % 5}`, `@${name}`), `@${name}`);
        lane.append(this.place(stretch, from, this.endOf(index)));
      });
      return lane;
    });
  }

  /** The gaps between them are the joins. @param {Lane} lane */
  windows(lane) {
    const windows = lane.windows.map(([start, stop, state], index) => {
      const title = `Window ${index + 1}, ${seconds(start, this.fps)}-${seconds(stop, this.fps)}: ${state}`;
      return this.place(titled(el("div", `tiara-window ${stateClass(state)}`), title), start, stop);
    });
    return el("div", "tiara-lane tiara-windows", ...windows);
  }

  /** @param {import("./progress.js").Progress} progress */
  stretches(progress) {
    const previews = (progress.stretches ?? []).map((own) => this.place(previewOf(progress, own, ""), own[1], own[2]));
    return el("div", "tiara-lane tiara-stretches", ...previews);
  }

  /** @param {boolean} knowsFps */
  scale(knowsFps) {
    const frames = knowsFps ? `, ${this.last + 1} frames` : "";
    return el("div", "tiara-scale", "0s", this.readout, seconds(this.last, this.fps) + frames);
  }
}

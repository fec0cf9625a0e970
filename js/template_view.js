// @ts-check
// ComfyUI zooms out until a whole template is in view, where no text can be read. Ours open on their note and script.

import { app } from "./host.js";

/** @type {{scale: number, offset: number[]} | undefined} */
let view;

app.registerExtension({
  name: "TiARA.templateView",
  /** @param {{extra?: Record<string, any>}} workflow */
  beforeConfigureGraph({ extra }) {
    view = extra?.tiara_template ? extra.ds : undefined;
    delete extra?.tiara_template; // from now on it is the user's workflow, with the user's view
  },
  afterConfigureGraph() {
    if (!view) return;
    Object.assign(app.canvas.ds, { scale: view.scale, offset: [...view.offset] });
    app.canvas.setDirty(true, true);
  },
});

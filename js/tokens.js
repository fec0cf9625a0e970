// @ts-check
// Prompt Align: the token table. Tokens depend on the text encoder, so it comes from the last run.

import { lastOutput } from "./outputs.js";
import { component, el, hint } from "./panel.js";

/** @param {[string, string[][]]} table an encoder's name, and its rows under a heading */
function tableOf([encoder, [heading, ...rows]]) {
  const names = [...new Set(rows.map((row) => row[1]))];
  const body = rows
    .filter((row) => row[2] !== "-")
    .map((row) =>
      el(
        "tr",
        "",
        ...row.map((cell, column) => el("td", "", column === 1 ? component(names.indexOf(cell), cell) : cell)),
      ),
    );
  const head = el("tr", "", ...heading.map((cell) => el("th", "", cell)));
  return el("table", "", el("caption", "tiara-hint", `${encoder} tokens, from the last run`), head, ...body);
}

/** @type {import("./panel.js").View} */
export const tokens = {
  height: 130,
  grows: true,
  read: (node) => ({ tables: lastOutput(node).tiara_tokens }),
  draw: async ({ tables }) => tables?.map(tableOf) ?? [hint("The token table appears after a run.")],
};

// Commands to paste into a shell.

import { hint, html } from "./dom.js";

// `access` says what the service could not put into the command itself.
export const command = (line, access) => [
  html("div", { class: "command" },
    html("code", {}, line.split(/(--\w+)/).map((part, i) => (i % 2 ? html("span", {}, part) : part))),
    navigator.clipboard && html("button", { class: "copy" }, "Copy")),
  access.endpoint === null && hint("Add --connect with the address of a gateway."),
  access.needs_keys && hint("It needs an admin's keys, in STREAMCL_KEY and STREAMCL_SERVER_KEY."),
];

export function copy({ target }) {
  if (!target.matches(".copy")) return;
  getSelection().selectAllChildren(target.previousSibling);
  navigator.clipboard.writeText(target.previousSibling.textContent);
}

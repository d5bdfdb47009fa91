// The dashboard changes nothing. Where an action is due, it shows the command.

import { h, hasInvisible } from "./dom.js";

// Quotes one argument for bash or zsh, in characters that can all be seen.
export function quote(argument) {
  if (/^[\w@%+:,./-]+$/.test(argument)) return argument;
  if (!hasInvisible(argument) && !/['\\\n]/.test(argument)) return `'${argument}'`;
  const escape = (byte) => (/[\w ./:-]/.test(String.fromCharCode(byte)) ? String.fromCharCode(byte) : `\\x${byte.toString(16).padStart(2, "0")}`);
  return `$'${Array.from(new TextEncoder().encode(argument), escape).join("")}'`;
}

// A named operator's directory is theirs to know: their commands take it from IRCA_DATA.
export function command(summary, verb, ...operands) {
  const data = summary?.data_dir ? ["--data", summary.data_dir] : [];
  const rest = operands.some((operand) => operand.startsWith("-")) ? [...data, "--", ...operands] : [...operands, ...data];
  const line = ["irca", verb, ...rest.map(quote)].join(" ");
  return h("div", { class: "command" }, h("code", {}, line), h("button", { type: "button", "data-copy": line, "aria-label": `Copy irca ${verb}` }, "Copy"));
}

export async function copy(button) {
  getSelection().selectAllChildren(button.previousSibling);
  try {
    await navigator.clipboard.writeText(button.dataset.copy);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected"; // browsers lend the clipboard only to HTTPS and loopback
  }
}

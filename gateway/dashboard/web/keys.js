// Shortcuts. All else is links, which Tab and Enter reach.

const focusable = () => [...(document.activeElement.closest("#panel") ?? document.getElementById("view")).querySelectorAll("a:not([tabindex]), button, summary")];

function move(by) {
  const all = focusable();
  all[all.indexOf(document.activeElement) + by]?.focus();
}

const shortcuts = new Map([
  ["/", () => document.getElementById("search")?.focus()],
  ["j", () => move(1)],
  ["k", () => move(-1)],
]);

export function listenToKeys() {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target instanceof HTMLInputElement) {
      if (event.key === "Enter" || event.key === "Escape") document.getElementById("view").focus();
    } else if (shortcuts.has(event.key)) {
      event.preventDefault();
      shortcuts.get(event.key)();
    } else {
      [...document.querySelectorAll("a[aria-keyshortcuts]")].find((a) => a.ariaKeyShortcuts === event.key)?.click();
    }
  });
}

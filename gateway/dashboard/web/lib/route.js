// The fragment holds all that the reader chose: #VIEW?name=value, of which "open" names a panel.

export function route() {
  const [view, query] = location.hash.slice(1).split("?");
  return { view, ...Object.fromEntries(new URLSearchParams(query)) };
}

export function href({ view, ...query }) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#${view ?? ""}${search && "?"}${search}`;
}

// The current view, with some choices changed.
export const here = (changes) => href({ ...route(), ...changes });

// The current view with a panel open on one thing, or on a caller and a thing.
export const panel = (open, name, by) => here({ open, name, by });

// Numbers and times as people read them.

export const number = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 1 ? 2 : n < 10 ? 1 : 0 });

export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

export const perMinute = (n, seconds) => number((n * 60) / seconds);

export function duration(ms) {
  if (ms === undefined) return "–";
  if (ms < 1000) return `${number(ms)} ms`;
  if (ms < 120e3) return `${number(ms / 1e3)} s`;
  return ms < 7200e3 ? `${Math.round(ms / 60e3)} min` : `${Math.round(ms / 3600e3)} h`;
}

export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

// Date drops all below a millisecond, and many calls take less.
export function between(start, end) {
  const whole = (time) => Date.parse(time.replace(/\.\d+/, ""));
  const fraction = (time) => 1000 * Number(/\.\d+/.exec(time) ?? 0);
  return whole(end) - whole(start) + fraction(end) - fraction(start);
}

export const words = (name) => name.replaceAll("_", " ");

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

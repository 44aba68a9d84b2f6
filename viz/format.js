// Numbers and names as people read them.

/**
 * @param {number} amount
 * @param {number} step
 * @param {string[]} units
 */
function scaled(amount, step, units) {
  let unit = 0;
  for (; amount >= step && unit < units.length - 1; ++unit) amount /= step;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${units[unit]}`;
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  return scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
}

/** @param {number} flops */
export function formatFlops(flops) {
  return scaled(flops, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
}

/** @param {number} microseconds */
export function formatTime(microseconds) {
  return scaled(microseconds * 1000, 1000, ["ns", "µs", "ms", "s"]);
}

/** @param {number} share */
export function formatShare(share) {
  return share > 0 && share < 0.01 ? "<1%" : `${Math.round(share * 100)}%`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * "float32[1, 3]" as "1×3", "float32[3]" as "[3]", and a scalar by its element type.
 * @param {string} type
 */
export function shortType(type) {
  const sizes = /^\w+\[(.+)\]$/.exec(type);
  if (!sizes) return type.replace("[]", "");
  return sizes[1].includes(",") ? sizes[1].replaceAll(", ", "×") : `[${sizes[1]}]`;
}

/**
 * A region's name as its outer scopes and the rest: "main." and "if0.then". Long scopes become "…", since the frames
 * around it show them.
 * @param {string} name
 */
export function splitName(name) {
  const longest = 16;
  const words = name.split(".");
  const saysLittle = /^(then|else|cond|body|part\d+)$/.test(words[words.length - 1]);
  const own = words.slice(saysLittle ? -2 : -1).join(".");
  return [name.length > longest && own !== name ? "…" : name.slice(0, -own.length), own];
}

/**
 * A long path loses its outer modules, since paths differ at their ends: "…/self_attn/q_proj/*".
 * @param {string} name
 */
export function shortPath(name) {
  const longest = 26;
  const slash = name.indexOf("/", name.length - longest + 1);
  return name.length > longest && slash > 0 && slash < name.length - 2 ? `…${name.slice(slash).replace(/^\/\//, "/")}` : name;
}

/**
 * Gathers names into families such as "present.*", as plan::find_families does. Members are positions in `names`.
 * @param {string[]} names
 * @returns {{name: string, members: number[]}[]}
 */
export function familiesOf(names) {
  const smallest = 4;
  const stems = names.map((name) => /^[^]*?[._/](?=\d)/.exec(name)?.[0]);
  /** @type {Map<string | undefined, number[]>} */
  const byStem = new Map(stems.map((stem) => [stem, []]));
  stems.forEach((stem, i) => stem && byStem.get(stem)?.push(i));
  return stems.flatMap((stem, i) => {
    const members = byStem.get(stem) ?? [];
    if (members.length < smallest) return [{name: names[i], members: [i]}];
    return members[0] === i ? [{name: `${stem}*`, members}] : [];
  });
}

/** @param {number[]} numbers */
export function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

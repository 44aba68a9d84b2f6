// Small labels that the picture and the panel share.

import {element} from "viz/dom.js";
import {counted, formatBytes, sum} from "viz/format.js";
import {data} from "viz/model.js";

/** theme.css has this many for devices other than the cpu. */
const COLOURS = 5;

/**
 * The class that gives an element the device's colour.
 * @param {number} device
 */
export function colourOf(device) {
  return `device-${device === 0 ? 0 : 1 + ((device - 1) % COLOURS)}`;
}

/**
 * Colour never says it alone.
 * @param {number} device
 */
export function deviceTag(device) {
  return element("span", `tag device ${colourOf(device)}`, data.devices[device].name);
}

/**
 * Their bytes in all. Where some size is not known, their number.
 * @param {Transfer[]} transfers
 */
export function sizeOf(transfers) {
  const sizes = transfers.map((transfer) => data.values[transfer.value].bytes ?? NaN);
  return Number.isNaN(sum(sizes)) ? counted(transfers.length, "value") : formatBytes(sum(sizes));
}

/**
 * Gives text such as "16 tensors, 18 MiB", or where a size is open, "16 tensors of float32[past + 1, 64]".
 * @param {number[]} values
 * @param {(type: string) => string} spell
 */
export function describeFamily(values, spell = (type) => type) {
  const bytes = sum(values.map((value) => data.values[value].bytes ?? NaN));
  const count = counted(values.length, "tensor");
  if (!Number.isNaN(bytes)) return `${count}, ${formatBytes(bytes)}`;
  const [first, ...others] = new Set(values.map((value) => data.values[value].type));
  return first.includes("[") ? `${count}${others.length > 0 ? ", such as" : " of"} ${spell(first)}` : count;
}

/** @param {Transfer[]} transfers */
export function transferTag(transfers) {
  if (transfers.length === 0) return null;
  const tag = element("span", "tag transfer", `⇄ ${sizeOf(transfers)}`);
  const lines = transfers.map(
    ({value, from, to}) => `${data.values[value].name}: ${data.devices[from].name} → ${data.devices[to].name}`,
  );
  tag.title = lines.join("\n");
  return tag;
}

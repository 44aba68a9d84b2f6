// How each item looks: as a card, or as the frame around what is inside it.

import {MOST_PORTS} from "viz/arrange.js";
import {FEWEST_FLOPS_SHOWN, costOf, describeCost, shareOf, summarize} from "viz/costs.js";
import {element} from "viz/dom.js";
import {counted, formatShare, formatTime, shortType, splitName} from "viz/format.js";
import {
  conditionOf,
  contentsOf,
  controlOf,
  data,
  holdsSteps,
  isLoop,
  itemOfNode,
  nameOf,
  operationsIn,
  ports,
  regionsIn,
} from "viz/model.js";
import {deviceWithin} from "viz/placement.js";
import {colourOf, describeFamily, deviceTag, transferTag} from "viz/tags.js";
import {heatOf, isSkipped, timeOf, totalTime, tripsOf} from "viz/trace.js";

/** @typedef {import("viz/placement.js").Placement} Placement */

/**
 * These are the classes of the cards that are neither regions nor stacked.
 * @type {Partial<Record<Item["kind"], string>>}
 */
const LOOKS = {module: "part", group: "loose"};

/**
 * Whether it is a module, or stands beside modules.
 * @param {Item} item
 */
function isPart(item) {
  return item.kind === "module" || item.kind === "group";
}

/**
 * Its time if a run was traced, and otherwise its size.
 * @param {Item} item
 */
function figureOf(item) {
  if (isSkipped(item)) return data.trace ? "not run" : "never runs";
  if (!item.sheet) return "";
  if (data.trace && regionsIn(item).length > 0)
    return `${formatTime(timeOf(item))} · ${formatShare(totalTime > 0 ? timeOf(item) / totalTime : 0)}`;
  return describeCost(operationsIn(item)) || counted(operationsIn(item).length, "node");
}

/** @param {Item} item */
function loopNote(item) {
  const isCosted = isLoop(item) && !data.trace && costOf(item) >= FEWEST_FLOPS_SHOWN;
  return isCosted && element("span", "figure", "costs per iteration");
}

/**
 * Gives the start of its name, which says less, and the rest.
 * @param {Item} item
 */
function titleOf(item) {
  if (item.module) return ["", item.module.name];
  if (item.kind === "group" || item.kind === "shapes") return [nameOf(item), ""];
  return item.kind === "page" ? nameOf(item).split(/(?<= )/) : splitName(nameOf(item));
}

/**
 * Gives the line that says what a card does: its condition, its iterations or its ops.
 * @param {Item} item
 */
function summaryOf(item) {
  if (controlOf(item) && !tripsOf(item)) return element("div", "line test", element("code", "name", conditionOf(item)));
  return element("div", "line summary", element("span", "quiet name", tripsOf(item) || summarize(operationsIn(item))));
}

/** @param {Item} item */
function verdictOf(item) {
  const decided = controlOf(item)?.decided ?? null;
  return decided !== null && element("span", "tag decided", `always ${decided}`);
}

/**
 * @param {Item} item
 * @param {boolean} isOpen
 */
function heading(item, isOpen) {
  const toggle = item.sheet && element("span", "toggle", isOpen ? "−" : "+");
  if (toggle) toggle.title = isOpen ? "Fold" : "Open";
  const [scopes, own] = titleOf(item);
  const contents = isOpen ? "" : contentsOf(item);
  const name = contents
    ? element("b", "name contents", contents, element("span", "scopes", ` ${own}`))
    : element("b", "name", element("span", own ? "scopes" : "quiet", scopes), own);
  const repeats = item.module && item.subject > 1 && element("span", "tag repeats", `×${item.subject}`);
  return element("div", "heading", name, repeats, toggle);
}

/**
 * @param {Item} item
 * @param {Placement} placement
 */
function groupCard(item, placement) {
  const devices = placement.devicesOf(item);
  const kind = item.kind === "region" ? data.regions[item.subject].kind : (LOOKS[item.kind] ?? "folded");
  const inner = item.kind === "region" || isPart(item) ? null : transferTag(placement.arrivingAt(item));
  const card = element(
    "div",
    `card group ${kind} ${item.sheet ? "" : "empty"} ${devices.length === 1 ? colourOf(devices[0]) : ""}`,
    heading(item, false),
    summaryOf(item),
    element("div", "line", ...devices.map(deviceTag), verdictOf(item) || element("span", "figure", figureOf(item))),
    inner,
  );
  if (data.trace) card.style.setProperty("--heat", String(heatOf(item)));
  if (item.module) card.style.setProperty("--share", String(shareOf(operationsIn(item)) || 0));
  return card;
}

/**
 * @param {number} id
 * @param {Placement} placement
 */
function nodeCard(id, placement) {
  const {op, name, outputs, blocks} = data.nodes[id];
  const wanted = placement.wantedFor(id);
  const device = deviceWithin(id, wanted);
  const detail =
    blocks.length > 0
      ? counted(operationsIn(itemOfNode[id]).length, "node")
      : shortType(data.values[outputs[0]]?.type ?? "");
  return element(
    "div",
    `card node ${colourOf(device)}`,
    element("div", "line", element("b", "name", op), device !== wanted && deviceTag(device)),
    element("div", "line summary", element("span", "quiet name", name), element("span", "figure", detail)),
  );
}

/**
 * @param {string} name
 * @param {number[]} values These are one value, or a family.
 */
function valueLine(name, values) {
  const detail = values.length > 1 ? describeFamily(values, shortType) : shortType(data.values[values[0]].type);
  const figure = element("span", "figure", detail);
  figure.title = detail;
  return element("div", "line", element("b", "name", name), figure);
}

/** @param {"inputs" | "outputs"} kind */
function portsCard(kind) {
  const all = ports[kind];
  const shown = all.slice(0, all.length > MOST_PORTS ? MOST_PORTS - 1 : MOST_PORTS);
  const valueAt = (/** @type {number} */ member) => data[kind][member];
  const lines = shown.map(({name, members}) => valueLine(name, members.map(valueAt)));
  const rest = all.length === 0 ? `no ${kind}` : all.length > shown.length && `and ${all.length - shown.length} more`;
  return element("div", "card ports", ...lines, rest && element("div", "line", rest));
}

/** @param {Item} item */
function shapesCard(item) {
  const count = element("span", "quiet", counted(operationsIn(item).length, "node"));
  return element("div", "card empty", heading(item, false), element("div", "line summary", count));
}

/**
 * @param {Item} item
 * @param {Placement} placement
 */
export function cardOf(item, placement) {
  switch (item.kind) {
    case "inputs":
    case "outputs":
      return portsCard(item.kind);
    case "value":
      return element("div", "card value", valueLine(nameOf(item), [item.subject]));
    case "shapes":
      return shapesCard(item);
    case "node":
      return nodeCard(item.subject, placement);
    default:
      return groupCard(item, placement);
  }
}

/**
 * An If or a loop bears the tag of what it reads itself, such as its predicate.
 * @param {Item} item
 * @param {Placement} placement
 */
export function frameOf(item, placement) {
  const devices = holdsSteps(item) ? [] : placement.devicesOf(item);
  const own = placement
    .arrivingAt(item)
    .filter(({readers}) => item.kind === "control" && readers.includes(item.subject));
  const trips = tripsOf(item);
  const header = element(
    "div",
    "header",
    heading(item, true),
    (item.kind === "region" || isPart(item)) && element("span", "figure", figureOf(item)),
    loopNote(item),
    trips && element("span", "tag trips", `↻ ${trips}`),
    transferTag(own),
    ...devices.map(deviceTag),
  );
  return element("div", `frame ${item.kind} ${devices.length === 1 ? colourOf(devices[0]) : ""}`, header);
}

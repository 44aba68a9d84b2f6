// The model's data, and the ways to look things up in it. Nothing here changes once the page has loaded.

import {byId} from "viz/dom.js";
import {familiesOf, sum} from "viz/format.js";

/** @type {Data} */
export const data = JSON.parse(byId("data").textContent ?? "");

/** @type {Item[]} */
export const itemOfRegion = [];
/** @type {Item[]} By node id: its own item, or that of the node which holds it whole. */
export const itemOfNode = [];
/** @type {(number | undefined)[]} By node id. Control nodes that cut their scope are in none. */
export const regionOfNode = [];
/** @type {(number | undefined)[]} By value id: the node that gives it, or whose block it is a parameter of. */
export const makerOf = [];
/** @type {number[][]} By value id. */
export const readersOf = data.values.map(() => []);
/** @type {Item[]} */
export const allModules = [];
/** @type {Map<Item, number[]>} */
const regionsBelow = new Map();

/** These are the lines of the cards for the model's inputs and outputs. */
export const ports = {
  inputs: familiesOf(data.inputs.map((value) => data.values[value].name)),
  outputs: familiesOf(data.outputNames),
};

const outermost = data.root.sheet?.items ?? [];
export const inputsItem = outermost[0];
export const outputsItem = outermost[outermost.length - 1];

/**
 * The item, and then each that is around it.
 * @param {Item | undefined} item
 */
export function lineage(item) {
  const items = [];
  for (; item; item = item.parent) items.push(item);
  return items;
}

/**
 * The node, and all that are inside its blocks.
 * @param {number} node
 * @returns {number[]}
 */
export function withInnerNodes(node) {
  return [node, ...data.nodes[node].blocks.flatMap((block) => block.nodes.flatMap(withInnerNodes))];
}

/**
 * The regions that the item shows. A node, and a page of nodes, show none.
 * @param {Item} item
 */
export function regionsIn(item) {
  return regionsBelow.get(item) ?? [];
}

/**
 * The nodes that the item shows, without the control nodes.
 * @param {Item} item
 * @returns {number[]}
 */
export function operationsIn(item) {
  if (item.kind !== "node") return item.sheet?.items.flatMap(operationsIn) ?? [];
  return withInnerNodes(item.subject).filter((node) => data.nodes[node].blocks.length === 0);
}

/**
 * The size of the constants that these nodes read, each counted once.
 * @param {number[]} nodes
 */
export function weightBytes(nodes) {
  const values = [...new Set(nodes.flatMap((node) => data.nodes[node].inputs))].map((id) => data.values[id]);
  return sum(values.map((value) => (value?.constant === undefined ? 0 : (value.bytes ?? 0))));
}

/**
 * Whether its sheet shows the order of steps, and not the values between nodes.
 * @param {Item} item
 */
export function holdsSteps(item) {
  return item.kind === "model" || item.sheet?.items[0].kind === "point";
}

/** @param {Item} item */
export function isLoop(item) {
  return item.kind === "control" && data.controls[item.subject].isLoop;
}

/**
 * Whether it is a loop or lies in one, so that its cost is that of one iteration.
 * @param {Item} item
 */
export function repeats(item) {
  return lineage(item).some(isLoop);
}

/** @param {Item} scope */
function scopeOf(scope) {
  return data.controls[scope.parent?.subject ?? 0].scopes.find(({region}) => region === scope.subject);
}

/**
 * Names the modules that make up a region, a scope, an If or a loop, such as "stft, encoder", or else gives "".
 * @param {Item} item
 */
export function contentsOf(item) {
  if (item.kind === "control") return data.controls[item.subject].isMinor ? "" : data.controls[item.subject].contents;
  if (item.kind === "scope") return scopeOf(item)?.contents ?? "";
  return item.kind === "region" && !controlOf(item) ? data.regions[item.subject].contents : "";
}

/**
 * The If or the loop that the item is, or whose way forks at it.
 * @param {Item} item
 */
export function controlOf(item) {
  if (item.kind === "control") return data.controls[item.subject];
  if (item.parent?.kind !== "control" || !item.parent.sheet) return undefined;
  const {items, wires} = item.parent.sheet;
  const isFork = wires.some(({kind, route}) => kind === "false" && items[route[0]] === item);
  return isFork ? data.controls[item.parent.subject] : undefined;
}

/**
 * Gives the condition that the item's card shows, or "". A folded If or loop says which of the two it is.
 * @param {Item} item
 */
export function conditionOf(item) {
  const condition = controlOf(item)?.condition ?? "";
  if (item.kind !== "control" || condition.startsWith("each of")) return condition;
  return `${isLoop(item) ? "while" : "if"} ${condition}`;
}

/**
 * Whether it lies in the branch that a decided If does not take.
 * @param {Item} item
 */
export function isDead(item) {
  const nearest = lineage(item).find(({kind}) => kind === "region" || kind === "scope");
  return nearest !== undefined && data.regions[nearest.subject].isDead;
}

/**
 * The modules that are directly inside the item.
 * @param {Item} item
 */
export function modulesIn(item) {
  return item.sheet?.items.filter(({kind}) => kind === "module") ?? [];
}

/**
 * @param {Item} item
 * @returns {string}
 */
export function nameOf(item) {
  switch (item.kind) {
    case "model":
      return data.title;
    case "region":
      return data.regions[item.subject].name;
    case "scope":
      return scopeOf(item)?.name ?? "";
    case "control":
      return data.controls[item.subject].name;
    case "page":
      return `${holdsSteps(item) ? "steps" : "nodes"} ${item.subject + 1}–${item.subject + lengthOf(item)}`;
    case "module":
      return item.module?.pattern ?? "";
    case "group":
      return "other nodes";
    case "shapes":
      return "shape arithmetic";
    case "node":
      return data.nodes[item.subject].name;
    case "value":
      return data.values[item.subject].name;
    default:
      return item.kind;
  }
}

/**
 * How many steps or nodes a page has.
 * @param {Item} page
 * @returns {number}
 */
function lengthOf(page) {
  const counts = (page.sheet?.items ?? []).map((item) =>
    item.kind === "page" ? lengthOf(item) : Number(!["point", "value", "shapes"].includes(item.kind)),
  );
  return sum(counts);
}

/**
 * @param {number} node
 * @returns {Subject}
 */
export function nodeSubject(node) {
  if (node < 0) return {item: outputsItem};
  return itemOfNode[node].subject === node ? {item: itemOfNode[node]} : {item: itemOfNode[node], node};
}

/**
 * A value stands where it is made, and a constant where it is first read.
 * @param {number} value
 * @returns {Subject}
 */
export function valueSubject(value) {
  const node = makerOf[value] ?? (data.values[value].constant === undefined ? undefined : readersOf[value][0]);
  return {item: node === undefined ? inputsItem : nodeSubject(node).item, value};
}

/** @param {Item} item */
function indexItems(item) {
  if (item.kind === "region" || item.kind === "scope") itemOfRegion[item.subject] = item;
  if (item.kind === "module") allModules.push(item);
  if (item.kind === "control") itemOfNode[item.subject] = item;
  if (item.kind === "node") {
    for (const node of withInnerNodes(item.subject)) itemOfNode[node] = item;
  }
  for (const inner of item.sheet?.items ?? []) {
    inner.parent = item;
    indexItems(inner);
  }
}

function indexRegions() {
  data.regions.forEach((region, id) => {
    for (const node of region.nodes.flatMap(withInnerNodes)) regionOfNode[node] = id;
    for (const item of lineage(itemOfRegion[id])) {
      if (!regionsBelow.has(item)) regionsBelow.set(item, []);
      regionsIn(item).push(id);
    }
  });
}

function indexNodes() {
  data.nodes.forEach(({inputs, outputs, blocks}, node) => {
    for (const value of [...outputs, ...blocks.flatMap((block) => block.parameters)]) makerOf[value] = node;
    for (const value of new Set([...inputs, ...blocks.flatMap((block) => block.results)])) readersOf[value]?.push(node);
  });
  for (const value of new Set(data.outputs)) readersOf[value].push(-1);
}

indexItems(data.root);
indexRegions();
indexNodes();

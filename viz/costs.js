// What the nodes of an item cost.

import {formatBytes, formatFlops, formatShare, sum} from "viz/format.js";
import {data, operationsIn, regionOfNode, weightBytes} from "viz/model.js";

export const FEWEST_FLOPS_SHOWN = 1000;

/**
 * This is NaN if some size is not known.
 * @param {number[]} nodes
 */
export function flopsOf(nodes) {
  return sum(nodes.map((node) => data.nodes[node].flops ?? NaN));
}

/**
 * Gives a figure that is fit for ranking items, even where their FLOPs are not known.
 * @param {Item} item
 */
export function costOf(item) {
  return sum(operationsIn(item).map((node) => Math.max(0, data.nodes[node].cost)));
}

/**
 * Gives their part of the FLOPs of a path through their region, from 0 to 1. It is NaN if they are in several.
 * @param {number[]} nodes
 */
export function shareOf(nodes) {
  const [region, ...others] = new Set(nodes.map((node) => regionOfNode[node]));
  if (region === undefined || others.length > 0) return NaN;
  return flopsOf(nodes) / (data.regions[region].pathFlops ?? NaN);
}

/**
 * Gives text such as "1.2 GFLOP · 64%", or else the size of their weights, or "" if both are tiny.
 * @param {number[]} nodes
 */
export function describeCost(nodes) {
  const [flops, share] = [flopsOf(nodes), shareOf(nodes)];
  if (flops >= FEWEST_FLOPS_SHOWN) return formatFlops(flops) + (share > 0 ? ` · ${formatShare(share)}` : "");
  return weightBytes(nodes) >= 1024 ? formatBytes(weightBytes(nodes)) : "";
}

/**
 * Gives text such as "Conv ×2, Relu". The costliest ops come first, then the commonest, and shape arithmetic last.
 * @param {number[]} nodes
 */
export function summarize(nodes) {
  /** @type {Map<string, {count: number, cost: number, working: number}>} */
  const totals = new Map();
  for (const {op, cost} of nodes.map((node) => data.nodes[node])) {
    const total = totals.get(op) ?? {count: 0, cost: 0, working: 0};
    totals.set(op, {
      count: total.count + 1,
      cost: total.cost + Math.max(0, cost),
      working: total.working + Number(cost >= 0),
    });
  }
  const first = [...totals].sort(([, a], [, b]) => b.cost - a.cost || b.working - a.working).slice(0, 5);
  return first.map(([op, {count}]) => (count > 1 ? `${op} ×${count}` : op)).join(", ") || "no nodes";
}

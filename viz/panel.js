// What the side panel says of each kind of subject.

import {costOf, describeCost, flopsOf, shareOf} from "viz/costs.js";
import {button, element} from "viz/dom.js";
import {counted, formatBytes, formatFlops, formatShare, formatTime, shortPath, splitName} from "viz/format.js";
import {
  allModules,
  controlOf,
  data,
  isDead,
  itemOfRegion,
  lineage,
  makerOf,
  modulesIn,
  nameOf,
  operationsIn,
  readersOf,
  regionOfNode,
  regionsIn,
  repeats,
  weightBytes,
} from "viz/model.js";
import {deviceWithin} from "viz/placement.js";
import {devicePicker, facts, link, list, nodeRow, section, transferList, valueList} from "viz/sections.js";
import {colourOf, deviceTag, sizeOf} from "viz/tags.js";
import {runsOf, timeOf, totalTime, tripsOf} from "viz/trace.js";

/** @typedef {import("viz/dom.js").Child} Child */
/** @typedef {import("viz/sections.js").Context} Context */

const SLOWEST_SHOWN = 5;
const COSTLIEST_SHOWN = 8;

/**
 * @param {string} kind
 * @param {string} name
 */
function title(kind, name) {
  return element("header", "", element("div", "kind", kind), element("h2", "", name));
}

/**
 * Regions are counted as if each ran once.
 * @param {Item} item
 */
function sizeFacts(item) {
  const nodes = operationsIn(item);
  const [flops, share] = [flopsOf(nodes), item.parent ? shareOf(nodes) : 0];
  const control = controlOf(item);
  return facts([
    ["Condition", control?.condition],
    ["Decided", typeof control?.decided === "boolean" && `always ${control.decided} for these sizes and constants`],
    ["Runs", isDead(item) && !data.trace && "never, for these sizes and constants"],
    ["Layers", item.module && item.subject > 1 && String(item.subject)],
    ["Nodes", nodes.length.toLocaleString("en")],
    ["Regions", regionsIn(item).length > 1 && regionsIn(item).length.toLocaleString("en")],
    ["Arithmetic", flops > 0 && formatFlops(flops) + (repeats(item) ? " per iteration" : "")],
    ["Share", share > 0 && formatShare(share)],
    ["Weights", weightBytes(nodes) > 0 && formatBytes(weightBytes(nodes))],
  ]);
}

/** @param {Item} item */
function runSection(item) {
  if (!data.trace) return null;
  const [runs, time] = [runsOf(item), timeOf(item)];
  const isTimed = runs > 0 && regionsIn(item).length > 0;
  return section(
    "In the traced run",
    facts([
      [item.parent ? "Runs" : "Calls", runs.toLocaleString("en")],
      ["Loop", tripsOf(item)],
      [
        "Time",
        isTimed && formatTime(time) + (item.parent && totalTime > 0 ? `, ${formatShare(time / totalTime)} of all` : ""),
      ],
      ["Each", isTimed && runs > 1 && formatTime(time / runs)],
      ["Ran on", isTimed && item.kind === "region" && data.trace.regions[item.subject].device],
    ]),
  );
}

/**
 * @param {Context} context
 * @param {number} region
 * @param {Child[]} details
 */
function regionRow(context, region, ...details) {
  return link(
    context,
    {item: itemOfRegion[region]},
    data.regions[region].name,
    ...details,
    deviceTag(context.placement.devices[region]),
  );
}

/**
 * Names the outermost branch or body around the item.
 * @param {Item} item
 */
function branchTag(item) {
  const branch = lineage(item).filter(({parent}) => parent?.kind === "control").pop();
  return branch && element("span", "tag", splitName(nameOf(branch))[1]);
}

/**
 * Lists the modules from the costliest down. One that is in several regions has one row, for its costliest part.
 * @param {Context} context
 * @param {string} heading
 * @param {Item[]} modules
 */
function moduleList(context, heading, modules, most = Infinity) {
  const ranked = modules.map((item) => ({item, cost: costOf(item)})).sort((a, b) => b.cost - a.cost);
  const names = ranked.map(({item}) => nameOf(item));
  const shown = ranked.filter((_, place) => names.indexOf(names[place]) === place).slice(0, most);
  const labels = shown.map(({item}) => shortPath(nameOf(item)));
  const made = list(heading, shown, ({item}, place) => {
    const isAmbiguous = labels.indexOf(labels[place]) !== labels.lastIndexOf(labels[place]);
    const cost = describeCost(operationsIn(item));
    return link(context, {item}, nameOf(item), isAmbiguous && branchTag(item), cost, repeats(item) && " ↻");
  });
  if (shown.some(({item}) => repeats(item))) made?.append(element("p", "quiet", "↻ In a loop, and for one iteration."));
  return made;
}

/**
 * Whether the module tells the reader something new: it is neither one of several like layers, nor inside one, nor
 * all the work of the module around it.
 * @param {Item} module
 */
function standsAlone(module) {
  const {parent} = module;
  if (parent?.module && module.subject === 1 && costOf(module) > 0.99 * costOf(parent)) return false;
  return !isDead(module) && !lineage(parent).some((outer) => outer.module && outer.subject > 1);
}

/** @param {Context} context */
function moveList(context) {
  const {placement, actions} = context;
  const rows = [
    ...placement.moves().map((region) => regionRow(context, region)),
    ...placement.rules.map(({module, device}) => link(context, {item: module}, nameOf(module), deviceTag(device))),
  ];
  const made = list("Moved in this page", rows, (row) => row);
  made?.append(button("more", () => actions.undoMoves(), "Undo all moves"));
  return made;
}

/**
 * How the nodes are shared out among the devices.
 * @param {Context} context
 */
function shares({placement}) {
  const counts = data.devices.map(() => 0);
  for (const node of operationsIn(data.root)) ++counts[placement.deviceOf(node)];
  const used = [...counts.keys()].filter((device) => counts[device] > 0);
  const pieces = used.map((device) => {
    const piece = element("span", colourOf(device));
    piece.style.flexGrow = String(counts[device]);
    return piece;
  });
  const peaks = placement.isAsPlanned() ? data.planned.peakBytes : [];
  const bound = data.planned.arePeaksLowerBounds ? "at least " : "";
  const legend = used.map((device) => {
    const peak = peaks[device] > 0 ? `, ${bound}${formatBytes(peaks[device])} at the peak` : "";
    return element("span", "", deviceTag(device), ` ${counted(counts[device], "node")}${peak}`);
  });
  return [element("div", "shares", ...pieces), element("div", "legend", ...legend)];
}

/**
 * @param {Context} context
 * @returns {Child[]}
 */
function overview(context) {
  const {transfers} = context.placement;
  const times = data.trace?.regions.map((region) => region.time) ?? [];
  const slowest = [...times.keys()].filter((region) => times[region] > 0).sort((a, b) => times[b] - times[a]);
  return [
    title("model", data.title),
    sizeFacts(data.root),
    ...data.warnings.map((warning) => element("p", "warning", warning)),
    section("Devices", ...shares(context), devicePicker(context, data.root)),
    moveList(context),
    runSection(data.root),
    list("Slowest regions", slowest.slice(0, SLOWEST_SHOWN), (region) =>
      regionRow(context, region, formatTime(times[region])),
    ),
    moduleList(context, "Costliest modules", allModules.filter(standsAlone), COSTLIEST_SHOWN),
    allModules.length > 0 &&
      data.regions[0].pathFlops === null &&
      data.nodes.some((node) => node.flops === null && node.cost > 0) &&
      element("p", "quiet", "Some sizes are open, so this order is a guess. Draw with --inputs to count the costs."),
    transferList(context, "Transfers", transfers),
    transfers.length > 0 && element("p", "quiet", `${sizeOf(transfers)} in all. Each is made only on the path taken.`),
    valueList(context, "Inputs", data.inputs),
    valueList(context, "Outputs", data.outputs, data.outputNames),
  ];
}

/**
 * @param {Context} context
 * @param {number} id
 */
function reasonOf({placement}, id) {
  const {device, reason, nodes} = data.regions[id];
  const chosen = placement.devices[id];
  const left = nodes.filter((node) => deviceWithin(node, chosen) !== chosen).map((node) => data.nodes[node].op);
  return facts([
    ["Reason", chosen === device ? reason : `moved in this page, from ${data.devices[device].name}`],
    ["No kernel", left.length > 0 && `${[...new Set(left)].join(", ")}: left on the cpu`],
  ]);
}

/**
 * @param {Context} context
 * @param {Item} item
 * @returns {Child[]}
 */
function describeRegion(context, item) {
  const {name, kind, nodes, inputs, outputs} = data.regions[item.subject];
  const {placement} = context;
  const made = new Set(nodes.flatMap((node) => data.nodes[node].outputs));
  return [
    title(`${kind} region`, name),
    sizeFacts(item),
    section("Device", devicePicker(context, item), reasonOf(context, item.subject)),
    runSection(item),
    moduleList(context, "Modules", modulesIn(item)),
    transferList(context, "Transfers in", placement.arrivingAt(item)),
    transferList(
      context,
      "Transfers out",
      placement.transfers.filter(({value}) => made.has(value)),
    ),
    valueList(context, "Inputs", inputs),
    valueList(context, "Outputs", outputs),
    list("Nodes", nodes, (node) => nodeRow(context, node)),
  ];
}

/**
 * @param {Context} context
 * @param {Item} item
 * @returns {Child[]}
 */
function describeModule(context, item) {
  const {placement} = context;
  const nodes = operationsIn(item);
  const left = nodes.filter((node) => placement.deviceOf(node) !== placement.wantedFor(node));
  const ops = [...new Set(left.map((node) => data.nodes[node].op))];
  const elsewhere = (placement.rules.find(({module}) => module === item)?.nodes.size ?? 0) - nodes.length;
  const notes = facts([
    ["No kernel", ops.length > 0 && `${ops.join(", ")}: left on the cpu`],
    ["Also moved", elsewhere > 0 && `${counted(elsewhere, "node")} of this module in other regions`],
  ]);
  return [
    title("module", nameOf(item)),
    sizeFacts(item),
    section("Device", devicePicker(context, item), notes),
    moduleList(context, "Modules", modulesIn(item)),
    transferList(context, "Transfers in", placement.arrivingAt(item)),
    list("Nodes", nodes, (node) => nodeRow(context, node)),
  ];
}

/**
 * An If, a loop, a scope, a page or a group of nodes.
 * @param {Context} context
 * @param {Item} item
 * @returns {Child[]}
 */
function describeGroup(context, item) {
  const regions = regionsIn(item);
  const node = item.kind === "control" ? data.nodes[item.subject] : null;
  return [
    title(node ? `${node.op} · ${node.name}` : item.kind, nameOf(item)),
    sizeFacts(item),
    regions.length > 0 && section("Device of all inside", devicePicker(context, item)),
    runSection(item),
    transferList(context, "Transfers", context.placement.arrivingAt(item)),
    node && node.attributes.length > 0 && section("Attributes", facts(node.attributes)),
    node && valueList(context, "Inputs", node.inputs),
    node && valueList(context, "Outputs", node.outputs),
    list("Regions", regions, (region) => regionRow(context, region)),
  ];
}

/**
 * @param {Context} context
 * @param {number} id
 * @returns {Child[]}
 */
function describeNode(context, id) {
  const {name, op, inputs, outputs, attributes, flops, blocks} = data.nodes[id];
  const region = regionOfNode[id] ?? 0;
  const touching = context.placement.transfers.filter(
    ({value, readers}) => readers.includes(id) || outputs.includes(value),
  );
  return [
    title(op, name),
    facts([
      ["Device", deviceTag(deviceWithin(id, context.placement.wantedFor(id)))],
      ["Arithmetic", flops !== null && flops > 0 && formatFlops(flops)],
      ["Weights", weightBytes([id]) > 0 && formatBytes(weightBytes([id]))],
    ]),
    section("Region", regionRow(context, region), reasonOf(context, region)),
    attributes.length > 0 && section("Attributes", facts(attributes.map(([key, text]) => [key, text || '""']))),
    valueList(context, "Inputs", inputs),
    valueList(context, "Outputs", outputs),
    transferList(context, "Transfers", touching),
    list(
      "Nodes inside",
      blocks.flatMap((block) => block.nodes),
      (node) => nodeRow(context, node),
    ),
  ];
}

/**
 * @param {Context} context
 * @param {number} id
 * @returns {Child[]}
 */
function describeValue(context, id) {
  const {name, type, bytes, constant} = data.values[id];
  const maker = makerOf[id];
  const planned = context.placement.isAsPlanned() ? data.planned.transfers.filter(({value}) => value === id) : [];
  return [
    title(constant !== undefined ? "constant" : maker === undefined ? "input" : "value", name),
    facts([
      ["Type", type],
      ["Size", bytes !== null && formatBytes(bytes)],
      ["Elements", constant],
    ]),
    maker !== undefined && section("From", nodeRow(context, maker)),
    list("Read by", readersOf[id], (node) => nodeRow(context, node)),
    transferList(
      context,
      "Transfers",
      context.placement.transfers.filter(({value}) => value === id),
    ),
    facts(planned.map(({to, reason}) => [`To ${data.devices[to].name}`, reason])),
  ];
}

/**
 * @param {Context} context
 * @param {Subject | null} subject
 * @returns {Child[]}
 */
export function describe(context, subject) {
  if (!subject) return overview(context);
  const {item, node, value} = subject;
  if (value !== undefined || item.kind === "value") return describeValue(context, value ?? item.subject);
  if (node !== undefined || item.kind === "node") return describeNode(context, node ?? item.subject);
  if (item.kind === "region") return describeRegion(context, item);
  if (item.kind === "module") return describeModule(context, item);
  if (item.kind === "inputs") return [title("model", data.title), valueList(context, "Inputs", data.inputs)];
  if (item.kind !== "outputs") return describeGroup(context, item);
  return [
    title("model", data.title),
    valueList(context, "Outputs", data.outputs, data.outputNames),
    transferList(context, "Transfers in", context.placement.arrivingAt(item)),
  ];
}

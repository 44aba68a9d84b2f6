// Graphviz laid out each sheet with all its items folded. This makes room for those that are open, and keeps the
// order and the alignments that Graphviz chose.

import {findCuts} from "viz/columns.js";
import {conditionOf, contentsOf, holdsSteps, isLoop, ports} from "viz/model.js";

const CARD_WIDTH = 184;
const GAP = 20;
const PADDING = 16;
/** Left and right of the wire that enters a frame: room for its title, and for its tags. */
const SHORTEST_SIDE = 156;
const HEADER = 40;
/** Between columns, and above and below them, for the wires that lead from one to the next. */
const GUTTER = 56;
const TURN = 44;
/** Left of a loop's items, for the wire that leads back. */
const REPEAT_LANE = 24;
/** Of the tag on the wire that leaves a loop. */
const LABEL_WIDTH = 32;
export const MOST_PORTS = 6;

/**
 * @param {number} width
 * @param {number} height
 * @returns {Shape}
 */
function plain(width, height) {
  return {width, height, entry: width / 2, exit: width / 2};
}

/**
 * Gives the width of a card that shows the text in the large letters of a far view, within limits.
 * @param {string} text
 * @param {number} least
 * @param {number} letter The width of one letter.
 */
function widthFor(text, least, letter = 13) {
  return Math.max(least, Math.min(2.7 * least, 60 + letter * text.length));
}

/** @param {Item} item */
function foldedShape(item) {
  switch (item.kind) {
    case "point":
      return plain(0, 0);
    case "dot":
      return plain(10, 10);
    case "value":
      return plain(CARD_WIDTH, 24);
    case "node":
      return plain(CARD_WIDTH, 42);
    case "inputs":
    case "outputs":
      return plain(CARD_WIDTH + 150, 14 + 18 * Math.max(1, Math.min(ports[item.kind].length, MOST_PORTS)));
    case "shapes":
      return plain(CARD_WIDTH, 42);
    case "module": {
      const repeats = item.subject > 1 ? ` ×${item.subject}` : "";
      return plain(widthFor(`${item.module?.name}${repeats}`, CARD_WIDTH + 24), 66);
    }
    default: {
      const condition = conditionOf(item);
      const contents = contentsOf(item);
      const width = Math.max(condition ? widthFor(condition, CARD_WIDTH + 24, 10) : 0, widthFor(contents, CARD_WIDTH));
      return plain(width, condition && contents ? 90 : 66);
    }
  }
}

/**
 * Moves places along `direction` until none overlaps. No distance shrinks, and those in line stay so.
 * @param {Place[]} places
 * @param {1 | -1} direction
 * @returns {Map<number, number>} The new x for each old one.
 */
function push(places, direction) {
  /** @type {Map<number, number>} */
  const shifts = new Map();
  /** @type {Place[]} */
  const previous = [];
  let shift = 0;
  for (const place of [...places].sort((a, b) => direction * (a.x - b.x))) {
    const other = previous[place.row];
    if (other) {
      const [left, right] = direction > 0 ? [other, place] : [place, other];
      const needed = left.shape.width - left.shape.entry + GAP + right.shape.entry;
      shift = Math.max(shift, (shifts.get(other.x) ?? 0) + needed - (right.x - left.x));
    }
    shifts.set(place.x, shift);
    previous[place.row] = place;
  }
  return new Map([...shifts].map(([x, moved]) => [x, x + direction * moved]));
}

/**
 * The mean of pushing right and pushing left has no overlap either, and keeps a fork between its branches.
 * @param {Place[]} places
 */
function spread(places) {
  const [right, left] = [push(places, 1), push(places, -1)];
  for (const place of places) place.x = ((right.get(place.x) ?? 0) + (left.get(place.x) ?? 0)) / 2;
}

/**
 * Each row's extent, as if all stood in one column.
 * @param {Item} item
 * @param {Place[]} places
 */
function stackRows(item, places) {
  /** @type {Place[][]} */
  const members = [];
  for (const place of places) (members[place.row] ??= []).push(place);
  let bottom = 0;
  return members.map((own, row) => {
    const top = row > 0 ? bottom + gapBetween(item, members[row - 1], own) : 0;
    bottom = top + Math.max(...own.map(({shape}) => shape.height));
    const left = Math.min(...own.map(({x, shape}) => x - shape.entry));
    const right = Math.max(...own.map(({x, shape}) => x - shape.entry + shape.width));
    return {top, bottom, left, right, column: 0};
  });
}

/**
 * Above a card there must be room for the tags of its wire.
 * @param {Item} item
 * @param {Place[]} above
 * @param {Place[]} below
 */
function gapBetween(item, above, below) {
  const isEnd = (/** @type {Place[]} */ row) => row.length === 1 && row[0].shape.height === 0;
  if (!holdsSteps(item)) return 28;
  if (item.kind === "control" && below[0].row > 1) return isEnd(below) && !isLoop(item) ? 28 : 54;
  if (above.length > 1 || below.length > 1 || isEnd(above)) return 42;
  if (isEnd(below)) return 16;
  return below[0].shape.isPassed ? 22 : 42;
}

/**
 * Sets the rows side by side as columns, and moves the places with them.
 * @param {Place[]} places
 * @param {Row[]} rows
 * @param {number[]} starts The first row of each column.
 * @param {number} margin Left of the first column.
 * @param {number} top
 */
function setColumns(places, rows, starts, margin, top) {
  /** @type {Column[]} */
  const columns = [];
  const shifts = starts.map((start, column) => {
    const own = rows.slice(start, starts[column + 1]);
    const leftmost = Math.min(...own.map((row) => row.left));
    const width = Math.max(...own.map((row) => row.right)) - leftmost;
    const lift = own[0].top - top;
    for (const row of own) Object.assign(row, {top: row.top - lift, bottom: row.bottom - lift, column});
    const roomForTitle = SHORTEST_SIDE - (places[0].x - leftmost);
    const left = column > 0 ? columns[column - 1].right + GUTTER : Math.max(margin, roomForTitle);
    columns.push({left, right: left + width, bottom: own[own.length - 1].bottom});
    return left - leftmost;
  });
  for (const place of places) {
    place.x += shifts[rows[place.row].column];
    place.y = rows[place.row].top;
  }
  return columns;
}

/**
 * @param {Item} item
 * @param {Sheet} sheet
 * @param {Set<Item>} open
 * @returns {Shape}
 */
function openShape(item, sheet, open) {
  const bend = plain(isLoop(item) ? LABEL_WIDTH : 0, 0);
  const places = sheet.spots.map(({row, x}, spot) => {
    return {x, y: 0, row, shape: spot < sheet.items.length ? arrange(sheet.items[spot], open) : bend};
  });
  spread(places);
  const rows = stackRows(item, places);
  const cuts = item.kind === "control" ? [] : findCuts(sheet, rows, GUTTER);
  const isPassed = sheet.items[0].kind === "point";
  const turn = cuts.length > 0 ? TURN : 0;
  const top = (isPassed && cuts.length === 0 ? 0 : HEADER) + turn;
  const columns = setColumns(places, rows, [0, ...cuts], PADDING + (isLoop(item) ? REPEAT_LANE : 0), top);

  const [first, last] = [places[0], places[sheet.items.length - 1]];
  const width = Math.max(columns[columns.length - 1].right + PADDING, first.x + SHORTEST_SIDE);
  const height = Math.max(...columns.map((column) => column.bottom)) + turn + (isPassed ? 0 : PADDING);
  const inside = {places, rows, columns};
  if (!isPassed) return {...plain(width, height), inside};
  [first.y, last.y] = [0, height];
  return {width, height, entry: first.x, exit: last.x, isPassed, inside};
}

/**
 * @param {Item} item
 * @param {Set<Item>} open
 * @returns {Shape}
 */
export function arrange(item, open) {
  return item.sheet && open.has(item) ? openShape(item, item.sheet, open) : foldedShape(item);
}

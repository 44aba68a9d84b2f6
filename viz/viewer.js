// The state of the page: what is open, what is selected and what is where. Each action ends in showing the result.

import {arrange} from "viz/arrange.js";
import {Camera} from "viz/camera.js";
import {costOf} from "viz/costs.js";
import {byId, element} from "viz/dom.js";
import {sum} from "viz/format.js";
import {data, holdsSteps, isDead, lineage, modulesIn} from "viz/model.js";
import {describe} from "viz/panel.js";
import {Picture} from "viz/picture.js";
import {Placement} from "viz/placement.js";

/** More would make the page slow. */
const MOST_CARDS = 3000;
/** The largest picture whose names can be read in a window, and so the most that is open at first. */
const LEGIBLE = {width: 2400, height: 1800};

/**
 * Opens items a level at a time, for as long as the picture `fits`.
 * @param {(item: Item) => boolean} opens
 * @param {(shape: Shape) => boolean} fits
 */
function unfolded(opens, fits = () => true) {
  let open = new Set([data.root]);
  for (let level = [data.root], cards = 0; level.length > 0; ) {
    level = level.flatMap((item) => item.sheet?.items ?? []).filter(opens);
    cards += sum(level.map((item) => item.sheet?.items.length ?? 0));
    const wider = new Set([...open, ...level]);
    if (cards > MOST_CARDS || !fits(arrange(data.root, wider))) break;
    open = wider;
  }
  return open;
}

/**
 * Whether the item is a region that shows its modules at first, or a module that has most of its parent's work.
 * @param {Item} item
 */
function showsModules(item) {
  if (data.level === "regions" || modulesIn(item).length === 0 || isDead(item)) return false;
  if (item.kind === "region") return data.level === "modules" || data.regions[item.subject].startsOpen;
  return item.subject === 1 && item.parent !== undefined && costOf(item) > costOf(item.parent) / 2;
}

/**
 * Whether the overview leaves these steps folded, since they never run or hardly matter.
 * @param {Item} item
 */
function isDetail(item) {
  return data.level === "overview" && (isDead(item) || (item.kind === "control" && data.controls[item.subject].isMinor));
}

function openAtFirst() {
  if (data.level === "nodes") return unfolded((item) => item.sheet !== undefined && item.kind !== "shapes");
  return unfolded(
    (item) => (holdsSteps(item) && !isDetail(item)) || showsModules(item),
    ({width, height}) => width <= LEGIBLE.width && height <= LEGIBLE.height,
  );
}

/** @implements {Actions} */
export class Viewer {
  camera = new Camera(byId("window"), byId("world"));
  placement = new Placement();
  /** @type {Subject | null} */
  subject = null;
  #open = openAtFirst();
  picture = this.#newPicture();

  constructor() {
    this.camera.fit(this.picture.bounds, false);
    this.select(null);
  }

  /** @param {Subject | null} subject */
  select(subject) {
    const panel = byId("panel");
    const focused = panel.contains(document.activeElement) ? document.activeElement : null;
    const scrolled = subject === this.subject ? panel.scrollTop : 0;
    this.subject = subject;
    panel.replaceChildren(element("div", "", ...describe({placement: this.placement, actions: this}, subject)));
    panel.scrollTop = scrolled;
    if (focused) (byId(focused.id) ?? panel).focus();
    this.picture.highlight(subject);
    byId("window").setAttribute(
      "aria-activedescendant",
      (subject && this.picture.shown.get(subject.item)?.box.id) ?? "",
    );
  }

  /** @param {Subject} subject */
  reveal(subject) {
    if (!this.picture.shown.has(subject.item)) {
      for (const item of lineage(subject.item.parent)) this.#open.add(item);
      this.picture = this.#newPicture();
    }
    this.select(subject);
    this.camera.show(this.rectOf(subject.item));
  }

  /** @param {Item} item */
  toggle(item) {
    if (!item.sheet) return;
    const before = this.rectOf(item);
    if (!this.#open.delete(item)) this.#open.add(item);
    this.picture = this.#newPicture();
    this.select({item});
    this.camera.follow(before, this.rectOf(item));
    if (this.#open.has(item)) this.camera.show(this.rectOf(item));
  }

  /**
   * @param {Item} item
   * @param {number} device
   */
  move(item, device) {
    this.#place(this.placement.moved(item, device));
  }

  undoMoves() {
    this.#place(new Placement());
  }

  foldAll() {
    this.#showOnly(new Set([data.root]));
  }

  unfoldAll() {
    this.#showOnly(unfolded(holdsSteps));
  }

  fit() {
    this.camera.fit(this.picture.bounds, true);
  }

  /** @param {Item} item */
  rectOf(item) {
    return this.picture.shown.get(item)?.rect ?? this.picture.bounds;
  }

  /** @param {Placement} placement */
  #place(placement) {
    this.placement = placement;
    this.picture = this.#newPicture();
    this.select(this.subject);
  }

  /** @param {Set<Item>} open */
  #showOnly(open) {
    this.#open = open;
    this.picture = this.#newPicture();
    this.select(this.subject && this.picture.shown.has(this.subject.item) ? this.subject : null);
    this.camera.fit(this.picture.bounds, false);
  }

  #newPicture() {
    const picture = new Picture(this.#open, this.placement);
    byId("world").replaceChildren(picture.root);
    return picture;
  }
}

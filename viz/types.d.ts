// What src/draw/page/data.cpp writes, and the types that several scripts share.
// Ids are indices into Data's arrays. A value of -1 was left out, and a node of -1 is the caller.

interface Data {
  title: string;
  /** This says what starts open. */
  level: "overview" | "regions" | "modules" | "nodes";
  warnings: string[];
  /** The first is the cpu. `withoutKernel` lists the nodes that would stay on it. */
  devices: {name: string; isPresent: boolean; withoutKernel: number[]}[];
  /** The config's `state`. */
  state: [input: string, rule: string | { from: string; keep_if_empty: boolean }][];
  inputs: number[];
  outputs: number[];
  outputNames: string[];
  values: Value[];
  nodes: ModelNode[];
  regions: Region[];
  /** By node id. A control node that the depth limit keeps whole is an ordinary node, and is not here. */
  controls: Record<number, Control>;
  /** Of the plan as it was drawn. `peakBytes` is by device, and empty if it is not known. */
  planned: {peakBytes: number[]; arePeaksLowerBounds: boolean; transfers: {value: number; to: number; reason: string}[]};
  /** See plan::Routes in src/plan/transfers.h. */
  routes: {
    makes: [value: number, node: number][];
    reads: [value: number, node: number, isStacked: boolean, blockEnd: number][];
    heirs: number[][];
  };
  root: Item;
  /** Times are in microseconds, over all calls. */
  trace: {calls: number; regions: {device: string; runs: number; time: number}[]} | null;
}

interface Value {
  name: string;
  type: string;
  bytes: number | null;
  /** Only constants have it: their elements, or "" if those are many. */
  constant?: string;
}

interface ModelNode {
  name: string;
  op: string;
  inputs: number[];
  outputs: number[];
  attributes: [name: string, text: string][];
  flops: number | null;
  /** This is its FLOPs, or a guess at them. It is -1 for shape arithmetic. */
  cost: number;
  blocks: Block[];
}

interface Block {
  parameters: number[];
  nodes: number[];
  results: number[];
}

interface Region {
  name: string;
  /** This names the modules that make it up, or is empty. */
  contents: string;
  /** The overview shows its modules. See src/draw/emphasis.h. */
  startsOpen: boolean;
  kind: "entry" | "condition" | "branch" | "body" | "continuation" | "init";
  device: number;
  reason: string;
  /** It lies in the branch that a decided If does not take. */
  isDead: boolean;
  /** Its nodes' shares are taken of this. It is null if too many sizes are unknown. */
  pathFlops: number | null;
  nodes: number[];
  inputs: number[];
  outputs: number[];
}

interface Control {
  name: string;
  contents: string;
  /** It is such a small part of the model that the overview folds it. */
  isMinor: boolean;
  isLoop: boolean;
  condition: string;
  /** This is the predicate of an If that sizes and constants decide. */
  decided: boolean | null;
  /** Each with its first region. A loop's body is the last. */
  scopes: {name: string; contents: string; region: number}[];
}

/** See src/draw/page/outline.h. */
interface Item {
  kind:
    | ("model" | "inputs" | "outputs" | "region" | "scope" | "control" | "page")
    | ("module" | "group" | "shapes" | "node" | "value" | "dot" | "point");
  subject: number;
  module?: {name: string; pattern: string};
  sheet?: Sheet;
  /** Set by model.js. */
  parent?: Item;
}

/** What is inside an item, and where Graphviz put it. See src/draw/page/layout.h. */
interface Sheet {
  items: Item[];
  spots: {row: number; x: number}[];
  wires: Wire[];
}

interface Wire {
  kind: "flow" | "true" | "false" | "repeat" | "spine" | "mutual";
  value: number;
  route: number[];
}

/** A copy that some run may need, between two devices. */
interface Transfer {
  value: number;
  from: number;
  to: number;
  /** The nodes that can be the first to need it. */
  readers: number[];
}

/** A module that was moved in the page, with all the nodes that its pattern matches. */
interface ModuleRule {
  module: Item;
  device: number;
  nodes: Set<number>;
}

/** What the panel describes: an item, or else a node or a value that the item stands for. */
interface Subject {
  item: Item;
  node?: number;
  value?: number;
}

interface Rect {
  x: number;
  y: number;
  width: number;
  height: number;
}

/** The room that an item takes. Wires enter at the top and leave at the bottom, this far from its left. */
interface Shape {
  width: number;
  height: number;
  entry: number;
  exit: number;
  /** Whether those wires go on inside it. */
  isPassed?: boolean;
  /** Of an open item. */
  inside?: {places: Place[]; rows: Row[]; columns: Column[]};
}

/** A spot of a sheet, in pixels from the corner of its frame. `x` is where wires enter. */
interface Place {
  x: number;
  y: number;
  row: number;
  shape: Shape;
}

/** `left` and `right` are as if all rows stood in one column. */
interface Row {
  top: number;
  bottom: number;
  left: number;
  right: number;
  column: number;
}

interface Column {
  left: number;
  right: number;
  bottom: number;
}

/** What the controls of the page can do. */
interface Actions {
  /** Describes it in the panel. Null gives the overview. */
  select(subject: Subject | null): void;
  /** Also opens what hides it, and brings it into view. */
  reveal(subject: Subject): void;
  toggle(item: Item): void;
  /** Moves a module, or else all the regions that the item shows. */
  move(item: Item, device: number): void;
  undoMoves(): void;
}

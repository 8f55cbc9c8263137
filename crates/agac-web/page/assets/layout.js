// Lays out a graph whose nodes have been assigned to levels, with few crossings, straight chains
// and no edge through a box. It computes only positions "across" the direction of flow, so the
// caller may draw the levels as columns or as rows.

import { sum } from "./format.js";

/**
 * A place in a level. It is a node's box, or a waypoint where edges pass through the level. The
 * edges from one box share their waypoints.
 * @typedef {object} Slot
 * @property {string | null} name The node's name, or null for a waypoint.
 * @property {number} level
 * @property {number} size
 * @property {number} across The position of its middle.
 * @property {Slot[]} above The slots that it is joined to in the level before.
 * @property {Slot[]} below The slots that it is joined to in the level after.
 */

/** @typedef {{from: string, to: string, route: Slot[]}} Edge */

/**
 * @typedef {object} Layout
 * @property {Map<string, Slot>} boxes
 * @property {Edge[]} edges
 * @property {number} levelCount
 * @property {number} breadth The size of the whole graph across the flow.
 */

/** How many passes over all levels improve the order, and then the positions. */
const SWEEPS = 12;

/**
 * @param {GraphNode[]} nodes
 * @param {number} boxSize The size of a box across the flow.
 * @param {number} gap The space between neighbours in a level.
 * @returns {Layout}
 */
export function layOut(nodes, boxSize, gap) {
  const levelCount = Math.max(0, ...nodes.map((node) => node.level + 1));
  /** @type {Slot[][]} */
  const levels = Array.from({ length: levelCount }, () => []);
  /** @type {Map<string, Slot>} */
  const boxes = new Map();
  for (const { name, level } of nodes) boxes.set(name, addSlot(levels, { name, level, size: boxSize }));

  const edges = [];
  for (const node of nodes) {
    for (const from of node.needs) {
      const start = boxes.get(from);
      const end = boxes.get(node.name);
      if (start && end && start.level < end.level) edges.push({ from, to: node.name, route: routeEdge(levels, start, end) });
    }
  }
  const breadth = assignPositions(reduceCrossings(levels), gap);
  return { boxes, edges, levelCount, breadth };
}

/**
 * @param {Slot[][]} levels
 * @param {Pick<Slot, "name" | "level" | "size">} properties
 */
function addSlot(levels, properties) {
  /** @type {Slot} */
  const slot = { ...properties, across: 0, above: [], below: [] };
  levels[slot.level]?.push(slot);
  return slot;
}

/**
 * Joins two boxes through a waypoint in each level between them, and returns the slots in order.
 * @param {Slot[][]} levels
 * @param {Slot} start
 * @param {Slot} end
 */
function routeEdge(levels, start, end) {
  const route = [start];
  let current = start;
  while (current !== end) {
    const level = current.level + 1;
    let next = level === end.level ? end : current.below.find((slot) => slot.name === null);
    next ??= addSlot(levels, { name: null, level, size: 0 });
    if (!current.below.includes(next)) {
      current.below.push(next);
      next.above.push(current);
    }
    route.push(next);
    current = next;
  }
  return route;
}

/**
 * @param {Slot[]} slots
 * @param {number} fallback The result if there are no slots.
 */
function meanPosition(slots, fallback) {
  return slots.length > 0 ? sum(slots.map((slot) => slot.across)) / slots.length : fallback;
}

/**
 * Gives a level's slots provisional positions, one apart and centred on zero.
 * @param {Slot[]} level
 */
function positionByOrder(level) {
  for (const [index, slot] of level.entries()) slot.across = index - level.length / 2;
}

/** @param {Slot[][]} levels */
function countCrossings(levels) {
  let count = 0;
  for (const level of levels) {
    /** @type {number[]} Where the edges from the earlier slots of this level end. */
    const ends = [];
    for (const slot of level) {
      for (const next of slot.below) count += ends.filter((end) => end > next.across).length;
      ends.push(...slot.below.map((next) => next.across));
    }
  }
  return count;
}

/**
 * Sorts each level by where its neighbours are, down and up in turn, and returns the best order.
 * @param {Slot[][]} levels
 * @returns {Slot[][]}
 */
function reduceCrossings(levels) {
  const snapshot = () => ({ crossings: countCrossings(levels), levels: levels.map((level) => [...level]) });
  for (const level of levels) positionByOrder(level);
  let best = snapshot();
  for (let sweep = 0; sweep < SWEEPS && best.crossings > 0; sweep++) {
    const isDown = sweep % 2 === 0;
    for (const level of isDown ? levels : levels.toReversed()) {
      for (const slot of level) slot.across = meanPosition(isDown ? slot.above : slot.below, slot.across);
      level.sort((left, right) => left.across - right.across);
      positionByOrder(level);
    }
    const candidate = snapshot();
    if (candidate.crossings < best.crossings) best = candidate;
  }
  return best.levels;
}

/**
 * Slots that touch, and so move together. Each is at `shift` plus its `offset`, which is its
 * position if the whole level were packed tightly.
 * @typedef {{shift: number, members: {slot: Slot, offset: number}[]}} Block
 */

/**
 * Moves a level's slots as near to their targets as their order and sizes allow.
 * @param {Slot[]} level
 * @param {number} gap
 * @param {(slot: Slot) => number} target
 */
function moveTowards(level, gap, target) {
  /** @type {Block[]} */
  const blocks = [];
  let packedSize = 0;
  for (const slot of level) {
    const offset = packedSize + slot.size / 2;
    packedSize += slot.size + gap;
    /** @type {Block} */
    let block = { shift: target(slot) - offset, members: [{ slot, offset }] };
    // Blocks that would overlap merge into one, at their mean shift.
    let previous = blocks.at(-1);
    while (previous && previous.shift > block.shift) {
      const members = [...previous.members, ...block.members];
      const totalShift = previous.shift * previous.members.length + block.shift * block.members.length;
      block = { shift: totalShift / members.length, members };
      blocks.pop();
      previous = blocks.at(-1);
    }
    blocks.push(block);
  }
  for (const { shift, members } of blocks) {
    for (const { slot, offset } of members) slot.across = shift + offset;
  }
}

/**
 * @param {Slot[]} level
 * @param {number} gap
 */
function packedBreadth(level, gap) {
  return sum(level.map((slot) => slot.size + gap)) - gap;
}

/**
 * Pushes a level's slots inwards, until all are within `limit` of zero.
 * @param {Slot[]} level
 * @param {number} gap
 * @param {number} limit
 */
function keepWithin(level, gap, limit) {
  let earliestStart = -limit;
  let remainingBreadth = packedBreadth(level, gap);
  for (const slot of level) {
    const start = Math.min(Math.max(slot.across - slot.size / 2, earliestStart), limit - remainingBreadth);
    slot.across = start + slot.size / 2;
    earliestStart = slot.across + slot.size / 2 + gap;
    remainingBreadth -= slot.size + gap;
  }
}

/**
 * Gives each slot its final position, near its neighbours, and returns the breadth of the graph.
 * @param {Slot[][]} levels
 * @param {number} gap
 */
function assignPositions(levels, gap) {
  for (const level of levels) moveTowards(level, gap, () => 0);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const level of sweep % 2 === 0 ? levels : levels.toReversed()) {
      moveTowards(level, gap, (slot) => meanPosition([...slot.above, ...slot.below], slot.across));
    }
  }
  // Averaging leaves chains slightly bent. One pass from the top straightens them, and keeps each
  // level within the widest, so that a deep graph does not drift sideways.
  const widest = Math.max(...levels.map((level) => packedBreadth(level, gap)));
  for (const level of levels) {
    moveTowards(level, gap, (slot) => meanPosition(slot.above, slot.across));
    keepWithin(level, gap, widest / 2);
  }
  const slots = levels.flat();
  const origin = Math.min(...slots.map((slot) => slot.across - slot.size / 2));
  for (const slot of slots) slot.across = Math.round(slot.across - origin);
  return Math.max(0, ...slots.map((slot) => slot.across + slot.size / 2));
}

// Places a layered graph: few crossings, straight chains, and no edge through a box.
// "Along" is the direction of flow and "across" the other one, so the caller may turn the result.

/**
 * A box, or a point where edges pass a level. Edges from one box share their points.
 * @typedef {object} Slot
 * @property {string | null} name
 * @property {number} level
 * @property {number} size
 * @property {number} across Its middle.
 * @property {Slot[]} above
 * @property {Slot[]} below
 */

/**
 * @typedef {object} Layout
 * @property {Map<string, Slot>} boxes
 * @property {{from: string, to: string, way: Slot[]}[]} edges
 * @property {number} levels
 * @property {number} breadth
 */

const SWEEPS = 12;

/**
 * @param {{name: string, level: number, needs: string[]}[]} nodes Levels count from 0.
 * @param {number} size Of a box, across.
 * @param {number} gap Between neighbours.
 * @returns {Layout}
 */
export function layOut(nodes, size, gap) {
  const count = Math.max(0, ...nodes.map((node) => node.level + 1));
  /** @type {Slot[][]} */
  const levels = Array.from({ length: count }, () => []);
  const add = (/** @type {string | null} */ name, /** @type {number} */ level) => {
    /** @type {Slot} */
    const slot = { name, level, size: name === null ? 0 : size, across: 0, above: [], below: [] };
    levels[level]?.push(slot);
    return slot;
  };
  const boxes = new Map(nodes.map((node) => [node.name, add(node.name, node.level)]));
  const edges = nodes.flatMap((node) =>
    node.needs.flatMap((from) => {
      const [start, end] = [boxes.get(from), boxes.get(node.name)];
      if (!start || !end || start.level >= end.level) return [];
      const way = [start];
      for (let last = start; last !== end; way.push(last)) {
        const level = last.level + 1;
        const passing = last.below.find((slot) => slot.name === null);
        const next = level === end.level ? end : (passing ?? add(null, level));
        if (!last.below.includes(next)) {
          last.below.push(next);
          next.above.push(last);
        }
        last = next;
      }
      return [{ from, to: node.name, way }];
    }),
  );
  const breadth = spread(untangle(levels), gap);
  return { boxes, edges, levels: count, breadth };
}

/**
 * @param {Slot[]} slots
 * @param {number} otherwise
 */
function middle(slots, otherwise) {
  return slots.length ? slots.reduce((sum, slot) => sum + slot.across, 0) / slots.length : otherwise;
}

/** @param {Slot[]} level */
function number(level) {
  level.forEach((slot, index) => (slot.across = index - level.length / 2));
}

/** @param {Slot[][]} levels */
function crossings(levels) {
  let count = 0;
  for (const level of levels) {
    /** @type {number[]} */
    const ends = [];
    for (const slot of level) {
      for (const next of slot.below) count += ends.filter((end) => end > next.across).length;
      ends.push(...slot.below.map((next) => next.across));
    }
  }
  return count;
}

/**
 * Sorts each level by where its neighbours are, down and up in turn, and keeps the best order.
 * @param {Slot[][]} levels
 * @returns {Slot[][]}
 */
function untangle(levels) {
  levels.forEach(number);
  let best = { count: crossings(levels), levels: levels.map((level) => [...level]) };
  for (let sweep = 0; sweep < SWEEPS && best.count > 0; sweep++) {
    const down = sweep % 2 === 0;
    for (const level of down ? levels : [...levels].reverse()) {
      for (const slot of level) slot.across = middle(down ? slot.above : slot.below, slot.across);
      number(level.sort((a, b) => a.across - b.across));
    }
    const count = crossings(levels);
    if (count < best.count) best = { count, levels: levels.map((level) => [...level]) };
  }
  return best.levels;
}

/**
 * Moves a level's slots as near to `wish` as their order and sizes allow. Slots that would overlap
 * move as one block.
 * @param {Slot[]} level
 * @param {number} gap
 * @param {(slot: Slot) => number} wish
 */
function settle(level, gap, wish) {
  /** @type {{start: number, members: [Slot, number][]}[]} */
  const blocks = [];
  let packed = 0;
  for (const slot of level) {
    const offset = packed + slot.size / 2;
    packed += slot.size + gap;
    /** @type {(typeof blocks)[number]} */
    let block = { start: wish(slot) - offset, members: [[slot, offset]] };
    for (let last = blocks.at(-1); last && last.start > block.start; last = blocks.at(-1)) {
      const members = [...last.members, ...block.members];
      const sum = last.start * last.members.length + block.start * block.members.length;
      block = { start: sum / members.length, members };
      blocks.pop();
    }
    blocks.push(block);
  }
  for (const { start, members } of blocks) {
    for (const [slot, offset] of members) slot.across = start + offset;
  }
}

/**
 * @param {Slot[][]} levels
 * @param {number} gap
 * @returns {number} The breadth of the whole.
 */
function spread(levels, gap) {
  for (const level of levels) settle(level, gap, () => 0);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const level of sweep % 2 ? [...levels].reverse() : levels) {
      settle(level, gap, (slot) => middle([...slot.above, ...slot.below], slot.across));
    }
  }
  // Averaging leaves chains slightly bent. One pass from the top straightens them, and keeps each
  // level within the widest, so that a deep graph does not drift sideways.
  const packed = (/** @type {Slot[]} */ level) => level.reduce((sum, slot) => sum + slot.size + gap, -gap);
  const half = Math.max(...levels.map(packed)) / 2;
  for (const level of levels) {
    settle(level, gap, (slot) => middle(slot.above, slot.across));
    let [start, rest] = [-half, packed(level)];
    for (const slot of level) {
      slot.across = Math.min(Math.max(slot.across - slot.size / 2, start), half - rest) + slot.size / 2;
      start = slot.across + slot.size / 2 + gap;
      rest -= slot.size + gap;
    }
  }
  const slots = levels.flat();
  const least = Math.min(...slots.map((slot) => slot.across - slot.size / 2));
  for (const slot of slots) slot.across = Math.round(slot.across - least);
  return Math.max(0, ...slots.map((slot) => slot.across + slot.size / 2));
}

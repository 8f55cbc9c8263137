//! Word's automatic numbers for paragraphs.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use super::Fault;
use super::xml::{self, Node, Tag};
use crate::input::document::numerals;

const LEVELS: usize = 9;
/// Word allows far fewer characters in a number's pattern.
const MAX_PATTERN_CHARACTERS: usize = 255;

#[derive(Default)]
pub(super) struct Numbering {
    /// The `w:abstractNum` elements, by id.
    definitions: HashMap<i32, Definition>,
    /// The `w:num` elements, by id.
    lists: HashMap<i32, List>,
    /// The definition that each list style stands for.
    list_styles: HashMap<String, i32>,
    /// The latest number of each level, by definition. Lists of one definition count together.
    counters: HashMap<i32, [Option<i64>; LEVELS]>,
    /// The lists and levels that have had a paragraph.
    begun: HashSet<(i32, usize)>,
}

#[derive(Default)]
struct Definition {
    levels: HashMap<usize, Level>,
    /// The list style whose definition holds the levels instead.
    list_style: Option<String>,
}

#[derive(Default)]
struct List {
    definition: i32,
    /// Levels that replace those of the definition.
    levels: HashMap<usize, Level>,
    /// The numbers at which this list starts levels again.
    restarts: HashMap<usize, i64>,
}

#[derive(Default)]
struct Level {
    start: i64,
    format: String,
    /// The text of the number, in which `%2` stands for the number of the second level.
    pattern: String,
    /// Only this many of the top levels start this one again.
    restarted_by: Option<usize>,
    /// Whether the numbers of all levels are written in digits.
    is_legal: bool,
    /// The paragraph style that takes this level.
    style: Option<String>,
}

/// Where the reading of `numbering.xml` stands.
#[derive(Default)]
struct Position {
    id: i32,
    is_in_list: bool,
    level: usize,
}

impl Numbering {
    pub(super) fn read(part: impl Read) -> Result<Self, Fault> {
        let mut numbering = Self::default();
        let mut position = Position::default();
        xml::read(part, |node| {
            if let Node::Open(tag) = node {
                numbering.read_tag(&tag, &mut position);
            }
            Ok(())
        })?;
        Ok(numbering)
    }

    fn read_tag(&mut self, tag: &Tag<'_>, position: &mut Position) {
        let number = |name| tag.number(name).unwrap_or(0);
        let id = position.id;
        match tag.name {
            "abstractNum" => {
                *position = Position { id: number("abstractNumId"), ..Position::default() }
            }
            "num" => *position = Position { id: number("numId"), is_in_list: true, level: 0 },
            "lvl" | "lvlOverride" => position.level = number("ilvl").unsigned_abs() as usize,
            "abstractNumId" => self.lists.entry(id).or_default().definition = number("val"),
            "startOverride" => {
                let list = self.lists.entry(id).or_default();
                list.restarts.insert(position.level, number("val").into());
            }
            "styleLink" => self.list_styles.extend(tag.value().map(|style| (style, id))),
            "numStyleLink" => self.definitions.entry(id).or_default().list_style = tag.value(),
            _ if tag.parent == "lvl" || tag.name == "numFmt" => {
                let levels = if position.is_in_list {
                    &mut self.lists.entry(id).or_default().levels
                } else {
                    &mut self.definitions.entry(id).or_default().levels
                };
                levels.entry(position.level).or_default().read(tag);
            }
            _ => {}
        }
    }

    /// Counts a paragraph, and returns its number as Word shows it. A bullet is no number.
    pub(super) fn next(&mut self, list_id: i32, level: Option<i32>, style: &str) -> Option<String> {
        let list = self.lists.get(&list_id)?;
        let linked = self.definitions.get(&list.definition)?.list_style.as_ref();
        let linked = linked.and_then(|style| self.list_styles.get(style));
        let definition_id = *linked.unwrap_or(&list.definition);
        let definition = self.definitions.get(&definition_id)?;
        let level_at = |index| list.levels.get(&index).or(definition.levels.get(&index));
        let start_at = |index| {
            let usual = level_at(index).map_or(1, |level| level.start);
            list.restarts.get(&index).copied().unwrap_or(usual)
        };

        let has_style = |&index: &usize| {
            level_at(index).is_some_and(|level| level.style.as_deref() == Some(style))
        };
        let index = match level {
            Some(level) => usize::try_from(level).ok().filter(|&index| index < LEVELS)?,
            None => (0..LEVELS).find(has_style).unwrap_or(0),
        };
        let level = level_at(index)?;

        let counters = self.counters.entry(definition_id).or_default();
        if self.begun.insert((list_id, index)) && list.restarts.contains_key(&index) {
            counters[index] = None;
        }
        for (other, counter) in counters.iter_mut().enumerate() {
            if other < index {
                // A level that was left out counts as if it had had one paragraph.
                counter.get_or_insert(start_at(other));
            } else if other == index {
                *counter = Some(counter.map_or(start_at(index), |number| number + 1));
            } else if level_at(other).is_none_or(|lower| lower.is_restarted_by(index)) {
                *counter = None;
            }
        }
        if level.format == "bullet" {
            return None;
        }

        let mut text = level.pattern.clone();
        for (other, counter) in counters.iter().enumerate() {
            let format = level_at(other).map_or("decimal", |level| &level.format);
            let format = if level.is_legal && format != "decimalZero" { "decimal" } else { format };
            let number = numerals::in_word_format(counter.unwrap_or(start_at(other)), format);
            text = text.replace(&format!("%{}", other + 1), &number);
        }
        Some(text.trim().to_owned())
    }
}

impl Level {
    fn is_restarted_by(&self, higher_level: usize) -> bool {
        self.restarted_by.is_none_or(|top_levels| higher_level < top_levels)
    }

    fn read(&mut self, tag: &Tag<'_>) {
        match tag.name {
            "start" => self.start = tag.number("val").unwrap_or(0).into(),
            "numFmt" => self.format = tag.attribute("format").or(tag.value()).unwrap_or_default(),
            "lvlText" => {
                let pattern = tag.value().unwrap_or_default();
                self.pattern = pattern.chars().take(MAX_PATTERN_CHARACTERS).collect();
            }
            "lvlRestart" => {
                self.restarted_by = tag.number("val").and_then(|top| usize::try_from(top).ok());
            }
            "isLgl" => self.is_legal = tag.is_on(),
            "pStyle" => self.style = tag.value(),
            _ => {}
        }
    }
}

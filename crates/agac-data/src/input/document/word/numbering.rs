//! Word's automatic numbers for paragraphs.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use super::InputReadError;
use super::xml::{self, WordXmlNode, WordXmlTag};
use crate::input::document::numerals;

const LEVEL_COUNT: usize = 9;
/// Word allows far fewer characters in a number's pattern.
const MAX_PATTERN_CHARACTERS: usize = 255;

#[derive(Default)]
pub(super) struct WordNumbering {
    /// The `w:abstractNum` elements, by id.
    definitions: HashMap<i32, WordListDefinition>,
    /// The `w:num` elements, by id.
    lists: HashMap<i32, WordList>,
    /// The definition that each list style stands for.
    list_styles: HashMap<String, i32>,
    /// The latest number of each level, by definition. Lists of one definition count together.
    counters: HashMap<i32, [Option<i64>; LEVEL_COUNT]>,
    /// The lists and levels that have had a paragraph.
    started_levels: HashSet<(i32, usize)>,
}

#[derive(Default)]
struct WordListDefinition {
    levels: HashMap<usize, WordListLevel>,
    /// The list style whose definition holds the levels instead.
    list_style: Option<String>,
}

#[derive(Default)]
struct WordList {
    definition_id: i32,
    /// Levels that replace those of the definition.
    levels: HashMap<usize, WordListLevel>,
    /// The numbers at which this list starts levels again.
    restarts: HashMap<usize, i64>,
}

#[derive(Default)]
struct WordListLevel {
    start: i64,
    format: String,
    /// The text of the number, in which `%2` stands for the number of the second level.
    pattern: String,
    /// Only this many of the top levels start this one again.
    restarted_by: Option<usize>,
    /// Whether the numbers of all levels are written in digits.
    is_legal_numbering: bool,
    /// The paragraph style that takes this level.
    style: Option<String>,
}

/// Where the reading of `numbering.xml` stands.
#[derive(Default)]
struct NumberingParseState {
    id: i32,
    is_in_list: bool,
    level: usize,
}

impl WordNumbering {
    pub(super) fn read(part: impl Read) -> Result<Self, InputReadError> {
        let mut numbering = Self::default();
        let mut position = NumberingParseState::default();
        xml::visit_nodes(part, |node| {
            if let WordXmlNode::Open(tag) = node {
                numbering.read_tag(&tag, &mut position);
            }
            Ok(())
        })?;
        Ok(numbering)
    }

    fn read_tag(&mut self, tag: &WordXmlTag<'_>, position: &mut NumberingParseState) {
        let number = |name| tag.integer_attribute(name).unwrap_or(0);
        let id = position.id;
        match tag.name {
            "abstractNum" => {
                *position = NumberingParseState {
                    id: number("abstractNumId"),
                    ..NumberingParseState::default()
                }
            }
            "num" => {
                *position = NumberingParseState { id: number("numId"), is_in_list: true, level: 0 }
            }
            "lvl" | "lvlOverride" => position.level = number("ilvl").unsigned_abs() as usize,
            "abstractNumId" => self.lists.entry(id).or_default().definition_id = number("val"),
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
                levels.entry(position.level).or_default().read_property(tag);
            }
            _ => {}
        }
    }

    /// Counts a paragraph, and returns its number as Word shows it. A bullet is no number.
    pub(super) fn next_number(
        &mut self,
        list_id: i32,
        level: Option<i32>,
        style: &str,
    ) -> Option<String> {
        let list = self.lists.get(&list_id)?;
        let linked = self.definitions.get(&list.definition_id)?.list_style.as_ref();
        let linked = linked.and_then(|style| self.list_styles.get(style));
        let definition_id = *linked.unwrap_or(&list.definition_id);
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
            Some(level) => usize::try_from(level).ok().filter(|&index| index < LEVEL_COUNT)?,
            None => (0..LEVEL_COUNT).find(has_style).unwrap_or(0),
        };
        let level = level_at(index)?;

        let counters = self.counters.entry(definition_id).or_default();
        if self.started_levels.insert((list_id, index)) && list.restarts.contains_key(&index) {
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
            let format = if level.is_legal_numbering && format != "decimalZero" {
                "decimal"
            } else {
                format
            };
            let number = numerals::format_for_word(counter.unwrap_or(start_at(other)), format);
            text = text.replace(&format!("%{}", other + 1), &number);
        }
        Some(text.trim().to_owned())
    }
}

impl WordListLevel {
    fn is_restarted_by(&self, higher_level: usize) -> bool {
        self.restarted_by.is_none_or(|top_levels| higher_level < top_levels)
    }

    fn read_property(&mut self, tag: &WordXmlTag<'_>) {
        match tag.name {
            "start" => self.start = tag.integer_attribute("val").unwrap_or(0).into(),
            "numFmt" => self.format = tag.attribute("format").or(tag.value()).unwrap_or_default(),
            "lvlText" => {
                let pattern = tag.value().unwrap_or_default();
                self.pattern = pattern.chars().take(MAX_PATTERN_CHARACTERS).collect();
            }
            "lvlRestart" => {
                self.restarted_by =
                    tag.integer_attribute("val").and_then(|top| usize::try_from(top).ok());
            }
            "isLgl" => self.is_legal_numbering = tag.is_on(),
            "pStyle" => self.style = tag.value(),
            _ => {}
        }
    }
}

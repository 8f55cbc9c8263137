//! Works out the automatic numbers of a Word document's paragraphs, such as `2.1.` or `(a)`, which
//! the document does not store.
//!
//! `numbering.xml` holds lists. Each refers to a definition of nine levels, and may override some.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use super::xml::{self, WordXmlNode, WordXmlTag};
use crate::input::InputReadError;
use crate::input::document::numerals;

const LEVEL_COUNT: usize = 9;
/// A number's pattern is cut to this length, which is far more than Word allows.
const MAX_PATTERN_CHARACTERS: usize = 255;

/// The latest number of each level, or `None` where the level has yet to start.
type LevelCounters = [Option<i64>; LEVEL_COUNT];

#[derive(Default)]
pub(super) struct WordNumbering {
    /// The `w:abstractNum` elements, by id.
    definitions: HashMap<i32, WordListDefinition>,
    /// The `w:num` elements, by id.
    lists: HashMap<i32, WordList>,
    /// The definition that each list style stands for.
    list_styles: HashMap<String, i32>,
    /// The counters of each definition. Lists of one definition count together.
    counters: HashMap<i32, LevelCounters>,
    /// The pairs of list id and level index that a paragraph has already used.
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
    /// The number at which this list restarts a level, by level index.
    restarts: HashMap<usize, i64>,
}

#[derive(Default)]
struct WordListLevel {
    start: i64,
    format: String,
    /// The text of the number, in which `%2` stands for the number of the second level.
    pattern: String,
    /// If set, only this many of the top levels restart this level. Otherwise every higher level
    /// does.
    restarted_by: Option<usize>,
    /// Whether the numbers of all levels are written in digits.
    is_legal_numbering: bool,
    /// The paragraph style that takes this level.
    style: Option<String>,
}

/// The parser's current position in `numbering.xml`.
#[derive(Default)]
struct NumberingParseState {
    /// The id of the open list if `is_in_list`, and otherwise of the open definition.
    id: i32,
    is_in_list: bool,
    level: usize,
}

impl WordNumbering {
    pub(super) fn read(part: impl Read) -> Result<Self, InputReadError> {
        let mut numbering = Self::default();
        let mut state = NumberingParseState::default();
        xml::visit_nodes(part, |node| {
            if let WordXmlNode::Open(tag) = node {
                numbering.read_tag(&tag, &mut state);
            }
            Ok(())
        })?;
        Ok(numbering)
    }

    fn read_tag(&mut self, tag: &WordXmlTag<'_>, state: &mut NumberingParseState) {
        let integer = |name| tag.integer_attribute(name).unwrap_or(0);
        let id = state.id;
        match tag.name {
            "abstractNum" => {
                *state = NumberingParseState {
                    id: integer("abstractNumId"),
                    ..NumberingParseState::default()
                }
            }
            "num" => {
                *state = NumberingParseState { id: integer("numId"), is_in_list: true, level: 0 }
            }
            "lvl" | "lvlOverride" => state.level = integer("ilvl").unsigned_abs() as usize,
            "abstractNumId" => self.lists.entry(id).or_default().definition_id = integer("val"),
            "startOverride" => {
                let list = self.lists.entry(id).or_default();
                list.restarts.insert(state.level, integer("val").into());
            }
            "styleLink" => self.list_styles.extend(tag.value().map(|style| (style, id))),
            "numStyleLink" => self.definitions.entry(id).or_default().list_style = tag.value(),
            _ if tag.parent == "lvl" || tag.name == "numFmt" => {
                let levels = if state.is_in_list {
                    &mut self.lists.entry(id).or_default().levels
                } else {
                    &mut self.definitions.entry(id).or_default().levels
                };
                levels.entry(state.level).or_default().read_property(tag);
            }
            _ => {}
        }
    }

    /// Counts a paragraph, and returns its number as Word shows it, or `None` for a bullet. A
    /// paragraph that names no `level` takes the one that belongs to its `style`.
    pub(super) fn next_number(
        &mut self,
        list_id: i32,
        level: Option<i32>,
        style: &str,
    ) -> Option<String> {
        let list = self.lists.get(&list_id)?;
        let definition_id = self.resolve_definition_id(list)?;
        let levels = ResolvedWordList { list, definition: self.definitions.get(&definition_id)? };
        let index = match level {
            Some(level) => usize::try_from(level).ok().filter(|&index| index < LEVEL_COUNT)?,
            None => levels.index_for_style(style).unwrap_or(0),
        };
        let level = levels.level_at(index)?;

        let counters = self.counters.entry(definition_id).or_default();
        let is_first_of_level = self.started_levels.insert((list_id, index));
        if is_first_of_level && list.restarts.contains_key(&index) {
            counters[index] = None;
        }
        levels.count_paragraph(index, counters);
        if level.format == "bullet" {
            return None;
        }
        Some(levels.format_number(level, counters))
    }

    /// Returns the id of the definition that holds a list's levels, following the link through a
    /// list style if there is one.
    fn resolve_definition_id(&self, list: &WordList) -> Option<i32> {
        let list_style = self.definitions.get(&list.definition_id)?.list_style.as_ref();
        let linked_id = list_style.and_then(|style| self.list_styles.get(style));
        Some(*linked_id.unwrap_or(&list.definition_id))
    }
}

/// A list together with its definition.
struct ResolvedWordList<'a> {
    list: &'a WordList,
    definition: &'a WordListDefinition,
}

impl ResolvedWordList<'_> {
    fn level_at(&self, index: usize) -> Option<&WordListLevel> {
        self.list.levels.get(&index).or(self.definition.levels.get(&index))
    }

    fn start_at(&self, index: usize) -> i64 {
        let defined_start = self.level_at(index).map_or(1, |level| level.start);
        self.list.restarts.get(&index).copied().unwrap_or(defined_start)
    }

    fn index_for_style(&self, style: &str) -> Option<usize> {
        (0..LEVEL_COUNT).find(|&index| {
            self.level_at(index).is_some_and(|level| level.style.as_deref() == Some(style))
        })
    }

    /// Advances the counter of the level `index`, and resets the deeper levels that it restarts.
    fn count_paragraph(&self, index: usize, counters: &mut LevelCounters) {
        for (other, counter) in counters.iter_mut().enumerate() {
            if other < index {
                // A level that was left out counts as if it had had one paragraph.
                counter.get_or_insert(self.start_at(other));
            } else if other == index {
                *counter = Some(counter.map_or(self.start_at(index), |number| number + 1));
            } else if self.level_at(other).is_none_or(|deeper| deeper.is_restarted_by(index)) {
                *counter = None;
            }
        }
    }

    /// Fills the counters into the pattern of `level`.
    fn format_number(&self, level: &WordListLevel, counters: &LevelCounters) -> String {
        let mut text = level.pattern.clone();
        for (index, counter) in counters.iter().enumerate() {
            let mut format = self.level_at(index).map_or("decimal", |level| &level.format);
            if level.is_legal_numbering && format != "decimalZero" {
                format = "decimal";
            }
            let number = numerals::format_for_word(counter.unwrap_or(self.start_at(index)), format);
            text = text.replace(&format!("%{}", index + 1), &number);
        }
        text.trim().to_owned()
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

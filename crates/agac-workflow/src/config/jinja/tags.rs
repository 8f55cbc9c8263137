//! Sorts a file's Jinja tags into those that run when the file is loaded and those that are
//! deferred.
//!
//! A tag in an inline prompt is deferred until there is a record if it reads a name that no
//! load-time tag has bound. Elsewhere, a tag is deferred if it reads a variable of an action's
//! `versions`, or is an expression with an unbound name in a YAML comment.

use std::collections::HashSet;
use std::ops::Range;

use super::prompt_regions::find_prompt_regions;
use super::syntax::{JinjaTagParts, next_tag, raw_block_end, unescape_tag};

pub(super) struct JinjaTag {
    pub(super) range: Range<usize>,
    /// The tag as Jinja is to read it, without the escapes of a quoted YAML string.
    pub(super) text: String,
    pub(super) is_deferred: bool,
    /// The load-time names that it reads, as ranges of `text`.
    pub(super) load_time_reads: Vec<Range<usize>>,
    /// The number of spaces that keep a deferred tag inside the prompt that it is part of.
    pub(super) padding: usize,
}

/// The tags of one file, and the names that they bind.
#[derive(Default)]
pub(super) struct JinjaScan {
    pub(super) tags: Vec<JinjaTag>,
    /// The macros and variables that are set at the top level.
    pub(super) exports: Vec<String>,
    /// Every name that a load-time tag binds, at any depth.
    pub(super) bound_names: HashSet<String>,
}

/// The names that a file may read without binding them itself.
pub(super) struct JinjaNames<'a> {
    /// The names that the files in `templates/` export.
    pub(super) global: &'a HashSet<String>,
    /// The names that a file which includes this one may have bound.
    pub(super) outer: &'a HashSet<String>,
    /// The names that a version of an action may define.
    pub(super) version: &'a HashSet<String>,
}

/// An open block, such as a `for`.
#[derive(Default)]
struct JinjaBlock {
    keyword: String,
    is_deferred: bool,
    /// The tags that open and continue the block, as indexes into [`JinjaScan::tags`].
    tag_indexes: Vec<usize>,
    /// The names that are bound inside the block.
    names: Vec<JinjaBinding>,
}

struct JinjaBinding {
    name: String,
    is_bound_at_load: bool,
}

/// The keywords that open a block. `set` does so too, if it assigns no value.
const BLOCK_KEYWORDS: [&str; 8] =
    ["for", "if", "with", "call", "macro", "filter", "block", "autoescape"];

/// Finds the tags of a file, and decides for each whether it is deferred.
pub(super) fn scan(text: &str, names: &JinjaNames) -> JinjaScan {
    let prompts = find_prompt_regions(text);
    let mut scanner =
        TagScanner { names, blocks: vec![JinjaBlock::default()], scan: JinjaScan::default() };
    let mut line = 0..0;
    let mut from = 0;
    while let Some(range) = next_tag(text, from) {
        from = range.end;
        if range.start >= line.end {
            line = line_around(text, range.start);
        }
        let text_before = text[line.start..range.start].trim_start();
        let prompt = prompts.get(prompts.partition_point(|prompt| prompt.range.end <= range.start));
        let prompt = prompt.filter(|prompt| prompt.range.contains(&range.start));
        let tag = unescape_tag(&text[range.clone()], prompt.and_then(|prompt| prompt.quote));
        let parts = JinjaTagParts::parse(&tag);
        let keyword = parts.keyword.as_str();
        if keyword == "raw" {
            from = raw_block_end(text, from);
        }

        let (load_time_reads, free_reads): (Vec<_>, Vec<_>) = parts
            .reads
            .iter()
            .cloned()
            .partition(|name| scanner.is_bound_at_load(&tag[name.clone()]));
        let must_wait = if prompt.is_some() {
            let is_in_deferred_block = scanner.blocks.iter().any(|block| block.is_deferred);
            !free_reads.is_empty()
                || matches!(keyword, "filter" | "cache_point")
                || (keyword == "set" && (is_in_deferred_block || !parts.has_assignment))
        } else {
            let is_expression = keyword.is_empty();
            let ends_on_its_line = is_expression || text[range.start..line.end].contains("{% end");
            let reads_version =
                free_reads.iter().any(|name| names.version.contains(&tag[name.clone()]));
            let is_in_comment = text_before.starts_with('#');
            (ends_on_its_line && reads_version)
                || (is_expression && is_in_comment && !free_reads.is_empty())
        };
        let is_deferred = scanner.track_blocks(parts, must_wait);

        // A less indented tag is padded, or its marker would end the prompt's YAML block.
        let padding = match prompt {
            Some(prompt) if text_before.is_empty() => {
                prompt.indent.saturating_sub(range.start - line.start)
            }
            _ => 0,
        };
        scanner.scan.tags.push(JinjaTag {
            range,
            text: tag,
            is_deferred,
            load_time_reads,
            padding,
        });
    }
    scanner.finish()
}

/// Returns the range of the line that contains `offset`, without its line break.
fn line_around(text: &str, offset: usize) -> Range<usize> {
    let start = text[..offset].rfind('\n').map_or(0, |line_break| line_break + 1);
    let end = text[offset..].find('\n').map_or(text.len(), |length| offset + length);
    start..end
}

/// Follows the nesting of blocks, and the names that they bind, through a file's tags.
struct TagScanner<'a> {
    names: &'a JinjaNames<'a>,
    /// The open blocks, outermost first. The first one represents the file itself.
    blocks: Vec<JinjaBlock>,
    scan: JinjaScan,
}

impl TagScanner<'_> {
    fn is_bound_at_load(&self, name: &str) -> bool {
        let mut bindings = self.blocks.iter().rev().flat_map(|block| block.names.iter().rev());
        if let Some(binding) = bindings.find(|binding| binding.name == name) {
            return binding.is_bound_at_load;
        }
        let is_in_macro = self.blocks.iter().any(|block| block.keyword == "macro");
        self.names.global.contains(name) || (!is_in_macro && self.names.outer.contains(name))
    }

    /// Opens, continues or closes a block for the next tag, and returns whether the tag is
    /// deferred. `must_wait` says whether the tag itself needs deferring. All the tags that open,
    /// continue and close one block are deferred together.
    fn track_blocks(&mut self, parts: JinjaTagParts, must_wait: bool) -> bool {
        let is_in_block = self.blocks.len() > 1;
        match parts.keyword.as_str() {
            "elif" | "else" if is_in_block => {
                if let Some(block) = self.blocks.last_mut() {
                    block.is_deferred |= must_wait;
                    block.tag_indexes.push(self.scan.tags.len());
                }
                must_wait
            }
            "break" | "continue" => {
                let innermost_loop = self.blocks.iter().rfind(|block| block.keyword == "for");
                innermost_loop.is_some_and(|block| block.is_deferred)
            }
            keyword if keyword.starts_with("end") && is_in_block => self.close_block(),
            _ => {
                self.bind_names(parts, must_wait);
                must_wait
            }
        }
    }

    /// Closes the innermost block, and returns whether it is deferred.
    fn close_block(&mut self) -> bool {
        let block = self.blocks.pop().unwrap_or_default();
        for &index in &block.tag_indexes {
            self.scan.tags[index].is_deferred = block.is_deferred;
        }
        // An `if` has no scope of its own.
        if block.keyword == "if"
            && let Some(outer) = self.blocks.last_mut()
        {
            outer.names.extend(block.names);
        }
        block.is_deferred
    }

    /// Records the names that the next tag binds, and opens its block if it has one.
    fn bind_names(&mut self, parts: JinjaTagParts, is_deferred: bool) {
        let JinjaTagParts { keyword, binds, has_assignment, .. } = parts;
        if !is_deferred {
            self.scan.bound_names.extend(binds.iter().cloned());
        }
        let mut outer_names: Vec<_> = binds
            .into_iter()
            .map(|name| JinjaBinding { name, is_bound_at_load: !is_deferred })
            .collect();
        let inner_names = match keyword.as_str() {
            // A macro's name is visible outside it, and its parameters only inside.
            "macro" => outer_names.split_off(outer_names.len().min(1)),
            "for" | "with" | "call" => std::mem::take(&mut outer_names),
            _ => Vec::new(),
        };
        if let Some(block) = self.blocks.last_mut() {
            block.names.extend(outer_names);
        }
        if BLOCK_KEYWORDS.contains(&keyword.as_str()) || (keyword == "set" && !has_assignment) {
            let tag_indexes = vec![self.scan.tags.len()];
            self.blocks.push(JinjaBlock { keyword, is_deferred, tag_indexes, names: inner_names });
        }
    }

    fn finish(mut self) -> JinjaScan {
        let top_level = self.blocks.swap_remove(0).names.into_iter();
        self.scan.exports = top_level
            .filter(|binding| binding.is_bound_at_load)
            .map(|binding| binding.name)
            .collect();
        self.scan
    }
}

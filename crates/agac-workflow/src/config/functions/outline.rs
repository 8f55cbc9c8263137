//! Finds the functions and imports of a Python file, without running it.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// A function that a file defines. Ranges are offsets into the file's text.
pub(super) struct PythonDefinition {
    pub(super) name: Range<usize>,
    pub(super) decorators: Vec<PythonDecorator>,
}

pub(super) struct PythonDecorator {
    /// The last part of the decorator's name, with any import alias resolved.
    pub(super) name: String,
    /// The text between the decorator's brackets.
    pub(super) arguments: Range<usize>,
}

/// What a Python file defines and imports.
#[derive(Default)]
pub(super) struct PythonOutline {
    pub(super) definitions: Vec<PythonDefinition>,
    /// The names that are given a value at the top level of the file, which may be functions too.
    pub(super) bound_names: Vec<String>,
    /// The dotted names of imported modules, with the leading dots of a relative import.
    pub(super) imports: Vec<String>,
}

fn compile_regex(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is well-formed")
}

static STRING_OR_COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r#"(?s)#[^\n]*|"""(?:\\.|[^\\])*?"""|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^\\"\n])*"|'(?:\\.|[^\\'\n])*'|\\\r?\n"#,
    )
});
static DECORATOR: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?s)^\s*@\s*(?:\w+\s*\.\s*)*(\w+)\s*(?:\((.*)\))?"));
static DEFINITION: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^\s*(?:async\s+)?def\s+(\w+)"));
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^(\w+)\s*=\s*(?:\w+\.)*(\w+)?"));
static IMPORT: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?s)^\s*(?:from\s+([\w.]+)\s+)?import\b(.*)"));

pub(super) fn parse_outline(source: &str) -> PythonOutline {
    // Strings and comments are blanked byte for byte, so that offsets stay valid.
    let code =
        STRING_OR_COMMENT.replace_all(source, |found: &regex::Captures| " ".repeat(found[0].len()));
    let mut outline = PythonOutline::default();
    let mut decorators = Vec::new();
    // Pairs of an `import ... as` alias and the original name.
    let mut aliases: Vec<(&str, &str)> = Vec::new();
    for (start, line) in logical_lines(&code) {
        let range_of = |found: regex::Match| start + found.start()..start + found.end();
        let unaliased = |name: &str| {
            let found = aliases.iter().find(|(alias, _)| *alias == name);
            found.map_or(name, |(_, unaliased)| unaliased).to_owned()
        };
        if let Some(found) = DECORATOR.captures(line) {
            let arguments = found.get(2).map(range_of).unwrap_or_default();
            decorators.push(PythonDecorator { name: unaliased(&found[1]), arguments });
            continue;
        }
        let decorators = std::mem::take(&mut decorators);
        if let Some(name) = DEFINITION.captures(line).and_then(|found| found.get(1)) {
            outline.definitions.push(PythonDefinition { name: range_of(name), decorators });
        } else if let Some(found) = ASSIGNMENT.captures(line) {
            outline.bound_names.push(found[1].to_owned());
            // `name = udf_tool(function)` is equivalent to using the decorator.
            if let Some(name) = found.get(1)
                && let Some(call) = found.get(2)
            {
                let decorator = PythonDecorator { name: unaliased(call.as_str()), arguments: 0..0 };
                if decorator.name == "udf_tool" {
                    outline.definitions.push(PythonDefinition {
                        name: range_of(name),
                        decorators: vec![decorator],
                    });
                }
            }
        } else if let Some(found) = IMPORT.captures(line) {
            let from = found.get(1).map(|from| from.as_str());
            outline.imports.extend(from.map(str::to_owned));
            for item in found.get(2).map_or("", |items| items.as_str()).split(',') {
                let mut words = item.split(|c: char| c.is_whitespace() || "();".contains(c));
                let Some(name) = words.find(|word| !word.is_empty()) else { continue };
                let alias =
                    words.skip_while(|word| *word != "as").filter(|word| !word.is_empty()).nth(1);
                aliases.extend(alias.map(|alias| (alias, name)));
                outline.bound_names.push(alias.unwrap_or(name).to_owned());
                outline.imports.push(match from {
                    Some(from) if from.ends_with('.') => format!("{from}{name}"),
                    Some(from) => format!("{from}.{name}"),
                    None => name.to_owned(),
                });
            }
        }
    }
    outline
}

static DOCSTRING: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r#"(?s)^(?:\s|#[^\n]*\n)*[rRuU]?(?:"""(.*?)"""|'''(.*?)'''|"([^"\n]*)"|'([^'\n]*)')"#,
    )
});

/// Returns a function's signature, on one line, and its docstring. `rest` is the source text that
/// follows the function's name.
pub(super) fn signature_and_docstring(rest: &str) -> (String, String) {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(&format!(
            r"{}|[(\[{{}}\]):]|[^\s#(\[{{}}\]):'\x22]+|\s+",
            STRING_OR_COMMENT.as_str()
        ))
    });
    if !rest.trim_start().starts_with(['(', '[']) {
        return Default::default();
    }
    let mut signature = String::new();
    let mut depth = 0usize;
    let mut body = "";
    for token in TOKEN.find_iter(rest) {
        match token.as_str() {
            ":" if depth == 0 => {
                body = &rest[token.end()..];
                break;
            }
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => {
                depth = depth.saturating_sub(1);
                signature.truncate(signature.trim_end_matches([' ', ',']).len());
            }
            text if text.starts_with(['#', '\\']) || text.trim().is_empty() => {
                if !signature.ends_with([' ', '(', '[', '{']) {
                    signature.push(' ');
                }
                continue;
            }
            _ => {}
        }
        signature += token.as_str();
    }
    (signature.trim().to_owned(), read_docstring(body))
}

/// Returns the docstring that a function's `body` starts with, without its indentation.
fn read_docstring(body: &str) -> String {
    let found = DOCSTRING.captures(body).and_then(|found| found.iter().skip(1).flatten().next());
    let mut lines = found.map_or("", |found| found.as_str()).lines();
    let first = lines.next().unwrap_or_default();
    let indent = |line: &str| line.find(|c| c != ' ' && c != '\t');
    let margin = lines.clone().filter_map(indent).min().unwrap_or_default();
    let lines = [first].into_iter().chain(lines.map(|line| line.get(margin..).unwrap_or_default()));
    lines.collect::<Vec<_>>().join("\n").trim().to_owned()
}

/// Returns the logical lines that are not blank, each with its offset. A line continues while a
/// bracket is open.
fn logical_lines(code: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut depth = 0usize;
    let lines = code.split_inclusive(move |c| {
        match c {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == '\n' && depth == 0
    });
    let with_offsets = lines.scan(0, |next_start, line| {
        let start = *next_start;
        *next_start += line.len();
        Some((start, line))
    });
    with_offsets.filter(|(_, line)| !line.trim().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = r#"
"""Use it so:
@udf_tool
def in_a_docstring(data): ...
"""
import os.path, helpers as h
from . import near
from agent_actions import (
    udf_tool as tool,  # shorter (
    expectation_check,
)

# @udf_tool
def plain(data): return "é)"

@tool(
    granularity="file",
)
@cache

async def stacked(items): ...

@agent_actions.expectation_check("sorted", params=("by",))
def is_sorted(value, params): ...

written_out = tool(plain)
"#;

    #[test]
    fn decorators_are_found_in_code_and_nowhere_else() {
        let describe = |definition: &PythonDefinition| {
            let decorators = definition.decorators.iter();
            let decorators = decorators.map(|decorator| {
                format!(" @{}({})", decorator.name, SOURCE[decorator.arguments.clone()].trim())
            });
            format!("{}{}", &SOURCE[definition.name.clone()], decorators.collect::<String>())
        };
        let outline = parse_outline(SOURCE);
        assert_eq!(
            outline.definitions.iter().map(describe).collect::<Vec<_>>(),
            [
                "plain",
                "stacked @udf_tool(granularity=\"file\",) @cache()",
                "is_sorted @expectation_check(\"sorted\", params=(\"by\",))",
                "written_out @udf_tool()",
            ]
        );
        assert_eq!(outline.imports[..4], ["os.path", "helpers", ".", ".near"]);
    }
}

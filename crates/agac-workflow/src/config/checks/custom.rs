//! Finds the project's own rule types: Python functions marked with `@expectation_check`. The
//! decorator's arguments are read from the source, without running it.

use std::sync::LazyLock;

use regex::Regex;

use crate::config::functions::{DecoratedFunction, FunctionCatalog};

const DECORATOR_PARAMETERS: [&str; 4] = ["name", "params", "required", "scope"];

/// A comment, a string, a word or one other character.
static TOKEN_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"#[^\n]*|"[^"\n]*"|'[^'\n]*'|\w+|\S"#).expect("the pattern is well-formed")
});

pub(super) struct CustomRuleType {
    pub(super) name: String,
    /// The names of its parameters. It is `None` if they cannot be determined without running the
    /// file.
    pub(super) params: Option<Vec<String>>,
    pub(super) required_params: Vec<String>,
    /// Whether it tests the whole output, and so takes no `field`.
    pub(super) tests_whole_output: bool,
    pub(super) function: DecoratedFunction,
}

pub(super) fn find_rule_types(catalog: &FunctionCatalog) -> Vec<CustomRuleType> {
    let read = |function: DecoratedFunction| {
        let source = &function.decorator_arguments.span.file.text;
        let [name, params, required, scope] = argument_tokens(&function.decorator_arguments.value)
            .map(|tokens| string_literals(&tokens, source));
        Some(CustomRuleType {
            name: name?.pop()?,
            params,
            required_params: required.unwrap_or_default(),
            tests_whole_output: scope.is_some_and(|scope| scope == ["record"]),
            function,
        })
    };
    catalog.functions_with_decorator("expectation_check").into_iter().filter_map(read).collect()
}

fn tokens(code: &str) -> impl Iterator<Item = &str> {
    TOKEN_PATTERN
        .find_iter(code)
        .map(|token| token.as_str())
        .filter(|token| !token.starts_with('#'))
}

/// Returns the tokens given for each of [`DECORATOR_PARAMETERS`], by position or by keyword.
fn argument_tokens(code: &str) -> [Vec<&str>; 4] {
    let tokens: Vec<_> = tokens(code).collect();
    let mut depth = 0;
    let written = tokens.split(|token| {
        depth += i32::from("([{".contains(token)) - i32::from(")]}".contains(token));
        *token == "," && depth == 0
    });
    let mut found: [Vec<&str>; 4] = Default::default();
    for (position, argument) in written.filter(|argument| !argument.is_empty()).enumerate() {
        let (position, value) = match argument {
            [keyword, "=", value @ ..] => {
                (DECORATOR_PARAMETERS.iter().position(|parameter| parameter == keyword), value)
            }
            value => (Some(position), value),
        };
        if let Some(slot) = position.and_then(|position| found.get_mut(position)) {
            *slot = value.to_vec();
        }
    }
    found
}

/// Returns the strings in a Python literal. If `expression` is a name, it is looked up among the
/// one-line assignments in `source`. Returns `None` for anything more complex.
fn string_literals(expression: &[&str], source: &str) -> Option<Vec<String>> {
    if let [name] = expression
        && !name.starts_with(['"', '\''])
    {
        let mut lines = source.lines().filter(|line| line.starts_with(name));
        let line = lines.rfind(|line| tokens(line).next() == Some(*name))?;
        let value: Vec<_> = tokens(line).skip_while(|token| *token != "=").skip(1).collect();
        let is_closed = value.last().is_some_and(|last| !"([{,".contains(last));
        return if is_closed { string_literals(&value, "") } else { None };
    }
    let items = expression.iter().filter(|token| !"()[]{},".contains(**token));
    let unquoted =
        |token: &&str| Some(token.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])?.to_owned());
    items.map(unquoted).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(code: &str) -> [Option<String>; 4] {
        let source = "NAME: str = 'sorted'  # (\nKEYS = (\n  'by',\n)\n";
        argument_tokens(code)
            .map(|tokens| string_literals(&tokens, source).map(|all| all.join(" ")))
    }

    #[test]
    fn arguments_are_read_however_they_are_written() {
        let some = |text: &str| Some(text.to_owned());
        assert_eq!(read("'a'"), [some("a"), some(""), some(""), some("")]);
        assert_eq!(
            read("\"a\", ('x', 'y'),  # why, though\n scope='record', required=[\"x\"],"),
            [some("a"), some("x y"), some("x"), some("record")]
        );
        assert_eq!(read("name=NAME, params=KEYS")[..2], [some("sorted"), None]);
        assert_eq!(read("'a', params=keys()")[1], None);
    }
}

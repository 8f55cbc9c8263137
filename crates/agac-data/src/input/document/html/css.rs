//! Reads the part of CSS that decides what a page's text is: whether an element is hidden, raised,
//! numbered or set in a symbol font.

use std::collections::HashMap;

use cssparser::{ParseError, Parser, Token};

use super::element::HtmlElement;
use crate::input::document::notation::NotationRole;
use crate::input::document::symbols::SymbolFont;

/// Rules past this many for one class or id are ignored, which bounds the work for each element.
const MAX_RULES_PER_NAME: usize = 64;

/// The declarations of a `style` attribute or of a rule. `None` is a property that is not set.
#[derive(Clone, Copy, Default)]
pub(super) struct CssStyle {
    /// Whether `display` takes the element and all its content off the page.
    pub(super) is_removed: Option<bool>,
    /// Whether `display` is marked `!important`.
    is_display_important: bool,
    /// Whether `display` makes the element a box of its own, whose text touches no other.
    pub(super) is_box: bool,
    /// Whether `visibility` hides the text. An element inside may make its own text visible again.
    pub(super) is_invisible: Option<bool>,
    /// Whether `vertical-align` makes the text a superscript or a subscript.
    pub(super) role: Option<NotationRole>,
    /// The symbol font. `Some(None)` is a font of ordinary letters.
    pub(super) font: Option<Option<SymbolFont>>,
    /// The `list-style-type`, as the matching value of the `type` attribute: `1`, `a`, `A`, `i` or
    /// `I`.
    pub(super) list_type: Option<char>,
}

impl CssStyle {
    /// The `list_type` of a list that shows no numbers.
    pub(super) const UNNUMBERED: char = '-';

    pub(super) fn parse(declarations: &str) -> Self {
        Self::from_parser(&mut Parser::new(declarations))
    }

    fn from_parser(parser: &mut Parser<'_>) -> Self {
        let mut style = Self::default();
        let mut words = Vec::new();
        loop {
            match parser.next() {
                Ok(Token::Ident(word) | Token::QuotedString(word)) => {
                    words.push(word.to_ascii_lowercase());
                }
                Ok(Token::Number { int_value: Some(number), .. }) => words.push(number.to_string()),
                Ok(Token::Comma) => words.push(",".to_owned()),
                Ok(Token::Semicolon) => style.apply_declaration(&std::mem::take(&mut words)),
                Ok(_) => {}
                Err(_) => break,
            }
        }
        style.apply_declaration(&words);
        style
    }

    /// Applies one declaration, given as its property followed by the words of its value.
    fn apply_declaration(&mut self, words: &[String]) {
        let [property, value, ..] = words else { return };
        match (property.as_str(), value.as_str()) {
            ("display", value) => {
                self.is_removed = Some(value == "none");
                self.is_display_important = words.last().is_some_and(|word| word == "important");
                self.is_box = !matches!(value, "none" | "inline" | "contents");
            }
            ("content-visibility", "hidden") | ("mso-hide", "all") => self.is_removed = Some(true),
            ("visibility", "hidden" | "collapse") => self.is_invisible = Some(true),
            ("visibility", "visible") => self.is_invisible = Some(false),
            ("vertical-align", "super") => self.role = Some(NotationRole::Superscript),
            ("vertical-align", "sub") => self.role = Some(NotationRole::Subscript),
            ("font-family", _) => {
                let family = words[1..].split(|word| word == ",").next().unwrap_or_default();
                self.font = Some(SymbolFont::from_name(&family.concat()));
            }
            ("list-style" | "list-style-type", value) => {
                self.list_type = match value {
                    "decimal" | "decimal-leading-zero" => Some('1'),
                    "lower-alpha" | "lower-latin" => Some('a'),
                    "upper-alpha" | "upper-latin" => Some('A'),
                    "lower-roman" => Some('i'),
                    "upper-roman" => Some('I'),
                    "none" | "disc" | "circle" | "square" => Some(Self::UNNUMBERED),
                    _ => self.list_type,
                };
            }
            _ => {}
        }
    }

    /// Returns this style, with `weaker` for the properties that it does not set.
    pub(super) fn or(self, weaker: Self) -> Self {
        let is_overruled = weaker.is_display_important && !self.is_display_important;
        let display = if self.is_removed.is_none() || is_overruled { weaker } else { self };
        Self {
            is_removed: display.is_removed,
            is_display_important: display.is_display_important,
            is_box: display.is_box,
            is_invisible: self.is_invisible.or(weaker.is_invisible),
            role: self.role.or(weaker.role),
            font: self.font.or(weaker.font),
            list_type: self.list_type.or(weaker.list_type),
        }
    }

    /// Returns only the declarations that show an element.
    fn without_hiding(self) -> Self {
        Self {
            is_removed: self.is_removed.filter(|&is_removed| !is_removed),
            is_display_important: self.is_display_important && self.is_removed == Some(false),
            is_invisible: self.is_invisible.filter(|&is_invisible| !is_invisible),
            ..Self::default()
        }
    }

    fn is_empty(self) -> bool {
        let Self { is_removed, is_invisible, role, font, list_type, .. } = self;
        let has_visibility = is_removed.is_some() || is_invisible.is_some();
        !has_visibility && role.is_none() && font.flatten().is_none() && list_type.is_none()
    }
}

/// The rules of a page's `<style>` elements that name a class or an id.
///
/// A rule with a condition, such as an ancestor, `:hover` or `@media`, is not evaluated. It never
/// hides an element, but if it could make an element visible, it is applied.
#[derive(Default)]
pub(super) struct StyleSheet {
    /// The rules by the last name in their selector, such as `.note` or `#top`.
    rules: HashMap<String, Vec<(CssSelector, CssStyle)>>,
    rule_count: usize,
}

/// The requirements that a selector places on the element itself, not on its ancestors.
#[derive(Default)]
struct CssSelector {
    tag: Option<String>,
    /// Classes and ids, each with its `.` or `#`.
    names: Vec<String>,
    /// Whether the rule applies only in some cases, which are not evaluated.
    has_condition: bool,
    /// The rule's place among the page's rules. Of two with the same specificity, the later one
    /// wins.
    position: usize,
}

/// The weight of a rule, compared field by field. It is CSS's specificity, except that a rule with
/// a condition outweighs all others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CssSpecificity {
    has_condition: bool,
    id_count: usize,
    name_count: usize,
    has_tag: bool,
}

impl StyleSheet {
    /// Adds the rules in `text`, and returns whether any of them can affect the extracted text.
    /// `has_condition` says that they apply only to some media.
    pub(super) fn add(&mut self, text: &str, has_condition: bool) -> bool {
        self.add_rules(&mut Parser::new(text), has_condition)
    }

    fn add_rules(&mut self, parser: &mut Parser<'_>, has_condition: bool) -> bool {
        let mut has_added = false;
        let mut prelude = Vec::new();
        while let Ok(token) = parser.next_including_whitespace() {
            match token {
                Token::CurlyBracketBlock => {
                    let prelude = std::mem::take(&mut prelude);
                    let added = parser.parse_nested_block(|block| {
                        Ok::<_, ParseError<()>>(self.add_block(&prelude, block, has_condition))
                    });
                    has_added |= added.unwrap_or(false);
                }
                Token::Semicolon | Token::CDO | Token::CDC => prelude.clear(),
                Token::WhiteSpace(_) if prelude.is_empty() => {}
                _ => prelude.push(token.clone()),
            }
        }
        has_added
    }

    fn add_block(
        &mut self,
        prelude: &[Token<'_>],
        block: &mut Parser<'_>,
        has_condition: bool,
    ) -> bool {
        if let Some(Token::AtKeyword(_)) = prelude.first() {
            // The rules inside `@media` or the like all have its condition.
            let has_condition = true;
            return self.add_rules(block, has_condition);
        }
        let style = CssStyle::from_parser(block);
        let mut has_added = false;
        for tokens in prelude.split(|token| *token == Token::Comma) {
            let selector = CssSelector::parse(tokens);
            let is_certain = !has_condition && !selector.has_condition;
            let style = if is_certain { style } else { style.without_hiding() };
            if style.is_empty() {
                continue;
            }
            let Some(name) = selector.names.last() else { continue };
            let rules = self.rules.entry(name.clone()).or_default();
            if rules.len() < MAX_RULES_PER_NAME {
                self.rule_count += 1;
                let position = self.rule_count;
                rules.push((
                    CssSelector { has_condition: !is_certain, position, ..selector },
                    style,
                ));
                has_added = true;
            }
        }
        has_added
    }

    /// Returns the style that the matching rules together give to an element.
    pub(super) fn style_of(&self, element: &HtmlElement) -> CssStyle {
        if self.rules.is_empty() {
            return CssStyle::default();
        }
        let classes = element.attribute("class").unwrap_or_default().split_ascii_whitespace();
        let mut names: Vec<_> = classes.map(|class| format!(".{class}")).collect();
        names.extend(element.attribute("id").map(|id| format!("#{id}")));
        names.sort_unstable();
        names.dedup();

        let mut matching = Vec::new();
        for (selector, style) in names.iter().filter_map(|name| self.rules.get(name)).flatten() {
            let has_names = selector.names.iter().all(|name| names.binary_search(name).is_ok());
            if has_names && selector.tag.as_ref().is_none_or(|tag| tag == element.name()) {
                matching.push(((selector.specificity(), selector.position), *style));
            }
        }
        matching.sort_by_key(|(rank, _)| *rank);
        matching.into_iter().fold(CssStyle::default(), |weaker, (_, style)| style.or(weaker))
    }
}

impl CssSelector {
    fn parse(tokens: &[Token<'_>]) -> Self {
        let mut selector = Self::default();
        let mut previous = None;
        let mut is_after_combinator = false;
        for token in tokens {
            if matches!(token, Token::WhiteSpace(_) | Token::Delim('>' | '+' | '~')) {
                is_after_combinator = previous.is_some();
                continue;
            }
            if std::mem::take(&mut is_after_combinator) {
                selector = Self { has_condition: true, ..Self::default() };
            }
            match (previous, token) {
                (_, Token::Delim('.' | '*')) => {}
                (Some(&Token::Delim('.')), Token::Ident(class)) => {
                    selector.names.push(format!(".{}", &**class));
                }
                // Such a rule styles text that CSS adds, and not the element.
                (Some(&Token::Colon), Token::Ident(name))
                    if matches!(&**name, "before" | "after") =>
                {
                    return Self::default();
                }
                (Some(&Token::Colon), _) => {}
                (_, Token::Ident(tag)) => selector.tag = Some(tag.to_ascii_lowercase()),
                (_, Token::IDHash(id)) => selector.names.push(format!("#{}", &**id)),
                _ => selector.has_condition = true,
            }
            previous = Some(token);
        }
        selector
    }

    /// CSS's specificity, except that a rule with a condition outweighs all others.
    fn specificity(&self) -> CssSpecificity {
        CssSpecificity {
            has_condition: self.has_condition,
            id_count: self.names.iter().filter(|name| name.starts_with('#')).count(),
            name_count: self.names.len(),
            has_tag: self.tag.is_some(),
        }
    }
}

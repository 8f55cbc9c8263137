//! Parses the Markdown of the assistant's replies into a small tree, from which the page builds
//! elements. A model's text is not trusted, so the tree holds no markup: HTML stays text, an image
//! becomes a link, and only web addresses are links.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use serde::Serialize;

/// Tags that are nested deeper than this are dropped, and their text is kept.
const MAX_DEPTH: usize = 16;

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum MarkdownNode {
    Text(String),
    Element(MarkdownElement),
}

#[derive(Serialize)]
pub(crate) struct MarkdownElement {
    tag: &'static str,
    /// The address of a link, or the first number of a numbered list.
    #[serde(rename = "with", skip_serializing_if = "Option::is_none")]
    attribute: Option<String>,
    children: Vec<MarkdownNode>,
}

impl MarkdownElement {
    fn new(tag: &'static str) -> Self {
        Self { tag, attribute: None, children: Vec::new() }
    }

    fn with_attribute(tag: &'static str, attribute: String) -> Self {
        Self { attribute: Some(attribute), ..Self::new(tag) }
    }

    fn link(address: &str) -> Self {
        match reqwest::Url::parse(address) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => {
                Self::with_attribute("a", url.into())
            }
            _ => Self::new("span"),
        }
    }

    fn from_tag(tag: &Tag, is_in_table_head: bool) -> Self {
        Self::new(match tag {
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                return Self::link(dest_url);
            }
            Tag::List(Some(first)) => return Self::with_attribute("ol", first.to_string()),
            Tag::List(None) => "ul",
            Tag::Item => "li",
            Tag::Paragraph => "p",
            // `h1` and `h2` are kept for the page's own headings.
            Tag::Heading { level: HeadingLevel::H1 | HeadingLevel::H2, .. } => "h3",
            Tag::Heading { .. } => "h4",
            Tag::BlockQuote(_) => "blockquote",
            Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
            Tag::Table(_) => "table",
            Tag::TableHead | Tag::TableRow => "tr",
            Tag::TableCell if is_in_table_head => "th",
            Tag::TableCell => "td",
            Tag::Emphasis => "em",
            Tag::Strong => "strong",
            Tag::Strikethrough => "s",
            _ => "span",
        })
    }

    fn push_text(&mut self, text: &str) {
        match self.children.last_mut() {
            Some(MarkdownNode::Text(last)) => last.push_str(text),
            _ => self.children.push(MarkdownNode::Text(text.into())),
        }
    }

    fn push_child(&mut self, child: Self) {
        self.children.push(MarkdownNode::Element(child));
    }
}

pub(crate) fn parse(text: &str) -> Vec<MarkdownNode> {
    let mut current = MarkdownElement::new("");
    let mut parents = Vec::new();
    // The number of open tags beyond `MAX_DEPTH`.
    let mut dropped_depth = 0_usize;
    let mut is_in_table_head = false;
    for event in Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Start(_) if parents.len() == MAX_DEPTH => dropped_depth += 1,
            Event::End(_) if dropped_depth > 0 => dropped_depth -= 1,
            Event::Start(tag) => {
                if tag == Tag::TableHead {
                    is_in_table_head = true;
                }
                let child = MarkdownElement::from_tag(&tag, is_in_table_head);
                parents.push(std::mem::replace(&mut current, child));
            }
            Event::End(tag) => {
                if tag == TagEnd::TableHead {
                    is_in_table_head = false;
                }
                let Some(parent) = parents.pop() else { continue };
                let child = std::mem::replace(&mut current, parent);
                current.push_child(child);
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                current.push_text(&text);
            }
            Event::Code(text) => {
                let mut code = MarkdownElement::new("code");
                code.push_text(&text);
                current.push_child(code);
            }
            // A soft break is kept too, since models do not wrap their lines.
            Event::SoftBreak | Event::HardBreak => current.push_child(MarkdownElement::new("br")),
            Event::Rule => current.push_child(MarkdownElement::new("hr")),
            _ => {}
        }
    }
    current.children
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes each element as `tag=attribute{children}`.
    fn outline(nodes: &[MarkdownNode]) -> String {
        let parts = nodes.iter().map(|node| match node {
            MarkdownNode::Text(text) => text.clone(),
            MarkdownNode::Element(MarkdownElement { tag, attribute, children }) => {
                let attribute = attribute.as_ref().map(|value| format!("={value}"));
                format!("{tag}{}{{{}}}", attribute.unwrap_or_default(), outline(children))
            }
        });
        parts.collect()
    }

    #[test]
    fn structure_is_kept_and_markup_is_not() {
        for (text, tree) in [
            ("# A\n3. *b* `c`", "h3{A}ol=3{li{em{b} code{c}}}"),
            ("|a|\n|-|\n|b|", "table{tr{th{a}}tr{td{b}}}"),
            ("<script>x</script>", "pre{<script>x</script>}"),
            ("a <b onclick=x>", "p{a <b onclick=x>}"),
            ("[a](JavaScript:x) [b](//x.test) [c](/signin)", "p{span{a} span{b} span{c}}"),
            ("![a](HTTPS://x.test/a.png)", "p{a=https://x.test/a.png{a}}"),
        ] {
            assert_eq!(outline(&parse(text)), tree);
        }
    }

    #[test]
    fn depth_is_bounded() {
        let tree = outline(&parse(&format!("{} deep\n\nafter", ">".repeat(50_000))));
        let expected = format!("{}deep{}", "blockquote{".repeat(MAX_DEPTH), "}".repeat(MAX_DEPTH));
        assert_eq!(tree, format!("{expected}p{{after}}"));
    }
}

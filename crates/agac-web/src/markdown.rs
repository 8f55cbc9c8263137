//! A model's Markdown as a small tree, from which the page builds elements. It holds no markup:
//! HTML stays text, an image becomes a link, and only web addresses are links.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use serde::Serialize;

/// Deeper tags are dropped, and their text is kept.
const MAX_DEPTH: usize = 16;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum MarkdownNode {
    Text(String),
    Element(MarkdownElement),
}

#[derive(Serialize)]
pub(super) struct MarkdownElement {
    tag: &'static str,
    /// A link's address, or a list's first number.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "with")]
    attribute: Option<String>,
    children: Vec<MarkdownNode>,
}

impl MarkdownElement {
    fn new(tag: &'static str) -> Self {
        Self { tag, attribute: None, children: Vec::new() }
    }

    fn from_tag(tag: &Tag, is_in_head: bool) -> Self {
        let with = |tag, with: String| Self { attribute: Some(with), ..Self::new(tag) };
        Self::new(match tag {
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                match reqwest::Url::parse(dest_url) {
                    Ok(url) if matches!(url.scheme(), "http" | "https") => {
                        return with("a", url.into());
                    }
                    _ => "span",
                }
            }
            Tag::List(Some(first)) => return with("ol", first.to_string()),
            Tag::List(None) => "ul",
            Tag::Item => "li",
            Tag::Paragraph => "p",
            // The page's own headings come first.
            Tag::Heading { level: HeadingLevel::H1 | HeadingLevel::H2, .. } => "h3",
            Tag::Heading { .. } => "h4",
            Tag::BlockQuote(_) => "blockquote",
            Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
            Tag::Table(_) => "table",
            Tag::TableHead | Tag::TableRow => "tr",
            Tag::TableCell if is_in_head => "th",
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

pub(super) fn parse(text: &str) -> Vec<MarkdownNode> {
    let (mut current, mut parents) = (MarkdownElement::new(""), Vec::new());
    let (mut dropped, mut is_in_head) = (0_usize, false);
    for event in Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Start(_) if parents.len() == MAX_DEPTH => dropped += 1,
            Event::End(_) if dropped > 0 => dropped -= 1,
            Event::Start(tag) => {
                is_in_head |= tag == Tag::TableHead;
                parents.push(std::mem::replace(
                    &mut current,
                    MarkdownElement::from_tag(&tag, is_in_head),
                ));
            }
            Event::End(tag) => {
                is_in_head &= tag != TagEnd::TableHead;
                let Some(parent) = parents.pop() else { continue };
                let child = std::mem::replace(&mut current, parent);
                current.push_child(child);
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                current.push_text(&text)
            }
            Event::Code(text) => {
                let mut code = MarkdownElement::new("code");
                code.push_text(&text);
                current.push_child(code);
            }
            // Models break a line where they mean it.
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

    fn outline(nodes: &[MarkdownNode]) -> String {
        let drawn = nodes.iter().map(|node| match node {
            MarkdownNode::Text(text) => text.clone(),
            MarkdownNode::Element(MarkdownElement { tag, attribute: with, children }) => {
                let with = with.as_ref().map(|it| format!("={it}")).unwrap_or_default();
                format!("{tag}{with}{{{}}}", outline(children))
            }
        });
        drawn.collect()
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

//! A model's Markdown as a small tree, from which the page builds elements. It holds no markup:
//! HTML stays text, an image becomes a link, and only web addresses are links.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use serde::Serialize;

/// Deeper tags are dropped, and their text is kept.
const DEEPEST: usize = 16;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Node {
    Text(String),
    Element(Element),
}

#[derive(Serialize)]
pub(super) struct Element {
    tag: &'static str,
    /// A link's address, or a list's first number.
    #[serde(skip_serializing_if = "Option::is_none")]
    with: Option<String>,
    children: Vec<Node>,
}

impl Element {
    fn new(tag: &'static str) -> Self {
        Self { tag, with: None, children: Vec::new() }
    }

    fn of(tag: &Tag, is_in_head: bool) -> Self {
        let with = |tag, with: String| Self { with: Some(with), ..Self::new(tag) };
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

    fn write(&mut self, text: &str) {
        match self.children.last_mut() {
            Some(Node::Text(last)) => last.push_str(text),
            _ => self.children.push(Node::Text(text.into())),
        }
    }

    fn add(&mut self, child: Self) {
        self.children.push(Node::Element(child));
    }
}

pub(super) fn parse(text: &str) -> Vec<Node> {
    let (mut current, mut parents) = (Element::new(""), Vec::new());
    let (mut dropped, mut is_in_head) = (0_usize, false);
    for event in Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Start(_) if parents.len() == DEEPEST => dropped += 1,
            Event::End(_) if dropped > 0 => dropped -= 1,
            Event::Start(tag) => {
                is_in_head |= tag == Tag::TableHead;
                parents.push(std::mem::replace(&mut current, Element::of(&tag, is_in_head)));
            }
            Event::End(tag) => {
                is_in_head &= tag != TagEnd::TableHead;
                let Some(parent) = parents.pop() else { continue };
                let child = std::mem::replace(&mut current, parent);
                current.add(child);
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => current.write(&text),
            Event::Code(text) => {
                let mut code = Element::new("code");
                code.write(&text);
                current.add(code);
            }
            // Models break a line where they mean it.
            Event::SoftBreak | Event::HardBreak => current.add(Element::new("br")),
            Event::Rule => current.add(Element::new("hr")),
            _ => {}
        }
    }
    current.children
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(nodes: &[Node]) -> String {
        let drawn = nodes.iter().map(|node| match node {
            Node::Text(text) => text.clone(),
            Node::Element(Element { tag, with, children }) => {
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
        let expected = format!("{}deep{}", "blockquote{".repeat(DEEPEST), "}".repeat(DEEPEST));
        assert_eq!(tree, format!("{expected}p{{after}}"));
    }
}

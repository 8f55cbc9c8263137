//! Says how the parts of a MathML formula in a web page are written on one line.

use super::element::HtmlElement;
use crate::input::document::notation::NotationRole;

/// Returns the role of the child at this index of a MathML element.
pub(super) fn child_role(parent: &str, index: usize) -> Option<NotationRole> {
    match (parent, index) {
        ("mfrac", 0) => Some(NotationRole::Numerator),
        ("mfrac", 1) => Some(NotationRole::Denominator),
        ("msup" | "msub" | "msubsup" | "mroot", 0) => Some(NotationRole::Base),
        ("msup" | "mover", 1) | ("msubsup" | "munderover", 2) => Some(NotationRole::Superscript),
        ("msub" | "munder" | "msubsup" | "munderover", 1) => Some(NotationRole::Subscript),
        _ => None,
    }
}

/// Returns the text to write before the child at this index.
pub(super) fn child_prefix(parent: &str, index: usize) -> &'static str {
    match (parent, index) {
        ("mroot", 1) => "^(1/",
        ("mfenced", 0) => "(",
        ("mtable", 0) => "[",
        ("mtable", _) => "; ",
        ("mfenced" | "mtr", 1..) => ", ",
        _ => "",
    }
}

/// Returns the text to write after an element's last child.
pub(super) fn suffix(element: &str) -> &'static str {
    match element {
        "mroot" | "mfenced" => ")",
        "mtable" => "]",
        _ => "",
    }
}

/// Whether an element only arranges others, so that the white space in it means nothing.
pub(super) fn is_layout(element: &str) -> bool {
    child_role(element, 1).is_some()
        || !suffix(element).is_empty()
        || matches!(element, "math" | "semantics" | "mrow" | "mstyle" | "msqrt" | "mtr" | "mtd")
}

/// Whether an element holds one name, number or operator. White space around its text is ignored.
pub(super) fn is_token(element: &str) -> bool {
    matches!(element, "mi" | "mn" | "mo")
}

/// Returns the source of a formula that is shown as an image. Wikipedia shows formulas this way,
/// and hides their MathML.
pub(super) fn formula_of_image(image: &HtmlElement) -> Option<&str> {
    let mut class_words = image.attribute("class")?.split([' ', '-']);
    let is_formula = class_words.any(|word| matches!(word, "math" | "latex" | "tex"));
    if is_formula { image.attribute("alt") } else { None }
}

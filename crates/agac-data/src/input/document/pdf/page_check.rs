//! Checks the drawing operators of a PDF's page before the hayro crate draws it, since hayro sets
//! no limit on the work for a page and silently ignores damage.
//!
//! A form here is a form XObject: a reusable group of operators, which may draw other forms.

use std::collections::HashMap;

use hayro_syntax::content::TypedIter;
use hayro_syntax::content::ops::TypedInstruction;
use hayro_syntax::object::{Array, Dict, Object, ObjectIdentifier, Stream};
use hayro_syntax::page::{Page, Resources};

use super::file::FORMAT_NAME;
use super::streams::{UnpackBudget, has_name};
use crate::input::InputReadError;

/// How deeply forms may nest.
const MAX_FORM_DEPTH: usize = 32;
/// A page's text is limited because each glyph is held in memory until the page is laid out.
const MAX_PAGE_TEXT_BYTES: u64 = 2 << 20;
/// Drawing a form costs as much as this many bytes of operators, however little it holds.
const FORM_SETUP_COST: u64 = 256;
/// A made-up operator that is appended to the real ones. If the parser does not reach it, something
/// before it is damaged.
const END_MARKER: &str = "agacEnd";

pub(super) struct PdfPageChecker {
    /// The work that is left, in bytes of operators. A form counts each time that it is drawn.
    budget: UnpackBudget,
    /// The costs of the forms that are already measured, by their id and the address of the
    /// resources that they use.
    form_costs: HashMap<(ObjectIdentifier, usize), PdfDrawCost>,
}

/// The cost of drawing some operators, including the forms that they draw.
#[derive(Clone, Copy, Default)]
struct PdfDrawCost {
    operator_bytes: u64,
    text_bytes: u64,
    form_depth: usize,
    is_damaged: bool,
}

impl PdfDrawCost {
    fn add(&mut self, other: Self) {
        self.operator_bytes = self.operator_bytes.saturating_add(other.operator_bytes);
        self.text_bytes = self.text_bytes.saturating_add(other.text_bytes);
        self.form_depth = self.form_depth.max(other.form_depth);
        self.is_damaged |= other.is_damaged;
    }
}

impl PdfPageChecker {
    pub(super) fn new(file_size: usize) -> Self {
        Self { budget: UnpackBudget::for_file(file_size), form_costs: HashMap::new() }
    }

    /// Fails if the page exceeds a limit. Otherwise returns whether it is damaged, so that some of
    /// its text may be missing.
    pub(super) fn check_page(
        &mut self,
        page: &Page<'_>,
        page_number: usize,
    ) -> Result<bool, InputReadError> {
        let contents = content_streams(page);
        let mut is_damaged = contents.iter().any(Option::is_none);
        let mut operators = Vec::new();
        for stream in contents.iter().flatten() {
            is_damaged |= self.append_operators(stream, &mut operators)?;
        }
        let mut cost = self.measure_operators(operators, page.resources(), 0)?;
        is_damaged |= cost.is_damaged;

        let annotations = page.raw().get::<Array<'_>>("Annots");
        for annotation in annotations.iter().flat_map(Array::filter_iter::<Dict<'_>>) {
            for appearance in appearance_streams(&annotation) {
                cost.add(self.measure_form(&appearance, page.resources(), 1)?);
            }
        }
        if cost.text_bytes > MAX_PAGE_TEXT_BYTES {
            let limit = MAX_PAGE_TEXT_BYTES >> 20;
            let cause = format!("page {page_number} holds more than {limit} MiB of text");
            return Err(InputReadError::new(
                None,
                cause,
                "export it with smaller pages, or as plain text",
            ));
        }
        Ok(is_damaged)
    }

    /// Adds a stream's operators to `operators`, and returns whether the stream is damaged.
    fn append_operators(
        &mut self,
        stream: &Stream<'_>,
        operators: &mut Vec<u8>,
    ) -> Result<bool, InputReadError> {
        let is_damaged = self.budget.unpack(stream)?.is_damaged;
        let Ok(bytes) = stream.decoded_data() else { return Ok(true) };
        operators.extend_from_slice(&bytes);
        operators.push(b'\n');
        Ok(is_damaged)
    }

    fn measure_operators(
        &mut self,
        mut operators: Vec<u8>,
        resources: &Resources<'_>,
        depth: usize,
    ) -> Result<PdfDrawCost, InputReadError> {
        let mut cost =
            PdfDrawCost { operator_bytes: operators.len() as u64, ..PdfDrawCost::default() };
        operators.extend_from_slice(END_MARKER.as_bytes());
        let mut instructions = TypedIter::new(&operators);
        let mut fonts = HashMap::new();
        let mut has_font = true;
        let mut has_reached_end = false;
        while let Some(instruction) = instructions.next() {
            let mut shown: &[u8] = &[];
            match instruction {
                TypedInstruction::ShowText(text) => shown = text.0.as_bytes(),
                TypedInstruction::NextLineAndShowText(text) => shown = text.0.as_bytes(),
                TypedInstruction::ShowTextWithParameters(text) => shown = text.2.as_bytes(),
                TypedInstruction::ShowTexts(texts) => shown = texts.0.data(),
                TypedInstruction::TextFont(font) => {
                    let entry = fonts.entry(font.0.to_vec());
                    has_font = *entry.or_insert_with(|| resources.get_font(font.0).is_some());
                }
                TypedInstruction::XObject(name) => match resources.get_x_object(name.0) {
                    Some(form) if has_name(form.dict(), "Subtype", "Form") => {
                        cost.add(self.measure_form(&form, resources, depth + 1)?);
                    }
                    Some(_) => {}
                    None => cost.is_damaged |= resources.x_objects.get_ref(name.0).is_some(),
                },
                TypedInstruction::Fallback(operator) => {
                    has_reached_end = &**operator == END_MARKER.as_bytes();
                }
                _ => {}
            }
            cost.text_bytes = cost.text_bytes.saturating_add(shown.len() as u64);
            cost.is_damaged |= !has_font && !shown.is_empty();
        }
        cost.is_damaged |= !has_reached_end;
        Ok(cost)
    }

    /// Returns the cost of drawing a form that lies `depth` forms deep, and takes it from the
    /// budget.
    fn measure_form(
        &mut self,
        form: &Stream<'_>,
        inherited: &Resources<'_>,
        depth: usize,
    ) -> Result<PdfDrawCost, InputReadError> {
        let own_resources = form.dict().get::<Dict<'_>>("Resources").map(Resources::new);
        let resources = own_resources.as_ref().unwrap_or(inherited);
        let key = (form.obj_id(), resources.x_objects.data().as_ptr().addr());
        let known_cost = self.form_costs.get(&key).copied();
        if depth + known_cost.map_or(1, |cost| cost.form_depth) > MAX_FORM_DEPTH + 1 {
            let cause = format!("its parts nest more than {MAX_FORM_DEPTH} levels deep");
            return Err(InputReadError::damaged(FORMAT_NAME, cause));
        }
        if let Some(cost) = known_cost {
            self.budget.consume(cost.operator_bytes)?;
            return Ok(cost);
        }
        self.budget.consume(FORM_SETUP_COST)?;
        let mut operators = Vec::new();
        let is_damaged = self.append_operators(form, &mut operators)?;
        let mut cost = self.measure_operators(operators, resources, depth)?;
        cost.add(PdfDrawCost {
            operator_bytes: FORM_SETUP_COST,
            is_damaged,
            ..PdfDrawCost::default()
        });
        cost.form_depth += 1;
        self.form_costs.insert(key, cost);
        Ok(cost)
    }
}

/// Returns the streams that hold a page's operators, with `None` for one that cannot be found.
fn content_streams<'a>(page: &Page<'a>) -> Vec<Option<Stream<'a>>> {
    match page.raw().get::<Object<'_>>("Contents") {
        Some(Object::Stream(stream)) => vec![Some(stream)],
        Some(Object::Array(array)) => {
            let mut items = array.flex_iter();
            array.raw_iter().map(|_| items.next::<Stream<'_>>()).collect()
        }
        _ if page.raw().get_ref("Contents").is_some() => vec![None],
        _ => Vec::new(),
    }
}

/// Returns the forms that may be drawn for an annotation: one, or one for each of its states.
fn appearance_streams<'a>(annotation: &Dict<'a>) -> Vec<Stream<'a>> {
    match annotation
        .get::<Dict<'_>>("AP")
        .and_then(|appearances| appearances.get::<Object<'_>>("N"))
    {
        Some(Object::Stream(stream)) => vec![stream],
        Some(Object::Dict(states)) => states.keys().filter_map(|key| states.get(key)).collect(),
        _ => Vec::new(),
    }
}

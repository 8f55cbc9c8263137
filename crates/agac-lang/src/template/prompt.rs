//! A prompt: compiled once, rendered for each record.

use std::collections::HashSet;
use std::mem;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use serde_json::Map;

use super::{
    InstrumentedTemplate, MAX_FUEL_TEXT, SyntaxError, TemplateRead, cache_point, check_nesting,
    dispatch, operators, reads, verbatim,
};
use agac_base::text::truncate_chars;

const TEMPLATE_NAME: &str = "prompt";

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = super::new_environment();
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .lstrip_blocks(true)
        .keep_trailing_newline(true)
        .build();
    environment.set_syntax(syntax.expect("the delimiters are the default ones"));
    operators::register(&mut environment);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_formatter(|out, state, value| {
        if value.is_none() { Ok(()) } else { super::write_value(out, state, value) }
    });
    environment
});

#[derive(Clone, Debug)]
pub struct PromptTemplate {
    compiled: Arc<CompiledPrompt>,
    globals: IndexMap<Arc<str>, Value>,
}

#[derive(Debug)]
struct CompiledPrompt {
    source: String,
    environment: Environment<'static>,
    /// Where the checks are in the text that the environment runs.
    instrumented: InstrumentedTemplate,
    reads: Vec<TemplateRead>,
}

/// What a tag between backticks would read if it were rendered.
pub struct QuotedRead {
    pub read: TemplateRead,
    /// It starts with a name that the template sets, such as a loop's variable.
    pub is_local: bool,
}

/// Why a record's prompt could not be written. It holds no record data, so like failures read alike.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} of the prompt {cause}")]
pub struct RenderError {
    line: usize,
    cause: String,
}

impl PromptTemplate {
    pub fn compile(source: &str) -> Result<Self, SyntaxError> {
        let mistake = |error: Error| syntax_error(source, &error);
        // A stand-in of the same length keeps the spans true to the source.
        let masked = cache_point::check_and_mask(&verbatim::escape_quoted_tags(source, "_"))?;
        check_nesting(&masked, ENVIRONMENT.syntax())?;
        let tree =
            minijinja::machinery::parse(&masked, TEMPLATE_NAME, ENVIRONMENT.syntax().clone())
                .map_err(mistake)?;
        let reads = reads::collect_reads(&tree, &ENVIRONMENT)?;
        let mut environment = ENVIRONMENT.clone();
        // Jinja2 reads every line ending in a template as a newline.
        let runnable = verbatim::escape_quoted_tags(&dispatch::insert_markers(source), "{{'{'}}")
            .replace("\r\n", "\n");
        let runnable = cache_point::insert_markers(&runnable);
        let runnable = operators::rewrite(&runnable, &ENVIRONMENT);
        let mut runnable = InstrumentedTemplate::new(&runnable, ENVIRONMENT.syntax());
        environment
            .add_template_owned(TEMPLATE_NAME, mem::take(&mut runnable.text))
            .map_err(mistake)?;
        let source = source.to_owned();
        let compiled =
            Arc::new(CompiledPrompt { source, environment, instrumented: runnable, reads });
        Ok(Self { compiled, globals: IndexMap::new() })
    }

    pub fn source(&self) -> &str {
        &self.compiled.source
    }

    /// Every mention of outside data, in the order of the source.
    pub fn reads(&self) -> Vec<TemplateRead> {
        self.compiled.reads.clone()
    }

    /// The paths of [`Self::reads`].
    pub fn read_paths(&self) -> impl Iterator<Item = &[String]> {
        self.compiled.reads.iter().map(|read| &read.path[..])
    }

    pub fn quoted_reads(&self) -> Vec<QuotedRead> {
        let source = self.source();
        let reads_of = |text: &str| {
            check_nesting(text, ENVIRONMENT.syntax()).ok()?;
            let tree =
                minijinja::machinery::parse(text, TEMPLATE_NAME, ENVIRONMENT.syntax().clone())
                    .ok()?;
            reads::collect_reads(&tree, &ENVIRONMENT).ok()
        };
        let mut unquoted = verbatim::escape_quoted_tags(source, "_");
        let mut quoted = Vec::new();
        for tag in verbatim::quoted_tags(source) {
            let Some(reads) = reads_of(&source[tag.clone()]) else { continue };
            unquoted.replace_range(tag.clone(), &source[tag.clone()]);
            for read in reads {
                let span = tag.start + read.span.start..tag.start + read.span.end;
                quoted.push(TemplateRead { span, ..read });
            }
        }
        if quoted.is_empty() {
            return Vec::new();
        }
        // A name that a tag reads by itself, but not in its place, is one of the template's own.
        let in_place = cache_point::check_and_mask(&unquoted).ok().and_then(|text| reads_of(&text));
        let spans: Option<HashSet<_>> =
            in_place.map(|reads| reads.into_iter().map(|read| read.span).collect());
        let is_local =
            |read: &TemplateRead| spans.as_ref().is_some_and(|all| !all.contains(&read.span));
        quoted.into_iter().map(|read| QuotedRead { is_local: is_local(&read), read }).collect()
    }

    /// The same prompt, with names that hold for every record.
    pub fn with_globals(&self, globals: Map<String, serde_json::Value>) -> Self {
        let mut prompt = self.clone();
        prompt.globals.extend(
            globals.into_iter().map(|(name, data)| (name.into(), super::to_template_value(&data))),
        );
        prompt
    }

    #[cfg(test)]
    pub fn render(&self, vars: &Map<String, serde_json::Value>) -> Result<String, RenderError> {
        self.render_with_seed(vars, Value::UNDEFINED)
    }

    /// A name in `vars` hides the global of that name. Cache points and calls of `dispatch_task`
    /// come out marked.
    pub fn render_with_seed(
        &self,
        vars: &Map<String, serde_json::Value>,
        seed: Value,
    ) -> Result<String, RenderError> {
        let globals =
            self.globals.iter().map(|(name, value)| (Value::from(name.clone()), value.clone()));
        let vars = vars
            .iter()
            .map(|(name, data)| (Value::from(name.as_str()), super::to_template_value(data)));
        let context = Value::from_pairs(globals.chain([(Value::from("seed"), seed)]).chain(vars));
        let rendered = self
            .compiled
            .environment
            .get_template(TEMPLATE_NAME)
            .and_then(|template| template.render(context.clone()));
        rendered.map_err(|error| self.to_render_error(&error, &context))
    }

    fn to_render_error(&self, error: &Error, context: &Value) -> RenderError {
        let line = error.line().unwrap_or(1);
        let place = error.template_source().zip(error.range());
        let code = place.map(|(text, range)| self.compiled.instrumented.excerpt(text, range));
        let code = code.unwrap_or_default();
        let detail = error.detail().unwrap_or_default();
        let undefined =
            detail.split_once("` is undefined").and_then(|(before, _)| before.rsplit('`').next());
        let cause = if error.kind() == ErrorKind::OutOfFuel {
            format!("takes too much work or writes too much text; the limit is {MAX_FUEL_TEXT}")
        } else if let Some(name) = undefined {
            self.describe_missing_read(line, Some(name), context)
                .unwrap_or_else(|| format!("reads `{name}`, which is missing"))
        } else {
            // What follows a quote or a colon may be the record's own text.
            let reason = detail
                .split(['"', '\'', '`', ':'])
                .next()
                .unwrap_or_default()
                .trim_end_matches([' ', ';']);
            let reason =
                if reason.is_empty() { error.kind().to_string() } else { reason.to_owned() };
            let failure = if code.is_empty() || code.contains(operators::FUNCTION_PREFIX) {
                format!("fails: {reason}")
            } else {
                format!("fails at `{}`: {reason}", truncate_chars(&code, 60))
            };
            match self.describe_missing_read(line, None, context) {
                Some(absence) => format!("{absence}, and {failure}"),
                None => failure,
            }
        };
        RenderError { line, cause }
    }

    /// Describes the first read that finds nothing: of the path `name` if that is known, else on `line`.
    fn describe_missing_read(
        &self,
        line: usize,
        name: Option<&str>,
        context: &Value,
    ) -> Option<String> {
        let name = name.map(|name| name.replace("['", ".").replace("']", ""));
        let mut lengths = self.source().split_inclusive('\n').map(str::len);
        let start: usize = lengths.by_ref().take(line.saturating_sub(1)).sum();
        let bytes = start..start + lengths.next().unwrap_or(0);
        let on_line = |read: &TemplateRead| bytes.contains(&read.span.start);
        let mut reads: Vec<_> = self.compiled.reads.iter().collect();
        reads.sort_by_cached_key(|read| !on_line(read));
        reads.into_iter().find_map(|read| {
            let whole = read.path.join(".");
            let suspect = match &name {
                Some(name) => format!("{whole}.").starts_with(&format!("{name}.")),
                None => on_line(read) && !read.is_guarded,
            };
            let mut value = context.clone();
            let steps = read.path.iter().take_while(|step| {
                value = value.get_attr(step).unwrap_or_default();
                !value.is_undefined() && !value.is_none()
            });
            let found = steps.count();
            let state = if value.is_none() { "null" } else { "missing" };
            match read.path.len() - found {
                _ if !suspect => None,
                0 => None,
                1 => Some(format!("reads `{whole}`, which is {state}")),
                _ => Some(format!(
                    "reads `{whole}`, but `{}` is {state}",
                    read.path[..=found].join(".")
                )),
            }
        })
    }
}

fn syntax_error(source: &str, error: &Error) -> SyntaxError {
    let span = error.range().unwrap_or(0..0);
    let span = source.floor_char_boundary(span.start)..source.ceil_char_boundary(span.end);
    let message = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
    let hint = if message.contains("end of input") {
        "close each `{{` with `}}`, each `{% if %}` with `{% endif %}` and each `{% for %}` with `{% endfor %}`"
    } else {
        "a prompt is a Jinja template; to send braces as they are, put them between `{% raw %}` and `{% endraw %}`"
    };
    SyntaxError::new(span, message, hint)
}

//! Renders the project and workflow files, which are Jinja templates that yield YAML.
//!
//! Some tags cannot run at load, because they need a record's fields, or the variables of one
//! version (copy) of an action. These deferred tags are swapped for markers, which pass through
//! Jinja and YAML untouched, and are put back in the parsed strings.

mod masking;
mod prompt_regions;
mod syntax;
mod tags;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use agac_base::diagnostic::{Code, Finding, Findings, SourceFile, Span};
use agac_lang::template::{InstrumentedTemplate, MAX_FUEL_TEXT, check_nesting};
use minijinja::value::Rest;
use minijinja::{Environment, Error, ErrorKind, OutputSpanKind, UndefinedBehavior, Value};

use self::masking::{DeferredTags, MARKER_START, MaskedFile, RangeSide, mask_all_files};
use super::files::MAX_FILE_BYTES;
use super::project::Project;
use super::prompts::PromptStore;
use super::yaml;
use super::yaml_node::{YamlKind, YamlNode};

/// Renders a file as a template, and parses the result as YAML.
pub(super) fn load(
    project: &Project,
    file: &Arc<SourceFile>,
    prompts: &Arc<PromptStore>,
    findings: &mut Findings,
) -> Result<YamlNode, Finding> {
    if !has_tags(&file.text) {
        return yaml::parse_file(file, findings);
    }
    let deferred_tags = DeferredTags::default();
    let sources = mask_all_files(project, file, &deferred_tags)?;
    let main = &sources[&file.path];
    let mut node = if has_tags(&main.text) {
        render_and_parse(file, &sources, &deferred_tags, prompts, findings)?
    } else {
        yaml::parse(&main.text, &|range| main.original_span(range), findings)?
    };
    node.walk(&mut |node| match &node.kind {
        YamlKind::Text(text) if text.contains(MARKER_START) => {
            node.kind = YamlKind::Deferred(deferred_tags.restore_tags(text));
        }
        _ => node.rename_keys(|name| deferred_tags.restore_tags(name)),
    });
    Ok(node)
}

/// Runs the load-time tags of `file`, and parses the output as YAML whose spans point into the
/// files that wrote it. `sources` contains `file` and the templates, with their deferred tags
/// masked.
fn render_and_parse(
    file: &Arc<SourceFile>,
    sources: &BTreeMap<String, MaskedFile>,
    deferred_tags: &DeferredTags,
    prompts: &Arc<PromptStore>,
    findings: &mut Findings,
) -> Result<YamlNode, Finding> {
    let mut environment = environment();
    let mut templates = BTreeMap::new();
    for (name, source) in sources {
        let template = instrument(&environment, &source.text, |range| source.original_span(range))?;
        templates.insert(name.clone(), template);
    }
    let templates = Arc::new(templates);
    let loadable = templates.clone();
    environment.set_loader(move |name| {
        Ok(loadable.get(name.trim_start_matches("./")).map(|template| template.text.clone()))
    });
    add_load_functions(
        &mut environment,
        deferred_tags.clone(),
        prompts.clone(),
        Span::new(file, 0..0),
    );

    let span_in_template = |name: &str, range| {
        let name = if sources.contains_key(name) { name } else { &file.path };
        sources[name].original_span(templates[name].source_range(range))
    };
    let (text, output_spans) = environment
        .get_template(&file.path)
        .and_then(|template| template.render_with_spans(()))
        .map_err(|error| {
            let error = innermost_error(&error);
            let span =
                span_in_template(error.name().unwrap_or_default(), error.range().unwrap_or(0..0));
            template_error(error, &span)
        })?;
    if text.len() as u64 > MAX_FILE_BYTES {
        let message = format!("{} renders to more than {} MB", file.path, MAX_FILE_BYTES >> 20);
        return Err(Code::Limit
            .error_without_span(message)
            .with_hint_text("generate fewer actions"));
    }

    // Maps an offset in the output to the template, and the range in it, that produced it.
    let origin = |offset: usize, side: RangeSide| {
        let index =
            output_spans.partition_point(|span| side.is_past(offset, span.output_range().end));
        let span = output_spans.get(index).or(output_spans.last())?;
        let source = span.source_range();
        let position = source.start + offset.saturating_sub(span.output_range().start);
        Some(match span.kind() {
            OutputSpanKind::Raw => (span.name(), position..position),
            _ => (span.name(), source),
        })
    };
    let locate = |range: Range<usize>| {
        let Some((name, first)) = origin(range.start, RangeSide::Start) else {
            return sources[&file.path].original_span(0..0);
        };
        let end = match origin(range.end, RangeSide::End) {
            Some((other_name, last)) if other_name == name => last.end.max(first.end),
            _ => first.end,
        };
        span_in_template(name, first.start..end)
    };
    yaml::parse(&text, &locate, findings)
}

/// Adds `load_prompt`, and `_defer`, which masked files call to defer a tag that reads load-time
/// values.
fn add_load_functions(
    environment: &mut Environment,
    deferred_tags: DeferredTags,
    prompts: Arc<PromptStore>,
    file_start: Span,
) {
    environment.add_function("_defer", move |parts: Rest<Value>| deferred_tags.defer_tag(&parts));
    environment.add_function("load_prompt", move |name: &str| {
        prompts
            .load(name, &file_start)
            .map(|prompt| prompt.source())
            .map_err(|finding| Error::new(ErrorKind::InvalidOperation, finding.message))
    });
}

fn has_tags(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|open| text.contains(open))
}

/// Creates the Jinja environment for load-time tags.
pub(super) fn environment() -> Environment<'static> {
    let mut environment = agac_lang::template::new_environment();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.add_filter("dedent", dedent);
    environment
}

/// Renders a value whose tags were deferred until a version's variables were known.
pub(super) fn render_deferred(
    environment: &Environment,
    text: &str,
    span: &Span,
    variables: &serde_json::Map<String, serde_json::Value>,
) -> Result<String, Finding> {
    let variables = agac_lang::template::to_template_value(&variables.clone().into());
    let template = instrument(environment, text, |_| span.clone())?;
    environment.render_str(&template.text, variables).map_err(|error| template_error(&error, span))
}

/// Checks a template's nesting, and instruments it to limit the size of the values that it builds.
fn instrument(
    environment: &Environment,
    text: &str,
    locate: impl FnOnce(Range<usize>) -> Span,
) -> Result<InstrumentedTemplate, Finding> {
    check_nesting(text, environment.syntax()).map_err(|error| {
        Code::Limit.error_at(&locate(error.span), error.message).with_hint(error.hint)
    })?;
    Ok(InstrumentedTemplate::new(text, environment.syntax()))
}

/// Returns the deepest cause that has a source range, such as the error inside an included
/// template.
fn innermost_error(error: &Error) -> &Error {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<Error>());
    cause.filter(|cause| cause.range().is_some()).map_or(error, innermost_error)
}

fn template_error(error: &Error, span: &Span) -> Finding {
    let detail = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
    match error.kind() {
        ErrorKind::UndefinedError => {
            let written = span.file.text[span.range.clone()].lines().next().unwrap_or_default();
            Code::UnknownName
                .error_at(span, format!("`{written}` has no value when the file is loaded"))
                .with_hint_text(
                    "define it with `{% set %}`; a record's fields can be read only in a `prompt`, \
                 and a version's only in an action with `versions`",
                )
        }
        ErrorKind::OutOfFuel => {
            let message = format!("the template does too much work; the limit is {MAX_FUEL_TEXT}");
            Code::Limit.error_at(span, message).with_hint_text("shorten its loops and lists")
        }
        _ => Code::Syntax.error_at(span, format!("invalid template: {detail}")).with_hint_text(
            "the whole file is Jinja; keep literal braces inside `{% raw %}` and `{% endraw %}`",
        ),
    }
}

/// Removes the indentation that all lines share. Templates use it as a filter.
fn dedent(text: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let margin = text.lines().filter(|line| !line.trim().is_empty()).map(indent).min();
    let lines = text.split_inclusive('\n');
    lines.map(|line| &line[margin.unwrap_or(0).min(indent(line))..]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_jumble_of_tags_and_yaml_loads_or_is_reported() {
        let pieces: Vec<_> = "{{|}}|{%|%}|{#|#}|\n|  |- |prompt: |a: |\"|'|\\|é|{|}|, |[|]|&a |*a|\
            {{ x }}|{{ x ~ y }}|{% if x %}|{% else %}|{% endif %}|{% for y in 'ab' %}|\
            {% endfor %}|{% set y = 1 %}|{% raw %}|{% endraw %}|{{ i }}|# |\u{fdd0}"
            .split('|')
            .collect();
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join("agent_config")).unwrap();
        std::fs::write(dir.path().join("agent_actions.yml"), "").unwrap();
        let project = Project::open(&crate::config::ProjectLocation::discover(dir.path(), None));
        let prompts = Arc::new(PromptStore::new(&project, &project.workflows()[0]));
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..5_000 {
            let text = (0..random.usize(..14)).map(|_| pieces[random.usize(..pieces.len())]);
            let file = Arc::new(SourceFile { path: "a.yml".into(), text: text.collect() });
            let mut findings = Findings::default();
            let loaded = load(&project, &file, &prompts, &mut findings);
            if findings.ok_or_report(loaded).is_none() {
                assert!(findings.render(false).contains("a.yml:"), "{:?}", file.text);
            }
        }
    }
}

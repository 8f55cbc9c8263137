//! Load-time Jinja: the project and workflow files are templates that yield YAML.
//!
//! Tags that wait for a version or a record are swapped for markers, which pass through Jinja and
//! YAML untouched, and are put back in the parsed strings.

mod tags;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::value::{Rest, ValueKind};
use minijinja::{Environment, Error, ErrorKind, OutputSpanKind, UndefinedBehavior, Value};

use self::tags::{JinjaNames, JinjaScan};
use super::node::{YamlKind, YamlNode};
use super::project::{self, MAX_FILE_BYTES, Project};
use super::prompts::PromptStore;
use super::yaml;
use agac_base::diagnostic::{Code, Finding, Findings, SourceFile, Span};
use agac_lang::template::{InstrumentedTemplate, MAX_FUEL_TEXT, check_nesting};

// Noncharacters, which Unicode sets aside for a program's own use.
const MARKER_START: char = '\u{fdd0}';
const MARKER_END: char = '\u{fdd1}';

/// A file with markers in place of its deferred tags.
struct MaskedFile {
    file: Arc<SourceFile>,
    text: String,
    /// Each replacement's range in `text`, and in the file.
    edits: Vec<(Range<usize>, Range<usize>)>,
}

impl MaskedFile {
    fn original_span(&self, range: Range<usize>) -> Span {
        let original = |at: usize, is_end: bool| {
            let passed =
                self.edits.partition_point(|(new, _)| new.start + usize::from(is_end) <= at);
            match passed.checked_sub(1).map(|last| &self.edits[last]) {
                None => at,
                Some((new, old)) if at >= new.end => old.end + at - new.end,
                Some((_, old)) if is_end => old.end,
                Some((_, old)) => old.start,
            }
        };
        Span::new(&self.file, original(range.start, false)..original(range.end, true))
    }
}

/// The text of each deferred tag, by the number in its marker.
#[derive(Clone, Default)]
struct DeferredTags(Arc<Mutex<Vec<String>>>);

impl DeferredTags {
    fn add_marker(&self, tag: String) -> String {
        let mut tags = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tags.push(tag);
        format!("{MARKER_START}{}{MARKER_END}", tags.len() - 1)
    }

    fn restore_tags(&self, text: &str) -> String {
        let tags = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut parts = text.split(MARKER_START);
        let mut restored = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let marked = part.split_once(MARKER_END).and_then(|(number, rest)| {
                Some([tags.get(number.parse::<usize>().ok()?)?.as_str(), rest])
            });
            restored.extend(marked.unwrap_or(["", part]));
        }
        restored
    }

    /// `header` is put before the file's text.
    fn mask_file(&self, file: &Arc<SourceFile>, scan: &JinjaScan, header: String) -> MaskedFile {
        let (mut edits, mut text, mut done) = (vec![(0..header.len(), 0..0)], header, 0);
        for tag in scan.tags.iter().filter(|tag| tag.is_deferred) {
            text += &file.text[done..tag.range.start];
            let start = text.len();
            text += &" ".repeat(tag.padding);
            if tag.load_time_reads.is_empty() {
                text += &self.add_marker(tag.text.clone());
            } else {
                // Load-time names are gone by the time that the tag runs, so it takes their values.
                let (mut arguments, mut copied) = (Vec::new(), 0);
                let literal = |text: &str| serde_json::Value::from(text).to_string();
                for name in &tag.load_time_reads {
                    arguments.push(literal(&tag.text[copied..name.start]));
                    arguments.push(tag.text[name.clone()].to_owned());
                    copied = name.end;
                }
                arguments.push(literal(&tag.text[copied..]));
                text += &format!("{{{{ _defer({}) }}}}", arguments.join(", "));
            }
            edits.push((start..text.len(), tag.range.clone()));
            done = tag.range.end;
        }
        text += &file.text[done..];
        MaskedFile { file: file.clone(), text, edits }
    }

    /// Marks a tag given as text and load-time values in turn.
    fn defer_tag(&self, parts: &[Value]) -> Result<String, Error> {
        let mut tag = String::new();
        for (index, part) in parts.iter().enumerate() {
            if index % 2 == 0 {
                tag += part.as_str().unwrap_or_default();
            } else if part.kind() == ValueKind::Map
                && part.get_attr("caller").is_ok_and(|c| !c.is_undefined())
            {
                let detail = "a macro runs at load, and cannot be given a record's fields";
                return Err(Error::new(ErrorKind::InvalidOperation, detail));
            } else {
                tag += &format!("({})", to_jinja_literal(part));
            }
        }
        Ok(self.add_marker(tag))
    }
}

/// A value as a Jinja expression.
fn to_jinja_literal(value: &Value) -> String {
    let items = || value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Undefined | ValueKind::None => "none".into(),
        ValueKind::Bool | ValueKind::Number => value.to_string(),
        ValueKind::Seq | ValueKind::Iterable => {
            format!(
                "[{}]",
                items().map(|item| to_jinja_literal(&item)).collect::<Vec<_>>().join(", ")
            )
        }
        ValueKind::Map => {
            let pair = |key| {
                format!(
                    "{}: {}",
                    to_jinja_literal(&key),
                    to_jinja_literal(&value.get_item(&key).unwrap_or_default())
                )
            };
            format!("{{{}}}", items().map(pair).collect::<Vec<_>>().join(", "))
        }
        _ => serde_json::Value::from(value.to_string()).to_string(),
    }
}

/// Renders and parses a file.
pub(super) fn load(
    project: &Project,
    file: &Arc<SourceFile>,
    prompts: &Arc<PromptStore>,
    findings: &mut Findings,
) -> Result<YamlNode, Finding> {
    if !has_tags(&file.text) {
        return yaml::parse_file(file, findings);
    }
    let stash = DeferredTags::default();
    let sources = mask_all_files(project, file, &stash)?;
    let main = &sources[&file.path];
    let mut node = if has_tags(&main.text) {
        let mut environment = environment();
        let mut runnable = BTreeMap::new();
        for (name, source) in &sources {
            let text = instrument(&environment, &source.text, |range| source.original_span(range))?;
            runnable.insert(name.clone(), text);
        }
        let runnable = Arc::new(runnable);
        let texts = runnable.clone();
        environment.set_loader(move |name| {
            Ok(texts.get(name.trim_start_matches("./")).map(|source| source.text.clone()))
        });
        let deferring = stash.clone();
        environment.add_function("_defer", move |parts: Rest<Value>| deferring.defer_tag(&parts));
        let (prompts, at) = (prompts.clone(), Span::new(file, 0..0));
        environment.add_function("load_prompt", move |name: &str| {
            prompts
                .load(name, &at)
                .map(|prompt| prompt.source())
                .map_err(|finding| Error::new(ErrorKind::InvalidOperation, finding.message))
        });
        let place = |name: &str, range| {
            let name = if sources.contains_key(name) { name } else { &file.path };
            sources[name].original_span(runnable[name].source_range(range))
        };
        let (text, spans) = (environment.get_template(&file.path))
            .and_then(|template| template.render_with_spans(()))
            .map_err(|error| {
                let error = innermost_error(&error);
                let span = place(error.name().unwrap_or_default(), error.range().unwrap_or(0..0));
                template_error(error, &span)
            })?;
        if text.len() as u64 > MAX_FILE_BYTES {
            let message = format!("{} renders to more than {} MB", file.path, MAX_FILE_BYTES >> 20);
            return Err(Code::Limit
                .error_without_span(message)
                .with_hint_text("generate fewer actions"));
        }
        let origin = |at: usize, is_end: bool| {
            let index =
                spans.partition_point(|span| span.output_range().end + usize::from(is_end) <= at);
            let span = spans.get(index).or(spans.last())?;
            let (source, inside) =
                (span.source_range(), at.saturating_sub(span.output_range().start));
            Some(match span.kind() {
                OutputSpanKind::Raw => (span.name(), source.start + inside..source.start + inside),
                _ => (span.name(), source),
            })
        };
        let locate = |range: Range<usize>| {
            let Some((name, start)) = origin(range.start, false) else {
                return main.original_span(0..0);
            };
            let end = origin(range.end, true).filter(|(other, _)| *other == name);
            place(name, start.start..end.map_or(start.end, |(_, end)| end.end.max(start.end)))
        };
        yaml::parse(&text, &locate, findings)?
    } else {
        yaml::parse(&main.text, &|range| main.original_span(range), findings)?
    };
    node.walk(&mut |node| match &node.kind {
        YamlKind::Text(text) if text.contains(MARKER_START) => {
            node.kind = YamlKind::Deferred(stash.restore_tags(text))
        }
        _ => node.rename_keys(|name| stash.restore_tags(name)),
    });
    Ok(node)
}

fn has_tags(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|open| text.contains(open))
}

/// The file and the project's templates, by the names that Jinja knows them by.
fn mask_all_files(
    project: &Project,
    file: &Arc<SourceFile>,
    stash: &DeferredTags,
) -> Result<BTreeMap<String, MaskedFile>, Finding> {
    let folder = project.templates_dir.clone();
    let mut templates = BTreeMap::new();
    for entry in walkdir::WalkDir::new(&folder).follow_links(true).into_iter().flatten() {
        let (path, name) = (entry.path(), project::display_path(&folder, entry.path()));
        if entry.file_type().is_file()
            && (is_global_template(&name) || file.text.contains(&name) || name.ends_with("ml"))
        {
            templates.insert(name, project.read_file(path)?);
        }
    }
    let mut version: HashSet<_> = ["i", "idx", "version"].map(String::from).into();
    for source in templates.values().chain([file]) {
        let word = |rest: &str| {
            let rest = rest.trim_start_matches([' ', '"', '\'']);
            rest.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect::<String>()
        };
        version.extend(source.text.split("param:").skip(1).map(word));
    }
    let none = HashSet::new();
    let bare = JinjaNames { global: &none, outer: &none, version: &version };
    let mut exporters = BTreeMap::new();
    for (name, source) in templates.iter().filter(|(name, _)| is_global_template(name)) {
        let exports = tags::scan(&source.text, &bare).exports;
        exporters.extend(exports.into_iter().map(|export| (export, name.as_str())));
    }
    let global = exporters.keys().cloned().collect();
    let main = tags::scan(&file.text, &JinjaNames { global: &global, ..bare });
    let inner = JinjaNames { global: &global, outer: &main.bound_names, version: &version };
    let mut scans: BTreeMap<_, _> = (templates.iter())
        .map(|(name, source)| (name.as_str(), (source, tags::scan(&source.text, &inner))))
        .collect();
    scans.insert(&file.path, (file, main));

    // Each file imports the globals that it uses, so a fault in an unused template stops nothing.
    let shield = |(name, (source, scan)): (&&str, &(&Arc<SourceFile>, JinjaScan))| {
        let used = scan
            .tags
            .iter()
            .flat_map(|tag| tag.load_time_reads.iter().map(|at| &tag.text[at.clone()]));
        let imports: BTreeMap<_, _> = used
            .filter_map(|global| exporters.get_key_value(global))
            .filter(|(global, _)| !scan.exports.contains(global))
            .collect();
        let header =
            imports.iter().map(|(global, from)| format!("{{% from {from:?} import {global} %}}"));
        ((*name).to_owned(), stash.mask_file(source, scan, header.collect()))
    };
    Ok(scans.iter().map(shield).collect())
}

fn is_global_template(name: &str) -> bool {
    !name.contains('/') && (name.ends_with(".j2") || name.ends_with(".jinja2"))
}

pub(super) fn environment() -> Environment<'static> {
    let mut environment = agac_lang::template::new_environment();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.add_filter("dedent", dedent);
    environment
}

/// Renders a value whose tags waited for a version's variables.
pub(super) fn render_deferred(
    environment: &Environment,
    text: &str,
    span: &Span,
    variables: &serde_json::Map<String, serde_json::Value>,
) -> Result<String, Finding> {
    let variables = agac_lang::template::to_template_value(&variables.clone().into());
    let runnable = instrument(environment, text, |_| span.clone())?;
    environment.render_str(&runnable.text, variables).map_err(|error| template_error(&error, span))
}

/// Checks a template's nesting, and adds the checks on the values that it builds.
fn instrument(
    environment: &Environment,
    text: &str,
    place: impl FnOnce(Range<usize>) -> Span,
) -> Result<InstrumentedTemplate, Finding> {
    check_nesting(text, environment.syntax()).map_err(|error| {
        Code::Limit.error_at(&place(error.span), error.message).with_hint(error.hint)
    })?;
    Ok(InstrumentedTemplate::new(text, environment.syntax()))
}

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

//! Compiles an action's prompt template, and checks each value that it reads against what the
//! action may see. The action's scope gains the fields that the prompt needs.
//!
//! A read is *guarded* if the template first tests whether the value is there.
//!
//! The scope lists the fields that the action may see, each in a namespace such as `source` or an
//! earlier action's name. Seed data is reference data from files. A judge is a model that tests an
//! `expect` rule, and may be shown fields that the action is not.

use std::ops::Range;

use agac_base::diagnostic::{Code, Finding, Findings, Span, unknown_name_hint};
use agac_lang::template::{PromptTemplate, QuotedRead, TemplateRead};
use serde_json::Value;

use super::name_resolver::{NON_RECORD_NAMESPACES, NameResolver, ResolveResult};
use super::references::add_reference;
use crate::config::PromptText;
use crate::plan::{ContextScope, FieldRef, GROUP_NAMESPACE, Guard, OnFalse};

pub(super) struct PromptCompiler<'a> {
    pub(super) resolver: &'a NameResolver<'a>,
    pub(super) guard: Option<&'a Guard>,
    /// The action's scope, which gains the fields that the prompt needs.
    pub(super) scope: &'a mut ContextScope,
    /// Whether the scope has all its references, with none left out after an error.
    pub(super) is_scope_complete: bool,
    pub(super) findings: &'a mut Findings,
}

impl PromptCompiler<'_> {
    pub(super) fn compile(mut self, text: &PromptText) -> Option<PromptTemplate> {
        let action = self.resolver.action;
        let locator = text.locator();
        let span_of = |range| locator.locate(&range).unwrap_or_else(|| action.name.span.clone());
        let prompt = PromptTemplate::compile(&text.source()).map_err(|error| {
            Code::Syntax.error_at(&span_of(error.span), error.message).with_hint(error.hint)
        });
        let prompt = self.findings.ok_or_report(prompt)?;
        let reads = prompt.reads();
        self.check_reads(&reads, span_of);
        for quoted in prompt.quoted_reads() {
            let finding = self.quoted_tag_error(&quoted, &span_of(quoted.read.span.clone()));
            self.findings.extend(finding);
        }
        self.warn_if_record_is_unseen(&reads);
        Some(prompt.with_globals(self.resolver.version_variables.clone()))
    }

    /// Checks each read. `span_of` turns a range of the template into a place in its file.
    fn check_reads(&mut self, reads: &[TemplateRead], span_of: impl Fn(Range<usize>) -> Span) {
        let mut warned_namespaces = Vec::new();
        for read in reads {
            let span = span_of(read.span.clone());
            match self.check_read(read, &span) {
                Ok(()) => {
                    // One warning per namespace is enough to make the author review its reads.
                    if let Some(warning) = self.maybe_missing_warning(read, &span)
                        && !warned_namespaces.contains(&&read.path[0])
                    {
                        warned_namespaces.push(&read.path[0]);
                        self.findings.push(warning);
                    }
                }
                // A prompt that several actions share may test for what only some of them have, so
                // a guarded read is never an error.
                Err(Some(finding)) if read.is_guarded && !self.is_about_groups(&finding) => {
                    if finding.code == Code::UnknownField {
                        self.findings.push(finding.into_warning());
                    }
                }
                Err(finding) => {
                    // An implicit scope is built from the reads, so it now lacks this field.
                    self.is_scope_complete &= self.resolver.action.scope.is_explicit;
                    self.findings.extend(finding);
                }
            }
        }
    }

    /// Whether `finding` says that a group has no such value, so that a test for it always fails.
    fn is_about_groups(&self, finding: &Finding) -> bool {
        finding.code == Code::NotInScope && self.resolver.works_on_groups()
    }

    /// Warns if nothing of the record reaches the model by the prompt, the context or an
    /// attachment.
    fn warn_if_record_is_unseen(&mut self, reads: &[TemplateRead]) {
        let action = self.resolver.action;
        let reads_record = reads.iter().any(|read| {
            let name = read.path[0].as_str();
            !NON_RECORD_NAMESPACES.contains(&name)
                && !self.resolver.version_variables.contains_key(name)
        });
        let has_attachments =
            action.model.as_ref().is_some_and(|model| !model.attachments.is_empty());
        let sees_record = self.scope.sends_context || reads_record || has_attachments;
        if !action.is_well_formed || !self.is_scope_complete || action.is_run_level {
            return;
        }
        let (unseen, hint) = if action.grouping.is_some() && !action.scope.is_explicit {
            (
                "its group's members",
                "list their fields under `context_scope.observe`, or write `observe: []` there",
            )
        } else if !sees_record {
            (
                "the record",
                "name a field in its prompt, or add `context_scope: {observe: [source.*]}`",
            )
        } else {
            return;
        };
        let message = format!("action `{}` is shown nothing of {unseen}", action.base_name());
        let finding = Code::NoInput.error_at(&action.name.span, message);
        self.findings.push(finding.with_hint_text(hint).into_warning());
    }

    fn check_read(&mut self, read: &TemplateRead, span: &Span) -> ResolveResult<()> {
        let namespace = &read.path[0];
        let path = &read.path[1..];
        if namespace != "version" && self.resolver.version_variables.contains_key(namespace) {
            return Ok(());
        }
        self.resolver.check_path(&read.path, span)?;
        if self.resolver.action.grouping.is_some() && self.resolver.is_record_namespace(namespace) {
            return self.check_group_read(read, span).map_err(Some);
        }
        self.record_optional_field(read);
        if self
            .resolver
            .namespace(namespace)
            .is_some_and(|full_name| self.scope.is_dropped(full_name, path))
        {
            let action_name = self.resolver.action.base_name();
            let written = read.path.join(".");
            let message =
                format!("action `{action_name}` drops `{written}`, but its prompt reads it");
            let finding = Code::NotInScope.error_at(span, message);
            return Err(Some(finding.with_hint_text("take it out of the prompt or of `drop`")));
        }
        match namespace.as_str() {
            "seed" if !read.is_guarded => {
                self.findings.extend(self.missing_seed_key_warning(path, span));
            }
            "seed" | "version" | "workflow" => {}
            _ if self.resolver.is_state_namespace(namespace) => {}
            _ => self.ensure_in_scope(read, span)?,
        }
        Ok(())
    }

    /// Checks that the prompt of an action with `group_by` reads the group, and no single member.
    fn check_group_read(&self, read: &TemplateRead, span: &Span) -> Result<(), Finding> {
        let written = read.path.join(".");
        let (message, hint) = if read.path[0] != GROUP_NAMESPACE {
            (
                format!("`{written}` belongs to one member, and the prompt is for a whole group"),
                format!("list `{written}` under `observe`, or loop over `group.members`"),
            )
        } else if read.path.get(1).is_some_and(|field| field == "members")
            && !self.resolver.action.scope.is_explicit
        {
            (
                "`group.members` has no fields, since the action lists none".to_owned(),
                "list the members' fields under `context_scope.passthrough`".to_owned(),
            )
        } else {
            return Ok(());
        };
        Err(Code::NotInScope.error_at(span, message).with_hint(hint))
    }

    /// Records a field that the prompt allows to be missing, unless an explicit `observe` lists it.
    fn record_optional_field(&mut self, read: &TemplateRead) {
        let [name, field] = &read.path[..] else { return };
        if !read.is_existence_check {
            return;
        }
        let Some(namespace) = self.resolver.namespace(name) else { return };
        let optional =
            FieldRef { namespace: namespace.into(), path: vec![field.clone()], default: None };
        let is_listed = self.resolver.action.scope.is_explicit
            && self.scope.observe.iter().any(|observed| optional.covers(observed));
        if !is_listed {
            add_reference(&mut self.scope.optional_fields, optional);
        }
    }

    /// Returns the error for a tag between backticks whose value would never reach the model. Such
    /// a tag is not rendered.
    fn quoted_tag_error(&self, quoted: &QuotedRead, span: &Span) -> Option<Finding> {
        let (name, path) = quoted.read.path.split_first()?;
        let is_data =
            self.resolver.is_namespace(name) || self.resolver.version_variables.contains_key(name);
        let wanted = FieldRef {
            namespace: self.resolver.namespace(name)?.to_owned(),
            path: path.to_vec(),
            default: None,
        };
        let ContextScope { observe, judge_only, prompt_and_judge, sends_context, .. } =
            &*self.scope;
        let mut sent = observe.iter().filter(|observed| {
            *sends_context && !judge_only.contains(observed) && !prompt_and_judge.contains(observed)
        });
        let is_sent = sent.any(|observed| observed.covers(&wanted));
        if !quoted.is_local && (!is_data || is_sent || !self.is_scope_complete) {
            return None;
        }
        let field = quoted.read.path.join(".");
        let message =
            format!("`{field}` is between backticks, so the model gets the tag and not its value");
        let hint = "to send the value, use quotation marks, or a fence of several lines; to send \
                    the tag, put it between `{% raw %}` and `{% endraw %}`";
        Some(Code::NotInScope.error_at(span, message).with_hint_text(hint))
    }

    /// Makes sure that the scope lets the template read a field of the record. An implicit scope
    /// gains the field. An explicit `context_scope` is expected to list it already.
    fn ensure_in_scope(&mut self, read: &TemplateRead, span: &Span) -> Result<(), Finding> {
        let name = &read.path[0];
        let path = &read.path[1..];
        let Some(namespace) = self.resolver.namespace(name) else { return Ok(()) };
        let action = self.resolver.action;
        let covers = |reference: &FieldRef| {
            reference.namespace == *namespace && path.starts_with(&reference.path)
        };
        let needed = FieldRef {
            namespace: namespace.to_owned(),
            path: path.iter().take(1).cloned().collect(),
            default: (read.is_guarded && !path.is_empty()).then_some(Value::Null),
        };
        // A field that the prompt names is no longer only for judges.
        let is_named = |judged: &mut FieldRef| {
            judged.namespace == namespace && !path.is_empty() && judged.path.starts_with(path)
        };
        let named: Vec<_> = self.scope.judge_only.extract_if(.., is_named).collect();
        if !action.scope.is_explicit {
            let required = FieldRef { default: None, ..needed.clone() };
            if self.scope.judge_only.contains(&required) {
                add_reference(&mut self.scope.passthrough, required);
            }
            add_reference(&mut self.scope.observe, needed);
            return Ok(());
        }
        self.scope.prompt_and_judge.extend(named);
        let observed =
            self.scope.observe.iter().filter(|field| !self.scope.judge_only.contains(field));
        let listed: Vec<_> = observed
            .chain(&self.scope.passthrough)
            .filter(|reference| reference.namespace == *namespace)
            .collect();
        let is_readable = |reference: &&FieldRef| {
            path.is_empty() || (reference.path.len() < 2 && covers(reference))
        };
        if listed.iter().any(is_readable) || !self.is_scope_complete || !action.is_well_formed {
            return Ok(());
        }
        let field = format!("{name}.{}", path.first().map_or("*", String::as_str));
        let message = format!(
            "the prompt of `{}` reads `{field}`, which is not in its `context_scope`",
            action.base_name()
        );
        let hint =
            format!("add `{field}` to `observe`, or to `passthrough` if only the prompt needs it");
        let finding = Code::NotInScope.error_at(span, message).with_hint(hint);
        let is_judged = self.scope.judge_only.iter().any(|judged| judged.namespace == namespace);
        if listed.is_empty() && namespace != "source" && !is_judged {
            return Err(finding);
        }
        // The warning is skipped if the scope lists a nested path in this field. Such a path
        // becomes a single dotted key that a template cannot read, so the whole field is still
        // added below.
        if !listed.iter().any(|reference| reference.path.first() == path.first()) {
            self.findings.push(finding.into_warning());
        }
        add_reference(&mut self.scope.passthrough, FieldRef { default: None, ..needed });
        Ok(())
    }

    /// Returns a warning for a key that the seed data lacks. It is not an error, since the read may
    /// be in a part of the template that this action never renders.
    fn missing_seed_key_warning(&self, path: &[String], span: &Span) -> Option<Finding> {
        let mut data = self.resolver.action.scope.seed.get(path.first()?)?.as_ref()?.value();
        for (depth, key) in path.iter().enumerate().skip(1) {
            let map = data.as_object()?;
            let Some(inner) = map.get(key) else {
                let message = format!("`seed.{}` has no key `{key}`", path[..depth].join("."));
                let hint = unknown_name_hint(
                    key,
                    map.keys().map(String::as_str),
                    "add it to the seed file",
                );
                return Some(
                    Code::UnknownField.error_at(span, message).with_hint(hint).into_warning(),
                );
            };
            data = inner;
        }
        None
    }

    /// Returns a warning if the value may be missing for some records, which would fail them. There
    /// is no warning if a guard or a default already covers that case.
    fn maybe_missing_warning(&self, read: &TemplateRead, span: &Span) -> Option<Finding> {
        let [name, field, ..] = &read.path[..] else { return None };
        if read.is_guarded {
            return None;
        }
        let test_hint = format!("put it inside `{{% if {name} %}}`");
        let Some(namespace) = self.resolver.namespace(name) else {
            let message = format!("`{name}` is feedback, so this has no value in round 1");
            return Some(
                Code::MaybeMissing.error_at(span, message).with_hint(test_hint).into_warning(),
            );
        };
        let (producer, output) = self.resolver.producer(namespace)?;
        let guard =
            self.guard.filter(|guard| matches!(guard.on_false, OnFalse::Filter | OnFalse::Skip));
        let is_tested =
            guard.is_some_and(|guard| guard.field_paths().iter().any(|path| path[0] == *namespace));
        let has_default = self.scope.observe.iter().any(|observed| {
            observed.namespace == *namespace
                && observed.path == [field.as_str()]
                && observed.default.is_some()
        });
        let is_handled = is_tested || has_default;
        let may_be_skipped =
            producer.guard.as_ref().is_some_and(|guard| guard.on_false == OnFalse::Skip);
        let action_name = producer.base_name();
        let (message, hint) = if guard.is_none() && may_be_skipped {
            (format!("`{action_name}` may be skipped, and this then has no value"), test_hint)
        } else if !is_handled && self.resolver.may_bypass(namespace) {
            (
                format!(
                    "a record may take a case without `{action_name}`, and this then has no value"
                ),
                test_hint,
            )
        } else if !is_handled && output.field(field).is_some_and(|field| !field.required) {
            (
                format!("the schema of `{action_name}` lets a reply leave out `{field}`"),
                format!("make `{field}` required in that schema"),
            )
        } else {
            return None;
        };
        Some(Code::MaybeMissing.error_at(span, message).with_hint(hint).into_warning())
    }
}

//! A prompt, checked against what its action can read.

use serde_json::Value;

use super::scope::{add_reference, retain_used_seeds};
use super::view::{NameResolver, ResolveResult};
use crate::config::PromptText;
use crate::plan::{ContextScope, FieldRef, Guard, OnFalse};
use agac_base::diagnostic::{Code, Finding, Findings, Span, unknown_name_hint};
use agac_lang::template::{PromptTemplate, QuotedRead, TemplateRead};

pub(super) struct PromptCompiler<'a> {
    pub(super) view: &'a NameResolver<'a>,
    pub(super) guard: Option<&'a Guard>,
    /// Gains what the prompt needs: fields, and the seed data in use.
    pub(super) scope: &'a mut ContextScope,
    /// False if an error has left a reference out of the scope.
    pub(super) is_scope_complete: bool,
    pub(super) findings: &'a mut Findings,
}

impl PromptCompiler<'_> {
    pub(super) fn compile(mut self, text: &PromptText) -> Option<PromptTemplate> {
        let action = self.view.action;
        let locator = text.locator();
        let place = |range| locator.locate(&range).unwrap_or_else(|| action.name.span.clone());
        let prompt = PromptTemplate::compile(&text.source()).map_err(|error| {
            Code::Syntax.error_at(&place(error.span), error.message).with_hint(error.hint)
        });
        let prompt = self.findings.ok_or_report(prompt)?;
        let reads = prompt.reads();
        let mut doubted = Vec::new();
        for read in &reads {
            let at = place(read.span.clone());
            match self.check_read(read, &at) {
                Ok(()) => {
                    // One warning for a namespace is enough to have its reads looked at.
                    let doubt = self.maybe_missing_warning(read, &at);
                    if doubt.is_some() && !doubted.contains(&&read.path[0]) {
                        doubted.push(&read.path[0]);
                        self.findings.extend(doubt);
                    }
                }
                // A prompt that several actions share may test for what only some of them have.
                Err(Some(finding)) if read.is_guarded => {
                    self.findings.extend(
                        (finding.code == Code::UnknownField).then(|| finding.into_warning()),
                    );
                }
                Err(finding) => {
                    self.is_scope_complete &= action.scope.is_explicit;
                    self.findings.extend(finding);
                }
            }
        }
        for quoted in prompt.quoted_reads() {
            let finding = self.quoted_tag_error(&quoted, &place(quoted.read.span.clone()));
            self.findings.extend(finding);
        }
        let reads_record = reads.iter().any(|read| {
            let name = read.path[0].as_str();
            !["seed", "version", "workflow"].contains(&name)
                && !self.view.version_variables.contains_key(name)
        });
        let blind = !self.scope.sends_context
            && !reads_record
            && action.model.as_ref().is_none_or(|model| model.attachments.is_empty())
            && !action.is_run_level;
        if action.is_well_formed && self.is_scope_complete && blind {
            let message = format!("action `{}` is shown nothing of the record", action.base_name());
            let hint = "name a field in its prompt, or add `context_scope: {observe: [source.*]}`";
            self.findings.push(
                Code::NoInput
                    .error_at(&action.name.span, message)
                    .with_hint_text(hint)
                    .into_warning(),
            );
        }

        let read = reads.iter().filter(|read| read.path[0] == "seed");
        retain_used_seeds(self.view, self.scope, read.map(|read| read.path.get(1)));
        Some(prompt.with_globals(self.view.version_variables.clone()))
    }

    fn check_read(&mut self, read: &TemplateRead, at: &Span) -> ResolveResult<()> {
        let (namespace, path) = (&read.path[0], &read.path[1..]);
        if namespace != "version" && self.view.version_variables.contains_key(namespace) {
            return Ok(());
        }
        self.view.check_path(&read.path, at)?;
        self.record_optional_field(read);
        if self.view.namespace(namespace).is_some_and(|full| self.scope.is_dropped(full, path)) {
            let label = self.view.action.base_name();
            let written = read.path.join(".");
            let message = format!("action `{label}` drops `{written}`, but its prompt reads it");
            let finding = Code::NotInScope.error_at(at, message);
            return Err(Some(finding.with_hint_text("take it out of the prompt or of `drop`")));
        }
        match namespace.as_str() {
            "seed" if !read.is_guarded => {
                self.findings.extend(self.missing_seed_key_warning(path, at))
            }
            "seed" | "version" | "workflow" => {}
            _ if self.view.is_state_namespace(namespace) => {}
            _ => self.ensure_in_scope(read, at)?,
        }
        Ok(())
    }

    /// Notes a field that the prompt allows to be missing, unless `observe` gives it a stand-in.
    fn record_optional_field(&mut self, read: &TemplateRead) {
        let [name, field] = &read.path[..] else { return };
        let Some(namespace) = self.view.namespace(name).filter(|_| read.is_existence_check) else {
            return;
        };
        let probed =
            FieldRef { namespace: namespace.into(), path: vec![field.clone()], default: None };
        let is_listed = self.view.action.scope.is_explicit
            && self.scope.observe.iter().any(|own| probed.covers(own));
        if !is_listed {
            add_reference(&mut self.scope.optional_fields, probed);
        }
    }

    /// The error for a tag between backticks whose value would never reach the model.
    fn quoted_tag_error(&self, quoted: &QuotedRead, at: &Span) -> Option<Finding> {
        let (name, path) = quoted.read.path.split_first()?;
        let is_data =
            self.view.is_namespace(name) || self.view.version_variables.contains_key(name);
        let wanted = FieldRef {
            namespace: self.view.namespace(name)?.to_owned(),
            path: path.to_vec(),
            default: None,
        };
        let ContextScope { observe, judge_only, prompt_and_judge, sends_context, .. } =
            &*self.scope;
        let mut sent = observe.iter().filter(|own| {
            *sends_context && !judge_only.contains(own) && !prompt_and_judge.contains(own)
        });
        let is_sent = sent.any(|own| own.covers(&wanted));
        if !quoted.is_local && (!is_data || is_sent || !self.is_scope_complete) {
            return None;
        }
        let field = quoted.read.path.join(".");
        let message =
            format!("`{field}` is between backticks, so the model gets the tag and not its value");
        let hint = "to send the value, use quotation marks, or a fence of several lines; to send \
                    the tag, put it between `{% raw %}` and `{% endraw %}`";
        Some(Code::NotInScope.error_at(at, message).with_hint_text(hint))
    }

    /// Makes sure that the scope lets the template read a field of the record.
    fn ensure_in_scope(&mut self, read: &TemplateRead, at: &Span) -> Result<(), Finding> {
        let (name, path) = (&read.path[0], &read.path[1..]);
        let Some(namespace) = self.view.namespace(name) else { return Ok(()) };
        let action = self.view.action;
        let covers = |reference: &FieldRef| {
            reference.namespace == *namespace && path.starts_with(&reference.path)
        };
        let needed = FieldRef {
            namespace: namespace.to_owned(),
            path: path.iter().take(1).cloned().collect(),
            default: (read.is_guarded && !path.is_empty()).then_some(Value::Null),
        };
        // What the prompt names is no secret of the judges.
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
        let own = self.scope.observe.iter().filter(|own| !self.scope.judge_only.contains(own));
        let listed: Vec<_> = (own.chain(&self.scope.passthrough))
            .filter(|reference| reference.namespace == *namespace)
            .collect();
        let readable = |reference: &&FieldRef| {
            path.is_empty() || (reference.path.len() < 2 && covers(reference))
        };
        if listed.iter().any(readable) || !self.is_scope_complete || !action.is_well_formed {
            return Ok(());
        }
        let field = format!("{name}.{}", path.first().map_or("*", String::as_str));
        let message = format!(
            "the prompt of `{}` reads `{field}`, which is not in its `context_scope`",
            action.base_name()
        );
        let hint =
            format!("add `{field}` to `observe`, or to `passthrough` if only the prompt needs it");
        let finding = Code::NotInScope.error_at(at, message).with_hint(hint);
        let is_judged = self.scope.judge_only.iter().any(|judged| judged.namespace == namespace);
        if listed.is_empty() && namespace != "source" && !is_judged {
            return Err(finding);
        }
        // A deep reference gives the model one dotted key, which a template cannot read.
        if !listed.iter().any(|reference| reference.path.first() == path.first()) {
            self.findings.push(finding.into_warning());
        }
        add_reference(&mut self.scope.passthrough, FieldRef { default: None, ..needed });
        Ok(())
    }

    /// A warning only, since the read may be in a branch that this action never takes.
    fn missing_seed_key_warning(&self, path: &[String], at: &Span) -> Option<Finding> {
        let mut data = self.view.action.scope.seed.get(path.first()?)?.as_ref()?.value();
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
                    Code::UnknownField.error_at(at, message).with_hint(hint).into_warning(),
                );
            };
            data = inner;
        }
        None
    }

    /// Warns of a read that fails some records, unless the action's guard looks at the same action.
    fn maybe_missing_warning(&self, read: &TemplateRead, at: &Span) -> Option<Finding> {
        let [name, field, ..] = &read.path[..] else { return None };
        let test = format!("put it inside `{{% if {name} %}}`");
        let Some(namespace) = self.view.namespace(name) else {
            let message = format!("`{name}` is feedback, so this has no value in round 1");
            return (!read.is_guarded)
                .then(|| Code::MaybeMissing.error_at(at, message).with_hint(test).into_warning());
        };
        let (producer, output) = self.view.producer(namespace).filter(|_| !read.is_guarded)?;
        let guard = self.guard.filter(|g| matches!(g.on_false, OnFalse::Filter | OnFalse::Skip));
        let tested =
            guard.is_some_and(|g| g.field_paths().iter().any(|path| path[0] == *namespace));
        let has_default = (self.scope.observe.iter()).any(|r| {
            r.namespace == *namespace && r.path == [field.as_str()] && r.default.is_some()
        });
        let label = producer.base_name();
        let (message, hint) = if guard.is_none()
            && producer.guard.as_ref().is_some_and(|g| g.on_false == OnFalse::Skip)
        {
            (format!("`{label}` may be skipped, and this then has no value"), test)
        } else if !tested && !has_default && self.view.may_bypass(namespace) {
            (
                format!("a record may take a case without `{label}`, and this then has no value"),
                test,
            )
        } else if !tested && !has_default && output.field(field).is_some_and(|f| !f.required) {
            (
                format!("the schema of `{label}` lets a reply leave out `{field}`"),
                format!("make `{field}` required in that schema"),
            )
        } else {
            return None;
        };
        Some(Code::MaybeMissing.error_at(at, message).with_hint(hint).into_warning())
    }
}

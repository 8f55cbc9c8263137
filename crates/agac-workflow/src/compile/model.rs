//! The model that an action calls.

use std::collections::HashMap;

use crate::config::{ActionConfig, ModelConfig, Project, WorkConfig, WorkflowConfig};
use crate::plan::ExpectedReply;
use agac_base::diagnostic::{Code, Finding, FindingSeverity, Findings, SpannedText, closest_name};
use agac_llm::{MediaType, Model, Vendor};

const BATCH_WORKERS_ENV_VAR: &str = "OLLAMA_BATCH_MAX_WORKERS";

/// `reply` is what the model is asked for, where that is known before a record comes. With
/// `check_keys`, the environment must hold what the model needs.
pub(super) fn compile(
    action: &ActionConfig,
    reply: Option<&ExpectedReply>,
    project: &Project,
    check_keys: bool,
    findings: &mut Findings,
) -> Option<Model> {
    let written = action.model.as_ref()?;
    let model = resolve(action, written, reply, project, check_keys, findings)?;
    let is_blind =
        matches!(action.work, WorkConfig::Llm(_)) && !model.accepts_media(MediaType::Png);
    if let Some(first) = written.attachments.first().filter(|_| is_blind) {
        let message = format!("`{}` takes no attachments", model.provider);
        let hint = "use a vendor that serves a model with vision, such as `ollama` or `openai`";
        findings.push(Code::Incompatible.error_at(&first.span, message).with_hint_text(hint));
    }
    Some(model)
}

/// As [`compile`], for any model that works for the action.
pub(super) fn resolve(
    action: &ActionConfig,
    written: &ModelConfig,
    reply: Option<&ExpectedReply>,
    project: &Project,
    check_keys: bool,
    findings: &mut Findings,
) -> Option<Model> {
    let model = build_model(action, written, project, findings)?;
    Some(validate_model(action, written, model, reply, check_keys, findings))
}

/// Refuses an `api_key` that names no vendor, if actions on different vendors share it.
pub(super) fn check_shared_keys(workflow: &WorkflowConfig, findings: &mut Findings) {
    let mut first_users = HashMap::new();
    for config in workflow.actions.iter().filter_map(|action| action.model.as_ref()) {
        let Some(at) = &config.unassigned_key_span else { continue };
        let Some(vendor) = config.vendor.as_ref().and_then(|name| Vendor::parse(&name.value))
        else {
            continue;
        };
        let first = *first_users.entry(&config.key_variable).or_insert(vendor);
        if first != vendor {
            let message = format!(
                "this `api_key` would go to both `{}` and `{}`",
                first.name(),
                vendor.name()
            );
            let hint = "write `model_vendor` beside it, or move it to the actions that it is for";
            findings.push(Code::Incompatible.error_at(at, message).with_hint_text(hint));
        }
    }
}

/// Reports the settings that do not suit the model, and leaves out those that it rejects.
pub(super) fn validate_model(
    action: &ActionConfig,
    written: &ModelConfig,
    mut model: Model,
    reply: Option<&ExpectedReply>,
    check_keys: bool,
    findings: &mut Findings,
) -> Model {
    let place = |key: &str| written.value_spans.get(key).unwrap_or(&action.name.span);
    let schema = match reply {
        Some(ExpectedReply::Json { schema }) => schema.as_deref(),
        _ => None,
    };
    for mismatch in model.adapt_settings(schema) {
        let severity =
            if mismatch.is_fatal { FindingSeverity::Error } else { FindingSeverity::Warning };
        let finding = Code::Incompatible.error_at(place(mismatch.key), mismatch.message);
        findings.push(finding.with_hint(mismatch.hint).with_severity(severity));
    }
    if let Some(Err(missing)) = check_keys.then(|| model.check_environment()) {
        let is_named = model.key_variable.as_ref().is_some_and(|it| missing.message.contains(it));
        let at = place(if is_named { "api_key" } else { "model_vendor" });
        findings.push(Code::Environment.error_at(at, missing.message).with_hint(missing.hint));
    }
    model
}

fn build_model(
    action: &ActionConfig,
    llm: &ModelConfig,
    project: &Project,
    findings: &mut Findings,
) -> Option<Model> {
    let mut missing = |key: &str, value: &str| {
        let message = format!("action `{}` has no `{key}`", action.base_name());
        let hint = format!("set it to {value}, here or under `defaults`");
        let finding = Code::MissingKey.error_at(&action.name.span, message).with_hint(hint);
        findings.extend(action.is_well_formed.then_some(finding));
    };
    let Some(written) = &llm.vendor else {
        missing("model_vendor", "a vendor such as `openai`, `anthropic`, `ollama` or `embedded`");
        return None;
    };
    let provider = written.value.trim().to_lowercase();
    let Some(vendor) = llm.endpoint.as_ref().map(|_| Vendor::Endpoint).or(Vendor::parse(&provider))
    else {
        findings.push(unknown_vendor_error(written, llm));
        return None;
    };
    let name = llm.name.as_deref().or(vendor.default_model());
    if name.is_none() {
        missing("model_name", &format!("a model that `{provider}` serves"));
    }
    let base_url = findings
        .ok_or_report(llm.base_url.as_ref().map(|url| parse_base_url(vendor, url)).transpose());
    let version = findings
        .ok_or_report(llm.anthropic_version.as_ref().map(parse_anthropic_version).transpose());
    let workers = || project.environment.get(BATCH_WORKERS_ENV_VAR)?.trim().parse().ok();
    Some(Model {
        vendor,
        provider,
        endpoint: llm.endpoint.clone(),
        name: name?.trim().to_owned(),
        root: project.root.clone(),
        environment: project.environment.clone(),
        base_url: base_url?,
        key_variable: llm.key_variable.clone(),
        key: None,
        params: llm.params.clone(),
        vendor_params: llm.vendor_params.clone(),
        caches_prompt: llm.caches_prompt,
        anthropic_version: version?,
        run_mode: llm.run_mode,
        batch_max_workers: llm.batch_max_workers.or_else(workers).unwrap_or(1).clamp(1, 32),
        batching: llm.batching,
        rate_limit: llm.rate_limit,
        retry: llm.retry,
        timeout: llm.timeout,
        rates: llm.prices.get(name?.trim()).copied(),
    })
}

fn unknown_vendor_error(written: &SpannedText, llm: &ModelConfig) -> Finding {
    let mut names: Vec<&str> = Vendor::names().collect();
    names.extend(llm.endpoint_names.iter().map(String::as_str));
    let hint = match closest_name(&written.value, names.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!(
            "use one of {}; `local` with `base_url` reaches any OpenAI-compatible server",
            names.join(", ")
        ),
    };
    Code::UnknownVendor
        .error_at(&written.span, format!("unknown vendor `{}`", written.value))
        .with_hint(hint)
}

fn parse_base_url(vendor: Vendor, text: &SpannedText) -> Result<String, Finding> {
    let written = text.value.trim();
    vendor.is_valid_base_url(written).then(|| written.to_owned()).ok_or_else(|| {
        Code::InvalidValue
            .error_at(&text.span, "`base_url` is not an http or https address")
            .with_hint_text("write one such as `http://localhost:8080/v1`")
    })
}

fn parse_anthropic_version(text: &SpannedText) -> Result<String, Finding> {
    let date = text.value.trim().parse::<jiff::civil::Date>();
    date.map(|date| date.to_string()).map_err(|_| {
        Code::InvalidValue
            .error_at(&text.span, "`anthropic_version` is not a date")
            .with_hint_text("write one of Anthropic's versions, such as `2023-06-01`, or remove it")
    })
}

//! What a server's error means for a run. Vendors copy each other's errors and gateways pass them
//! on, so every sign is looked for whoever sent it.

use std::time::Duration;

use reqwest::StatusCode;
use serde_json::Value;

use super::{ResponseParser, WireProtocol};
use crate::delivery::AttemptError;
use crate::{CallError, FatalError};

/// What the request was about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequestScope {
    Call,
    Account,
}

/// Types and codes that mean an empty account, whatever status they come with.
const OUT_OF_CREDIT_CODES: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "billing_hard_limit_reached",
    "billing_error",
    "1113",
];
const UNKNOWN_MODEL_CODES: &[&str] =
    &["model_not_found", "model_decommissioned", "invalid_model", "1211"];

/// The status that each type stands for, where an error comes without one.
const STATUS_BY_ERROR_TYPE: &[(&str, u16)] = &[
    ("rate_limit_exceeded", 429),
    ("rate_limit_error", 429),
    ("invalid_api_key", 401),
    ("authentication_error", 401),
    ("invalid_request_error", 400),
];

struct VendorErrorBody<'a>(&'a Value);

impl VendorErrorBody<'_> {
    fn has_any_code(&self, kinds: &[&str]) -> bool {
        let names = ["type", "code", "status"].map(|key| self.0[key].as_str());
        names.into_iter().flatten().any(|name| kinds.contains(&name))
    }

    /// Gateways answer 200 at once, and put the status of what went wrong later in the body.
    fn status(&self) -> u16 {
        let code = self.0["code"].to_string().trim_matches('"').parse().ok();
        let typed = || {
            STATUS_BY_ERROR_TYPE.iter().find(|(kind, _)| self.has_any_code(&[kind])).map(|it| it.1)
        };
        code.filter(|code| (400..600).contains(code)).or_else(typed).unwrap_or(502)
    }

    fn message(&self) -> Option<String> {
        let error = self.0;
        let said = [&error["message"], &error["detail"], error].into_iter().find_map(Value::as_str);
        // Servers built on FastAPI, such as Mistral's, list the fields that they refuse.
        let listed = [&error["message"]["detail"], &error["detail"]].into_iter().find_map(|all| {
            let field = all[0]["loc"].as_array()?.last()?;
            Some(format!("{}: {field}", all[0]["msg"].as_str()?))
        });
        // A proxy's error page says no more than its status does.
        let said = said.map(str::trim).filter(|said| !said.is_empty() && !said.starts_with('<'));
        // OpenRouter's own message only says that the model's host failed.
        match (said, error["metadata"]["raw"].as_str()) {
            (Some(said), Some(raw)) => Some(format!("{said}: {raw}")),
            _ => said.map(Into::into).or(listed),
        }
    }

    /// The values under `key` in Google's list of details.
    fn details(&self, key: &str) -> impl Iterator<Item = &Value> {
        self.0["details"].as_array().into_iter().flatten().filter_map(move |it| it.get(key))
    }

    fn retry_delay(&self) -> Option<Duration> {
        let seconds = self.details("retryDelay").next()?.as_str()?.strip_suffix('s')?;
        Duration::try_from_secs_f64(seconds.parse().ok()?).ok()
    }

    fn is_daily_quota(&self) -> bool {
        let quotas = self.details("violations").filter_map(Value::as_array).flatten();
        quotas.filter_map(|quota| quota["quotaId"].as_str()).any(|id| id.contains("PerDay"))
    }
}

impl ResponseParser<'_> {
    /// Reads a reply whose status is an error.
    pub(crate) fn parse_error(&self) -> AttemptError {
        let bytes = &self.response.body;
        let body = serde_json::from_slice(bytes);
        let body: Value = body.unwrap_or_else(|_| String::from_utf8_lossy(bytes).into());
        let body = body.get(0).unwrap_or(&body);
        self.classify_error(body.get("error").filter(|error| !error.is_null()).unwrap_or(body))
    }

    pub(super) fn classify_error(&self, error: &Value) -> AttemptError {
        let Self { remote, response, scope } = *self;
        let (server, model, error) = (&remote.server, &remote.model.name, VendorErrorBody(error));
        let code =
            if response.status.is_success() { error.status() } else { response.status.as_u16() };
        let usual = StatusCode::from_u16(code).ok().and_then(|status| status.canonical_reason());
        let said = error.message().unwrap_or_else(|| usual.unwrap_or("no reason given").into());
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        let reason = format!("HTTP {code}: {}", server.redact(&said));
        let (host, setting) = (server.host_and_port(), &server.url_setting);
        let after = response.retry_after().or_else(|| error.retry_delay());
        let is_ollama = remote.service.protocol == WireProtocol::Ollama;
        let halt = |what: &str, hint: String| {
            FatalError::misconfigured(format!("{host} {what} ({reason})"), hint).into()
        };
        let rejected = |reason| AttemptError::Final(CallError::Rejected(reason));

        let spend_code = error.0["details"]["error_code"].as_str();
        let is_spent = code == 402
            || error.has_any_code(OUT_OF_CREDIT_CODES)
            || spend_code.is_some_and(|code| code.ends_with("spend_limit_reached"))
            || code == 400 && says(&["credit balance is too low", "specified API usage limits"]);
        let is_bad_key = matches!(code, 401 | 498)
            || code == 403 && scope == RequestScope::Account
            || error.details("reason").any(|reason| reason == "API_KEY_INVALID")
            || code == 400 && says(&["API key not valid", "API key expired"]);
        let is_unknown_model = matches!(code, 404 | 405) && scope == RequestScope::Call
            || error.has_any_code(UNKNOWN_MODEL_CODES)
            || code == 400 && says(&["is not a valid model ID"]);
        match code {
            _ if is_spent => FatalError::quota(
                format!("the account at {host} is out of credit or quota ({reason})"),
                "check its billing and spending limits, then run again to go on from here",
            )
            .into(),
            _ if is_unknown_model => halt(
                &format!("does not serve the model `{model}` at {}", remote.url.path()),
                match remote.service.protocol {
                    WireProtocol::Ollama => format!("check `model_name`, or run `ollama pull {model}`"),
                    WireProtocol::OpenAi => {
                        format!("check `model_name`, and `{setting}`, which usually ends in /v1")
                    }
                    _ => format!("check `model_name` and `{setting}`"),
                },
            ),
            _ if is_bad_key => match (&server.key_variable, &remote.model.endpoint) {
                _ if remote.model.key.is_some() => {
                    halt("refused the key", "store the right key for this model".into())
                }
                (Some(variable), _) => {
                    let and = if code == 403 { ", and what it is allowed to use" } else { "" };
                    halt("refused the key", format!("check the key in `{variable}`{and}"))
                }
                (None, Some(endpoint)) => {
                    halt("refused access", format!("check `endpoints.{}.auth`", endpoint.name))
                }
                (None, None) => {
                    halt("wants a key", "set `api_key` to a variable that holds it".into())
                }
            },
            300..=399 => halt(
                "redirects elsewhere, and redirects are not followed",
                format!("set `{setting}` to the server's own address"),
            ),
            400 if error.has_any_code(&["FAILED_PRECONDITION"]) && scope == RequestScope::Call => {
                halt("does not serve this account", "check its billing and its region".into())
            }
            407 => halt("is behind a proxy that wants a login", "check the proxy variables".into()),
            // This one request is more than a whole minute's allowance, so waiting cannot help.
            429 if said.starts_with("Request too large") => rejected(reason),
            429 if error.is_daily_quota() || says(&["per day", "per-day", "calls / month"]) => FatalError::quota(
                format!("the account at {host} has used up its quota for now ({reason})"),
                "run again once it is renewed, to go on from here, or raise it in the billing settings",
            )
            .into(),
            429 => AttemptError::RateLimited { reason, after },
            // Groq's word for a call that its model wrote badly, and may write well next time.
            _ if error.has_any_code(&["tool_use_failed"]) => AttemptError::Transient { reason, after },
            _ if is_ollama && says(&["context length"]) => {
                rejected(format!("{reason}; raise it with `vendor_params: {{num_ctx: 16384}}`"))
            }
            _ => match (response.header("x-should-retry"), code) {
                (Some("true"), _) | (None, 408 | 409 | 500..) => AttemptError::Transient { reason, after },
                _ => rejected(reason),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::http::VendorResponse;
    use crate::remote::HostedModel;
    use crate::server::VendorServer;
    use crate::{FatalErrorKind, Model, Vendor};

    fn failure(status: u16, body: &str) -> AttemptError {
        let (model, service) =
            (Model::for_test(Vendor::OpenAi, None), Vendor::OpenAi.service().unwrap());
        let key = |name: &str| (name == "OPENAI_API_KEY").then(|| "sk-very-secret".into());
        let server = VendorServer::resolve(&model, service, key).unwrap();
        let remote = HostedModel::new(Arc::new(model), service, Arc::new(server), Arc::default());
        remote.parse_answer(&VendorResponse::new(status, body.into())).unwrap_err()
    }

    #[test]
    fn failures_are_classified_by_status_and_body() {
        let cases = [
            (200, r#"{"error": {"code": 502, "message": "upstream"}}"#, "transient"),
            (200, r#"{"error": {"code": 429}}"#, "limited"),
            (200, r#"{"choices": [{"error": {"code": "400"}}]}"#, "rejected"),
            (200, r#"{"choices": null}"#, "transient"),
            (200, r#"{"choices": [{}]}"#, "transient"),
            (200, "<html>", "transient"),
            (307, "", "misconfigured"),
            (400, r#"{"error": "too long"}"#, "rejected"),
            (400, r#"{"error": {"code": "content_filter"}}"#, "rejected"),
            (400, r#"{"error": {"code": "model_not_found"}}"#, "misconfigured"),
            (400, r#"{"object": "error", "type": "invalid_model"}"#, "misconfigured"),
            (400, r#"[{"error": {"details": [{"reason": "API_KEY_INVALID"}]}}]"#, "misconfigured"),
            (400, r#"{"error": {"message": "Your credit balance is too low."}}"#, "quota"),
            (401, r#"{"error": {"message": "Wrong key: sk-very-secret."}}"#, "misconfigured"),
            (402, "", "quota"),
            (403, r#"{"error": {"message": "flagged"}}"#, "rejected"),
            (404, "404 page not found", "misconfigured"),
            (408, "", "transient"),
            (413, r#"{"error": {"code": "rate_limit_exceeded"}}"#, "rejected"),
            (429, r#"{"error": {"code": "rate_limit_exceeded"}}"#, "limited"),
            (429, r#"{"error": {"type": "insufficient_quota"}}"#, "quota"),
            (429, r#"{"error": {"code": "1113"}}"#, "quota"),
            (429, r#"{"error": {"details": {"error_code": "org_spend_limit_reached"}}}"#, "quota"),
            (429, r#"{"error": {"message": "Limit reached on tokens per day (TPD)"}}"#, "quota"),
            (
                429,
                r#"{"error": {"details": [{"violations": [{"quotaId": "CallsPerDay"}]}]}}"#,
                "quota",
            ),
            (429, r#"{"error": {"message": "Request too large for m"}}"#, "rejected"),
            (529, "[1]", "transient"),
        ];
        for (status, body, expected) in cases {
            let failure = failure(status, body);
            let kind = match &failure {
                AttemptError::Transient { .. } => "transient",
                AttemptError::RateLimited { .. } => "limited",
                AttemptError::Final(CallError::Rejected(_)) => "rejected",
                AttemptError::Final(CallError::Fatal(FatalError {
                    kind: FatalErrorKind::Quota,
                    ..
                })) => "quota",
                AttemptError::Final(CallError::Fatal(_)) => "misconfigured",
                other => panic!("{other:?}"),
            };
            assert_eq!(kind, expected, "{status} {body}");
            assert!(!format!("{failure:?}").contains("very-secret"));
        }
    }

    #[test]
    fn the_reason_and_the_wait_are_found_wherever_they_are() {
        assert_eq!(failure(502, "<html>nginx"), AttemptError::transient("HTTP 502: Bad Gateway"));
        assert_eq!(
            failure(422, r#"{"message": {"detail": [{"loc": ["body", "seed"], "msg": "Extra"}]}}"#),
            AttemptError::Final(CallError::Rejected("HTTP 422: Extra: \"seed\"".into()))
        );
        let limited = failure(429, r#"{"error": {"details": [{}, {"retryDelay": "36s"}]}}"#);
        assert!(
            matches!(limited, AttemptError::RateLimited { after: Some(it), .. } if it.as_secs() == 36)
        );
    }
}

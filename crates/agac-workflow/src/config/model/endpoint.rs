//! Reads the project file's `endpoints`: OpenAI-compatible servers, each of which an action can
//! name as its `model_vendor`.

use std::time::Duration;

use agac_base::diagnostic::{Code, Finding};
use agac_llm::{Credential, Endpoint, EndpointAuth, Vendor};
use reqwest::header::HeaderName;

use super::key_variable::parse_key_variable;
use crate::config::yaml_node::{YamlEntry, YamlNode};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const DEFAULT_TOKEN_REFRESH: Duration = Duration::from_secs(3000);

pub(super) fn read(name: &str, entry: &YamlEntry) -> Result<Endpoint, Finding> {
    let YamlEntry { key_span, value: node } = entry;
    let is_allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-');
    if !name.chars().all(is_allowed) || Vendor::parse(name).is_some() {
        return Err(Code::InvalidName
            .error_at(key_span, format!("`{name}` cannot name an endpoint"))
            .with_hint_text(
                "use lower-case letters, digits, `_` and `-`, and not a built-in vendor's name",
            ));
    }
    let missing = |key: &str, hint: &str| {
        Code::MissingKey
            .error_at(key_span, format!("the endpoint `{name}` has no `{key}`"))
            .with_hint_text(hint)
    };
    let url = node.text_at("url");
    let url = url.ok_or_else(|| missing("url", "add its base URL, which usually ends in /v1"))?;
    if !url.value.contains("${") && !Vendor::Endpoint.is_valid_base_url(url.value.trim()) {
        return Err(Code::InvalidValue
            .error_at(&url.span, "`url` is not an http or https address")
            .with_hint_text("write one such as `https://llm.example/v1`, or `${VARIABLE}`"));
    }
    let auth = node.get("auth");
    let auth = auth.ok_or_else(|| missing("auth", "add `auth: {env: MY_KEY}`, or `auth: none`"))?;
    let headers = node.non_null_entries_at("headers");
    Ok(Endpoint {
        name: name.to_owned(),
        url: url.value.trim().to_owned(),
        auth: if auth.is_map() { Some(read_auth(auth)?) } else { None },
        headers: headers.map(|(name, entry)| read_header(name, entry)).collect::<Result<_, _>>()?,
    })
}

/// Reads an `auth` block, which takes a key from a variable or a token from a command.
fn read_auth(node: &YamlNode) -> Result<EndpointAuth, Finding> {
    let invalid = |message: &str, hint: &str| {
        Err(Code::InvalidValue.error_at(&node.span, message).with_hint_text(hint).without_excerpt())
    };
    let arguments = node.strings_at("command");
    let is_one_string = node.text_at("command").is_some_and(|command| command.value.contains(' '));
    let credential = match (node.text_at("env"), arguments.is_empty()) {
        (Some(variable), true) => Credential::Variable(parse_key_variable("env", &variable)?),
        (None, false) if is_one_string => {
            return invalid(
                "`command` is run without a shell",
                "write it as a list: `[program, argument]`",
            );
        }
        (None, false) => {
            let refresh = node.seconds_at("refresh_seconds").unwrap_or(DEFAULT_TOKEN_REFRESH);
            Credential::Command { arguments, refresh }
        }
        _ => {
            return invalid(
                "`auth` takes either `env` or `command`",
                "write `auth: {env: MY_KEY}`",
            );
        }
    };
    let header = node.string_at("header").unwrap_or_else(|| "Authorization".into());
    if HeaderName::try_from(&header).is_err() {
        return invalid("`header` is not a header's name", "use letters, digits and hyphens");
    }
    let default_prefix = if header.eq_ignore_ascii_case("authorization") { "Bearer " } else { "" };
    Ok(EndpointAuth {
        prefix: node.string_at("prefix").unwrap_or_else(|| default_prefix.into()),
        header,
        credential,
    })
}

/// Reads a header's name and value. A secret must be given as `${VARIABLE}`.
fn read_header(name: &str, entry: &YamlEntry) -> Result<(String, String), Finding> {
    let value = entry.value.string().unwrap_or_default();
    let is_secret = agac_base::secret::is_secret_name(name);
    let (code, message, hint) = if HeaderName::try_from(name).is_err() {
        let message = format!("`{name}` is not a header's name");
        (Code::InvalidValue, message, "use letters, digits and hyphens")
    } else if is_secret && !value.contains("${") {
        let hint = "write `${VARIABLE}` in its place, and set that in the environment or in .env";
        (Code::LiteralSecret, format!("the header `{name}` seems to hold a secret"), hint)
    } else {
        return Ok((name.to_owned(), value));
    };
    Err(code.error_at(&entry.key_span, message).with_hint_text(hint).without_excerpt())
}

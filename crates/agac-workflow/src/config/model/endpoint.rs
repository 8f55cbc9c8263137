//! The project file's `endpoints`.

use std::time::Duration;

use reqwest::header::HeaderName;

use crate::config::node::{YamlEntry, YamlNode};
use agac_base::diagnostic::{Code, Finding};
use agac_llm::{Credential, Endpoint, EndpointAuth, Vendor};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const DEFAULT_TOKEN_REFRESH: Duration = Duration::from_secs(3000);

pub(super) fn read(name: &str, entry: &YamlEntry) -> Result<Endpoint, Finding> {
    let (at, node) = (&entry.key_span, &entry.value);
    let is_allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-');
    if !name.chars().all(is_allowed) || Vendor::parse(name).is_some() {
        return Err(Code::InvalidName
            .error_at(at, format!("`{name}` cannot name an endpoint"))
            .with_hint_text(
                "use lower-case letters, digits, `_` and `-`, and not a built-in vendor's name",
            ));
    }
    let missing = |key: &str, hint: &str| {
        Code::MissingKey
            .error_at(at, format!("the endpoint `{name}` has no `{key}`"))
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
    let headers = node.get("headers").into_iter().flat_map(YamlNode::non_null_entries);
    Ok(Endpoint {
        name: name.to_owned(),
        url: url.value.trim().to_owned(),
        auth: auth.is_map().then(|| self::read_auth(auth)).transpose()?,
        headers: headers.map(|(name, entry)| read_header(name, entry)).collect::<Result<_, _>>()?,
    })
}

fn read_auth(node: &YamlNode) -> Result<EndpointAuth, Finding> {
    let invalid = |message: &str, hint: &str| {
        Err(Code::InvalidValue.error_at(&node.span, message).with_hint_text(hint).without_excerpt())
    };
    let arguments: Vec<_> = node.texts_at("command").into_iter().map(|it| it.value).collect();
    let is_one_string = node.text_at("command").is_some_and(|it| it.value.contains(' '));
    let credential = match (node.text_at("env"), arguments.is_empty()) {
        (Some(variable), true) => {
            Credential::Variable(super::parse_key_variable("env", &variable)?)
        }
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
    let usual = if header.eq_ignore_ascii_case("authorization") { "Bearer " } else { "" };
    Ok(EndpointAuth {
        prefix: node.string_at("prefix").unwrap_or_else(|| usual.into()),
        header,
        credential,
    })
}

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

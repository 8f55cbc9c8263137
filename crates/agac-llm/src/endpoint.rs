//! An OpenAI-compatible server that the project file describes under `endpoints`.

use std::time::Duration;

use super::model::missing_variable;
use agac_base::error::UserError;

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub name: String,
    /// May hold `${VARIABLE}`, as the headers' values may.
    pub url: String,
    pub auth: Option<EndpointAuth>,
    pub headers: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EndpointAuth {
    pub header: String,
    pub prefix: String,
    pub credential: Credential,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Credential {
    Variable(String),
    /// A program that prints a token, which is good for `refresh`.
    Command {
        arguments: Vec<String>,
        refresh: Duration,
    },
}

/// Fills in each `${VARIABLE}`, and adds what was filled in to `values`.
pub(super) fn expand_variables(
    text: &str,
    lookup: impl Fn(&str) -> Option<String>,
    values: &mut Vec<String>,
) -> Result<String, UserError> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, (name, after))) =
        rest.split_once("${").and_then(|(before, tail)| Some((before, tail.split_once('}')?)))
    {
        let value = lookup(name).ok_or_else(|| missing_variable(name))?;
        expanded.extend([before, &value]);
        values.push(value);
        rest = after;
    }
    Ok(expanded + rest)
}

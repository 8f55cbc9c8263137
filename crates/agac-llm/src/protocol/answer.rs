//! Turns a server's reply into an answer or an error, by dispatching to the vendor's protocol.

use serde_json::Value;

use super::response::{RequestScope, ResponseParser, no_answer_error};
use super::{anthropic, cohere, gemini, ollama, openai};
use crate::attempt_error::AttemptError;
use crate::call::ModelAnswer;
use crate::hosted_model::HostedModel;
use crate::http::VendorResponse;
use crate::vendor::WireProtocol;

impl HostedModel {
    /// Reads the reply to a call.
    pub(crate) fn parse_answer(
        &self,
        response: &VendorResponse,
    ) -> Result<ModelAnswer, AttemptError> {
        ResponseParser { hosted: self, response, scope: RequestScope::Call }.parse_answer()
    }

    /// Reads the error reply to a request that is about the account, and not about one record.
    pub(crate) fn parse_account_error(&self, response: &VendorResponse) -> AttemptError {
        ResponseParser { hosted: self, response, scope: RequestScope::Account }.parse_error()
    }
}

impl ResponseParser<'_> {
    fn parse_answer(&self) -> Result<ModelAnswer, AttemptError> {
        if !self.response.status.is_success() {
            return openai::parse_failed_generation(self).ok_or_else(|| self.parse_error());
        }
        let parse = match self.hosted.service.protocol {
            WireProtocol::OpenAi => return openai::parse_answer(self),
            WireProtocol::Anthropic => anthropic::parse_answer,
            WireProtocol::Gemini => gemini::parse_answer,
            WireProtocol::Cohere => cohere::parse_answer,
            WireProtocol::Ollama => ollama::parse_answer,
        };
        let reply: Value =
            serde_json::from_slice(&self.response.body).map_err(|_| no_answer_error())?;
        match &reply["error"] {
            Value::Null => parse(self, &reply),
            error => Err(self.classify_error(error)),
        }
    }
}

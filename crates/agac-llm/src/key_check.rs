//! Checks that a server accepts a model's key, for `--verify-keys` and after a 403.

use reqwest::{Method, StatusCode};

use crate::attempt_error::AttemptError;
use crate::call::{CallError, ModelQuery, RequestedFormat};
use crate::hosted_model::HostedModel;
use crate::model::{GenerationParams, Model};
use crate::protocol;

/// A test call's reply is cut off at this length, so that it costs next to nothing.
const TEST_CALL_MAX_TOKENS: u32 = 16;

impl HostedModel {
    /// Checks that the key gives access to the model, with a call that contains no record data.
    pub(super) async fn send_test_call(&self) -> Result<(), AttemptError> {
        let model = Model {
            params: GenerationParams {
                max_tokens: Some(TEST_CALL_MAX_TOKENS),
                ..GenerationParams::default()
            },
            vendor_params: Default::default(),
            ..Model::clone(&self.model)
        };
        let query = ModelQuery::from_prompt("Say OK.", RequestedFormat::Text);
        let response =
            self.post(&protocol::request_body(&model, self.service, &self.server, &query)).await?;
        match self.parse_answer(&response) {
            _ if response.status == StatusCode::FORBIDDEN => {
                Err(self.parse_account_error(&response))
            }
            // Any of these replies shows that the server accepted the key.
            Ok(_)
            | Err(AttemptError::Final(CallError::Rejected(_)) | AttemptError::RateLimited { .. }) => {
                Ok(())
            }
            Err(failure) => Err(failure),
        }
    }

    /// Checks the key like [`Self::send_test_call`], but at no cost where the vendor offers a way.
    pub(super) async fn verify_key(&self) -> Result<(), AttemptError> {
        if let Some(path) = self.service.key_check_path {
            let request = self.request_builder(Method::GET, self.server.url(path)).await?;
            let response = self.send_and_read(request).await?;
            // A key that is restricted to some scopes may be refused here and still work for calls.
            let is_restricted = String::from_utf8_lossy(&response.body).contains("scope");
            match response.status {
                status if status.is_success() => return Ok(()),
                StatusCode::UNAUTHORIZED if !is_restricted => {
                    return Err(self.parse_account_error(&response));
                }
                _ => {}
            }
        }
        self.send_test_call().await
    }
}

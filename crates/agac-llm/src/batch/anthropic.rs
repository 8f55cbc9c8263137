//! The formats of Anthropic's Message Batches API. Its batches carry no label, and all end with the
//! same status, whether or not their requests succeeded.

use serde_json::Value;

use super::openai;
use super::protocol::{
    BatchFinalStatus, BatchItemResult, BatchJob, BatchLimits, BatchProtocol, MB, QueryParams,
    owned_string, parse_count, parse_id, parse_timestamp, take_at,
};

pub(super) struct AnthropicBatchApi;

impl BatchProtocol for AnthropicBatchApi {
    fn limits(&self) -> BatchLimits {
        BatchLimits { max_requests: 100_000, max_bytes: 256 * MB }
    }

    fn inline_delimiters(&self, _label: &str) -> Option<[String; 3]> {
        Some([r#"{"requests":["#, ",", "]}"].map(Into::into))
    }

    fn encode_request(&self, id: &str, body: &str) -> String {
        format!(r#"{{"custom_id":"{id}","params":{body}}}"#)
    }

    fn list_path(&self) -> &'static str {
        "/messages/batches"
    }

    fn page_query(&self, _index: usize, previous: Option<&Value>) -> Option<QueryParams> {
        openai::cursor_query("after_id", previous)
    }

    fn parse_job(&self, reply: Value) -> Option<BatchJob> {
        let id = parse_id(&reply["id"])?;
        let status = owned_string(&reply["processing_status"])?;
        let [processing, succeeded, errored, canceled, expired] =
            ["processing", "succeeded", "errored", "canceled", "expired"]
                .map(|kind| parse_count(&reply["request_counts"][kind]));
        let failed = errored + canceled + expired;
        // `results_url` is not followed, because behind a gateway that URL would bypass the
        // gateway.
        let results =
            reply["results_url"].as_str().map(|_| format!("{}/{id}/results", self.list_path()));
        Some(BatchJob {
            final_status: (status == "ended").then_some(BatchFinalStatus::Completed),
            id,
            status,
            succeeded,
            failed,
            total: processing + succeeded + failed,
            created_at: parse_timestamp(&reply["created_at"]),
            result_files: results.into_iter().collect(),
            ..BatchJob::default()
        })
    }

    fn parse_result(&self, mut line: Value) -> Option<(String, BatchItemResult)> {
        let result = match owned_string(&line["result"]["type"])?.as_str() {
            "succeeded" => BatchItemResult::Reply(200, take_at(&mut line, "/result/message")),
            "canceled" => BatchItemResult::Cancelled,
            "expired" => BatchItemResult::Expired,
            _ => {
                let body = take_at(&mut line, "/result/error");
                // A result has no HTTP status, so use the one that an online call would get.
                let status = match body["error"]["type"].as_str().or(body["type"].as_str()) {
                    Some("authentication_error") => 401,
                    Some("billing_error") => 402,
                    Some("permission_error") => 403,
                    Some("not_found_error") => 404,
                    Some("rate_limit_error") => 429,
                    Some("api_error") => 500,
                    Some("timeout_error") => 504,
                    Some("overloaded_error") => 529,
                    _ => 400,
                };
                BatchItemResult::Reply(status, body)
            }
        };
        Some((owned_string(&line["custom_id"])?, result))
    }
}

//! The formats of Mistral's batch jobs. Their files are like OpenAI's, but the model is named once
//! for the whole job.

use serde_json::{Map, Value, json};

use super::openai;
use super::protocol::{
    BatchFinalStatus, BatchItemResult, BatchJob, BatchLimits, BatchProtocol, MB, QueryParams,
    owned_string, parse_count, parse_id, parse_timestamp,
};

const PAGE_SIZE: usize = 100;

pub(super) struct MistralBatchApi;

impl BatchProtocol for MistralBatchApi {
    /// Mistral accepts files of 512 MB. Our limit is lower because the file is kept in memory while
    /// it is sent.
    fn limits(&self) -> BatchLimits {
        BatchLimits { max_requests: 100_000, max_bytes: 200 * MB }
    }

    fn encode_request(&self, id: &str, body: &str) -> String {
        let mut body: Map<_, _> = serde_json::from_str(body).unwrap_or_default();
        body.shift_remove("model");
        json!({"custom_id": id, "body": body}).to_string()
    }

    fn list_path(&self) -> &'static str {
        "/batch/jobs"
    }

    fn creation_body(&self, model: &str, label: &str, file: &str) -> Value {
        json!({
            "input_files": [file],
            "model": model,
            "endpoint": "/v1/chat/completions",
            "metadata": {"agac": label},
        })
    }

    fn page_query(&self, index: usize, previous: Option<&Value>) -> Option<QueryParams> {
        let has_more =
            previous.is_none_or(|page| parse_count(&page["total"]) > (index * PAGE_SIZE) as u64);
        has_more.then(|| vec![("page", index.to_string()), ("page_size", PAGE_SIZE.to_string())])
    }

    fn parse_job(&self, reply: Value) -> Option<BatchJob> {
        let status = owned_string(&reply["status"])?.to_lowercase();
        let final_status = match status.as_str() {
            "success" => Some(BatchFinalStatus::Completed),
            "timeout_exceeded" => Some(BatchFinalStatus::Expired),
            "cancelled" => Some(BatchFinalStatus::Cancelled),
            "failed" => Some(BatchFinalStatus::Failed),
            _ => None,
        };
        Some(BatchJob {
            id: parse_id(&reply["id"])?,
            status,
            final_status,
            error: owned_string(&reply["errors"][0]["message"]),
            succeeded: parse_count(&reply["succeeded_requests"]),
            failed: parse_count(&reply["failed_requests"]),
            total: parse_count(&reply["total_requests"]),
            label: owned_string(&reply["metadata"]["agac"]),
            input_file: owned_string(&reply["input_files"][0]),
            created_at: parse_timestamp(&reply["created_at"]),
            result_files: openai::result_file_paths(&reply, ["output_file", "error_file"]),
            inline_results: Vec::new(),
        })
    }

    fn parse_result(&self, line: Value) -> Option<(String, BatchItemResult)> {
        openai::parse_result_line(line)
    }
}

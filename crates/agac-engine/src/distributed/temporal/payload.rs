//! Converts between JSON bytes and the payloads of Temporal activities.

use temporalio_common::data_converters::RawValue;
use temporalio_common::protos::temporal::api::common::v1::Payload;

use crate::distributed::wire::ChunkResults;

/// Wraps JSON without parsing it, so that no number in a record passes through a float.
pub(super) fn json_payload(json: Vec<u8>) -> RawValue {
    let metadata = [("encoding".into(), b"json/plain".into())].into();
    RawValue::new(vec![Payload { metadata, data: json, ..Payload::default() }])
}

pub(super) fn parse_results(raw: &RawValue) -> Option<ChunkResults> {
    serde_json::from_slice(&raw.payloads.first()?.data).ok()
}

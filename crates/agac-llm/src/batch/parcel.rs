//! The requests of one batch, encoded as they are sent.

use tokio_util::bytes::Bytes;

use super::protocol::BatchProtocol;

pub struct BatchPayload {
    protocol: &'static dyn BatchProtocol,
    pub label: String,
    /// The caller's number for each request in it.
    pub request_numbers: Vec<i64>,
    pub(super) is_file: bool,
    limits: (usize, usize),
    text: String,
    separator: String,
    suffix: String,
}

impl BatchPayload {
    pub(super) fn new(protocol: &'static dyn BatchProtocol, limits: (usize, usize)) -> Self {
        let label = format!("agac-{:016x}", fastrand::u64(..));
        let frame = protocol.inline_delimiters(&label);
        let is_file = frame.is_none();
        let [text, between, after] = frame.unwrap_or_else(|| ["", "\n", "\n"].map(Into::into));
        Self {
            protocol,
            label,
            request_numbers: Vec::new(),
            is_file,
            limits,
            text,
            separator: between,
            suffix: after,
        }
    }

    /// Adds a request if there is room. The error is the size that it would have led to.
    pub fn try_add(&mut self, number: i64, body: &str) -> Result<(), usize> {
        let request = self.protocol.encode_request(&format!("{}-{number}", self.label), body);
        let between = if self.request_numbers.is_empty() { "" } else { &self.separator };
        let size = self.size_bytes() + between.len() + request.len();
        if self.request_numbers.len() >= self.limits.0 || size > self.limits.1 {
            return Err(size);
        }
        self.text.extend([between, &request]);
        self.request_numbers.push(number);
        Ok(())
    }

    pub fn size_bytes(&self) -> usize {
        self.text.len() + self.suffix.len()
    }

    pub fn max_bytes(&self) -> usize {
        self.limits.1
    }

    /// Takes the text out, in a form that each attempt can share.
    pub fn take_bytes(&mut self) -> Bytes {
        (std::mem::take(&mut self.text) + &self.suffix).into()
    }
}

/// The caller's number for the request with this id, if it is from the batch with this label.
pub(super) fn parse_request_number(label: &str, id: &str) -> Option<i64> {
    id.strip_prefix(label)?.strip_prefix('-')?.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;
    use crate::Vendor;
    use crate::batch::protocol;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_parcel_is_well_formed_and_within_its_limits(
            texts in prop::collection::vec("(?s).{0,40}", 1..12),
            limits in (1..8usize, 600..1500usize),
        ) {
            for vendor in [Vendor::OpenAi, Vendor::Mistral, Vendor::Anthropic, Vendor::Gemini] {
                let mut parcel = BatchPayload::new(protocol::for_vendor(vendor), limits);
                for (number, text) in (0..).zip(&texts) {
                    let _ = parcel.try_add(number, &json!({"text": text}).to_string());
                }
                let (size, sealed) = (parcel.size_bytes(), parcel.take_bytes());
                prop_assert!(sealed.len() == size && size <= limits.1);
                prop_assert!((1..=limits.0).contains(&parcel.request_numbers.len()));
                let lines = sealed.split_inclusive(|byte| *byte == b'\n');
                let values: Result<Vec<Value>, _> = lines.map(serde_json::from_slice).collect();
                let expected = if parcel.is_file { parcel.request_numbers.len() } else { 1 };
                prop_assert_eq!(values.unwrap().len(), expected);
            }
        }
    }
}

//! Parses the `x-ratelimit-*` and `anthropic-ratelimit-*` headers, in which a reply reports the
//! account's rate limits and how much of them is left.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;

use super::metric::RateMetric;

/// A larger count is ignored as invalid.
const MAX_COUNT: f64 = 1e15;

/// A reset value at least this large is a Unix time, not a delay.
const MIN_UNIX_SECONDS: f64 = 1e9;
const MIN_UNIX_MILLISECONDS: f64 = 1e12;

/// What one reply says about one [`RateMetric`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct RateLimitReport {
    /// The limit, which is assumed to be per minute.
    pub(super) limit: Option<f64>,
    pub(super) remaining: Option<f64>,
    /// The time until some allowance is available again.
    pub(super) reset: Option<Duration>,
}

/// Returns a report for each [`RateMetric`].
pub(super) fn parse_reports(headers: &HeaderMap) -> [RateLimitReport; RateMetric::COUNT] {
    let mut reports = [RateLimitReport::default(); RateMetric::COUNT];
    for (name, value) in headers {
        let Some((metric, field)) = parse_header_name(name.as_str()) else { continue };
        let Ok(value) = value.to_str() else { continue };
        let report = &mut reports[metric as usize];
        let number = || value.parse().ok().filter(|number| (0.0..MAX_COUNT).contains(number));
        match field {
            "limit" => report.limit = number().filter(|limit| *limit >= 1.0),
            "remaining" => report.remaining = number(),
            "reset" => report.reset = parse_reset(value),
            _ => {}
        }
    }
    reports
}

/// Splits a header name into its metric and its field: `limit`, `remaining` or `reset`.
fn parse_header_name(name: &str) -> Option<(RateMetric, &str)> {
    let (metric, field) = match name.strip_prefix("x-ratelimit-") {
        Some(rest) => {
            rest.split_once('-').map_or(("requests", rest), |(field, metric)| (metric, field))
        }
        // Anthropic's `tokens` only repeats whichever of input and output is nearer its limit.
        None => name
            .strip_prefix("anthropic-ratelimit-")?
            .rsplit_once('-')
            .filter(|(metric, _)| *metric != "tokens")?,
    };
    let metric = match metric {
        "requests" => RateMetric::Requests,
        "tokens" => RateMetric::Tokens,
        "input-tokens" => RateMetric::InputTokens,
        "output-tokens" => RateMetric::OutputTokens,
        _ => return None,
    };
    Some((metric, field))
}

/// Returns the time until a reset, which is given as
/// seconds, a Unix time in seconds or milliseconds, a span such as `2m59.56s`, or a date.
fn parse_reset(text: &str) -> Option<Duration> {
    let from_now = |time: SystemTime| time.duration_since(SystemTime::now()).ok();
    let seconds = |seconds| Duration::try_from_secs_f64(seconds).ok();
    let unix = |since| from_now(SystemTime::UNIX_EPOCH.checked_add(seconds(since)?)?);
    match text.parse::<f64>() {
        Ok(number @ MIN_UNIX_MILLISECONDS..) => unix(number / 1000.0),
        Ok(number @ MIN_UNIX_SECONDS..) => unix(number),
        Ok(number) => seconds(number),
        Err(_) => match text.parse::<jiff::SignedDuration>() {
            Ok(span) => span.try_into().ok(),
            Err(_) => from_now(text.parse::<jiff::Timestamp>().ok()?.into()),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_vendors_headers_are_read() {
        let headers = [
            ("x-ratelimit-limit-requests", "14400"),
            ("x-ratelimit-remaining-requests", "-1"),
            ("x-ratelimit-reset-requests", "2m59.5s"),
            ("x-ratelimit-reset-tokens", "20ms"),
            ("anthropic-ratelimit-tokens-limit", "7"),
            ("anthropic-ratelimit-input-tokens-remaining", "9000"),
            ("anthropic-ratelimit-output-tokens-reset", "2100-01-01T00:00:00Z"),
        ];
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let [requests, tokens, input, output] = parse_reports(&headers.collect());
        let ms = |ms| Some(Duration::from_millis(ms));
        assert_eq!(
            requests,
            RateLimitReport { limit: Some(14400.0), remaining: None, reset: ms(179_500) }
        );
        assert_eq!(tokens, RateLimitReport { reset: ms(20), ..RateLimitReport::default() });
        assert_eq!(input.remaining, Some(9000.0));
        assert!(output.reset > ms(1 << 30));
        assert!(
            parse_reset("4102444800") > ms(1 << 30) && parse_reset("4102444800000") < ms(1 << 42)
        );
        for useless in ["NaN", "1e300", "-3s", "1000000001", "soon"] {
            assert_eq!(parse_reset(useless), None, "{useless}");
        }
    }
}

//! What a reply's headers say of the account's allowance.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;

use super::RateMetric;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct RateLimitReport {
    /// Taken to be for a minute.
    pub(super) limit: Option<f64>,
    pub(super) remaining: Option<f64>,
    /// After this long there is some allowance again.
    pub(super) reset: Option<Duration>,
}

/// A report for each [`Meter`].
pub(super) fn parse_reports(headers: &HeaderMap) -> [RateLimitReport; 4] {
    let mut reports = [RateLimitReport::default(); 4];
    for (name, value) in headers {
        let (Some((meter, figure)), Ok(value)) = (parse_header_name(name.as_str()), value.to_str())
        else {
            continue;
        };
        let report = &mut reports[meter as usize];
        let number = || value.parse().ok().filter(|number| (0.0..1e15).contains(number));
        match figure {
            "limit" => report.limit = number().filter(|limit| *limit >= 1.0),
            "remaining" => report.remaining = number(),
            "reset" => report.reset = parse_reset(value),
            _ => {}
        }
    }
    reports
}

fn parse_header_name(name: &str) -> Option<(RateMetric, &str)> {
    let (meter, figure) = match name.strip_prefix("x-ratelimit-") {
        Some(rest) => {
            rest.split_once('-').map_or(("requests", rest), |(figure, meter)| (meter, figure))
        }
        // Its `tokens` only repeats whichever of the other two is nearer its limit.
        None => name
            .strip_prefix("anthropic-ratelimit-")?
            .rsplit_once('-')
            .filter(|it| it.0 != "tokens")?,
    };
    let meter = match meter {
        "requests" => RateMetric::Requests,
        "tokens" => RateMetric::Tokens,
        "input-tokens" => RateMetric::InputTokens,
        "output-tokens" => RateMetric::OutputTokens,
        _ => return None,
    };
    Some((meter, figure))
}

/// Seconds, a Unix time in seconds or milliseconds, a span such as `2m59.56s`, or a date.
fn parse_reset(text: &str) -> Option<Duration> {
    let from_now = |time: SystemTime| time.duration_since(SystemTime::now()).ok();
    let seconds = |seconds| Duration::try_from_secs_f64(seconds).ok();
    let unix = |since| from_now(SystemTime::UNIX_EPOCH.checked_add(seconds(since)?)?);
    match text.parse::<f64>() {
        Ok(number @ 1e12..) => unix(number / 1000.0),
        Ok(number @ 1e9..) => unix(number),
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
        let headers = headers.iter().map(|it| (it.0.parse().unwrap(), it.1.parse().unwrap()));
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

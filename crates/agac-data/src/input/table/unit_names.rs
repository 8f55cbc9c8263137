//! Recognises the names of units and currencies in a table's cells.

use std::collections::HashSet;
use std::sync::LazyLock;

pub(super) const CURRENCY_SIGNS: [char; 10] = ['$', '€', '£', '¥', '￥', '₹', '₩', '₽', '₺', '₪'];

const UNITS: &str = "\
    % ‰ # percent pct ppm ppb count pcs pieces qty units points years year yr yrs months weeks \
    days day d h hr hrs hours min mins minutes s sec secs seconds ms µs μs us ns \
    mm cm m km µm μm um nm in inch inches ft yd mi miles meters metres ha acres sqft sqm \
    mg µg μg ug g kg t oz lb lbs grams tons tonnes ml cl dl l gal liters litres mol mmol \
    c f k ° °c °f ℃ ℉ deg degc degf degrees rad pa hpa kpa mpa bar mbar psi mmhg n kn \
    j kj mj cal kcal w kw mw gw wh kwh mwh gwh v mv kv a ma mah ohm ω hz khz mhz ghz rpm bpm \
    db lux mph kph kmh mpg knots b kb mb gb tb bytes px thousands millions \
    usd eur gbp jpy cny chf cad aud nzd inr brl mxn sek nok dkk pln czk krw zar cents dollars euros \
    utc date yyyy-mm-dd dd/mm/yyyy mm/dd/yyyy dd.mm.yyyy hh:mm hh:mm:ss";

/// A single unit is at most this long. One that is made of several may be twice as long.
pub(super) const MAX_UNIT_BYTES: usize = 12;

/// Whether the text is a known unit, or is built from known units, like `km/h`, `m²` and `[kg]`.
pub(super) fn is_unit(text: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| UNITS.split_whitespace().collect());
    if text.len() > 2 * MAX_UNIT_BYTES {
        return false;
    }
    let text = strip_brackets(text).unwrap_or(text).trim().to_lowercase();
    let is_listed = |part: &str| {
        let is_currency = !part.is_empty() && part.trim_start_matches(CURRENCY_SIGNS).is_empty();
        is_currency || KNOWN.contains(part)
    };
    let is_factor = |part: &str| {
        let base = part.strip_suffix(['2', '3', '²', '³']).unwrap_or(part);
        is_listed(base.trim_end_matches(['^', '.']))
    };
    is_listed(&text) || text.split(['/', '·', ' ']).all(is_factor)
}

pub(super) fn strip_brackets(text: &str) -> Option<&str> {
    text.strip_prefix(['(', '['])?.strip_suffix([')', ']'])
}

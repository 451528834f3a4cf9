//! Values as people type them.

/// A time as RFC 3339 has it, or close to that. Without an offset it is UTC, and a date is its first moment.
pub fn time(text: &str) -> Option<jiff::Timestamp> {
    let in_utc = || jiff::tz::TimeZone::UTC.to_timestamp(text.trim_end_matches(" UTC").parse()?);
    text.parse().or_else(|_| in_utc()).ok()
}

/// White space, or the mark that decoding leaves for a byte that is not UTF-8. Beside a number or
/// in an indentation, that byte was a no-break space in a file saved as Windows-1252.
pub fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == char::REPLACEMENT_CHARACTER
}

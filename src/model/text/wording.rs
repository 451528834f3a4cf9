//! Small phrases that messages share.

use std::borrow::Cow;

/// At most `limit` characters, the last being an ellipsis where any were cut.
pub fn clipped(text: &str, limit: usize) -> Cow<'_, str> {
    match text.chars().nth(limit) {
        None => text.into(),
        Some(_) => text.chars().take(limit.saturating_sub(1)).chain(['…']).collect::<String>().into(),
    }
}

/// `a, b, c and 4 more`.
pub fn some_of<T: ToString>(items: impl IntoIterator<Item = T>, limit: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(limit).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `1 group`, `2 groups`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `45s`, `9m`, `2h 5m`.
pub fn rough(duration: jiff::SignedDuration) -> String {
    match duration.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// `9 minutes`, `2h 5m`: for the middle of a sentence.
pub fn spoken(duration: jiff::SignedDuration) -> String {
    match duration.as_secs().max(0) as usize {
        seconds @ ..60 => counted(seconds, "second"),
        seconds @ ..3600 => counted(seconds / 60, "minute"),
        _ => rough(duration),
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |candidate: &str| strsim::jaro_winkler(&word.to_lowercase(), &candidate.to_lowercase());
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    scored.filter(|(likeness, _)| *likeness > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, best)| best)
}

/// An error with its causes, leaving out those that an outer message already quotes.
pub fn error_chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text.push_str(if text.is_empty() { "" } else { ": " });
            text.push_str(&cause);
        }
    }
    text
}

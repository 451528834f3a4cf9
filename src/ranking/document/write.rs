//! The `priorities` document that the autoscaler reads.

use crate::{
    inputs::hints::is_special,
    model::{
        Entry, Ranking,
        text::{breaks_yaml, drives_a_terminal},
    },
};
use std::{borrow::Cow, fmt::Write};

/// What a ConfigMap's data can hold.
const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "the ranking of {groups} groups takes {bytes} bytes, over a ConfigMap's limit of 1 MiB; \
     narrow --auto-discover-asg-by-tags or shorten the priorities hints"
)]
pub struct TooLarge {
    groups: usize,
    bytes: usize,
}

/// The same ranking always gives the same bytes.
pub fn write(ranking: &Ranking) -> Result<String, TooLarge> {
    let own = ranking.groups.iter().filter_map(|group| match group.entry {
        Entry::None => None,
        Entry::Exact(priority) => Some((priority, Cow::Owned(pattern("^", &group.name, "$")))),
        Entry::Prefix(priority) => Some((priority, Cow::Owned(pattern("", group.name_prefix(), "")))),
    });
    let extra =
        ranking.extra_entries.iter().map(|(priority, pattern)| (*priority, Cow::Borrowed(&**pattern)));
    let mut entries: Vec<(i64, Cow<str>)> = own.chain(extra).collect();
    entries.sort_unstable_by(|a, b| b.0.cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    entries.dedup();

    let mut text = String::new();
    let mut current = None;
    for (priority, pattern) in entries {
        if current.replace(priority) != Some(priority) {
            let _ = writeln!(text, "{priority}:");
        }
        text.push_str("  - '");
        for piece in pattern.split_inclusive('\'') {
            text.extend([piece, if piece.ends_with('\'') { "'" } else { "" }]);
        }
        text.push_str("'\n");
    }
    if text.len() > MAX_BYTES {
        Err(TooLarge { groups: ranking.groups.len(), bytes: text.len() })
    } else {
        Ok(text)
    }
}

/// Escapes what Go's `regexp.QuoteMeta` does, which leaves `-` alone, so that names can be grepped.
pub fn pattern(start: &str, name: &str, end: &str) -> String {
    let mut pattern = String::with_capacity(name.len() + 8);
    pattern.push_str(start);
    if name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_') {
        pattern.push_str(name);
    } else {
        name.chars().for_each(|c| push_escaped(&mut pattern, c));
    }
    pattern.push_str(end);
    pattern
}

fn push_escaped(pattern: &mut String, c: char) {
    if breaks_yaml(c) || drives_a_terminal(c) {
        let _ = write!(pattern, r"\x{{{:X}}}", u32::from(c));
    } else {
        pattern.extend(is_special(c).then_some('\\').into_iter().chain([c]));
    }
}

/// Whether it ends with the catch-all, spelled as `write` spells it.
pub fn looks_like_ours(text: &str) -> bool {
    text.ends_with("$'\n0:\n  - '.*'\n")
}

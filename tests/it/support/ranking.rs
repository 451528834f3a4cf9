//! A `priorities` document read as the autoscaler reads it: unanchored search, highest match.

use regex::Regex;
use std::{collections::BTreeMap, fmt};

#[derive(Clone)]
pub struct Ranking {
    pub text: String,
    entries: Vec<(i64, Regex)>,
}

impl Ranking {
    pub fn parse(text: &str) -> Result<Self, String> {
        let table: BTreeMap<i64, Vec<String>> =
            serde_yaml::from_str(text).map_err(|error| format!("{error} in {text}"))?;
        let entries = table.iter().flat_map(|(priority, patterns)| {
            patterns.iter().map(|pattern| (*priority, Regex::new(pattern).unwrap()))
        });
        Ok(Self { text: text.to_owned(), entries: entries.collect() })
    }

    /// -1 if nothing matches.
    pub fn of(&self, group: &str) -> i64 {
        self.entries
            .iter()
            .filter(|(_, pattern)| pattern.is_match(group))
            .map(|(priority, _)| *priority)
            .max()
            .unwrap_or(-1)
    }

    pub fn above(&self, better: &str, worse: &str) -> bool {
        self.of(better) > self.of(worse)
    }

    /// The group that the autoscaler would try first, with ties going to the first in `groups`.
    pub fn best<'a>(&self, groups: &'a [String]) -> &'a str {
        groups.iter().rev().max_by_key(|group| self.of(group)).unwrap()
    }
}

impl fmt::Debug for Ranking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

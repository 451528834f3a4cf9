//! Reads a `priorities` document, anyone's, as the autoscaler does.

use crate::hints::go_regex;
use regex::Regex;
use std::collections::{BTreeMap, HashMap};

#[derive(Default)]
pub struct Reading {
    /// Plain `^name$` patterns, which are nearly all of a published document and need no regex.
    exact: HashMap<String, i64>,
    patterns: Vec<(i64, Regex)>,
}

impl Reading {
    /// An error says why the autoscaler would drop the whole document.
    pub fn of(document: &str) -> Result<Self, String> {
        let table: BTreeMap<i64, Option<Vec<String>>> =
            serde_yaml::from_str(document).map_err(|error| error.to_string())?;
        let mut reading = Self::default();
        // Keys below -1 act as no match. Keys ascend, so the highest entry of a name is the one that stays.
        for (priority, patterns) in table.range(-1..) {
            for pattern in patterns.iter().flatten() {
                let name = pattern.strip_prefix('^').and_then(|rest| rest.strip_suffix('$'));
                match name
                    .filter(|name| name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b)))
                {
                    Some(name) => drop(reading.exact.insert(name.to_owned(), *priority)),
                    None => reading.patterns.push((
                        *priority,
                        go_regex(pattern).map_err(|why| format!("pattern '{pattern}': {why}"))?,
                    )),
                }
            }
        }
        Ok(reading)
    }

    /// The highest entry that is found anywhere in `name`.
    pub fn priority(&self, name: &str) -> Option<i64> {
        let by_pattern = self
            .patterns
            .iter()
            .rev()
            .find(|(_, pattern)| pattern.is_match(name))
            .map(|(priority, _)| *priority);
        by_pattern.max(self.exact.get(name).copied())
    }
}

//! Reads a `priorities` document, anyone's, as the autoscaler does.

use crate::inputs::hints::Pattern;
use std::collections::{BTreeMap, HashMap};

#[derive(Default)]
pub struct Reading {
    /// Plain `^name$` patterns, which are nearly all of a published document.
    exact: HashMap<Box<str>, i64>,
    patterns: Vec<(i64, Pattern)>,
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
                match Pattern::new(pattern).map_err(|why| format!("pattern '{pattern}': {why}"))? {
                    Pattern::Plain { text, at_start: true, at_end: true } => {
                        reading.exact.extend([(text, *priority)])
                    }
                    other => reading.patterns.push((*priority, other)),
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

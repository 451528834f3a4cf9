//! What users tell the scorer, read as they type it. A bad part is skipped alone.

mod commitments;
mod file;
mod matches;
mod pattern;
mod re2;
mod rules;
mod table;
#[cfg(test)]
mod tests;
mod yaml;

pub use commitments::{Commitment, Scope};
pub use file::chart_flags;
pub use matches::Matches;
pub use pattern::Pattern;
pub use re2::is_special;
pub use rules::{Conditions, Effect, Rule};
pub use table::PatternTable;

use crate::model::text::{clipped, closest, counted};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::{collections::BTreeMap, fmt};
use strum::VariantNames;
use yaml::{Fault, Node};

/// Of a group under `balanced`, or with tiers. It leaves room below for a user's own low entries, such as `10: ['.*']`.
pub const LOWEST_PRIORITY: i64 = 100;
/// More than this are counted, not listed, so that one bad paste cannot flood logs and Events.
const MAX_PROBLEMS: usize = 100;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    VariantNames,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Key {
    Bonus,
    Malus,
    Priorities,
    Rules,
    Tiers,
    Commitments,
}

impl Key {
    fn parse(name: &str) -> Result<Self, String> {
        name.parse().map_err(|_| unknown_key(name, Self::VARIANTS))
    }
}

fn unknown_key(name: &str, known: &[&str]) -> String {
    let shown = clipped(name, 60);
    match closest(name, known.iter().copied()) {
        Some(meant) => format!("unknown key {shown:?}; did you mean {meant:?}?"),
        None => format!("unknown key {shown:?}; the keys are {}", known.join(", ")),
    }
}

fn is_none(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case("none")
}

/// The text of each key that is in force.
pub type HintTexts = BTreeMap<Key, String>;

/// Reads stored texts, passing over the keys that a later release added.
pub fn known_texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<HintTexts, D::Error> {
    let stored = BTreeMap::<String, String>::deserialize(deserializer)?;
    Ok(stored.into_iter().filter_map(|(name, text)| Some((name.parse().ok()?, text))).collect())
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Problem {
    pub key: Option<Key>,
    pub line: Option<usize>,
    pub message: String,
}

impl Problem {
    fn at(key: Option<Key>, fault: Fault) -> Self {
        Self { key, line: Some(fault.line), message: fault.message }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(key) = self.key {
            write!(f, "{key}, ")?;
        }
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&self.message)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub bonus: PatternTable,
    pub malus: PatternTable,
    pub priorities: PatternTable,
    /// A priority table whose order is kept.
    pub tiers: PatternTable,
    /// `tiers: none`, with which a user gives up the table that a first install found.
    declines_tiers: bool,
    pub rules: Vec<Rule>,
    pub commitments: Vec<Commitment>,
    /// `commitments: []`, with which a user says that none applies.
    declines_commitments: bool,
    pub texts: HintTexts,
    pub problems: Vec<Problem>,
    budget: pattern::Budget,
    memo: matches::Memo,
}

impl Hints {
    /// Reads a ConfigMap's data. A key that does not parse keeps its text from `last_good`.
    pub fn from_data(data: &BTreeMap<String, String>, last_good: &HintTexts) -> Self {
        let mut hints = Self::default();
        for (name, text) in data {
            let key = match Key::parse(name) {
                Ok(key) => key,
                Err(message) => {
                    hints.problems.push(Problem { key: None, line: None, message });
                    continue;
                }
            };
            if let Err(mut fault) = hints.take_text(key, text) {
                let kept = last_good.get(&key).is_some_and(|good| hints.take_text(key, good).is_ok());
                hints.problems.retain(|problem| problem.key != Some(key));
                fault.message +=
                    if kept { "; its last good value stays in force" } else { "; the key is ignored" };
                hints.problems.push(Problem::at(Some(key), fault));
            }
        }
        hints
    }

    pub fn from_texts(texts: &HintTexts) -> Self {
        let data = texts.iter().map(|(key, text)| (key.to_string(), text.clone())).collect();
        Self::from_data(&data, &HintTexts::new())
    }

    /// A priority table as the only hint. `None` if it has no entry.
    pub fn of_tiers(table: &str) -> Option<Self> {
        Some(Self::from_texts(&[(Key::Tiers, table.to_owned())].into())).filter(Self::has_tiers)
    }

    /// What the user pays is a fact and not a preference, so a preset is told of commitments and of nothing else.
    pub fn for_a_preset(&self) -> Self {
        let commitments = self.texts.get(&Key::Commitments).map(|text| (Key::Commitments, text.clone()));
        Self::from_texts(&[(Key::Tiers, "none".to_owned())].into_iter().chain(commitments).collect())
    }

    pub fn without_commitments(&self) -> Self {
        let others = self.texts.iter().filter(|(key, _)| **key != Key::Commitments);
        Self::from_texts(&others.map(|(key, text)| (*key, text.clone())).collect())
    }

    /// Whether the user has said which commitments apply, or that none does.
    pub fn states_commitments(&self) -> bool {
        self.declines_commitments || !self.commitments.is_empty()
    }

    /// A commitment that has ended may have been renewed, so the list no longer tells what applies.
    pub fn settles_commitments(&self, now: jiff::Timestamp) -> bool {
        self.states_commitments() && self.commitments.iter().all(|one| one.is_in_force(now))
    }

    /// Whether the user has said which tiers they want, or that they want none.
    pub fn settles_tiers(&self) -> bool {
        self.declines_tiers || self.has_tiers()
    }

    pub fn tables(&self) -> [(Key, &PatternTable); 4] {
        [
            (Key::Bonus, &self.bonus),
            (Key::Malus, &self.malus),
            (Key::Priorities, &self.priorities),
            (Key::Tiers, &self.tiers),
        ]
    }

    pub fn pattern_count(&self) -> usize {
        self.tables().iter().map(|(_, table)| table.hints().len()).sum()
    }

    pub fn has_tiers(&self) -> bool {
        !self.tiers.hints().is_empty()
    }

    /// A hand-written table under `priorities` is valid and changes nothing. A low catch-all is meant as it is.
    pub fn table_under_the_floor(&self) -> Option<Problem> {
        let is_under = |hint: &&table::PatternHint| {
            (0..=LOWEST_PRIORITY).contains(&hint.value) && &*hint.pattern != ".*"
        };
        let mut under = self.priorities.hints().iter().filter(is_under);
        let first = under.next()?;
        let message = format!(
            "{} at {LOWEST_PRIORITY} or less cannot raise a group, since balanced ranks every group at {LOWEST_PRIORITY} or more; \
         to keep the order of a hand-written table, put it under the key tiers",
            counted(1 + under.count(), "pattern")
        );
        Some(Problem { key: Some(Key::Priorities), line: Some(first.line), message })
    }

    pub fn is_empty(&self) -> bool {
        self.pattern_count() == 0 && self.rules.is_empty() && self.commitments.is_empty()
    }

    fn take_text(&mut self, key: Key, text: &str) -> Result<(), Fault> {
        self.take(key, text, &yaml::parse(text, 1)?)
    }

    fn take(&mut self, key: Key, text: &str, documents: &[Node]) -> Result<(), Fault> {
        let room = table::MAX_PATTERNS.saturating_sub(self.pattern_count());
        let (mut skipped, mut budget) = (Vec::new(), self.budget);
        match key {
            Key::Bonus => self.bonus = PatternTable::read(documents, room, &mut budget, &mut skipped)?,
            Key::Malus => self.malus = PatternTable::read(documents, room, &mut budget, &mut skipped)?,
            Key::Priorities => {
                self.priorities = PatternTable::read(documents, room, &mut budget, &mut skipped)?
            }
            Key::Tiers if matches!(documents, [only] if only.text().is_some_and(is_none)) => {
                self.declines_tiers = true
            }
            Key::Tiers => self.tiers = PatternTable::read(documents, room, &mut budget, &mut skipped)?,
            Key::Rules => self.rules = rules::read(documents, &mut budget, &mut skipped)?,
            Key::Commitments => {
                self.commitments = commitments::read(documents)?;
                self.declines_commitments =
                    self.commitments.is_empty() && !documents.iter().all(Node::is_empty);
            }
        }
        if let Some(first_unlisted) = skipped.get(MAX_PROBLEMS) {
            let message =
                format!("{} more problems from here on are not listed", skipped.len() - MAX_PROBLEMS);
            let summary = Fault { line: first_unlisted.line, message };
            skipped.truncate(MAX_PROBLEMS);
            skipped.push(summary);
        }
        self.problems.extend(skipped.into_iter().map(|fault| Problem::at(Some(key), fault)));
        self.texts.insert(key, text.to_owned());
        self.budget = budget;
        Ok(())
    }
}

impl PartialEq for Hints {
    fn eq(&self, other: &Self) -> bool {
        (&self.texts, &self.problems) == (&other.texts, &other.problems)
    }
}

impl Serialize for Hints {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.texts.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Hints {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_texts(&known_texts(deserializer)?))
    }
}

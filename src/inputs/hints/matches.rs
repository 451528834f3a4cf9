//! Which hints and rules name a group. It is worked out once, and again only if the group changes.

use super::{Hints, Key, Rule, table::PatternHint};
use crate::model::{Group, GroupName};
use foldhash::{HashMap, fast::FixedState};
use std::{
    hash::BuildHasher,
    sync::{Arc, Mutex, PoisonError},
};

/// Bounds what is kept of groups that have gone.
const MAX_GROUPS: usize = 10_000;

/// For each key, in their order, a bit for each entry, set if it matches.
type Places = [Vec<u64>; 5];
const WORD: usize = u64::BITS as usize;

/// Each entry has a digest of what it was worked out from.
#[derive(Debug, Default)]
pub(super) struct Memo(Mutex<HashMap<GroupName, (u64, Arc<Places>)>>);

impl Clone for Memo {
    fn clone(&self) -> Self {
        Self::default()
    }
}

pub struct Matches<'a> {
    hints: &'a Hints,
    places: Option<Arc<Places>>,
}

impl Hints {
    pub fn matches(&self, group: &Group) -> Matches<'_> {
        Matches { hints: self, places: (!self.is_empty()).then(|| self.places(group)) }
    }

    fn places(&self, group: &Group) -> Arc<Places> {
        let digest = FixedState::default().hash_one((&*group.tags, &group.types, &group.zones));
        let mut memo = self.memo.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, places)) = memo.get(&group.name).filter(|(known, _)| *known == digest) {
            return places.clone();
        }
        let [bonus, malus, priorities, tiers] =
            self.tables().map(|(_, table)| places_of(table.matches(&group.name)));
        let places = Arc::new([
            bonus,
            malus,
            priorities,
            places_of(self.rules.iter().map(|rule| rule.conditions.describe(group))),
            tiers,
        ]);
        if memo.len() >= MAX_GROUPS {
            memo.clear();
        }
        memo.insert(group.name.clone(), (digest, places.clone()));
        places
    }
}

fn places_of(matches: impl Iterator<Item = bool>) -> Vec<u64> {
    let word = |bits: &[bool]| bits.iter().rfold(0, |word, bit| word << 1 | u64::from(*bit));
    Vec::from_iter(matches).chunks(WORD).map(word).collect()
}

impl<'a> Matches<'a> {
    fn pick<T>(&self, key: Key, all: &'a [T]) -> impl DoubleEndedIterator<Item = &'a T> {
        let words =
            self.places.as_ref().and_then(|places| places.get(key as usize)).map_or(&[][..], Vec::as_slice);
        all.chunks(WORD).zip(words).filter(|(_, word)| **word != 0).flat_map(|(entries, word)| {
            entries.iter().enumerate().filter_map(move |(bit, entry)| (word >> bit & 1 == 1).then_some(entry))
        })
    }

    pub fn bonuses(&self) -> impl Iterator<Item = &'a PatternHint> {
        self.pick(Key::Bonus, self.hints.bonus.hints())
    }

    pub fn maluses(&self) -> impl Iterator<Item = &'a PatternHint> {
        self.pick(Key::Malus, self.hints.malus.hints())
    }

    pub fn priorities(&self) -> impl Iterator<Item = &'a PatternHint> {
        self.pick(Key::Priorities, self.hints.priorities.hints())
    }

    /// The highest match, as the autoscaler reads a table: keys below -1 match nothing.
    pub fn tier(&self) -> Option<&'a PatternHint> {
        self.pick(Key::Tiers, self.hints.tiers.hints())
            .filter(|hint| hint.value >= -1)
            .rev()
            .max_by_key(|hint| hint.value)
    }

    /// Their conditions on architecture, system, accelerator and market are still to be checked.
    pub fn rules(&self) -> impl DoubleEndedIterator<Item = &'a Rule> {
        self.pick(Key::Rules, &self.hints.rules)
    }
}

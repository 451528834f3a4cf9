//! The user's priority table, in a form that a change can edit.

use super::new_group::NewGroup;
use crate::{inputs::hints::Hints, ranking::document::Reading};
use std::{cmp::Reverse, collections::BTreeMap};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table(BTreeMap<Reverse<i64>, Vec<String>>);

impl Table {
    /// `None` where the hints have no `tiers`.
    pub fn of(hints: &Hints) -> Option<Self> {
        let mut table = Self::default();
        hints.tiers.hints().iter().for_each(|hint| table.add(hint.value, &hint.pattern));
        hints.has_tiers().then_some(table)
    }

    fn add(&mut self, priority: i64, pattern: &str) {
        self.0.entry(Reverse(priority)).or_default().push(pattern.to_owned());
    }

    pub fn text(&self) -> String {
        serde_yaml::to_string(&self.0).unwrap_or_default()
    }

    /// Gives the priority of any group.
    pub fn reading(&self) -> Reading {
        Reading::of(&self.text()).unwrap_or_default()
    }

    /// Names each of these that does not get its priority from the table already.
    pub fn include(&mut self, groups: &[NewGroup]) {
        let reading = self.reading();
        for group in groups {
            if let Some(priority) =
                group.priority.filter(|wanted| reading.priority(&group.group_name()) < Some(*wanted))
            {
                self.add(priority, &group.name);
            }
        }
    }

    pub fn merge(&mut self, lower: i64, upper: i64) {
        self.0.remove(&Reverse(lower)).iter().flatten().for_each(|pattern| self.add(upper, pattern));
    }
}

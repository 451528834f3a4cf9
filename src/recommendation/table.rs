//! The user's priority table, in a form that a change can edit.

use super::new_group::{EKS_ID_PATTERN, NewGroup};
use crate::{
    inputs::hints::Hints,
    model::Group,
    ranking::document::{self, Reading},
};
use std::{cmp::Reverse, collections::BTreeMap};

/// What every group has in a table that is written for a cluster without one.
const FIRST_PRIORITY: i64 = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Table(BTreeMap<Reverse<i64>, Vec<String>>);

/// It makes no difference to the autoscaler, since all groups tie.
impl Default for Table {
    fn default() -> Self {
        Self([(Reverse(FIRST_PRIORITY), vec![".*".to_owned()])].into())
    }
}

/// It matches no other group. The id that EKS appends is left open, since it changes whenever the group is made anew.
fn pattern_for(group: &Group, added: &[NewGroup]) -> String {
    if let Some(new) = added.iter().find(|new| new.group_name() == group.name) {
        return new.pattern();
    }
    let of_eks = group.nodegroup().map(|name| document::pattern("^eks-", name, EKS_ID_PATTERN));
    of_eks
        .filter(|pattern| matches(pattern, group))
        .unwrap_or_else(|| document::pattern("^", &group.name, "$"))
}

fn matches(pattern: &str, group: &Group) -> bool {
    Table([(Reverse(0), vec![pattern.to_owned()])].into()).reading().priority(&group.name).is_some()
}

impl Table {
    /// `None` where the hints have no `tiers`.
    pub fn of(hints: &Hints) -> Option<Self> {
        let mut table = Self(BTreeMap::new());
        hints.tiers.hints().iter().for_each(|hint| table.add(hint.value, hint.pattern.to_string()));
        hints.has_tiers().then_some(table)
    }

    fn add(&mut self, priority: i64, pattern: String) {
        self.0.entry(Reverse(priority)).or_default().push(pattern);
    }

    pub fn text(&self) -> String {
        serde_yaml::to_string(&self.0).unwrap_or_default()
    }

    /// Gives the priority of any group.
    pub fn reading(&self) -> Reading {
        Reading::of(&self.text()).unwrap_or_default()
    }

    /// With one of `upper` above all of `lower`. It lowers the entries that match only those, or else adds some for `upper`.
    pub fn with_above(&self, upper: &[&Group], lower: &[&Group], all: &[Group], added: &[NewGroup]) -> Self {
        let highest = |table: &Self, groups: &[&Group]| {
            let reading = table.reading();
            groups.iter().filter_map(|group| reading.priority(&group.name)).max()
        };
        let is_in_order = |table: &Self| highest(table, upper) > highest(table, lower);
        let lowered = highest(self, upper).map(|limit| self.with_below(limit, lower, all));
        if let Some(table) = [self.clone()].into_iter().chain(lowered).find(is_in_order) {
            return table;
        }
        let (mut table, priority) = (self.clone(), highest(self, lower).unwrap_or(0).saturating_add(1));
        upper.iter().for_each(|group| table.add(priority, pattern_for(group, added)));
        table
    }

    /// With an entry for `new` at the priority of `like`.
    pub fn with_beside(&self, new: &NewGroup, like: &Group) -> Self {
        let (mut table, reading) = (self.clone(), self.reading());
        if let Some(priority) =
            reading.priority(&like.name).filter(|own| reading.priority(&new.group_name()) < Some(*own))
        {
            table.add(priority, new.pattern());
        }
        table
    }

    /// The entries from `limit` up that match no group but these go to the next tier under it.
    fn with_below(&self, limit: i64, groups: &[&Group], all: &[Group]) -> Self {
        let is_only_theirs = |pattern: &mut String| {
            let reading = Self([(Reverse(0), vec![pattern.clone()])].into()).reading();
            let mut matched = all.iter().filter(|group| reading.priority(&group.name).is_some()).peekable();
            matched.peek().is_some() && matched.all(|group| groups.iter().any(|own| own.name == group.name))
        };
        let mut table = self.clone();
        let upper_tiers = table.0.range_mut(..=Reverse(limit));
        let moved = Vec::from_iter(
            upper_tiers.flat_map(|(_, all)| Vec::from_iter(all.extract_if(.., is_only_theirs))),
        );
        table.0.retain(|_, patterns| !patterns.is_empty());
        let next =
            table.0.keys().map(|tier| tier.0).find(|tier| *tier < limit).unwrap_or(limit.saturating_sub(1));
        moved.into_iter().for_each(|pattern| table.add(next.max(0), pattern));
        table
    }
}

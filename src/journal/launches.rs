//! Opens an account for each new node, and closes it when the node goes.

use super::{
    Account, Baseline, Entry, Event, Journal, Moments,
    estimate::{Estimator, Shifts},
    hours,
    purchase::{Arrival, ONE_SECOND, Purchases},
};
use crate::{
    inputs::snapshot::Snapshot,
    model::{Group, LAUNCHES_PER_GROUP, Membership, Node, NodeName, numbers::rounded, shifted},
    ranking::{baseline, decision::Decision},
};
use jiff::{SignedDuration, Timestamp};

/// Bounds the journal. Nodes beyond it are not recorded.
const MAX_ACCOUNTS: usize = 10_000;
const USUAL_BOOT: SignedDuration = SignedDuration::from_mins(3);

#[derive(Default)]
pub struct NodeChanges {
    pub arrived: Vec<Arrival>,
    pub gone: Vec<NodeName>,
}

impl Journal {
    /// `node` finds one of `all` by its name.
    pub fn node_changes<'a>(
        &self,
        all: impl Iterator<Item = (&'a str, &'a Node)>,
        node: impl Fn(&str) -> Option<&'a Node>,
    ) -> NodeChanges {
        let began = shifted(self.began, -ONE_SECOND);
        let is_new = |(name, node): &(&str, &Node)| {
            !node.never_grouped
                && node.created > Some(began)
                && self.accounts.get(*name).map(|account| account.created) != node.created
        };
        let is_gone = |(name, account): &(&NodeName, &Account)| {
            node(name).is_none_or(|node| node.created != Some(account.created))
        };
        NodeChanges {
            arrived: all
                .filter(is_new)
                .map(|(name, node)| Arrival { name: name.into(), node: node.clone() })
                .collect(),
            gone: self.accounts.iter().filter(is_gone).map(|(name, _)| name.clone()).collect(),
        }
    }

    pub(super) fn close_account(&mut self, node: &NodeName) {
        if let Some(Account { launched, group, hourly_extra: Some(extra), .. }) = self.accounts.remove(node) {
            let event = Event::FallbackEnded {
                node: node.clone(),
                launched,
                extra_cost: rounded(extra * hours(launched, self.settled_at)),
            };
            self.record(Entry { time: self.settled_at, group: Some(group), event });
        }
    }

    /// A node whose group is not known yet is left for a later call.
    pub(super) fn launches(&mut self, arrived: &[Arrival], decision: &Decision, moments: &Moments) {
        let snapshot = &decision.snapshot;
        let membership = (!arrived.is_empty()).then(|| Membership::new(&snapshot.groups));
        let dated = |index: usize, node: &Node| {
            let group = membership.as_ref()?.group_of(node)?;
            let launched = launch_time(node, group, snapshot)?;
            let moment = moments.of_launch(shifted(launched, ONE_SECOND))?;
            let is_same_second = moment.time.duration_since(launched) <= ONE_SECOND;
            Some((moment, if is_same_second { launched.max(moment.time) } else { launched }, group, index))
        };
        let mut known: Vec<_> =
            arrived.iter().enumerate().filter_map(|(index, arrival)| dated(index, &arrival.node)).collect();
        known.sort_by_key(|(_, launched, ..)| *launched);
        known.truncate(MAX_ACCOUNTS.saturating_sub(self.accounts.len()));
        if known.is_empty() {
            return;
        }
        let original = baseline::original(snapshot);
        if self.baseline != Baseline::DryRun {
            self.baseline = if original.is_some() { Baseline::OriginalTable } else { Baseline::SpotFirst };
        }
        let table = match original {
            // In a dry run, only a table in the ConfigMap can have done the buying.
            _ if self.baseline == Baseline::DryRun && snapshot.original_priorities.is_none() => {
                vec![None; snapshot.groups.len()]
            }
            original => original.unwrap_or_else(|| baseline::spot_first(snapshot)),
        };
        let (estimator, mut shifts) = (Estimator::new(snapshot, &decision.ranking), Shifts::default());
        self.accounts
            .values()
            .filter_map(|account| Some((&account.group, account.instead.as_ref()?)))
            .for_each(|(group, instead)| shifts.add(group, instead));
        let is_dry_run = self.baseline == Baseline::DryRun;

        for together in known.chunk_by(|a, b| a.0.time == b.0.time) {
            let Some(&(moment, ..)) = together.first() else { continue };
            let then = Snapshot { now: moment.time, demand: moment.demand.clone(), ..snapshot.clone() };
            let mut purchases = Purchases::new(moment, &then, &estimator, &table, is_dry_run);
            for &(_, launched, group, index) in together {
                let Some((arrival, created)) =
                    arrived.get(index).and_then(|arrival| Some((arrival, arrival.node.created?)))
                else {
                    continue;
                };
                let Some((launch, instead)) = purchases.launch(arrival, group, launched, &shifts) else {
                    continue;
                };
                instead.iter().for_each(|instead| shifts.add(&group.name, instead));
                let (hourly_saving, hourly_extra) =
                    (launch.hourly_saving.unwrap_or(0.0), launch.hourly_extra);
                self.accrue(launched, self.settled_at, hourly_saving, hourly_extra.unwrap_or(0.0));
                let account = Account {
                    created,
                    launched,
                    group: group.name.clone(),
                    hourly_saving,
                    hourly_extra,
                    instead,
                    is_left_out: launch.hourly_saving.is_none(),
                };
                self.accounts.insert(arrival.name.clone(), account);
                self.record(Entry {
                    time: launched,
                    group: Some(group.name.clone()),
                    event: Event::Launch(launch.into()),
                });
            }
        }
    }
}

/// By its own activity. Only a group's newest are kept, so in a burst it goes by one of the others.
fn launch_time(node: &Node, group: &Group, snapshot: &Snapshot) -> Option<Timestamp> {
    let created = node.created?;
    let of_group = || {
        snapshot
            .activities
            .launches
            .iter()
            .chain(&snapshot.activities.starting)
            .filter(|launch| launch.group == group.name)
    };
    let own = of_group()
        .find(|launch| launch.instance.is_some() && launch.instance == node.instance)
        .map(|launch| launch.at);
    let first_kept = of_group()
        .map(|launch| launch.at)
        .min()
        .filter(|at| (shifted(created, -USUAL_BOOT)..created).contains(at));
    Some(own.or(first_kept.filter(|_| of_group().count() >= LAUNCHES_PER_GROUP)).unwrap_or(created))
}

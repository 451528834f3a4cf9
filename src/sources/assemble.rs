//! Makes a snapshot of what is on the board.

use super::{Inputs, derived::Derived};
use crate::model::{GroupName, ManagedGroup};
use crate::ranking::record::Record;
use crate::{
    inputs::{demand::DemandTracker, snapshot::Snapshot},
    model::{Activities, Demand, Region, Source},
};
use jiff::Timestamp;
use std::collections::BTreeMap;
use std::{collections::HashSet, sync::Arc};

/// Keeps what is costly to derive, so that a hint edit does not recount every node.
pub struct Assembler {
    region: Region,
    activities: Derived<Activities>,
    last_shown: BTreeMap<GroupName, ManagedGroup>,
}

impl Assembler {
    pub fn new(region: &Region) -> Self {
        Self { region: region.clone(), activities: Derived::default(), last_shown: BTreeMap::new() }
    }

    pub fn snapshot(&mut self, inputs: &Inputs, now: Timestamp) -> Snapshot {
        let mut snapshot = Snapshot {
            now,
            region: self.region.clone(),

            activities: self
                .activities
                .at(inputs.revision(&[Source::Groups, Source::Activities]), || own_activities(inputs)),
            demand: Arc::new(inputs.tracker.demand(now)),
            original_priorities: inputs.published.as_ref().and_then(|published| published.original.clone()),
            ..inputs.with_node_traits()
        };
        let remembered = inputs.record.as_ref().and_then(|record| record.catalog.as_ref());
        for (source, _) in inputs.unloaded() {
            let catalog = &mut snapshot.catalog;
            let is_filled = remembered.is_some_and(|remembered| match source {
                Source::Advisor => fill(&mut catalog.advisor, &remembered.advisor),
                Source::SpotPrices => fill(&mut catalog.spot_prices, &remembered.spot_prices),
                Source::OnDemandPrices => {
                    fill(&mut catalog.on_demand_prices, &remembered.on_demand_prices)
                        | fill(&mut catalog.local_prices, &remembered.local_prices)
                }
                Source::InstanceTypes => fill(&mut catalog.specs, &remembered.specs),
                _ => false,
            });
            let is_filled = is_filled
                || (source == Source::Pods && fill(&mut snapshot.demand, &stored_demand(inputs, now)));
            let why = inputs.obstacle(source).map_or("no answer yet", |error| &error.message);
            let instead =
                if is_filled { "; assumed the values behind the last published ranking" } else { "" };
            snapshot.gaps.insert(source, format!("{why}{instead}"));
        }
        self.remember_managed_groups(&mut snapshot, inputs.record.as_ref());
        snapshot
    }

    /// Where EKS has not described an empty group, it is taken to be as its nodes last showed it.
    fn remember_managed_groups(&mut self, snapshot: &mut Snapshot, record: Option<&Record>) {
        let mut known = record.map(|record| record.managed_groups.clone()).unwrap_or_default();
        known.append(&mut self.last_shown);
        for group in snapshot.groups.iter().filter(|group| !snapshot.node_traits.contains_key(&group.name)) {
            if let Some(shown) = known.remove(&group.name) {
                Arc::make_mut(&mut snapshot.managed_groups).entry(group.name.clone()).or_insert(shown);
            }
        }
        self.last_shown = snapshot.last_shown();
    }
}

/// Without the pods themselves, those that waited at the last write can only be remembered.
fn stored_demand(inputs: &Inputs, now: Timestamp) -> Arc<Demand> {
    let mut tracker = DemandTracker::default();
    inputs.record.iter().for_each(|record| tracker.resume(&record.demand, now));
    Arc::new(tracker.demand(now))
}

fn fill<T: Default + PartialEq>(slot: &mut Arc<T>, remembered: &Arc<T>) -> bool {
    *slot = remembered.clone();
    **remembered != T::default()
}

/// Activities are read for the whole account, so those of other clusters' groups are dropped.
fn own_activities(inputs: &Inputs) -> Activities {
    let own: HashSet<_> = inputs.facts.groups.iter().map(|group| &group.name).collect();
    let mut activities = (*inputs.facts.activities).clone();
    let Activities { failures, launches, starting, interruptions, vanished } = &mut activities;
    failures.retain(|failure| own.contains(&failure.group));
    for events in [launches, starting, interruptions, vanished] {
        events.retain(|event| own.contains(&event.group));
    }
    activities
}

//! Records each spot interruption once, however late or often AWS lists it.

use super::{Entry, Event, Journal};
use crate::{
    inputs::snapshot::Snapshot,
    model::{INTERRUPTION_MEMORY, InstanceEvent, InstanceId, shifted},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

const REMEMBERED: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SeenInterruptions {
    recent: BTreeSet<(Timestamp, Option<InstanceId>)>,
    /// Those up to this time are no longer told apart, and so count as seen.
    until: Option<Timestamp>,
}

impl Journal {
    pub(super) fn interruptions(&mut self, snapshot: &Snapshot) {
        let seen = &mut self.seen.interruptions;
        let horizon = seen.until.max(Some(shifted(snapshot.now, -INTERRUPTION_MEMORY)));
        seen.recent.retain(|(at, _)| Some(*at) > horizon);
        let new = snapshot
            .spot_losses()
            .filter(|one| Some(one.at) > horizon && seen.recent.insert((one.at, one.instance.clone())));
        let new = Vec::from_iter(new.cloned());
        while seen.recent.len() > REMEMBERED {
            seen.until = seen.recent.pop_first().map(|(at, _)| at);
        }
        for InstanceEvent { group, at, instance, zone, .. } in new {
            self.record(Entry {
                time: at,
                group: Some(group),
                event: Event::Interruption { instance, zone },
            });
        }
    }
}

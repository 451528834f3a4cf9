//! What the pods that may not be evicted cost: the further saving if they could move.

use super::{
    Blocker, GroupNode,
    waves::{PICKS, Waves},
};
use crate::{model::*, moves::Pin};
use foldhash::HashMap;
use std::collections::BTreeMap;

impl<'a> Waves<'a> {
    /// A node's saving is split evenly among the workloads that keep it. The dearest workload comes first.
    ///
    /// Also gives the nodes that would stay even if their pods were free to go, each with the reason.
    pub(super) fn pins<'n>(
        &mut self,
        pinned: impl Iterator<Item = &'n GroupNode<'a>>,
    ) -> (Vec<Pin>, HashMap<&'a str, Blocker>)
    where
        'a: 'n,
    {
        let (mut pins, mut without_room) = (BTreeMap::<Workload, Pin>::new(), HashMap::default());
        for node in pinned {
            // Its pods are judged anew, since holding those of every such node would take too much memory.
            let Ok(one) = &self.planner.candidate(self.policy, node) else { continue };
            let blockers = self.planner.blockers_in_mid_move(self.policy, &one.node, &self.planner.bookings);
            if blockers.iter().any(|blocker| blocker.order() <= 1) {
                continue;
            }
            let found = match self.find_rooms(&[one], &PICKS) {
                Ok(found) => found,
                Err(why) => {
                    without_room.extend((why.order() == 0).then_some((node.name, why)));
                    continue;
                }
            };
            self.make(&[one], &found);
            let mut keepers = BTreeMap::new();
            for to_move in &one.pods.to_move {
                let (name, workload) = (&to_move.pod.name, to_move.pod.workload());
                if let Some(blocker) = to_move.blockers.iter().find(|blocker| !blocker.is_passing()) {
                    let workload = workload.map_or_else(
                        || Workload::new(&name.namespace, "Pod", &name.name),
                        |own| (**own).clone(),
                    );
                    keepers.entry(workload).or_insert((&to_move.pod, blocker));
                }
            }
            let share = (one.hourly_cost - found.hourly_cost()) * HOURS_PER_MONTH / keepers.len() as f64;
            for (workload, (pod, blocker)) in keepers {
                let new = || Pin {
                    workload: workload.clone(),
                    nodes: 0,
                    monthly_cost: 0.0,
                    why: Blocker::Pod(pod.clone(), blocker.clone()).explained(),
                    blocker: blocker.clone(),
                };
                let pin = pins.entry(workload.clone()).or_insert_with(new);
                (pin.nodes, pin.monthly_cost) = (pin.nodes + 1, pin.monthly_cost + share);
            }
        }
        let mut pins = Vec::from_iter(pins.into_values());
        pins.sort_by(|a, b| b.monthly_cost.total_cmp(&a.monthly_cost));
        (pins, without_room)
    }
}

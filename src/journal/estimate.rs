//! What another table, with least-waste, would have bought in place of a node.

use crate::{
    inputs::snapshot::Snapshot,
    model::{DemandBasis, GroupName, InstanceType, RankedGroup, Ranking, numbers::sum},
    ranking::{
        next::{PodClass, with_templates},
        score::{Workload, Workloads},
    },
    scheduling::{expander, node_template::NodeTemplate},
};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// The share of spare room that counts as used, calibrated by simulation.
const SPARE_ROOM_CREDIT: f64 = 0.5;

pub struct Estimator<'a> {
    snapshot: &'a Snapshot,
    /// In the snapshot's order.
    groups: Vec<(NodeTemplate<'a>, &'a RankedGroup)>,
}

/// What would stand in for one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alternative {
    pub group: GroupName,
    pub nodes: f64,
    pub hourly_cost: f64,
}

/// By how many nodes each group would be larger under the other table. Without this, a small
/// group at the top of that table would seem to have room for ever.
#[derive(Default)]
pub struct Shifts(HashMap<GroupName, f64>);

impl Shifts {
    pub fn add(&mut self, bought: &GroupName, alternative: &Alternative) {
        *self.0.entry(bought.clone()).or_default() -= 1.0;
        *self.0.entry(alternative.group.clone()).or_default() += alternative.nodes;
    }
}

#[derive(Clone, Copy)]
pub struct Bought<'a> {
    /// Its index in the snapshot.
    pub group: usize,
    pub instance_type: &'a InstanceType,
    pub hourly_cost: f64,
}

impl<'a> Estimator<'a> {
    pub fn new(snapshot: &'a Snapshot, ranking: &'a Ranking) -> Self {
        Self { snapshot, groups: with_templates(snapshot, ranking) }
    }

    pub fn groups(&self) -> &[(NodeTemplate<'a>, &'a RankedGroup)] {
        &self.groups
    }

    /// Whether a group competes for the pods that `bought` was chosen for. Made-up pods prove
    /// nothing about architecture or taints, so for those it must be of the same kind.
    pub fn competes(&self, index: usize, bought: usize, workloads: &Workloads, workload: &Workload) -> bool {
        let Some(((template, ranked), (_, own))) = self.groups.get(index).zip(self.groups.get(bought)) else {
            return false;
        };
        let is_alike = match workload.pods.basis {
            DemandBasis::Assumed => PodClass::of(ranked) == PodClass::of(own),
            _ => {
                ranked.class.map(|class| class.accelerator) == own.class.map(|class| class.accelerator)
                    && workloads.all_fit(workload, template)
            }
        };
        index == bought || (is_alike && !ranked.has_unknown_taints)
    }

    /// `table` has each group that could launch at the time, by its index, with its priority.
    pub fn alternative(
        &self,
        bought: Bought,
        workloads: &mut Workloads,
        table: Vec<(usize, Option<i64>)>,
        shifts: &Shifts,
        uncommitted_share: impl Fn(usize) -> f64,
    ) -> Option<Alternative> {
        let (own_host, own) = self.groups.get(bought.group)?;
        let workload = workloads.of(own_host);
        let own_nodes = workload
            .packed(own_host, own_host.room(bought.instance_type)?)?
            .nodes_per_unit(SPARE_ROOM_CREDIT);
        let option = |(index, _): &(usize, _)| {
            let (template, ranked) = self.groups.get(*index)?;
            let size = ranked.nodes as f64 + shifts.0.get(&ranked.name).copied().unwrap_or(0.0);
            let has_room = size < f64::from(template.group.max_size) + f64::from(*index == bought.group);
            let room = template
                .first_room
                .filter(|_| has_room && self.competes(*index, bought.group, workloads, &workload))?;
            let packing = workload.packed(template, room)?;
            let waste = expander::waste(workload.pods.requests, room, packing.nodes);
            let (nodes, hourly_cost) = if *index == bought.group {
                (1.0, bought.hourly_cost)
            } else {
                let nodes = packing.nodes_per_unit(SPARE_ROOM_CREDIT) / own_nodes;
                let units = self.snapshot.catalog.spec(ranked.types.first()?)?.units();
                (nodes, nodes * ranked.unit_price? * units * uncommitted_share(*index))
            };
            Some((waste, Alternative { group: ranked.name.clone(), nodes, hourly_cost }))
        };
        let options = expander::least_waste(
            expander::priority(table, |(_, priority)| *priority, option),
            |(waste, _)| *waste,
        );
        // Chance picks among these, so their mean is what to expect.
        let hourly_cost = sum(options.iter().map(|(_, option)| option.hourly_cost)) / options.len() as f64;
        let (_, named) = options.into_iter().min_by_key(|(_, option)| option.group != own.name)?;
        Some(Alternative { hourly_cost, ..named })
    }
}

//! Runs the controller's estimate of its saving, so that it can be held against the true one.

use super::{cloud::Cloud, fleet::Node, setup::Setup};
use crate::{
    inputs::snapshot::Snapshot,
    journal::estimate::{Bought, Estimator, Shifts},
    model::Ranking,
    ranking::score::Workloads,
};

/// For the nodes from `first_new` on, which one scale-up has just bought.
pub fn alternatives(
    nodes: &mut [Node],
    first_new: usize,
    (snapshot, ranking): &(Snapshot, Ranking),
    setup: &Setup,
    cloud: &Cloud,
) {
    let (estimator, mut workloads, mut shifts) =
        (Estimator::new(snapshot, ranking), Workloads::new(snapshot), Shifts::default());
    let groups = estimator.groups().iter().zip(&setup.baseline).enumerate();
    let table: Vec<_> = groups
        .filter(|(_, ((_, ranked), _))| !ranked.cannot_launch())
        .map(|(index, (_, priority))| (index, *priority))
        .collect();
    for (index, node) in nodes.iter_mut().enumerate() {
        if let Some(hourly_cost) = cloud.price(node.group, &node.pool).filter(|_| index >= first_new) {
            let bought = Bought { group: node.group, instance_type: &node.pool.instance_type, hourly_cost };
            node.instead = estimator.alternative(bought, &mut workloads, table.clone(), &shifts, |_| 1.0);
        }
        if let Some((group, instead)) = snapshot.groups.get(node.group).zip(node.instead.as_ref()) {
            shifts.add(&group.name, instead);
        }
    }
}

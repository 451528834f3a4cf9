//! Runs the controller's estimate of its saving, so that it can be held against the true one.

use super::{Seconds, cloud::Cloud, nodes::Machine, setup::Setup};
use crate::{
    inputs::snapshot::Snapshot,
    journal::estimate::{Bought, Estimator, Shifts},
    model::Ranking,
    ranking::score::Workloads,
};

/// For the machines that one scale-up has launched just now.
pub fn alternatives(
    machines: &mut std::collections::BTreeMap<crate::model::NodeName, Machine>,
    now: Seconds,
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
    for (group, machine) in machines.values_mut().filter_map(|machine| Some((machine.group?, machine))) {
        if let Some(hourly_cost) =
            (machine.launched_at == Some(now)).then(|| cloud.price(group, &machine.pool)).flatten()
        {
            let bought = Bought { group, instance_type: &machine.pool.instance_type, hourly_cost };
            machine.instead = estimator.alternative(bought, &mut workloads, table.clone(), &shifts, |_| 1.0);
        }
        if let Some((group, instead)) = snapshot.groups.get(group).zip(machine.instead.as_ref()) {
            shifts.add(&group.name, instead);
        }
    }
}

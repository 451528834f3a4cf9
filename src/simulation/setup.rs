//! All that is the same for every strategy: the groups that take part, and the pods.

use super::{
    NothingToSimulate, Scenario, Seconds,
    demand::{PodKinds, Schedule},
    groups::{AskedOfNodes, GroupModel},
};
use crate::{
    inputs::snapshot::{Snapshot, running::RunningCluster},
    model::{numbers::ratio, *},
    ranking::baseline::{self, Priorities},
};
use jiff::{SignedDuration, Timestamp};
use std::{collections::BTreeSet, sync::Arc};

pub struct Setup<'a> {
    pub snapshot: &'a Snapshot,
    /// `None` where the run starts without nodes, and its pods are made up.
    pub cluster: Option<&'a RunningCluster>,
    pub scenario: &'a Scenario,
    pub autoscaler: AutoscalerSettings,
    /// The cluster without its nodes and pods.
    pub listed: ClusterState,
    /// By the index of the group in the snapshot.
    pub groups: Vec<GroupModel<'a>>,
    pub asked_of_nodes: AskedOfNodes,
    pub zones: BTreeSet<Zone>,
    /// The groups that cannot grow in the model, each with the reason.
    pub left_out: Vec<String>,
    /// The table that savings are estimated against.
    pub baseline: Priorities,
    pub schedule: Schedule,
    /// The spot groups whose nodes are priced at the mean of their types, since nothing tells which AWS will pick.
    pub unproven_groups: BTreeSet<GroupName>,
}

/// The snapshot for a run with made-up pods.
pub fn without_its_cluster(snapshot: &Snapshot) -> Snapshot {
    // The nodes that use the commitments today are not in the run, so those would seem to have room.
    let mut snapshot = Snapshot {
        hints: snapshot.hints.without_commitments().into(),
        owned_commitments: Arc::default(),
        ..snapshot.clone()
    };
    // A real run would learn a group's labels and taints from its first node. Here that tells only its market.
    for group in Arc::make_mut(&mut snapshot.groups) {
        if group.tags.is_managed() {
            Arc::make_mut(&mut snapshot.managed_groups).entry(group.name.clone()).or_default();
        } else if !group.purchase.is_blended() {
            group.tags =
                group.tags.with_template_label(CAPACITY_TYPE_LABEL, group.next_market().capacity_type());
        }
    }
    snapshot
}

impl<'a> Setup<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        cluster: Option<&'a RunningCluster>,
        scenario: &'a Scenario,
    ) -> Result<Self, NothingToSimulate> {
        let mut groups = GroupModel::of_all(snapshot, cluster);
        let unknown = groups.iter().filter(|group| group.template.first_room.is_none());
        let mut left_out =
            Vec::from_iter(unknown.map(|one| format!("{} (no size or price)", one.template.group.name)));
        let (schedule, listed) = match cluster {
            Some(cluster) => {
                let has_a_group = |pod: &Pod| groups.iter().any(|group| group.can_take(&pod.spec.shape));
                (Schedule::of_cluster(cluster, scenario, has_a_group), cluster.listed_state())
            }
            None => {
                let listed = ClusterState { budgets: Some(Arc::default()), ..ClusterState::default() };
                (made_up(snapshot, scenario, &mut groups, &mut left_out)?, listed)
            }
        };
        Ok(Self {
            zones: snapshot.groups.iter().flat_map(|group| group.zones.iter().cloned()).collect(),
            autoscaler: cluster.map(|cluster| cluster.autoscaler.clone()).unwrap_or_default(),
            asked_of_nodes: AskedOfNodes::by(schedule.running.iter().chain(&schedule.kinds), &listed.volumes),
            baseline: baseline::original_or_spot_first(snapshot),
            snapshot,
            cluster,
            scenario,
            listed,
            groups,
            left_out,
            schedule,
            unproven_groups: BTreeSet::new(),
        })
    }

    /// A run starts at the snapshot's own time.
    pub fn time(&self, at: Seconds) -> Timestamp {
        shifted(self.snapshot.now, SignedDuration::from_secs(at.cast_signed()))
    }
}

/// Also takes the groups out of the run that none of these pods can use.
fn made_up(
    snapshot: &Snapshot,
    scenario: &Scenario,
    groups: &mut [GroupModel],
    left_out: &mut Vec<String>,
) -> Result<Schedule, NothingToSimulate> {
    // An accelerator group without a taint would take ordinary pods, and so decide the whole comparison.
    let Demand { remembered, waiting, .. } = &*snapshot.demand;
    let mut shapes = remembered.iter().map(|pods| &pods.shape).chain(waiting.iter().map(|pods| &pods.shape));
    let wants_accelerators = shapes.any(|shape| shape.requests.resources().accelerators > 0.0);
    let is_wanted = |group: &GroupModel| wants_accelerators || !group.template.has_accelerators();
    let usable = groups
        .iter()
        .map(|group| (group.template.first_room.is_some() && is_wanted(group)).then_some(&group.template));
    let menu = PodKinds::new(&snapshot.demand, scenario, &Vec::from_iter(usable));
    let (first_kind, mut units) = (menu.kinds.first().ok_or(NothingToSimulate)?, Vec::new());
    for (index, group) in groups.iter_mut().enumerate() {
        let Some(room) = group.template.first_room else { continue };
        if (0..menu.kinds.len()).any(|kind| menu.runs_on(kind, index)) {
            units.push(room.units());
            continue;
        }
        let obstacle = group.template.fit(&first_kind.shape).obstacle().map(ToString::to_string);
        let why = if is_wanted(group) { obstacle.unwrap_or_default() } else { "accelerators".to_owned() };
        left_out.push(format!("{} ({why})", group.template.group.name));
        group.template.first_room = None;
    }
    Ok(Schedule::made_up(scenario, &menu, ratio(units.iter().sum(), units.len() as f64).unwrap_or(0.0)))
}

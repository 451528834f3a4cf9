//! A cluster as it would be after some changes.

use super::{
    new_group::NewGroup,
    table::Table,
    workloads::{self, Stays, Workloads},
};
use crate::{
    inputs::{
        hints::{Effect, Hints, Key},
        snapshot::{
            Snapshot, SnapshotFile,
            running::{AlikePods, RunningCluster},
        },
    },
    model::*,
    simulation::{DailyLoad, DrainByHand, Forecast, Premise},
};
use std::{collections::BTreeSet, sync::Arc};

#[derive(Clone)]
pub struct Proposal {
    pub snapshot: Snapshot,
    pub cluster: RunningCluster,
    pub settings: Settings,
    /// Its settings for moves, if the helper runs.
    pub helper: Option<MoveSettings>,
    /// What the autoscaler follows or, with the helper, the hint `tiers`.
    pub table: Option<Table>,
    pub definitions: Arc<Definitions>,
    pub added_groups: Vec<NewGroup>,
    /// Those whose requests no earlier line has lowered.
    pub oversized: Vec<Oversized>,
    /// Their owners have accepted spot for these, since some of their pods run there today.
    pub on_spot_today: Arc<BTreeSet<Workload>>,
    /// An earlier line has offered the helper as one way to do its work.
    pub may_have_the_helper: bool,
    /// This and the next are what the latest change has begun, and a forecast plays out.
    pub emptying: Option<Emptying>,
    pub restarts: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Emptying {
    pub groups: Vec<GroupName>,
    /// Pods that select their market, and those of StatefulSets, then stay where they are.
    pub is_for_spot: bool,
}

impl Proposal {
    pub fn as_it_runs(file: &SnapshotFile, cluster: &RunningCluster) -> Self {
        let snapshot = &file.inputs;
        let written = snapshot.original_priorities.as_deref().filter(|_| file.controller.is_none());
        let written = written.and_then(Hints::of_tiers);
        let mut today = Self {
            snapshot: snapshot.clone(),
            cluster: cluster.clone(),
            settings: file.settings.clone(),
            helper: file.controller.clone(),
            table: None,
            definitions: file.definitions.clone().into(),
            added_groups: Vec::new(),
            oversized: cluster.oversized.clone().unwrap_or_default(),
            on_spot_today: Arc::default(),
            may_have_the_helper: false,
            emptying: None,
            restarts: 0,
        };
        today.set_table(Table::of(written.as_ref().unwrap_or(snapshot.tiers(file.settings.preset))));
        let on_spot = today.pods_on(&today.nodes_of(|group| group.usual_market() == Market::Spot));
        today.on_spot_today = Arc::new(workloads::named(on_spot.into_iter().map(|(alike, _)| alike)));
        today
    }

    pub fn workload_facts(&self) -> Workloads<'_> {
        Workloads::new(&self.cluster, &self.on_spot_today)
    }

    /// Also gives the cluster once it has settled.
    pub fn forecast(&self, load: DailyLoad, seed: u64) -> Option<(Forecast, Self)> {
        let (nodes, listed) = (self.nodes_to_empty(), self.cluster.listed_state());
        let is_for_spot = self.emptying.as_ref().is_some_and(|emptying| emptying.is_for_spot);
        let evicts = |pod: &Pod| match workloads::why_not_evicted_by_hand(pod, is_for_spot, &listed) {
            // It is left to finish, which frees its node all the same.
            Some(Stays::Job) => true,
            why => why.is_none(),
        };
        let new_spot_groups = self.added_groups.iter().filter(|new| new.market == Market::Spot);
        let premise = Premise {
            snapshot: &self.snapshot,
            cluster: &self.cluster,
            helper: self.helper.as_ref().map(|moves| (&self.settings, moves)),
            unproven_groups: new_spot_groups.map(NewGroup::group_name).collect(),
            drain: Some(DrainByHand { nodes: &nodes, evicts: &evicts }),
            load,
            seed,
        };
        let (forecast, snapshot, cluster) = premise.forecast()?;
        Some((forecast, Self { snapshot, cluster, emptying: None, restarts: 0, ..self.clone() }))
    }

    /// A node that someone has cordoned already is theirs to deal with.
    pub fn nodes_to_empty(&self) -> BTreeSet<NodeName> {
        let mut nodes =
            self.nodes_of(|group| self.emptying.iter().any(|one| one.groups.contains(&group.name)));
        nodes.retain(|name| self.cluster.nodes.get(name).is_some_and(|node| !node.is_cordoned));
        nodes
    }

    /// Where the autoscaler's flags cannot be read, a table is taken to be in use.
    pub fn follows_priorities(&self) -> bool {
        self.cluster.autoscaler.follows_priorities.unwrap_or(self.table.is_some() || self.helper.is_some())
    }

    pub fn hint(&self, key: Key) -> &str {
        self.snapshot.hints.texts.get(&key).map_or("", String::as_str)
    }

    pub fn set_hint(&mut self, key: Key, text: String) {
        let mut texts = self.snapshot.hints.texts.clone();
        texts.insert(key, text);
        self.snapshot.hints = Hints::from_texts(&texts).into();
    }

    pub fn set_table(&mut self, table: Option<Table>) {
        let text = table.as_ref().map(Table::text);
        self.set_hint(Key::Tiers, text.clone().unwrap_or_else(|| "none".to_owned()));
        (self.table, self.snapshot.original_priorities) = (table, text.map(Into::into));
    }

    /// As a document of its own, the rule suits any style and indentation of the others.
    pub fn rules_with(&self, rule: &str) -> String {
        match self.hint(Key::Rules).trim_end() {
            "" => format!("- {rule}\n"),
            others => format!("{others}\n---\n- {rule}\n"),
        }
    }

    pub fn has_a_rule_about(&self, reason: MoveReason) -> bool {
        self.snapshot.hints.rules.iter().any(|rule| match rule.effect {
            Effect::Consolidate(_) => reason == MoveReason::Consolidation,
            Effect::ReturnToSpot(_) => reason == MoveReason::ReturnToSpot,
            _ => false,
        })
    }

    pub fn group(&self, name: &GroupName) -> Option<&Group> {
        self.snapshot.groups.iter().find(|group| group.name == *name)
    }

    pub fn definition(&self, name: &GroupName) -> Option<&NodeGroupDefinition> {
        self.definitions.get(name)?.as_ref().ok()
    }

    /// Whether an earlier line adds that group.
    pub fn is_added(&self, name: &GroupName) -> bool {
        self.added_groups.iter().any(|new| new.group_name() == *name)
    }

    pub fn nodes_of(&self, is_meant: impl Fn(&Group) -> bool) -> BTreeSet<NodeName> {
        let membership = Membership::new(&self.snapshot.groups);
        let nodes =
            self.cluster.nodes.iter().filter(|(_, node)| membership.group_of(node).is_some_and(&is_meant));
        nodes.map(|(name, _)| name.clone()).collect()
    }

    /// Each kind of pod that runs on some of these nodes, with how many do.
    pub fn pods_on<'p>(&'p self, nodes: &BTreeSet<NodeName>) -> Vec<(&'p AlikePods, usize)> {
        let count = |alike: &'p AlikePods| {
            let there = alike
                .replicas
                .iter()
                .filter_map(|one| one.node.as_ref())
                .filter(|node| nodes.contains(*node));
            (alike, there.count())
        };
        self.cluster.pods.iter().map(count).filter(|(_, count)| *count > 0).collect()
    }

    /// The same without those of DaemonSets, and without the counts.
    pub fn workload_pods_on<'p>(&'p self, nodes: &BTreeSet<NodeName>) -> Vec<&'p AlikePods> {
        self.pods_on(nodes)
            .into_iter()
            .map(|(alike, _)| alike)
            .filter(|alike| !alike.spec.is_daemon)
            .collect()
    }

    pub fn pods_of<'p>(
        &'p mut self,
        named: &'p BTreeSet<Workload>,
    ) -> impl Iterator<Item = &'p mut AlikePods> {
        self.cluster
            .pods
            .iter_mut()
            .filter(|alike| workloads::of(alike).is_some_and(|one| named.contains(one)))
    }
}

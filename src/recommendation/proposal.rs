//! A cluster as it would be after some changes.

use super::{change::Change, new_group::NewGroup, table::Table};
use crate::{
    inputs::{
        hints::{Effect, Hints, Key},
        snapshot::{
            Snapshot, SnapshotFile,
            running::{AlikePods, RunningCluster},
        },
    },
    model::*,
    simulation::{self, DailyLoad, Forecast},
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
}

impl Proposal {
    pub fn as_it_runs(file: &SnapshotFile, cluster: &RunningCluster) -> Self {
        let snapshot = &file.inputs;
        let written = snapshot.original_priorities.as_deref().filter(|_| file.controller.is_none());
        let written = written.and_then(Hints::of_tiers);
        Self {
            table: Table::of(written.as_ref().unwrap_or(snapshot.tiers(file.settings.preset))),
            snapshot: snapshot.clone(),
            cluster: cluster.clone(),
            settings: file.settings.clone(),
            helper: file.controller.clone(),
        }
    }

    /// The order of the changes makes no difference.
    pub fn with<'c>(&self, changes: impl IntoIterator<Item = &'c Change>) -> Self {
        let (mut changed, mut changes) = (self.clone(), Vec::from_iter(changes));
        // A merge must also take along the patterns of new groups.
        changes.sort_by_key(|change| matches!(change, Change::MergeTiers { .. } | Change::DropTiers));
        changes.iter().for_each(|change| change.apply(&mut changed));
        // The order of the groups decides ties, and so the whole course of a run.
        Arc::make_mut(&mut changed.snapshot.groups).sort_by(|a, b| a.name.cmp(&b.name));

        let (text, mut texts) =
            (changed.table.as_ref().map(Table::text), changed.snapshot.hints.texts.clone());
        texts.insert(Key::Tiers, text.clone().unwrap_or_else(|| "none".to_owned()));
        changed.snapshot.hints = Hints::from_texts(&texts).into();
        changed.snapshot.original_priorities = text.map(Into::into);
        changed
    }

    pub fn forecast(&self, load: DailyLoad, seed: u64) -> Forecast {
        let helper = self.helper.as_ref().map(|moves| (&self.settings, moves));
        simulation::forecast(&self.snapshot, &self.cluster, helper, load, seed)
    }

    pub fn moves_nodes(&self) -> bool {
        self.helper.as_ref().is_some_and(MoveSettings::moves_nodes)
    }

    /// The rule that selects every group for that kind of move, unless the hints have a rule about it already.
    pub fn missing_rule(&self, reason: MoveReason) -> Option<String> {
        let is_about_it = |effect: Effect| match effect {
            Effect::Consolidate(_) => reason == MoveReason::Consolidation,
            Effect::ReturnToSpot(_) => reason == MoveReason::ReturnToSpot,
            _ => false,
        };
        let is_missing = !self.snapshot.hints.rules.iter().any(|rule| is_about_it(rule.effect));
        is_missing.then(|| format!("{{match: {{}}, {}: true}}", reason.rule()))
    }

    pub fn add_missing_rule(&mut self, reason: MoveReason) {
        let Some(rule) = self.missing_rule(reason) else { return };
        let mut texts = self.snapshot.hints.texts.clone();
        // As a document of its own, it suits any style and indentation of the others.
        texts.entry(Key::Rules).or_default().push_str(&format!("\n---\n- {rule}\n"));
        self.snapshot.hints = Hints::from_texts(&texts).into();
    }

    pub fn group(&self, name: &GroupName) -> Option<&Group> {
        self.snapshot.groups.iter().find(|group| group.name == *name)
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
            (
                alike,
                alike
                    .replicas
                    .iter()
                    .filter(|one| one.node.as_ref().is_some_and(|node| nodes.contains(node)))
                    .count(),
            )
        };
        self.cluster.pods.iter().map(count).filter(|(_, count)| *count > 0).collect()
    }

    pub fn add_groups(&mut self, groups: &[NewGroup]) {
        self.table.iter_mut().for_each(|table| table.include(groups));
        Arc::make_mut(&mut self.snapshot.managed_groups)
            .extend(groups.iter().map(|new| (new.group_name(), new.nodes.clone())));
        Arc::make_mut(&mut self.snapshot.groups).extend(groups.iter().map(NewGroup::as_group));
    }

    /// Their pods are left without a node.
    pub fn drain(&mut self, nodes: &BTreeSet<NodeName>) {
        self.cluster.nodes.retain(|name, _| !nodes.contains(name));
        let is_drained = |node: &NodeName| nodes.contains(node);
        for alike in &mut self.cluster.pods {
            let is_daemon = alike.spec.is_daemon;
            alike
                .replicas
                .retain_mut(|one| one.node.take_if(|node| is_drained(node)).is_none() || !is_daemon);
        }
    }

    pub fn drain_group(&mut self, name: &GroupName) {
        self.drain(&self.nodes_of(|group| group.name == *name));
    }

    pub fn drop_group(&mut self, name: &GroupName) {
        self.drain_group(name);
        Arc::make_mut(&mut self.snapshot.groups).retain(|group| group.name != *name);
    }

    /// Its nodes are replaced one for one, so their pods stay together as they are.
    pub fn change_type(&mut self, name: &GroupName, first: &InstanceType) {
        for node in self.nodes_of(|group| group.name == *name) {
            self.cluster.nodes.entry(node).and_modify(|node| node.instance_type = Some(first.clone()));
        }
        for group in Arc::make_mut(&mut self.snapshot.groups).iter_mut().filter(|group| group.name == *name) {
            group.types = [first]
                .into_iter()
                .chain(group.types.iter().filter(|other| *other != first))
                .cloned()
                .collect();
            group.instances.iter_mut().for_each(|one| one.instance_type = Some(first.clone()));
        }
        self.snapshot.nodes = count_nodes(self.cluster.nodes.values(), &self.snapshot.groups).into();
    }

    pub fn resize(&mut self, name: &GroupName, min: u32, max: u32) {
        let mut nodes = Vec::from_iter(self.nodes_of(|group| group.name == *name));
        // Auto Scaling keeps the zones level, so every so many of the nodes stay, zone by zone.
        nodes.sort_by_key(|node| self.cluster.nodes.get(node).map(|node| &node.zone));
        let stays = |index: usize| (index * max as usize) % nodes.len() < max as usize;
        self.drain(
            &(0..).zip(&nodes).filter(|(index, _)| !stays(*index)).map(|(_, node)| node.clone()).collect(),
        );
        for group in Arc::make_mut(&mut self.snapshot.groups).iter_mut().filter(|group| group.name == *name) {
            (group.min_size, group.max_size) = (min, max);
        }
    }
}

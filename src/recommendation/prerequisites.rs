//! What must be in place before pods go to other groups: their order, a fallback, and who stays on demand.

use super::{
    action::{Action, Flag},
    alike_groups::{AlikeGroups, Member},
    least_size::least_size,
    new_group::NewGroup,
    proposal::{Emptying, Proposal},
    workloads::{self},
};
use crate::{inputs::snapshot::running::AlikePods, model::*, scheduling::node_template::NodeTemplate};

/// Where the pods of an emptied group are to go.
pub enum Targets<'a> {
    Present(Vec<&'a Group>),
    New(Box<NewGroup>),
}

/// The actions of one line, each of which is decided on the cluster as the earlier ones leave it.
pub struct Actions {
    pub all: Vec<Action>,
    pub after: Proposal,
}

impl Actions {
    pub fn on(so_far: &Proposal) -> Self {
        Self { all: Vec::new(), after: so_far.clone() }
    }

    pub fn push(&mut self, action: Action) {
        action.apply(&mut self.after);
        self.all.push(action);
    }

    /// For a line that evicts pods where spot may have room for them. Without a label to keep them by, they are only named.
    pub fn before_evictions(so_far: &Proposal, is_meant: impl Fn(&Group) -> bool) -> Self {
        let mut actions = Self::on(so_far);
        for set in AlikeGroups::of(so_far) {
            if set.in_market(Market::Spot).next().is_some() && set.groups().any(&is_meant) {
                actions.keep_on_demand(&set);
            }
        }
        actions
    }

    pub fn ending_with(mut self, action: Action) -> Vec<Action> {
        self.push(action);
        self.all
    }

    /// For the pods that could run on the set's nodes, wherever they are now. `None` if no label could keep them on demand.
    pub fn keep_on_demand(&mut self, set: &AlikeGroups) -> Option<()> {
        self.keep_off(set, None)
    }

    /// The same, and also for the pods that avoid spot by a label which a new spot group will not have.
    fn keep_off(&mut self, set: &AlikeGroups, new: Option<&NewGroup>) -> Option<()> {
        let (cluster, facts) = (&self.after, self.after.workload_facts());
        let is_of_the_set = |template: &NodeTemplate| set.groups().any(|own| own.name == template.group.name);
        let templates =
            Vec::from_iter(NodeTemplate::of_all(&cluster.snapshot, Preset::Balanced).filter(is_of_the_set));
        let with_the_new = new.map(|new| cluster.with(&[Action::AddGroup(new.clone().into())]).snapshot);
        let new =
            with_the_new.iter().flat_map(|snapshot| NodeTemplate::of_all(snapshot, Preset::Balanced)).last();
        let workloads = workloads::named(cluster.cluster.pods.iter().filter(|alike| {
            let fits = |one: &NodeTemplate| one.fit(&alike.spec.shape).is_possible();
            let avoids_it_in_vain = workloads::is_replicated(alike)
                && workloads::avoids_a_spot_label(&alike.spec)
                && !facts.runs_on_spot_today(alike)
                && new.iter().any(fits);
            avoids_it_in_vain || (facts.needs_keeping_on_demand(alike) && templates.iter().any(fits))
        }));
        if !workloads.is_empty() {
            self.push(Action::KeepOnDemand { workloads, label: set.on_demand_label()? });
        }
        Some(())
    }

    pub fn use_priorities(&mut self) {
        if !self.after.follows_priorities() {
            self.push(Action::SetFlag(Flag::PriorityExpander));
        }
    }

    /// Without tiers, the helper puts the cheaper group first by itself.
    fn put_above(&mut self, upper: &[&Group], lower: &[&Group]) {
        let (cluster, followed_one) = (&self.after, self.after.follows_priorities());
        if cluster.table.is_some() || cluster.helper.is_none() {
            let table = cluster.table.clone().unwrap_or_default().with_above(
                upper,
                lower,
                &cluster.snapshot.groups,
                &cluster.added_groups,
            );
            if cluster.table.as_ref() != Some(&table) {
                self.push(Action::SetTable(table));
            }
        }
        if !followed_one {
            self.push(Action::SetFlag(Flag::PriorityExpander));
        }
    }

    /// Sees to it that on-demand can grow in every zone of the set. `None` if it cannot.
    fn have_a_fallback(&mut self, set: &AlikeGroups, like: &Member) -> Option<()> {
        let on_demand = || set.in_market(Market::OnDemand).filter(|one| one.group.stopped.is_none());
        let can_grow_in = |zone| on_demand().any(|one| one.can_grow() && one.group.zones.contains(zone));
        // The drained group has room again once its nodes have gone, but a pod that is patched cannot wait for that.
        if !like.group.zones.iter().all(can_grow_in) {
            let Group { name, min_size, desired, zones, .. } = like.group;
            self.push(Action::Resize {
                group: name.clone(),
                min: *min_size,
                max: desired + zones.len() as u32,
            });
        }
        let zones = set.zones();
        if zones.iter().any(|zone| !on_demand().any(|one| one.group.zones.contains(zone))) {
            let catalog = &self.after.snapshot.catalog;
            let mut types = like.group.types.to_vec();
            types.retain(|name| {
                zones
                    .iter()
                    .all(|zone| like.group.zones.contains(zone) || catalog.is_offered(set.os, name, zone))
            });
            let new = NewGroup::copy(like, set, (Market::OnDemand, types, zones), &self.after)?;
            let table = self.after.table.as_ref().map(|table| table.with_beside(&new, like.group));
            self.push(Action::AddGroup(new.into()));
            table
                .filter(|table| self.after.table.as_ref() != Some(table))
                .into_iter()
                .for_each(|table| self.push(Action::SetTable(table)));
        }
        Some(())
    }

    /// Takes the pods of `sources` to other groups. `None` where that cannot be done safely.
    pub fn empty(mut self, set: &AlikeGroups, sources: &[&Member], targets: Targets) -> Option<Vec<Action>> {
        let (new, present) = match targets {
            Targets::New(new) => (Some((new.as_group(), new)), Vec::new()),
            Targets::Present(groups) => (None, groups),
        };
        let targets = &Vec::from_iter(new.iter().map(|(group, _)| group).chain(present));
        let leaving_on_demand = Vec::from_iter(sources.iter().filter(|one| one.market() == Market::OnDemand));
        let is_for_spot =
            !leaving_on_demand.is_empty() && targets.iter().any(|one| one.usual_market() == Market::Spot);
        if let Some(source) = leaving_on_demand.first().filter(|_| is_for_spot) {
            self.have_a_fallback(set, source)?;
            // This comes before a new spot group exists, since the autoscaler could grow that at once.
            self.keep_off(set, new.as_ref().map(|(_, new)| &**new))?;
        } else if !leaving_on_demand.is_empty() && set.in_market(Market::Spot).next().is_some() {
            self.keep_on_demand(set);
        }
        new.iter().for_each(|(_, new)| self.push(Action::AddGroup(new.clone())));
        let groups = Vec::from_iter(sources.iter().map(|one| one.group));
        self.put_above(targets, &groups);
        for source in sources {
            let min = least_size(set, source, !is_for_spot, &self.after);
            let Group { name, min_size, max_size, .. } = self.after.group(&source.group.name)?;
            if min < *min_size {
                self.push(Action::Resize { group: name.clone(), min, max: *max_size });
            }
        }
        let emptying =
            Emptying { groups: groups.iter().map(|group| group.name.clone()).collect(), is_for_spot };
        if self.could_a_drain_rule_help(&emptying, set, targets) {
            self.push(Action::AddDrainRule(emptying.groups.clone()));
        }
        Some(self.ending_with(Action::Drain(emptying)))
    }

    /// A move takes only whole nodes, and no pod to another architecture.
    fn could_a_drain_rule_help(&self, emptying: &Emptying, set: &AlikeGroups, targets: &[&Group]) -> bool {
        let (cluster, catalog) = (&self.after, &self.after.snapshot.catalog);
        let (mut nodes, facts) =
            (cluster.nodes_of(|group| emptying.groups.contains(&group.name)), cluster.workload_facts());
        let stays = |alike: &&AlikePods| facts.is_single(alike) && facts.has_a_disk(alike);
        for replica in cluster.cluster.pods.iter().filter(stays).flat_map(|alike| &alike.replicas) {
            replica.node.iter().for_each(|node| _ = nodes.remove(node));
        }
        let mut types = targets.iter().flat_map(|group| group.types.first());
        !nodes.is_empty() && types.any(|first| catalog.class(first) == set.class)
    }
}

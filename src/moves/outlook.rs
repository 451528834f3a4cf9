//! What would move, and what blocks the rest. This is its JSON form too.

use super::{
    Blocker, Relocation, Situation,
    planner::{Extent, NodeOutlook, Pin, Plan, Planner, Policy},
};
use crate::model::{MoveReason, NodeName, RankedGroup};
use serde::Serialize;
use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone, Default, Serialize)]
pub struct Outlook {
    /// Whether the return to spot is on.
    pub enabled: bool,
    /// Every on-demand node of a ranked group.
    pub nodes: Vec<NodeOutlook>,
    /// Set where the autoscaler's flags could not be read.
    pub assumption: Option<String>,
    /// `None` where it has not been worked out.
    pub consolidation: Option<Arc<Consolidation>>,
    pub drain: Drain,
}

#[derive(Clone, Default, Serialize)]
pub struct Consolidation {
    pub enabled: bool,
    /// Every node of a ranked group. Those that would move come first, in their order.
    pub nodes: Vec<NodeOutlook>,
    pub pins: Vec<Pin>,
}

#[derive(Clone, Default, Serialize)]
pub struct Drain {
    pub enabled: bool,
    /// Those of the groups that a drain rule selects.
    pub nodes: Vec<NodeOutlook>,
}

impl Situation {
    fn plan(
        &self,
        policies: &[&'static Policy],
        selects: impl Fn(&Policy, &RankedGroup) -> bool,
        extent: Extent,
    ) -> Plan {
        let (nodes, rules) = (self.nodes(), self.rules(&self.cluster));
        Planner::new(self, &nodes, &rules).plan(&nodes, policies, selects, extent)
    }

    /// What the controller carries out: every kind of move that is on, for the groups that a rule selects.
    fn plan_of_what_is_on(&self, extent: Extent) -> Plan {
        let policies =
            Vec::from_iter(Policy::UNATTENDED.into_iter().filter(|one| self.settings.allows(one.reason)));
        self.plan(&policies, |policy, group| group.is_selected_for(policy.reason), extent)
    }

    /// What one kind of move would do for these groups, if it were on and alone.
    fn preview(&self, reason: MoveReason, selects: impl Fn(&RankedGroup) -> bool) -> Plan {
        if !self.decision.ranking.groups.iter().any(&selects) {
            return Plan::default();
        }
        let mut if_on = self.clone();
        if_on.settings.consolidates |= reason == MoveReason::Consolidation;
        if_on.plan(&[Policy::of(reason)], |_, group| selects(group), Extent::Everything)
    }

    /// Those of the controller's plan that are to begin now.
    pub fn moves_to_begin(&self) -> Vec<(NodeName, Relocation)> {
        let planned = self.plan_of_what_is_on(Extent::NextMoves).nodes.into_iter();
        let movable = planned.filter_map(|(_, one)| Some((one.node, *one.verdict.ok()?)));
        movable.filter(|(_, relocation)| relocation.is_next).collect()
    }

    /// While it is off and no rule speaks of it, every group counts as selected.
    pub fn consolidation_preview(&self) -> Consolidation {
        let has_a_rule = self.decision.ranking.groups.iter().any(|group| group.consolidates);
        let selects = |group: &RankedGroup| !group.is_drained && (group.consolidates || !has_a_rule);
        self.consolidation(self.preview(MoveReason::Consolidation, selects), false)
    }

    fn consolidation(&self, mut plan: Plan, enabled: bool) -> Consolidation {
        let mut nodes = plan.take(MoveReason::Consolidation);
        let judged = foldhash::HashSet::from_iter(nodes.iter().map(|one| one.node.clone()));
        let drained = Vec::from_iter(self.decision.ranking.groups.iter().filter(|group| group.is_drained));
        for node in self.nodes().iter().filter(|node| !judged.contains(node.name)) {
            let is_drained = drained.iter().any(|group| group.name == node.group.name);
            let why = if is_drained { Blocker::MovedBy(MoveReason::Drain) } else { Blocker::NotSelected };
            nodes.push(NodeOutlook::new(node, &self.decision.snapshot, Err(vec![why])));
        }
        Consolidation { enabled, nodes, pins: plan.pins }
    }

    /// Of what is turned on and selected.
    pub fn outlook(&self) -> Outlook {
        let mut plan = self.plan_of_what_is_on(Extent::Everything);
        Outlook {
            enabled: self.settings.return_to_spot,
            nodes: plan.take(MoveReason::ReturnToSpot),
            assumption: self.autoscaler.assumption(),
            drain: Drain { enabled: self.settings.moves_nodes(), nodes: plan.take(MoveReason::Drain) },
            consolidation: self.settings.consolidates.then(|| self.consolidation(plan, true).into()),
        }
    }

    /// Also of what is off, and of the on-demand groups that no rule selects.
    pub fn outlook_with_previews(&self) -> Outlook {
        use MoveReason::{Drain, ReturnToSpot};
        let mut outlook = self.outlook();
        let if_on = |reason| self.preview(reason, |group| group.is_selected_for(reason)).take(reason);
        if !outlook.drain.enabled {
            outlook.drain.nodes = if_on(Drain);
        }
        if !outlook.enabled {
            outlook.nodes = if_on(ReturnToSpot);
        }
        outlook.consolidation.get_or_insert_with(|| self.consolidation_preview().into());
        let lacks_a_rule = |group: &RankedGroup| !group.returns_to_spot && !group.is_drained;
        for one in self.preview(ReturnToSpot, lacks_a_rule).take(ReturnToSpot) {
            let (saving, mut blockers) = match one.verdict {
                Ok(relocation) => (Some(relocation.hourly_saving()), Vec::new()),
                Err(blockers) => (None, blockers),
            };
            if !blockers.contains(&Blocker::NothingBetter) {
                blockers.push(Blocker::NotOptedIn(saving));
            }
            outlook.nodes.push(NodeOutlook { verdict: Err(blockers), ..one });
        }
        outlook
    }

    /// What the return to spot would do if a rule selected every group, and every node were old enough.
    pub fn returns_of_every_group(&self) -> Vec<NodeOutlook> {
        let mut later = self.clone();
        later.settings.least_age = jiff::SignedDuration::ZERO;
        later.preview(MoveReason::ReturnToSpot, |_| true).take(MoveReason::ReturnToSpot)
    }
}

impl Outlook {
    /// Those of the kinds of move that are on.
    pub fn all_nodes(&self) -> impl Iterator<Item = &NodeOutlook> {
        let consolidated = self.consolidation.iter().filter(|plan| plan.enabled).flat_map(|plan| &plan.nodes);
        self.drain.nodes.iter().chain(consolidated).chain(&self.nodes)
    }

    /// Each kind of move, whether it is on, and what it would do with the nodes that it has judged.
    pub fn kinds(&self) -> impl Iterator<Item = (MoveReason, bool, &[NodeOutlook])> {
        let consolidation =
            self.consolidation.iter().map(|plan| (MoveReason::Consolidation, plan.enabled, &*plan.nodes));
        [
            (MoveReason::Drain, self.drain.enabled, &*self.drain.nodes),
            (MoveReason::ReturnToSpot, self.enabled, &*self.nodes),
        ]
        .into_iter()
        .chain(consolidation)
    }

    /// For each node, the verdict that tells the most, of the kinds of move that count.
    pub fn fates(&self, counts_those_that_are_off: bool) -> BTreeMap<&str, &NodeOutlook> {
        let tells = |one: &NodeOutlook| {
            let first = one.first_blocker().filter(|first| !first.is_beside_the_point());
            (one.verdict.is_ok(), first.map(Blocker::is_final))
        };
        let (mut fates, kinds) =
            (BTreeMap::new(), self.kinds().filter(|(_, is_on, _)| *is_on || counts_those_that_are_off));
        for one in kinds.flat_map(|(.., nodes)| nodes) {
            let known = fates.entry(&*one.node).or_insert(one);
            if tells(one) > tells(known) {
                *known = one;
            }
        }
        fates
    }

    pub fn to_begin(&self) -> Vec<(NodeOutlook, Relocation)> {
        let movable = self.all_nodes().filter_map(|one| Some((one, one.verdict.as_deref().ok()?)));
        movable.filter(|(_, to)| to.is_next).map(|(one, to)| (one.clone(), to.clone())).collect()
    }
}

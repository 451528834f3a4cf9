//! The steps that empty a group: by a drain rule, and by hand.

use super::{Scene, Sentence, Step, cautions::about, word};
use crate::{
    inputs::{hints::Key, snapshot::running::AlikePods},
    model::{
        text::{counted, quoted, some_of},
        *,
    },
    ranking::document,
    recommendation::{
        action::{Action, HelperSetting},
        proposal::Emptying,
        workloads::{self, Stays},
    },
};
use std::collections::BTreeSet;

impl Scene<'_> {
    fn listed(&self, groups: &[GroupName]) -> String {
        some_of(groups.iter().map(|name| self.names.of(name)), usize::MAX)
    }

    pub(super) fn drain_by_rule(&self, groups: &[GroupName]) -> Vec<Step> {
        let rule = |name: &GroupName| match self.cluster.group(name).and_then(Group::nodegroup) {
            Some(_) if self.names.of(name) != &**name => {
                format!("{{match: {{nodegroup: {}}}, drain: true}}", quoted(self.names.of(name)))
            }
            _ => format!("{{match: {{name: {}}}, drain: true}}", quoted(&document::pattern("^", name, "$"))),
        };
        let rules = Vec::from_iter(groups.iter().map(rule)).join("\n- ");
        let are_moves_on = self.cluster.helper.as_ref().is_some_and(MoveSettings::moves_nodes);
        let mut steps =
            if are_moves_on { Vec::new() } else { self.run_helper(Some(HelperSetting::ReturnToSpot)) };
        let remove = |text| Step::new(text).by(self.set_hint(Key::Rules, self.cluster.hint(Key::Rules)));
        steps.extend([
            Step::new(format!("Add this drain rule to {}", self.place_of_hint(Key::Rules)))
                .showing(format!("- {rules}\n"))
                .by(self.set_hint(Key::Rules, &self.cluster.rules_with(&rules)))
                .undone_by(remove("Remove the drain rule, if it is still there")),
            remove("Run ca-priority-helper plan until it says that the drain rule can move no node now. Then remove the drain rule"),
        ]);
        let why = "With the optional steps, the helper empties each node that it safely can, and starts every replacement first. To do it all by hand, go to the last step";
        steps.first_mut().into_iter().for_each(|first| first.cautions.insert(0, why.into()));
        steps.into_iter().map(Step::optional).collect()
    }

    /// By their label where they have one, since earlier lines may have added nodes.
    fn list_nodes(&self, groups: &[GroupName]) -> String {
        let nodegroups = groups.iter().map(|name| Some(self.cluster.group(name)?.tags.eks_names()?.1));
        match nodegroups.collect::<Option<Vec<_>>>() {
            Some(names) => format!(
                "$(kubectl get nodes --field-selector spec.unschedulable=false -l {} -o jsonpath='{{.items[*].metadata.name}}')",
                word(&format!("{NODEGROUP_LABEL} in ({})", names.join(",")))
            ),
            None => {
                let nodes = self.today.nodes_of(|group| groups.contains(&group.name));
                word(&Vec::from_iter(nodes.iter().map(|name| &**name)).join(" ")).into_owned()
            }
        }
    }

    fn cautions_for_draining(&self, emptying: &Emptying) -> Vec<Sentence> {
        let (facts, pods) =
            (self.cluster.workload_facts(), self.pods_on(|one| emptying.groups.contains(&one.name)));
        let why = |alike: &AlikePods| {
            workloads::why_not_evicted_by_hand(
                &alike.pod(&Default::default()),
                emptying.is_for_spot,
                &facts.listed,
            )
        };
        let with = |reason| Vec::from_iter(pods.iter().copied().filter(|alike| why(alike) == reason));
        let evicted_with = |holds: &dyn Fn(&AlikePods) -> bool| {
            Vec::from_iter(with(None).into_iter().filter(|alike| holds(alike)))
        };
        let bare = with(Some(Stays::NoController));
        let bare = (!bare.is_empty()).then(|| {
            format!(
                "Nothing would replace {} without a controller, in {}, so never evict those. Afterwards, cordon their nodes and wait until they end",
                counted(bare.iter().map(|alike| alike.replicas.len()).sum(), "pod"),
                some_of(BTreeSet::from_iter(bare.iter().map(|alike| &alike.namespace)), 5)
            )
        });
        let held = [Stays::CustomController, Stays::Annotated, Stays::NoBudgetLeft]
            .map(|why| with(Some(why)))
            .concat();
        let on_spot_already = pods.iter().copied().filter(|alike| {
            emptying.is_for_spot && facts.is_exposed_to_spot(alike) && facts.runs_on_spot_today(alike)
        });
        let cautions = [
            bare.as_deref().map(Into::into),
            about(
                held,
                "A pod keeps its node if an operator manages it, an annotation forbids its eviction, or its disruption budget allows none",
            ),
            about(
                evicted_with(&|alike| alike.spec.has_local_storage),
                "An evicted pod loses what it has in an emptyDir",
            ),
            about(
                evicted_with(&|alike| facts.has_a_disk(alike)),
                "A pod with a disk needs room in its own zone, and is Pending without that",
            ),
            about(
                on_spot_already,
                "Some workloads that are poorly suited to spot have pods there already, so no step keeps their others on demand",
            ),
            about(
                with(Some(Stays::OnDemand)).into_iter().filter(|alike| facts.is_single(alike)),
                "The autoscaler then packs the remaining on-demand pods onto fewer nodes, and a single replica is down until it has restarted",
            ),
        ];
        self.cautions_of_downtime("The drain", &with(None))
            .into_iter()
            .chain(cautions.into_iter().flatten())
            .collect()
    }

    fn script(&self, emptying: &Emptying) -> String {
        let pods = self.cluster.cluster.pods.iter().filter(|_| emptying.is_for_spot);
        let keys = BTreeSet::from_iter(pods.flat_map(|alike| workloads::market_keys(&alike.spec)));
        let selecting = String::from_iter(keys.into_iter().map(|key| format!(" -e {}", word(&quoted(key)))));
        let kinds = if emptying.is_for_spot { "" } else { "|StatefulSet" };
        include_str!("drain.sh")
            .replace("@SELECTING@", &selecting)
            .replace("@KINDS@", &format!("ReplicaSet|ReplicationController{kinds}"))
            .replace("@NODES@", &self.list_nodes(&emptying.groups))
    }

    pub(super) fn drain_by_hand(&self, emptying: &Emptying) -> Step {
        let groups = self.listed(&emptying.groups);
        let which = match self.actions.iter().any(|action| matches!(action, Action::AddDrainRule(_))) {
            true => format!("Drain the remaining nodes of {groups} by hand"),
            false => format!("Drain {groups} by hand, since a drain rule could empty none of its nodes"),
        };
        let evicted = match emptying.is_for_spot {
            true => "those of Deployments that do not select on-demand",
            false => "those of Deployments and StatefulSets",
        };
        let text = format!(
            "{which}. The ticket's script cordons the nodes, evicts a few pods at a time ({evicted}), and uncordons the nodes. \
             It stops if any workload in the cluster is not Ready for 15 minutes. The autoscaler then removes the nodes that it does not need, and the group stays as a fallback"
        );
        let way_back = format!(
            "Stop the script with Ctrl-C, which uncordons {groups}. Pods that have moved stay where they are, until you drain their new nodes"
        );
        Step::new(text)
            .after(self.cautions_for_draining(emptying))
            .by(self.script(emptying))
            .undone_by(Step::new(way_back))
    }
}

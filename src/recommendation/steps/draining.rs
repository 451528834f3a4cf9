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
        action::Action,
        proposal::Emptying,
        workloads::{self, NotDrained, Workloads},
    },
};

/// It prints the workloads that lack a Ready pod, until there are none.
const UNTIL_ALL_ARE_READY: &str = r#"while kubectl get deployments,statefulsets -A --no-headers | awk '{split($3, n, "/")} n[1] < n[2]' | grep .; do sleep 10; done"#;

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
        vec![
            Step::new("Add this to the hint rules. The helper then empties each node that it safely can, with the replacements first")
                .showing(format!("- {rules}\n"))
                .by(self.set_rules(&self.cluster.rules_with(&rules))),
            Step::new("Once ca-priority-helper plan shows no node under Drain that can move, remove that again")
                .by(self.set_rules(self.cluster.hint(Key::Rules))),
        ]
    }

    /// By their label where they have one, since earlier lines may have added nodes.
    fn list_nodes(&self, groups: &[GroupName]) -> String {
        let nodegroups = groups.iter().map(|name| Some(self.cluster.group(name)?.tags.eks_names()?.1));
        match nodegroups.collect::<Option<Vec<_>>>() {
            Some(names) => format!(
                "$(kubectl get nodes -o name --field-selector spec.unschedulable=false -l {})",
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
            (Workloads::of(self.cluster), self.pods_on(|one| emptying.groups.contains(&one.name)));
        let (kept, others): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|alike| emptying.passes_over(&alike.labels));
        let with = |why| {
            let (facts, all) = (&facts, others.iter().copied());
            all.filter(move |alike| workloads::why_not_drained(alike, &facts.listed) == Some(why))
        };
        let bare: usize = with(NotDrained::NoController).map(|alike| alike.replicas.len()).sum();
        let namespaces = std::collections::BTreeSet::from_iter(
            with(NotDrained::NoController).map(|alike| &alike.namespace),
        );
        let needs_its_zone = |alike: &&AlikePods| facts.has_a_disk(alike);
        let cautions = [
            (bare > 0).then(|| {
                let text = format!(
                    "Nothing would replace {} without a controller, in {}. Never evict those with --force: leave their nodes cordoned, and wait until they end",
                    counted(bare, "pod"),
                    some_of(namespaces, 5)
                );
                Sentence::naming(text, [].into())
            }),
            about(with(NotDrained::Annotated), "kubectl drain ignores safe-to-evict=false, so leave out the nodes of pods that are annotated so"),
            about(with(NotDrained::NoBudgetLeft), "A node stays, cordoned, if a disruption budget allows no eviction from it"),
            about(others.iter().copied().filter(needs_its_zone), "A pod with a disk needs room in its own zone. If one stays Pending, uncordon its node"),
            about(
                kept.into_iter().filter(|alike| facts.is_single(alike)),
                "The autoscaler then gathers the pods that stay on fewer nodes, and a single replica is down until it has restarted",
            ),
        ];
        self.cautions_for_evicting("kubectl drain", &others)
            .into_iter()
            .chain(cautions.into_iter().flatten())
            .collect()
    }

    pub(super) fn drain_by_hand(&self, emptying: &Emptying) -> Step {
        let groups = self.listed(&emptying.groups);
        let is_any_kept = self.cluster.cluster.pods.iter().any(|alike| emptying.passes_over(&alike.labels));
        // A Job's pod is left to finish.
        let selector =
            if is_any_kept { format!("!job-name,!{KEEP_ON_DEMAND_LABEL}") } else { "!job-name".to_owned() };
        let which = match self.actions.iter().any(|action| matches!(action, Action::AddDrainRule(_))) {
            true => format!(
                "Drain by hand the nodes of {groups} that are left, or all of them if you would rather do without the helper"
            ),
            false => format!("Drain {groups} by hand, since a drain rule could empty none of its nodes"),
        };
        let text = format!(
            "{which}. Cordon them all, and run kubectl drain --pod-selector '{selector}' on one at a time, each time until all pods are Ready again. \
             Then uncordon them: the autoscaler removes those that it does not need"
        );
        let commands = format!(
            r#"nodes={}
drained=
for node in $nodes; do kubectl cordon "$node"; done
for node in $nodes; do
  kubectl drain "$node" --ignore-daemonsets --delete-emptydir-data --pod-selector '{selector}' --timeout 10m && drained="$drained $node"
  {UNTIL_ALL_ARE_READY}
done
for node in $drained; do kubectl uncordon "$node"; done"#,
            self.list_nodes(&emptying.groups)
        );
        Step::new(text)
            .after(self.cautions_for_draining(emptying))
            .by(commands)
            .undone_by(Step::new(format!("Uncordon any node of {groups} that is still cordoned. Pods stay where they are now, until their nodes are drained")))
    }
}

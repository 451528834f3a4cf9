//! The steps for the autoscaler's flags and table, and for the helper's settings.

use super::{Scene, Step, cautions::about, word};
use crate::{
    inputs::hints::Key,
    model::{Group, MoveReason, MoveSettings, text::some_of},
    recommendation::{
        action::{Flag, HelperSetting, rule_for_every_group},
        table::Table,
    },
};
use std::collections::BTreeMap;

impl Scene<'_> {
    pub(super) fn set_flag(&self, flag: &Flag) -> Step {
        let pods = self.pods_on(|group| group.min_size < group.max_size.min(group.desired));
        let cautions = match flag {
            Flag::PriorityExpander | Flag::StartupTaint(_) => Vec::new(),
            Flag::Waits(_) => vec!["Load that returns within minutes then waits for a new node".into()],
            Flag::EvictLocalStorage => Vec::from_iter(about(
                pods.into_iter().filter(|alike| alike.spec.has_local_storage),
                "An evicted pod loses what it has in an emptyDir",
            )),
            _ => self.cautions_for_scale_down(&pods),
        };
        let why = match flag {
            Flag::StartupTaint(_) => {
                ". Otherwise it thinks that no pod fits an empty group with that taint, and never grows it"
            }
            _ => "",
        };
        Step::new(format!(
            "Give the autoscaler {}, in its chart's values or its Deployment{why}",
            flag.as_typed()
        ))
        .after(cautions)
        .undone_by(Step::new(format!(
            "Take {} from the autoscaler, or give it the value that it had",
            flag.as_typed()
        )))
    }

    /// It leaves the ConfigMap's other keys alone, and creates the ConfigMap if need be.
    fn set_key(&self, configmap: &str, key: &str, text: &str) -> String {
        let (namespace, configmap) = (word(&self.places.namespace), word(configmap));
        format!(
            "kubectl -n {namespace} create configmap {configmap} --dry-run=client -o yaml --from-literal={} |\n  \
             kubectl apply --server-side --force-conflicts --field-manager=owner-of-{key} -f -",
            word(&format!("{key}={text}"))
        )
    }

    pub(super) fn set_hint(&self, key: Key, text: &str) -> String {
        self.set_key(&self.places.hints_configmap, &key.to_string(), text)
    }

    /// The chart's own value wins over the ConfigMap that the commands write.
    pub(super) fn place_of_hint(&self, key: Key) -> String {
        format!(
            "the helper's hint {key} (hints.{key} in the chart's values or, if you set no hints there, the ConfigMap {})",
            self.places.hints_configmap
        )
    }

    pub(super) fn set_table(&self, table: &Table) -> Step {
        let (output, tiers) = (&self.places.output_configmap, self.place_of_hint(Key::Tiers));
        let (has_the_helper, may_have_it) = (self.cluster.helper.is_some(), self.cluster.may_have_the_helper);
        let place = match (has_the_helper, may_have_it) {
            (true, _) => tiers,
            (false, false) => format!("the ConfigMap {output}"),
            (false, true) => {
                format!("the ConfigMap {output} or, if you have installed the helper, in {tiers}")
            }
        };
        let commands = |table: &Table| {
            let for_the_autoscaler =
                (!has_the_helper).then(|| self.set_key(output, "priorities", &table.text()));
            let for_the_helper =
                (has_the_helper || may_have_it).then(|| self.set_hint(Key::Tiers, &table.text()));
            Vec::from_iter(for_the_autoscaler.into_iter().chain(for_the_helper)).join("\n")
        };
        let before = self.cluster.table.clone().unwrap_or_default();
        let (from, to) = (before.reading(), table.reading());
        let mut changed = BTreeMap::<_, Vec<_>>::new();
        for Group { name, .. } in self.cluster.snapshot.groups.iter() {
            if let Some(priority) = to.priority(name).filter(|new| from.priority(name) != Some(*new)) {
                changed.entry(priority).or_default().push(self.names.of(name));
            }
        }
        let changes =
            changed.iter().map(|(priority, names)| format!("{} the priority {priority}", some_of(names, 3)));
        Step::new(format!("Give {}, with this table in {place}", some_of(changes, 2)))
            .showing(table.text())
            .by(commands(table))
            .undone_by(Step::new("Restore the earlier order of the groups").by(commands(&before)))
    }

    pub(super) fn run_helper(&self, setting: Option<HelperSetting>) -> Vec<Step> {
        let (helper, commitments) = (self.cluster.helper.as_ref(), self.cluster.hint(Key::Commitments));
        let install = helper.is_none().then(|| {
            let unless = if self.cluster.may_have_the_helper { ", unless you have already" } else { "" };
            let keeps = ". It keeps the order of your table, and takes over its ConfigMap, so stop whatever else applies that";
            let keeps = if self.cluster.table.is_some() { keeps } else { "" };
            Step::new(format!("Install ca-priority-helper as docs/install.md says{unless}{keeps}"))
                .undone_by(Step::new("Uninstall the helper and restore your table, as docs/adopting.md says"))
        });
        // They may have come from --hints, and without them the helper would give up nodes that are paid for.
        let state = (!commitments.is_empty() && !helper.is_some_and(MoveSettings::moves_nodes)).then(|| {
            Step::new(format!("Check that {} has this", self.place_of_hint(Key::Commitments)))
                .showing(commitments.to_owned())
                .by(self.set_hint(Key::Commitments, commitments))
        });
        install.into_iter().chain(state).chain(setting.map(|setting| self.set_value(setting))).collect()
    }

    fn set_value(&self, setting: HelperSetting) -> Step {
        let (facts, are_moves_on) = (
            self.cluster.workload_facts(),
            self.cluster.helper.as_ref().is_some_and(|one| one.moves_nodes()),
        );
        let own = match setting {
            HelperSetting::ReturnToSpot => None,
            HelperSetting::Consolidate => Some("flags.consolidate"),
            HelperSetting::RestartSingleReplicas => Some("returnToSpot.restartSingleReplicas"),
        };
        let values = Vec::from_iter(
            (!are_moves_on || own.is_none()).then_some("returnToSpot.enabled").into_iter().chain(own),
        );
        let moved = if setting == HelperSetting::RestartSingleReplicas { "single replicas" } else { "pods" };
        let each = |value: bool| Vec::from_iter(values.iter().map(|name| format!("{name}={value}")));
        let helm = |value| {
            let (namespace, values) = (word(&self.places.namespace), each(value).join(","));
            format!(
                "helm upgrade ca-priority-helper charts/ca-priority-helper -n {namespace} --reuse-values --set {values}"
            )
        };
        let singles = self.cluster.cluster.pods.iter().filter(|alike| {
            setting == HelperSetting::RestartSingleReplicas
                && facts.is_single(alike)
                && !facts.has_a_disk(alike)
        });
        let caution = about(
            singles,
            "Two pods then run side by side for a few minutes, so first annotate any that must not with safe-to-evict=false",
        );
        Step::new(format!("Set the chart's {}, which lets the helper move {moved}", each(true).join(" and ")))
            .after(caution)
            .by(helm(true))
            .undone_by(
                Step::new(format!("Once the helper moves no node, set {}", each(false).join(" and ")))
                    .by(helm(false)),
            )
    }

    pub(super) fn add_rule(&self, reason: MoveReason) -> Step {
        let rule = rule_for_every_group(reason);
        Step::new(format!("Add {rule} to {}", self.place_of_hint(Key::Rules)))
            .by(self.set_hint(Key::Rules, &self.cluster.rules_with(&rule)))
            .undone_by(
                Step::new(format!("Remove the rule {rule}, which undoes any move under way"))
                    .by(self.set_hint(Key::Rules, self.cluster.hint(Key::Rules))),
            )
    }
}

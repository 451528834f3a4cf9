//! The steps for the autoscaler's flags and table, and for the helper's settings.

use super::{Scene, Sentence, Step, cautions::about, word};
use crate::{
    inputs::hints::Key,
    model::MoveReason,
    recommendation::{
        action::{Flag, HelperSetting, rule_for_every_group},
        table::Table,
        workloads::Workloads,
    },
};

impl Scene<'_> {
    pub(super) fn set_flag(&self, flag: Flag) -> Step {
        let pods = self.pods_on(|group| group.min_size < group.max_size.min(group.desired));
        let cautions = match flag {
            Flag::PriorityExpander => Vec::new(),
            Flag::Waits(_) => vec![Sentence::naming(
                "Load that returns within minutes then waits for a new node",
                [].into(),
            )],
            Flag::EvictLocalStorage => Vec::from_iter(about(
                pods.into_iter().filter(|alike| alike.spec.has_local_storage),
                "An evicted pod loses what it has in an emptyDir",
            )),
            _ => self.cautions_for_evicting("The autoscaler", &pods),
        };
        Step::new(format!("Give the autoscaler {}, in its chart's values or its Deployment", flag.as_typed()))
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

    pub(super) fn set_rules(&self, text: &str) -> String {
        self.set_key(&self.places.hints_configmap, "rules", text)
    }

    pub(super) fn set_table(&self, table: &Table) -> Step {
        let output = &self.places.output_configmap;
        let (place, configmap, key) = match (&self.cluster.helper, &self.today.helper) {
            (None, _) => (format!("the key priorities of the ConfigMap {output}"), output, "priorities"),
            (Some(_), Some(_)) => ("the hint tiers".to_owned(), &self.places.hints_configmap, "tiers"),
            (Some(_), None) => (
                format!("the hint tiers (without the helper, the ConfigMap {output})"),
                &self.places.hints_configmap,
                "tiers",
            ),
        };
        let before = self.cluster.table.clone().unwrap_or_default().text();
        Step::new(format!("Put this priority table in {place}"))
            .showing(table.text())
            .by(self.set_key(configmap, key, &table.text()))
            .undone_by(
                Step::new("Restore the earlier order of the groups")
                    .by(self.set_key(configmap, key, &before)),
            )
    }

    pub(super) fn run_helper(&self, setting: Option<HelperSetting>) -> Vec<Step> {
        let keeps = if self.cluster.table.is_some() { ". It keeps the order of your table" } else { "" };
        let install = self.cluster.helper.is_none().then(|| {
            Step::new(format!("Install ca-priority-helper, as docs/install.md says{keeps}"))
                .undone_by(Step::new("Uninstall the helper and restore your table, as docs/adopting.md says"))
        });
        install.into_iter().chain(setting.map(|setting| self.set_value(setting))).collect()
    }

    fn set_value(&self, setting: HelperSetting) -> Step {
        let (facts, are_moves_on) =
            (Workloads::of(self.cluster), self.cluster.helper.as_ref().is_some_and(|one| one.moves_nodes()));
        let own = match setting {
            HelperSetting::ReturnToSpot => None,
            HelperSetting::Consolidate => Some("flags.consolidate"),
            HelperSetting::RestartSingleReplicas => Some("returnToSpot.restartSingleReplicas"),
        };
        let values = Vec::from_iter(
            (!are_moves_on || own.is_none()).then_some("returnToSpot.enabled").into_iter().chain(own),
        );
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
        Step::new(format!("Set the chart's {}", each(true).join(" and ")))
            .after(caution)
            .by(helm(true))
            .undone_by(Step::new("Once no move is under way, turn that off").by(helm(false)))
    }

    pub(super) fn add_rule(&self, reason: MoveReason) -> Step {
        let rule = rule_for_every_group(reason);
        Step::new(format!("Add the rule {rule} to the hints"))
            .by(self.set_rules(&self.cluster.rules_with(&rule)))
            .undone_by(
                Step::new("Remove the rule, which undoes any move under way")
                    .by(self.set_rules(self.cluster.hint(Key::Rules))),
            )
    }
}

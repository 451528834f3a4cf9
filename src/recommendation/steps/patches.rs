//! The steps that change workloads.

use super::{Scene, Sentence, Step, cautions::about, word};
use crate::{
    model::{
        text::{counted, some_of},
        *,
    },
    recommendation::{
        remedy::Remedy,
        workloads::{self, Workloads},
    },
};
use serde_json::{Value, json};
use smol_str::SmolStr;
use std::collections::BTreeSet;

/// A loop for each namespace and kind. `body` is given the start of a kubectl command, and the object.
fn for_each(workloads: &BTreeSet<Workload>, body: impl Fn(&str, &str) -> String) -> String {
    let all = Vec::from_iter(workloads);
    let each = all.chunk_by(|a, b| (&a.namespace, &a.kind) == (&b.namespace, &b.kind)).filter_map(|alike| {
        let (first, names) =
            (alike.first()?, Vec::from_iter(alike.iter().map(|one| word(&one.name))).join(" "));
        let (kubectl, object) = (
            format!("kubectl -n {}", word(&first.namespace)),
            format!(r#"{} "$name""#, word(&first.kind.to_lowercase())),
        );
        Some(format!("for name in {names}; do\n  {}\ndone", body(&kubectl, &object)))
    });
    Vec::from_iter(each).join("\n")
}

/// One workload at a time. A merge patch also suits kinds such as Argo's Rollout.
fn patching(workloads: &BTreeSet<Workload>, template: &Value) -> String {
    let patch = json!({"spec": {"template": template}}).to_string();
    let body = |kubectl: &str, object: &str| {
        format!(
            r#"{kubectl} patch {object} --type merge -p "$patch" && {kubectl} rollout status {object} --timeout 10m || break"#
        )
    };
    format!("patch={}\n{}", word(&patch), for_each(workloads, body))
}

impl Scene<'_> {
    fn caution_of_restart(&self, named: &BTreeSet<Workload>) -> Option<Sentence> {
        let facts = Workloads::of(self.cluster);
        let goes_down = |alike: &&_| {
            let replicas = workloads::of(alike).and_then(|one| facts.listed.replicas.get(one));
            facts.is_single(alike) && replicas.is_none_or(|one| one.max_surge == 0)
        };
        about(
            self.pods_of(named).into_iter().filter(goes_down),
            "The patch restarts pods, and a single replica that cannot run twice is down meanwhile, so choose the time",
        )
    }

    pub(super) fn keep_on_demand(
        &self,
        workloads: &BTreeSet<Workload>,
        (key, value): &(SmolStr, SmolStr),
    ) -> Step {
        let template = |label: Value, value: Value| json!({"metadata": {"labels": {KEEP_ON_DEMAND_LABEL: label}}, "spec": {"nodeSelector": {&**key: value}}});
        let (kept, freed) = (template("true".into(), (**value).into()), template(Value::Null, Value::Null));
        let later = "Pods that do not run now, such as a CronJob's, can land on spot too, so also patch any of those that must not be interrupted";
        let text = format!(
            "Add this to the pod template of {} that cannot bear spot, such as single replicas, databases and add-ons",
            counted(workloads.len(), "workload")
        );
        Step::naming(text, workloads)
            .after(self.caution_of_restart(workloads))
            .after([Sentence::naming(later, [].into())])
            .showing(serde_yaml::to_string(&kept).unwrap_or_default())
            .by(patching(workloads, &kept))
            .undone_by(
                Step::new("Take that patch off again, if you wish. It restarts the same pods")
                    .by(patching(workloads, &freed)),
            )
    }

    pub(super) fn remove_selector(&self, workloads: &BTreeSet<Workload>, keys: &BTreeSet<SmolStr>) -> Step {
        let selector = serde_json::Map::from_iter(keys.iter().map(|key| (key.to_string(), Value::Null)));
        let in_affinity = |alike: &&crate::inputs::snapshot::running::AlikePods| {
            alike.spec.shape.affinity.iter().flatten().any(|one| keys.contains(&one.key))
        };
        // A patch would replace the whole of an affinity's terms, which a snapshot does not hold as they were written.
        let commands = (!self.pods_of(workloads).iter().any(in_affinity))
            .then(|| patching(workloads, &json!({"spec": {"nodeSelector": selector}})));
        Step::naming(
            format!("Remove {} from the node selector or node affinity of these", some_of(keys, usize::MAX)),
            workloads,
        )
        .after([Sentence::naming(
            "Do so only where the pods need nothing that those nodes alone have",
            [].into(),
        )])
        .after(self.caution_of_restart(workloads))
        .by(commands.unwrap_or_default())
        .undone_by(Step::naming("Restore the selector of these", workloads))
    }

    pub(super) fn free(&self, remedy: Remedy, workloads: &BTreeSet<Workload>) -> Step {
        let scale = |replicas: u32| {
            for_each(workloads, |kubectl, object| format!("{kubectl} scale {object} --replicas {replicas}"))
        };
        let annotations = json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": null, "karpenter.sh/do-not-disrupt": null});
        let (text, caution, commands) = match remedy {
            Remedy::RemoveAnnotation => (
                "Remove the annotation safe-to-evict or do-not-disrupt from these",
                Some("Do so only where a pod loses no work when it is evicted"),
                patching(workloads, &json!({"metadata": {"annotations": annotations}})),
            ),
            Remedy::ListLocalVolumes => (
                "List their local volumes in the pod annotation cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes of these",
                Some("A pod that is evicted loses what it has in them"),
                String::new(),
            ),
            Remedy::AddBudget => {
                ("Add a PodDisruptionBudget with maxUnavailable: 1 for each of these", None, String::new())
            }
            Remedy::LoosenBudget => (
                "Set maxUnavailable: 1 in the disruption budget of these",
                Some(
                    "A budget also allows no eviction while one of its pods is not Ready, so look at that first",
                ),
                String::new(),
            ),
            Remedy::AddProbe => (
                "Give the main container of these a readiness probe that passes only once it serves",
                None,
                String::new(),
            ),
            Remedy::AddReplica => (
                "Scale these to 2 replicas",
                Some("Do so only where two pods can run side by side"),
                scale(2),
            ),
        };
        let way_back = Step::naming("Revert that change to these", workloads);
        Step::naming(text, workloads)
            .after(caution.map(|text| Sentence::naming(text, [].into())))
            .after(self.caution_of_restart(workloads).filter(|_| remedy.restarts_pods()))
            .by(commands)
            .undone_by(if remedy == Remedy::AddReplica { way_back.by(scale(1)) } else { way_back })
    }
}

//! The steps that change workloads.

use super::{Scene, Sentence, Step, cautions::about, word};
use crate::{
    inputs::snapshot::running::AlikePods,
    model::{
        text::{counted, some_of},
        *,
    },
    recommendation::{
        remedy::Remedy,
        workloads::{self},
    },
};
use serde_json::{Value, json};
use smol_str::SmolStr;
use std::collections::BTreeSet;

const FOR_THE_AUTOSCALER: &str = "First give the autoscaler's Deployment the strategy RollingUpdate with maxSurge: 1. \
    Otherwise it stops before its new pod has a node, and nothing would add one";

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

/// One workload at a time. The first failure ends all of it, since later steps count on every patch.
fn patching(workloads: &BTreeSet<Workload>, template: &Value) -> String {
    const START: &str = "set -e\ntrap '[ $? = 0 ] || echo A patch failed, so do not go on >&2' EXIT";
    let patch = json!({"spec": {"template": template}}).to_string();
    // Any other type of patch would replace the whole list of containers.
    let merge = if template.pointer("/spec/containers").is_some() { "strategic" } else { "merge" };
    let body = |kubectl: &str, object: &str| {
        format!(
            "{kubectl} patch {object} --type {merge} -p \"$patch\"\n  {kubectl} rollout status {object} --timeout 10m"
        )
    };
    let script = format!("{START}\npatch={}\n{}", word(&patch), for_each(workloads, body));
    format!("(\n  {}\n)", script.replace('\n', "\n  "))
}

impl Scene<'_> {
    /// Whether a patch would stop the autoscaler before its new pod has a node, when nothing could add one.
    fn stops_the_autoscaler(&self, named: &BTreeSet<Workload>) -> bool {
        let facts = self.cluster.workload_facts();
        let is_it = |alike: &&AlikePods| workloads::of(alike).is_some_and(workloads::is_the_autoscaler);
        self.pods_of(named).into_iter().filter(is_it).any(|alike| !facts.surges(alike))
    }

    /// Empty where the owner must do something else first.
    fn patch_commands(&self, named: &BTreeSet<Workload>, template: &Value) -> String {
        if self.stops_the_autoscaler(named) { String::new() } else { patching(named, template) }
    }

    fn cautions_of_restart(&self, named: &BTreeSet<Workload>) -> impl Iterator<Item = Sentence> {
        let facts = self.cluster.workload_facts();
        let singles = self.pods_of(named).into_iter().filter(|alike| facts.is_single(alike));
        let (surging, others): (Vec<_>, Vec<_>) = singles.partition(|alike| facts.surges(alike));
        let cautions = [
            self.stops_the_autoscaler(named).then(|| FOR_THE_AUTOSCALER.into()),
            about(
                others,
                "The patch restarts pods as a deploy does. A single replica that stops first is down meanwhile, so choose the time",
            ),
            about(
                surging,
                "The patch restarts pods as a deploy does, so a single replica briefly runs twice",
            ),
        ];
        cautions.into_iter().flatten()
    }

    /// Those that no script should restart.
    fn needing_their_owners(&self, named: &BTreeSet<Workload>) -> BTreeSet<Workload> {
        let facts = self.cluster.workload_facts();
        let needs_its_owner = |alike: &&AlikePods| {
            let has_a_volume = alike.spec.has_shared_volume || facts.has_a_disk(alike);
            workloads::of(alike).is_some_and(|one| !["Deployment", "StatefulSet"].contains(&&*one.kind))
                || workloads::is_annotated_to_stay(&alike.spec)
                || (facts.is_single(alike) && facts.surges(alike) && has_a_volume)
                || (workloads::of(alike).is_some_and(workloads::is_the_autoscaler) && !facts.surges(alike))
        };
        workloads::named(self.pods_of(named).into_iter().filter(needs_its_owner))
    }

    pub(super) fn keep_on_demand(
        &self,
        workloads: &BTreeSet<Workload>,
        (key, value): &(SmolStr, SmolStr),
    ) -> Vec<Step> {
        let template = |value: Value| json!({"spec": {"nodeSelector": {&**key: value}}});
        let (kept, freed) = (template((**value).into()), template(Value::Null));
        let by_hand = self.needing_their_owners(workloads);
        let by_script = workloads - &by_hand;
        let text = |which: &BTreeSet<_>| {
            format!(
                "Add the node selector {key}={value} to {} that cannot bear spot",
                counted(which.len(), "workload")
            )
        };
        let scripted = (!by_script.is_empty()).then(|| {
            let way_back =
                format!("Remove the node selector {key} again, if you wish. That restarts the same pods");
            Step::naming(text(&by_script), &by_script)
                .after(self.cautions_of_restart(&by_script))
                .by(patching(&by_script, &kept))
                .undone_by(Step::new(way_back).by(patching(&by_script, &freed)))
        });
        let careful = (!by_hand.is_empty()).then(|| {
            let why = "No script restarts the next workloads, since an operator manages them, an annotation protects them, two pods would write to one volume, or the autoscaler would stop";
            Step::naming(text(&by_hand), &by_hand)
                .after([why.into()])
                .after(self.stops_the_autoscaler(&by_hand).then(|| FOR_THE_AUTOSCALER.into()))
        });
        let mut steps = Vec::from_iter(scripted.into_iter().chain(careful));
        let later = "Pods that do not run now, such as a CronJob's, can land on spot too, so give the selector also to any that must not be interrupted";
        steps.first_mut().into_iter().for_each(|first| first.cautions.push(later.into()));
        steps
    }

    pub(super) fn remove_selector(&self, workloads: &BTreeSet<Workload>, keys: &BTreeSet<SmolStr>) -> Step {
        let selector = serde_json::Map::from_iter(keys.iter().map(|key| (key.to_string(), Value::Null)));
        let in_affinity = |alike: &&AlikePods| {
            alike.spec.shape.affinity.iter().flatten().any(|one| keys.contains(&one.key))
        };
        // A patch would replace the whole of an affinity's terms, which a snapshot does not hold as they were written.
        let commands = (!self.pods_of(workloads).iter().any(in_affinity))
            .then(|| self.patch_commands(workloads, &json!({"spec": {"nodeSelector": selector}})));
        Step::naming(
            format!("Remove {} from the node selector or node affinity of these", some_of(keys, usize::MAX)),
            workloads,
        )
        .after(["Do so only where the pods need nothing that those nodes alone have".into()])
        .after(self.cautions_of_restart(workloads))
        .by(commands.unwrap_or_default())
        .undone_by(Step::naming("Restore the selector of these", workloads))
    }

    pub(super) fn lower_requests(&self, Oversized { workload, requests }: &Oversized) -> Step {
        let named = BTreeSet::from([workload.clone()]);
        let template = |amount: fn(&LowerRequest) -> u64| {
            let container = |own: &[LowerRequest]| {
                let each = own
                    .iter()
                    .map(|one| (one.resource.to_string(), one.resource.quantity(amount(one)).into()));
                json!({"name": own.first().map(|one| &one.container), "resources": {"requests": serde_json::Map::from_iter(each)}})
            };
            json!({"spec": {"containers": Vec::from_iter(requests.chunk_by(|a, b| a.container == b.container).map(container))}})
        };
        let each = requests.iter().map(|LowerRequest { container, resource, from, to }| {
            format!(
                "{resource} of {container} from {} to {}",
                resource.quantity(*from),
                resource.quantity(*to)
            )
        });
        let name = format!("{}/{}", workload.namespace, workload.name);
        let has_less_memory = requests.iter().any(|one| one.resource == Requested::Memory);
        let caution = has_less_memory.then(|| {
            format!("A pod that uses more memory than it requests is the first to be evicted from a full node, so check that {name} has no rare peak")
        });
        let step = Step::new(format!("In {name}, lower the request for {}", some_of(each, usize::MAX)))
            .after(caution.as_deref().map(Sentence::from))
            .after(self.cautions_of_restart(&named));
        let way_back = Step::new(format!("Give {name} its requests back"));
        if self.needing_their_owners(&named).is_empty() {
            step.by(patching(&named, &template(|one| one.to)))
                .undone_by(way_back.by(patching(&named, &template(|one| one.from))))
        } else {
            let why = format!(
                "No script restarts {name}, since an annotation protects it, two pods would write to one volume, or the autoscaler would stop"
            );
            step.after([why.as_str().into()]).undone_by(way_back)
        }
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
                self.patch_commands(workloads, &json!({"metadata": {"annotations": annotations}})),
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
            .after(caution.map(Sentence::from))
            .after(self.cautions_of_restart(workloads).filter(|_| remedy.restarts_pods()))
            .by(commands)
            .undone_by(if remedy == Remedy::AddReplica { way_back.by(scale(1)) } else { way_back })
    }
}

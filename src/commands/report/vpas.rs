//! `--emit-vpas`: recommend-only VerticalPodAutoscalers for the workloads that have none.

use crate::{
    cluster::{
        Cluster, KubeError,
        objects::{self, Named, Vpa},
    },
    model::Workload,
};
use std::collections::BTreeSet;

const OPT_OUT_ANNOTATION: &str = "autovpa.autoscaling.k8s.io/enabled";
const KINDS: [(&str, &str); 3] =
    [("Deployment", "deployments"), ("StatefulSet", "statefulsets"), ("DaemonSet", "daemonsets")];
/// Leaves room in a name's 253 characters for the kind and a number.
const MAX_STEM: usize = 230;

/// The manifests, and warnings. Without the existing VPAs it stops, since applying could overwrite one.
pub async fn manifests(cluster: &Cluster) -> Result<(String, Vec<String>), KubeError> {
    let (mut covered, mut names, mut warnings) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    let existing = objects::list(cluster, objects::VPAS, |vpa: Vpa| {
        covered.insert(Workload::target_of(&vpa));
        names.insert((vpa.metadata.namespace().to_owned(), vpa.metadata.name().to_owned()));
    });
    match existing.await {
        Err(error) if error.has_code(404) => warnings.push(
            "the cluster has no VerticalPodAutoscaler resource; install the VPA before applying these"
                .to_owned(),
        ),
        other => other?,
    }
    let mut bare = BTreeSet::new();
    for (kind, plural) in KINDS {
        let listing = objects::list(cluster, ("apps/v1", plural), |object: Named| {
            let enabled = object.metadata.annotation(OPT_OUT_ANNOTATION);
            if !enabled.is_some_and(|enabled| enabled.eq_ignore_ascii_case("false")) {
                bare.insert(Workload::new(object.metadata.namespace(), kind, object.metadata.name()));
            }
        });
        warnings.extend(listing.await.err().map(|error| format!("{plural} are left out: {error}")));
    }
    Ok((bare.difference(&covered).map(|workload| manifest(workload, &mut names)).collect(), warnings))
}

fn manifest(workload: &Workload, taken: &mut BTreeSet<(String, String)>) -> String {
    let stem = workload.name.get(..MAX_STEM).unwrap_or(&workload.name).trim_end_matches('.');
    let stem = format!("{stem}-{}", workload.kind.to_lowercase());
    let mut candidates = (1..).map(|n| if n == 1 { stem.clone() } else { format!("{stem}-{n}") });
    let name =
        candidates.find(|name| taken.insert((workload.namespace.clone(), name.clone()))).unwrap_or_default();

    let [name, namespace, target] =
        [&name, &workload.namespace, &workload.name].map(|text| crate::model::text::quoted(text));
    let kind = &workload.kind;
    format!(
        r#"---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: {name}
  namespace: {namespace}
spec:
  targetRef:
    apiVersion: apps/v1
    kind: {kind}
    name: {target}
  updatePolicy:
    updateMode: "Off"
"#
    )
}

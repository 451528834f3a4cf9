//! Holds the requests of Deployments and StatefulSets against what their VerticalPodAutoscalers recommend.

use super::{
    Cluster, KubeError, Slim,
    objects::{self, ContainerRecommendation, TargetRef, Vpa},
    pod::Container,
    resource_list::ResourceList,
    state::WithTemplate,
};
use crate::model::{LowerRequest, MIB, Oversized, Requested, Workload};
use serde::Deserialize;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// A recommendation is well under a request at this share of it. A smaller gain is not worth a restart.
const WELL_UNDER: f64 = 0.7;
/// Only this version tells which resources one scales on.
const HPAS: objects::Collection = ("autoscaling/v2", "horizontalpodautoscalers");

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HpaSpec {
    scale_target_ref: TargetRef,
    metrics: Vec<Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct LimitRangeSpec {
    limits: Vec<Limit>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    min: ResourceList,
    max_limit_request_ratio: ResourceList,
}

/// `limits` are those of the LimitRanges in its namespace, which would refuse a pod that requests too little.
fn lower(
    container: &Container,
    advised: &ContainerRecommendation,
    resource: Requested,
    limits: &[Limit],
) -> Option<LowerRequest> {
    let (name, request) = (resource.to_string(), container.request());
    let (from, unit) =
        if resource == Requested::Cpu { (request.millicpu, 1.0) } else { (request.memory_bytes, MIB) };
    let floors = limits.iter().map(|limit| &limit.min).chain([&advised.uncapped_target]);
    let to = floors.filter_map(|floor| floor.get(&name)).fold(advised.target.get(&name)?, f64::max);
    // The upper bound stays high until the VerticalPodAutoscaler has seen enough days to be sure.
    let is_sure = advised.upper_bound.get(&name)? <= from;
    // A request that equals its limit was chosen so that the pod is never short, and makes it Guaranteed.
    let is_tied_to_its_limit = container.limit(&name) == Some(from)
        || limits.iter().any(|limit| limit.max_limit_request_ratio.get(&name).is_some());
    (is_sure && !is_tied_to_its_limit && to > 0.0 && to <= from * WELL_UNDER).then(|| LowerRequest {
        container: container.name.as_str().into(),
        resource,
        from: (from / unit).ceil() as u64,
        to: (to / unit).ceil() as u64,
    })
}

impl Cluster {
    /// `None` where no VerticalPodAutoscaler has a recommendation.
    pub async fn oversized(&self) -> Result<Option<Vec<Oversized>>, KubeError> {
        let mut advised = BTreeMap::new();
        let add = |vpa: Vpa| {
            advised.insert(Workload::target_of(&vpa), vpa.status.recommendation.container_recommendations);
        };
        match objects::list(self, objects::VPAS, add).await {
            Err(error) if error.has_code(404) => return Ok(None),
            other => other?,
        }
        if advised.values().all(Vec::is_empty) {
            return Ok(None);
        }

        // An HPA counts use as a share of the request, so it would answer a lower one with more replicas.
        let mut scaled_on = BTreeSet::new();
        let add = |Slim { metadata, spec, .. }: Slim<HpaSpec>| {
            let workload =
                Workload::new(metadata.namespace(), &spec.scale_target_ref.kind, &spec.scale_target_ref.name);
            let resource = |metric: &Value| {
                metric
                    .get("resource")
                    .or(metric.get("containerResource"))?
                    .get("name")?
                    .as_str()?
                    .parse::<Requested>()
                    .ok()
            };
            scaled_on.extend(
                spec.metrics.iter().filter_map(resource).map(|resource| (workload.clone(), resource)),
            );
        };
        objects::list(self, HPAS, add).await?;

        let mut limits = BTreeMap::<_, Vec<_>>::new();
        let add = |Slim { metadata, spec, .. }: Slim<LimitRangeSpec>| {
            limits.entry(metadata.namespace().to_owned()).or_default().extend(spec.limits);
        };
        objects::list(self, objects::LIMIT_RANGES, add).await?;

        let mut all = Vec::new();
        for (kind, collection) in
            [("Deployment", objects::DEPLOYMENTS), ("StatefulSet", objects::STATEFUL_SETS)]
        {
            let add = |Slim { metadata, spec, .. }: Slim<WithTemplate>| {
                let (workload, mut requests) =
                    (Workload::new(metadata.namespace(), kind, metadata.name()), Vec::new());
                let limits = limits.get(metadata.namespace()).map_or(&[][..], Vec::as_slice);
                for one in advised.get(&workload).into_iter().flatten() {
                    let container =
                        spec.template.spec.containers.iter().find(|own| own.name == one.container_name);
                    let resources = [Requested::Cpu, Requested::Memory].into_iter();
                    let free =
                        resources.filter(|resource| !scaled_on.contains(&(workload.clone(), *resource)));
                    requests.extend(free.filter_map(|resource| lower(container?, one, resource, limits)));
                }
                all.extend((!requests.is_empty()).then_some(Oversized { workload, requests }));
            };
            objects::list(self, collection, add).await?;
        }
        Ok(Some(all))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{from_value, json};

    #[test]
    fn a_request_is_lowered_only_as_far_as_is_safe() {
        let memory = |amount: &str| json!({"memory": amount});
        let sure = json!({"target": memory("1Gi"), "upperBound": memory("2Gi")});
        let capped =
            json!({"target": memory("1Gi"), "upperBound": memory("1Gi"), "uncappedTarget": memory("3Gi")});
        let cases = [
            (sure.clone(), "8Gi", json!([]), Some(1024)),
            (json!({"target": memory("1Gi")}), "8Gi", json!([]), None),
            (json!({"target": memory("1Gi"), "upperBound": memory("9Gi")}), "8Gi", json!([]), None),
            (capped, "8Gi", json!([]), None),
            (sure.clone(), "4Gi", json!([]), None),
            (sure.clone(), "8Gi", json!([{"min": memory("2Gi")}]), Some(2048)),
            (sure, "8Gi", json!([{"maxLimitRequestRatio": memory("2")}]), None),
        ];
        for (advised, limit, range, expected) in cases {
            let case = format!("{advised} {limit} {range}");
            let container =
                json!({"name": "app", "resources": {"requests": memory("4Gi"), "limits": memory(limit)}});
            let (container, advised) = (from_value(container).unwrap(), from_value(advised).unwrap());
            let found = lower(&container, &advised, Requested::Memory, &from_value::<Vec<_>>(range).unwrap());
            assert_eq!(found.map(|one| one.to), expected, "{case}");
        }
    }
}

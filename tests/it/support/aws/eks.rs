//! EKS's `DescribeNodegroup`, which alone among the calls is REST.

use super::{Fault, NODEGROUP, Params, Shared};
use axum::{
    Json,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use std::sync::Arc;

pub(super) async fn describe_nodegroup(
    State(shared): State<Arc<Shared>>,
    Path((cluster, name)): Path<(String, String)>,
    headers: HeaderMap,
) -> Response {
    let refuse = |status: StatusCode, code: &'static str| {
        (status, [("x-amzn-errortype", code)], Json(json!({"message": "no"}))).into_response()
    };
    match shared.receive(NODEGROUP, &Params::from([("name".to_owned(), name.clone())]), &headers).await {
        Some(Fault::Deny) => return refuse(StatusCode::FORBIDDEN, "AccessDeniedException"),
        Some(Fault::Throttle) => return refuse(StatusCode::TOO_MANY_REQUESTS, "TooManyRequestsException"),
        Some(_) => return refuse(StatusCode::INTERNAL_SERVER_ERROR, "ServerException"),
        None => {}
    }
    let world = shared.world.lock().unwrap();
    let has_tag = |group: &Value, key: &str, value: &str| {
        group["Tags"].as_array().into_iter().flatten().any(|tag| tag["Key"] == key && tag["Value"] == value)
    };
    let is_it = |group: &&Value| {
        has_tag(group, "eks:cluster-name", &cluster) && has_tag(group, "eks:nodegroup-name", &name)
    };
    let Some(group) = world.groups.iter().find(is_it) else {
        return refuse(StatusCode::NOT_FOUND, "ResourceNotFoundException");
    };

    let nodes =
        world.nodegroups.get(group["AutoScalingGroupName"].as_str().unwrap()).cloned().unwrap_or_default();
    let mut labels = nodes["labels"].as_object().cloned().unwrap_or_default();
    labels.retain(|key, _| !key.starts_with("eks.amazonaws.com/"));
    let mut taints = nodes["taints"].as_array().cloned().unwrap_or_default();
    for taint in &mut taints {
        taint["effect"] = json!(match taint["effect"].as_str() {
            Some("NoSchedule") => "NO_SCHEDULE",
            Some("NoExecute") => "NO_EXECUTE",
            _ => "PREFER_NO_SCHEDULE",
        });
    }
    let is_spot =
        group["MixedInstancesPolicy"]["InstancesDistribution"]["OnDemandPercentageAboveBaseCapacity"] == 0;
    let capacity_type = if is_spot { "SPOT" } else { "ON_DEMAND" };
    let overrides =
        group["MixedInstancesPolicy"]["LaunchTemplate"]["Overrides"].as_array().into_iter().flatten();
    let nodegroup = json!({
        "nodegroupName": name, "capacityType": capacity_type, "amiType": "AL2023_x86_64_STANDARD",
        "instanceTypes": Vec::from_iter(overrides.map(|one| &one["InstanceType"])),
        "subnets": Vec::from_iter(group["VPCZoneIdentifier"].as_str().unwrap_or_default().split(',')),
        "nodeRole": format!("arn:aws:iam::123456789012:role/{name}"),
        "launchTemplate": nodes["launchTemplate"], "tags": nodes["tags"], "labels": labels, "taints": taints,
    });
    Json(json!({"nodegroup": nodegroup})).into_response()
}

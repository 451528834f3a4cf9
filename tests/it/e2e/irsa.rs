//! What EKS does for a pod whose service account names a role. Here it also points the pod at the stand-in for AWS.

use crate::support::{kube::Kube, rig::Rig, webhook};
use axum::{Json, Router, extract::State, routing::post};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

const TOKENS: &str = "/var/run/secrets/eks.amazonaws.com/serviceaccount";

pub async fn start(rig: &Rig) {
    let routes = Router::new().route("/", post(admit)).with_state((rig.kube.clone(), rig.aws.url.clone()));
    webhook::register(&rig.kube, "mutating", "pods", routes).await;
}

fn append(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}

async fn admit(State((kube, aws)): State<(Kube, String)>, Json(mut review): Json<Value>) -> Json<Value> {
    let mut request = review["request"].take();
    let mut spec = request["object"]["spec"].take();
    let [namespace, name] =
        [&request["namespace"], &spec["serviceAccountName"]].map(|text| text.as_str().unwrap());
    let account = kube.get(&format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}")).await;
    if let Some(role) = account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"].as_str() {
        let token = json!({"serviceAccountToken": {"audience": "sts.amazonaws.com", "path": "token"}});
        append(&mut spec["volumes"], json!({"name": "aws-iam-token", "projected": {"sources": [token]}}));
        let container = &mut spec["containers"][0];
        append(&mut container["volumeMounts"], json!({"name": "aws-iam-token", "mountPath": TOKENS}));
        for (name, value) in [
            ("AWS_ROLE_ARN", role),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", &format!("{TOKENS}/token")),
            ("AWS_REGION", "us-east-1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ENDPOINT_URL", &aws),
            ("SPOT_ADVISOR_URL", &format!("{aws}/advisor.json")),
        ] {
            append(&mut container["env"], json!({"name": name, "value": value}));
        }
    }
    let patch =
        ByteString(json!([{"op": "replace", "path": "/spec", "value": spec}]).to_string().into_bytes());
    review["response"] =
        json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    Json(review)
}

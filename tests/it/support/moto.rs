//! moto in place of AWS, with OpenTofu and the AWS CLI.
//!
//! A proxy before moto does what EKS does and moto does not: it gives each node group an Auto Scaling group.

use super::{
    control_plane::{Guard, free_port},
    eventually, helper,
    rig::Rig,
    tool,
};
use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, Method, Uri},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use tokio::process::Command;

#[derive(Clone)]
struct Endpoint(String);

impl Endpoint {
    fn point(&self, command: &mut Command) {
        command.env("AWS_ENDPOINT_URL", &self.0).env("AWS_REGION", "us-east-1");
        command.env("AWS_ACCESS_KEY_ID", "moto").env("AWS_SECRET_ACCESS_KEY", "not-a-secret");
        command.env("AWS_MAX_ATTEMPTS", "3").env("AWS_EC2_METADATA_DISABLED", "true").kill_on_drop(true);
    }

    async fn aws(&self, words: &str, input: Value) -> Value {
        let mut command = Command::new(tool("aws"));
        self.point(command.env_clear().env("HOME", "/nonexistent"));
        command.args(words.split(' ')).args(["--output", "json", "--cli-input-json", &input.to_string()]);
        serde_json::from_str(&helper::run(&mut command).await.ok()).unwrap_or_default()
    }

    /// As EKS does, with a launch template of its own.
    async fn add_auto_scaling_group(&self, nodegroup: &Value) {
        let (name, types) =
            (&nodegroup["resources"]["autoScalingGroups"][0]["name"], &nodegroup["instanceTypes"]);
        let image =
            self.aws("ec2 describe-images", json!({"Owners": ["amazon"]})).await["Images"][0]["ImageId"]
                .take();
        let metadata = json!({"HttpTokens": "required", "HttpPutResponseHopLimit": 1});
        let data = json!({"ImageId": image, "InstanceType": types[0], "MetadataOptions": metadata});
        let template = json!({"LaunchTemplateName": name, "LaunchTemplateData": data});
        let id = self.aws("ec2 create-launch-template", template).await["LaunchTemplate"]["LaunchTemplateId"]
            .take();
        let tags = [
            ("eks:cluster-name", &nodegroup["clusterName"]),
            ("eks:nodegroup-name", &nodegroup["nodegroupName"]),
            ("k8s.io/cluster-autoscaler/enabled", &json!("true")),
            ("k8s.io/cluster-autoscaler/prod", &json!("owned")),
            ("kubernetes.io/cluster/prod", &json!("owned")),
        ];
        let (sizes, subnets) = (&nodegroup["scalingConfig"], nodegroup["subnets"].as_array().unwrap());
        let group = json!({
            "AutoScalingGroupName": name,
            "MinSize": sizes["minSize"], "MaxSize": sizes["maxSize"], "DesiredCapacity": sizes["desiredSize"],
            "VPCZoneIdentifier": Vec::from_iter(subnets.iter().filter_map(Value::as_str)).join(","),
            "Tags": tags.map(|(key, value)| json!({"Key": key, "Value": value, "PropagateAtLaunch": true})),
            "MixedInstancesPolicy": {
                "LaunchTemplate": {
                    "LaunchTemplateSpecification": {"LaunchTemplateId": id, "Version": "1"},
                    "Overrides": Vec::from_iter(types.as_array().unwrap().iter().map(|one| json!({"InstanceType": one}))),
                },
                "InstancesDistribution": {
                    "OnDemandPercentageAboveBaseCapacity": if nodegroup["capacityType"] == "SPOT" { 0 } else { 100 },
                },
            },
        });
        self.aws("autoscaling create-auto-scaling-group", group).await;
    }
}

/// moto leaves the node group's name out of its Auto Scaling group's, and makes up an SSH key.
fn as_eks_describes_it(nodegroup: &mut Value) {
    let start = format!("eks-{}-", nodegroup["nodegroupName"].as_str().unwrap());
    let name = &mut nodegroup["resources"]["autoScalingGroups"][0]["name"];
    *name = json!(name.as_str().unwrap().replacen("eks-", &start, 1));
    nodegroup["remoteAccess"].take();
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

async fn forward(
    State(moto): State<Endpoint>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request =
        http().request(method.clone(), format!("{}{uri}", moto.0)).headers(headers).body(body.clone());
    let reply = request.send().await.unwrap();
    let (status, mut headers) = (reply.status(), reply.headers().clone());
    let bytes = reply.bytes().await.unwrap();
    if !uri.path().contains("/node-groups") || !status.is_success() {
        return (status, headers, bytes).into_response();
    }
    let mut described: Value = serde_json::from_slice(&bytes).unwrap();
    if let Some(nodegroup) = described.get_mut("nodegroup") {
        as_eks_describes_it(nodegroup);
        let name = &nodegroup["resources"]["autoScalingGroups"][0]["name"];
        if method == Method::POST {
            moto.add_auto_scaling_group(nodegroup).await;
        } else if method == Method::DELETE {
            let group = json!({"AutoScalingGroupName": name, "ForceDelete": true});
            moto.aws("autoscaling delete-auto-scaling-group", group).await;
        }
    } else if let Some(path) = uri.path().strip_suffix("/update-config") {
        let which = json!({"clusterName": "prod", "nodegroupName": path.rsplit('/').next()});
        let mut nodegroup = moto.aws("eks describe-nodegroup", which).await["nodegroup"].take();
        as_eks_describes_it(&mut nodegroup);
        let (name, sizes) =
            (&nodegroup["resources"]["autoScalingGroups"][0]["name"], &nodegroup["scalingConfig"]);
        // moto forgets the policy unless it is given again.
        let which = json!({"AutoScalingGroupNames": [name]});
        let mut group =
            moto.aws("autoscaling describe-auto-scaling-groups", which).await["AutoScalingGroups"][0].take();
        let mut policy = group["MixedInstancesPolicy"].take();
        policy["LaunchTemplate"]["LaunchTemplateSpecification"] =
            json!({"LaunchTemplateName": name, "Version": "1"});
        let sizes = json!({
            "AutoScalingGroupName": name, "MinSize": sizes["minSize"], "MaxSize": sizes["maxSize"], "MixedInstancesPolicy": policy,
        });
        moto.aws("autoscaling update-auto-scaling-group", sizes).await;
    }
    headers.remove("content-length");
    (status, headers, described.to_string()).into_response()
}

pub struct Moto<'r> {
    rig: &'r Rig,
    proxy: Endpoint,
    _server: Guard,
}

impl<'r> Moto<'r> {
    /// The rig's own stand-in gives what moto lacks: on-demand prices, Savings Plans and the spot advisor.
    pub async fn start(rig: &'r Rig) -> Self {
        let (port, log) = (free_port().to_string(), std::fs::File::create(rig.file("moto.log", "")).unwrap());
        let server = tool("moto_server").display().to_string();
        let words =
            ["env", "-i", "MOTO_IAM_LOAD_MANAGED_POLICIES=true", &server, "-H", "127.0.0.1", "-p", &port];
        let (server, moto) =
            (Guard::running(&words.map(str::to_owned), log), Endpoint(format!("http://127.0.0.1:{port}")));
        eventually("moto", async || {
            http()
                .get(format!("{}/moto-api/data.json", moto.0))
                .send()
                .await
                .map_err(|error| error.to_string())
        })
        .await;
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Endpoint(format!("http://{}", listener.local_addr().unwrap()));
        tokio::spawn(axum::serve(listener, Router::new().fallback(forward).with_state(moto)).into_future());
        Self { rig, proxy, _server: server }
    }

    /// `words` are a service and a command, and `input` its fields.
    pub async fn aws(&self, words: &str, input: Value) -> Value {
        self.proxy.aws(words, input).await
    }

    pub fn helper(&self, args: &[&str]) -> Command {
        let mut command = self.rig.command(args);
        self.proxy.point(
            command.envs(
                ["PRICING", "SAVINGSPLANS"]
                    .map(|service| (format!("AWS_ENDPOINT_URL_{service}"), &self.rig.aws.url)),
            ),
        );
        command
    }

    /// With tofu, aws and kubectl, in the rig's folder.
    pub async fn shell(&self, commands: &str) -> helper::Ran {
        let mut shell = self.rig.shell(commands);
        self.proxy.point(shell.current_dir(self.rig.dir.path()).env("TF_CLI_ARGS", "-no-color"));
        helper::run(&mut shell).await
    }
}

//! All that one test needs: a cluster with no nodes, pods or Deployments, a namespace of its own, and a stand-in for AWS.

use super::{
    aws::{StandIn, World},
    control_plane::ControlPlane,
    ensure, eventually,
    fleet::DISCOVERY,
    helper::{self, Helper, Ran},
    kube::{HINTS, Kube, OUTPUT},
    ranking::Ranking,
};
use serde_json::{Value, json};
use std::{path::PathBuf, sync::Mutex};
use tokio::process::Command;

/// Nodes are cluster-wide, so a test has its control plane to itself. Starting one takes seconds,
/// so the next test gets it afterwards.
static IDLE: Mutex<Vec<ControlPlane>> = Mutex::new(Vec::new());

pub struct Rig {
    plane: Option<ControlPlane>,
    pub kube: Kube,
    pub aws: StandIn,
    /// Who the helper is to Kubernetes.
    pub token: String,
    pub dir: tempfile::TempDir,
    /// Who the helper is until `act_as` says otherwise.
    user: String,
    is_pooled: bool,
}

impl Rig {
    pub async fn new(world: World) -> Self {
        let idle = IDLE.lock().unwrap().pop();
        let plane = match idle {
            Some(plane) => plane,
            None => ControlPlane::start(true).await,
        };
        let mut rig = Self::on(plane, &format!("test-{:08x}", fastrand::u32(..)), world).await;
        rig.kube.create("/api/v1/namespaces", &json!({"metadata": {"name": rig.kube.namespace}})).await;
        rig.kube.delete("/api/v1/nodes").await;
        for (api, plural) in [("api/v1", "pods"), ("apis/apps/v1", "deployments")] {
            for object in rig.kube.get(&format!("/{api}/{plural}")).await["items"].as_array().unwrap() {
                let namespace = object["metadata"]["namespace"].as_str().unwrap();
                rig.kube
                    .delete(&format!("/{api}/namespaces/{namespace}/{plural}?gracePeriodSeconds=0"))
                    .await;
            }
        }
        rig.is_pooled = true;
        rig
    }

    /// With a fresh control plane that no later test will see, in `kube-system`.
    pub async fn alone(world: World) -> Self {
        Self::on(ControlPlane::start(true).await, "kube-system", world).await
    }

    pub async fn on(mut plane: ControlPlane, namespace: &str, world: World) -> Self {
        let user = plane.new_user();
        Self {
            kube: Kube::new(&plane.url, namespace),
            aws: StandIn::start(plane.host, world).await,
            token: user.clone(),
            dir: tempfile::tempdir().unwrap(),
            user,
            is_pooled: false,
            plane: Some(plane),
        }
    }

    pub fn plane(&mut self) -> &mut ControlPlane {
        self.plane.as_mut().unwrap()
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.dir.path().join(name);
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    pub fn kubeconfig(&self, token: &str) -> PathBuf {
        self.file(
            &format!("kubeconfig-{:08x}", fastrand::u32(..)),
            self.plane.as_ref().unwrap().kubeconfig(token),
        )
        .into()
    }

    /// The binary with this rig's endpoints in its environment, and no arguments.
    pub fn bare(&self) -> Command {
        let mut command = helper::isolated();
        // As in the image.
        command.env("MALLOC_ARENA_MAX", "1");
        command.env("KUBECONFIG", self.kubeconfig(&self.token)).env("AWS_REGION", &self.aws.world().region);
        command
            .env("AWS_ENDPOINT_URL", &self.aws.url)
            .env("SPOT_ADVISOR_URL", format!("{}/advisor.json", self.aws.url));
        command.env("AWS_ACCESS_KEY_ID", "stand-in").env("AWS_SECRET_ACCESS_KEY", "not-a-secret");
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.bare();
        command
            .args(args)
            .arg(format!("--namespace={}", self.kube.namespace))
            .arg(format!("--auto-discover-asg-by-tags={DISCOVERY}"));
        command
    }

    pub async fn run(&self, args: &[&str]) -> Ran {
        helper::run(&mut self.command(args)).await
    }

    /// With kubectl, as the admin.
    pub fn shell(&self, commands: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.env_clear().env("PATH", format!("{}:/usr/bin:/bin", super::repo(".tools/bin").display()));
        shell
            .env("HOME", self.dir.path())
            .env("KUBECONFIG", self.kubeconfig(super::control_plane::ADMIN_TOKEN));
        shell.args(["-c", commands]).kill_on_drop(true);
        shell
    }

    /// As the admin, in this namespace.
    pub async fn kubectl(&self, args: &[&str]) -> Ran {
        let mut kubectl = Command::new(super::tool("kubectl"));
        kubectl
            .env_clear()
            .env("HOME", self.dir.path())
            .env("KUBECONFIG", self.kubeconfig(super::control_plane::ADMIN_TOKEN));
        helper::run(kubectl.args(["-n", &self.kube.namespace]).args(args)).await
    }

    pub async fn controller(&self, flags: &[&str]) -> Helper {
        Helper::start(&mut self.command(flags)).await
    }

    /// Starts a controller and waits until the ConfigMap holds its ranking.
    pub async fn publishing(&self, flags: &[&str]) -> (Helper, Ranking) {
        let helper = self.controller(flags).await;
        helper.reaches("in_sync", 1.0).await;
        (helper, self.until("a ranking", |_| true).await)
    }

    pub async fn ranking(&self) -> Result<Ranking, String> {
        Ranking::parse(self.kube.config_map(OUTPUT).await["data"]["priorities"].as_str().ok_or("no ranking")?)
    }

    pub async fn until(&self, what: &str, holds: impl Fn(&Ranking) -> bool) -> Ranking {
        eventually(what, async || {
            self.ranking()
                .await
                .and_then(|ranking| if holds(&ranking) { Ok(ranking) } else { Err(ranking.text) })
        })
        .await
    }

    pub async fn hints(&self, data: Value) {
        self.kube.set_data(HINTS, data).await;
    }

    /// The annotation has them too, and counts where it is read before AWS answers.
    pub async fn erase_activities(&self) {
        const INPUTS: &str = "ca-priority-helper/inputs";
        self.aws.world().activities.clear();
        let output = self.kube.config_map(OUTPUT).await;
        let mut inputs: Value =
            serde_json::from_str(output["metadata"]["annotations"][INPUTS].as_str().unwrap()).unwrap();
        inputs.as_object_mut().unwrap().remove("activities").unwrap();
        let patch = json!({"metadata": {"annotations": {INPUTS: inputs.to_string()}}});
        self.kube.patch(&self.kube.config_map_path(OUTPUT), &patch).await;
    }

    /// Edits a hint that moves no group, and returns the ranking without it once it has landed.
    ///
    /// It proves that hints get through, and that the controller has handled all that came before.
    pub async fn after_a_hint_edit(&self) -> Ranking {
        let marker = format!("marker-{:08x}", fastrand::u32(..));
        self.hints(json!({"priorities": format!("77: ['{marker}']")})).await;
        let ranking = self.until("a hint edit to land", |ranking| ranking.text.contains(&marker)).await;
        Ranking::parse(&ranking.text.replace(&format!("77:\n  - '{marker}'\n"), "")).unwrap()
    }

    /// This test's helper's requests as `(verb, resource, name, status)`.
    ///
    /// They are told by their user: a watch is logged when it ends, which can be during the next test.
    pub fn requests(&self) -> Vec<(String, String, String, u64)> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let request = |entry: &Value| {
            let (object, status) =
                (&entry["objectRef"], entry["responseStatus"]["code"].as_u64().unwrap_or(0));
            (text(&entry["verb"]), text(&object["resource"]), text(&object["name"]), status)
        };
        let own_accounts = format!("system:serviceaccount:{}:", self.kube.namespace);
        let is_own = |entry: &&Value| {
            let user = text(&entry["user"]["username"]);
            user == self.user || user.starts_with(&own_accounts)
        };
        self.plane.as_ref().unwrap().audit_log().iter().filter(is_own).map(request).collect()
    }

    /// The helper's requests that would store something.
    pub fn writes(&self) -> Vec<(String, String, String, u64)> {
        self.requests()
            .into_iter()
            .filter(|(verb, resource, ..)| {
                !["get", "list", "watch"].contains(&&**verb) && !resource.ends_with("accessreviews")
            })
            .collect()
    }

    /// Makes the helper act as a service account of the namespace.
    pub async fn act_as(&mut self, account: &str) {
        self.await_authorizer().await;
        let path = self.kube.in_namespace("v1", &format!("serviceaccounts/{account}/token"));
        self.token = self.kube.create(&path, &json!({"spec": {}})).await["status"]["token"]
            .as_str()
            .unwrap()
            .to_owned();
    }

    /// The authorizer learns of roles and bindings by watches, so it has seen all earlier ones once
    /// it honours a newer one of each kind.
    async fn await_authorizer(&self) {
        let (kube, name) = (&self.kube, format!("probe-{:08x}", fastrand::u32(..)));
        let api = "rbac.authorization.k8s.io/v1";
        for (kind, prefix, verb) in [
            ("ClusterRole", format!("/apis/{api}/cluster"), "get"),
            ("Role", kube.in_namespace(api, ""), "list"),
        ] {
            let rules = json!([{"apiGroups": [""], "resources": ["probes"], "verbs": [verb]}]);
            kube.create(&format!("{prefix}roles"), &json!({"metadata": {"name": name}, "rules": rules}))
                .await;
            let binding = json!({"metadata": {"name": name}, "roleRef": {"kind": kind, "name": name}, "subjects": [{"kind": "User", "name": name}]});
            kube.create(&format!("{prefix}rolebindings"), &binding).await;
            let review = json!({"spec": {"user": name, "resourceAttributes": {"verb": verb, "resource": "probes", "namespace": kube.namespace}}});
            eventually("the authorizer", async || {
                let reply = kube.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await;
                ensure(reply["status"]["allowed"] == true, reply)
            })
            .await;
        }
    }

    /// Makes the helper act as a new account with these cluster-wide rules alone.
    pub async fn act_with(&mut self, rules: Value) {
        let (kube, name) = (&self.kube, format!("limited-{:08x}", fastrand::u32(..)));
        let rbac = "/apis/rbac.authorization.k8s.io/v1";
        kube.create(&kube.in_namespace("v1", "serviceaccounts"), &json!({"metadata": {"name": name}})).await;
        kube.create(&format!("{rbac}/clusterroles"), &json!({"metadata": {"name": name}, "rules": rules}))
            .await;
        let subjects = json!([{"kind": "ServiceAccount", "name": name, "namespace": kube.namespace}]);
        let binding = json!({"metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": subjects});
        kube.create(&format!("{rbac}/clusterrolebindings"), &binding).await;
        self.act_as(&name).await;
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if self.is_pooled && !std::thread::panicking() {
            IDLE.lock().unwrap().extend(self.plane.take());
        }
    }
}

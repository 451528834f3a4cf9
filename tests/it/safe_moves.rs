//! No move takes an app down or loses work, whatever its pods, its nodes and other people do meanwhile.

use crate::{
    return_to_spot::{PLACEHOLDERS, RULE, forget, installed, placeholders_exist, rooms, start},
    support::{
        availability::Worst,
        aws::World,
        control_plane::ADMIN_TOKEN,
        ensure, eventually,
        fleet::pod,
        helper::Helper,
        kubelet::{Behaviour, is_terminating, path_of},
        machines::{APPS, Machines, ON_DEMAND_GROUP, SPOT_GROUP, Spot, items, without_surge, workload},
        rig::Rig,
        within,
    },
};
use serde_json::{Value, json};
use std::time::Duration;

pub const PODS: &str = "/api/v1/namespaces/default/pods";
const TWO_OF_THREE: Worst = Worst { fewest_serving: 2, most_terminating: 1 };

async fn evictions(helper: &Helper) -> f64 {
    helper.metric("return_evictions_total").await.unwrap()
}

/// With a filter that finds every node.
pub async fn page_says(helper: &Helper, text: &str) {
    eventually(text, async || {
        let page = helper.api().await;
        let html = helper.get("/?q=+").await.1;
        ensure(html.contains(text), &page["controller"]["return_to_spot"])
    })
    .await;
}

/// Waits until admission refuses what `request` sends, or stops refusing it.
async fn admission(is_refusing: bool, request: impl Fn() -> reqwest::RequestBuilder) {
    eventually("the admission policy", async || {
        let status = request().send().await.unwrap().status();
        ensure(status.is_success() != is_refusing, status)
    })
    .await;
}

pub async fn refuse_new_pods(rig: &Rig, is_refusing: bool) {
    refuse_pods(rig, "request.namespace == 'default'", is_refusing).await;
}

/// `condition` must hold for a pod named `keep-out` in the default namespace, which shows when the policy applies.
async fn refuse_pods(rig: &Rig, condition: &str, is_refusing: bool) {
    const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic";
    if is_refusing {
        let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]);
        let spec = json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": format!("!({condition})")}]});
        rig.kube.create(&format!("{POLICIES}ies"), &json!({"metadata": {"name": "no"}, "spec": spec})).await;
        let spec = json!({"policyName": "no", "validationActions": ["Deny"]});
        rig.kube
            .create(&format!("{POLICIES}ybindings"), &json!({"metadata": {"name": "no"}, "spec": spec}))
            .await;
    } else {
        rig.kube.delete(&format!("{POLICIES}ybindings/no")).await;
    }
    let (dry_run, mut sample) = (format!("{PODS}?dryRun=All"), pod("1", "1Gi"));
    sample["metadata"] = json!({"name": "keep-out"});
    admission(is_refusing, || rig.kube.request(reqwest::Method::POST, &dry_run).json(&sample)).await;
}

#[tokio::test]
async fn slow_pods_leave_one_at_a_time_for_each_workload_and_the_node_is_empty_only_once_they_are_gone() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            let node = machines.on_demand_nodes(1).await.remove(0);
            for (collection, app) in [("deployments", "web"), ("statefulsets", "db")] {
                let mut small = if app == "web" { without_surge(workload(app, 3)) } else { workload(app, 3) };
                small["spec"]["template"]["spec"] = pod("500m", "1Gi")["spec"].take();
                machines.deploy(collection, &small).await;
            }
            machines.kubelet.set("web", Behaviour::seconds(6, 1));
            machines.kubelet.set("db", Behaviour::seconds(1, 6));
            let helper = start(&rig, &[]).await;

            helper.reaches("return_evictions_total", 2.0).await;
            let log = helper.log();
            assert!(log.contains("evicted default/web") && log.contains("evicted default/db"), "{log}");
            machines.is_kept_from_scale_down(&node).await;

            helper.logs("is empty after 6 evictions").await;
            let left = items(&rig.kube, &format!("{PODS}?fieldSelector=spec.nodeName={node}")).await;
            assert_eq!(left, Vec::<Value>::new());
            machines.gone(&node).await;
            machines.settled(6).await;
            assert_eq!((machines.worst("web"), machines.worst("db")), (TWO_OF_THREE, TWO_OF_THREE));
        })
        .await;
}

#[tokio::test]
async fn a_replacement_that_never_becomes_ready_stops_the_move_after_one_pod() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            let node = machines.on_demand_nodes(1).await.remove(0);
            let mut web = without_surge(workload("web", 3));
            web["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(1);
            machines.deploy("deployments", &web).await;
            machines.kubelet.set("web", Behaviour::NEVER_READY);
            let helper = start(&rig, &["--return-timeout=20s"]).await;
            helper
                .logs("undone after 1 eviction: default/Deployment/web did not get its Ready pods back")
                .await;
            // The node is thin now, and the autoscaler would evict the two pods that still serve.
            machines.is_kept_from_scale_down(&node).await;

            machines.kubelet.set("web", Behaviour::USUAL);
            machines.settled(3).await;
            machines.kubelet.set("web", Behaviour::NEVER_READY);
            assert_eq!(machines.worst("web"), TWO_OF_THREE);

            // A leader without the journal can still see that a pod is not Ready.
            forget(&rig, helper).await;
            rig.kube.patch(&format!("{APPS}/deployments/web"), &json!({"spec": {"replicas": 4}})).await;
            page_says(&start(&rig, &[]).await, "has 3 of 4 pods Ready").await;
        })
        .await;
}

/// With a role that may not read ReplicaSets, only the helper's own record shows that a pod is missing.
#[tokio::test]
async fn where_admission_refuses_replacements_no_later_move_or_leader_touches_the_workload() {
    let rig = installed().await;
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/x-ca-priority-helper-kube-system-return";
    let mut rules = rig.kube.get(role).await["rules"].take();
    rules.as_array_mut().unwrap().retain(|rule| rule["apiGroups"][0] != "apps");
    rig.kube.patch(role, &json!({"rules": rules})).await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            machines.on_demand_nodes(3).await;
            let mut web = without_surge(workload("web", 3));
            web["spec"]["template"]["spec"] = pod("2500m", "1Gi")["spec"].take();
            machines.deploy("deployments", &web).await;
            refuse_new_pods(&rig, true).await;
            let mut first = start(&rig, &[]).await;
            first.logs("undone after 1 eviction: default/Deployment/web started no new pod").await;
            first.stop().await;

            let second = start(&rig, &["--return-concurrency=3"]).await;
            page_says(&second, "waits for default/Deployment/web").await;
            assert_eq!((evictions(&second).await, machines.worst("web")), (0.0, TWO_OF_THREE));

            refuse_new_pods(&rig, false).await;
            // The ReplicaSet controller has backed off by now, and any change makes it try again.
            rig.kubectl(&["-n", "default", "annotate", "replicasets", "--all", "try=again"]).await.ok();
            machines.settled(3).await;
            page_says(&second, "a replacement in default/Deployment/web has failed").await;
        })
        .await;
}

#[tokio::test]
async fn no_pod_is_touched_before_the_autoscaler_is_kept_off_its_node() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            machines.fallback_without_surge(1).await;
            refuse_pods(&rig, "request.name.startsWith('keep-')", true).await;
            let helper = start(&rig, &[]).await;
            helper.logs("undone after 0 evictions").await;
            assert_eq!(machines.worst("web").fewest_serving, 3);
        })
        .await;
}

#[tokio::test]
async fn nothing_is_evicted_once_the_node_that_holds_the_room_is_not_ready() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            let not_ready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
            let unreachable = json!({"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}});
            for (subresource, fault) in [("/status", not_ready), ("", unreachable)] {
                machines.fallback_without_surge(1).await;
                machines.kubelet.set("web", Behaviour::NEVER_READY);
                let helper = start(&rig, &[]).await;
                helper.logs("evicted default/web").await;
                let room = rooms(&rig).await[0]["spec"]["nodeName"].take();
                rig.kube.patch(&format!("/api/v1/nodes/{}{subresource}", room.as_str().unwrap()), &fault).await;
                machines.spot.set(Spot::Silent);
                machines.kubelet.set("web", Behaviour::USUAL);
                helper.logs("undone after 1 eviction").await;
                machines.spot.set(Spot::Plenty);
                forget(&rig, helper).await;
            }
        })
        .await;
}

#[tokio::test]
async fn a_pod_that_cannot_surge_stays_while_its_sibling_is_on_a_cordoned_node_or_it_is_outdated_or_has_no_probe()
 {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            machines.on_demand_nodes(1).await;
            let spot = machines.add_node(SPOT_GROUP).await;
            let mut db = workload("db", 2);
            db["spec"]["template"]["spec"] = pod("2500m", "1Gi")["spec"].take();
            machines.deploy("statefulsets", &db).await;
            rig.kubectl(&["cordon", &spot]).await.ok();
            let helper = start(&rig, &[]).await;
            page_says(&helper, &format!("has a sibling on {spot}, which is cordoned")).await;

            let on_delete = r#"{"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}}"#;
            rig.kubectl(&["-n", "default", "patch", "statefulset", "db", "-p", on_delete]).await.ok();
            let no_probe = r#"[{"op": "remove", "path": "/spec/template/spec/containers/0/readinessProbe"}]"#;
            rig.kubectl(&["-n", "default", "patch", "statefulset", "db", "--type=json", "-p", no_probe])
                .await
                .ok();
            // Until a move begins, the helper lists StatefulSets again only after some pod has changed.
            rig.kubectl(&["-n", "default", "label", "pods", "--all", "changed=yes"]).await.ok();
            page_says(&helper, "is in the middle of a rollout").await;
            machines.add_node(ON_DEMAND_GROUP).await;
            rig.kube.delete(PODS).await;
            page_says(&helper, "has no readiness probe").await;
            assert_eq!(evictions(&helper).await, 0.0);
        })
        .await;
}

#[tokio::test]
async fn where_a_job_takes_the_room_of_a_pod_that_is_stopping_the_replacement_goes_home_and_preempts_nothing()
{
    let rig = installed().await;
    let class = json!({"metadata": {"name": "high"}, "value": 1000});
    rig.kube.create("/apis/scheduling.k8s.io/v1/priorityclasses", &class).await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            machines.on_demand_nodes(2).await;
            let (mut db, mut job) = (workload("db", 2), pod("2500m", "1Gi"));
            db["spec"]["template"]["spec"] = job["spec"].clone();
            db["spec"]["template"]["spec"]["priorityClassName"] = json!("high");
            machines.deploy("statefulsets", &db).await;
            machines.kubelet.set("db", Behaviour::seconds(1, 12));
            let helper = start(&rig, &[]).await;
            helper.logs("evicted default/db").await;
            job["metadata"]["labels"] = json!({"app": "job"});
            let job = rig.kube.create(PODS, &job).await["metadata"]["uid"].take();
            helper.logs("the room for the new pod of default/StatefulSet/db was taken").await;
            assert!(machines.settled(3).await.contains(&job));
        })
        .await;
}

#[tokio::test]
async fn after_a_refused_eviction_room_is_made_again_before_the_next_try() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            let node = machines.fallback_without_surge(1).await.remove(0);
            let webhook = crate::support::webhook::TooManyRequests::for_evictions(&rig.kube).await;
            let helper = start(&rig, &[]).await;
            eventually("a first try", async || ensure(webhook.refusals() == 1, webhook.refusals())).await;
            placeholders_exist(&rig).await;

            webhook.relent();
            machines.gone(&node).await;
            let writes = rig.writes();
            let refused = writes.iter().position(|(.., status)| *status == 429).unwrap();
            let next = writes[refused + 1..]
                .iter()
                .find(|(_, _, name, _)| name.starts_with("room-for-") || name.starts_with("web-"))
                .unwrap();
            assert!(next.0 == "create" && next.2.starts_with("room-for-"), "{next:?}");
            assert_eq!((evictions(&helper).await, machines.worst("web")), (3.0, TWO_OF_THREE));
        })
        .await;
}

#[tokio::test]
async fn the_leaders_own_node_and_another_installs_moves_are_left_alone() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            let node = machines.fallback_without_surge(1).await.remove(0);
            let own_pod = items(&rig.kube, PODS).await[0]["metadata"]["name"].take();
            let args = crate::return_to_spot::arguments(&rig).await;
            let inside =
                Helper::start(rig.bare().args(&args).env("POD_NAME", own_pod.as_str().unwrap())).await;
            page_says(&inside, "is the controller that would move it").await;
            forget(&rig, inside).await;

            machines.spot.set(Spot::Silent);
            let helper = start(&rig, &[]).await;
            let placeholders = placeholders_exist(&rig).await;
            for is_on in ["--return-to-spot=false", "--return-to-spot=true"] {
                let mut other = rig.bare();
                other.env("KUBECONFIG", rig.kubeconfig(ADMIN_TOKEN)).args(&args);
                let mut other = Helper::start(other.args(["--namespace=default", is_on])).await;
                other.reaches("in_sync", 1.0).await;
                if is_on.ends_with("true") {
                    other.logs("paused: no returnToSpot or drain rule").await;
                }
                other.stop().await;
                assert!(!other.log().contains("undone"), "{}", other.log());
            }
            let uids = |pods: &[Value]| Vec::from_iter(pods.iter().map(|pod| pod["metadata"]["uid"].clone()));
            assert_eq!(uids(&items(&rig.kube, PLACEHOLDERS).await), uids(&placeholders));
            machines.spot.set(Spot::Plenty);
            machines.gone(&node).await;
            assert!(!helper.log().contains("undone"), "{}", helper.log());
        })
        .await;
}

#[tokio::test]
async fn without_a_priority_class_no_placeholder_is_made_while_it_could_preempt_a_pod() {
    let mut rig = Rig::alone(World::small()).await;
    rig.plane().start_workers();
    rig.hints(json!({"rules": RULE})).await;
    let class = json!({"metadata": {"name": "low"}, "value": -5});
    rig.kube.create("/apis/scheduling.k8s.io/v1/priorityclasses", &class).await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            let node = machines.fallback_without_surge(1).await.remove(0);
            machines.add_node(SPOT_GROUP).await;
            let mut batch = pod("3", "1Gi");
            batch["spec"]["priorityClassName"] = json!("low");
            let batch = path_of(&rig.kube.create(PODS, &batch).await);
            rig.kube
                .create(
                    "/api/v1/namespaces",
                    &json!({"metadata": {"name": "ca-priority-helper-placeholders"}}),
                )
                .await;
            let flags = ["--return-to-spot", "--return-after=0s", "--return-timeout=60s"];
            let helper = rig.controller(&flags).await;
            helper.logs("paused: a placeholder could preempt default/pod-").await;
            let survivor = rig.kube.get(&batch).await;
            assert!(!survivor.is_null() && !is_terminating(&survivor));

            rig.kube.delete(&batch).await;
            machines.gone(&node).await;
        })
        .await;
}

#[tokio::test]
async fn an_undo_leaves_the_cordon_only_where_someone_else_has_evicted_a_pod() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            for is_drained in [false, true] {
                let node = machines.on_demand_nodes(1).await.remove(0);
                if !is_drained {
                    machines.deploy("deployments", &without_surge(workload("web", 3))).await;
                }
                machines.settled(3).await;
                machines.kubelet.set("web", Behaviour::NEVER_READY);
                let helper = start(&rig, &[]).await;
                helper.logs("evicted default/web").await;
                let on_node = format!("--field-selector=spec.nodeName={node}");
                let args: &[&str] = if is_drained {
                    &["drain", &node]
                } else {
                    &["-n", "default", "delete", "pods", &on_node]
                };
                machines.removes_nodes.set(false);
                rig.kubectl(args).await.ok();
                helper.logs("is empty after 1 eviction;").await;
                helper.signal("TERM");
                let told = helper.logs("was undone").await;
                assert_eq!(
                    told.contains("stays cordoned, because someone else evicted"),
                    is_drained,
                    "{told}"
                );
                assert_eq!(machines.node(&node).await["spec"]["unschedulable"] == true, is_drained);
                forget(&rig, helper).await;
                machines.kubelet.set("web", Behaviour::USUAL);
            }
        })
        .await;
}

#[tokio::test]
async fn removing_the_annotation_ends_a_move_and_hands_over_its_cordon() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            let node = machines.fallback_without_surge(1).await.remove(0);
            machines.kubelet.set("web", Behaviour::NEVER_READY);
            let helper = start(&rig, &[]).await;
            helper.logs("evicted default/web").await;
            rig.kubectl(&["annotate", "node", &node, "ca-priority-helper/return-"]).await.ok();
            machines.kubelet.set("web", Behaviour::USUAL);
            eventually("the move's marks to go", async || {
                let (node, placeholders) = (machines.node(&node).await, items(&rig.kube, PLACEHOLDERS).await);
                ensure(
                    node["metadata"]["annotations"].is_null() && placeholders.is_empty(),
                    &node["metadata"],
                )
            })
            .await;
            assert!(
                machines.node(&node).await["spec"]["unschedulable"] == true
                    && evictions(&helper).await == 1.0
            );
        })
        .await;
}

#[tokio::test]
async fn a_pod_with_anti_affinity_gets_room_away_from_its_sibling_though_that_node_has_space() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            let (node, spot) = (machines.on_demand_nodes(1).await.remove(0), machines.add_node(SPOT_GROUP).await);
            let mut web = workload("web", 2);
            let terms = json!([{"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}]);
            web["spec"]["template"]["spec"]["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
            machines.deploy("deployments", &web).await;
            let helper = start(&rig, &[]).await;
            machines.gone(&node).await;
            machines.settled(2).await;
            let beside_sibling = items(&rig.kube, &format!("{PODS}?fieldSelector=spec.nodeName={spot}")).await;
            assert!(beside_sibling.len() == 1 && !helper.log().contains("undone"), "{}", helper.log());
            let created = rig.writes().into_iter().filter(|(verb, _, name, _)| verb == "create" && name.len() > 40 && name.starts_with("room-for-"));
            assert_eq!((created.count(), machines.worst("web").fewest_serving), (1, 2));
        })
        .await;
}

#[tokio::test]
async fn a_move_that_only_waits_for_the_autoscaler_lets_the_next_one_begin() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            machines.removes_nodes.set(false);
            machines.fallback(2).await;
            let helper = start(&rig, &[]).await;
            helper.reaches(r#"return_steps_total{step="emptied"}"#, 2.0).await;
            assert_eq!(machines.worst("web").fewest_serving, 6);
            let demand = rig.run(&["snapshot"]).await.json()["inputs"]["demand"].take();
            assert!(!demand.to_string().contains("ca-priority-helper/placeholder"), "{demand}");
        })
        .await;
}

/// The quick form of this property, with many seeds, is beside the state machine.
#[tokio::test]
async fn with_concurrent_moves_slow_pods_and_killed_leaders_no_deployment_loses_a_pod_and_no_stateful_set_more_than_one()
 {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    let apps = [("deployments", "web"), ("deployments", "api"), ("statefulsets", "db")];
    machines
        .during(async {
            let mut random = fastrand::Rng::with_seed(1);
            let nodes = machines.on_demand_nodes(3).await;
            for (collection, app) in apps {
                machines.deploy(collection, &workload(app, 3)).await;
                machines.kubelet.set(app, Behaviour::seconds(random.u64(1..5), random.u64(1..5)));
            }
            for _ in 0..3 {
                let leader = start(&rig, &["--return-concurrency=3"]).await;
                leader.reaches("return_evictions_total", random.u8(1..=2).into()).await;
                leader.signal("KILL");
            }
            let leader = start(&rig, &["--return-concurrency=3"]).await;
            within(Duration::from_secs(240), "every node to go", async || {
                let left = futures::future::join_all(nodes.iter().map(|node| machines.node(node))).await;
                ensure(left.iter().all(Value::is_null), leader.log())
            })
            .await;
            machines.settled(9).await;
            assert_eq!(apps.map(|(_, app)| machines.worst(app).fewest_serving), [3, 3, 2]);
        })
        .await;
}

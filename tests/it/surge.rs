//! Replacements that start first, with the chart's permissions and the real controllers.

use crate::{
    chart::{CHART, helm},
    return_to_spot::{forget, installed, installed_with, start},
    safe_moves::{PODS, page_says, refuse_new_pods},
    support::{
        ago, ensure, eventually,
        helper::{Helper, run},
        kube::OUTPUT,
        kubelet::Behaviour,
        machines::{APPS, Machines, is_isolated, items, workload},
        rig::Rig,
    },
};
use serde_json::{Value, json};
use std::time::Duration;

/// Too large for the autoscaler to find its node underutilized.
fn large(app: &str, replicas: usize) -> Value {
    let mut deployment = workload(app, replicas);
    deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("2500m");
    deployment
}

fn without_probe(mut deployment: Value) -> Value {
    deployment["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = Value::Null;
    deployment
}

/// Gives the pod that is out of its ReplicaSet, once its replacement has a node.
async fn mid_surge(rig: &Rig, machines: &Machines<'_>) -> (Helper, String) {
    machines.kubelet.set("web", Behaviour::NEVER_READY);
    let helper = start(rig, &[]).await;
    let name = eventually("a replacement to have a node", async || {
        let nodes = Value::from(items(&rig.kube, "/api/v1/nodes").await).to_string();
        ensure(nodes.contains(r#"replacements\":{\""#), helper.log())?;
        let pods = items(&rig.kube, PODS).await;
        Ok(pods.into_iter().find(is_isolated).ok_or("")?["metadata"]["name"].as_str().unwrap().to_owned())
    })
    .await;
    (helper, name)
}

#[tokio::test]
async fn pods_without_a_probe_that_are_ready_long_before_they_serve_are_never_down() {
    let rig = installed_with("returnToSpot.restartSingleReplicas=true").await;
    let machines = Machines::new(&rig);
    let story = async {
        let node = machines.on_demand_nodes(1).await.remove(0);
        for (app, replicas) in [("pair", 2), ("solo", 1)] {
            machines.deploy("deployments", &without_probe(workload(app, replicas))).await;
            // Twice as long as a pod with a probe is watched for.
            machines.kubelet.set(app, Behaviour { serves_in: Duration::from_secs(12), ..Behaviour::USUAL });
        }
        let _helper = start(&rig, &[]).await;
        machines.gone(&node).await;
        machines.settled(3).await;
        assert_eq!(["pair", "solo"].map(|app| machines.worst(app).fewest_serving), [2, 1]);
        assert_eq!(rig.kube.get(&format!("{APPS}/deployments/solo")).await["metadata"]["generation"], 1);
    };
    machines.during(story).await;
}

#[tokio::test]
async fn a_single_replica_whose_new_pod_is_ready_and_then_crashes_serves_on() {
    let rig = installed_with("returnToSpot.restartSingleReplicas=true").await;
    let machines = Machines::new(&rig);
    let story = async {
        machines.on_demand_nodes(1).await;
        machines.deploy("deployments", &large("solo", 1)).await;
        let flags = ["plan", "-o", "json", "--return-after=0s", "--restart-single-replicas=false"];
        let plan = rig.run(&flags).await.json();
        let pin = &plan["return_to_spot"]["consolidation"]["pins"][0];
        assert!(pin["workload"]["name"] == "solo" && pin["monthly_cost"].as_f64() > Some(50.0), "{pin}");

        let pods = machines.settled(1).await;
        machines
            .kubelet
            .set("solo", Behaviour { crashes_in: Some(Duration::from_secs(3)), ..Behaviour::USUAL });
        let helper = start(&rig, &[]).await;
        helper.logs("undone after 0 evictions: the new pod of default/Deployment/solo crashed").await;
        assert_eq!((machines.settled(1).await, machines.worst("solo").fewest_serving), (pods, 1));
        page_says(&helper, "a replacement in default/Deployment/solo has failed").await;
        let told = rig.kubectl(&["-n", "default", "describe", "deployment", "solo"]).await.ok();
        assert!(told.contains("back in its ReplicaSet: the new pod"), "{told}");
    };
    machines.during(story).await;
}

#[tokio::test]
async fn a_quota_or_a_policy_that_refuses_the_replacement_costs_no_pod() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    let story = async {
        machines.fallback(1).await;
        let pods = machines.settled(3).await;
        rig.kubectl(&["-n", "default", "create", "quota", "few", "--hard=pods=2"]).await.ok();
        eventually("the quota's count", async || {
            let quota = rig.kube.get("/api/v1/namespaces/default/resourcequotas/few").await;
            ensure(quota["status"]["used"]["pods"] == "3", quota)
        })
        .await;
        let helper = start(&rig, &[]).await;
        page_says(&helper, "ResourceQuota would refuse its replacement").await;
        assert!(!helper.log().contains("Making room"));
        forget(&rig, helper).await;

        rig.kubectl(&["-n", "default", "delete", "quota", "few"]).await.ok();
        refuse_new_pods(&rig, true).await;
        let helper = start(&rig, &[]).await;
        helper.logs("undone after 0 evictions: default/Deployment/web started no new pod").await;
        assert_eq!((machines.settled(3).await, machines.worst("web").fewest_serving), (pods, 3));
    };
    machines.during(story).await;
}

#[tokio::test]
async fn helm_uninstall_first_has_the_move_undone_and_a_later_install_moves_again() {
    const UNTIL: &str = "ca-priority-helper/moves-off-until";
    let rig = installed().await;
    let machines = Machines::new(&rig);
    let story = async {
        machines.fallback(1).await;
        let pods = machines.settled(3).await;
        let job: Value = serde_yaml::from_str(&helm(Some(&rig), "get hooks x").await.ok()).unwrap();
        let arguments = job["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
        let hook = async || run(rig.bare().args(arguments.iter().filter_map(Value::as_str))).await;

        let (killed, isolated) = mid_surge(&rig, &machines).await;
        drop(killed);
        let without_a_leader = hook().await;
        without_a_leader.fails(1, &format!("pod default/{isolated} was left outside its ReplicaSet"));
        without_a_leader.fails(1, "kubectl uncordon");

        let (with_a_leader, helper) = tokio::join!(hook(), start(&rig, &[]));
        with_a_leader.ok();
        assert!(!items(&rig.kube, PODS).await.iter().any(is_isolated));
        assert_eq!(machines.settled(3).await, pods);
        forget(&rig, helper).await;

        rig.kubectl(&["annotate", "--overwrite", "configmap", OUTPUT, &format!("{UNTIL}={:.0}", ago(1))])
            .await
            .ok();
        mid_surge(&rig, &machines).await;
    };
    machines.during(story).await;

    // Applied with the rest, the Job would stop moves. And a dry run writes nothing.
    let values = "--set clusterName=prod,returnToSpot.enabled=true";
    for (flags, has_the_job) in
        [("", false), ("-a batch/v1/Job", true), ("-a batch/v1/Job --set flags.dry-run=true", false)]
    {
        let rendered = helm(None, &format!("template x {CHART} {values} {flags}")).await.ok();
        assert_eq!(rendered.contains("stop-moves"), has_the_job, "{flags}");
    }
}

#[tokio::test]
async fn a_stopping_leader_the_stop_command_a_scaling_and_a_deploy_each_put_the_pod_back() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    let story = async {
        let node = machines.fallback(1).await.remove(0);
        let pods = machines.settled(3).await;
        forget(&rig, mid_surge(&rig, &machines).await.0).await;
        assert_eq!(machines.settled(3).await, pods);

        let (helper, _) = mid_surge(&rig, &machines).await;
        rig.kubectl(&["annotate", "configmap", OUTPUT, "ca-priority-helper/moves=off"]).await.ok();
        helper.logs("paused: the priority ConfigMap has the annotation").await;
        assert_eq!(machines.settled(3).await, pods);
        rig.after_a_hint_edit().await;
        forget(&rig, helper).await;
        rig.kubectl(&["annotate", "configmap", OUTPUT, "ca-priority-helper/moves-"]).await.ok();
        assert_eq!(machines.worst("web").fewest_serving, 3);

        let (helper, _) = mid_surge(&rig, &machines).await;
        rig.kubectl(&["-n", "default", "scale", "deployment", "web", "--replicas=2"]).await.ok();
        helper.logs("back in its ReplicaSet: its Deployment was scaled").await;
        forget(&rig, helper).await;
        machines.kubelet.set("web", Behaviour::USUAL);
        machines.settled(2).await;
        rig.kubectl(&["-n", "default", "patch", "pdb", "web", "-p", r#"{"spec": {"minAvailable": 1}}"#])
            .await
            .ok();

        let (helper, _) = mid_surge(&rig, &machines).await;
        rig.kubectl(&["-n", "default", "set", "image", "deployment/web", "app=newer"]).await.ok();
        helper.logs("undone after 0 evictions: a rollout of default/Deployment/web began").await;
        machines.kubelet.set("web", Behaviour::USUAL);
        eventually("only the new version to run", async || {
            let images = Vec::from_iter(
                items(&rig.kube, PODS).await.iter().map(|pod| pod["spec"]["containers"][0]["image"].clone()),
            );
            ensure(images == ["newer"; 2], (images, &node))
        })
        .await;
        assert_eq!(machines.worst("web").fewest_serving, 2);
    };
    machines.during(story).await;
}

#[tokio::test]
async fn a_pod_that_is_left_outside_its_replica_set_is_named_put_back_by_the_next_leader_and_deleted_with_its_deployment()
 {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    let story = async {
        let node = machines.fallback(1).await.remove(0);
        let pods = machines.settled(3).await;
        let abandon = async || {
            let (helper, pod) = mid_surge(&rig, &machines).await;
            drop(helper);
            rig.kubectl(&["annotate", "node", &node, "ca-priority-helper/return-"]).await.ok();
            rig.kubectl(&["uncordon", &node]).await.ok();
            pod
        };
        let pod = abandon().await;
        // Nobody can lead meanwhile.
        rig.kube.patch(&rig.kube.lease_path(), &json!({"spec": {"leaseDurationSeconds": 3600}})).await;
        let watcher = start(&rig, &[]).await;
        watcher.reaches(&format!(r#"pod_left_outside_replica_set{{pod_name="default/{pod}"}}"#), 1.0).await;
        drop(watcher);
        rig.kube.delete(&rig.kube.lease_path()).await;
        let found = run(rig.command(&["doctor"]).env("KUBECONFIG", rig.kubeconfig("admin"))).await;
        let said = Vec::from_iter(found.out.split_whitespace()).join(" ");
        let (_, fix) =
            said.split_once(&format!("pod default/{pod} was left outside its ReplicaSet")).expect(&said);
        rig.kubectl(&Vec::from_iter(fix.split_once("run: kubectl ").unwrap().1.split(' ').take(6)))
            .await
            .ok();
        machines.is_whole("web", 3).await;
        eventually("the replacement to go", async || ensure(items(&rig.kube, PODS).await.len() == 3, ()))
            .await;

        abandon().await;
        rig.hints(json!({"rules": ""})).await;
        let helper = start(&rig, &[]).await;
        helper.logs("back in its ReplicaSet: no move answers for it").await;
        assert_eq!((machines.settled(3).await, machines.worst("web").fewest_serving), (pods, 3));
        forget(&rig, helper).await;

        rig.hints(json!({"rules": crate::return_to_spot::RULE})).await;
        abandon().await;
        rig.kubectl(&["-n", "default", "delete", "deployment", "web"]).await.ok();
        eventually("its pods to go", async || ensure(items(&rig.kube, PODS).await.is_empty(), ())).await;
    };
    machines.during(story).await;
}

#[tokio::test]
async fn without_the_right_to_patch_pods_each_pod_is_evicted_first() {
    let rig = installed().await;
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/x-ca-priority-helper-kube-system-return";
    let mut rules = rig.kube.get(role).await["rules"].take();
    rules.as_array_mut().unwrap().retain(|rule| rule["resources"][0] != "pods");
    rig.kube.patch(role, &json!({"rules": rules})).await;
    let machines = Machines::new(&rig);
    let story = async {
        let node = machines.fallback(1).await.remove(0);
        let helper = start(&rig, &[]).await;
        machines.gone(&node).await;
        assert!(
            !helper.log().contains("starting a replacement") && machines.worst("web").fewest_serving == 2
        );
    };
    machines.during(story).await;
}

#[tokio::test]
async fn a_pod_that_another_controller_would_adopt_or_that_would_leave_its_service_does_not_surge() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    let story = async {
        machines.on_demand_nodes(1).await;
        machines.deploy("deployments", &without_probe(workload("web", 3))).await;
        let labels = items(&rig.kube, PODS).await[0]["metadata"]["labels"].take();
        let mut rival = workload("web", 0);
        rival["spec"]["template"]["spec"]["nodeSelector"] = json!({"no": "node"});
        let (mut older_kind, mut daemon_set) = (rival.clone(), rival.clone());
        older_kind["spec"]["selector"] = json!({"app": "web"});
        daemon_set["spec"].as_object_mut().unwrap().remove("replicas");
        let service =
            json!({"metadata": {"name": "web"}, "spec": {"selector": labels, "ports": [{"port": 80}]}});
        let blocker = async || {
            rig.run(&["plan", "-o", "json", "--return-after=0s"]).await.json()["return_to_spot"]["nodes"][0]["blocked_by"].to_string()
        };
        for (collection, object) in [
            ("/api/v1/namespaces/default/services".to_owned(), service),
            ("/api/v1/namespaces/default/replicationcontrollers".to_owned(), older_kind),
            (format!("{APPS}/daemonsets"), daemon_set),
        ] {
            eventually("it to be free to move", async || ensure(blocker().await == "null", &collection))
                .await;
            rig.kube.create(&collection, &object).await;
            // Only a pod that has to be evicted first needs one.
            assert!(blocker().await.contains("has no readiness probe"), "{collection}");
            rig.kube.delete(&format!("{collection}/web")).await;
        }
    };
    machines.during(story).await;
}

//! What the chart lets the account do to nodes and pods.

use crate::{
    chart::{CHART, helm, may},
    drain::pod_of,
    return_to_spot::ACCOUNT,
    support::{autoscaler::SCALE_DOWN_DISABLED, aws::World, ensure, eventually, rig::Rig},
};
use serde_json::{Value, json};

#[tokio::test]
async fn the_account_may_change_only_the_cordon_and_its_own_annotations_and_only_while_it_is_on() {
    let mut rig = Rig::alone(World::small()).await;
    helm(Some(&rig), &format!("install x {CHART} --set clusterName=prod,returnToSpot.enabled=true"))
        .await
        .ok();
    rig.act_as(ACCOUNT).await;
    rig.kube.add_nodes([json!({"metadata": {"name": "a", "annotations": {"theirs": "1"}}})]).await;
    let kubeconfig = format!("--kubeconfig={}", rig.kubeconfig(&rig.token).display());
    let patch = async |patch: Value| {
        rig.kubectl(&[&kubeconfig, "patch", "node", "a", "--type=merge", "-p", &patch.to_string()]).await
    };
    eventually("the policy", async || {
        ensure(
            patch(json!({"metadata": {"labels": {"a": fastrand::u32(..).to_string()}}}))
                .await
                .err
                .contains("may change only"),
            (),
        )
    })
    .await;
    for change in [
        json!({"spec": {"taints": []}}),
        json!({"spec": {"providerID": "other"}}),
        json!({"metadata": {"annotations": {"theirs": null}}}),
        json!({"metadata": {"annotations": {"theirs": "2"}}}),
        json!({"metadata": {"finalizers": ["example.com/a"]}}),
    ] {
        patch(change).await.fails(1, "may change only");
    }
    patch(json!({"spec": {"unschedulable": true}})).await.fails(1, "only a node that it is moving");
    patch(json!({"metadata": {"annotations": {"ca-priority-helper/return": "{}"}}})).await.ok();
    patch(json!({"spec": {"unschedulable": true}})).await.ok();
    let annotate = async |disabled: Value, paused: Value| {
        patch(json!({"metadata": {"annotations": {SCALE_DOWN_DISABLED: disabled, "ca-priority-helper/scale-down-paused": paused}}})).await
    };
    annotate(json!("true"), Value::Null).await.fails(1, "may only remove");
    annotate(json!("true"), json!("x")).await.fails(1, "may only remove");
    rig.kubectl(&["annotate", "node", "a", &format!("{SCALE_DOWN_DISABLED}=true")]).await.ok();
    annotate(json!("true"), json!("x")).await.fails(1, "may only remove");
    annotate(Value::Null, Value::Null).await.fails(1, "may only remove");
    rig.kubectl(&["annotate", "node", "a", "ca-priority-helper/scale-down-paused=x"]).await.ok();
    annotate(Value::Null, Value::Null).await.ok();
    patch(json!({"spec": {"unschedulable": null}, "metadata": {"annotations": {"ca-priority-helper/return": null}}})).await.ok();

    rig.kubectl(&[&kubeconfig, "-n", "x-ca-priority-helper-placeholders", "run", "root", "--image=i"])
        .await
        .fails(1, "PodSecurity");
    assert!(!may(&rig.kube, "create", "pods", "").await && !may(&rig.kube, "delete", "pods", "a").await);
    helm(Some(&rig), &format!("upgrade x {CHART} --set clusterName=prod")).await.ok();
    eventually("the permissions to go", async || ensure(!may(&rig.kube, "patch", "nodes", "a").await, ()))
        .await;
}

#[tokio::test]
async fn the_account_may_do_nothing_to_a_pod_but_take_it_out_of_its_replica_set_and_put_it_back() {
    let rig = Rig::alone(World::small()).await;
    helm(Some(&rig), &format!("install x {CHART} --set clusterName=prod,returnToSpot.enabled=true"))
        .await
        .ok();
    for (kind, name) in [("ReplicaSet", "web-abc"), ("StatefulSet", "db")] {
        let mut pod = pod_of(kind, name, "1");
        (pod["metadata"]["name"], pod["metadata"]["annotations"]) = (json!(name), json!({"own": "x"}));
        pod["metadata"]["labels"]["pod-template-hash"] = json!("abc");
        rig.kube.create(&rig.kube.in_namespace("v1", "pods"), &pod).await;
    }
    let account = format!("--as=system:serviceaccount:kube-system:{ACCOUNT}");
    let patch = async |name: &str, patch: Value| {
        rig.kubectl(&["patch", "pod", name, &account, "-p", &patch.to_string()]).await
    };
    let of_web = async |metadata: Value| patch("web-abc", json!({"metadata": metadata})).await;
    // `kubectl patch` reads the pod first, which the helper does not.
    rig.kubectl(&["create", "role", "reads", "--verb=get", "--resource=pods"]).await.ok();
    rig.kubectl(&[
        "create",
        "rolebinding",
        "reads",
        "--role=reads",
        &format!("--serviceaccount=kube-system:{ACCOUNT}"),
    ])
    .await
    .ok();
    eventually("the policy", async || {
        let ran =
            patch("db", json!({"metadata": {"annotations": {"a": fastrand::u32(..).to_string()}}})).await;
        ensure(ran.err.contains("only the pods of a ReplicaSet"), ran.err)
    })
    .await;

    let image = json!({"spec": {"containers": [{"name": "app", "image": "other"}]}});
    for spec in [image, json!({"spec": {"activeDeadlineSeconds": 1}})] {
        patch("web-abc", spec).await.fails(1, "may not change a pod's spec");
    }
    let other_owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": "a"});
    for (metadata, why) in [
        (json!({"labels": {"app": "other"}}), "may change only"),
        (json!({"labels": {"app": null}}), "may change only"),
        (json!({"annotations": {"own": null}}), "may change only"),
        (json!({"annotations": {"other": "x"}}), "may change only"),
        (json!({"finalizers": ["example.com/a"]}), "may change only"),
        (json!({"labels": {"pod-template-hash": null}}), "must mark"),
        (
            json!({"labels": {"pod-template-hash": null}, "annotations": {"ca-priority-helper/isolated": "{}"}}),
            "must mark",
        ),
        (json!({"annotations": {"controller.kubernetes.io/pod-deletion-cost": "5"}}), "only the lowest"),
        (json!({"labels": {"pod-template-hash": "other"}}), "only into that one"),
        (json!({"ownerReferences": [other_owner]}), "its controller"),
        (json!({"ownerReferences": [{"uid": "web-abc", "name": "other"}]}), "its controller"),
        (json!({"ownerReferences": [{"uid": "web-abc", "controller": false}]}), "its controller"),
    ] {
        of_web(metadata).await.fails(1, why);
    }
    let membership = |hash: Option<&str>| {
        let (owner, mark) =
            (json!({"uid": "web-abc", "controller": hash.is_some()}), hash.is_none().then_some("{}"));
        json!({"labels": {"pod-template-hash": hash}, "annotations": {"ca-priority-helper/isolated": mark}, "ownerReferences": [owner]})
    };
    of_web(membership(None)).await.ok();
    of_web(membership(Some("other"))).await.fails(1, "only into that one");
    of_web(membership(Some("abc"))).await.ok();
}

#[tokio::test]
async fn the_right_to_patch_pods_comes_only_with_its_policy() {
    let on = format!("template x {CHART} --set clusterName=prod,returnToSpot.enabled=true");
    let policies = " --api-versions admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy";
    for (more, is_granted) in [("", false), (policies, true)] {
        let manifests = helm(None, &format!("{on}{more}")).await.ok();
        let has = ["resources: [pods]\n    verbs: [patch]", "may not change a pod's spec"]
            .map(|text| manifests.contains(text));
        assert_eq!(has, [is_granted; 2]);
    }
}

#[tokio::test]
async fn the_chart_refuses_a_flag_without_its_permission_and_single_replicas_without_the_policy() {
    for (values, why) in [
        ("flags.consolidate=true", "set returnToSpot.enabled=true"),
        (
            "returnToSpot.enabled=true,flags.restart-single-replicas=true",
            "set returnToSpot.restartSingleReplicas=true",
        ),
        (
            "returnToSpot.enabled=true,returnToSpot.restartSingleReplicas=true",
            "needs a ValidatingAdmissionPolicy",
        ),
    ] {
        helm(None, &format!("template x {CHART} --set clusterName=prod,{values}")).await.fails(1, why);
    }
}

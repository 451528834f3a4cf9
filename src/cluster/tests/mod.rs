//! Holds `scheduling` against the real kube-scheduler on seeded random clusters, read as the product reads them.

mod random;
#[allow(dead_code, reason = "only the control plane is needed here")]
#[path = "../../../tests/it/support/mod.rs"]
mod support;

use super::{Cluster, NodeObject, OfferPool, PodObject, objects};
use crate::{
    model::{ClusterState, Node, NodesByName},
    scheduling::{Scheduler, Trial, fit::Fit},
};
use fastrand::Rng;
use random::{CLAIMS, NAMESPACES, NODES};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use support::{
    aws::World, control_plane::ADMIN_TOKEN, ensure, eventually, kube::Kube, kubelet::path_of, rig::Rig,
};

/// `make bench` runs many more, by `SCHEDULER_SEEDS`.
const SEEDS_IN_CI: u64 = 20;
const PODS_FOR_EACH_SEED: usize = 20;

fn collection_of(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods", pod["metadata"]["namespace"].as_str().unwrap())
}

/// Creates the pod, and gives the node that the scheduler bound it to. One that stays pending is deleted.
async fn schedule(kube: &Kube, pod: &Value) -> Option<String> {
    let path = path_of(&kube.create(&collection_of(pod), pod).await);
    let node = eventually("the scheduler's answer", async || {
        let pod = kube.get(&path).await;
        let node = pod["spec"]["nodeName"].as_str().map(str::to_owned);
        ensure(node.is_some() || pod["status"]["conditions"][0]["reason"] == "Unschedulable", &pod)
            .map(|()| node)
    })
    .await;
    if node.is_none() {
        kube.delete(&format!("{path}?gracePeriodSeconds=0")).await;
    }
    node
}

/// The scheduler sees changes in order, so once it binds a pod to the newest node it has seen all earlier ones.
async fn await_scheduler(kube: &Kube, seed: u64) {
    let name = format!("last-{seed}");
    let room = json!({"cpu": "1", "memory": "1Gi", "pods": "1"});
    let node = json!({"metadata": {"name": name, "labels": {"last": name}}, "status": {"allocatable": room}});
    kube.add_ready_node(&node).await;
    let pod = json!({"metadata": {"name": name, "namespace": "default"}, "spec": {"nodeSelector": {"last": name}, "containers": [{"name": "a", "image": "i"}]}});
    let path = path_of(&kube.create(&collection_of(&pod), &pod).await);
    eventually("the scheduler", async || ensure(kube.get(&path).await["spec"]["nodeName"].is_string(), ()))
        .await;
}

async fn read(cluster: &Cluster) -> ClusterState {
    let ((listed, error), mut nodes, mut offers) =
        (cluster.listed_state().await, NodesByName::new(), OfferPool::default());
    assert_eq!(error, None);
    let add = |node: NodeObject| {
        nodes.insert(
            node.metadata.name().into(),
            Node { offer: node.offer(&mut offers), ..node.facts() }.into(),
        );
    };
    objects::list(cluster, objects::NODES, add).await.unwrap();
    ClusterState { nodes: nodes.into(), ..listed }
}

async fn reset(kube: &Kube, random: &mut Rng, seed: u64) {
    for namespace in NAMESPACES.iter().chain(&["default"]) {
        kube.delete(&format!("/api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=0")).await;
    }
    kube.delete("/api/v1/nodes").await;
    let names = &NODES[..random.usize(2..=NODES.len())];
    for name in names {
        kube.add_ready_node(&random::node(name, random)).await;
    }
    for _ in 0..random.usize(..6) {
        let mut pod = random::pod(random);
        pod["spec"]["nodeName"] = json!(random.choice(names).unwrap());
        let path = path_of(&kube.create(&collection_of(&pod), &pod).await);
        if random.u8(..3) == 0 {
            // With no kubelet, it stays terminating.
            kube.delete(&path).await;
        }
    }
    await_scheduler(kube, seed).await;
}

#[tokio::test]
async fn where_we_say_yes_the_real_scheduler_binds_the_pod_and_where_we_say_no_it_stays_pending() {
    let mut rig = Rig::alone(World::empty()).await;
    for (collection, object) in random::fixed_objects() {
        rig.kube.create(&collection, &object).await;
    }
    rig.plane().start_workers();
    let kube = &rig.kube;
    eventually("the claims", async || {
        let claims = kube.get("/api/v1/persistentvolumeclaims").await.to_string();
        ensure(claims.matches(r#""phase":"Bound""#).count() == CLAIMS * NAMESPACES.len(), claims)
    })
    .await;
    let cluster = Cluster::connect(Some(&rig.kubeconfig(ADMIN_TOKEN)), None, None).await.unwrap();

    let seeds = std::env::var("SCHEDULER_SEEDS").map_or(SEEDS_IN_CI, |count| count.parse().unwrap());
    let mut outcomes = BTreeMap::<String, usize>::new();
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        reset(kube, &mut random, seed).await;
        let mut state = read(&cluster).await;
        for _ in 0..PODS_FOR_EACH_SEED {
            let manifest = random::pod(&mut random);
            let admitted = kube.create(&format!("{}?dryRun=All", collection_of(&manifest)), &manifest).await;
            let pod = serde_json::from_value::<PodObject>(admitted).unwrap().slim();
            state.pods = cluster.pods(objects::Scope::All).await.unwrap().into();
            let scheduler = Scheduler::new(&state);
            let shape = scheduler.shape_with_volumes(&pod).unwrap();
            let fit = |name: &str| {
                Trial::new(&scheduler)
                    .fit((&pod, &shape), crate::scheduling::Place::named(name, scheduler.cluster).unwrap())
            };
            let fits: BTreeMap<_, _> = state.nodes.keys().map(|name| (&**name, fit(name))).collect();

            let bound_to = schedule(kube, &manifest).await;
            let deciding = Vec::from_iter(
                fits.iter().filter(|(name, _)| bound_to.as_deref().is_none_or(|own| own == **name)),
            );
            for (name, fit) in deciding {
                let agrees = if bound_to.is_some() { *fit == Fit::Yes } else { !fit.is_possible() };
                assert!(
                    agrees,
                    "seed {seed}: bound to {bound_to:?}, against {name} in {fits:#?}\n{manifest}"
                );
                let outcome = fit.obstacle().map_or("Yes".to_owned(), |obstacle| format!("{obstacle:?}"));
                *outcomes.entry(outcome.split('(').next().unwrap().to_owned()).or_default() += 1;
            }
        }
    }
    println!(
        "{} pods on {seeds} clusters; answers confirmed: {outcomes:?}",
        seeds as usize * PODS_FOR_EACH_SEED
    );
    // A yes, and each of the ten obstacles.
    assert_eq!(outcomes.len(), 11, "{outcomes:?}");
}

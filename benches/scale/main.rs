//! `make bench`: the release binary, a real API server, and the AWS stand-in with 50 ms of latency.
//!
//! An argument picks one part: `controller`, `pair`, `groups`, `pods`, `moves`, `pace`, `drain`, `large-pods`, `load`, `chaos`, `journal`, `report`, `advice` or `shop`. It reads `/proc`, so it needs Linux.

mod advice;
mod chaos;
mod controller;
mod drain;
mod fleet;
mod journal;
mod load;
mod measure;
mod moves;
mod pods;
mod report;
mod shop;
#[allow(dead_code, reason = "this benchmark uses a part of what the tests do")]
#[path = "../../tests/it/support/mod.rs"]
mod support;

use measure::{Writes, show};
use std::time::Duration;
use support::{control_plane::ControlPlane, rig::Rig};

async fn rig(groups: usize) -> Rig {
    let rig = Rig::on(ControlPlane::start(false).await, "kube-system", fleet::world(groups)).await;
    rig.aws.set_latency(Duration::from_millis(50));
    rig
}

#[tokio::main]
async fn main() {
    let only: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let wanted = |part: &str| only.is_empty() || only.iter().any(|name| name == part);
    println!("| Measure | Result |\n|---|---|");
    if wanted("controller") || wanted("pair") {
        let mut rig = rig(500).await;
        let nodes = fleet::nodes(&mut rig.aws.world(), 5000);
        rig.kube.add_nodes(nodes.clone()).await;
        show(
            "One node as the API server sends it",
            format!("{} bytes", rig.kube.get("/api/v1/nodes?limit=1").await["items"][0].to_string().len()),
        );
        if wanted("controller") {
            controller::run(&mut rig, &nodes).await;
        }
        if wanted("pair") {
            controller::pair(&rig).await;
        }
    }
    if wanted("groups") {
        let rig = rig(5000).await;
        let nodes = fleet::nodes(&mut rig.aws.world(), 5000);
        rig.kube.add_nodes(nodes).await;
        let mut writes = Writes::watch(&rig.kube).await;
        let helper = rig.controller(&[]).await;
        writes.next_with("priorities").await;
        controller::hints(&rig, &helper, &mut writes, "5,000 groups").await;
        drop(helper);
        controller::warm_scoring(&rig, "5,000 groups").await;
    }
    if wanted("pods") {
        pods::run(&rig(500).await).await;
    }
    if wanted("trickle") {
        let (world, nodes) = support::eks_fleet::EksFleet::read().world();
        pods::trickle(&Rig::alone(world).await, nodes).await;
        let rig = rig(500).await;
        let nodes = fleet::nodes(&mut rig.aws.world(), 500);
        pods::trickle(&rig, nodes).await;
    }
    if wanted("moves") {
        moves::run(&rig(500).await).await;
    }
    if wanted("pace") {
        drain::pace().await;
    }
    if wanted("drain") {
        drain::cases().await;
    }
    if wanted("large-pods") {
        moves::large_pods(&rig(500).await).await;
    }
    if wanted("load") {
        load::attributes(&rig(500).await).await;
        load::hints(&rig(500).await).await;
        load::clients(&rig(5000).await).await;
    }
    if wanted("chaos") {
        chaos::run().await;
    }
    if wanted("journal") {
        journal::run(&rig(500).await).await;
    }
    if wanted("advice") {
        advice::run().await;
    }
    if wanted("shop") {
        shop::run().await;
    }
    if wanted("report") {
        report::run(&rig(500).await).await;
    }
}

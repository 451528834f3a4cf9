//! The heaviest fleets, hints and clients.

use crate::{
    fleet,
    measure::{cpu_seconds, peak_mib, show},
    support::{
        ago,
        fleet::{DRY, Market, node, zone},
        helper::Helper,
        rig::Rig,
    },
};
use serde_json::json;
use std::time::{Duration, Instant};
use tokio::time::sleep;

const SPELL: Duration = Duration::from_secs(15);

async fn scoring(helper: &Helper) -> (f64, f64) {
    (helper.metric("scoring_seconds_total").await.unwrap(), helper.metric("scorings_total").await.unwrap())
}

/// Has a node join each second, and gives the cost of that.
async fn churn(rig: &Rig, helper: &Helper) -> String {
    let (before, cpu, started) = (scoring(helper).await, cpu_seconds(helper.pid()), Instant::now());
    while started.elapsed() < SPELL {
        rig.kube
            .add_nodes([node(&format!("i-{:x}", fastrand::u64(..)), "m5.large", &zone('a'), Market::Spot)])
            .await;
        sleep(Duration::from_secs(1)).await;
    }
    let (cores, after) =
        ((cpu_seconds(helper.pid()) - cpu) / started.elapsed().as_secs_f64(), scoring(helper).await);
    assert!(!helper.log().contains("lost the Lease"));
    format!(
        "{:.1} ms a scoring, {cores:.2} cores, peak {:.0} MiB",
        (after.0 - before.0) * 1000.0 / (after.1 - before.1),
        peak_mib(helper.pid()).unwrap()
    )
}

pub async fn attributes(rig: &Rig) {
    {
        let mut world = rig.aws.world();
        for n in 40..381 {
            let (name, on_demand) = (format!("m{n}.xlarge"), 0.2 + f64::from(n) / 1000.0);
            world.describe_type(&name, 4, 16.0);
            world.set_on_demand_price(&name, "Linux", on_demand);
            world.set_band(&name, "Linux", (n % 5) as u8, 60);
            "abcdef"
                .chars()
                .for_each(|letter| world.set_spot_price(&name, &zone(letter), "Linux/UNIX", on_demand * 0.4));
        }
        for group in &mut world.groups {
            group["AvailabilityZones"] = "abcdef".chars().map(zone).collect();
            group["MixedInstancesPolicy"]["LaunchTemplate"]["Overrides"] =
                json!([{"InstanceRequirements": {"VCpuCount": {"Min": 2}, "MemoryMiB": {"Min": 0}}}]);
        }
        world.fail_launch(&fleet::name(0), ago(5), DRY);
    }
    let (helper, _) = rig.publishing(&[]).await;
    show(
        "500 groups of 381 types in 6 zones, a hold, and a node joining each second",
        churn(rig, &helper).await,
    );
    show(
        "Their holds, and the size of `/api/ranking`",
        format!(
            "{}, {:.1} MB",
            helper.api().await["holds"].as_array().unwrap().len(),
            helper.get("/api/ranking").await.1.len() as f64 / 1e6
        ),
    );
}

/// Near the limits: 2,000 rules and 2,000 patterns, nearly 8 MiB when compiled, that all match every group.
pub async fn hints(rig: &Rig) {
    let nodes = fleet::nodes(&mut rig.aws.world(), 5000);
    rig.kube.add_nodes(nodes).await;
    let (helper, _) = rig.publishing(&[]).await;
    for edit in 1..=3 {
        let pattern = |n: usize| {
            if n < 12 { format!("'^eks-.{{1,{}}}$'", 200 + n + edit) } else { format!("'^eks-|{n}'") }
        };
        let rules: String =
            (0..2000).map(|n| format!("- {{match: {{name: {}}}, bonus: {edit}}}\n", pattern(n))).collect();
        let scorings = scoring(&helper).await.1;
        rig.hints(json!({"rules": rules, "bonus": format!("1: [{}]", "eks-,".repeat(2000))})).await;
        helper.reaches("scorings_total", scorings + 1.0).await;
        assert_eq!(helper.api().await["hint_problems"], json!([]));
    }
    show(
        "After three edits of 2,000 rules and 2,000 patterns that all match, with 5,000 nodes",
        churn(rig, &helper).await,
    );
}

pub async fn clients(rig: &Rig) {
    let (helper, _) = rig.publishing(&[]).await;
    let started = Instant::now();
    let client = async |_| {
        let (http, mut pages) =
            (reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(), 0);
        while started.elapsed() < SPELL {
            let mut reply = http.get(&helper.url).send().await.unwrap();
            while reply.chunk().await.unwrap().is_some() {}
            pages += 1;
        }
        pages
    };
    let pages: usize = futures::future::join_all((0..50).map(client)).await.into_iter().sum();
    assert!(!helper.log().contains("lost the Lease"));
    show(
        "50 clients loop on the page of 5,000 groups for 15 s",
        format!("{pages} pages, peak {:.0} MiB", peak_mib(helper.pid()).unwrap()),
    );
}

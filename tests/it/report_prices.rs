//! `report` on nodes whose market, accelerators or price take some working out.

use crate::{
    report::{close, named},
    support::{
        aws::World,
        browser::Browser,
        fleet::{self, Market},
        rig::Rig,
    },
};
use serde_json::{Value, json};

async fn report(rig: &Rig) -> Value {
    rig.run(&["report", "-o", "json"]).await.json()
}

#[tokio::test]
async fn a_group_that_is_a_quarter_on_demand_costs_the_same_however_it_is_labelled() {
    let mut world = World::priced();
    world.set_spot_price("m5.xlarge", "us-east-1a", "Linux/UNIX", 0.08);
    world.add("blend", Market::Spot, &["m5.xlarge"], "a")["MixedInstancesPolicy"]["InstancesDistribution"]
        ["OnDemandPercentageAboveBaseCapacity"] = json!(25);
    let nodes = world.launch("blend", 4);
    let rig = Rig::new(world).await;
    for (key, spot, on_demand, guesses) in [
        ("eks.amazonaws.com/capacityType", "SPOT", "ON_DEMAND", 0),
        ("node.kubernetes.io/lifecycle", "spot", "normal", 0),
        ("aws.amazon.com/spot", "true", "false", 0),
        ("node-role.kubernetes.io/spot-worker", "true", "", 0),
        ("lifecycle", "Ec2Spot", "", 1),
        ("other", "", "", 4),
    ] {
        rig.kube.delete("/api/v1/nodes").await;
        let labelled = nodes.iter().cloned().zip([spot, spot, spot, on_demand]).map(|(mut node, value)| {
            node["metadata"]["labels"].as_object_mut().unwrap().remove("eks.amazonaws.com/capacityType");
            node["metadata"]["labels"][key] = json!(value);
            node
        });
        rig.kube.add_nodes(labelled).await;
        let report = report(&rig).await;
        close(&report["totals"]["hourly_cost"], 0.432);
        assert_eq!(report["nodes"].to_string().matches("a guess").count(), guesses, "{key}");
    }
}

#[tokio::test]
async fn cores_and_slices_count_as_their_share_of_the_accelerators() {
    let rig = Rig::new(World::small()).await;
    let cases = [
        (
            "neuron",
            json!({"aws.amazon.com/neuron": "1", "aws.amazon.com/neuroncore": "4"}),
            json!({"aws.amazon.com/neuroncore": "1"}),
            0.25,
        ),
        (
            "shared",
            json!({"nvidia.com/gpu": "0", "nvidia.com/gpu.shared": "4"}),
            json!({"nvidia.com/gpu.shared": "4"}),
            1.0,
        ),
        ("mig", json!({"nvidia.com/mig-1g.5gb": "7"}), json!({"nvidia.com/mig-1g.5gb": "7"}), 1.0),
        (
            "mixed",
            json!({"nvidia.com/gpu": "1", "nvidia.com/mig-1g.5gb": "4", "nvidia.com/mig-3g.20gb": "1"}),
            json!({"nvidia.com/mig-3g.20gb": "1"}),
            3.0 / 14.0,
        ),
    ];
    for (name, allocatable, limits, _) in &cases {
        let mut node = fleet::node(name, "g4dn.xlarge", "us-east-1a", Market::OnDemand);
        node["status"]["allocatable"] = allocatable.clone();
        (node["status"]["allocatable"]["cpu"], node["status"]["allocatable"]["memory"]) =
            (json!("4"), json!("16Gi"));
        rig.kube.add_nodes([node]).await;
        let spec = json!({"nodeName": name, "containers": [{"name": "a", "image": "i", "resources": {"limits": limits}}]});
        rig.kube
            .create(&rig.kube.in_namespace("v1", "pods"), &json!({"metadata": {"name": name}, "spec": spec}))
            .await;
    }
    let report = report(&rig).await;
    for (name, .., share) in cases {
        close(&named(&report["nodes"], name)["utilization"], share);
        close(&named(&report["nodes"], name)["hourly_idle_cost"], 0.526 * (1.0 - 0.7 * share));
    }
}

#[tokio::test]
async fn discounts_are_in_new_fields_and_cover_nodes_in_no_group() {
    let mut world = World::small();
    let nodes = [
        world.launch("od-m5-a", 1),
        world.launch("spot-m5-a", 1),
        vec![fleet::node("loose", "m5.xlarge", "us-east-1b", Market::OnDemand)],
    ];
    let rig = Rig::new(world).await;
    rig.kube.add_nodes(nodes.concat()).await;
    assert!(!rig.run(&["report"]).await.ok().contains("DISCOUNTED"));
    rig.hints(json!({"rules": "- {match: {market: on-demand}, discount: 25%}\n- {match: {name: ^od-}, discount: 50%}"})).await;
    let report = report(&rig).await;
    close(&report["totals"]["hourly_cost"], 0.192 * 2.0 + 0.0712);
    close(&report["totals"]["hourly_discounted_cost"], 0.096 + 0.144 + 0.0712);
    close(&named(&report["groups"], "od-m5-a")["monthly_discounted_cost"], 0.096 * 730.0);
    let text = rig.run(&["report"]).await.ok();
    assert!(
        text.contains("$227.18  cost a month after your discounts") && text.contains("DISCOUNTED/MONTH"),
        "{text}"
    );
}

#[tokio::test]
async fn the_page_leads_with_what_matters_and_reads_when_narrow_and_in_print() {
    let mut world = World::small();
    let mut nodes = world.launch("od-m5-a", 40);
    for (number, node) in nodes.iter_mut().enumerate() {
        node["metadata"]["name"] = json!(format!("ip-10-0-0-{number}.us-east-1.compute.internal"));
    }
    let rig = Rig::new(world).await;
    let mut pod = fleet::pod("1", "1Gi");
    (pod["metadata"]["labels"], pod["spec"]["nodeName"]) =
        (json!({"team": "shop"}), nodes[0]["metadata"]["name"].clone());
    rig.kube.create(&rig.kube.in_namespace("v1", "pods"), &pod).await;
    rig.kube.add_nodes(nodes).await;
    let mut browser = Browser::start().await;
    browser
        .call(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": 700, "height": 1000, "deviceScaleFactor": 1, "mobile": false}),
        )
        .await;
    browser
        .open(&format!(
            "file://{}",
            rig.file("report.html", rig.run(&["report", "-o", "html", "--by-label=team"]).await.ok())
        ))
        .await;
    browser.screenshot("report-narrow.png").await;

    let first =
        "[...document.querySelectorAll('.figure span, h2')].slice(0, 4).map(title => title.textContent)";
    assert_eq!(
        browser.eval(first).await,
        json!([
            "cost a month",
            "cost an hour",
            "cost a month that is idle: room on nodes that no pod requests",
            "By label team"
        ])
    );
    let table = "document.querySelector('[data-key=\"By node\"] table')";
    let sorted = format!(
        "{table}.querySelector('button').click(); [...{table}.rows].slice(10, 12).map(row => row.cells[0].textContent.split('.')[0])"
    );
    assert_eq!(browser.eval(&sorted).await, json!(["ip-10-0-0-9", "ip-10-0-0-10"]));
    let lines = format!(
        "const name = new Range(); name.selectNodeContents({table}.rows[1].cells[0]); [name.getClientRects().length, document.documentElement.scrollWidth]"
    );
    assert_eq!(browser.eval(&lines).await, json!([1, 700]));

    let is_cut = "[...document.querySelectorAll('.scroll')].some(box => box.scrollHeight > box.clientHeight + 1 || box.scrollWidth > box.clientWidth + 1)";
    assert_eq!(browser.eval(is_cut).await, true);
    browser.call("Emulation.setEmulatedMedia", json!({"media": "print"})).await;
    assert_eq!(browser.eval(is_cut).await, false);
}

//! `recommend` on the running clusters. Its JSON is applied here, and simulated on seeds that it has not seen.

use crate::{
    heading, row,
    runs::{Runs, STATIC, Simulator},
    support::{
        advice::{drains, flags, has},
        helper,
    },
};
use serde_json::{Value, json};

/// The snapshot with the advice's `fleet`. The pods of a group that is gone start without a node.
fn with_fleet(mut snapshot: Value, advice: &Value) -> Value {
    let (before, fleet) = (snapshot["inputs"]["groups"].take(), advice["fleet"].as_array().unwrap());
    let (mut kept, gone): (Vec<_>, Vec<_>) = before
        .as_array()
        .unwrap()
        .iter()
        .cloned()
        .partition(|group| fleet.iter().any(|one| one["name"] == group["name"]));
    for instance in gone.iter().flat_map(|group| group["instances"].as_array().unwrap()) {
        snapshot["cluster"]["nodes"].as_object_mut().unwrap().remove(instance["id"].as_str().unwrap());
    }
    for group in &mut kept {
        let types = &fleet.iter().find(|one| one["name"] == group["name"]).unwrap()["instance_types"];
        if std::mem::replace(&mut group["types"], types.clone()) != *types {
            for instance in group["instances"].as_array_mut().unwrap() {
                instance["instance_type"] = types[0].clone();
                snapshot["cluster"]["nodes"][instance["id"].as_str().unwrap()]["instance_type"] =
                    types[0].clone();
            }
        }
    }
    let new = fleet.iter().filter(|one| one["is_new"] == true).map(|one| {
        let purchase = json!({"on_demand_percent": if one["market"] == "spot" { 0 } else { 100 }, "on_demand_choice": "first"});
        json!({"name": one["name"], "zones": one["zones"], "types": one["instance_types"], "purchase": purchase, "desired": 0, "max_size": one["max_size"]})
    });
    snapshot["inputs"]["groups"] = kept.into_iter().chain(new).collect();
    snapshot
}

fn with_groups_drained(mut snapshot: Value, advice: &Value) -> Value {
    let groups = snapshot["inputs"]["groups"].as_array_mut().unwrap().iter_mut();
    let emptied = |group: &mut Value| std::mem::take(group["instances"].as_array_mut().unwrap());
    for instance in Vec::from_iter(groups.filter(|group| drains(advice, &group["name"])).flat_map(emptied)) {
        snapshot["cluster"]["nodes"].as_object_mut().unwrap().remove(instance["id"].as_str().unwrap());
    }
    snapshot
}

/// The only remedy that these clusters can need, beside a second replica, is to remove an annotation.
fn with_workloads_freed(mut snapshot: Value, advice: &Value) -> Value {
    for line in advice["changes"].as_array().unwrap() {
        let is_named = |alike: &&mut Value| {
            line["workloads"].as_array().unwrap().contains(&alike["spec"]["controller"]["workload"])
        };
        for alike in snapshot["cluster"]["pods"].as_array_mut().unwrap().iter_mut().filter(is_named) {
            let replicas = alike["replicas"].as_array_mut().unwrap();
            replicas.extend((replicas.len() == 1).then(|| json!({})));
            alike["spec"]["safe_to_evict"].take();
        }
    }
    snapshot
}

pub async fn run(simulator: &Simulator, clusters: &[Value]) {
    let (mut figures, mut errors) = ([(); 4].map(|()| Vec::new()), Vec::new());
    for (seed, cluster) in clusters.iter().enumerate() {
        let file = simulator.save("today", cluster);
        let advice =
            helper::run(helper::isolated().args(["recommend", "-o", "json", "--from", &file])).await.json();
        let simulated = async |snapshot: &Value, flags: &[String]| -> Runs {
            let flags = Vec::from_iter(flags.iter().map(String::as_str).chain(["--duration=48h"]));
            simulator.run_seeds(&simulator.save("changed", snapshot), 2 * seed..2 * seed + 2, &flags).await
        };
        let (groups, of_autoscaler) = (
            with_groups_drained(with_fleet(cluster.clone(), &advice), &advice),
            vec![format!("--autoscaler-flags={}", flags(&advice, "autoscaler_flags").join(" "))],
        );
        let strategy = match () {
            () if has(&advice, &["consolidate"]) => "consolidation",
            () if has(&advice, &["return-to-spot"]) => "return to spot",
            () if has(&advice, &["run-helper", "drop-tiers"]) => "balanced",
            () => STATIC,
        };
        let (consolidates, returns) = (has(&advice, &["consolidate"]), has(&advice, &["return-to-spot"]));
        let rules = json!({"rules": [{"match": {}, "consolidate": consolidates}, {"match": {}, "returnToSpot": returns}]});
        let hints = vec![format!("--hints={}", simulator.save("rules", &rules))];
        let all_flags = [of_autoscaler.clone(), flags(&advice, "helper_flags"), hints].concat();
        let steps = [
            simulated(cluster, &[]).await.second_day(STATIC),
            simulated(&groups, &[]).await.second_day(STATIC),
            simulated(&groups, &of_autoscaler).await.second_day(STATIC),
            simulated(&with_workloads_freed(groups.clone(), &advice), &all_flags).await.second_day(strategy),
        ];
        let promised =
            advice["monthly_cost_after"].as_f64().unwrap() / advice["monthly_cost"].as_f64().unwrap();
        errors.push(steps[3][0] / steps[0][0] - promised);
        figures
            .iter_mut()
            .zip(steps)
            .for_each(|(all, [bill, risk, evictions])| all.push([bill / steps[0][0], risk, evictions]));
        eprintln!("cluster {seed}: promised {promised:.3}, {steps:.3?}");
    }

    heading("`recommend`, on 20 running clusters", &["Bill", "Risk", "Evictions a day"]);
    let mean = |all: Vec<f64>| all.iter().sum::<f64>() / all.len() as f64;
    for (name, all) in
        ["The static table", "With its groups", "With its autoscaler flags too", "With its whole list"]
            .into_iter()
            .zip(figures)
    {
        let [bill, risk, evictions] = [0, 1, 2].map(|index| mean(all.iter().map(|one| one[index]).collect()));
        row(name, [format!("{bill:.3}"), format!("{:.1}%", risk * 100.0), format!("{evictions:.0}")]);
    }
    let sizes = Vec::from_iter(errors.iter().map(|error| error.abs() * 100.0));
    println!(
        "\nThe bill less the forecast, in points: {:+.1} on average, {:.1} in size, {:.1} at most; within 5 in {} clusters.",
        mean(errors) * 100.0,
        mean(sizes.clone()),
        sizes.iter().copied().fold(0.0, f64::max),
        sizes.iter().filter(|size| **size <= 5.0).count()
    );
}

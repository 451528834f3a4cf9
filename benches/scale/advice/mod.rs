//! Does what `recommend` prints, on the shop and the publisher with the real autoscaler, and holds the bill against the promise.
//!
//! `CASE` may name one of the two, and `SEED` changes which spot types the stand-in for AWS has to spare.

mod owner;

use crate::{
    measure::show,
    shop::run::{fleet, rig_for, scaling_deployments},
    support::{
        cases::{self, PUBLISHER, SHOP},
        kube::OUTPUT,
        machines::Machines,
    },
};
use owner::Owner;
use serde_json::{Value, json};

fn lines(advice: &Value) -> &[Value] {
    advice["changes"].as_array().unwrap()
}

async fn follow(case: &str) {
    let rig = rig_for(case).await;
    let mut machines = Machines::for_real_autoscaler(&rig);
    machines.follows_a_watch = true;
    let story = async {
        cases::open(case, &rig, &machines).await;
        rig.aws.world().spare_capacity_seed =
            Some(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
        if case == SHOP {
            rig.kube.set_data(OUTPUT, json!({"priorities": cases::table()})).await;
            rig.hints(json!({"commitments": "- {hourly: 3.32, discount: 28%}"})).await;
        }
        let mut owner = Owner::new(&rig, &machines).await;
        owner.settle().await;
        let catalog = rig.run(&["snapshot"]).await.json()["inputs"]["catalog"].take();
        let bill = || {
            let all = fleet(&rig, &catalog, |_| true);
            eprintln!("{case}:{}", all.sizes);
            (730.0 * if case == SHOP { all.hourly_with_the_plan() } else { all.hourly }, all.risk() * 100.0)
        };
        let recommend = async |form| rig.run(&["recommend", "-o", form]).await.ok();
        let advice: Value = serde_json::from_str(&recommend("json").await).unwrap();
        owner.groups_file = serde_yaml::from_str(&recommend("eksctl").await).unwrap();
        let (number, (at_first, risk_at_first)) = (|value: &Value| value.as_f64().unwrap(), bill());
        let mut before = at_first;
        for line in lines(&advice) {
            let ended = machines.availability.endings().len();
            owner.follow(line).await;
            let after = bill().0;
            show(
                &format!(
                    "Advice for the {case}, {}: promised and saved; evictions promised and made",
                    line["change"]
                ),
                format!(
                    "${:.0}, ${:.0}; {}, {}",
                    number(&line["monthly_saving"]),
                    before - after,
                    line["evictions_once"],
                    machines.availability.endings().len() - ended
                ),
            );
            before = after;
        }
        let (less, risk) = (|bill: f64| (1.0 - bill / at_first) * 100.0, bill().1);
        show(
            &format!(
                "Advice for the {case}: the bill before; promised and saved; risk before, promised and got"
            ),
            format!(
                "${at_first:.0}; {:.1}%, {:.1}%; {risk_at_first:.1}%, {:.1}%, {risk:.1}%",
                less(number(&advice["monthly_cost_after"])),
                less(before),
                number(&advice["risk_after"]) * 100.0
            ),
        );
        let again: Value = serde_json::from_str(&recommend("json").await).unwrap();
        let summary = |line: &Value| format!("${:.0} {}", number(&line["monthly_saving"]), line["change"]);
        show(
            &format!("Advice for the {case}: the lines of a second run"),
            format!("{:?}", Vec::from_iter(lines(&again).iter().map(summary))),
        );
        // An emptied group could fill again once the load has fallen and returned.
        let scaling = scaling_deployments(&rig).await;
        for phase in 0..2 {
            for (path, replicas) in &scaling {
                rig.kube.patch(path, &json!({"spec": {"replicas": replicas[phase]}})).await;
            }
            owner.settle().await;
        }
        show(
            &format!("Advice for the {case}: saved after a night and a day"),
            format!("{:.1}%", less(bill().0)),
        );
    };
    machines.during(story).await;
}

pub async fn run() {
    if std::env::var_os("AUTOSCALER").is_none() {
        return show("Advice", "not run: set AUTOSCALER to a cluster-autoscaler binary");
    }
    let wanted = [SHOP, PUBLISHER]
        .into_iter()
        .filter(|case| std::env::var("CASE").ok().is_none_or(|own| own == *case));
    futures::future::join_all(wanted.map(follow)).await;
}

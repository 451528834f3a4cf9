//! One run: the shop's larger Deployments go to 40% and back, twice. The second night and day are measured.

use super::advice;
use crate::support::{
    autoscaler::Real,
    availability::Ending,
    cases,
    control_plane::ControlPlane,
    ensure,
    kube::{HINTS, OUTPUT},
    kubelet::is_ready,
    machines::{Machines, is_isolated, items},
    rig::Rig,
    within,
};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

/// Several times the autoscaler's waits, which are shortened to a few seconds.
const AT_REST: Duration = Duration::from_secs(30);
const AT_REST_WITH_MOVES: Duration = Duration::from_secs(45);
/// Together they are as long as two of the helper's hours.
const MOST_FURTHER_RESTS: usize = 11;
/// The helper's waits, shortened too.
pub const MOVE_FLAGS: [&str; 3] =
    ["--return-after=30s", "--return-timeout=40s", "--asg-discoverer-refresh-interval=3s"];
pub const AUTOSCALER_FLAGS: [&str; 5] = [
    "--skip-nodes-with-local-storage=false",
    "--skip-nodes-with-system-pods=false",
    "--scale-down-unneeded-time=8s",
    "--scale-down-delay-after-add=8s",
    "--node-delete-delay-after-taint=1s",
];

pub struct Strategy {
    pub name: &'static str,
    /// `None` for the one that does what `recommend` says.
    pub simulated_as: Option<&'static str>,
    /// `None` where the helper does not run.
    pub helper_flags: Option<&'static [&'static str]>,
    /// The shop's pods have no readiness probes, so its StatefulSets keep their nodes unless they are given some.
    pub adds_probes: bool,
}

/// Some of the groups, at list prices.
pub struct Fleet {
    pub hourly: f64,
    hourly_on_demand: f64,
    /// How many nodes each group has, in words.
    pub sizes: String,
    units: f64,
    units_at_risk: f64,
    spot_units: f64,
}

pub struct Run {
    /// Taken before anything changed, with the hourly bill of the groups that scale.
    pub snapshot: Value,
    pub as_found: f64,
    pub night: Fleet,
    pub day: Fleet,
    /// Of all groups, by night and by day.
    pub whole: [Fleet; 2],
    /// The share of the bill that `recommend` said would be left.
    pub promised: Option<f64>,
    pub evictions: usize,
    /// Finished and undone, in the second night and day.
    pub moves: [usize; 2],
    /// The pods whose eviction by a move, in the whole run, left their workloads with fewer serving pods than moves promise.
    pub too_few_ready: Vec<String>,
}

impl Run {
    pub fn bill(&self) -> f64 {
        (self.night.hourly + self.day.hourly) / 2.0
    }

    /// After the Savings Plan.
    pub fn whole_bill(&self) -> f64 {
        let saved = |fleet: &Fleet| fleet.hourly_on_demand.min(3.32 / 0.72) - 3.32;
        self.whole.iter().map(|fleet| fleet.hourly - saved(fleet)).sum::<f64>() / 2.0
    }

    pub fn whole_risk(&self) -> f64 {
        self.whole.iter().map(|fleet| fleet.units_at_risk).sum::<f64>()
            / self.whole.iter().map(|fleet| fleet.units).sum::<f64>()
    }

    pub fn spot_share(&self) -> f64 {
        (self.night.spot_units + self.day.spot_units) / (self.night.units + self.day.units)
    }

    pub fn risk(&self) -> f64 {
        (self.night.units_at_risk + self.day.units_at_risk) / (self.night.units + self.day.units)
    }
}

fn scales(group: &str) -> bool {
    group.starts_with("eks-spot-") || group.starts_with("eks-od-fallback")
}

/// From what the stand-in for AWS has running. Only the prices are the helper's.
fn fleet(rig: &Rig, catalog: &Value, is_counted: fn(&str) -> bool) -> Fleet {
    let mut fleet = Fleet {
        sizes: String::new(),
        hourly: 0.0,
        hourly_on_demand: 0.0,
        units: 0.0,
        units_at_risk: 0.0,
        spot_units: 0.0,
    };
    for group in &rig.aws.world().groups {
        let name = group["AutoScalingGroupName"].as_str().unwrap();
        let is_spot = name.contains("spot");
        let instances = group["Instances"].as_array().unwrap();
        if instances.is_empty() || !is_counted(name) {
            continue;
        }
        fleet.sizes +=
            &format!(" {} {}", instances.len(), name["eks-".len()..].split("-2025").next().unwrap());
        for instance in instances {
            let [name, zone] =
                ["InstanceType", "AvailabilityZone"].map(|field| instance[field].as_str().unwrap());
            let (spec, number) = (&catalog["specs"][name], |value: &Value| value.as_f64().unwrap());
            let units = number(&spec["vcpus"]) + number(&spec["memory_gib"]) / 8.0;
            fleet.units += units;
            if is_spot {
                let band = number(&catalog["advisor"]["ratings"]["linux"][name]["band"]) as usize;
                fleet.hourly += number(&catalog["spot_prices"]["linux"][name][zone]);
                fleet.spot_units += units;
                fleet.units_at_risk += units * [0.025, 0.075, 0.125, 0.175, 0.25][band];
            } else {
                let price = number(&catalog["on_demand_prices"]["linux"][name]);
                (fleet.hourly, fleet.hourly_on_demand) =
                    (fleet.hourly + price, fleet.hourly_on_demand + price);
            }
        }
    }
    fleet
}

/// Gives the path of each Deployment that scales, and its replicas by night and by day. An HPA states those for `simulate`.
async fn scaling_deployments(rig: &Rig) -> Vec<(String, [u64; 2])> {
    let mut scaling = Vec::new();
    for deployment in items(&rig.kube, "/apis/apps/v1/deployments").await {
        let [namespace, name] =
            ["namespace", "name"].map(|field| deployment["metadata"][field].as_str().unwrap());
        let day = deployment["spec"]["replicas"].as_u64().unwrap();
        let night =
            if day > 5 && name != "runner" { ((day as f64 * 0.4).round() as u64).max(3) } else { day };
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        let hpa = json!({"metadata": {"name": name}, "spec": {"scaleTargetRef": target, "minReplicas": night, "maxReplicas": day}});
        rig.kube
            .create(&format!("/apis/autoscaling/v1/namespaces/{namespace}/horizontalpodautoscalers"), &hpa)
            .await;
        scaling.extend(
            (night < day)
                .then(|| (format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}"), [night, day])),
        );
    }
    scaling
}

/// Waits until every pod is Ready, and no pod or node has come or gone for a while.
pub async fn settle(rig: &Rig, machines: &Machines<'_>, at_rest: Duration) {
    let (mut last, mut since) = (Default::default(), Instant::now());
    within(Duration::from_secs(900), "the shop to settle", async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let sizes =
            Vec::from_iter(rig.aws.world().groups.iter().map(|group| group["DesiredCapacity"].clone()));
        let unready = Vec::from_iter(
            machines
                .availability
                .pods(|pod| !is_ready(pod))
                .iter()
                .map(|pod| pod["metadata"]["name"].clone()),
        );
        let now = (sizes, machines.availability.endings().len());
        if now != last || !unready.is_empty() || machines.availability.count(is_isolated) > 0 {
            (last, since) = (now, Instant::now());
        }
        ensure(since.elapsed() > at_rest, unready)
    })
    .await;
}

pub fn print_why_nodes_stay(nodes: &Value, is_meant: impl Fn(&str) -> bool) {
    for node in
        nodes.as_array().into_iter().flatten().filter(|node| is_meant(node["group"].as_str().unwrap()))
    {
        eprintln!("  {:.22} stays: {}", node["group"].as_str().unwrap(), node["blocked_by"]);
    }
}

pub async fn day_and_night(strategy: &Strategy) -> Run {
    let mut world = cases::world(cases::SHOP);
    cases::add_region(&mut world);
    let mut rig = Rig::on(ControlPlane::start(false).await, "kube-system", world).await;
    rig.plane().start_workers();
    let mut machines = Machines::for_real_autoscaler(&rig);
    machines.follows_a_watch = true;
    let story = async {
        let add_probe = |object: &mut Value| {
            if strategy.adds_probes && object["kind"] == "StatefulSet" {
                object["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] =
                    json!({"tcpSocket": {"port": 80}});
            }
        };
        cases::open_edited(cases::SHOP, &rig, &machines, add_probe).await;
        let scaling = scaling_deployments(&rig).await;
        rig.kube.set_data(OUTPUT, json!({"priorities": cases::table()})).await;
        let placeholders = crate::moves::prepare_for_placeholders(&rig).await;
        rig.hints(json!({"rules": "- {match: {}, consolidate: true}", "tiers": cases::table(), "commitments": "- {hourly: 3.32, discount: 28%}"})).await;
        let mut snapshot = rig.run(&["snapshot"]).await.json();
        // The stand-in launches a group's first type, where `simulate` would guess at AWS's choice.
        for group in snapshot["inputs"]["groups"].as_array_mut().unwrap() {
            group["purchase"]["spot_choice"] = json!("first");
        }
        let catalog = snapshot["inputs"]["catalog"].clone();
        let as_found = fleet(&rig, &catalog, scales).hourly;
        let advice = match strategy.simulated_as {
            None => Some(advice::begin(&rig, &machines).await),
            Some(_) => None,
        };
        let (mut autoscaler_flags, mut helper_flags) =
            (AUTOSCALER_FLAGS.to_vec(), strategy.helper_flags.map(<[_]>::to_vec));
        if let Some(advice) = &advice {
            autoscaler_flags.extend(advice.autoscaler_flags.iter().map(String::as_str));
            helper_flags =
                advice.helper_flags.as_ref().map(|flags| flags.iter().map(String::as_str).collect());
            rig.kube.set_data(OUTPUT, json!({"priorities": advice.table})).await;
            let tiers = if advice.drops_tiers { "none" } else { &advice.table };
            rig.kube.patch(&rig.kube.config_map_path(HINTS), &json!({"data": {"tiers": tiers}})).await;
        }
        let mut autoscaler = None;
        if let Some(advice) = &advice {
            autoscaler = Some(Real::start(&rig, &autoscaler_flags));
            advice.finish(&rig, &machines).await;
        }
        let moves_nodes = helper_flags.as_ref().is_some_and(|flags| !flags.is_empty());
        let stated = format!("--autoscaler-flags={}", autoscaler_flags.join(" "));
        let helper = match helper_flags.as_deref() {
            Some(flags) => {
                Some(rig.publishing(&[flags, &MOVE_FLAGS, &[&stated, placeholders]].concat()).await.0)
            }
            None => None,
        };
        let log = || helper.as_ref().map(|helper| helper.log()).unwrap_or_default();
        let _autoscaler = autoscaler.unwrap_or_else(|| Real::start(&rig, &autoscaler_flags));
        let wanted = std::cell::RefCell::new(std::collections::HashMap::new());
        let plan = async || match helper.as_ref().filter(|_| moves_nodes) {
            Some(helper) => {
                helper.api().await["controller"]["return_to_spot"]["consolidation"]["nodes"].take()
            }
            None => Value::Null,
        };
        let turn = async |phase: usize| {
            for (path, replicas) in &scaling {
                rig.kube.patch(path, &json!({"spec": {"replicas": replicas[phase]}})).await;
            }
            settle(&rig, &machines, if moves_nodes { AT_REST_WITH_MOVES } else { AT_REST }).await;
            // A real night is far longer than the hour for which the helper leaves a node alone after a move or an undo.
            for _ in 0..MOST_FURTHER_RESTS {
                let plan = plan().await.to_string();
                if plan.contains("has been moved") || plan.contains("left alone until") {
                    settle(&rig, &machines, AT_REST_WITH_MOVES).await;
                }
            }
            for kind in ["deployments", "statefulsets"] {
                let size = |one: Value| {
                    (
                        one["metadata"]["name"].as_str().unwrap().to_owned(),
                        one["spec"]["replicas"].as_u64().unwrap() as usize,
                    )
                };
                let all = items(&rig.kube, &format!("/apis/apps/v1/{kind}")).await;
                wanted.borrow_mut().extend(all.into_iter().map(size));
            }
            let whole = fleet(&rig, &catalog, |_| true);
            eprintln!("{}, {}:{}", strategy.name, ["night", "day"][phase], whole.sizes);
            print_why_nodes_stay(&plan().await, scales);
            (fleet(&rig, &catalog, scales), whole)
        };
        let counts = || {
            let (evicted, log) =
                (machines.availability.endings().iter().filter(|one| one.was_evicted).count(), log());
            [evicted, log.matches("is gone").count(), log.matches("was undone after").count()]
        };
        let breaks_the_rule = |one: &&Ending| {
            let wanted = wanted.borrow().get(&one.app).copied().unwrap_or(0);
            one.app != "overprovisioning" && one.breaks_a_promise(&log(), wanted)
        };
        let (mut too_few_ready, mut judged, mut fleets, mut before) = (Vec::new(), 0, Vec::new(), [0; 3]);
        for number in 0..4 {
            before = if number == 2 { counts() } else { before };
            fleets.push(turn(number % 2).await);
            let endings = machines.availability.endings();
            too_few_ready.extend(endings[judged..].iter().filter(breaks_the_rule).map(|one| one.pod.clone()));
            judged = endings.len();
        }
        log()
            .lines()
            .filter(|line| line.contains("was undone after") || line.contains("WARN"))
            .for_each(|line| eprintln!("{line}"));
        let ([evictions, finished, undone], (day, whole_day), (night, whole_night)) = (
            std::array::from_fn(|index| counts()[index] - before[index]),
            fleets.remove(3),
            fleets.remove(2),
        );
        Run {
            snapshot,
            as_found,
            night,
            day,
            whole: [whole_night, whole_day],
            promised: advice.as_ref().map(|advice| advice.promised),
            evictions,
            moves: [finished, undone],
            too_few_ready,
        }
    };
    machines.during(story).await
}

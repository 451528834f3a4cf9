//! `make quality`: the bill for the same pods under each strategy, on recorded prices.
//!
//! An argument picks one part: `bill`, `risk`, `scenarios`, `dry`, `estimate`, `consolidation`, `speed`, or `tuning` for the prices that the
//! defaults were tuned on. Scoring flags given as arguments are compared as `yours`.

mod clusters;
mod fleets;
mod periods;
mod runs;
#[allow(dead_code, reason = "this benchmark uses a part of what the tests do")]
#[path = "../../tests/it/support/mod.rs"]
mod support;

use fleets::Kind;
use periods::Period;
use runs::{Runs, STATIC, Simulator};
use serde_json::{Value, json};

const FLEETS: u64 = 40;
const MIXES: [&str; 4] = ["compute", "general", "memory", "all"];
/// With these, the scorer always takes the group that it finds cheapest for the pods.
const CHEAPEST: [&str; 4] = [
    "--malus-for-probability=0",
    "--malus-for-nodes-distribution=0",
    "--malus-for-nodes-distribution-az-only=0",
    "--tier-width=0",
];

/// A name, and its fleets.
type Case = (String, Vec<Value>);

fn fleets(period: &Period, kind: Kind) -> Vec<Value> {
    (0..FLEETS).map(|seed| fleets::draw(period, kind, seed)).collect()
}

fn cases(periods: &[(&str, Period)]) -> Vec<Case> {
    let kinds = [("single-type", Kind::SingleType), ("multi-type", Kind::MultiType)];
    periods
        .iter()
        .flat_map(|(prices, period)| {
            kinds.map(|(name, kind)| (format!("{prices}, {name}"), fleets(period, kind)))
        })
        .collect()
}

fn heading(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len()));
}

fn row(name: &str, cells: impl IntoIterator<Item = String>) {
    println!("| {name} | {} |", Vec::from_iter(cells).join(" | "));
}

/// The runs of each case, and last all of them together.
async fn by_case(simulator: &Simulator, cases: &[Case], flags: &[&str]) -> Vec<Runs> {
    let mut all = Vec::new();
    for (_, fleets) in cases {
        all.push(simulator.run(fleets, &MIXES, flags).await);
    }
    all.push(Runs::joined(&all));
    all
}

async fn bill(simulator: &Simulator, title: &str, cases: &[Case], own_flags: &[&str]) {
    let seeing = by_case(simulator, cases, &CHEAPEST).await;
    let blind = by_case(simulator, cases, &["--watch-pods=false"]).await;
    heading(title, &Vec::from_iter(cases.iter().map(|(name, _)| name.as_str()).chain(["All"])));
    for (name, runs, strategy) in [
        ("Bill: `balanced`", &seeing, "balanced"),
        ("Bill: `balanced` without pods", &blind, "balanced"),
        ("Bill: always the cheapest group", &seeing, "yours"),
        ("Bill: `classic`", &seeing, "classic"),
        ("Bill: least-waste alone", &seeing, "least-waste alone"),
    ] {
        row(name, runs.iter().map(|runs| runs.bill(strategy)));
    }
    for (name, field) in
        [("Risk", "monthly_risk"), ("Largest pool", "largest_pool"), ("Largest zone", "largest_zone")]
    {
        row(
            &format!("{name}: `balanced` (static)"),
            seeing
                .iter()
                .map(|runs| format!("{} ({})", runs.percent("balanced", field), runs.percent(STATIC, field))),
        );
    }
    if !own_flags.is_empty() {
        let own = by_case(simulator, cases, own_flags).await;
        row(
            "Yours: bill, risk",
            own.iter()
                .map(|runs| format!("{}, {}", runs.bill("yours"), runs.percent("yours", "monthly_risk"))),
        );
    }
}

async fn risk(simulator: &Simulator, cases: &[Case]) {
    heading("What a band of risk is worth", &["Bill, 2022", "Risk, 2022", "Bill, 2025", "Risk, 2025"]);
    for points in ["0", "150"] {
        let runs = by_case(simulator, cases, &[&format!("--malus-for-probability={points}")]).await;
        let years: Vec<_> = runs.chunks_exact(2).map(Runs::joined).collect();
        let others = [("the default", "balanced"), ("static", STATIC)].into_iter().filter(|_| points == "0");
        for (name, strategy) in [(points, "yours")].into_iter().chain(others) {
            row(
                name,
                years.iter().flat_map(|runs| [runs.bill(strategy), runs.percent(strategy, "monthly_risk")]),
            );
        }
    }
}

async fn scenarios(simulator: &Simulator) {
    let history = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&history, periods::history_after_2021()).unwrap();
    let recent = Period::of_2022("us-east-1");
    heading(
        "Other scenarios, with all pods together",
        &["Bill: `balanced`", "Bill: `classic`", "Mean wait: `balanced`", "Mean wait: static"],
    );
    let cells = |runs: &Runs| {
        let waits =
            ["balanced", STATIC].map(|strategy| format!("{:.0} s", runs.mean(strategy, "mean_wait_seconds")));
        [runs.bill("balanced"), runs.bill("classic")].into_iter().chain(waits)
    };
    for (name, fleets, flags) in [
        (
            "Small pods trickle in for a day; sizes up to 24xlarge; 2022",
            fleets(&recent, Kind::EverySize),
            ["--scenario=trickle", "--duration=24h"],
        ),
        (
            "600 nodes; single-type; 2022",
            fleets(&recent, Kind::SingleType),
            ["--nodes=600", "--duration=12h"],
        ),
        ("30 nodes; single-type; 2022", fleets(&recent, Kind::SingleType), ["--nodes=30", "--duration=12h"]),
        (
            "A week on the recorded prices of April 2021; single-type",
            fleets(&Period::of_2021(), Kind::SingleType),
            [&format!("--price-history={}", history.path().display()), "--duration=168h"],
        ),
    ] {
        let runs = simulator.run(&fleets, &["all"], &flags).await;
        row(name, cells(&runs));
    }
    for (kind, fleets) in
        [("single-type", fleets(&recent, Kind::SingleType)), ("multi-type", fleets(&recent, Kind::MultiType))]
    {
        for mix in ["anti-affinity", "zone-spread"] {
            let runs = simulator.run(&fleets, &[mix], &[]).await;
            row(&format!("Half of the pods with {mix}; {kind}; 2022"), cells(&runs));
        }
    }
}

async fn estimate(simulator: &Simulator, cases: &[Case]) {
    heading(
        "The estimated saving against the true one",
        &["True saving", "Estimate", "Mean error", "Right sign"],
    );
    let runs = by_case(simulator, cases, &[]).await;
    for (name, runs) in cases.iter().map(|(name, _)| name.as_str()).chain(["All"]).zip(&runs) {
        row(name, runs.estimate("balanced"));
    }
    row("All, under `classic`", runs.last().unwrap().estimate("classic"));
}

/// What the breaker costs where spot is only partly dry.
async fn dry(simulator: &Simulator) {
    let recent = Period::of_2022("us-east-1");
    let traces = format!(
        "--availability={}",
        support::recorded("spot-availability-traces-2022-2023.jsonl.gz").display()
    );
    heading(
        "The breaker, 2022: bill and mean wait over half a day, and the median wait for on-demand when all spot is dry",
        &[
            "30% dry; single-type",
            "Traces; single-type",
            "Traces; multi-type",
            "Two dry hours; single-type",
            "All dry",
        ],
    );
    let (single, multi) = (fleets(&recent, Kind::SingleType), fleets(&recent, Kind::MultiType));
    let settings =
        ["--breaker-threshold=3", "--breaker-threshold=4", "--breaker-threshold=6", "--breaker-threshold=0"];
    for (index, setting) in settings.into_iter().enumerate() {
        let mut partly_dry = Vec::new();
        for (fleets, dryness) in [
            (&single, "--dry-percent=30"),
            (&single, &traces),
            (&multi, &traces),
            (&single, "--daily-drought=2h"),
        ] {
            partly_dry.push(simulator.run(fleets, &["all"], &[dryness, setting]).await);
        }
        let all_dry = simulator.run(&single, &["all"], &["--scenario=dry-spot", setting]).await;
        let rows = if index == 0 {
            vec![("Static", STATIC), ("The default", "balanced")]
        } else {
            vec![(setting, "yours")]
        };
        for (name, strategy) in rows {
            let cell = |runs: &Runs| {
                format!("{}, {:.0} s", runs.bill(strategy), runs.mean(strategy, "mean_wait_seconds"))
            };
            let wait = all_dry.median(strategy, "first_on_demand_try_seconds");
            let wait = wait.map_or("over 20 minutes".to_owned(), |seconds| format!("{seconds:.0} s"));
            row(name, partly_dry.iter().map(cell).chain([wait]));
        }
    }
}

/// Twenty running clusters with constraints, half at each year's prices.
fn running_clusters(simulator: &Simulator) -> Vec<Value> {
    let periods = [Period::of_2022("us-east-1"), Period::of_2025("us-east-1")];
    let cluster = |(seed, period): (u64, &Period)| {
        let fleet = fleets::in_its_region(fleets::draw(period, Kind::MultiType, seed), period);
        clusters::draw(fleet, &simulator.defaults, 60, &[250, 500, 1000, 1500], seed)
    };
    (0..20).zip(periods.iter().cycle()).map(cluster).collect()
}

async fn consolidation(simulator: &Simulator) {
    let save = |(seed, snapshot)| simulator.save(&format!("running-{seed}"), &snapshot);
    let files = Vec::from_iter(running_clusters(simulator).into_iter().enumerate().map(save));
    heading(
        "Consolidation, on 20 running clusters for three days",
        &["Bill", "Risk", "Evictions a day", "Moves finished; undone"],
    );
    let rule = simulator.save("consolidate", &json!({"rules": [{"match": {}, "consolidate": true}]}));
    let moving = ["--hints", &rule, "--consolidate", "--restart-single-replicas"];
    let usual = simulator.run_files(&files, &moving).await;
    let show = |name: &str, runs: &Runs, strategy: &str| {
        let evictions = format!("{:.0}", runs.mean(strategy, "evictions") / 3.0);
        row(
            name,
            [
                runs.bill_against(strategy, &usual),
                runs.percent(strategy, "monthly_risk"),
                evictions,
                runs.moves(strategy),
            ],
        );
    };
    show("The static table", &usual, STATIC);
    show("Off", &usual, "balanced");
    show("On", &usual, "consolidation");
    show("On, without single replicas", &simulator.run_files(&files, &moving[..3]).await, "consolidation");
    for threshold in ["0.7", "0.85"] {
        let flag = format!("--autoscaler-flags=--scale-down-utilization-threshold={threshold}");
        let runs = simulator.run_files(&files, &[&moving[..], &[&flag]].concat()).await;
        show(&format!("Off, with the threshold at {threshold}"), &runs, "balanced");
        show(&format!("On, with the threshold at {threshold}"), &runs, "consolidation");
    }
}

async fn speed(simulator: &Simulator) {
    let period = Period::of_2022("us-east-1");
    let fleet = fleets::in_its_region(fleets::draw(&period, Kind::MultiType, 1), &period);
    let snapshot = clusters::draw(fleet, &simulator.defaults, 1000, &[100, 250, 500, 1000], 1);
    let file = simulator.save("large", &snapshot);

    let crowded = simulator.save("crowded", &shop_with_more_pods(300));

    heading(
        &format!("LARGE has {}, and CROWDED is the shop with 3,000 more pods", clusters::size(&snapshot)),
        &["Time", "CPU time"],
    );
    for args in [
        &["simulate", "--swing=30%", "--duration=24h", "--from", &file][..],
        &["recommend", "--from", &file],
        &["recommend", "--demo"],
        &["recommend", "--demo", "--swing=40-100"],
        &["recommend", "--from", &crowded],
    ] {
        let (started, cpu_before) = (std::time::Instant::now(), cpu_seconds_of_children());
        support::helper::run(support::helper::isolated().args(args)).await.ok();
        row(
            &format!("`{}`", args.join(" ").replace(&file, "LARGE").replace(&crowded, "CROWDED")),
            [format!("{:.1?}", started.elapsed()), format!("{:.1}s", cpu_seconds_of_children() - cpu_before)],
        );
    }
}

/// Linux counts these in hundredths of a second.
fn cpu_seconds_of_children() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let after_the_name = stat.rsplit_once(')').unwrap().1.split_whitespace();
    after_the_name.skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// With further Deployments of ten tiny pods on its untainted nodes, which get the pod slots for them.
fn shop_with_more_pods(deployments: usize) -> Value {
    let shop = support::read_maybe_gzipped(&support::repo("src/inputs/snapshot/shop.json.gz"));
    let mut shop: Value = serde_json::from_str(&shop.replace(r#""pods":58"#, r#""pods":250"#)).unwrap();
    let nodes = shop["cluster"]["nodes"].as_object().unwrap().iter();
    let untainted = Vec::from_iter(
        nodes.filter(|(_, node)| node["offer"]["taints"] == json!([])).map(|(name, _)| name.clone()),
    );
    let (all, mut nodes) = (shop["cluster"]["pods"].as_array_mut().unwrap(), untainted.iter().cycle());
    for id in 0..deployments {
        let workload = json!({"namespace": "tiny", "kind": "Deployment", "name": format!("tiny-{id}")});
        let controller = json!({"kind": "replicated", "id": id, "workload": workload});
        let spec =
            json!({"controller": controller, "shape": {"requests": {"millicpu": 2, "mib": 8, "pods": 1}}});
        let replicas = Vec::from_iter(nodes.by_ref().take(10).map(|node| json!({"node": node})));
        all.push(json!({"namespace": "tiny", "spec": spec, "replicas": replicas}));
    }
    shop
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let (flags, parts): (Vec<&str>, Vec<&str>) =
        args.iter().map(String::as_str).partition(|arg| arg.starts_with('-'));
    let wanted = |part: &str| parts.is_empty() || parts.contains(&part);
    let simulator = Simulator::new().await;
    println!("Simulated. Means over {FLEETS} fleets; a bill is a multiple of the static spot-first table's.");

    let reported = cases(&[("2022", Period::of_2022("us-east-1")), ("2025", Period::of_2025("us-east-1"))]);
    if wanted("bill") {
        bill(&simulator, "us-east-1", &reported, &flags).await;
    }
    if wanted("risk") {
        risk(&simulator, &reported).await;
    }
    if wanted("scenarios") {
        scenarios(&simulator).await;
    }
    if wanted("dry") {
        dry(&simulator).await;
    }
    if wanted("estimate") {
        estimate(&simulator, &reported).await;
    }
    if wanted("consolidation") {
        consolidation(&simulator).await;
    }
    if wanted("speed") {
        speed(&simulator).await;
    }
    if parts.contains(&"tuning") {
        let periods = [
            ("us-east-1 2021", Period::of_2021()),
            ("eu-west-1 2022", Period::of_2022("eu-west-1")),
            ("eu-west-1 2025", Period::of_2025("eu-west-1")),
        ];
        bill(&simulator, "The prices that the defaults were tuned on", &cases(&periods), &flags).await;
    }
}

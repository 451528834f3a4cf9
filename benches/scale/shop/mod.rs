//! The shop's day and night, with the real scheduler and the real autoscaler, and `simulate` held against that.
//!
//! `SHOP` may name some of the strategies, with commas between them.

pub mod run;

use crate::{measure::show, support::helper};
use run::{Run, Strategy};
use serde_json::Value;

/// Runs differ by about 7%.
const RUNS: usize = 3;
/// For each run's snapshot.
const SEEDS: usize = 2;

const TABLE: Strategy =
    Strategy { name: "table", simulated_as: "original table", helper_flags: None, adds_probes: false };
const CONSOLIDATION: Strategy = Strategy {
    name: "consolidation",
    simulated_as: "consolidation",
    helper_flags: Some(&["--consolidate", "--restart-single-replicas"]),
    ..TABLE
};
const STRATEGIES: [Strategy; 4] = [
    TABLE,
    Strategy { name: "helper", simulated_as: "yours", helper_flags: Some(&[]), ..TABLE },
    CONSOLIDATION,
    Strategy { name: "probes", adds_probes: true, ..CONSOLIDATION },
];

fn mean(runs: &[Run], figure: impl Fn(&Run) -> f64) -> f64 {
    runs.iter().map(figure).sum::<f64>() / runs.len() as f64
}

fn each(runs: &[Run], figure: impl Fn(&Run) -> String) -> String {
    Vec::from_iter(runs.iter().map(figure)).join(", ")
}

/// The second day's mean bill for the groups that scale, and its evictions.
async fn simulated(run: &Run, seed: usize, ramp: &str, strategy: &Strategy) -> (f64, f64) {
    const DAY: u64 = 24 * 3600;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, run.snapshot.to_string()).unwrap();
    let mut command = helper::isolated();
    command.args([
        "simulate",
        "-o",
        "json",
        "--swing=40-100",
        "--duration=48h",
        ramp,
        &format!("--seed={seed}"),
        "--from",
    ]);
    let comparison =
        helper::run(command.arg(file.path()).args(strategy.helper_flags.unwrap_or_default())).await.json();
    let outcome = comparison["strategies"]
        .as_array()
        .unwrap()
        .iter()
        .find(|one| one["name"] == strategy.simulated_as)
        .unwrap();
    let second_day = Vec::from_iter(
        outcome["timeline"].as_array().unwrap().iter().filter(|one| one["at_seconds"].as_u64() >= Some(DAY)),
    );
    let number = |value: &Value| value.as_f64().unwrap();
    let hourly =
        second_day.iter().map(|sample| number(&sample["hourly_cost"])).sum::<f64>() / second_day.len() as f64;
    let fixed = number(&comparison["starting_monthly_cost"]) / 730.0 - run.as_found;
    (hourly - fixed, number(&outcome["evictions"]) - number(&second_day[0]["evictions"]))
}

pub async fn run() {
    if std::env::var_os("AUTOSCALER").is_none() {
        return show("The shop's day and night", "not run: set AUTOSCALER to a cluster-autoscaler binary");
    }
    let (wanted, mut of_table) = (std::env::var("SHOP").ok(), None);
    for strategy in STRATEGIES
        .iter()
        .filter(|one| wanted.as_ref().is_none_or(|names| names.split(',').any(|name| name == one.name)))
    {
        let runs = futures::future::join_all((0..RUNS).map(|_| run::day_and_night(strategy))).await;
        let show = |what: &str, figure: String| show(&format!("Shop, {}: {what}", strategy.name), figure);
        let whole = mean(&runs, Run::whole_bill);
        show(
            "the whole cluster, $/h and risk",
            format!(
                "{whole:.2} ({}), {:.1}%",
                each(&runs, |run| format!("{:.2}", run.whole_bill())),
                mean(&runs, Run::whole_risk) * 100.0
            ),
        );
        show(
            "evictions",
            format!(
                "{:.0} ({})",
                mean(&runs, |run| run.evictions as f64),
                each(&runs, |run| run.evictions.to_string())
            ),
        );
        if runs.iter().any(|run| run.moves != [0, 0]) {
            show(
                "moves finished, undone",
                format!(
                    "{:.1}, {:.1}",
                    mean(&runs, |run| run.moves[0] as f64),
                    mean(&runs, |run| run.moves[1] as f64)
                ),
            );
            show(
                "evictions by moves that left a workload short of more than the rule allows",
                each(&runs, |run| format!("{:?}", run.too_few_ready)),
            );
        }

        let bill = mean(&runs, Run::bill);
        show(
            "night, day and mean, $/h",
            format!(
                "{:.2}, {:.2}, {bill:.2} ({})",
                mean(&runs, |run| run.night.hourly),
                mean(&runs, |run| run.day.hourly),
                each(&runs, |run| format!("{:.2}", run.bill()))
            ),
        );
        match of_table {
            Some(table) => show("the bill over the table's", format!("{:.2}", bill / table)),
            None => of_table = strategy.helper_flags.is_none().then_some(bill),
        }
        let (risk, spot_share) = (mean(&runs, Run::risk) * 100.0, mean(&runs, Run::spot_share));
        show(
            "risk, the share on spot, and its risk",
            format!("{risk:.1}%, {:.0}%, {:.1}%", spot_share * 100.0, risk / spot_share),
        );
        for ramp in ["--ramp=0s", "--ramp=12h"] {
            let (mut forecast, mut evictions) = (0.0, 0.0);
            for (run, seed) in runs.iter().flat_map(|run| (1..=SEEDS).map(move |seed| (run, seed))) {
                let (hourly, evicted) = simulated(run, seed, ramp, strategy).await;
                (forecast, evictions) =
                    (forecast + hourly / (RUNS * SEEDS) as f64, evictions + evicted / (RUNS * SEEDS) as f64);
            }
            show(
                &format!("`simulate {ramp}`: $/h, its error, and evictions"),
                format!("{forecast:.2}, {:+.1}%, {evictions:.0}", (forecast / bill - 1.0) * 100.0),
            );
        }
    }
}

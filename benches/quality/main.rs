//! `make quality`: the fleets that each strategy leads the autoscaler to buy, on recorded prices.
//!
//! Scoring flags given as arguments are compared as `yours`. With `tuning`, only the period that
//! the defaults were tuned on is run.

mod optimum;
mod periods;
#[allow(dead_code, reason = "this benchmark uses a part of what the tests do")]
#[path = "../../tests/it/support/mod.rs"]
mod support;

use futures::{StreamExt, stream};
use periods::{ALL_SIZES, EVERYDAY_SIZES, Fleet, Period};
use serde_json::Value;
use support::helper;

const FLEETS: u64 = 40;

struct Bench {
    dir: tempfile::TempDir,
    defaults: Value,
    flags: Vec<String>,
}

/// One strategy's outcome on each fleet.
struct Outcomes<'a>(Vec<(&'a Fleet, Value)>);

impl Outcomes<'_> {
    fn mean(&self, field: &str) -> f64 {
        self.0.iter().map(|(_, outcome)| outcome[field].as_f64().unwrap()).sum::<f64>() / self.0.len() as f64
    }

    /// In multiples of each fleet's cheapest pool, so that all fleets weigh the same.
    fn relative(&self, field: &str) -> f64 {
        self.0
            .iter()
            .map(|(fleet, outcome)| outcome[field].as_f64().unwrap() / fleet.lowest_unit_price())
            .sum::<f64>()
            / self.0.len() as f64
    }
}

impl Bench {
    async fn simulate<'a>(
        &self,
        fleets: &'a [Fleet],
        with_on_demand: bool,
        scenario: &[&str],
    ) -> Vec<Outcomes<'a>> {
        let run = async |(seed, fleet): (usize, &Fleet)| {
            let path = self.dir.path().join(format!("{seed}.json"));
            std::fs::write(&path, fleet.snapshot(&self.defaults, with_on_demand).to_string()).unwrap();
            let mut command = helper::isolated();
            command
                .args(["simulate", "-o", "json", "--seed", &seed.to_string(), "--from"])
                .arg(path)
                .args(scenario)
                .args(&self.flags);
            helper::run(&mut command).await.json()["strategies"].as_array().unwrap().clone()
        };
        let runs: Vec<_> = stream::iter(fleets.iter().enumerate()).map(run).buffered(2).collect().await;
        (0..runs[0].len())
            .map(|strategy| {
                Outcomes(
                    fleets.iter().zip(&runs).map(|(fleet, run)| (fleet, run[strategy].clone())).collect(),
                )
            })
            .collect()
    }

    async fn compare(&self, title: &str, fleets: &[Fleet], with_on_demand: bool, scenario: &[&str]) {
        let strategies = self.simulate(fleets, with_on_demand, scenario).await;
        let classic = strategies
            .iter()
            .find(|outcomes| outcomes.0[0].1["name"] == "classic")
            .unwrap()
            .relative("cost_per_unit");
        // The optimum is that of a grown fleet at the snapshot's prices.
        let optimum = scenario.contains(&"--duration=0s").then(|| optimum::lowest_cost(fleets));
        println!(
            "\n{title}{}\n",
            optimum.map(|cost| format!("; the optimum costs {cost:.3}")).unwrap_or_default()
        );
        println!(
            "| Strategy | Cost per unit | Against classic | Over optimum | Per requested unit | Risk | Largest pool | Largest zone | Mean wait |"
        );
        println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
        for outcomes in strategies {
            let (name, cost) =
                (outcomes.0[0].1["name"].as_str().unwrap(), outcomes.relative("cost_per_unit"));
            let against = |other: f64| format!("{:+.1}%", (cost / other - 1.0) * 100.0);
            let (classic, gap) = (against(classic), optimum.map_or("-".to_owned(), against));
            let [risk, pool, zone] =
                ["monthly_risk", "largest_pool", "largest_zone"].map(|field| outcomes.mean(field) * 100.0);
            let (requested, wait) =
                (outcomes.relative("cost_per_requested_unit"), outcomes.mean("mean_wait_seconds"));
            println!(
                "| {name} | {cost:.3} | {classic} | {gap} | {requested:.2} | {risk:.2}% | {pool:.1}% | {zone:.1}% | {wait:.0} s |"
            );
        }
    }

    async fn grow(&self, title: &str, fleets: &[Fleet]) {
        for nodes in ["150", "600"] {
            self.compare(
                &format!("{title}, grown to {nodes} nodes"),
                fleets,
                true,
                &["--duration=0s", "--nodes", nodes],
            )
            .await;
        }
    }
}

fn fleets(period: &Period, sizes: &[&str]) -> Vec<Fleet> {
    (0..FLEETS).map(|seed| period.fleet(seed, sizes)).collect()
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (words, flags): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|arg| ["--bench", "tuning"].contains(&&**arg));
    let defaults =
        helper::run(helper::isolated().args(["plan", "--demo", "-o", "json"])).await.json()["settings"]
            .clone();
    let bench = Bench { dir: tempfile::tempdir().unwrap(), defaults, flags };
    println!(
        "Simulated. Means over {FLEETS} fleets; costs are in multiples of each fleet's cheapest pool's price per unit."
    );

    let tuning = fleets(&Period::of_2021(), &EVERYDAY_SIZES);
    bench.grow("Tuning: us-east-1, March 2021", &tuning).await;
    if words.iter().any(|word| word == "tuning") {
        return;
    }
    let held_out = Period::of_2022("us-east-1");
    let everyday = fleets(&held_out, &EVERYDAY_SIZES);
    bench.grow("Held out: us-east-1, July 2022", &everyday).await;
    let europe = Period::of_2022("eu-west-1");
    bench.grow("Held out: eu-west-1, July 2022", &fleets(&europe, &EVERYDAY_SIZES)).await;

    let all_sizes = fleets(&europe, &ALL_SIZES);
    let trickle = ["--scenario=trickle", "--duration=24h"];
    bench
        .compare(
            "Small pods trickling in, types from large to 24xlarge, eu-west-1, July 2022",
            &all_sizes,
            true,
            &trickle,
        )
        .await;
    bench
        .compare("The same with no on-demand group for least-waste to pick", &all_sizes, false, &trickle)
        .await;
    bench
        .compare(
            "A day of changing demand with 30% of pools dry, July 2022",
            &everyday,
            true,
            &["--duration=24h", "--dry-percent=30"],
        )
        .await;

    let history = bench.dir.path().join("history.csv");
    std::fs::write(&history, periods::history_after_2021()).unwrap();
    let following = ["--duration=168h", "--price-history", history.to_str().unwrap()];
    bench
        .compare("A week of changing demand on the recorded prices of April 2021", &tuning, true, &following)
        .await;
}

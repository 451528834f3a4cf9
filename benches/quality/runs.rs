//! Runs `simulate` on many fleets, and averages what it gives.

use crate::support::helper;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

pub const STATIC: &str = "static spot-first";

pub struct Simulator {
    dir: tempfile::TempDir,
    pub defaults: Value,
}

/// The strategies' outcomes in each run.
#[derive(Clone, Default)]
pub struct Runs(Vec<Vec<Value>>);

impl Simulator {
    pub async fn new() -> Self {
        let plan = helper::run(helper::isolated().args(["plan", "--demo", "-o", "json"])).await.json();
        Self { dir: tempfile::tempdir().unwrap(), defaults: plan["settings"].clone() }
    }

    /// Gives the path of the file.
    pub fn save(&self, name: &str, snapshot: &Value) -> String {
        let path = self.dir.path().join(format!("{name}.json"));
        std::fs::write(&path, snapshot.to_string()).unwrap();
        path.display().to_string()
    }

    /// One run for each fleet and each mix of pods.
    pub async fn run(&self, fleets: &[Value], mixes: &[&str], flags: &[&str]) -> Runs {
        let snapshot = |inputs| json!({"version": 1, "settings": self.defaults, "inputs": inputs});
        let files = Vec::from_iter(
            fleets.iter().enumerate().map(|(seed, inputs)| self.save(&seed.to_string(), &snapshot(inputs))),
        );
        let each = files.iter().enumerate().flat_map(|(seed, file)| {
            mixes.iter().map(move |mix| simulate(file, seed, [&["--pod-mix", mix], flags].concat()))
        });
        Runs(stream::iter(each).buffered(2).collect().await)
    }

    /// One run for each snapshot of a running cluster.
    pub async fn run_files(&self, files: &[String], flags: &[&str]) -> Runs {
        let each = files
            .iter()
            .enumerate()
            .map(|(seed, file)| simulate(file, seed, [&["--swing=30%"], flags].concat()));
        Runs(stream::iter(each).buffered(2).collect().await)
    }
}

async fn simulate(file: &str, seed: usize, flags: Vec<&str>) -> Vec<Value> {
    let mut command = helper::isolated();
    command.args(["simulate", "-o", "json", "--seed", &seed.to_string(), "--from", file]).args(flags);
    let mut strategies = helper::run(&mut command).await.json()["strategies"].as_array().unwrap().clone();
    for outcome in &mut strategies {
        // They would take most of the memory.
        _ = (outcome["timeline"].take(), outcome["first_tries"].take());
    }
    strategies
}

impl Runs {
    pub fn joined(all: &[Self]) -> Self {
        Self(all.iter().flat_map(|runs| runs.0.clone()).collect())
    }

    fn values<'a>(&'a self, strategy: &'a str, field: &'a str) -> impl Iterator<Item = Option<f64>> + 'a {
        self.0
            .iter()
            .map(move |run| run.iter().find(|outcome| outcome["name"] == strategy).unwrap()[field].as_f64())
    }

    fn each<'a>(&'a self, strategy: &'a str, field: &'a str) -> impl Iterator<Item = f64> + 'a {
        self.values(strategy, field).map(Option::unwrap)
    }

    /// A run without a value counts as the highest.
    pub fn median(&self, strategy: &str, field: &str) -> Option<f64> {
        let mut known = Vec::from_iter(self.values(strategy, field).flatten());
        known.sort_by(f64::total_cmp);
        known.get(self.0.len() / 2).copied()
    }

    pub fn mean(&self, strategy: &str, field: &str) -> f64 {
        self.each(strategy, field).sum::<f64>() / self.0.len() as f64
    }

    pub fn percent(&self, strategy: &str, field: &str) -> String {
        format!("{:.1}%", self.mean(strategy, field) * 100.0)
    }

    /// The mean true saving, the mean estimate and the mean size of its error, as shares of the static bill, and how often the sign is right.
    pub fn estimate(&self, strategy: &str) -> [String; 4] {
        let bills = self.each(strategy, "monthly_cost").zip(self.each(STATIC, "monthly_cost"));
        let pairs: Vec<_> = bills
            .zip(self.each(strategy, "estimated_monthly_saving"))
            .map(|((own, fixed), estimate)| (1.0 - own / fixed, estimate / fixed))
            .collect();
        let figures: [fn(f64, f64) -> f64; 4] = [
            |truth, _| truth,
            |_, estimate| estimate,
            |truth, estimate| (estimate - truth).abs(),
            |truth, estimate| f64::from(truth * estimate > 0.0),
        ];
        figures.map(|figure| {
            format!(
                "{:.1}%",
                pairs.iter().map(|(truth, estimate)| figure(*truth, *estimate)).sum::<f64>()
                    / pairs.len() as f64
                    * 100.0
            )
        })
    }

    /// The mean of its bill over the static table's, so that all fleets weigh the same.
    pub fn bill(&self, strategy: &str) -> String {
        self.bill_against(strategy, self)
    }

    /// Means of the moves that finished and that were undone.
    pub fn moves(&self, strategy: &str) -> String {
        let tallies = Vec::from_iter(
            self.0
                .iter()
                .flatten()
                .filter(|outcome| outcome["name"] == strategy)
                .map(|outcome| &outcome["returns"]),
        );
        let mean = |field: &str| {
            Some(
                tallies.iter().map(|tally| tally[field].as_f64()).sum::<Option<f64>>()?
                    / tallies.len() as f64,
            )
        };
        mean("finished")
            .zip(mean("undone"))
            .map(|(finished, undone)| format!("{finished:.0}; {undone:.1}"))
            .unwrap_or_default()
    }

    /// The same, against the static table in other runs of the same fleets.
    pub fn bill_against(&self, strategy: &str, others: &Self) -> String {
        let ratios = self
            .each(strategy, "monthly_cost")
            .zip(others.each(STATIC, "monthly_cost"))
            .map(|(own, fixed)| own / fixed);
        format!("{:.3}", ratios.sum::<f64>() / self.0.len() as f64)
    }
}

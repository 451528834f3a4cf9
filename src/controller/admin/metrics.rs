//! Every metric's name and help text. They are built at each scrape, so a removed group's series go with it.

use crate::{
    controller::{leader::Role, overview::Overview},
    model::{Cause, CommitmentUse, GroupName, Isolation, Market, Pod, Ranking, State},
    moves::Step,
    pricing,
    ranking::decision::Decision,
};
pub use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, prometheus_text},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge},
    registry::Registry,
};
use std::{fmt, sync::Arc};
use strum::VariantArray;

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
struct Metric {
    name: &'static str,
    help: &'static str,
    samples: Vec<(Labels, f64)>,
}

#[derive(Debug, Default)]
struct Scrape(Vec<Metric>);

pub fn encode(overview: &Overview) -> Result<String, fmt::Error> {
    let mut scrape = Scrape::default();
    scrape.controller(overview);
    scrape.sources(overview);
    scrape.waits(overview);
    if let Some(decision) = overview.decision() {
        scrape.ranking(&decision.ranking);
        scrape.costs(overview, &decision);
    }
    scrape.journal(overview);
    scrape.move_status(overview);
    let mut registry = Registry::with_prefix("ca_priority_helper");
    registry.register_collector(Box::new(scrape));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}

impl Scrape {
    fn add(
        &mut self,
        name: &'static str,
        help: &'static str,
        samples: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        self.0.push(Metric { name, help, samples: samples.into_iter().collect() });
    }

    fn one(&mut self, name: &'static str, help: &'static str, value: impl Into<f64>) {
        self.add(name, help, [(Vec::new(), value.into())]);
    }

    fn controller(&mut self, overview: &Overview) {
        let (decided, publication) =
            (overview.decided.borrow().clone(), overview.publication.borrow().clone());
        self.add(
            "build_info",
            "Always 1; the label gives the version.",
            [(vec![("version", env!("CARGO_PKG_VERSION").to_owned())], 1.0)],
        );
        self.one("leader", "1 if this process may write the ConfigMap.", overview.role().may_write());
        self.one("dry_run", "1 in a dry run, in which no replica leads.", overview.role() == Role::DryRun);
        self.one("ready", "1 once this process has a ranking.", decided.decision.is_some());
        self.one("in_sync", "1 if the ConfigMap holds this process's latest ranking.", overview.in_sync());
        self.one("writes_total", "Writes of the ConfigMap.", publication.writes as f64);
        self.one(
            "write_errors_total",
            "Writes of the ConfigMap that failed.",
            publication.write_errors as f64,
        );
        self.one(
            "reverts_total",
            "Outside edits and deletions of the published ranking.",
            publication.reverts as f64,
        );
        let last_write =
            publication.changes.front().map_or(0.0, |change| change.time.as_duration().as_secs_f64());
        self.one("last_write_timestamp_seconds", "When this process last wrote, or 0.", last_write);
        self.one("scorings_total", "Runs of the scorer.", decided.scorings as f64);
        self.one(
            "scoring_seconds_total",
            "Time spent scoring and rendering.",
            decided.scoring_time.as_secs_f64(),
        );
        let calls = overview.calls.read().into_iter();
        let calls = calls.map(|((action, outcome), count)| {
            (vec![("action", action.to_string()), ("outcome", outcome.to_owned())], count as f64)
        });
        self.add("aws_calls_total", "AWS calls. The SDK's own retries count as part of one call.", calls);
    }

    fn sources(&mut self, overview: &Overview) {
        let inputs = overview.board.read();
        let each =
            || inputs.health.iter().map(|(source, health)| (vec![("source", source.to_string())], health));
        self.add(
            "source_age_seconds",
            "Time since the source was last read, or since the start; 0 for a live watch.",
            each().map(|(l, h)| (l, h.age().as_secs_f64())),
        );
        self.add(
            "source_up",
            "1 if the last try to read the source succeeded.",
            each().map(|(l, h)| (l, (h.has_loaded && h.error.is_none()).into())),
        );
        self.add(
            "source_stale",
            "1 if the source has been failing for too long.",
            each().map(|(l, h)| (l, h.is_stale().into())),
        );
        self.add(
            "source_errors_total",
            "Failed tries to read the source.",
            each().map(|(l, h)| (l, h.errors as f64)),
        );
        self.one(
            "hint_problems",
            "Problems in the hints ConfigMap.",
            overview
                .decision()
                .map_or(inputs.facts.hints.problems.len(), |one| one.snapshot.hint_problems().len())
                as f64,
        );
    }

    fn waits(&mut self, overview: &Overview) {
        let (inputs, now) = (overview.board.read(), jiff::Timestamp::now());
        let (waits, waiting) = (&inputs.tracker.waits, inputs.tracker.demand(now).waiting);
        self.one("pod_waits_total", "Pods whose wait for a node has ended.", waits.pods as f64);
        self.one("pod_wait_seconds_total", "How long those pods waited, added up.", waits.seconds);
        let oldest = waiting.iter().filter(|pods| !pods.shape.is_placeholder()).map(|pods| pods.since).min();
        let longest = oldest.map_or(0.0, |since| now.duration_since(since).as_secs_f64());
        self.one(
            "longest_pod_wait_seconds",
            "The longest wait of the pods that wait now, up to 20 minutes.",
            longest,
        );
    }

    fn costs(&mut self, overview: &Overview, decision: &Decision) {
        let costs = pricing::by_group_and_market(overview.board.read().nodes(), &decision.snapshot);
        let sample = |((group, market), cost): ((&GroupName, Market), f64)| {
            (vec![("group", group.to_string()), ("market", market.to_string())], cost)
        };
        self.add(
            "hourly_cost_dollars",
            "What the group's nodes cost an hour, after discounts and commitments.",
            costs.into_iter().map(sample),
        );
        let each = |dollars: fn(&CommitmentUse) -> f64| {
            let commitments = decision.ranking.commitments.iter();
            commitments.map(move |one| (vec![("commitment", one.number.to_string())], dollars(one)))
        };
        self.add(
            "commitment_hourly_dollars",
            "What the commitment costs an hour, used or not.",
            each(|one| one.hourly),
        );
        self.add(
            "commitment_unused_hourly_dollars",
            "The part of that which no node uses.",
            each(CommitmentUse::hourly_unused),
        );
    }

    fn journal(&mut self, overview: &Overview) {
        let balance = overview.journal.lock().journal.balance();
        self.one(
            "estimated_saving_dollars",
            "What the ranking has saved against the original table, as an estimate. It can be negative.",
            balance.estimated_saving,
        );
        self.one(
            "estimated_hourly_saving_dollars",
            "The same for an hour, with the nodes that run now.",
            balance.estimated_hourly_saving,
        );
        self.one(
            "fallback_nodes",
            "On-demand nodes that were bought while spot was held, and still run.",
            balance.fallback_nodes as f64,
        );
        self.one(
            "fallback_hourly_extra_dollars",
            "What those cost an hour beyond spot.",
            balance.fallback_hourly_extra_cost,
        );
    }

    fn move_status(&mut self, overview: &Overview) {
        let move_status = overview.move_status.borrow();
        let count = |step: &Step| {
            (vec![("step", step.to_string())], move_status.steps.get(step).copied().unwrap_or(0) as f64)
        };
        self.add("return_steps_total", "Steps that moves have reached.", Step::VARIANTS.iter().map(count));
        self.one("return_evictions_total", "Pods that moves have evicted.", move_status.evictions as f64);
        self.one("returning_nodes", "Nodes that this process is moving.", move_status.moving.len() as f64);
        drop(move_status);
        let (inputs, now) = (overview.board.read(), jiff::Timestamp::now());
        let is_left = |pod: &&Arc<Pod>| {
            let node = pod.node.as_ref().and_then(|name| inputs.nodes.get(&**name));
            let is_attended = |isolation: &Isolation| {
                !isolation.is_overdue(now) && node.is_some_and(|node| node.move_annotation.is_some())
            };
            pod.is_isolated() && !pod.isolation.as_deref().is_some_and(is_attended)
        };
        let left = inputs.running_pods.pods.isolated().iter().filter(is_left);
        self.add(
            "pod_left_outside_replica_set",
            "1 for each pod that a move took out of its ReplicaSet, and has neither evicted nor put back in time.",
            left.map(|pod| (vec![("pod_name", pod.name.to_string())], 1.0)),
        );
    }

    fn ranking(&mut self, ranking: &Ranking) {
        let each = || ranking.groups.iter().map(|group| (vec![("group", group.name.to_string())], group));
        self.add(
            "group_priority",
            "The group's priority, as the autoscaler reads it.",
            each().map(|(l, g)| (l, g.priority as f64)),
        );
        self.add("group_score", "The sum of the group's terms.", each().map(|(l, g)| (l, g.score as f64)));
        self.add("group_nodes", "Nodes in the group.", each().map(|(l, g)| (l, g.nodes as f64)));
        self.add(
            "group_held",
            "1 if a hold demotes the group.",
            each().map(|(l, g)| (l, (g.state == State::Held).into())),
        );
        let terms = each().flat_map(|(labels, group)| {
            let term = move |(name, points): (&str, i64)| {
                ([labels.clone(), vec![("term", name.to_owned())]].concat(), points as f64)
            };
            group.points_by_name().into_iter().map(term)
        });
        self.add("group_term_points", "The points of each of the group's terms.", terms);
        let holds = |cause: Cause| ranking.holds.iter().filter(|hold| hold.cause == cause).count() as f64;
        self.add(
            "holds",
            "Holds in force.",
            Cause::VARIANTS.iter().map(|cause| (vec![("cause", cause.to_string())], holds(*cause))),
        );
        let unreadable = ranking.groups.iter().filter(|group| group.state == State::Unreadable);
        self.one(
            "unreadable_groups",
            "Groups that are ranked last because they cannot be read.",
            unreadable.count() as f64,
        );
        self.one(
            "assumptions",
            "Prices, bands and sizes that are missing.",
            ranking.missing_data().len() as f64,
        );
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for metric in &self.0 {
            // The encoder puts `_total` back on a counter's name.
            let counter = metric.name.strip_suffix("_total");
            let kind = if counter.is_some() { MetricType::Counter } else { MetricType::Gauge };
            let mut family =
                encoder.encode_descriptor(counter.unwrap_or(metric.name), metric.help, None, kind)?;
            for (labels, value) in &metric.samples {
                let sample = family.encode_family(labels)?;
                if counter.is_some() {
                    ConstCounter::new(*value).encode(sample)
                } else {
                    ConstGauge::new(*value).encode(sample)
                }?;
            }
        }
        Ok(())
    }
}

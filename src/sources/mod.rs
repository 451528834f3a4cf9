//! One task for each input. Each keeps its last good value on the board, and signals only a change.
//!
//! So a node's heartbeat costs no scoring, and a slow source holds up no other. An empty or malformed reply is a
//! failure, and a partial listing is never used. If a task dies, the process exits.

mod activities;
mod activity_log;
pub mod advisor;
mod assemble;
pub mod autoscaler_flags;
pub mod autoscaler_status;
mod board;
pub mod commitments;
mod config_maps;
pub mod definitions;
mod derived;
pub mod file;
mod groups;
mod health;
pub mod managed_groups;
pub mod node_prices;
mod nodes;
pub mod past_sizes;
mod pods;
mod poll;
pub mod price_file;
mod prices;
mod published;
pub mod region_types;
mod reservations;
mod running_pods;
pub mod stored_journal;
pub mod tasks;
#[cfg(test)]
mod tests;
mod watch;

pub use assemble::Assembler;
pub use board::{Board, Inputs, Waiting};
pub use config_maps::record_of;
pub use health::FetchError;
pub use poll::backoff;
pub use published::Published;

use crate::model::Preset;
use crate::{
    aws::Aws,
    cluster::{Access, Cluster},
    model::{Settings, Source},
    ranking::record::Discovery,
};
use futures::future::BoxFuture;
use std::time::Duration;
use strum::VariantArray;
use tasks::Tasks;

#[derive(Clone, Debug)]
pub struct SourceConfig {
    pub discovery: Discovery,
    pub output_configmap: String,
    pub advisor: advisor::Location,
    pub on_demand_prices: Option<price_file::PriceFile>,
    pub intervals: Intervals,
    /// How much memory the watch of all pods may take. Only a controller that moves nodes has that watch.
    pub running_pods_mib: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Intervals {
    pub advisor: Duration,
    pub groups: Duration,
    pub prices: Duration,
    pub activities: Duration,
}

impl Intervals {
    /// For a command that reads each source once.
    pub const ONCE: Self = {
        const DAY: Duration = Duration::from_secs(24 * 3600);
        Self { advisor: DAY, groups: DAY, prices: DAY, activities: DAY }
    };
}

pub fn spawn(
    tasks: &mut Tasks,
    aws: &Aws,
    cluster: &Cluster,
    config: &SourceConfig,
    settings: &Settings,
) -> Board {
    let board = Board::default();
    for &source in Source::VARIANTS {
        if let Some(task) = task(source, &board, aws, cluster, config, settings) {
            tasks.spawn(source.into(), task);
        }
    }
    board
}

/// How each source is read. `None` for one that these settings do not use.
fn task(
    source: Source,
    board: &Board,
    aws: &Aws,
    cluster: &Cluster,
    config: &SourceConfig,
    settings: &Settings,
) -> Option<BoxFuture<'static, ()>> {
    let SourceConfig { discovery, intervals, .. } = config;
    let lookback = settings.lookback();
    Some(match source {
        Source::Activities | Source::AutoscalerStatus if !settings.learns_from_failures() => return None,
        Source::Pods if !discovery.watches_pods(settings) => return None,
        Source::Pods => pods::task(board, cluster.watch_unplaced_pods()),
        Source::RunningPods => running_pods::task(board, cluster.watch_pods(), config.running_pods_mib?),
        Source::Groups => {
            poll::task(board, source, groups::Groups::new(aws, &discovery.tags, intervals.groups))
        }
        Source::Eks if settings.preset == Preset::Classic => return None,
        Source::Eks => poll::task(board, source, managed_groups::ManagedGroups::new(aws)),
        Source::Reservations => poll::task(board, source, reservations::Reservations::new(aws)),
        // A command reads them by itself, and a controller that moves no node does without them.
        Source::Commitments if config.running_pods_mib.is_none() => return None,
        Source::Commitments => poll::task(board, source, commitments::Commitments::new(aws, board)),
        Source::Advisor => {
            poll::task(board, source, advisor::Feed::new(&config.advisor, &aws.region, intervals.advisor))
        }
        Source::SpotPrices => {
            poll::task(board, source, prices::Spot::new(aws, intervals.prices, settings.preset))
        }
        Source::InstanceTypes => {
            poll::task(board, source, prices::Sizes::new(aws, intervals.prices, settings.preset))
        }
        Source::OnDemandPrices => match config.on_demand_prices.clone() {
            None => poll::task(board, source, prices::OnDemand::new(aws, intervals.prices, settings.preset)),
            Some(prices) => {
                let region = aws.region.clone();
                let fetch = move || std::future::ready(prices.read(&region));
                let file = poll::Simple {
                    source,
                    interval: intervals.prices,
                    fetch,
                    field: |facts| &mut facts.catalog.on_demand_prices,
                };
                poll::task(board, source, file)
            }
        },
        Source::Activities => {
            poll::task(board, source, activities::Poller::new(aws, intervals.activities, lookback))
        }
        Source::Nodes => nodes::task(board, cluster.watch_nodes()),
        Source::Output => {
            let output = cluster.watch_config_map(Access::WatchOutput, &config.output_configmap);
            config_maps::task(board, source, output, config_maps::read_output)
        }
        Source::Hints => {
            let hints = cluster.watch_config_map(Access::WatchHints, &discovery.hints_configmap);
            config_maps::task(board, source, hints, config_maps::read_hints)
        }
        Source::AutoscalerStatus => {
            let status = cluster.watch_config_map(Access::WatchStatus, &discovery.status_configmap);
            config_maps::task(board, source, status, move |board, status| {
                config_maps::read_status(board, status, lookback)
            })
        }
    })
}

//! One task for each input. Each keeps its last good value on the board, and signals only a change.

mod activities;
mod activity_log;
pub mod advisor;
mod assemble;
pub mod autoscaler_status;
mod board;
mod config_maps;
mod groups;
mod nodes;
mod poll;
pub mod price_file;
mod prices;
pub mod table;
pub mod tasks;
mod watch;

pub use assemble::Assembler;
pub use board::{Board, FetchError, Inputs, PATIENCE};
pub use config_maps::Published;
pub use poll::backoff;
pub use watch::by_name;

use crate::{
    aws::Aws,
    cluster::Cluster,
    model::{Settings, Source},
    ranking::record::Discovery,
};
use std::{path::PathBuf, time::Duration};
use tasks::Tasks;

#[derive(Clone, Debug)]
pub struct SourceConfig {
    pub discovery: Discovery,
    pub output_configmap: String,
    pub advisor: advisor::Location,
    pub on_demand_prices: Option<PathBuf>,
    pub intervals: Intervals,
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
    let SourceConfig { discovery, intervals, .. } = config;
    poll::spawn(tasks, &board, groups::Groups::new(aws, &discovery.tags, intervals.groups));
    poll::spawn(tasks, &board, groups::Reservations::new(aws));
    poll::spawn(tasks, &board, advisor::Feed::new(&config.advisor, &aws.region, intervals.advisor));
    poll::spawn(tasks, &board, prices::Spot::new(aws, intervals.prices));
    poll::spawn(tasks, &board, prices::Sizes::new(aws, intervals.prices));
    match &config.on_demand_prices {
        Some(path) => {
            poll::spawn(tasks, &board, price_file::PriceFile::new(path, &aws.region, intervals.prices))
        }
        None => poll::spawn(tasks, &board, prices::OnDemand::new(aws, intervals.prices)),
    }
    nodes::spawn(tasks, &board, cluster);
    config_maps::spawn(
        tasks,
        &board,
        cluster,
        Source::Output,
        &config.output_configmap,
        config_maps::read_output,
    );
    config_maps::spawn(
        tasks,
        &board,
        cluster,
        Source::Hints,
        &discovery.hints_configmap,
        config_maps::read_hints,
    );
    if settings.learns_from_failures() {
        let lookback = settings.lookback();
        poll::spawn(tasks, &board, activities::Poller::new(aws, intervals.activities, lookback));
        let read = move |board: &Board, status: Option<&_>| config_maps::read_status(board, status, lookback);
        config_maps::spawn(
            tasks,
            &board,
            cluster,
            Source::AutoscalerStatus,
            &discovery.status_configmap,
            read,
        );
    }
    board
}

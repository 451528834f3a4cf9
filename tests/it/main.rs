//! The one integration binary: each file directly under `tests/` would link the AWS SDK again.

mod adoption;
mod chart;
mod cli;
mod commands;
mod consolidation;
mod credentials;
mod demand;
mod discovery;
mod docs;
mod doctor;
mod drain;
mod eks_fleet;
mod failover;
mod failures;
mod fallback;
mod faults;
mod journal;
mod limits;
mod managed_groups;
mod metrics;
mod parity;
mod publishing;
mod real_autoscaler;
mod recommend;
mod recorded;
mod report;
mod report_prices;
mod return_to_spot;
mod safe_moves;
mod shop;
mod status_page;
mod steering;
#[allow(dead_code, reason = "the demo and the benchmarks use the rest")]
mod support;
mod tree;
mod watches;

//! Keeps cluster-autoscaler's priority expander ConfigMap right from live data.
//!
//! ```text
//! aws, cluster ─► sources ─► snapshot ─► score ─► render ─► controller ─► ConfigMap
//!                 (tasks)    (data)      (pure)   (pure)    (when it leads)
//! ```
//!
//! `cli` runs the controller and the read-only commands, which share the same sources and scorer.
//! The command line is the interface; the library exposes only its entry point.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod admin;
mod aws;
mod cli;
mod cluster;
mod controller;
mod decision;
mod doctor;
mod hints;
mod leader;
mod model;
mod numbers;
mod overview;
mod record;
mod render;
mod report;
mod score;
mod simulate;
mod snapshot;
mod sources;
mod table;
mod tasks;
mod text;

pub use cli::run;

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

mod aws;
mod cli;
mod cluster;
mod commands;
mod controller;
mod model;
mod ranking;
mod sources;
mod views;

pub use cli::run;

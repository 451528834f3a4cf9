//! Keeps cluster-autoscaler's priority expander ConfigMap right from live data.
//!
//! Imports point down, and rooms on one line do not import each other. `tests/it/tree.rs` checks that.
//!
//! ```text
//! cli                      flags, reading files, printing
//! controller   commands    decide, publish, lead, serve   |  doctor, report, simulate
//! sources      views       one task for each input        |  terminal and HTML, and their wording
//! aws          cluster     the calls; SDK and kube types stop here
//!                          ---- below this line there is no I/O and no clock ----
//! journal                  what happened, and what it is estimated to have saved
//! moves                    what may be evicted, which nodes are worth moving, and the steps of a move
//! ranking                  hints, snapshot, score, document, decision
//! model                    plain data
//! ```
//!
//! The command line is the interface; the library exposes only its entry point.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod aws;
mod cli;
mod cluster;
mod commands;
mod controller;
mod journal;
mod model;
mod moves;
mod ranking;
mod sources;
mod views;

pub use cli::run;

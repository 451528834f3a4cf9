//! Keeps cluster-autoscaler's priority expander ConfigMap right from live data.
//!
//! Imports point down, and rooms on one line do not import each other. `tests/it/tree.rs` checks that.
//!
//! ```text
//! cli                      flags, reading files, printing
//! controller   commands    decide, publish, lead, serve   |  doctor, report
//! sources      views       one task for each input        |  terminal and HTML, and their wording
//! aws          cluster     the calls; SDK and kube types stop here
//!                          ---- below this line there is no I/O and no clock ----
//! recommendation           what to change: a catalogue of changes, each priced by simulation
//! simulation               a model of a cluster that runs the real ranking and the real moves
//! journal                  what happened, and what it is estimated to have saved
//! moves                    what may be evicted, which nodes are worth moving, and the steps of a move
//! ranking                  scores, holds, and the published document
//! scheduling   pricing     where a pod can run            |  what a node costs
//! inputs                   hints, snapshots and waiting pods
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
mod inputs;
mod journal;
mod model;
mod moves;
mod pricing;
mod ranking;
mod recommendation;
mod scheduling;
mod simulation;
mod sources;
mod views;

pub use cli::run;

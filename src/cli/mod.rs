//! The command line. Exit 0 on success, 1 on a failure or a finding, 2 on wrong usage.

mod controller;
mod doctor;
mod examples;
mod flags;
mod gather;
mod hints_file;
mod history;
mod lint;
mod logging;
mod move_flags;
mod output;
mod plan;
mod pod_flags;
mod recommend;
#[cfg(test)]
mod reference;
mod report;
mod running;
mod scoring_flags;
mod simulate;
mod stop_moves;
mod values;
mod why;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use flags::{ControllerFlags, Shared};
use std::process::ExitCode;

/// Keeps cluster-autoscaler's priority expander ConfigMap right from live data.
///
/// With no command it runs the controller. The commands are read-only.
#[derive(Parser)]
#[command(
    name = "ca-priority-helper",
    version,
    args_conflicts_with_subcommands = true,
    args_override_self = true,
    max_term_width = 100
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    controller: ControllerFlags,
}

#[derive(Subcommand)]
enum Command {
    /// List what to change, with each saving in dollars; start here
    Recommend(recommend::RecommendFlags),
    /// Show the ranking, and the reason for each number
    Plan(plan::PlanFlags),
    /// Print every input as JSON, for the `--from` of `recommend`, `plan`, `lint` and `simulate`
    Snapshot(Shared),
    /// Check a hints file
    Lint(lint::LintFlags),
    /// Check permissions, discovery, and that the autoscaler will follow the ranking
    Doctor(doctor::DoctorFlags),
    /// Compare rankings on a model of the autoscaler
    Simulate(simulate::SimulateFlags),
    /// Show what the cluster costs, what is wasted, and what to change
    Report(report::ReportFlags),
    /// Show the bill over time, and what happened
    History(history::HistoryFlags),
    /// Say why a node was bought, and whether it would move
    Why(why::WhyFlags),
    /// Stop moves for 10 minutes, and wait until those under way are undone
    // It is the chart's, and hidden because every command that users see only reads.
    #[command(hide = true)]
    StopMoves(Shared),
    /// Print a completion script for a shell
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

/// Flags that cannot work together, or one that is missing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// The command ran, and has printed what is wrong.
#[derive(Debug, thiserror::Error)]
#[error("there are findings")]
struct Findings;

/// `-h` shows a command's own flags, and these of the many that all commands share.
const MOST_NEEDED: [&str; 6] =
    ["context", "namespace", "auto-discover-asg-by-tags", "dry-run", "return-to-spot", "consolidate"];

fn only_in_the_long_help(flag: clap::Arg) -> clap::Arg {
    let is_rare =
        flag.get_help_heading().is_some() && flag.get_long().is_some_and(|name| !MOST_NEEDED.contains(&name));
    flag.hide_short_help(is_rare)
}

fn command() -> clap::Command {
    let described = |command: clap::Command| {
        let name = if command.has_subcommands() { "" } else { command.get_name() };
        let examples = examples::of(name).map(clap::builder::StyledStr::from);
        command
            .mut_args(scoring_flags::with_default)
            .mut_args(only_in_the_long_help)
            .after_help(clap::builder::Resettable::from(examples))
    };
    // Every command takes the shared flags, so that one set serves all; `lint` has no use for them.
    let hide_shared = |arg: clap::Arg| {
        let is_shared = arg.get_help_heading().is_some();
        arg.hide(is_shared)
    };
    described(Cli::command())
        .mut_subcommands(described)
        .mut_subcommand("lint", |lint| lint.mut_args(hide_shared))
        .args(flags::klog_args())
}

/// These say how one process runs, and nothing about what it decides.
const OF_ONE_PROCESS: [&str; 4] = ["kubeconfig", "context", "log-format", "v"];

fn is_typed(flag: &clap::Arg, matches: &clap::ArgMatches) -> bool {
    matches.value_source(flag.get_id().as_str()) == Some(clap::parser::ValueSource::CommandLine)
}

/// The command line, and under it the flags of a file that `--hints` names or, for `doctor`, those of this pod's controller.
fn parse() -> anyhow::Result<Cli> {
    let parsed =
        |matches: &clap::ArgMatches| Cli::from_arg_matches(matches).unwrap_or_else(|error| error.exit());
    let (controller, matches) = (command(), command().get_matches());
    let mut typed = parsed(&matches);
    let Some((subcommand, matches)) =
        matches.subcommand().and_then(|(name, matches)| Some((controller.find_subcommand(name)?, matches)))
    else {
        return Ok(typed);
    };
    let mut defaults = match typed.hints_file() {
        Some(file) => file.read(&controller)?,
        None if subcommand.get_name() == "doctor" => pod_flags::of_the_controller(&controller),
        None => Vec::new(),
    };
    defaults.retain(|(name, _)| {
        let flag = subcommand.get_arguments().find(|flag| flag.get_long() == Some(name));
        !OF_ONE_PROCESS.contains(&&**name) && flag.is_some_and(|flag| !is_typed(flag, matches))
    });
    let defaults = defaults.into_iter().map(|(name, value)| format!("--{name}={value}").into());
    let mut cli = parsed(&command().get_matches_from(std::env::args_os().chain(defaults)));
    if let Some((unread, read)) = cli.hints_file().zip(typed.hints_file()) {
        std::mem::swap(unread, read);
    }
    Ok(cli)
}

impl Cli {
    fn hints_file(&mut self) -> Option<&mut hints_file::HintsFile> {
        match self.command.as_mut()? {
            Command::Plan(flags) => Some(&mut flags.origin.hints),
            Command::Recommend(flags) => Some(&mut flags.origin.hints),
            Command::Simulate(flags) => Some(&mut flags.origin.hints),
            Command::Report(flags) => Some(&mut flags.hints),
            Command::Why(flags) => Some(&mut flags.hints),
            _ => None,
        }
    }
}

/// Runs the program with this process's arguments, and returns its exit code.
pub fn run() -> ExitCode {
    let cli = match parse() {
        Ok(cli) => cli,
        Err(error) => {
            output::remark(format!("error: {}", crate::model::text::error_chain(error.as_ref())));
            return ExitCode::FAILURE;
        }
    };
    let shared = match &cli.command {
        Some(Command::Recommend(flags)) => &flags.shared,
        Some(Command::Plan(flags)) => &flags.shared,
        Some(Command::Snapshot(shared) | Command::StopMoves(shared)) => shared,
        Some(Command::Lint(flags)) => &flags.shared,
        Some(Command::Doctor(flags)) => &flags.shared,
        Some(Command::Simulate(flags)) => &flags.shared,
        Some(Command::Report(flags)) => &flags.shared,
        Some(Command::History(flags)) => &flags.shared,
        Some(Command::Why(flags)) => &flags.shared,
        Some(Command::Completions { .. }) | None => &cli.shared,
    };
    logging::start(shared, cli.command.is_none());
    // One thread is plenty, and keeps memory the same on a node with 2 cores or 192.
    let outcome =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Into::into).and_then(
            |runtime| {
                let outcome = runtime.block_on(dispatch(&cli));
                // A name lookup that hangs must not hold up the exit.
                runtime.shutdown_background();
                outcome
            },
        );
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let message = crate::model::text::error_chain(error.as_ref());
    if shared.log_format == flags::LogFormat::Json && !error.is::<Findings>() {
        tracing::error!("{message}");
    } else if !error.is::<Findings>() {
        output::remark(format!("error: {message}"));
    }
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}

async fn dispatch(cli: &Cli) -> anyhow::Result<()> {
    match &cli.command {
        None => controller::run(&cli.shared, &cli.controller).await,
        Some(Command::Recommend(flags)) => recommend::recommend(flags).await,
        Some(Command::Plan(flags)) => plan::plan(flags).await,
        Some(Command::Snapshot(shared)) => plan::snapshot(shared).await,
        Some(Command::Lint(flags)) => lint::lint(flags),
        Some(Command::Doctor(flags)) => doctor::doctor(flags).await,
        Some(Command::Simulate(flags)) => simulate::simulate(flags).await,
        Some(Command::Report(flags)) => report::report(flags).await,
        Some(Command::History(flags)) => history::history(flags).await,
        Some(Command::Why(flags)) => why::why(flags).await,
        Some(Command::StopMoves(shared)) => stop_moves::stop_moves(shared).await,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut command(), env!("CARGO_PKG_NAME"), &mut script);
            output::write(|out| out.write_all(&script))
        }
    }
}

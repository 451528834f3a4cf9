//! `report`: collects the facts and prints them in the chosen form.

use super::hints_file::HintsFile;
use super::{
    Usage,
    flags::Shared,
    gather::{Live, LiveNodes},
    output, recommend, values,
};
use crate::{
    commands::report::{Options, Report, collect, vpas},
    ranking::decision::Decision,
};
use anyhow::ensure;
use clap::{Args, ValueEnum};
use jiff::SignedDuration;

#[derive(Args, Debug)]
pub struct ReportFlags {
    /// The form of the result; html is one self-contained page
    #[arg(short, long, value_enum, default_value = "table")]
    output: Format,
    /// Also split the cost by the values of this pod label
    #[arg(long, value_name = "KEY")]
    by_label: Option<String>,
    /// The window for launches, terminations, interruptions and restarts
    #[arg(long, value_name = "DURATION", value_parser = values::signed_duration, default_value = "24h")]
    since: SignedDuration,
    /// Flag a group whose nodes are on average more requested than this
    #[arg(long, value_name = "SHARE", value_parser = values::share, default_value = "85%")]
    high_utilization: f64,
    /// Flag a group whose nodes are on average less requested than this
    #[arg(long, value_name = "SHARE", value_parser = values::share, default_value = "40%")]
    low_utilization: f64,
    /// Also show the top lines of `recommend` [default: true for table and html]
    #[arg(long, value_name = "BOOL", value_parser = values::boolean, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    recommend: Option<bool>,
    /// Print recommend-only VerticalPodAutoscalers for workloads that have none, in place of the report
    #[arg(long, conflicts_with = "output")]
    emit_vpas: bool,
    #[command(flatten)]
    pub hints: HintsFile,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
    Html,
}

pub async fn report(flags: &ReportFlags) -> anyhow::Result<()> {
    if flags.emit_vpas {
        let (manifests, warnings) = vpas::manifests(&flags.shared.cluster().await?).await?;
        warnings.iter().for_each(|warning| output::remark(format!("warning: {warning}")));
        return output::text(&manifests);
    }
    let ReportFlags { high_utilization, low_utilization, since, .. } = *flags;
    ensure!(
        low_utilization <= high_utilization,
        Usage("--low-utilization must not be above --high-utilization".to_owned())
    );
    let live = Live::connect(&flags.shared).await?;
    let options = Options { by_label: flags.by_label.clone(), since, high_utilization, low_utilization };
    let (mut file, board) = live.read(&flags.shared).await?;
    flags.hints.apply_to(&mut file.inputs);
    live.add_reservations(&mut file.inputs).await;
    live.add_past_sizes(&mut file.inputs).await;
    let (for_recommend, progress) = (file.clone(), output::progress("reading"));
    let (decision, has_price_file) =
        (Decision::new(file.inputs, file.settings), flags.shared.on_demand_prices.is_some());
    let reading = |part: &str| progress.set_message(format!("reading {part}"));
    let (situation, error) = live.situation(&flags.shared, decision).await;
    let mut facts =
        collect::facts(&live.aws, &live.cluster, situation, has_price_file, &options, reading).await;
    facts.missing.extend(error.map(|error| ("budgets-and-volumes".to_owned(), error.to_string())));
    let mut report = Report::new(&facts, &options);
    let has_groups_and_pods = facts.pods.is_some() && !for_recommend.inputs.groups.is_empty();
    drop((progress, facts));
    if has_groups_and_pods && flags.recommend.unwrap_or(matches!(flags.output, Format::Table | Format::Html))
    {
        let live = LiveNodes { live, board };
        let found = recommend::advise(for_recommend, Some(&live), &flags.shared, Default::default()).await?;
        report.changes = found.map(|found| found.changes);
    }
    match flags.output {
        Format::Json => output::json(&report),
        Format::Html => output::text(&report.page()),
        Format::Csv => {
            report.missing_parts().for_each(|part| output::remark(format!("warning: missing {part}")));
            output::write(|out| report.write_csv(out))
        }
        Format::Table => output::shown(|screen| report.show(screen)),
    }
}

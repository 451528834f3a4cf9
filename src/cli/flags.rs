//! The flags that all commands share, and the controller's own.

use super::{move_flags::MoveFlags, scoring_flags::ScoringFlags, values};
use crate::{
    cluster::Cluster,
    model::{MoveSettings, TagFilter},
    ranking::record::{Discovery, JOURNAL_CONFIGMAP},
    sources::{Intervals, SourceConfig, advisor, price_file::PriceFile},
};
use clap::{Args, ValueEnum};
use std::{net::SocketAddr, time::Duration};

const HINTS_CONFIGMAP: &str = "cluster-autoscaler-priority-hints";
const STATUS_CONFIGMAP: &str = "cluster-autoscaler-status";

#[derive(Args, Clone, Debug)]
pub struct Shared {
    /// The kubeconfig file [default: KUBECONFIG, then ~/.kube/config, then the pod's own account]
    #[arg(long, value_name = "FILE", help_heading = "Connection")]
    kubeconfig: Option<std::ffi::OsString>,
    /// The kubeconfig context to use [default: the current one]
    #[arg(long, value_name = "NAME", help_heading = "Connection")]
    context: Option<String>,
    /// The autoscaler's namespace, which holds the ConfigMaps and the Lease [default: the pod's own, else kube-system]
    #[arg(long, value_name = "NAME", value_parser = values::object_name, help_heading = "Connection")]
    pub namespace: Option<String>,

    /// Rank the groups that have all these tags: asg:key=value,key2 or the autoscaler's asg:tag=…; repeatable
    #[arg(long, value_name = "TAGS", help_heading = "Discovery")]
    auto_discover_asg_by_tags: Vec<TagFilter>,
    /// The ConfigMap that the priority expander reads
    #[arg(long, value_name = "NAME", value_parser = values::object_name, default_value = "cluster-autoscaler-priority-expander", help_heading = "Discovery")]
    pub output_configmap: String,
    /// The ConfigMap with your hints [default: cluster-autoscaler-priority-hints]
    #[arg(long, value_name = "NAME", value_parser = values::object_name, help_heading = "Discovery")]
    hints_configmap: Option<String>,
    /// The autoscaler's status ConfigMap [default: cluster-autoscaler-status]
    #[arg(long, value_name = "NAME", value_parser = values::object_name, help_heading = "Discovery")]
    status_configmap: Option<String>,
    /// The ConfigMap that holds the journal [default: cluster-autoscaler-priority-journal]
    #[arg(long, value_name = "NAME", value_parser = values::object_name, help_heading = "Discovery")]
    journal_configmap: Option<String>,
    /// Watch the pods that have no node, and rank the groups for them (balanced only) [default: true]
    #[arg(long, value_name = "BOOL", value_parser = values::boolean, num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Discovery")]
    watch_pods: Option<bool>,
    /// The spot advisor feed: a URL, or a file for clusters with no way out; either may be gzipped
    #[arg(long, value_name = "URL|FILE", env = "SPOT_ADVISOR_URL", hide_env_values = true, default_value = advisor::DEFAULT_URL, help_heading = "Discovery")]
    pub spot_advisor_url: advisor::Location,
    /// A CSV file of instance type and hourly price, used in place of the Pricing API
    #[arg(long, value_name = "FILE", help_heading = "Discovery")]
    pub on_demand_prices: Option<PriceFile>,

    #[command(flatten)]
    pub scoring: ScoringFlags,
    #[command(flatten)]
    moves: MoveFlags,

    /// How much to log: from 4 the helper's debug lines, from 6 also its libraries'
    #[arg(short = 'v', long = "v", value_name = "N", default_value_t = 0, help_heading = "Logging")]
    pub verbosity: u8,
    /// The form of log lines
    #[arg(
        long,
        value_enum,
        value_name = "text|json",
        hide_possible_values = true,
        default_value = "text",
        help_heading = "Logging"
    )]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Shared {
    pub async fn cluster(&self) -> anyhow::Result<Cluster> {
        // Go takes an empty value as none.
        let kubeconfig = self.kubeconfig.as_ref().filter(|path| !path.is_empty()).map(std::path::Path::new);
        Cluster::connect(
            kubeconfig,
            self.context.as_deref().filter(|name| !name.is_empty()),
            self.namespace.as_deref(),
        )
        .await
    }

    /// Flags win over `stored`. `None` if neither has tags.
    pub fn discovery(&self, stored: Option<&Discovery>) -> Option<Discovery> {
        Some(self.discovery_by(self.tags(stored)?, stored))
    }

    pub fn discovery_by(&self, tags: TagFilter, stored: Option<&Discovery>) -> Discovery {
        Discovery {
            tags,
            hints_configmap: self.hints_configmap(stored).to_owned(),
            status_configmap: self.status_configmap(stored).to_owned(),
            journal_configmap: self.journal_configmap(stored).to_owned(),
            watch_pods: self.watch_pods(stored),
            moves: self.moves(stored),
        }
    }

    pub fn moves(&self, stored: Option<&Discovery>) -> MoveSettings {
        self.moves.over(stored.map(|stored| &stored.moves))
    }

    pub fn watch_pods(&self, stored: Option<&Discovery>) -> bool {
        self.watch_pods.or(stored.map(|stored| stored.watch_pods)).unwrap_or(true)
    }

    pub fn tags(&self, stored: Option<&Discovery>) -> Option<TagFilter> {
        TagFilter::all_of(&self.auto_discover_asg_by_tags).or_else(|| Some(stored?.tags.clone()))
    }

    pub fn hints_configmap<'a>(&'a self, stored: Option<&'a Discovery>) -> &'a str {
        self.hints_configmap
            .as_ref()
            .or(stored.map(|stored| &stored.hints_configmap))
            .map_or(HINTS_CONFIGMAP, String::as_str)
    }

    pub fn status_configmap<'a>(&'a self, stored: Option<&'a Discovery>) -> &'a str {
        self.status_configmap
            .as_ref()
            .or(stored.map(|stored| &stored.status_configmap))
            .map_or(STATUS_CONFIGMAP, String::as_str)
    }

    pub fn journal_configmap<'a>(&'a self, stored: Option<&'a Discovery>) -> &'a str {
        self.journal_configmap
            .as_ref()
            .or(stored.map(|stored| &stored.journal_configmap))
            .map_or(JOURNAL_CONFIGMAP, String::as_str)
    }

    pub fn sources(&self, discovery: Discovery, intervals: Intervals) -> SourceConfig {
        SourceConfig {
            discovery,
            output_configmap: self.output_configmap.clone(),
            advisor: self.spot_advisor_url.clone(),
            on_demand_prices: self.on_demand_prices.clone(),
            intervals,
            running_pods_mib: None,
        }
    }
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Controller")]
pub struct ControllerFlags {
    /// With moves on: the MiB that the cluster's pods may take in memory; past it, moves pause and the ranking goes on
    #[arg(long, value_name = "MIB", default_value = "48", value_parser = clap::value_parser!(u16).range(1..))]
    pub pod_memory_limit: u16,
    /// Where to serve the probes, the metrics and the status page
    #[arg(long, value_name = "ADDRESS", value_parser = values::address, default_value = "0.0.0.0:8080")]
    pub listen: SocketAddr,
    /// Score and serve, but write nothing and take no Lease
    #[arg(long, value_name = "BOOL", value_parser = values::boolean, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "false")]
    pub dry_run: bool,
    /// The least time between two writes; the first change after a quiet spell is written at once
    #[arg(long, value_name = "DURATION", value_parser = values::duration, default_value = "500ms")]
    pub min_write_interval: Duration,
    /// How often to fetch the spot advisor feed
    #[arg(long, value_name = "DURATION", value_parser = values::interval, default_value = "10m")]
    pub spot_advisor_refresh_interval: Duration,
    /// How often to list the groups; a node of an unknown group lists them sooner
    #[arg(long, value_name = "DURATION", value_parser = values::interval, default_value = "10m")]
    pub asg_discoverer_refresh_interval: Duration,
    /// How often to fetch spot prices; on-demand prices and instance sizes are kept for 6 hours
    #[arg(long, value_name = "DURATION", value_parser = values::interval, default_value = "10m")]
    pub pricer_refresh_interval: Duration,
    /// How often to score when nothing has changed
    #[arg(long, value_name = "DURATION", value_parser = values::interval, default_value = "10m")]
    pub scorer_refresh_interval: Duration,
    /// How often to look for failed launches
    #[arg(long, value_name = "DURATION", value_parser = values::interval, default_value = "10s")]
    pub failure_poll_interval: Duration,

    /// Write only while holding the Lease, so that several replicas can run
    #[arg(long, value_name = "BOOL", value_parser = values::boolean, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "true", help_heading = "Leader election")]
    pub leader_elect: bool,
    /// How long a standby waits after the leader's last renewal before it takes over
    #[arg(long, value_name = "DURATION", value_parser = values::interval, default_value = "15s", help_heading = "Leader election")]
    pub leader_elect_lease_duration: Duration,
    /// How long a leader that cannot renew goes on writing; must be below the lease duration
    #[arg(long, value_name = "DURATION", value_parser = values::interval, default_value = "10s", help_heading = "Leader election")]
    pub leader_elect_renew_deadline: Duration,
    /// How often the Lease is renewed or checked; must be below the renew deadline
    #[arg(long, value_name = "DURATION", value_parser = values::interval, default_value = "2s", help_heading = "Leader election")]
    pub leader_elect_retry_period: Duration,
    /// The kind of lock; the older kinds are accepted with a warning, and a Lease is used
    #[arg(long, value_name = "KIND", value_parser = ["leases", "endpoints", "configmaps", "endpointsleases", "configmapsleases"], hide_possible_values = true, default_value = "leases", help_heading = "Leader election")]
    pub leader_elect_resource_lock: String,
}

/// klog's flags, which manifests for the Go helper may carry. They do nothing here.
pub fn klog_args() -> impl Iterator<Item = clap::Arg> {
    let switches = [
        "add_dir_header",
        "alsologtostderr",
        "logtostderr",
        "one_output",
        "skip_headers",
        "skip_log_headers",
    ];
    let valued = [
        "log_backtrace_at",
        "log_dir",
        "log_file",
        "log_file_max_size",
        "log_flush_frequency",
        "stderrthreshold",
        "vmodule",
    ];
    let hidden = |name: &'static str| {
        let arg = clap::Arg::new(name).long(name).hide(true);
        if name.contains('_') { arg.alias(name.replace('_', "-")) } else { arg }
    };
    switches
        .into_iter()
        .map(move |name| hidden(name).num_args(0..=1).require_equals(true))
        .chain(valued.map(hidden))
}

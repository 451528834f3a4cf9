//! Watches the three ConfigMaps by name: the output, the hints and the autoscaler's status.

use super::{Board, FetchError, autoscaler_status, board::replace, watch};
use crate::{
    cluster::Cluster,
    model::Source,
    ranking::{
        decision::Checksum,
        hints::Hints,
        record::{Record, priorities},
    },
    sources::tasks::Tasks,
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{ResourceExt, runtime::watcher::Event};

/// The output ConfigMap as it stands in the cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Published {
    pub resource_version: String,
    /// Of the `priorities` key, if it is there.
    pub sha256: Option<Checksum>,
}

impl From<&ConfigMap> for Published {
    fn from(config_map: &ConfigMap) -> Self {
        Self {
            resource_version: config_map.resource_version().unwrap_or_default(),
            sha256: priorities(config_map).map(Checksum::of),
        }
    }
}

/// Calls `read` with each state of the ConfigMap, its absence included.
pub fn spawn(
    tasks: &mut Tasks,
    board: &Board,
    cluster: &Cluster,
    source: Source,
    name: &str,
    read: impl Fn(&Board, Option<&ConfigMap>) -> Result<(), FetchError> + Send + Sync + 'static,
) {
    board.register(source, None);
    let right = format!("list and watch configmaps named {name} in {}", cluster.namespace);
    let (board, api, config) = (board.clone(), cluster.namespaced::<ConfigMap>(), watch::by_name(name));
    tasks.spawn(source.name(), async move {
        board.wait_to_start(source).await;
        let mut listed = None;
        let handle = |event| match event {
            Event::Init => listed.take().and(None),
            Event::InitApply(config_map) => listed.replace(config_map).and(None),
            Event::InitDone => Some(read(&board, listed.take().as_ref())),
            Event::Apply(config_map) => Some(read(&board, Some(&config_map))),
            Event::Delete(_) => Some(read(&board, None)),
        };
        watch::run(&board, source, &right, api, config, handle).await;
    });
}

pub fn read_output(board: &Board, config_map: Option<&ConfigMap>) -> Result<(), FetchError> {
    let record = config_map.and_then(Record::of);
    board.update(Source::Output, |inputs| {
        inputs.record = record.or(inputs.record.take());
        inputs.published = config_map.map(Published::from);
        true
    });
    Ok(())
}

pub fn read_hints(board: &Board, config_map: Option<&ConfigMap>) -> Result<(), FetchError> {
    board.update(Source::Hints, |inputs| {
        let remembered = inputs.record.as_ref().filter(|_| !inputs.has_loaded(Source::Hints));
        let last_good = remembered.map_or(&inputs.hints.texts, |record| &record.hints);
        let data = config_map.and_then(|config_map| config_map.data.as_ref());
        let hints = data.map(|data| Hints::from_data(data, last_good)).unwrap_or_default();
        replace(&mut inputs.hints, hints)
    });
    board.note(|inputs| inputs.hints_exist = config_map.is_some());
    Ok(())
}

/// No status is normal: the autoscaler deletes it on exit, and can be told not to write one.
pub fn read_status(
    board: &Board,
    config_map: Option<&ConfigMap>,
    keep_for: SignedDuration,
) -> Result<(), FetchError> {
    let now = Timestamp::now();
    let parsed = config_map.map(autoscaler_status::of_config_map).transpose();
    let status = parsed.as_ref().ok().and_then(Option::as_ref).filter(|status| status.is_current(now));
    board.update(Source::AutoscalerStatus, |inputs| {
        inputs.scaling = status.map(autoscaler_status::Status::scaling).unwrap_or_default();
        let backoffs = autoscaler_status::remember(&inputs.backoffs, status, now, keep_for);
        replace(&mut inputs.backoffs, backoffs)
    });
    parsed.map(drop).map_err(|message| FetchError { message, is_lasting: true })
}

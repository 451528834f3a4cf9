//! Watches the three ConfigMaps by name: the output, the hints and the autoscaler's status.

use super::published::table_to_keep;
use super::{Board, FetchError, Published, activity_log, autoscaler_status, board::replace, file, watch};
use crate::{
    cluster::{ConfigMap, Watch, WatchUpdate},
    inputs::hints::Hints,
    model::Source,
    ranking::record::{ANNOTATION, Record},
};
use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use std::sync::Arc;

/// Calls `read` with each state of the ConfigMap, its absence included.
pub fn task(
    board: &Board,
    source: Source,
    config_map: Watch<ConfigMap>,
    read: impl Fn(&Board, Option<&ConfigMap>) -> Result<(), FetchError> + Send + 'static,
) -> BoxFuture<'static, ()> {
    let mut listed = None;
    watch::task(board, source, config_map, move |board, change| match change {
        WatchUpdate::ListingBegan | WatchUpdate::Expired => listed.take().and(None),
        WatchUpdate::Listed(config_map) => listed.replace(config_map).and(None),
        WatchUpdate::ListingEnded => Some(read(board, listed.take().as_ref())),
        WatchUpdate::Applied(config_map) => Some(read(board, Some(&config_map))),
        WatchUpdate::Deleted(_) => Some(read(board, None)),
    })
}

/// The output ConfigMap's annotation. One that cannot be read is reported, also by a command.
pub fn record_of(output: &ConfigMap) -> Option<Record> {
    let report = |why| tracing::warn!(target: file::LOG_TARGET, "the annotation {ANNOTATION} cannot be read ({why}), so what it stores is not used; the next write replaces it");
    Record::of(&output.annotations)?.map_err(report).ok()
}

pub fn read_output(board: &Board, config_map: Option<&ConfigMap>) -> Result<(), FetchError> {
    let record = config_map.and_then(record_of);
    board.update(Source::Output, |inputs| {
        inputs.record = record.or(inputs.record.take());
        inputs.published = config_map.map(Published::from);
        true
    });
    // The table's order outlives the ConfigMap, as the annotation does.
    if let Some(config_map) = config_map {
        board.update(Source::Hints, |inputs| {
            let table = inputs
                .published
                .as_ref()
                .and_then(|published| table_to_keep(config_map, published, inputs.record.as_ref()));
            let has_changed = inputs.facts.kept_table.as_deref() != table.as_ref();
            if has_changed {
                inputs.facts.kept_table = table.map(Arc::new);
            }
            has_changed
        });
    }
    if board
        .read()
        .health
        .get(&Source::Activities)
        .is_some_and(|health| !health.has_loaded || health.error.is_some())
    {
        activity_log::carry_over(board);
    }
    Ok(())
}

pub fn read_hints(board: &Board, config_map: Option<&ConfigMap>) -> Result<(), FetchError> {
    board.update(Source::Hints, |inputs| {
        let remembered = inputs.record.as_ref().filter(|_| !inputs.has_loaded(Source::Hints));
        let last_good = remembered.map_or(&inputs.facts.hints.texts, |record| &record.hints);
        let hints =
            config_map.map(|config_map| Hints::from_data(&config_map.data, last_good)).unwrap_or_default();
        replace(&mut inputs.facts.hints, hints)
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
        let backoffs = autoscaler_status::remember(&inputs.facts.backoffs, status, now, keep_for);
        replace(&mut inputs.facts.backoffs, backoffs)
    });
    parsed.map(drop).map_err(|message| FetchError { message, is_lasting: true })
}

//! How fresh each source is.

use crate::model::{
    Source,
    text::{clipped, rough, some_of},
};
use jiff::SignedDuration;
use maud::{Markup, html};
use serde::Serialize;
use std::time::Duration;

#[derive(Serialize)]
pub struct SourceView {
    pub name: Source,
    /// `None` until it has been read.
    pub age_seconds: Option<u64>,
    pub stale: bool,
    pub error: Option<String>,
    #[serde(skip)]
    pub freshness: Freshness,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Live,
    /// Since the outside world last answered, which a refresh from a cache does not change.
    Old(Duration),
    NeverRead,
    /// It is not needed, or is optional and not permitted.
    Unused,
}

impl Freshness {
    fn words(self) -> String {
        match self {
            Self::Live => "live".to_owned(),
            Self::Old(age) => rough(SignedDuration::try_from(age).unwrap_or_default()) + " old",
            Self::NeverRead => "never read".to_owned(),
            Self::Unused => "not in use".to_owned(),
        }
    }
}

pub fn trouble(sources: &[SourceView]) -> Option<String> {
    let failing =
        || sources.iter().filter(|source| source.error.is_some() && source.freshness != Freshness::Unused);
    let why = clipped(failing().next()?.error.as_deref()?, 200);
    let names = some_of(
        failing().map(|source| format!("{} ({})", source.name, source.freshness.words())),
        usize::MAX,
    );
    Some(format!("This may be out of date. Cannot read {names}: {why}"))
}

pub fn table(sources: &[SourceView]) -> Markup {
    html! {
        table { @for source in sources {
            tr {
                td { (source.name) @if let Some(error) = &source.error { br; small.warn { (error) } } }
                td.n.warn[source.error.is_some()].good[source.freshness == Freshness::Live] { (super::while_answering(&source.freshness.words())) }
            }
        } }
    }
}

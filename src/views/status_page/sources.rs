//! How fresh each source is.

use crate::model::{
    Source,
    text::{clipped, rough},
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

/// Sources that fail with the same error share a sentence.
pub fn trouble(sources: &[SourceView]) -> Option<String> {
    const CAUSES_SHOWN: usize = 3;
    let mut by_error = indexmap::IndexMap::<_, Vec<_>>::new();
    for source in sources.iter().filter(|source| source.freshness != Freshness::Unused) {
        if let Some(error) = &source.error {
            by_error.entry(error).or_default().push(format!(
                "{} ({})",
                source.name,
                source.freshness.words()
            ));
        }
    }
    let each = by_error.iter().enumerate().map(|(index, (error, names))| {
        let why = if index < CAUSES_SHOWN { format!(": {}", clipped(error, 200)) } else { String::new() };
        format!(" Cannot read {}{why}.", names.join(", "))
    });
    (!by_error.is_empty()).then(|| format!("This may be out of date.{}", String::from_iter(each)))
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

//! Recorded traces of when spot pools had capacity.

use super::Seconds;
use serde::Deserialize;
use std::{collections::BTreeMap, num::NonZeroU64};

pub const MAX_MIB: u64 = 64;

/// Each set is one kind of instance in several zones, recorded at the same time.
#[derive(Clone, Debug, Default)]
pub struct Availability(Vec<Vec<Trace>>);

#[derive(Clone, Debug, Deserialize)]
struct Trace {
    /// `<recording>/<zone>_<kind>`.
    path: String,
    metadata: Metadata,
    /// How many instances could be had at each tick.
    data: Vec<u32>,
}

#[derive(Clone, Debug, Deserialize)]
struct Metadata {
    gap_seconds: NonZeroU64,
}

pub fn parse(text: &str) -> Result<Availability, String> {
    const FORM: &str = r#"give one trace on each line, as {"path": "march/us-east-1a_m5", "metadata": {"gap_seconds": 300}, "data": [1, 0, 1]}"#;
    let mut sets: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for trace in serde_json::Deserializer::from_str(text).into_iter::<Trace>() {
        let trace = trace.map_err(|error| format!("{error}; {FORM}"))?;
        if trace.data.is_empty() {
            return Err(format!("the trace {:?} has no data; {FORM}", trace.path));
        }
        let (recording, file) = trace.path.rsplit_once('/').unwrap_or(("", &trace.path));
        let kind = file.split_once('_').map_or("", |(_, kind)| kind);
        sets.entry((recording.to_owned(), kind.to_owned())).or_default().push(trace);
    }
    Some(Availability(sets.into_values().collect()))
        .filter(|all| !all.0.is_empty())
        .ok_or_else(|| format!("it has no trace; {FORM}"))
}

impl Availability {
    /// `draw` picks a type's set and where in it the run starts, so that its zones run dry together as they did.
    pub fn is_dry(&self, draw: u64, zone: usize, now: Seconds) -> bool {
        let tick = || {
            let set = self.0.get((draw as usize).checked_rem(self.0.len())?)?;
            let trace = set.get(zone % set.len())?;
            trace.data.get(((draw >> 32) + now / trace.metadata.gap_seconds) as usize % trace.data.len())
        };
        tick() == Some(&0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_zones_of_one_recording_follow_their_own_traces_and_wrap_round() {
        let line = |zone, data| {
            format!(r#"{{"path": "r/{zone}_m5.json", "metadata": {{"gap_seconds": 60}}, "data": {data}}}"#)
        };
        let traces = parse(&[line("a", "[0, 4, 4]"), line("b", "[1, 0, 1]")].join("\r\n")).unwrap();
        let dry = |zone| [0, 60, 179, 180].map(|now| traces.is_dry(0, zone, now));
        assert_eq!([dry(0), dry(1)], [[true, false, false, true], [false, true, false, false]]);
        assert!(!Availability::default().is_dry(0, 0, 0));
        for (text, cause) in [("", "no trace"), ("time,dry", "line 1"), (&*line("a", "[]"), "no data")] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}

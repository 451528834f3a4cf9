//! The pods that a ranking, or one group's price, was worked out for.

use super::{Resources, text::counted};
use serde::Serialize;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DemandBasis {
    /// No pod is known, so an ordinary mix stands in.
    Assumed,
    Remembered,
    Waiting,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ScoredPods {
    pub basis: DemandBasis,
    /// For a mix, the size of the scale-up that was priced.
    pub pods: usize,
    pub requests: Resources,
}

impl fmt::Display for ScoredPods {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let requests = self.requests;
        let accelerators = (requests.accelerators > 0.0)
            .then(|| format!(", {}", counted(requests.accelerators as usize, "accelerator")));
        match self.basis {
            DemandBasis::Waiting => {
                let pods = counted(self.pods, "waiting pod");
                return write!(
                    f,
                    "{pods} ({:.1} vCPU, {:.1} GiB{})",
                    requests.cpu(),
                    requests.gib(),
                    accelerators.unwrap_or_default()
                );
            }
            DemandBasis::Remembered => f.write_str("pods like those that waited before"),
            DemandBasis::Assumed => f.write_str("an assumed ordinary mix of pods"),
        }?;
        match accelerators {
            Some(_) => f.write_str(" that use accelerators"),
            None if requests.millicpu > 0.0 => {
                write!(f, " ({:.1} GiB for each vCPU)", requests.gib() / requests.cpu())
            }
            None => Ok(()),
        }
    }
}

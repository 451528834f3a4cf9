//! A cache for what is costly to derive from the board.

use std::sync::{Arc, Mutex, PoisonError};

/// A value that is worked out again only when the revision of its sources changes.
#[derive(Default)]
pub struct Derived<T>(Mutex<(u64, Arc<T>)>);

impl<T> Derived<T> {
    pub fn at(&self, revision: u64, derive: impl FnOnce() -> T) -> Arc<T> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.0 != revision {
            *kept = (revision, Arc::new(derive()));
        }
        kept.1.clone()
    }
}

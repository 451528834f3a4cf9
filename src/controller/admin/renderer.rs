//! Renders one route's body off the ranking thread, one at a time, and shares a large one between clients.

use axum::body::Bytes;
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::{Mutex, OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

/// A smaller body costs too little to be worth any staleness.
const LARGE_BYTES: usize = 256 << 10;
/// A body also shows ages and counters, so even for one decision it cannot be kept for long.
const LIFETIME: Duration = Duration::from_secs(2);
/// Bounds the memory that slow clients can hold.
const LARGE_BODIES_ALIVE: usize = 3;

/// The decision's number, and the query.
pub type Key = (u64, String);

#[derive(Clone)]
pub struct Renderer {
    kept: Arc<Mutex<Option<(Key, Instant, Bytes)>>>,
    room: Arc<Semaphore>,
}

struct Body {
    text: String,
    _place: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

impl Default for Renderer {
    fn default() -> Self {
        Self { kept: Arc::default(), room: Arc::new(Semaphore::new(LARGE_BODIES_ALIVE)) }
    }
}

impl Renderer {
    pub async fn body(
        &self,
        key: Key,
        render: impl FnOnce() -> Option<String> + Send + 'static,
    ) -> Option<Bytes> {
        let mut kept = self.kept.clone().lock_owned().await;
        kept.take_if(|(old, at, _)| old.0 < key.0 || old.1 != key.1 || at.elapsed() > LIFETIME);
        if let Some((.., body)) = &*kept {
            return Some(body.clone());
        }
        let place = self.room.clone().acquire_owned().await.ok()?;
        // The lock goes with the work, so a client that hangs up starts no second rendering beside it.
        let rendering = tokio::task::spawn_blocking(move || {
            let text = render()?;
            let is_large = text.len() > LARGE_BYTES;
            let body = Bytes::from_owner(Body { text, _place: is_large.then_some(place) });
            *kept = is_large.then(|| (key, Instant::now(), body.clone()));
            Some(body)
        });
        rendering.await.ok()?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_large_body_is_rendered_once_for_each_decision_and_query() {
        let renderer = Renderer::default();
        let mut firsts = String::new();
        for (decision, query, letter, length) in
            [(1, "", "a", 1), (1, "", "b", 1 << 20), (1, "", "c", 1), (2, "", "d", 1 << 20), (2, "q", "e", 1)]
        {
            let body = renderer
                .body((decision, query.to_owned()), move || Some(letter.repeat(length)))
                .await
                .unwrap();
            firsts.push(body[0].into());
        }
        assert_eq!(firsts, "abbde");
    }
}

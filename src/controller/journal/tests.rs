//! The pace of writes, on a paused clock, with the ConfigMap in memory.
use std::sync::Mutex;

use super::*;
use crate::{cluster::ConfigMap, sources::Board};

#[derive(Clone, Default)]
struct MemoryJournal(Arc<Mutex<Vec<Instant>>>);

impl JournalStore for MemoryJournal {
    async fn read(&self) -> Result<Option<ConfigMap>, KubeError> {
        Ok(Some(ConfigMap::default()))
    }

    async fn create(&self) -> Result<(), KubeError> {
        Ok(())
    }

    async fn write(&self, _: &str, _: Vec<u8>) -> Result<String, KubeError> {
        self.0.lock().unwrap().push(Instant::now());
        Ok(String::new())
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_leader_writes_at_most_every_ten_seconds_and_once_more_at_the_end() {
    for (role, expected) in [
        (Role::Unelected, vec![0, 10, 20, 30, 105]),
        (Role::Standby { leader: None }, vec![]),
        (Role::DryRun, vec![]),
    ] {
        let (store, (overview, _senders)) = (
            MemoryJournal::default(),
            Overview::new(String::new(), role, Board::default(), Default::default()),
        );
        let (mut keeper, started) =
            (Keeper::new(store.clone(), overview.clone(), Default::default(), false), Instant::now());
        let record = || {
            overview.journal.lock().record(Entry {
                time: Timestamp::UNIX_EPOCH,
                group: None,
                event: Event::Unknown,
            })
        };
        let events = async {
            for _ in 0..25 {
                record();
                sleep(Duration::from_secs(1)).await;
            }
            sleep(Duration::from_secs(80)).await;
            record();
        };
        tokio::select! { biased; () = events => {} () = keeper.run() => {} }
        keeper.finish().await;
        assert_eq!(
            Vec::from_iter(store.0.lock().unwrap().iter().map(|at| (*at - started).as_secs())),
            expected
        );
    }
}

//! The watches of pods. kube's own watcher holds a page whole, and one pod may be over a megabyte, so these list by `Listing`.

use super::{
    Access, Cluster, KubeError, Permission, PodObject, Watch, WatchUpdate, listing::Listing,
    watch::WATCH_SECONDS,
};
use futures::{
    SinkExt, StreamExt,
    channel::mpsc::{SendError, Sender, channel},
    stream,
};
use kube::{
    Api,
    api::{ListParams, WatchEvent, WatchParams},
};

struct PodWatch<T> {
    cluster: Cluster,
    permission: Permission,
    field_selector: Option<String>,
    keep: fn(PodObject) -> T,
    changes: Sender<Result<WatchUpdate<T>, KubeError>>,
}

impl Cluster {
    pub(super) fn watch_pods_where<T: Send + 'static>(
        &self,
        field_selector: Option<&str>,
        keep: fn(PodObject) -> T,
    ) -> Watch<T> {
        let (permission, (changes, received)) =
            (Access::WatchPods.permission(&self.namespace, None), channel(0));
        let cluster = Self { client: self.watch_client.clone(), ..self.clone() };
        let watch = PodWatch {
            cluster,
            permission: permission.clone(),
            field_selector: field_selector.map(str::to_owned),
            keep,
            changes,
        };
        // It runs only while its changes are read, so a reader that pauses after an error also pauses the retries.
        let running = stream::once(watch.run()).filter_map(|_| std::future::ready(None));
        Watch { permission, changes: stream::select(received, running).boxed() }
    }
}

impl<T: Send + 'static> PodWatch<T> {
    async fn run(mut self) -> Result<(), SendError> {
        loop {
            let mut version = self.list().await?;
            while let Some(from) = version {
                version = self.follow(from).await?;
            }
        }
    }

    /// Gives the version to follow from, or `None` after an error.
    async fn list(&mut self) -> Result<Option<String>, SendError> {
        self.changes.send(Ok(WatchUpdate::ListingBegan)).await?;
        let params = ListParams { field_selector: self.field_selector.clone(), ..ListParams::default() };
        let mut listing = Listing::new(
            &self.cluster,
            self.permission.clone(),
            "/api/v1/pods".to_owned(),
            params,
            self.keep,
        );
        loop {
            match listing.next().await {
                Ok(Some(pod)) => self.changes.send(Ok(WatchUpdate::Listed(pod))).await?,
                Ok(None) => {
                    return self
                        .changes
                        .send(Ok(WatchUpdate::ListingEnded))
                        .await
                        .map(|()| Some(listing.resource_version));
                }
                Err(error) => return self.changes.send(Err(error)).await.map(|()| None),
            }
        }
    }

    /// Follows one request to its end. Gives the version to go on from, or `None` if that has expired.
    async fn follow(&mut self, mut version: String) -> Result<Option<String>, SendError> {
        let params = WatchParams {
            field_selector: self.field_selector.clone(),
            ..WatchParams::default().timeout(WATCH_SECONDS)
        };
        let mut events =
            match Api::<PodObject>::all(self.cluster.client.clone()).watch(&params, &version).await {
                Ok(events) => events.boxed(),
                Err(error) => stream::iter([Err(error)]).boxed(),
            };
        while let Some(event) = events.next().await {
            let mut keep = |pod: PodObject| {
                version = pod.metadata.resource_version().to_owned();
                (self.keep)(pod)
            };
            let change = match event {
                Ok(WatchEvent::Added(pod) | WatchEvent::Modified(pod)) => Ok(WatchUpdate::Applied(keep(pod))),
                Ok(WatchEvent::Deleted(pod)) => Ok(WatchUpdate::Deleted(keep(pod))),
                Ok(WatchEvent::Bookmark(bookmark)) => {
                    version = bookmark.metadata.resource_version;
                    continue;
                }
                Ok(WatchEvent::Error(status)) | Err(kube::Error::Api(status)) if status.code == 410 => {
                    return self.changes.send(Ok(WatchUpdate::Expired)).await.map(|()| None);
                }
                Ok(WatchEvent::Error(status)) => {
                    Err(KubeError::new(&self.permission, &kube::Error::Api(status)))
                }
                Err(error) => Err(KubeError::new(&self.permission, &error)),
            };
            self.changes.send(change).await?;
        }
        Ok(Some(version))
    }
}

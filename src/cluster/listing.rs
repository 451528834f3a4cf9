//! Lists objects one at a time. A page is parsed as it arrives, because a hundred large pods would not fit in memory.

use super::{Cluster, KubeError, Permission, request};
use futures::{AsyncBufRead, AsyncReadExt};
use kube::{
    api::{ListMeta, ListParams},
    core::Request,
};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use std::{
    fmt,
    io::{self, BufReader, Cursor, Read},
    time::Duration,
};
use tokio::{
    sync::mpsc,
    task::{JoinHandle, spawn_blocking},
    time::timeout,
};

const PAGE_SIZE: u32 = 500;
const CHUNK_BYTES: usize = 64 << 10;
/// How many chunks, and how many parsed objects, may wait for the next stage.
const QUEUE: usize = 8;
const STALLED: Duration = Duration::from_secs(30);

pub struct Listing<K, T> {
    cluster: Cluster,
    permission: Permission,
    path: String,
    /// For the next page. `None` after the last.
    params: Option<ListParams>,
    keep: fn(K) -> T,
    page: Option<(mpsc::Receiver<T>, JoinHandle<serde_json::Result<ListMeta>>)>,
    /// From which a watch can go on, once the listing has ended.
    pub resource_version: String,
}

impl<K: DeserializeOwned + 'static, T: Send + 'static> Listing<K, T> {
    pub fn new(
        cluster: &Cluster,
        permission: Permission,
        path: String,
        params: ListParams,
        keep: fn(K) -> T,
    ) -> Self {
        let (cluster, params) = (cluster.clone(), Some(params.limit(PAGE_SIZE)));
        Self { cluster, permission, path, params, keep, page: None, resource_version: String::new() }
    }

    pub async fn next(&mut self) -> Result<Option<T>, KubeError> {
        loop {
            if let Some((objects, parser)) = &mut self.page {
                if let Some(object) = objects.recv().await {
                    return Ok(Some(object));
                }
                let parsed = parser.await.map_err(|error| error.to_string());
                let meta = parsed.and_then(|meta| meta.map_err(|error| error.to_string()));
                let meta = meta.map_err(|detail| KubeError::Unreachable {
                    permission: self.permission.clone().into(),
                    detail,
                })?;
                let token = meta.continue_.filter(|token| !token.is_empty());
                self.params =
                    self.params.take().zip(token).map(|(params, token)| params.continue_token(&token));
                (self.page, self.resource_version) = (None, meta.resource_version.unwrap_or_default());
            }
            let Some(params) = &self.params else { return Ok(None) };
            let fetch = async {
                let get = Request::new(&self.path).list(params).map_err(kube::Error::BuildRequest)?;
                self.cluster.client.request_stream(get).await
            };
            let body = request(&self.permission, fetch).await?;
            let ((chunk_sender, chunks), (sender, objects)) = (mpsc::channel(QUEUE), mpsc::channel(QUEUE));
            tokio::spawn(forward(body, chunk_sender));
            let (page, reader) =
                (Page { keep: self.keep, sender }, BufReader::new(Chunks(chunks, Cursor::default())));
            let parse = move || {
                de::Deserializer::deserialize_map(&mut serde_json::Deserializer::from_reader(reader), &page)
            };
            self.page = Some((objects, spawn_blocking(parse)));
        }
    }
}

/// Ends with the body, or once nobody reads the chunks.
async fn forward(body: impl AsyncBufRead, chunks: mpsc::Sender<io::Result<Vec<u8>>>) {
    let mut body = std::pin::pin!(body);
    loop {
        let mut chunk = vec![0; CHUNK_BYTES];
        let read = timeout(STALLED, body.read(&mut chunk)).await.unwrap_or_else(|late| Err(late.into()));
        let is_last = !matches!(read, Ok(1..));
        chunk.truncate(*read.as_ref().unwrap_or(&0));
        if chunks.send(read.map(|_| chunk)).await.is_err() || is_last {
            return;
        }
    }
}

/// The body as the parser's thread reads it.
struct Chunks(mpsc::Receiver<io::Result<Vec<u8>>>, Cursor<Vec<u8>>);

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.position() == self.1.get_ref().len() as u64 {
            self.1 = Cursor::new(self.0.blocking_recv().transpose()?.unwrap_or_default());
        }
        self.1.read(buffer)
    }
}

/// Sends on each of a list's `items` as soon as it is parsed, and gives the list's `metadata`.
struct Page<K, T> {
    keep: fn(K) -> T,
    sender: mpsc::Sender<T>,
}

impl<'de, K: DeserializeOwned, T> DeserializeSeed<'de> for &Page<K, T> {
    type Value = ListMeta;

    fn deserialize<D: de::Deserializer<'de>>(self, items: D) -> Result<ListMeta, D::Error> {
        items.deserialize_any(self)
    }
}

impl<'de, K: DeserializeOwned, T> Visitor<'de> for &Page<K, T> {
    type Value = ListMeta;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of Kubernetes objects")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<ListMeta, A::Error> {
        let mut meta = ListMeta::default();
        while let Some(field) = fields.next_key::<String>()? {
            match &*field {
                "metadata" => meta = fields.next_value()?,
                "items" => drop(fields.next_value_seed(self)?),
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(meta)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<ListMeta, A::Error> {
        while let Some(object) = items.next_element()? {
            self.sender.blocking_send((self.keep)(object)).map_err(de::Error::custom)?;
        }
        Ok(ListMeta::default())
    }

    /// Some servers write an empty list's items as `null`.
    fn visit_unit<E>(self) -> Result<ListMeta, E> {
        Ok(ListMeta::default())
    }
}

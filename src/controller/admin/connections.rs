//! Accepts connections, within bounds on their number and their time.

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use std::{sync::Arc, time::Duration};
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};

const MAX_CONNECTIONS: usize = 256;
const REQUEST_WITHIN: Duration = Duration::from_secs(3);
const REPLY_WITHIN: Duration = Duration::from_secs(20);
const MAX_REQUEST_BYTES: usize = 32 << 10;

/// `axum::serve` has no way to set these limits.
pub async fn serve(listener: TcpListener, routes: Router) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(REQUEST_WITHIN)
        .max_buf_size(MAX_REQUEST_BYTES)
        .keep_alive(false);
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let connection =
            http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        tokio::spawn(async move {
            let _ = timeout(REPLY_WITHIN, connection).await;
            drop(place);
        });
    }
}

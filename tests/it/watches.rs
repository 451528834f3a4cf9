//! A watch whose connection goes silent is seen to be down.

use crate::support::{aws::World, ensure, eventually, helper::Helper, kube::OUTPUT, rig::Rig};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
};

/// Passes connections on to `target`. While `is_silent`, they stay open and carry nothing, and those never recover.
async fn relay(target: String, is_silent: watch::Sender<bool>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, mut is_silent) =
                (TcpStream::connect(&target).await.unwrap(), is_silent.subscribe());
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    () = async { drop(is_silent.wait_for(|is_silent| *is_silent).await) } => std::future::pending().await,
                    _ = copy_bidirectional(&mut near, &mut far) => {}
                }
            });
        }
    });
    address
}

#[tokio::test]
async fn silent_watches_read_as_down_and_a_deletion_behind_them_is_repaired() {
    let mut rig = Rig::new(World::small()).await;
    let (target, is_silent) =
        (rig.plane().url.trim_start_matches("https://").to_owned(), watch::Sender::new(false));
    let relayed = std::fs::read_to_string(rig.kubeconfig(&rig.token))
        .unwrap()
        .replace(&target, &relay(target.clone(), is_silent.clone()).await);
    let helper =
        Helper::start(rig.command(&["--leader-elect=false"]).env("KUBECONFIG", rig.file("relayed", relayed)))
            .await;
    helper.reaches("in_sync", 1.0).await;

    is_silent.send_replace(true);
    rig.kube.delete(&rig.kube.config_map_path(OUTPUT)).await;
    eventually("the metrics to tell", async || {
        let seen = [helper.metric("source_up{source=\"nodes\"}").await, helper.metric("in_sync").await];
        ensure(seen == [Some(0.0); 2], seen)
    })
    .await;
    is_silent.send_replace(false);
    rig.until("the repair", |_| true).await;
}

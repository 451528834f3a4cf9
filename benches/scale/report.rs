//! `report` as the cluster grows to 5,000 nodes and 50,000 pods.

use crate::{
    fleet,
    measure::{peak_mib, show},
    support::rig::Rig,
};
use std::time::{Duration, Instant};

pub async fn run(rig: &Rig) {
    let mut size = 0;
    for added in [1250, 1250, 2500] {
        let nodes = fleet::nodes(&mut rig.aws.world(), added);
        rig.kube.add_nodes(nodes.clone()).await;
        let pods = (size * 10..(size + added) * 10).map(|n| fleet::pod(n, &nodes[n % added]));
        rig.kube.create_all(&rig.kube.in_namespace("v1", "pods"), pods).await;
        size += added;
        for format in ["json", "html"] {
            let path = rig.dir.path().join("report");
            let mut command = rig.command(&["report", "--by-label=team", "-o", format]);
            let (started, mut child) =
                (Instant::now(), command.stdout(std::fs::File::create(&path).unwrap()).spawn().unwrap());
            let (pid, mut peak) = (child.id().unwrap(), 0.0);
            while child.try_wait().unwrap().is_none() {
                peak = peak_mib(pid).unwrap_or(peak);
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            let took = started.elapsed();
            assert!(child.wait().await.unwrap().success());
            if format == "json" {
                let report: serde_json::Value =
                    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
                assert_eq!(
                    (&report["totals"]["nodes"], &report["namespaces"][0]["pods"]),
                    (&size.into(), &(size * 10).into())
                );
            }
            show(
                &format!("`report -o {format}`, {size} nodes and {} pods", size * 10),
                format!("{took:.1?}, {peak:.0} MiB"),
            );
        }
    }
}

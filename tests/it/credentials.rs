//! IRSA, Pod Identity, TLS and proxies.

use crate::support::{
    aws::{GROUPS, World},
    ensure, eventually,
    helper::{self, Helper},
    rig::Rig,
    tls_acceptor,
};
use std::sync::{Arc, Mutex};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    process::Command,
};

fn without_keys(rig: &Rig) -> Command {
    let mut command = rig.command(&["--asg-discoverer-refresh-interval=300ms"]);
    command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    command
}

async fn follows_the_rotating_token(configure: impl Fn(&mut Command, &Rig, &str)) {
    let rig = Rig::new(World::small()).await;
    let mut command = without_keys(&rig);
    configure(&mut command, &rig, &rig.file("token", "first"));
    let _helper = Helper::start(&mut command).await;
    for token in ["first", "second"] {
        std::fs::rename(rig.file("next", token), rig.dir.path().join("token")).unwrap();
        eventually(token, async || {
            let signature = rig
                .aws
                .calls_of(GROUPS)
                .last()
                .map(|call| call.headers["authorization"].to_str().unwrap().to_owned());
            ensure(
                signature
                    .as_ref()
                    .is_some_and(|signature| signature.contains(&format!("Credential=key-for-{token}/"))),
                signature,
            )
        })
        .await;
    }
    assert!(rig.after_a_hint_edit().await.above("spot-m5-a", "od-m5-a"));
}

#[tokio::test]
async fn web_identity_credentials_are_used_and_refreshed() {
    follows_the_rotating_token(|command, _, file| {
        command
            .env("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/helper")
            .env("AWS_WEB_IDENTITY_TOKEN_FILE", file);
    })
    .await;
}

#[tokio::test]
async fn container_credentials_are_used_and_refreshed() {
    follows_the_rotating_token(|command, rig, file| {
        command.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/credentials", rig.aws.url));
        command.env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", file);
    })
    .await;
}

#[tokio::test]
async fn missing_credentials_are_logged_with_the_fix_and_retried() {
    let rig = Rig::new(World::small()).await;
    let helper = Helper::start(&mut without_keys(&rig)).await;
    assert!(
        helper
            .logs("no usable AWS credentials for autoscaling:DescribeAutoScalingGroups")
            .await
            .contains("IRSA or Pod Identity")
    );
    helper.reaches("source_errors_total{source=\"groups\"}", 2.0).await;
}

/// Serves each connection in a task of its own, and gives the port.
async fn serve<F: Future<Output = ()> + Send + 'static>(
    handle: impl Fn(TcpStream) -> F + Send + 'static,
) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(handle(stream));
        }
    });
    port
}

/// Puts TLS in front of the stand-in. Gives the port and the certificate's file.
async fn tls_front(rig: &Rig) -> (u16, String) {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let (acceptor, backend) = (tls_acceptor(&identity), rig.aws.url.replace("http://", ""));
    let port = serve(move |stream| {
        let (acceptor, backend) = (acceptor.clone(), backend.clone());
        async move {
            if let Ok(mut stream) = acceptor.accept(stream).await {
                let _ =
                    copy_bidirectional(&mut stream, &mut TcpStream::connect(backend).await.unwrap()).await;
            }
        }
    });
    (port.await, rig.file("roots.pem", identity.cert.pem()))
}

/// A proxy that tunnels to loopback, and records each target.
async fn proxy(targets: Arc<Mutex<Vec<String>>>) -> u16 {
    serve(move |stream| {
        let targets = targets.clone();
        async move {
            let (mut stream, mut head) = (BufReader::new(stream), String::new());
            while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await.unwrap() > 0 {}
            let target = head.split(' ').nth(1).unwrap().to_owned();
            let mut upstream =
                TcpStream::connect(format!("127.0.0.1:{}", target.rsplit(':').next().unwrap()))
                    .await
                    .unwrap();
            targets.lock().unwrap().push(target);
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let _ = copy_bidirectional(&mut stream, &mut upstream).await;
        }
    })
    .await
}

#[tokio::test]
async fn https_proxy_and_no_proxy_are_honoured() {
    let rig = Rig::new(World::small()).await;
    let direct = rig.run(&["plan", "-o", "yaml"]).await.ok();
    let ((aws, aws_root), targets) = (tls_front(&rig).await, Arc::new(Mutex::new(Vec::new())));
    let roots = std::fs::read_to_string(aws_root).unwrap();
    let (advisor, advisor_root) = tls_front(&rig).await;
    let roots = rig.file("both.pem", roots + &std::fs::read_to_string(advisor_root).unwrap());
    let proxy = proxy(targets.clone()).await;
    for (no_proxy, proxied) in [("127.0.0.1", vec![aws, advisor]), ("127.0.0.0/8,localhost", vec![])] {
        let mut command = rig.command(&["plan", "-o", "yaml"]);
        command
            .env("HTTPS_PROXY", format!("http://127.0.0.1:{proxy}"))
            .env("NO_PROXY", no_proxy)
            .env("SSL_CERT_FILE", &roots);
        command
            .env("AWS_ENDPOINT_URL", format!("https://localhost:{aws}"))
            .env("SPOT_ADVISOR_URL", format!("https://localhost:{advisor}/advisor.json"));
        let ran = helper::run(&mut command).await;
        assert_eq!((&ran.out, &*ran.err), (&direct, ""));
        let seen: std::collections::BTreeSet<_> = targets.lock().unwrap().drain(..).collect();
        assert_eq!(seen, proxied.iter().map(|port| format!("localhost:{port}")).collect());
    }
}

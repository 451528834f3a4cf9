//! Headless Chromium, driven over its debugging pipe. It can resolve no host but loopback.

use super::{ensure, eventually, tool};
use serde_json::{Value, json};
use std::{os::unix::fs::MetadataExt, process::Stdio};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
};

pub struct Browser {
    _child: Child,
    _profile: tempfile::TempDir,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    session: Value,
    last_id: u64,
    /// Every URL that a page asked for, and every uncaught exception.
    pub requests: Vec<String>,
    pub exceptions: Vec<Value>,
}

impl Browser {
    pub async fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let flags = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --no-proxy-server \
            --disable-background-networking --disable-component-update --disable-sync --window-size=1400,1000 --hide-scrollbars";
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .arg(tool("chromium"))
            .args(flags.split_whitespace());
        command
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", profile.path().display()));
        // Chromium's sandbox refuses to start as root.
        command.args((profile.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let (input, output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        let mut browser = Self {
            _child: child,
            _profile: profile,
            input,
            output,
            session: Value::Null,
            last_id: 0,
            requests: Vec::new(),
            exceptions: Vec::new(),
        };
        let target =
            browser.call("Target.createTarget", json!({"url": "about:blank"})).await["targetId"].clone();
        browser.session = browser
            .call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))
            .await["sessionId"]
            .clone();
        browser.call("Network.enable", json!({})).await;
        browser.call("Runtime.enable", json!({})).await;
        browser
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": params});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        self.input.write_all(format!("{request}\0").as_bytes()).await.unwrap();
        loop {
            let mut bytes = Vec::new();
            tokio::time::timeout(super::DEADLINE, self.output.read_until(0, &mut bytes))
                .await
                .expect("Chromium does not answer")
                .unwrap();
            let message: Value =
                serde_json::from_slice(bytes.strip_suffix(&[0]).expect("Chromium has exited")).unwrap();
            match message["method"].as_str() {
                Some("Network.requestWillBeSent") => {
                    self.requests.push(message["params"]["request"]["url"].as_str().unwrap().to_owned())
                }
                Some("Runtime.exceptionThrown") => self.exceptions.push(message["params"].clone()),
                _ if message["id"] == self.last_id => {
                    assert!(message["error"].is_null(), "{method}: {message}");
                    return message["result"].clone();
                }
                _ => {}
            }
        }
    }

    pub async fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url})).await;
        self.until("document.readyState == 'complete' && location.href != 'about:blank'").await;
    }

    pub async fn eval(&mut self, expression: &str) -> Value {
        let reply =
            self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true})).await;
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].clone()
    }

    pub async fn until(&mut self, expression: &str) {
        eventually(expression, async || ensure(self.eval(expression).await == true, ())).await;
    }

    pub async fn set_scheme(&mut self, scheme: &str) {
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        )
        .await;
    }

    /// Saves a picture of the window, if `SCREENSHOTS` names a folder.
    pub async fn screenshot(&mut self, name: &str) {
        let Some(folder) = std::env::var_os("SCREENSHOTS") else { return };
        let data = self.call("Page.captureScreenshot", json!({})).await["data"].clone();
        let png = aws_smithy_types::base64::decode(data.as_str().unwrap()).unwrap();
        std::fs::write(std::path::Path::new(&folder).join(name), png).unwrap();
    }
}

//! A real kube-apiserver and etcd.

use super::{ensure, eventually, kube::Kube, tool};
use serde_json::{Value, json};
use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering},
    },
};

pub const ADMIN_TOKEN: &str = "admin";
/// Users as powerful as the admin, but audited. Each test that a control plane serves gets its own.
const HELPER_USERS: usize = 500;

/// A shell that runs `stop` once this value is dropped or this process ends, however it ends.
pub struct Guard(Child);

impl Guard {
    fn spawn(start: &str, stop: &str, args: &[String], log: Stdio) -> Self {
        let script = format!("trap '' INT TERM HUP; {start} read -r _; {stop}");
        Self(
            Command::new("sh")
                .args(["-c", &script, "sh"])
                .args(args)
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(log)
                .spawn()
                .unwrap(),
        )
    }

    fn server(dir: &Path, program: &str, flags: &[String]) -> Self {
        let log = fs::File::create(dir.join(format!("{program}.log"))).unwrap();
        Self::running(&[&[tool(program).display().to_string()], flags].concat(), log)
    }

    pub fn running(command: &[String], log: fs::File) -> Self {
        Self::spawn(r#""$@" &"#, "kill -9 $!; wait", command, log.into())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

pub struct ControlPlane {
    workers: Vec<Guard>,
    api_server: Option<Guard>,
    _etcd: Guard,
    _cleanup: Guard,
    flags: Vec<String>,
    dir: PathBuf,
    users_given: usize,
    /// Where its clients reach this machine.
    pub host: Ipv4Addr,
    pub url: String,
}

fn helper_user(number: usize) -> String {
    format!("helper-{number}")
}

/// From below the ephemeral range, where no outgoing connection can take it first.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(fastrand::u16(15_000..30_000)));
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed))
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

impl ControlPlane {
    pub async fn start(audited: bool) -> Self {
        // Without their controllers, no namespace has the service account that this plugin asks for.
        Self::start_at(
            Ipv4Addr::LOCALHOST,
            free_port(),
            audited,
            "--disable-admission-plugins=ServiceAccount",
        )
        .await
    }

    /// With every controller, at the address of the Service `kubernetes`, which this machine must have.
    pub async fn for_real_pods() -> Self {
        let (host, to_kubelets) =
            (Ipv4Addr::new(10, 0, 0, 1), "--kubelet-preferred-address-types=InternalIP");
        let mut plane = Self::start_at(host, 443, false, to_kubelets).await;
        plane.start_workers_with(format!("--root-ca-file={}/tls.crt", plane.dir.display()));
        plane
    }

    async fn start_at(host: Ipv4Addr, port: u16, audited: bool, flag: &str) -> Self {
        let dir = tempfile::Builder::new().prefix("ca-priority-helper-").tempdir().unwrap().keep();
        let cleanup = Guard::spawn(
            "",
            r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#,
            &[dir.display().to_string()],
            Stdio::null(),
        );
        let write = |name: &str, content: &str| {
            fs::write(dir.join(name), content).unwrap();
            dir.join(name).display().to_string()
        };
        let tls = rcgen::generate_simple_self_signed([host.to_string(), "localhost".to_owned()]).unwrap();
        let (certificate, key) =
            (write("tls.crt", &tls.cert.pem()), write("tls.key", &tls.signing_key.serialize_pem()));
        let users = (0..HELPER_USERS).map(helper_user).chain([ADMIN_TOKEN.to_owned()]);
        let tokens: String = users.map(|user| format!("{user},{user},{user},system:masters\n")).collect();
        let [clients, peers] = [(); 2].map(|()| free_port());
        let (clients, peers) = (format!("http://127.0.0.1:{clients}"), format!("http://127.0.0.1:{peers}"));
        let etcd_flags = [
            format!("--data-dir={}/etcd", dir.display()),
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            "--unsafe-no-fsync".to_owned(),
        ];
        let mut flags = vec![
            format!("--etcd-servers={clients}"),
            format!("--bind-address={host}"),
            format!("--secure-port={port}"),
            format!("--tls-cert-file={certificate}"),
            format!("--tls-private-key-file={key}"),
            format!("--token-auth-file={}", write("tokens.csv", &tokens)),
            format!("--service-account-key-file={}", write("public.pem", &tls.signing_key.public_key_pem())),
            format!("--service-account-signing-key-file={key}"),
            flag.to_owned(),
        ];
        let fixed = "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --authorization-mode=RBAC \
            --service-account-issuer=https://localhost --service-cluster-ip-range=10.0.0.0/24";
        flags.extend(fixed.split_whitespace().map(str::to_owned));
        if audited {
            let rules = json!([{"level": "None", "users": ["admin", "system:apiserver"]}, {"level": "Metadata", "omitStages": ["RequestReceived"]}]);
            let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules});
            flags.push(format!("--audit-policy-file={}", write("audit.json", &policy.to_string())));
            flags.push(format!("--audit-log-path={}/audit.log", dir.display()));
        }
        let etcd = Guard::server(&dir, "etcd", &etcd_flags);
        let mut plane = Self {
            workers: Vec::new(),
            api_server: None,
            _etcd: etcd,
            _cleanup: cleanup,
            flags,
            dir,
            users_given: 0,
            host,
            url: format!("https://{host}:{port}"),
        };
        plane.start_api_server().await;
        plane
    }

    /// A user that no earlier test has been. Its token is its name.
    pub fn new_user(&mut self) -> String {
        self.users_given += 1;
        assert!(self.users_given <= HELPER_USERS);
        helper_user(self.users_given - 1)
    }

    /// The real scheduler, and the controllers behind workloads, disruption budgets, volume claims and quotas.
    pub fn start_workers(&mut self) {
        let names = "deployment,replicaset,statefulset,daemonset,job,cronjob,disruption,persistentvolume-binder,garbagecollector,resourcequota";
        self.start_workers_with(format!("--controllers={names}"));
    }

    fn start_workers_with(&mut self, controller_managers_flag: String) {
        let kubeconfig = self.dir.join("admin.kubeconfig");
        fs::write(&kubeconfig, self.kubeconfig(ADMIN_TOKEN)).unwrap();
        let flags = [
            format!("--kubeconfig={}", kubeconfig.display()),
            "--secure-port=0".to_owned(),
            "--leader-elect=false".to_owned(),
        ];
        let controllers = [&flags[..], &[controller_managers_flag]].concat();
        self.workers = vec![
            Guard::server(&self.dir, "kube-scheduler", &flags),
            Guard::server(&self.dir, "kube-controller-manager", &controllers),
        ];
    }

    pub fn stop_workers(&mut self) {
        self.workers.clear();
    }

    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    pub async fn start_api_server(&mut self) {
        self.api_server = Some(Guard::server(&self.dir, "kube-apiserver", &self.flags));
        let kube = Kube::new(&self.url, "default");
        eventually("kube-apiserver", async || {
            let log = |name| {
                fs::read_to_string(self.dir.join(name)).unwrap_or_default().lines().last().map(str::to_owned)
            };
            let is_up = kube.status("/readyz").await == Some(200)
                && kube.status("/api/v1/namespaces/kube-system").await == Some(200);
            ensure(is_up, (log("kube-apiserver.log"), log("etcd.log")))
        })
        .await;
    }

    pub fn kubeconfig(&self, token: &str) -> String {
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "local",
            "clusters": [{"name": "local", "cluster": {"server": self.url, "certificate-authority": self.dir.join("tls.crt")}}],
            "users": [{"name": "local", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
        })
        .to_string()
    }

    /// Every request so far that was not the admin's.
    pub fn audit_log(&self) -> Vec<Value> {
        fs::read_to_string(self.dir.join("audit.log"))
            .unwrap_or_default()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }
}

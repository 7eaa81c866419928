//! The example at the end of every `--help`.

/// By command, the arguments after the command's name.
const EXAMPLES: [(&str, &[&str]); 31] = [
    ("", &["dev up", "kubeconfig shop/staging"]),
    ("serve", &["--kubeconfig hub.kubeconfig --listen 127.0.0.1:8443"]),
    ("manager", &["--kubeconfig member-1.kubeconfig --runtime processes --state-dir planes"]),
    ("gateway", &["--kubeconfig member-1.kubeconfig --listen 127.0.0.1:8443"]),
    ("cluster-api", &["--kubeconfig management.kubeconfig --hub-kubeconfig hub.kubeconfig"]),
    ("member", &["cordon member-1"]),
    ("member add", &["eu-1 --kubeconfig eu-1.kubeconfig --image images.example.com/airfield:0.1.0"]),
    ("member remove", &["member-1 --dry-run"]),
    ("member cordon", &["member-1"]),
    ("member uncordon", &["member-1"]),
    ("member drain", &["member-1 --dry-run", "member-1 --to member-2"]),
    ("member release", &["member-1 --dry-run"]),
    ("kubeconfig", &["shop/staging", "shop/staging --merge", "-n shop staging --duration 15m"]),
    (
        "rotate",
        &["shop/staging", "shop/staging --prepare --only clusterCA,serviceAccountKey", "shop/staging --complete"],
    ),
    ("logs", &["shop/staging -c etcd --tail 20"]),
    ("join-command", &["shop/staging --ttl 2h"]),
    ("move", &["shop --to member-2", "shop --cancel"]),
    ("restore", &["shop/staging --to 2027-01-02T15:04:05Z"]),
    ("recover", &["shop --kubeconfig member-2.kubeconfig --dry-run"]),
    ("operator", &["--namespace airfield-cp-0123 --project shop --control-plane staging --kubernetes-version v1.34.3"]),
    ("dev", &["up"]),
    ("dev up", &["--members 3 --empty"]),
    ("dev down", &["--purge"]),
    ("dev stop", &["member-1"]),
    ("dev start", &["member-1"]),
    ("dev status", &["--dir .airfield"]),
    ("dev logs", &["server"]),
    ("dev cluster", &["spare"]),
    ("dev binaries", &["v1.33.4"]),
    ("crds", &[""]),
    ("completion", &["bash"]),
];

/// The whole command lines for a command such as `member add`.
pub fn of(path: &str) -> Vec<String> {
    let all = EXAMPLES.iter().filter(|(command, _)| *command == path).flat_map(|(_, examples)| *examples);
    all.map(|arguments| format!("airfield {path} {arguments}").split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

/// Adds the examples to `command`, which is at `path`, and to its subcommands.
pub fn add(command: clap::Command, path: &str) -> clap::Command {
    let command = command.mut_subcommands(|below| {
        let path = format!("{path} {}", below.get_name());
        add(below, path.trim_start())
    });
    match of(path).as_slice() {
        [] => command,
        lines => command.after_help(format!("Example:\n  {}", lines.join("\n  "))),
    }
}
